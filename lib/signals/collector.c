#include "signals/collector.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "base/sized.h"
#include "model/config.h"
#include "model/vendor.h"
#include "signals/bottleneck.h"
#include "signals/timing.h"

enum { DEFAULT_SAMPLES = 7, MAX_SAMPLES = 100000, DEFAULT_TIME_LIMIT_SECONDS = 10 };
enum { MOST_RACERS = 4096 }; /* each keeps a module and a graph on the GPU */

/* A caller who allows cuBLASLt wants never to lose to it in a model. Chained launches would credit
 * our kernels with an overlap that a model's other kernels mostly deny them. */
static const char *default_timing(const ks_family *family, bool allows_cublaslt)
{
    if (allows_cublaslt && ksi_family_has_vendors(family))
        return "apart";
    return family->kernel_count > 0 ? "mixed" : "chained";
}

static ks_status read_options(const ks_family *family, const ks_device *device,
                              const ks_collector_options *given, ks_collector_options *options)
{
    KSI_TRY(KSI_READ_SIZED(options, given));
    if (options->samples < 0 || options->samples > MAX_SAMPLES)
        return ksi_fail(KS_ERROR_ARGUMENT, "samples must be from 1 to %d", MAX_SAMPLES);
    if (options->compile_threads < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "compile_threads must not be negative");
    if (!(options->time_limit_seconds >= 0))
        return ksi_fail(KS_ERROR_ARGUMENT, "time_limit_seconds must be positive");
    if (options->isolate && family->measure)
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "%s is a host function, which a worker process cannot call: tune it "
                        "without isolation",
                        family->name);

    if (options->samples == 0)
        options->samples = DEFAULT_SAMPLES;
    if (options->compile_threads == 0)
        options->compile_threads = ksi_core_count();
    if (options->time_limit_seconds == 0)
        options->time_limit_seconds = DEFAULT_TIME_LIMIT_SECONDS;
    if (!options->counters)
        options->counters = "units";
    if (!options->timing)
        options->timing = default_timing(family, options->cublaslt || device->info.allows_cublaslt);
    if (!ksi_timing_named(options->timing))
        return KS_ERROR_ARGUMENT;
    if (!options->objective) {
        options->objective = family->objective;
        options->maximize |= family->maximize;
    }
    if (options->objective && strcmp(options->objective, "time_us") == 0)
        options->objective = NULL;
    if (!options->objective && options->maximize)
        return ksi_fail(KS_ERROR_ARGUMENT, "maximize needs an objective other than time");
    return KS_OK;
}

static ks_status create_source(ks_collector *collector, const ks_collector_options *options)
{
    const ks_family *family = collector->family;
    ksi_source_create_fn *create = NULL;
    if (family->measure)
        create = ksi_host_source_create;
    else if (family->ops->build)
        create = options->isolate ? ksi_worker_source_create : ksi_gpu_source_create;
    return create ? create(family, collector->device, options, &collector->source) : KS_OK;
}

ks_status ksi_collector_create_empty(const ks_family *family, const ks_device *device,
                                     ks_collector **collector)
{
    *collector = calloc(1, sizeof **collector);
    if (!*collector)
        return ksi_out_of_memory();
    (*collector)->refs = 1;
    (*collector)->family = ksi_retain(family);
    (*collector)->device = ksi_retain(device);
    (*collector)->source_hash = family->source_hash;
    return KS_OK;
}

ks_status ks_collector_create(const ks_family *family, const ks_device *device,
                              const ks_collector_options *given, ks_collector **collector)
{
    KSI_REQUIRE_OUT(collector);
    KSI_REQUIRE(family);
    KSI_REQUIRE(device);
    ks_collector_options options;
    KSI_TRY(read_options(family, device, given, &options));

    ks_collector *created;
    KSI_TRY(ksi_collector_create_empty(family, device, &created));
    ks_status status = ksi_copy_string(options.objective, &created->objective);
    if (status == KS_OK && options.cublaslt) {
        ks_device_release(created->device);
        status = ks_device_allow_cublaslt(device, &created->device);
    }
    if (status == KS_OK)
        status = create_source(created, &options);
    if (status != KS_OK) {
        ks_collector_release(created);
        return status;
    }
    created->method = created->source ? created->source->method : (ksi_method){.name = "told"};
    created->method.objective = created->objective;
    created->method.maximize = options.maximize;
    *collector = created;
    return KS_OK;
}

const ks_family *ks_collector_family(const ks_collector *collector)
{
    return collector ? collector->family : NULL;
}

const ks_device *ks_collector_device(const ks_collector *collector)
{
    return collector ? collector->device : NULL;
}

ks_status ks_collector_space(ks_collector *collector, const ks_problem *problem, ks_space **space)
{
    KSI_REQUIRE_OUT(space);
    KSI_REQUIRE(collector);
    KSI_REQUIRE(problem);
    if (problem->family != collector->family)
        return ksi_fail(KS_ERROR_ARGUMENT, "the problem is not of the collector's family");
    ksi_source *source = collector->source;
    if (source && source->ops->space)
        return source->ops->space(source, problem, space);
    return ks_space_create(collector->device, problem, space);
}

ks_status ks_collector_observe(ks_collector *collector, const ks_observer *observer)
{
    KSI_REQUIRE(collector);
    KSI_REQUIRE(observer);
    size_t count = collector->observer_count;
    KSI_TRY(KSI_RESERVE(collector->observers, collector->observer_capacity, count + 1));
    KSI_TRY(KSI_READ_SIZED(&collector->observers[count], observer));
    collector->observer_count++;
    return KS_OK;
}

static ks_status observer_failed(ks_status status)
{
    return ksi_fail(status, "an observer ended the measurement with \"%s\"",
                    ks_status_name(status));
}

static ks_status before_timing(void *user, ks_trial *trial)
{
    const ks_collector *collector = user;
    for (size_t i = 0; i < collector->observer_count; i++) {
        const ks_observer *observer = &collector->observers[i];
        ks_status status = observer->before ? observer->before(observer->user, trial) : KS_OK;
        if (status != KS_OK)
            return observer_failed(status);
    }
    return KS_OK;
}

static ks_status after_timing(void *user, ks_trial *trial)
{
    const ks_collector *collector = user;
    for (size_t i = 0; i < collector->observer_count; i++) {
        const ks_observer *observer = &collector->observers[i];
        ks_status status = observer->after ? observer->after(observer->user, trial) : KS_OK;
        if (status != KS_OK)
            return observer_failed(status);
    }
    return KS_OK;
}

int64_t ksi_collector_date(const ks_collector *collector)
{
    return collector->replaying ? collector->recorded_at : ksi_microseconds_since_1970();
}

ks_status ksi_collector_check_problem(ks_collector *collector, const ks_problem *problem)
{
    if (!collector->source || !collector->source->ops->space) {
        ks_config legal;
        return ksi_config_default(collector->device, problem, &legal);
    }
    ks_space *space;
    KSI_TRY(ks_collector_space(collector, problem, &space));
    ks_space_release(space);
    return KS_OK;
}

ksi_launch_size ksi_collector_launch_size(const ks_collector *collector, const ks_problem *problem,
                                          const ks_config *config)
{
    ksi_source *source = collector->source;
    if (source && source->ops->launch_size)
        return source->ops->launch_size(source, problem, config);

    static void *const no_buffers[KSI_MAX_ARGUMENTS];
    const ksi_family_ops *ops = collector->family->ops;
    ksi_launch launch = {0};
    if (!ops->test_launch ||
        ops->test_launch(collector->device, problem, config, no_buffers, &launch) != KS_OK ||
        launch.step_count == 0)
        return (ksi_launch_size){0};
    const ksi_step *step = &launch.steps[ksi_launch_main_step(&launch)];
    return (ksi_launch_size){(double)step->block[0] * step->block[1] * step->block[2],
                             (double)step->grid[0] * step->grid[1] * step->grid[2]};
}

bool ksi_collector_can_profile(const ks_collector *collector)
{
    return collector->source && collector->source->ops->profile;
}

bool ksi_collector_has_default(const ks_collector *collector)
{
    return !collector->replaying || collector->family->ops->default_config;
}

ks_status ksi_collector_note_seconds(const ks_collector *collector, ks_trial *trial,
                                     const char *signal, double seconds)
{
    return collector->replaying ? KS_OK : ks_trial_set_signal(trial, signal, seconds);
}

ks_status ksi_collector_store(const ks_collector *collector, ks_results *results,
                              const ksi_record *record)
{
    return collector->replaying ? ksi_results_merge_record(results, record)
                                : ksi_results_add(results, record);
}

double ksi_trial_score(const ks_trial *trial, const ksi_method *method)
{
    if (trial->outcome != KS_OUTCOME_OK)
        return NAN;
    return method->objective ? ks_trial_signal(trial, method->objective) : trial->time_us;
}

static ks_status fail_without_objective(const ks_trial *trial, const char *objective)
{
    ksi_text signals = {0};
    for (size_t i = 0; i < trial->signal_count; i++)
        ksi_text_printf(&signals, ", %s", trial->signals[i].name);
    ksi_set_message("nothing gives the objective \"%s\"; a trial has time_us%s", objective,
                    signals.data && !signals.failed ? signals.data : "");
    free(signals.data);
    return KS_ERROR_ARGUMENT;
}

ks_status ksi_collector_derive(const ks_collector *collector, ks_trial *trial)
{
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;
    if (collector->family->ops->derive)
        KSI_TRY(collector->family->ops->derive(trial));
    const char *objective = collector->method.objective;
    if (!objective || !isnan(ksi_trial_score(trial, &collector->method)))
        return KS_OK;
    if (!trial->lost_a_signal)
        return fail_without_objective(trial, objective);
    ksi_set_message("its objective, %s, is not a finite number", objective);
    return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, ks_last_error());
}

static ks_status require_source(const ks_collector *collector)
{
    if (!collector->source)
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "%s has no kernel and no host function to measure: give it one, or drive "
                        "the search with ks_run_ask() and ks_run_tell()",
                        collector->family->name);
    return KS_OK;
}

ks_status ksi_collector_compile(ks_collector *collector, ks_trial *const *trials, size_t count,
                                const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    *done = count;
    KSI_TRY(require_source(collector));
    ksi_source *source = collector->source;
    if (!source->ops->compile || count == 0)
        return KS_OK;
    return source->ops->compile(source, trials, count, limits, done, compiles);
}

static ks_status assign_reference(ks_collector *collector, ks_trial *trial)
{
    return ksi_assign_reference(&collector->references, collector->source, collector->device,
                                trial);
}

ks_status ksi_collector_benchmark(ks_collector *collector, ks_trial *trial, double give_up_us)
{
    KSI_TRY(require_source(collector));
    KSI_TRY(assign_reference(collector, trial));
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;
    const ksi_watch watch = {before_timing, after_timing, collector};
    KSI_TRY(collector->source->ops->benchmark(collector->source, trial, give_up_us, &watch));
    return ksi_collector_derive(collector, trial);
}

ks_status ksi_collector_race(ks_collector *collector, ks_trial *const *trials, size_t count)
{
    KSI_TRY(require_source(collector));
    if (count == 0)
        return KS_OK;
    for (size_t i = 0; i < count; i++)
        KSI_TRY(assign_reference(collector, trials[i]));
    const ksi_watch watch = {before_timing, after_timing, collector};
    KSI_TRY(collector->source->ops->race(collector->source, trials, count, &watch));
    for (size_t i = 0; i < count; i++)
        KSI_TRY(ksi_collector_derive(collector, trials[i]));
    return KS_OK;
}

ks_status ksi_collector_profile(ks_collector *collector, ks_trial *const *trials, size_t count)
{
    KSI_TRY(require_source(collector));
    if (!collector->source->ops->profile)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "measurements by the method \"%s\" have no counters",
                        collector->method.name);
    KSI_TRY(collector->source->ops->profile(collector->source, trials, count));
    for (size_t i = 0; i < count; i++)
        KSI_TRY(ksi_classify(trials[i], collector->device));
    return KS_OK;
}

void ksi_collector_release_counters(ks_collector *collector)
{
    if (collector->source && collector->source->ops->release_counters)
        collector->source->ops->release_counters(collector->source);
}

/* A configuration that is illegal there gives a trial that has failed already. */
static ks_status begin_trial(const ks_collector *collector, const ks_problem *problem,
                             const ks_config *config, ks_trial **trial)
{
    if (problem->family != collector->family || config->family != collector->family)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "the problem and the configuration must be of the collector's family");
    KSI_TRY(ksi_trial_create(problem, config, trial));
    const char *reason = ksi_config_why_illegal(collector->device, problem, config);
    return reason ? ksi_trial_fail(*trial, KS_OUTCOME_ILLEGAL, reason) : KS_OK;
}

static ks_status keep_if_ok(ks_status status, ks_trial **trials, size_t count)
{
    for (size_t i = 0; status != KS_OK && i < count; i++) {
        ks_trial_release(trials[i]);
        trials[i] = NULL;
    }
    return status;
}

static ks_status compile_all(ks_collector *collector, ks_trial *const *trials, size_t count)
{
    const ksi_compile_limits unlimited = {.deadline = INFINITY, .most = INT64_MAX};
    size_t done;
    int64_t compiles = 0;
    return ksi_collector_compile(collector, trials, count, &unlimited, &done, &compiles);
}

typedef enum depth { COMPILE, BENCHMARK, PROFILE } depth;

static ks_status examine(ks_collector *collector, const ks_problem *problem,
                         const ks_config *config, depth wanted, ks_trial **trial)
{
    KSI_TRY(begin_trial(collector, problem, config, trial));
    if ((*trial)->outcome == KS_OUTCOME_OK)
        KSI_TRY(compile_all(collector, trial, 1));
    if ((*trial)->outcome == KS_OUTCOME_OK && wanted >= BENCHMARK)
        KSI_TRY(ksi_collector_benchmark(collector, *trial, INFINITY));
    if ((*trial)->outcome == KS_OUTCOME_OK && wanted >= PROFILE)
        KSI_TRY(ksi_collector_profile(collector, trial, 1));
    return KS_OK;
}

ks_status ks_collector_compile(ks_collector *collector, const ks_problem *problem,
                               const ks_config *config, ks_trial **trial)
{
    KSI_REQUIRE_OUT(trial);
    KSI_REQUIRE(collector);
    KSI_REQUIRE(problem);
    KSI_REQUIRE(config);
    return keep_if_ok(examine(collector, problem, config, COMPILE, trial), trial, 1);
}

ks_status ks_collector_benchmark(ks_collector *collector, const ks_problem *problem,
                                 const ks_config *config, ks_trial **trial)
{
    KSI_REQUIRE_OUT(trial);
    KSI_REQUIRE(collector);
    KSI_REQUIRE(problem);
    KSI_REQUIRE(config);
    return keep_if_ok(examine(collector, problem, config, BENCHMARK, trial), trial, 1);
}

ks_status ks_collector_profile(ks_collector *collector, const ks_problem *problem,
                               const ks_config *config, ks_trial **trial)
{
    KSI_REQUIRE_OUT(trial);
    KSI_REQUIRE(collector);
    KSI_REQUIRE(problem);
    KSI_REQUIRE(config);
    return keep_if_ok(examine(collector, problem, config, PROFILE, trial), trial, 1);
}

static size_t gather_sound(ks_trial *const *trials, size_t count, ks_trial **sound)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (trials[i]->outcome == KS_OUTCOME_OK)
            sound[found++] = trials[i];
    return found;
}

static ks_status compile_and_race(ks_collector *collector, ks_trial *const *trials, size_t count)
{
    ks_trial **sound = calloc(count, sizeof(ks_trial *));
    if (!sound)
        return ksi_out_of_memory();
    ks_status status = compile_all(collector, sound, gather_sound(trials, count, sound));
    if (status == KS_OK)
        status = ksi_collector_race(collector, sound, gather_sound(trials, count, sound));
    free(sound);
    return status;
}

ks_status ks_collector_race(ks_collector *collector, const ks_problem *problem,
                            const ks_config *const *configs, size_t count, ks_trial **trials)
{
    if (count == 0)
        return KS_OK;
    if (count > MOST_RACERS)
        return ksi_fail(KS_ERROR_LIMIT, "a race has at most %d configurations, not %zu",
                        MOST_RACERS, count);
    KSI_REQUIRE(trials);
    memset(trials, 0, count * sizeof(ks_trial *));
    KSI_REQUIRE(collector);
    KSI_REQUIRE(problem);
    KSI_REQUIRE(configs);
    for (size_t i = 0; i < count; i++)
        KSI_REQUIRE(configs[i]);

    ks_status status = KS_OK;
    for (size_t i = 0; i < count && status == KS_OK; i++)
        status = begin_trial(collector, problem, configs[i], &trials[i]);
    if (status == KS_OK)
        status = compile_and_race(collector, trials, count);
    return keep_if_ok(status, trials, count);
}

void ksi_collector_close(ks_collector *collector)
{
    if (collector->source)
        collector->source->ops->destroy(collector->source);
    collector->source = NULL;
}

void ks_collector_release(ks_collector *collector)
{
    if (!collector || !ksi_unref(&collector->refs))
        return;
    ksi_collector_close(collector);
    ks_family_release(collector->family);
    ks_device_release(collector->device);
    free(collector->references.choices);
    free(collector->observers);
    free(collector->objective);
    free(collector);
}
