/* Gathers each parameter's distinct values from data, in the order in which they come. */
#pragma once

#include "base/json.h"

/* Starts as {0}. */
typedef struct ksi_value_lists {
    json_t *lists; /* name: [values]; NULL while there are none */
    json_t *seen;
} ksi_value_lists;

ks_status ksi_value_lists_add(ksi_value_lists *all, const char *name, json_t *value);
void ksi_value_lists_clear(ksi_value_lists *all);
