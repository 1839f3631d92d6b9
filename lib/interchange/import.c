/* Imports a file of any format, and picks the trials of a recording that count. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/sized.h"
#include "interchange/import_wisdom.h"
#include "interchange/load_recording.h"
#include "logs/trial_log.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/provenance.h"
#include "results/results.h"

/* A race is a better judge than the search before it, so if one ends a problem's trials, it alone
 * counts. first_in_race[] gets the index at which each problem's last race began, or SIZE_MAX. */
static void find_final_races(const ksi_recording *recording, size_t *first_in_race)
{
    for (size_t i = 0; i < recording->trial_count; i++) {
        const ksi_recorded_trial *recorded = &recording->trials[i],
                                 *before = i ? recorded - 1 : NULL;
        if (recorded->phase != KSI_PHASE_RACE)
            first_in_race[recorded->problem] = SIZE_MAX;
        else if (!before || before->phase != KSI_PHASE_RACE || before->problem != recorded->problem)
            first_in_race[recorded->problem] = i;
    }
}

static ks_status add_trial(ksi_importer *importer, const ksi_recording *recording,
                           const ksi_method *method, const ksi_recorded_trial *recorded)
{
    const ks_trial *trial = recorded->trial;
    ksi_measurement found = {
        .family = recording->family_named ? recording->family->name : NULL,
        .gpu = recording->gpu_named ? &recording->device->info : NULL,
        .problem = ksi_problem_to_json(&trial->problem),
        .config = ksi_config_to_json(&trial->config),
        .method = *method,
        .source_hash = ksi_config_source_hash(&trial->config, recording->source_hash),
        .at = recorded->at,
        .time_us = trial->time_us,
        .spread = trial->spread,
        .score = method->objective ? ks_trial_signal(trial, method->objective) : trial->time_us,
    };
    ks_status status =
        found.problem && found.config ? ksi_import_add(importer, &found) : ksi_out_of_memory();
    json_decref(found.problem);
    json_decref(found.config);
    return status;
}

static bool has_signal(const ksi_recording *recording, const char *name)
{
    for (size_t i = 0; i < recording->trial_count; i++)
        if (isfinite(ks_trial_signal(recording->trials[i].trial, name)))
            return true;
    return false;
}

/* A cache says what it was tuned for, but not which way, and need not hold that metric. */
static ksi_method method_of(const ksi_importer *importer, const ksi_recording *recording)
{
    ksi_method method = recording->method;
    const char *stated = ksi_json_string_at(recording->header, "stated_objective");
    if (ksi_import_given_objective(importer, &method) || !stated || strcmp(stated, "time") == 0)
        return method;
    if (has_signal(recording, stated) && ksi_import_guess_objective(stated, &method))
        return method;
    ksi_import_warn_of_objective(importer, stated);
    return method;
}

static ks_status add_recording(ksi_importer *importer, const ksi_recording *recording)
{
    size_t *first_in_race = calloc(recording->problem_count + 1, sizeof *first_in_race);
    if (!first_in_race)
        return ksi_out_of_memory();
    find_final_races(recording, first_in_race);
    ksi_method method = method_of(importer, recording);

    /* A race for another objective had the wrong finalists. */
    bool races_count = ksi_method_compare(&method, &recording->method) == 0;
    ks_status status = KS_OK;
    for (size_t i = 0; i < recording->trial_count && status == KS_OK; i++) {
        const ksi_recorded_trial *recorded = &recording->trials[i];
        size_t first = races_count ? first_in_race[recorded->problem] : SIZE_MAX;
        bool counts = first == SIZE_MAX ? recorded->phase == KSI_PHASE_SEARCH : i >= first;
        if (counts && recorded->trial->outcome == KS_OUTCOME_OK)
            status = add_trial(importer, recording, &method, recorded);
    }
    free(first_in_race);
    return status;
}

static ks_status gather(ksi_importer *importer, char *data, size_t size)
{
    bool is_log = ksi_is_trial_log(data, size);
    if (!is_log && ksi_is_wisdom(data))
        return ksi_import_wisdom(importer, data, size);

    ksi_recording *recordings = NULL;
    ks_status status =
        is_log ? ksi_trial_log_read_by_objective(importer->path, data, size, &recordings)
               : ksi_foreign_recording_read(importer->path, data, size, &recordings);
    if (status == KS_ERROR_UNSUPPORTED)
        return ksi_fail(
            KS_ERROR_FORMAT,
            "%s is no trial log, Kernel Tuner cache or store_results file, T4 or KTT results "
            "or wisdom; a results file is merged, not imported",
            importer->path);
    KSI_TRY(status);
    for (const ksi_recording *each = recordings; each && status == KS_OK; each = each->next)
        status = add_recording(importer, each);
    ksi_recording_release(recordings);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "%s", importer->path);
}

/* The records are added all or none. */
static ks_status store(const ksi_importer *importer, ks_results *results)
{
    if (json_object_size(importer->records) == 0 && importer->unscored > 0)
        return ksi_fail(KS_ERROR_NOT_FOUND, "%s has no value of \"%s\" for any configuration",
                        importer->path, importer->lacked);
    if (importer->unscored > 0)
        ksi_log(KS_LOG_WARNING, "%s: passing over %zu configurations that have no value of \"%s\"",
                importer->path, importer->unscored, importer->lacked);
    if (json_object_size(importer->records) == 0)
        return ksi_fail(KS_ERROR_NOT_FOUND, "%s holds no configuration that worked",
                        importer->path);
    ksi_stored_set set = {0};
    ks_status status = KS_OK;
    const char *key;
    json_t *record;
    json_object_foreach (importer->records, key, record) {
        if (status == KS_OK)
            status = ksi_stored_set_append(&set, record, importer->path);
    }
    if (status == KS_OK)
        status = ksi_stored_set_sort(&set);
    if (status == KS_OK)
        status = ksi_results_merge_set(results, &set);
    ksi_stored_set_clear(&set);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "%s", importer->path);
}

ks_status ks_results_import(ks_results *results, const char *path, const ks_import_options *options)
{
    KSI_REQUIRE(results);
    KSI_REQUIRE(path);
    ksi_importer importer = {.path = path};
    KSI_TRY(KSI_READ_SIZED(&importer.options, options));
    KSI_TRY(ksi_check_utf8(importer.options.family, "the family's name"));
    KSI_TRY(ksi_check_utf8(importer.options.gpu, "the GPU's name"));
    KSI_TRY(ksi_check_utf8(importer.options.problem, "the problem"));
    KSI_TRY(ksi_import_check_objective(&importer));
    char *data;
    size_t size;
    KSI_TRY(ksi_read_file(path, &data, &size));

    importer.records = json_object();
    importer.overridden = json_object();
    ks_status status = gather(&importer, data, size);
    if (status == KS_OK)
        status = store(&importer, results);
    json_decref(importer.records);
    json_decref(importer.overridden);
    free(data);
    return status;
}
