#include "families/gemm/schedule.h"

#include <math.h>

#include "base/numbers.h"

enum {
    FEWEST_SHARED_STEPS = 4,  /* a shorter stretch takes less time than storing its sums */
    MOST_WHOLE_WAVES = 4,     /* after more, a ragged last wave hardly matters */
    MOST_SHARED_JOBS = 65535, /* a grid's height */
    SLOTS_PER_ADDER = 8,
    MOST_LOG_ADDERS = 3, /* so that the four lanes of each still read whole sectors */
};

void ksi_gemm_share_last_wave(gemm_jobs *jobs, gemm_stream_k mode, int64_t workers)
{
    if (mode == GEMM_STREAM_K_OFF)
        return;
    jobs->shared = jobs->count % workers;
    jobs->sharers = ksi_min(workers, jobs->shared * jobs->steps / FEWEST_SHARED_STEPS);
    if (mode == GEMM_STREAM_K_ALIGNED && jobs->shared > 0)
        jobs->sharers -= jobs->sharers % jobs->shared;
}

const char *ksi_gemm_why_not_stream_k(const gemm_shape *shape, const gemm_jobs *jobs,
                                      gemm_stream_k mode)
{
    if (shape->batch_invariant)
        return "stream_k changes the order of the sums, which batch invariance forbids";
    if (shape->gated || shape->grouped)
        return "stream_k does not serve gated or grouped products";
    if (jobs->sharers <= jobs->shared)
        return "stream_k finds no idle blocks, or too few steps of k for them";
    if (mode == GEMM_STREAM_K_EVEN && jobs->sharers % jobs->shared == 0)
        return "stream_k=even would be the same as stream_k=aligned";
    if (jobs->count - jobs->shared > MOST_WHOLE_WAVES * jobs->sharers)
        return "stream_k is for problems of a few waves";
    if (jobs->shared > MOST_SHARED_JOBS || jobs->sharers * jobs->shared * jobs->steps > INT32_MAX)
        return "k is too long for stream_k's 32-bit counts";
    return NULL;
}

static int64_t slot_floats(const gemm_shape *shape, const gemm_jobs *jobs)
{
    return ksi_min(jobs->job_m, shape->m) * jobs->job_n;
}

size_t ksi_gemm_partial_sums_bytes(const gemm_shape *shape, const gemm_jobs *jobs)
{
    int64_t slots = jobs->shared > 0 ? jobs->sharers + jobs->shared - 1 : 0;
    return (size_t)(slots * slot_floats(shape, jobs)) * sizeof(float);
}

static unsigned log_adders(const gemm_jobs *jobs)
{
    unsigned log = 0;
    while (log < MOST_LOG_ADDERS && jobs->sharers > (jobs->shared * SLOTS_PER_ADDER << log))
        log++;
    return log;
}

double ksi_gemm_slots_per_adder(const gemm_jobs *jobs)
{
    return (double)jobs->sharers / (double)(jobs->shared << log_adders(jobs));
}

gemm_schedule ksi_gemm_schedule(const gemm_shape *shape, const gemm_jobs *jobs, bool swap, int band,
                                void *partial_sums)
{
    int64_t rows = swap ? jobs->along_n : jobs->along_m,
            cols = swap ? jobs->along_m : jobs->along_n;
    int64_t band_rows = ksi_min(band, shape->grouped ? jobs->along_m : rows);
    gemm_schedule schedule = {
        .product_jobs = gemm_divisor_of(rows * cols),
        .band_jobs = gemm_divisor_of(band_rows * (shape->grouped ? jobs->along_n : cols)),
        .band_rows = gemm_divisor_of(band_rows),
        .last_band_rows = gemm_divisor_of((rows - 1) % band_rows + 1),
        .rows = (unsigned)rows,
        .cols = (unsigned)cols,
        .job_m = {.value = (unsigned)jobs->job_m},
        .job_n = {.value = (unsigned)jobs->job_n},
        .job_steps = {.value = (unsigned)jobs->steps},
        .whole_jobs = (unsigned)(jobs->count - jobs->shared),
    };
    /* A divisor costs a launch a 64-bit division, so only a schedule that needs one gets it. */
    if (shape->grouped)
        schedule.job_m = gemm_divisor_of(jobs->job_m);
    if (jobs->shared > 0) {
        schedule.job_n = gemm_divisor_of(jobs->job_n);
        schedule.job_steps = gemm_divisor_of(jobs->steps);
        schedule.sharers = gemm_divisor_of(jobs->sharers);
        schedule.shared_steps = gemm_divisor_of(jobs->shared * jobs->steps);
        schedule.slot_floats = (unsigned)slot_floats(shape, jobs);
        schedule.log_adders = log_adders(jobs);
        schedule.partial_sums = partial_sums;
    }
    return schedule;
}

ksi_step ksi_gemm_adding_step(const gemm_schedule *schedule, const gemm_jobs *jobs, uint32_t entry)
{
    int64_t threads = (int64_t)schedule->slot_floats / GEMM_ADDING_RUN << schedule->log_adders;
    return (ksi_step){
        .entry = entry,
        .grid = {(uint32_t)ksi_ceil_div(threads, GEMM_ADDING_THREADS), (uint32_t)jobs->shared, 1},
        .block = {GEMM_ADDING_THREADS, 1, 1},
        .dependent = true,
    };
}

/* Averages over a few weights. A group's rows then scatter around their mean as a Poisson count
 * does, which is taken to blur the step from one number of jobs to the next. */
gemm_routing ksi_gemm_expected_routing(const gemm_shape *shape, int64_t job_m)
{
    enum { SAMPLES = 6 };
    const double range = GEMM_HEAVIEST_GROUP - GEMM_LIGHTEST_GROUP;
    double groups = (double)shape->batch, height = (double)job_m;
    double rows_per_weight = (double)shape->m / groups / (GEMM_LIGHTEST_GROUP + range / 2);
    gemm_routing routing = {0};
    for (int i = 0; i < SAMPLES; i++) {
        double rows = rows_per_weight * (GEMM_LIGHTEST_GROUP + range * (i + 0.5) / SAMPLES);
        double blur = 3 * sqrt(rows) + rows_per_weight * range / SAMPLES;
        double nearest = fmax(round(rows / height), 1);
        double past_it = fmin(fmax(0.5 + (rows - nearest * height) / blur, 0), 1);
        double busy = -expm1(-rows) * groups / SAMPLES;
        routing.busy_groups += busy;
        routing.jobs_along_m += busy * (nearest + past_it);
    }
    return routing;
}
