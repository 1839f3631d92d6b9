#include "study/experiment.h"

#include "families/custom/description_file.h"

ks_status ksi_experiment_path(const ks_experiment *experiment, const char *name, char **path)
{
    return ksi_path_beside(&(ksi_description_file){.path = experiment->path}, name, path);
}

ks_status ksi_read_items(const json_t *object, const char *key, size_t most, ksi_item_fn *read,
                         void *user)
{
    const json_t *list = json_object_get(object, key);
    size_t count = json_array_size(list);
    if (count == 0 || count > most)
        return ksi_fail(count ? KS_ERROR_LIMIT : KS_ERROR_FORMAT, "%s: list from 1 to %zu, not %zu",
                        key, most, count);
    for (size_t i = 0; i < count; i++) {
        ks_status status = read(user, json_array_get(list, i));
        if (status != KS_OK)
            return ksi_fail_in(status, "%s[%zu]", key, i);
    }
    return KS_OK;
}

ks_status ksi_plan_add(ks_experiment *experiment, const char *list, json_t *item)
{
    return json_array_append_new(json_object_get(experiment->plan, list), item) == 0
               ? KS_OK
               : ksi_out_of_memory();
}
