/* A made-up family, and a stand-in for the GPU that gives it times by a formula and keeps count of
 * what it is asked. Each value of `tile` is one binary. */
#pragma once

#include <math.h>

#include "base/numbers.h"
#include "model/config.h"
#include "scratch.h"
#include "signals/collector.h"

enum { TILE, DEPTH, UNROLL, MODE, TILES = 12, LANDSCAPE_SIZE = TILES * 6 * 4 * 3 };

typedef struct landscape {
    ksi_source source;
    ks_family family;
    ksi_family_ops ops;
    ks_parameter parameters[4];
    ks_collector *collector;
    ks_problem problem;
    bool compiled[TILES];

    double (*time_us)(const ks_problem *, const ks_config *);
    void (*after_compile)(ks_trial *); /* may change its facts */
    void (*after_profile)(ks_trial *); /* may change its counters */
    double race_luck; /* in a race, all but the default are slower by this factor */
    double compile_seconds;
    bool denies_counters;

    int benchmarks, raced, profiled, profile_cycles, compile_batches, gave_up;
} landscape;

static inline double log_ratio_squared(double a, double b)
{
    return log2(a / b) * log2(a / b);
}

/* The best tile is a 16th of n. With the best depth, unroll and mode it takes 100 us. */
static inline double bowl(const ks_problem *problem, const ks_config *config)
{
    double tile = log_ratio_squared(ksi_config_int(config, TILE), (double)problem->size[0] / 16);
    double depth = log_ratio_squared(ksi_config_int(config, DEPTH), 5);
    double unroll = log_ratio_squared(ksi_config_int(config, UNROLL), 4);
    return 100 * (1 + 0.5 * tile) * (1 + 0.2 * depth) * (1 + 0.1 * unroll) *
           (config->index[MODE] == 1 ? 1 : 1.2);
}

/* Knows the tile, and nothing of the rest. */
static inline double partial_model(const ks_device *device, const ks_problem *problem,
                                   const ks_config *config)
{
    (void)device;
    return 70 + 35 * log_ratio_squared(ksi_config_int(config, TILE), (double)problem->size[0] / 16);
}

static inline ks_status binary_by_tile(const ks_device *device, const ks_problem *problem,
                                       const ks_config *config, ksi_build *build)
{
    (void)device, (void)problem;
    ksi_build_define(build, "TILE", ksi_config_int(config, TILE));
    return KS_OK;
}

static inline void first_values(const ks_device *device, const ks_problem *problem,
                                ks_config *config)
{
    (void)device, (void)problem, (void)config;
}

static inline ks_status stand_in_compile(ksi_source *source, ks_trial *const *trials, size_t count,
                                         const ksi_compile_limits *limits, size_t *done,
                                         int64_t *compiles)
{
    landscape *land = (landscape *)source;
    int64_t fresh = 0;
    for (*done = 0; *done < count; ++*done) {
        ks_trial *trial = trials[*done];
        bool *compiled = &land->compiled[trial->config.index[TILE]];
        if (!*compiled && fresh == limits->most)
            break;
        for (double end = ksi_now() + land->compile_seconds; !*compiled && ksi_now() < end;)
            if (ksi_now() >= limits->deadline || usleep(200) != 0)
                return KS_OK;
        land->compile_batches += !*compiled && fresh++ == 0;
        *compiles += !*compiled;
        *compiled = true;
        KSI_TRY(ks_trial_set_signal(trial, "spill_bytes", 0));
        if (land->after_compile)
            land->after_compile(trial);
    }
    return KS_OK;
}

static inline ks_status stand_in_benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                                           const ksi_watch *watch)
{
    landscape *land = (landscape *)source;
    land->benchmarks++;
    double time_us = land->time_us(&trial->problem, &trial->config);
    if (isnan(time_us))
        return ksi_trial_fail(trial, KS_OUTCOME_WRONG, "element 7 is off");
    land->gave_up += time_us > give_up_us;
    KSI_TRY(watch->before(watch->user, trial));
    trial->time_us = time_us;
    trial->spread = 0.002;
    return watch->after(watch->user, trial);
}

static inline ks_status stand_in_race(ksi_source *source, ks_trial *const *trials, size_t count,
                                      const ksi_watch *watch)
{
    (void)watch;
    landscape *land = (landscape *)source;
    const ks_config first = {.family = &land->family};
    for (size_t i = 0; i < count; i++)
        trials[i]->time_us = land->time_us(&trials[i]->problem, &trials[i]->config) *
                             (ksi_config_equal(&trials[i]->config, &first) ? 1 : land->race_luck);
    land->raced += (int)count;
    return KS_OK;
}

/* Every kernel is bound by bandwidth, unless `after_profile` says otherwise. */
static inline ks_status stand_in_profile(ksi_source *source, ks_trial *const *trials, size_t count)
{
    landscape *land = (landscape *)source;
    if (land->denies_counters)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "counters are for root");
    for (size_t i = 0; i < count; i++) {
        KSI_TRY(ks_trial_set_signal(trials[i], "dram__throughput.avg.pct_of_peak_sustained_elapsed",
                                    85));
        KSI_TRY(ks_trial_set_signal(trials[i],
                                    "smsp__issue_active.avg.pct_of_peak_sustained_active", 20));
        if (land->after_profile)
            land->after_profile(trials[i]);
    }
    land->profile_cycles++;
    land->profiled += (int)count;
    return KS_OK;
}

static inline void stand_in_destroy(ksi_source *source)
{
    (void)source;
}

static inline void describe_landscape(landscape *land)
{
#define I KSI_INTEGER
    static const ks_value tiles[TILES] = {I(8),  I(16), I(24), I(32),  I(40),  I(48),
                                          I(64), I(80), I(96), I(128), I(192), I(256)};
    static const ks_value depths[] = {I(1), I(2), I(3), I(4), I(5), I(6)};
    static const ks_value unrolls[] = {I(1), I(2), I(4), I(8)};
#undef I
    static const ks_value modes[] = {KSI_STRING("rows"), KSI_STRING("columns"), KSI_STRING("z")};
    static const ksi_size sizes[] = {{.name = "n", .fallback = 1536}};
    static const ksi_hint hints[] = {{KS_BOTTLENECK_BANDWIDTH, DEPTH, 1}};
    const ks_parameter parameters[] = {{"tile", tiles, TILES},
                                       {"depth", depths, KSI_COUNT(depths)},
                                       {"unroll", unrolls, KSI_COUNT(unrolls)},
                                       {"mode", modes, KSI_COUNT(modes)}};
    memcpy(land->parameters, parameters, sizeof parameters);
    land->ops = (ksi_family_ops){.default_config = first_values, .build = binary_by_tile};
    land->family = (ks_family){.ops = &land->ops,
                               .name = "landscape",
                               .source_hash = 1,
                               .parameters = land->parameters,
                               .parameter_count = KSI_COUNT(parameters),
                               .sizes = sizes,
                               .size_count = 1,
                               .hints = hints,
                               .hint_count = 1};
}

static inline void open_landscape(landscape *land)
{
    static const ksi_source_ops ops = {.compile = stand_in_compile,
                                       .benchmark = stand_in_benchmark,
                                       .race = stand_in_race,
                                       .profile = stand_in_profile,
                                       .destroy = stand_in_destroy};
    *land = (landscape){.source = {&ops, {.name = "stand-in"}, .batch = 1},
                        .problem = {&land->family, .size = {1536}},
                        .time_us = bowl,
                        .race_luck = 1};
    describe_landscape(land);
    ks_device *device;
    assert_ok(ks_device_from_name("H100", &device));
    assert_ok(ksi_collector_create_empty(&land->family, device, &land->collector));
    ks_device_release(device);
    land->collector->source = &land->source;
    land->collector->method = land->source.method;
}

#define BUDGET(...) (&(ks_budget){KS_BUDGET_INIT, __VA_ARGS__})

/* With the landscape's own problem, unless the options have some. "selector" takes the options'. */
static inline ks_status try_tuning(landscape *land, const char *strategy, ks_tune_options options,
                                   ks_run **run)
{
    ks_baseline *baseline = NULL;
    if (strcmp(strategy, "selector") != 0)
        assert_ok(ks_baseline_create(strategy, &baseline));
    const ks_problem *own = &land->problem;
    if (options.problem_count == 0 && !options.refresh) {
        options.problems = &own;
        options.problem_count = 1;
    }
    options.struct_size = sizeof options;
    options.baseline = baseline;
    ks_status status = ks_tune(land->collector, &options, run);
    ks_baseline_release(baseline);
    return status;
}

static inline ks_run *tune_with(landscape *land, const char *strategy, ks_tune_options options)
{
    ks_run *run;
    assert_ok(try_tuning(land, strategy, options, &run));
    return run;
}
#define TUNE(land, strategy, ...) tune_with(land, strategy, (ks_tune_options){__VA_ARGS__})

/* Of the configurations tried, in order. Releases the run. */
static inline uint64_t path_of(ks_run *run)
{
    uint64_t path = 0;
    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        path = ksi_mix(path + ks_config_id(ks_trial_config(ks_run_trial(run, i))));
    ks_run_release(run);
    return path;
}

/* Releases the run. */
static inline double best_of(ks_run *run)
{
    double time_us = ks_trial_time_us(ks_run_best(run, 0));
    ks_run_release(run);
    return time_us;
}

static inline ks_results *empty_results(void)
{
    ks_results *results;
    assert_ok(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .without_shipped = true}, &results));
    return results;
}
