#include "results/filter.h"

#include <stdlib.h>

#include "model/problem.h"

static bool value_matches(const json_t *stored, const char *wanted)
{
    int64_t size, wanted_size;
    if (ksi_json_integer(stored, &size))
        return ksi_parse_integer(wanted, &wanted_size) && size == wanted_size;
    const char *trait = json_string_value(stored);
    return trait &&
           (ksi_same_word(trait, wanted) || (ksi_dtype_parse(wanted) != KS_DTYPE_NONE &&
                                             ksi_dtype_parse(wanted) == ksi_dtype_parse(trait)));
}

static bool bare_sizes_match(json_t *problem, char *sizes)
{
    const char *name;
    json_t *value;
    json_object_foreach (problem, name, value) {
        if (sizes && json_is_number(value) && !value_matches(value, ksi_trim(strsep(&sizes, "xX"))))
            return false;
    }
    return !sizes;
}

static bool field_matches(json_t *problem, char *field)
{
    if (!strchr(field, '='))
        return *field == '\0' || bare_sizes_match(problem, field);
    const char *wanted = ksi_trim(strsep(&field, "=")), *name;
    json_t *value;
    json_object_foreach (problem, name, value) {
        if (ksi_same_word(name, wanted) && value_matches(value, ksi_trim(field)))
            return true;
    }
    return false;
}

/* What `wanted` leaves out may be anything. */
static ks_status match_problem(const ksi_stored_record *entry, const char *wanted, bool *matches)
{
    json_t *problem;
    char *fields;
    KSI_TRY(ksi_json_parse(entry->problem, strlen(entry->problem), entry->source, &problem));
    ks_status status = ksi_copy_string(wanted, &fields);
    for (char *rest = fields; rest && *matches;)
        *matches = field_matches(problem, ksi_problem_next_field(&rest));
    free(fields);
    json_decref(problem);
    return status;
}

ks_status ksi_stored_set_filter(ksi_stored_set *entries, const ks_export_options *filter)
{
    ks_device *device = NULL; /* knows the short names */
    if (filter->gpu)
        KSI_TRY(ks_device_from_name(filter->gpu, &device));
    ks_status status = KS_OK;
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++) {
        ksi_stored_record *entry = entries->items[i];
        bool matches = (!filter->family || strcmp(entry->family, filter->family) == 0) &&
                       (!device || ksi_gpu_name_compare(entry->gpu, device->name) == 0 ||
                        ksi_gpu_name_compare(entry->gpu, filter->gpu) == 0);
        if (matches && filter->problem && status == KS_OK)
            status = match_problem(entry, filter->problem, &matches);
        if (matches)
            entries->items[kept++] = entry;
        else
            ksi_stored_release(entry);
    }
    entries->count = kept;
    ks_device_release(device);
    return status;
}
