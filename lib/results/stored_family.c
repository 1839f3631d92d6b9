/* Makes a family from nothing but the stored records of its name. */
#include "model/recorded_family.h"
#include "model/value_lists.h"
#include "results/results.h"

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
static ks_status note_configs(const ksi_stored_record *stored, ksi_value_lists *parameters)
{
    ks_status status = KS_OK;
    for (size_t i = 0; i < stored->leader_count && status == KS_OK; i++) {
        const char *name;
        json_t *config = ksi_unpack_object(stored->leaders[i].config), *value;
        if (!config)
            return ksi_out_of_memory();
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
static ks_status describe(const ksi_stored_set *set, ksi_value_lists *parameters, json_t *problems)
{
    const ksi_stored_record *newest = set->items[0];
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i]->measured_at > newest->measured_at)
            newest = set->items[i];
    KSI_TRY(note_configs(newest, parameters));

    for (size_t i = 0; i < set->count; i++) {
        const ksi_stored_record *stored = set->items[i];
        KSI_TRY(note_configs(stored, parameters));
        if (json_array_append_new(problems, json_deep_copy(stored->problem)) != 0)
            return ksi_out_of_memory();
    }
    return settle_sizes(problems);
}

ks_status ks_results_family(const ks_results *results, const char *name, ks_family **family)
{
    KSI_REQUIRE_OUT(family);
    KSI_REQUIRE(results);
    KSI_REQUIRE(name);
    ksi_stored_set set;
    KSI_TRY(ksi_results_list(results, &(ks_export_options){.family = name}, &set));

    ksi_value_lists parameters = {0};
    json_t *problems = json_array();
    ks_status status = problems ? KS_OK : ksi_out_of_memory();
    if (set.count == 0)
        status =
            ksi_fail(KS_ERROR_NOT_FOUND, "the results have no record of a kernel \"%s\"", name);
    if (status == KS_OK)
        status = describe(&set, &parameters, problems);
    if (status == KS_OK)
        status = ksi_recorded_family_create(name, parameters.lists, problems, family);
    ksi_value_lists_clear(&parameters);
    json_decref(problems);
    ksi_stored_set_clear(&set);
    return status;
}
