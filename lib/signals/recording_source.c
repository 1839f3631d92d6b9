/* Answers from a recording. Each call gives only what the live one would have: a compile no time,
 * and a benchmark no counters. */
#include <math.h>
#include <stdlib.h>

#include "interchange/load_recording.h"
#include "model/config.h"
#include "signals/collector.h"

typedef struct recording_source {
    ksi_source source;
    ksi_recording *recording;
    ksi_lookup *lookups; /* one for each of its problems */
    bool has_counters;
    ksi_hash_map binaries; /* those that this run has compiled */
} recording_source;

static const ksi_lookup *lookup_for(const recording_source *replay, const ks_problem *problem)
{
    size_t index = ksi_recording_find_problem(replay->recording, problem);
    return index < replay->recording->problem_count ? &replay->lookups[index] : NULL;
}

static ks_status find(const recording_source *replay, const ks_trial *trial,
                      const ks_trial **recorded)
{
    const ksi_lookup *lookup = lookup_for(replay, &trial->problem);
    *recorded = lookup ? ksi_lookup_find(lookup, &trial->config, KSI_PHASE_SEARCH) : NULL;
    if (!*recorded)
        return ksi_fail(KS_ERROR_NOT_FOUND,
                        "the recording has no trial of that configuration on that problem");
    return KS_OK;
}

static ks_status reveal_compile_facts(ks_trial *trial, const ks_trial *recorded)
{
    static const char *const facts[] = {"registers",  "spill_bytes",    "shared_bytes",
                                        "code_bytes", "occupancy",      "threads",
                                        "blocks",     "compile_seconds"};
    for (size_t i = 0; i < KSI_COUNT(facts); i++) {
        double value = ks_trial_signal(recorded, facts[i]);
        if (!isnan(value))
            KSI_TRY(ks_trial_set_signal(trial, facts[i], value));
    }
    trial->launch_hash = recorded->launch_hash;
    if (recorded->outcome == KS_OUTCOME_COMPILE_FAILED ||
        recorded->outcome == KS_OUTCOME_LAUNCH_FAILED)
        return ksi_trial_fail(trial, recorded->outcome, recorded->failure);
    return KS_OK;
}

static ks_status compile(ksi_source *source, ks_trial *const *trials, size_t count,
                         const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    recording_source *replay = (recording_source *)source;
    int64_t fresh = 0;
    for (*done = 0; *done < count; ++*done) {
        const ks_trial *recorded;
        uint64_t binary;
        KSI_TRY(find(replay, trials[*done], &recorded));
        KSI_TRY(ksi_config_binary(replay->recording->device, &recorded->problem, &recorded->config,
                                  &binary));
        if (ksi_hash_map_get(&replay->binaries, binary) == SIZE_MAX) {
            if (fresh++ >= limits->most)
                break;
            KSI_TRY(ksi_hash_map_put(&replay->binaries, binary, 0));
            ++*compiles;
        }
        KSI_TRY(reveal_compile_facts(trials[*done], recorded));
    }
    return KS_OK;
}

/* Other tools keep counters beside the time, but only a profile pays for them. */
static ks_status reveal_time(ks_trial *trial, const ks_trial *recorded)
{
    for (size_t i = 0; i < recorded->signal_count; i++) {
        const ksi_signal *signal = &recorded->signals[i];
        if (!ksi_is_counter(signal->name) && isnan(ks_trial_signal(trial, signal->name)))
            KSI_TRY(ks_trial_set_signal(trial, signal->name, signal->value));
    }
    ks_trial without_signals = *recorded;
    without_signals.signal_count = 0;
    return ksi_trial_adopt(trial, &without_signals);
}

static ks_status benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                           const ksi_watch *watch)
{
    (void)give_up_us;
    const ks_trial *recorded;
    KSI_TRY(find((recording_source *)source, trial, &recorded));
    if (recorded->outcome != KS_OUTCOME_OK)
        return reveal_time(trial, recorded);
    KSI_TRY(watch->before(watch->user, trial));
    KSI_TRY(reveal_time(trial, recorded));
    return watch->after(watch->user, trial);
}

/* A log's races ran at other GPU clock speeds than its search, so their times are left out. */
static ks_status race(ksi_source *source, ks_trial *const *trials, size_t count,
                      const ksi_watch *watch)
{
    for (size_t i = 0; i < count; i++)
        KSI_TRY(benchmark(source, trials[i], INFINITY, watch));
    return KS_OK;
}

static ks_status profile(ksi_source *source, ks_trial *const *trials, size_t count)
{
    const recording_source *replay = (recording_source *)source;
    if (!replay->has_counters)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "the recording has no counters");
    for (size_t i = 0; i < count; i++) {
        const ks_trial *recorded = ksi_lookup_find(lookup_for(replay, &trials[i]->problem),
                                                   &trials[i]->config, KSI_PHASE_PROFILE);
        if (recorded)
            KSI_TRY(ksi_trial_adopt_signals(trials[i], recorded));
    }
    return KS_OK;
}

static ks_status recorded_space(ksi_source *source, const ks_problem *problem, ks_space **space)
{
    const ksi_lookup *lookup = lookup_for((recording_source *)source, problem);
    if (!lookup || lookup->space->count == 0)
        return ksi_fail(KS_ERROR_NOT_FOUND, "the recording has no trials of that problem");
    *space = ksi_retain(lookup->space);
    return KS_OK;
}

/* KTT records no geometry for a launch that failed. That one borrows from the nearest configuration
 * before it, since the gap would give its failure away. */
static ksi_launch_size launch_size(ksi_source *source, const ks_problem *problem,
                                   const ks_config *config)
{
    enum { FARTHEST_LENDER = 64 };
    const ksi_lookup *lookup = lookup_for((recording_source *)source, problem);
    size_t index = lookup ? ksi_space_find(lookup->space, config) : KSI_ABSENT;
    for (size_t back = 0; index != KSI_ABSENT && back <= index && back <= FARTHEST_LENDER; back++) {
        const ks_trial *recorded = lookup->timed[index - back];
        ksi_launch_size size = {ks_trial_signal(recorded, "threads"),
                                ks_trial_signal(recorded, "blocks")};
        if (size.threads > 0 && size.blocks > 0)
            return size;
    }
    return (ksi_launch_size){0};
}

static void restart(ksi_source *source)
{
    ksi_hash_map_clear(&((recording_source *)source)->binaries);
}

static void destroy(ksi_source *source)
{
    recording_source *replay = (recording_source *)source;
    for (size_t i = 0; replay->lookups && i < replay->recording->problem_count; i++)
        ksi_lookup_clear(&replay->lookups[i]);
    free(replay->lookups);
    ksi_hash_map_clear(&replay->binaries);
    ksi_recording_release(replay->recording);
    free(replay);
}

static const ksi_source_ops ops = {
    .compile = compile,
    .benchmark = benchmark,
    .race = race,
    .profile = profile,
    .space = recorded_space,
    .launch_size = launch_size,
    .restart = restart,
    .destroy = destroy,
};

/* Keeps the latest of a log's recordings that has any trials. */
static ks_status load(const char *path, recording_source *replay)
{
    KSI_TRY(ksi_recording_load(path, &replay->recording));
    while (replay->recording->trial_count == 0) {
        ksi_recording *empty = replay->recording;
        if (!empty->next)
            return ksi_fail(KS_ERROR_FORMAT, "%s holds no trials", path);
        replay->recording = empty->next;
        empty->next = NULL;
        ksi_recording_release(empty);
    }
    ksi_recording *recording = replay->recording;
    if (recording->next)
        ksi_log(KS_LOG_WARNING,
                "%s has several families, sources, GPUs or methods: replaying the last, %s on %s",
                path, recording->family->name, recording->device->name);
    ksi_recording_release(recording->next);
    recording->next = NULL;

    for (size_t i = 0; i < recording->trial_count; i++)
        replay->has_counters |= recording->trials[i].phase == KSI_PHASE_PROFILE ||
                                ksi_trial_has_counters(recording->trials[i].trial);
    replay->lookups = calloc(recording->problem_count, sizeof *replay->lookups);
    if (!replay->lookups)
        return ksi_out_of_memory();
    for (size_t i = 0; i < recording->problem_count; i++)
        KSI_TRY(ksi_lookup_fill(recording, &recording->problems[i], &replay->lookups[i]));
    return KS_OK;
}

ks_status ks_collector_replay(const char *path, ks_collector **collector)
{
    KSI_REQUIRE_OUT(collector);
    KSI_REQUIRE(path);
    recording_source *replay = calloc(1, sizeof *replay);
    if (!replay)
        return ksi_out_of_memory();
    ks_status status = load(path, replay);
    if (status == KS_OK)
        status = ksi_collector_create_empty(replay->recording->family, replay->recording->device,
                                            collector);
    if (status != KS_OK) {
        destroy(&replay->source);
        return status;
    }
    const ksi_recording *recording = replay->recording;
    ksi_method by_time = recording->method; /* which is what a replay is scored by */
    by_time.objective = NULL;
    by_time.maximize = false;
    replay->source = (ksi_source){.ops = &ops, .method = by_time, .batch = 1};
    (*collector)->source = &replay->source;
    (*collector)->method = by_time;
    (*collector)->source_hash = recording->source_hash;
    (*collector)->recorded_at = recording->trials[0].at;
    (*collector)->replaying = true;
    return KS_OK;
}

static const recording_source *replay_of(const ks_collector *collector)
{
    return collector && collector->replaying ? (const recording_source *)collector->source : NULL;
}

size_t ks_collector_problem_count(const ks_collector *collector)
{
    return replay_of(collector) ? replay_of(collector)->recording->problem_count : 0;
}

const ks_problem *ks_collector_problem(const ks_collector *collector, size_t index)
{
    if (index >= ks_collector_problem_count(collector))
        return NULL;
    return &replay_of(collector)->recording->problems[index];
}

double ks_collector_optimum_us(const ks_collector *collector, const ks_problem *problem)
{
    const recording_source *replay = replay_of(collector);
    const ksi_lookup *lookup = replay && problem ? lookup_for(replay, problem) : NULL;
    double best = NAN;
    for (size_t i = 0; lookup && i < lookup->space->count; i++)
        if (lookup->timed[i]->outcome == KS_OUTCOME_OK)
            best = fmin(best, lookup->timed[i]->time_us);
    return best;
}
