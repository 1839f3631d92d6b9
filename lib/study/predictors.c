#include "study/predictors.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "logs/trial_log.h"
#include "model/problem.h"

#define MODEL_SIGNAL "cost_model_us"

enum {
    FEWEST_PAIRS = 4,
    MOST_LOG_BYTES = 64 << 20, /* of one strategy; more would only repeat its configurations */
};

/* The configurations that one strategy tried on one problem. */
typedef struct evidence {
    const ks_device *device;
    ksi_lookup lookup;
    ksi_pair *pairs;
    size_t slot, slot_count; /* in each signal's array */
} evidence;

static const ks_trial *fullest(const evidence *tried, size_t index)
{
    const ks_trial *profiled = tried->lookup.profiled[index];
    return profiled ? profiled : tried->lookup.timed[index];
}

static double signal_of(const evidence *tried, const ks_trial *trial, const char *name)
{
    const ksi_family_ops *ops = trial->problem.family->ops;
    if (strcmp(name, MODEL_SIGNAL) == 0 && ops->estimate_us)
        return ops->estimate_us(tried->device, &trial->problem, &trial->config);
    return ks_trial_signal(trial, name);
}

static double correlate(const evidence *tried, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < tried->lookup.space->count; i++) {
        const ks_trial *trial = fullest(tried, i);
        ksi_pair pair = {signal_of(tried, trial, name), trial->time_us};
        if (trial->outcome == KS_OUTCOME_OK && isfinite(pair.x) && isfinite(pair.y))
            tried->pairs[count++] = pair;
    }
    return count < FEWEST_PAIRS ? NAN : ksi_rank_correlation(tried->pairs, count);
}

/* A slot is false until it has been worked out. */
static ks_status note_signal(const evidence *tried, const char *name, json_t *predictors)
{
    json_t *slots = json_object_get(predictors, name);
    if (!slots && json_object_set_new(predictors, name, slots = json_array()) != 0)
        return ksi_out_of_memory();
    while (json_array_size(slots) < tried->slot_count)
        if (json_array_append_new(slots, json_false()) != 0)
            return ksi_out_of_memory();
    if (json_is_false(json_array_get(slots, tried->slot)) &&
        json_array_set_new(slots, tried->slot, ksi_json_number(correlate(tried, name))) != 0)
        return ksi_out_of_memory();
    return KS_OK;
}

static ks_status note_signals(evidence *tried, json_t *predictors)
{
    tried->pairs = calloc(tried->lookup.space->count + 1, sizeof *tried->pairs);
    if (!tried->pairs)
        return ksi_out_of_memory();
    KSI_TRY(note_signal(tried, MODEL_SIGNAL, predictors));
    for (size_t i = 0; i < tried->lookup.space->count; i++) {
        const ks_trial *trial = fullest(tried, i);
        for (size_t j = 0; j < trial->signal_count; j++) {
            const char *name = trial->signals[j].name;
            if (strcmp(name, "benchmark_seconds") != 0 && strcmp(name, "compile_seconds") != 0)
                KSI_TRY(note_signal(tried, name, predictors));
        }
    }
    return KS_OK;
}

static ks_status note_problems(const ksi_folder *folder, size_t strategy,
                               const ksi_recording *recording, json_t *predictors)
{
    ks_status status = KS_OK;
    for (size_t i = 0; status == KS_OK && i < folder->problem_count; i++) {
        ks_problem problem;
        if (ksi_problem_parse(recording->family, ksi_item_text(folder->problems, i, "problem"),
                              &problem) != KS_OK ||
            ksi_recording_find_problem(recording, &problem) == recording->problem_count)
            continue;
        evidence tried = {.device = recording->device,
                          .slot = strategy * folder->problem_count + i,
                          .slot_count = folder->strategy_count * folder->problem_count};
        status = ksi_lookup_fill(recording, &problem, &tried.lookup);
        if (status == KS_OK)
            status = note_signals(&tried, predictors);
        ksi_lookup_clear(&tried.lookup);
        free(tried.pairs);
    }
    return status;
}

/* Logs laid end to end are one log. */
static ks_status join_logs(const ksi_folder *folder, size_t strategy, ksi_text *joined)
{
    for (size_t round = folder->round_count; round-- > 0 && joined->length < MOST_LOG_BYTES;) {
        char path[PATH_MAX], *data;
        size_t size;
        KSI_TRY(ksi_log_path(folder, round, strategy, path));
        ks_status status = ksi_read_file(path, &data, &size);
        if (status == KS_ERROR_NOT_FOUND)
            continue; /* a run may be kept without its logs */
        KSI_TRY(status);
        status = ksi_log_whole_size(path, data, &size);
        ksi_text_add(joined, data, size);
        free(data);
        KSI_TRY(status);
    }
    return joined->failed ? ksi_out_of_memory() : KS_OK;
}

static void drop_untelling(json_t *predictors)
{
    const char *name;
    json_t *slots;
    void *next;
    json_object_foreach_safe(predictors, next, name, slots)
    {
        size_t slot = 0;
        while (slot < json_array_size(slots) && !json_is_number(json_array_get(slots, slot)))
            slot++;
        if (slot == json_array_size(slots))
            json_object_del(predictors, name);
    }
}

ks_status ksi_find_predictors(const ksi_folder *folder, json_t **predictors)
{
    *predictors = json_object();
    ks_status status = *predictors ? KS_OK : ksi_out_of_memory();
    for (size_t strategy = 0; status == KS_OK && strategy < folder->strategy_count; strategy++) {
        ksi_text log = {0};
        ksi_recording *recording = NULL;
        status = join_logs(folder, strategy, &log);
        if (status == KS_OK && log.length > 0)
            status = ksi_trial_log_read("joined logs", log.data, log.length, &recording);
        if (status == KS_OK && recording)
            status = note_problems(folder, strategy, recording, *predictors);
        if (status != KS_OK)
            ksi_prefix_message("%s/rounds/*/%zu.jsonl", folder->path, strategy);
        ksi_recording_release(recording);
        free(log.data);
    }
    drop_untelling(*predictors);
    return status;
}

double ksi_predictor_mean(const ksi_folder *folder, const json_t *signal, size_t strategy,
                          const ksi_group *group)
{
    double sum = 0, count = 0;
    for (size_t i = 0; i < group->count; i++) {
        const json_t *slot =
            json_array_get(signal, strategy * folder->problem_count + group->problems[i]);
        sum += json_number_value(slot);
        count += json_is_number(slot);
    }
    return count > 0 ? sum / count : NAN;
}
