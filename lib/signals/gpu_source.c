/* Measures a CUDA kernel on the GPU, in this process. */
#include <math.h>
#include <stdlib.h>

#include "signals/gpu_check.h"
#include "signals/gpu_energy.h"
#include "signals/gpu_profile.h"
#include "signals/gpu_timing.h"

/* A reference costs far more than a benchmark, so recent problems keep theirs, within bounds. */
enum { MOST_FIXTURES = 32 };
static const size_t most_fixture_bytes = (size_t)2 << 30;

typedef struct gpu_source {
    ksi_source source;
    ksi_gpu *gpu; /* NULL for a stand-in device */
    ksi_harness harness;
    ksi_counters *counters;
    ksi_meter *meter; /* NULL unless energy was asked for */
    const ksi_timing *timing;
    size_t samples;
    ksi_answer answers[MOST_FIXTURES]; /* each with its fixture; the one in use comes first */
    size_t fixture_count;
} gpu_source;

static void keep_fixtures(gpu_source *self, size_t count)
{
    while (self->fixture_count > count) {
        ksi_answer *last = &self->answers[--self->fixture_count];
        ksi_answer_clear(last);
        ksi_fixture_destroy(last->fixture);
    }
}

/* The GPU memory that it holds, not counting the harness's arena. */
static size_t bytes_held(const ksi_answer *answer)
{
    return answer->fixture->set_bytes + answer->right_bytes;
}

static ks_status open_fixture(gpu_source *self, const ks_problem *problem, ksi_answer *answer)
{
    *answer = (ksi_answer){0};
    KSI_TRY(ksi_fixture_create(&self->harness, problem, &answer->fixture));
    ks_status status = ksi_answer_open(answer);
    if (status != KS_OK) {
        ksi_answer_clear(answer);
        ksi_fixture_destroy(answer->fixture);
    }
    return status;
}

static ks_status add_fixture(gpu_source *self, const ks_problem *problem)
{
    size_t kept = 0, bytes = 0;
    while (kept < self->fixture_count && kept < MOST_FIXTURES - 1 &&
           (bytes += bytes_held(&self->answers[kept])) <= most_fixture_bytes)
        kept++;
    keep_fixtures(self, kept);

    ksi_answer answer;
    ks_status status = open_fixture(self, problem, &answer);
    if (status == KS_ERROR_MEMORY && kept > 0) {
        keep_fixtures(self, 0);
        status = open_fixture(self, problem, &answer);
    }
    if (status == KS_OK)
        self->answers[self->fixture_count++] = answer;
    return status;
}

static ks_status use_fixture(gpu_source *self, const ks_problem *problem)
{
    KSI_TRY(ksi_harness_open(&self->harness));
    size_t found = 0;
    while (found < self->fixture_count &&
           !ksi_fixture_serves(self->answers[found].fixture, problem))
        found++;
    if (found == self->fixture_count) {
        KSI_TRY(add_fixture(self, problem));
        found = self->fixture_count - 1;
    }
    ksi_answer answer = self->answers[found];
    memmove(self->answers + 1, self->answers, found * sizeof answer);
    self->answers[0] = answer;
    return KS_OK;
}

/* Afterwards the candidate may be run on the first fixture, if its trial has not failed. */
static ks_status load_and_check(gpu_source *self, ksi_candidate *candidate)
{
    KSI_TRY(ksi_gpu_loader_load(self->harness.loader, candidate->trial, &candidate->kernel));
    if (candidate->trial->outcome != KS_OUTCOME_OK)
        return KS_OK;
    KSI_TRY(use_fixture(self, &candidate->trial->problem));
    return ksi_check_candidate(&self->answers[0], candidate);
}

static ks_status check_and_time(gpu_source *self, ksi_candidate *candidate, double give_up_us,
                                const ksi_watch *watch)
{
    ks_trial *trial = candidate->trial;
    KSI_TRY(load_and_check(self, candidate));
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;
    if (watch)
        KSI_TRY(watch->before(watch->user, trial));
    KSI_TRY(ksi_time_alone(&self->harness, self->timing, self->answers[0].fixture, candidate,
                           self->samples, give_up_us));
    if (self->meter && trial->outcome == KS_OUTCOME_OK)
        KSI_TRY(
            ksi_measure_energy(&self->harness, self->answers[0].fixture, candidate, self->meter));
    return watch ? watch->after(watch->user, trial) : KS_OK;
}

/* One call's trials, all of one problem. */
typedef struct request {
    ks_trial *const *trials;
    size_t count;
    double give_up_us;
    const ksi_watch *watch;
    ksi_candidate *sound; /* those that have not failed so far */
    size_t sound_count;
} request;

static ks_status load_all(gpu_source *self, request *asked)
{
    for (size_t i = 0; i < asked->count; i++) {
        ksi_candidate *next = &asked->sound[asked->sound_count];
        next->trial = asked->trials[i];
        if (next->trial->outcome == KS_OUTCOME_OK)
            KSI_TRY(ksi_gpu_loader_load(self->harness.loader, next->trial, &next->kernel));
        asked->sound_count += next->trial->outcome == KS_OUTCOME_OK;
    }
    return asked->sound_count > 0 ? use_fixture(self, &asked->trials[0]->problem) : KS_OK;
}

/* If a candidate is its own reference, that launch counts against its time limit, and a fault is
 * blamed on it. */
static ks_status prepare_all(gpu_source *self, request *asked)
{
    KSI_TRY(load_all(self, asked));
    const ks_trial *first = asked->sound_count > 0 ? asked->sound[0].trial : NULL;
    bool lacks_reference = first && first->problem.family->reference_rule &&
                           !first->reference_config.family; /* it is only to be profiled */
    if (!first || lacks_reference || ksi_is_own_reference(first))
        return KS_OK;
    return ksi_answer_find(&self->answers[0], first);
}

static ks_status benchmark_all(gpu_source *self, request *asked)
{
    for (size_t i = 0; i < asked->count; i++) {
        ksi_candidate *next = &asked->sound[asked->sound_count];
        next->trial = asked->trials[i];
        KSI_TRY(check_and_time(self, next, asked->give_up_us, asked->watch));
        asked->sound_count += next->trial->outcome == KS_OUTCOME_OK;
    }
    return KS_OK;
}

/* Observers need a stretch in which a candidate runs alone, so each has an ordinary benchmark. */
static ks_status race_all(gpu_source *self, request *asked)
{
    KSI_TRY(benchmark_all(self, asked));
    if (asked->sound_count == 0)
        return KS_OK;
    KSI_TRY(use_fixture(self, &asked->trials[0]->problem));
    KSI_TRY(ksi_fixture_refresh(self->answers[0].fixture));
    return ksi_time_interleaved(&self->harness, self->timing, self->answers[0].fixture,
                                asked->sound, asked->sound_count, self->samples);
}

static ks_status profile_all(gpu_source *self, request *asked)
{
    KSI_TRY(load_all(self, asked));
    size_t count = 0; /* counters are told apart by kernel, and cuBLASLt's kernels are not known */
    for (size_t i = 0; i < asked->sound_count; i++)
        if (!asked->sound[i].kernel.cublaslt)
            asked->sound[count++] = asked->sound[i];
    if (count == 0)
        return KS_OK;
    return ksi_profile(&self->harness, self->answers[0].fixture, asked->sound, count,
                       self->counters);
}

static ks_status serve(ksi_source *source, ks_status (*work)(gpu_source *, request *),
                       request *asked)
{
    gpu_source *self = (gpu_source *)source;
    if (!self->gpu)
        return ksi_fail(KS_ERROR_UNAVAILABLE,
                        "%s is only a stand-in: it can be compiled for, but measuring needs a GPU "
                        "in this machine",
                        self->harness.device->name);
    ksi_gpu_scope scope;
    KSI_TRY(ksi_gpu_enter(self->gpu, &scope));
    ksi_gpu_loader_trim(self->harness.loader);
    asked->sound = calloc(asked->count + 1, sizeof *asked->sound);
    ks_status status = asked->sound ? work(self, asked) : ksi_out_of_memory();
    free(asked->sound);
    ksi_gpu_leave(&scope);
    return status;
}

static ks_status prepare(ksi_source *source, ks_trial *const *trials, size_t count)
{
    return serve(source, prepare_all, &(request){.trials = trials, .count = count});
}

static ks_status benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                           const ksi_watch *watch)
{
    return serve(
        source, benchmark_all,
        &(request){.trials = &trial, .count = 1, .give_up_us = give_up_us, .watch = watch});
}

static ks_status race(ksi_source *source, ks_trial *const *trials, size_t count,
                      const ksi_watch *watch)
{
    return serve(
        source, race_all,
        &(request){.trials = trials, .count = count, .give_up_us = INFINITY, .watch = watch});
}

static ks_status profile(ksi_source *source, ks_trial *const *trials, size_t count)
{
    return serve(source, profile_all, &(request){.trials = trials, .count = count});
}

static void release_counters(ksi_source *source)
{
    ksi_counters_release(((gpu_source *)source)->counters);
}

static ks_status compile(ksi_source *source, ks_trial *const *trials, size_t count,
                         const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    /* Data that does not fit the problem is refused here already, where no GPU is needed. */
    const ks_problem *problem = count > 0 ? &trials[0]->problem : NULL;
    if (problem && problem->family->argument_count > 0)
        KSI_TRY(problem->family->ops->test(problem, &(ksi_test){0}));
    return ksi_gpu_loader_compile(((gpu_source *)source)->harness.loader, trials, count, limits,
                                  done, compiles);
}

static void destroy(ksi_source *source)
{
    gpu_source *self = (gpu_source *)source;
    ksi_gpu_scope scope;
    bool entered = self->gpu && ksi_gpu_enter(self->gpu, &scope) == KS_OK;
    keep_fixtures(self, 0);
    ksi_harness_close(&self->harness);
    if (entered)
        ksi_gpu_leave(&scope);
    ksi_gpu_loader_destroy(self->harness.loader);
    ksi_counters_destroy(self->counters);
    ksi_meter_close(self->meter);
    ksi_gpu_close(self->gpu);
    free(self);
}

static const ksi_source_ops ops = {.compile = compile,
                                   .prepare = prepare,
                                   .benchmark = benchmark,
                                   .race = race,
                                   .profile = profile,
                                   .release_counters = release_counters,
                                   .destroy = destroy};

static ks_status open_source(gpu_source *self, const ks_device *device,
                             const ks_collector_options *options)
{
    KSI_TRY(ksi_counters_create(device, options->counters, &self->counters));
    if (device->info.ordinal >= 0)
        KSI_TRY(ksi_gpu_open(device, &self->gpu));
    if (self->gpu && options->energy)
        KSI_TRY(ksi_meter_open(self->gpu, &self->meter));
    self->source.method = (ksi_method){
        .name = options->warm_cache ? self->timing->warm_method : self->timing->cold_method,
        .driver_version = device->info.driver_version,
        .nvrtc_version = ksi_nvrtc_version(device->info.capability),
    };
    KSI_TRY(ksi_gpu_loader_create(device, self->gpu, options, &self->harness.loader));
    return self->gpu ? ksi_harness_begin(&self->harness) : KS_OK;
}

ks_status ksi_gpu_source_create(const ks_family *family, const ks_device *device,
                                const ks_collector_options *options, ksi_source **source)
{
    if (device->info.capability == 0)
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "%s cannot be compiled for %s, which is no GPU that this library knows",
                        family->name, device->name);
    gpu_source *self = malloc(sizeof *self);
    if (!self)
        return ksi_out_of_memory();
    *self = (gpu_source){
        .source = {.ops = &ops, .batch = (size_t)options->compile_threads},
        .harness = {.device = device, .warm_cache = options->warm_cache},
        .timing = ksi_timing_named(options->timing),
        .samples = (size_t)options->samples,
    };
    ks_status status = open_source(self, device, options);
    if (status == KS_OK)
        *source = &self->source;
    else
        destroy(&self->source);
    return status;
}
