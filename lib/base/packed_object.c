#include "base/packed_object.h"

#include <stdlib.h>
#include <string.h>

ksi_packed_object *ksi_pack_object(json_t *object)
{
    const char *key;
    json_t *value;
    ksi_packed_object *packed;
    size_t count = json_object_size(object), bytes = count * sizeof *packed->members;
    json_object_foreach (object, key, value) {
        bytes += strlen(key) + 1;
    }
    packed = object ? malloc(sizeof *packed + bytes) : NULL;
    if (!packed)
        return NULL;

    packed->count = 0;
    char *keys = (char *)(packed->members + count);
    json_object_foreach (object, key, value) {
        packed->members[packed->count].key = keys;
        packed->members[packed->count++].value = json_incref(value);
        keys = stpcpy(keys, key) + 1;
    }
    return packed;
}

json_t *ksi_unpack_object(const ksi_packed_object *packed)
{
    if (!packed)
        return NULL;
    json_t *object = json_object();
    for (size_t i = 0; i < packed->count; i++)
        ksi_json_put(&object, packed->members[i].key, json_incref(packed->members[i].value));
    return object;
}

void ksi_packed_object_release(ksi_packed_object *packed)
{
    for (size_t i = 0; packed && i < packed->count; i++)
        json_decref(packed->members[i].value);
    free(packed);
}
