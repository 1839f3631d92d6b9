#include "signals/gpu_profile.h"

#include <math.h>

#include "base/numbers.h"

/* Each kernel of a cycle takes room in the profiler's buffers. */
enum { MOST_CANDIDATES_PER_CYCLE = 128 };

typedef struct cycle {
    ksi_harness *harness;
    const ksi_fixture *fixture;
    const ksi_candidate *candidates;
    size_t count;
} cycle;

/* Before its own, one kernel empties the cache, or the candidate itself runs once to warm it. */
static size_t kernels_for(const cycle *self, const ksi_candidate *candidate)
{
    size_t steps = candidate->kernel.step_count;
    return (self->harness->warm_cache ? steps : 1) + steps;
}

/* Has the harness do some work on the profiler's stream instead of its own. */
static ks_status run_on(ksi_stream *stream, ks_status (*work)(const cycle *), const cycle *self)
{
    ksi_stream *own = self->harness->stream;
    self->harness->stream = stream;
    ks_status status = work(self);
    self->harness->stream = own;
    return status == KS_OK ? ksi_stream_wait(stream) : status;
}

/* A kernel's first launch in a context loads it there, which must not be counted. */
static ks_status load_and_refresh(const cycle *self)
{
    for (size_t i = 0; i < self->count; i++) {
        KSI_TRY(ksi_fixture_refresh(self->fixture));
        KSI_TRY(ksi_fixture_launch(self->fixture, &self->candidates[i], 0));
    }
    return ksi_fixture_refresh(self->fixture);
}

static ks_status launch_all(const cycle *self)
{
    for (size_t i = 0; i < self->count; i++) {
        if (self->harness->warm_cache)
            KSI_TRY(ksi_fixture_launch(self->fixture, &self->candidates[i], i));
        KSI_TRY(ksi_harness_empty_cache(self->harness));
        KSI_TRY(ksi_fixture_launch(self->fixture, &self->candidates[i], i));
    }
    return KS_OK;
}

static ks_status prepare_pass(void *user, ksi_stream *stream)
{
    return run_on(stream, load_and_refresh, user);
}

static ks_status run_pass(void *user, ksi_stream *stream)
{
    return run_on(stream, launch_all, user);
}

/* A ratio of two counts of nothing is NaN, and is left out. */
static ks_status add_signals(ksi_counters *counters, size_t kernel, ks_trial *trial)
{
    const double *values;
    KSI_TRY(ksi_counters_read(counters, kernel, &values));
    for (size_t i = 0; i < ksi_counters_count(counters); i++)
        if (isfinite(values[i]))
            KSI_TRY(ks_trial_set_signal(trial, ksi_counters_name(counters, i), values[i]));
    return KS_OK;
}

static ks_status run_cycle(cycle *self, ksi_counters *counters)
{
    ksi_profiled_work work = {.prepare = prepare_pass, .run = run_pass, .user = self};
    for (size_t i = 0; i < self->count; i++)
        work.kernel_count += kernels_for(self, &self->candidates[i]);
    KSI_TRY(ksi_counters_collect(counters, self->harness->kernel.gpu, &work));

    for (size_t i = 0, launched = 0; i < self->count; i++) {
        launched += kernels_for(self, &self->candidates[i]);
        const ksi_kernel *kernel = &self->candidates[i].kernel;
        KSI_TRY(add_signals(counters, launched - kernel->step_count + kernel->main_step,
                            self->candidates[i].trial));
    }
    return KS_OK;
}

ks_status ksi_profile(ksi_harness *harness, const ksi_fixture *fixture,
                      const ksi_candidate *candidates, size_t count, ksi_counters *counters)
{
    /* Here, and not in the profiler's context, the harness may have to allocate for the fixture. */
    KSI_TRY(ksi_fixture_refresh(fixture));
    KSI_TRY(ksi_stream_wait(harness->stream));
    for (size_t first = 0; first < count; first += MOST_CANDIDATES_PER_CYCLE) {
        size_t length = (size_t)ksi_min((int64_t)(count - first), MOST_CANDIDATES_PER_CYCLE);
        KSI_TRY(run_cycle(&(cycle){harness, fixture, candidates + first, length}, counters));
    }
    return KS_OK;
}
