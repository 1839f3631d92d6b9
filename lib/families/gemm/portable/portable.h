/* The host's side of the portable kernel. */
#pragma once

#include "families/gemm/any_gpu.h"
#include "gemm/portable/params.h"

/* The kernel's settings. */
typedef struct portable_tiling {
    int tile_m, tile_n, stages;
    int band;    /* tiles are taken column by column, in bands of this many rows */
    int split_k; /* the warps that share the k of the same sums */
    gemm_stream_k stream_k;
} portable_tiling;

/* What follows from the settings. */
typedef struct portable_plan {
    int warps_m, warps_n, warps; /* the last counts all of a block's */
    int step;                    /* the k of a stage */
    int shared_bytes;
    int resident;    /* blocks on an SM */
    int64_t workers; /* the blocks among which stream-K divides the work */
    gemm_jobs jobs;
} portable_plan;

static inline bool uses_ffma(const gemm_shape *shape)
{
    return shape->dtype == KS_F32 && !shape->tf32;
}

/* cp.async cannot move single 16-bit elements, so they pass through registers. */
static inline bool copies_by_hand(const gemm_shape *shape)
{
    return shape->dtype != KS_F32 && !(gemm_a_in_chunks(shape) && gemm_b_in_chunks(shape));
}

portable_plan ksi_portable_plan(const ks_device_info *device, const gemm_shape *shape,
                                const portable_tiling *tiling);

extern const ksi_cost_model ksi_portable_model;
