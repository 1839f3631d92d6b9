/* The host's side of the portable kernel. */
#pragma once

#include "families/gemm/schedule.h"
#include "gemm/portable/params.h"

enum { WARP = 32 };

/* The kernel's settings. */
typedef struct portable_tiling {
    int tile_m, tile_n, stages;
    int band; /* tiles are taken column by column, in bands of this many rows */
} portable_tiling;

/* What follows from a tile. */
typedef struct portable_plan {
    int warps_m, warps_n;
    int step; /* the k of a stage */
    int shared_bytes;
    int64_t tile_rows, tile_cols, blocks;
} portable_plan;

static inline bool uses_ffma(const gemm_shape *shape)
{
    return shape->dtype == KS_F32 && !shape->tf32;
}

/* A chunk that runs past the end of a row may run past the end of the caller's memory. cp.async can
 * be told not to read that part, but compute-sanitizer reports it all the same. */
static inline bool in_whole_chunks(const gemm_shape *shape, bool aligned, int64_t width)
{
    return aligned && width * (int64_t)ksi_dtype_size(shape->dtype) % 16 == 0;
}

static inline bool a_in_chunks(const gemm_shape *shape)
{
    return in_whole_chunks(shape, shape->a_aligned, shape->a_transposed ? shape->m : shape->k);
}

static inline bool b_in_chunks(const gemm_shape *shape)
{
    return in_whole_chunks(shape, shape->b_aligned, shape->b_transposed ? shape->k : shape->n);
}

/* cp.async cannot move single 16-bit elements, so they pass through registers. */
static inline bool copies_by_hand(const gemm_shape *shape)
{
    return shape->dtype != KS_F32 && !(a_in_chunks(shape) && b_in_chunks(shape));
}

portable_plan ksi_portable_plan(const gemm_shape *shape, const portable_tiling *tiling);

extern const ksi_cost_model ksi_portable_model;
