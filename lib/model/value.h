/* Parameters' values. */
#pragma once

#include "base/json.h"

/* Initializers. */
#define KSI_INTEGER(value)                                                                         \
    {                                                                                              \
        .type = KS_VALUE_INTEGER, .integer = (value)                                               \
    }
#define KSI_BOOLEAN(value)                                                                         \
    {                                                                                              \
        .type = KS_VALUE_BOOLEAN, .integer = (value)                                               \
    }
#define KSI_STRING(value)                                                                          \
    {                                                                                              \
        .type = KS_VALUE_STRING, .string = (value)                                                 \
    }

/* As in Python: 4 equals 4.0, and true equals 1. */
bool ksi_value_equal(const ks_value *a, const ks_value *b);

/* NaN for a string. */
double ksi_value_number(const ks_value *value);

void ksi_value_print(ksi_text *text, const ks_value *value);
json_t *ksi_value_to_json(const ks_value *value);

/* False unless `json` is a scalar. A string stays the JSON's. */
bool ksi_value_from_json(const json_t *json, ks_value *value);
