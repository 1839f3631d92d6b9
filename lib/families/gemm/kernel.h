/* What the GEMM family asks of each of its kernels. */
#pragma once

#include "families/builtin.h"
#include "gemm/params.h"

/* A problem, unpacked. k is 0 if A and B are not to be read. */
typedef struct gemm_shape {
    int64_t m, n, k, batch;
    ks_dtype dtype;
    ks_activation activation;
    bool a_transposed, b_transposed;
    bool a_aligned, b_aligned, d_aligned; /* all rows start on 16 bytes, and D's end on them */
    bool has_c, has_bias, tf32, batch_invariant;
} gemm_shape;

enum { GEMM_USUAL_BAND = 8 };

/* A configuration, unpacked. */
typedef struct gemm_tiling {
    /* The tile, which decides the binary. */
    int tile_m, tile_n, stages;
    bool swap;

    /* The schedule, which is passed at run time. */
    int cluster_m, cluster_n, split_k;
    int band; /* tiles are taken column by column, in bands of this many rows */
} gemm_tiling;

enum { GEMM_SHORTLIST = 4 };

/* Of the tilings that one kernel has considered, those that it expects to be fastest, in order. */
typedef struct gemm_shortlist {
    const struct gemm_kernel *kernel;
    const ks_device_info *device;
    const gemm_shape *shape;
    size_t count;
    gemm_tiling best[GEMM_SHORTLIST];
    double times_us[GEMM_SHORTLIST];
} gemm_shortlist;

typedef struct gemm_kernel {
    const char *source; /* in kernels/; its main entry is "gemm" */

    /* NULL if legal. The first may not look at the schedule, so that enumeration can prune. */
    const char *(*why_not_tile)(const ks_device_info *, const gemm_shape *, const gemm_tiling *);
    const char *(*why_not_schedule)(const ks_device_info *, const gemm_shape *,
                                    const gemm_tiling *);

    gemm_tiling (*default_tiling)(const ks_device_info *, const gemm_shape *);
    double (*estimate_us)(const ks_device_info *, const gemm_shape *, const gemm_tiling *);
    void (*suggest)(gemm_shortlist *list);         /* has it consider the promising tilings */
    size_t (*workspace_bytes)(const gemm_shape *); /* optional */

    /* Adds to the defines that kernels/gemm/epilogue.cuh lists. */
    void (*build)(const ks_device_info *, const gemm_shape *, const gemm_tiling *, ksi_build *);

    /* Fills params, steps and maps. `launch` arrives with no steps and no maps. */
    void (*launch)(const ks_device_info *, const gemm_shape *, const gemm_tiling *,
                   const gemm_operands *, void *workspace, ksi_launch *launch);
} gemm_kernel;

extern const gemm_kernel ksi_gemm_hopper, ksi_gemm_portable;

/* NULL if legal. */
const char *ksi_gemm_why_not(const gemm_kernel *, const ks_device_info *, const gemm_shape *,
                             const gemm_tiling *);

/* Passes over an illegal tiling. */
void ksi_gemm_consider(gemm_shortlist *list, const gemm_tiling *tiling);
