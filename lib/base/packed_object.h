/* An immutable JSON object without jansson's hash table, which is three quarters of a small
 * object's memory. For objects that are kept by the hundred thousand. */
#pragma once

#include "base/json.h"

typedef struct ksi_packed_object {
    size_t count;
    struct {
        const char *key; /* in the same allocation, after the members */
        json_t *value;
    } members[];
} ksi_packed_object;

/* Shares the values with `object`. These two give NULL if out of memory, or if given NULL. */
ksi_packed_object *ksi_pack_object(json_t *object);
json_t *ksi_unpack_object(const ksi_packed_object *packed);

void ksi_packed_object_release(ksi_packed_object *packed);
