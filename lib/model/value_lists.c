#include "model/value_lists.h"

#include <stdlib.h>

#include "model/family.h"

/* The same for values that are equal, such as 1, 1.0 and true. */
static void print_key(ksi_text *key, const char *name, ks_value value)
{
    if (value.type == KS_VALUE_BOOLEAN ||
        (value.type == KS_VALUE_REAL && ksi_real_to_integer(value.real, &value.integer)))
        value.type = KS_VALUE_INTEGER;
    ksi_text_printf(key, "%zu %s%c", strlen(name), name, value.type == KS_VALUE_STRING ? '"' : '=');
    ksi_value_print(key, &value);
}

static ks_status append(ksi_value_lists *all, const char *name, json_t *value, const char *key)
{
    if (!all->lists) {
        all->lists = json_object();
        all->seen = json_object();
    }
    json_t *list = json_object_get(all->lists, name);
    if (!list && json_object_set_new(all->lists, name, list = json_array()) != 0)
        return ksi_out_of_memory();
    if (json_array_size(list) == KSI_MAX_VALUES)
        return ksi_fail(KS_ERROR_LIMIT, "%s has more than %d values", name, KSI_MAX_VALUES);
    if (json_array_append(list, value) != 0 || json_object_set(all->seen, key, json_null()) != 0)
        return ksi_out_of_memory();
    return KS_OK;
}

ks_status ksi_value_lists_add(ksi_value_lists *all, const char *name, json_t *value)
{
    ks_value scalar;
    if (!ksi_value_from_json(value, &scalar))
        return ksi_fail(KS_ERROR_FORMAT, "a value of %s is not a number, boolean or string", name);
    ksi_text key = {0};
    print_key(&key, name, scalar);
    ks_status status = key.failed ? ksi_out_of_memory() : KS_OK;
    if (status == KS_OK && !json_object_get(all->seen, key.data))
        status = append(all, name, value, key.data);
    free(key.data);
    return status;
}

void ksi_value_lists_clear(ksi_value_lists *all)
{
    json_decref(all->lists);
    json_decref(all->seen);
}
