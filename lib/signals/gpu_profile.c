#include "signals/gpu_profile.h"

#include <math.h>

#include "base/numbers.h"

/* Starting a cycle costs as much as hundreds of kernels do, but each takes room in its buffers. */
enum { MOST_CANDIDATES_PER_CYCLE = 128 };

typedef struct cycle {
    const ksi_harness *harness;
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

static ks_status refresh_data(void *user)
{
    const cycle *self = user;
    KSI_TRY(ksi_fixture_refresh(self->fixture));
    return ksi_stream_wait(self->harness->stream);
}

static ks_status launch_all(void *user)
{
    const cycle *self = user;
    for (size_t i = 0; i < self->count; i++) {
        if (self->harness->warm_cache)
            KSI_TRY(ksi_fixture_launch(self->fixture, &self->candidates[i], i));
        KSI_TRY(ksi_harness_empty_cache(self->harness));
        KSI_TRY(ksi_fixture_launch(self->fixture, &self->candidates[i], i));
    }
    return ksi_stream_wait(self->harness->stream);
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
    ksi_profiled_work work = {.prepare = refresh_data, .run = launch_all, .user = self};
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

ks_status ksi_profile(const ksi_harness *harness, const ksi_fixture *fixture,
                      const ksi_candidate *candidates, size_t count, ksi_counters *counters)
{
    for (size_t first = 0; first < count; first += MOST_CANDIDATES_PER_CYCLE) {
        size_t length = (size_t)ksi_min((int64_t)(count - first), MOST_CANDIDATES_PER_CYCLE);
        KSI_TRY(run_cycle(&(cycle){harness, fixture, candidates + first, length}, counters));
    }
    return KS_OK;
}
