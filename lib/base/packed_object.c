#include "base/packed_object.h"

#include <stdlib.h>
#include <string.h>

struct ksi_packed_object {
    size_t count;
    json_t *values[]; /* the keys follow these, each with its NUL */
};

ksi_packed_object *ksi_pack_object(json_t *object)
{
    const char *key;
    json_t *value;
    size_t count = json_object_size(object), bytes = count * sizeof(json_t *);
    json_object_foreach (object, key, value) {
        bytes += strlen(key) + 1;
    }
    ksi_packed_object *packed = object ? malloc(sizeof *packed + bytes) : NULL;
    if (!packed)
        return NULL;

    packed->count = 0;
    char *keys = (char *)(packed->values + count);
    json_object_foreach (object, key, value) {
        packed->values[packed->count++] = json_incref(value);
        keys = stpcpy(keys, key) + 1;
    }
    return packed;
}

json_t *ksi_unpack_object(const ksi_packed_object *packed)
{
    if (!packed)
        return NULL;
    json_t *object = json_object();
    const char *key = (const char *)(packed->values + packed->count);
    for (size_t i = 0; i < packed->count; i++, key += strlen(key) + 1)
        ksi_json_put(&object, key, json_incref(packed->values[i]));
    return object;
}

void ksi_packed_object_release(ksi_packed_object *packed)
{
    for (size_t i = 0; packed && i < packed->count; i++)
        json_decref(packed->values[i]);
    free(packed);
}
