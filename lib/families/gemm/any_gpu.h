/* What the portable kernel and the vector kernel, which run on any GPU, share on the host. */
#pragma once

#include <math.h>

#include "base/numbers.h"
#include "families/gemm/schedule.h"

enum { WARP = 32, SM_SCHEDULERS = 4, CHUNK_BYTES = 16 };

static inline const char *gemm_why_not_any_gpu(const ks_device_info *device,
                                               const gemm_shape *shape)
{
    if (gemm_is_fp8(shape))
        return device->capability == 90
                   ? "only the hopper kernel multiplies FP8"
                   : "FP8 needs a GPU of capability 9.0; on this one use bf16 or f16";
    return device->capability < 80 ? "the built-in kernels need a GPU of capability 8.0 or later"
                                   : NULL;
}

/* The blocks that an SM holds at once. `registers` is an estimate, so a launch must work whatever
 * the true number is. */
static inline int gemm_resident_blocks(const ks_device_info *device, int warps, int registers,
                                       int shared_bytes)
{
    enum { SM_REGISTERS = 65536, MOST_BLOCKS = 16, RESERVED_SHARED_BYTES = 1 << 10 };
    int threads = (int)ksi_min(SM_REGISTERS / registers, device->threads_per_sm);
    int by_memory = (int)device->shared_bytes_per_sm / (shared_bytes + RESERVED_SHARED_BYTES);
    return (int)ksi_max(ksi_min(ksi_min(threads / (warps * WARP), by_memory), MOST_BLOCKS), 1);
}

/* fp32 multiply-adds that an SM does in a cycle. */
static inline double gemm_ffma_lanes(const ks_device_info *device)
{
    return device->capability == 80 ? 64 : 128;
}

/* What each kernel of a launch takes longer where it cannot start before the previous one ends. */
static inline double gemm_launch_gap_us(const ks_device_info *device)
{
    return device->capability >= 90 ? 0 : 1;
}

/* A chunk that runs past the end of a row may run past the end of the caller's memory. cp.async can
 * be told not to read that part, but compute-sanitizer reports it all the same. */
static inline bool gemm_in_chunks(const gemm_shape *shape, bool aligned, int64_t width)
{
    return aligned && width * gemm_element_bytes(shape) % CHUNK_BYTES == 0;
}

static inline bool gemm_a_in_chunks(const gemm_shape *shape)
{
    return gemm_in_chunks(shape, shape->a_aligned, shape->a_transposed ? shape->m : shape->k);
}

static inline bool gemm_b_in_chunks(const gemm_shape *shape)
{
    return gemm_in_chunks(shape, shape->b_aligned, shape->b_transposed ? shape->k : shape->n);
}

/* The grid of the main kernel. With stream-K, `workers` is what its jobs were shared among. */
static inline int64_t gemm_blocks(const gemm_jobs *jobs, int64_t workers)
{
    return jobs->shared == 0 ? jobs->count : jobs->count > jobs->shared ? workers : jobs->sharers;
}

/* How the jobs fall on the SMs, for cost models. */
typedef struct gemm_spread {
    double per_sm;  /* the jobs of the busiest SM; with stream-K, not a whole number */
    double at_once; /* blocks that it runs side by side */
    double rounds;  /* jobs, or parts of jobs, that follow one another in it */
    double busy;    /* the share of the SMs that have any work */
} gemm_spread;

static inline gemm_spread gemm_spread_of(const ks_device_info *device, const gemm_jobs *jobs,
                                         int64_t workers, int resident)
{
    double sms = device->sm_count, blocks = (double)gemm_blocks(jobs, workers);
    double blocks_per_sm = ceil(blocks / sms), at_once = fmin(blocks_per_sm, resident);
    gemm_spread spread = {blocks_per_sm, at_once, ceil(blocks_per_sm / at_once),
                          fmin(blocks / sms, 1)};
    if (jobs->shared > 0) {
        int64_t whole = jobs->count / workers;
        double steps = (double)ksi_ceil_div(jobs->shared * jobs->steps, jobs->sharers);
        spread.per_sm *= (double)whole + steps / (double)jobs->steps;
        spread.rounds = (double)(whole + 1 + (jobs->sharers % jobs->shared != 0));
    }
    return spread;
}

/* A little more than the largest: resources that are nearly as busy get in its way. */
static inline double gemm_slowest(const double *cycles, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += cycles[i] * cycles[i] * (cycles[i] * cycles[i]);
    return sqrt(sqrt(sum));
}
