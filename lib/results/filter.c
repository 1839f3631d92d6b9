#include "results/filter.h"

#include <stdlib.h>

#include "model/problem.h"
#include "results/stored_problem.h"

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
static ks_status match_problem(const ksi_subject *subject, const char *wanted, bool *matches)
{
    char *fields;
    KSI_TRY(ksi_copy_string(wanted, &fields));
    json_t *problem = ksi_stored_problem_in_full(subject->known, subject->problem);
    for (char *rest = fields; rest && *matches;)
        *matches = field_matches(problem, ksi_problem_next_field(&rest));
    free(fields);
    if (!problem)
        return ksi_out_of_memory();
    json_decref(problem);
    return KS_OK;
}

ks_status ksi_filter_matches(const ks_export_options *filter, const ksi_subject *subject,
                             bool *matches)
{
    *matches = !filter->family || strcmp(subject->family, filter->family) == 0;
    if (*matches && filter->gpu && ksi_gpu_name_compare(subject->gpu, filter->gpu) != 0) {
        ks_device *device; /* knows the short names */
        KSI_TRY(ks_device_from_name(filter->gpu, &device));
        *matches = ksi_gpu_name_compare(subject->gpu, device->name) == 0;
        ks_device_release(device);
    }
    return *matches && filter->problem ? match_problem(subject, filter->problem, matches) : KS_OK;
}

ks_status ksi_stored_set_filter(ksi_stored_set *set, const ks_export_options *filter)
{
    ks_status status = KS_OK;
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        ksi_stored_record *stored = set->items[i];
        const ksi_subject subject = {stored->family, stored->gpu, stored->builtin, stored->problem};
        bool matches = false;
        if (status == KS_OK)
            status = ksi_filter_matches(filter, &subject, &matches);
        if (matches)
            set->items[kept++] = stored;
        else
            ksi_stored_release(stored);
    }
    set->count = kept;
    return status;
}
