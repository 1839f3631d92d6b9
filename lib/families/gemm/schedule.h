/* The host's side of the schedules that GEMM kernels share: how D is cut into jobs, and how workers
 * divide them. kernels/gemm/schedule.cuh is the GPU's side. */
#pragma once

#include "base/numbers.h"
#include "families/gemm/shape.h"

/* What becomes of the jobs that do not fill a whole wave. */
typedef enum gemm_stream_k {
    GEMM_STREAM_K_OFF,     /* each goes to one worker, and the other workers idle */
    GEMM_STREAM_K_ALIGNED, /* each is cut into the same slices of k, so they share operands in L2 */
    GEMM_STREAM_K_EVEN     /* all workers get equal shares of their steps */
} gemm_stream_k;
#define GEMM_STREAM_K_WORDS KSI_WORDS("off", "aligned", "even")

/* Jobs are taken column by column, in bands of this many rows unless tuning finds better. */
enum { GEMM_USUAL_BAND = 8 };

typedef struct gemm_jobs {
    int64_t job_m, job_n;     /* a job's rectangle of D */
    int64_t along_m, along_n; /* of one product; if grouped, of all rows as one group */
    int64_t count;            /* if grouped, the most that any routing gives */
    int64_t steps;            /* of k, in each */

    int64_t shared, sharers; /* the jobs that stream-K divides, and the workers that get a share */
} gemm_jobs;

/* 32-bit division, since this is on the path of every launch. */
static inline int64_t gemm_cover(int64_t size, int part)
{
    return size > 0 ? ((uint32_t)size - 1) / (uint32_t)part + 1 : 0;
}

/* With no stream-K. `step` is the k of one step. */
static inline gemm_jobs ksi_gemm_jobs(const gemm_shape *shape, int job_m, int job_n, int step)
{
    gemm_jobs jobs = {.job_m = job_m,
                      .job_n = job_n,
                      .along_m = gemm_cover(shape->m, job_m),
                      .along_n = gemm_cover(shape->n, job_n),
                      .steps = gemm_cover(shape->k, step)};
    int64_t down = shape->grouped ? ksi_min(jobs.along_m + shape->batch - 1, shape->m)
                                  : jobs.along_m * shape->batch;
    jobs.count = down * jobs.along_n;
    return jobs;
}

/* Has stream-K divide the last wave, for that many workers that run at once. */
void ksi_gemm_share_last_wave(gemm_jobs *jobs, gemm_stream_k mode, int64_t workers);

/* NULL if jobs that were shared in this mode can run, and are worth trying. */
const char *ksi_gemm_why_not_stream_k(const gemm_shape *, const gemm_jobs *, gemm_stream_k mode);

/* The workspace for stream-K's partial sums: 0 if no job is shared. */
size_t ksi_gemm_partial_sums_bytes(const gemm_shape *shape, const gemm_jobs *jobs);

/* The partial sums that a thread of stream-K's second kernel adds one after another. */
double ksi_gemm_slots_per_adder(const gemm_jobs *jobs);

/* The kernel's argument. A band has `band` jobs along m, or along n with `swap`, but always along m
 * if grouped. */
gemm_schedule ksi_gemm_schedule(const gemm_shape *shape, const gemm_jobs *jobs, bool swap, int band,
                                void *partial_sums);

/* The step that follows a main kernel with shared jobs. Its entry calls add_partial_sums(). */
ksi_step ksi_gemm_adding_step(const gemm_schedule *schedule, const gemm_jobs *jobs, uint32_t entry);

/* What to expect of a grouped problem's uneven routing, for cost models. */
typedef struct gemm_routing {
    double busy_groups;  /* that have any rows */
    double jobs_along_m; /* of all groups together */
} gemm_routing;

gemm_routing ksi_gemm_expected_routing(const gemm_shape *shape, int64_t job_m);

/* In tuning, each group has a weight in this range, and rows go to groups by weight. */
#define GEMM_LIGHTEST_GROUP 0.2
#define GEMM_HEAVIEST_GROUP 1.2
