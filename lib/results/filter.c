/* Picking entries by family, GPU and problem, and the family that a name's entries describe. */
#include "results/results.h"

#include <stdlib.h>

#include "model/problem.h"
#include "model/recorded_family.h"
#include "model/value_lists.h"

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
static ks_status match_problem(const ksi_entry *entry, const char *wanted, bool *matches)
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

ks_status ksi_entries_filter(ksi_entries *entries, const ks_export_options *filter)
{
    ks_device *device = NULL; /* knows the short names */
    if (filter->gpu)
        KSI_TRY(ks_device_from_name(filter->gpu, &device));
    ks_status status = KS_OK;
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++) {
        ksi_entry *entry = entries->items[i];
        bool matches = (!filter->family || strcmp(entry->family, filter->family) == 0) &&
                       (!device || ksi_gpu_name_compare(entry->gpu, device->name) == 0 ||
                        ksi_gpu_name_compare(entry->gpu, filter->gpu) == 0);
        if (matches && filter->problem && status == KS_OK)
            status = match_problem(entry, filter->problem, &matches);
        if (matches)
            entries->items[kept++] = entry;
        else
            ksi_entry_release(entry);
    }
    entries->count = kept;
    ks_device_release(device);
    return status;
}

static bool has_same_names(json_t *config, const json_t *parameters)
{
    const char *name;
    json_t *value;
    json_object_foreach (config, name, value) {
        if (!json_object_get(parameters, name))
            return false;
    }
    return json_object_size(config) == json_object_size(parameters);
}

/* The first configuration names the parameters, and those like it add their values. */
static ks_status note_configs(const ksi_entry *entry, ksi_value_lists *parameters)
{
    ks_status status = KS_OK;
    for (size_t i = 0; i < entry->leader_count && status == KS_OK; i++) {
        const char *text = entry->leaders[i].config, *name;
        json_t *config, *value;
        KSI_TRY(ksi_json_parse(text, strlen(text), entry->source, &config));
        bool fits = !parameters->lists || has_same_names(config, parameters->lists);
        json_object_foreach (config, name, value) {
            if (fits && status == KS_OK)
                status = ksi_value_lists_add(parameters, name, value);
        }
        json_decref(config);
    }
    return status;
}

static size_t count_sizes(json_t *problem, size_t *bare)
{
    size_t count = 0;
    const char *name;
    json_t *value;
    *bare = 0;
    json_object_foreach (problem, name, value) {
        if (!json_is_string(value) && count < KSI_MAX_SIZES)
            *bare += strcmp(name, ksi_bare_size_names[count++]) == 0;
    }
    return count;
}

/* Gives the sizes x, y and z of an imported problem the names that they have in `named`. */
static ks_status adopt_names(json_t *problem, json_t *named)
{
    size_t place = 0;
    const char *name;
    json_t *value;
    json_object_foreach (named, name, value) {
        if (json_is_string(value) || place == KSI_MAX_SIZES)
            continue;
        const char *bare = ksi_bare_size_names[place++];
        json_t *size = json_object_get(problem, bare);
        if (!size || json_object_get(named, bare))
            continue;
        if (json_object_set(problem, name, size) != 0)
            return ksi_out_of_memory();
        json_object_del(problem, bare);
    }
    return KS_OK;
}

/* Imported records do not name their sizes, and some have none. */
static ks_status settle_sizes(json_t *problems)
{
    size_t index, bare;
    bool has_sizes = false;
    json_t *problem, *named = NULL;
    json_array_foreach (problems, index, problem) {
        size_t count = count_sizes(problem, &bare);
        has_sizes |= count > 0;
        named = !named && bare < count ? problem : named;
    }
    if (!has_sizes) /* then any size is near them */
        named = json_pack("{si si si}", "x", 1, "y", 1, "z", 1);
    else if (named)
        json_incref(named);
    else
        return KS_OK;

    /* The first problem gives the order. */
    if (json_array_insert_new(problems, 0, named) != 0)
        return ksi_out_of_memory();
    json_array_foreach (problems, index, problem) {
        if (count_sizes(problem, &bare) == bare)
            KSI_TRY(adopt_names(problem, named));
    }
    return KS_OK;
}

/* A kernel's parameters change over time; its newest record has today's. */
static ks_status describe(const ksi_entries *entries, ksi_value_lists *parameters, json_t *problems)
{
    const ksi_entry *newest = entries->items[0];
    for (size_t i = 1; i < entries->count; i++)
        if (entries->items[i]->measured_at > newest->measured_at)
            newest = entries->items[i];
    KSI_TRY(note_configs(newest, parameters));

    for (size_t i = 0; i < entries->count; i++) {
        const ksi_entry *entry = entries->items[i];
        json_t *problem;
        KSI_TRY(note_configs(entry, parameters));
        KSI_TRY(ksi_json_parse(entry->problem, strlen(entry->problem), entry->source, &problem));
        if (json_array_append_new(problems, problem) != 0)
            return ksi_out_of_memory();
    }
    return settle_sizes(problems);
}

ks_status ks_results_family(const ks_results *results, const char *name, ks_family **family)
{
    KSI_REQUIRE_OUT(family);
    KSI_REQUIRE(results);
    KSI_REQUIRE(name);
    ksi_entries entries;
    KSI_TRY(ksi_results_entries(results, &(ks_export_options){.family = name}, &entries));

    ksi_value_lists parameters = {0};
    json_t *problems = json_array();
    ks_status status = problems ? KS_OK : ksi_out_of_memory();
    if (entries.count == 0)
        status =
            ksi_fail(KS_ERROR_NOT_FOUND, "the results have no record of a kernel \"%s\"", name);
    if (status == KS_OK)
        status = describe(&entries, &parameters, problems);
    if (status == KS_OK)
        status = ksi_recorded_family_create(name, parameters.lists, problems, family);
    ksi_value_lists_clear(&parameters);
    json_decref(problems);
    ksi_entries_clear(&entries);
    return status;
}
