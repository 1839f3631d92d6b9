/* The host's side of the Hopper kernel. kernels/gemm/hopper/params.h explains rows and columns. */
#pragma once

#include "families/gemm/shape.h"
#include "gemm/hopper/params.h"

enum { HOPPER_FEWEST_STAGES = 3 };

/* The kernel's settings. */
typedef struct hopper_tiling {
    /* The tile, which decides the binary. */
    int tile_m, tile_n, stages;
    bool swap;

    /* The schedule, which is passed at run time. */
    int cluster_m, cluster_n, split_k;
    int band; /* tiles are taken column by column, in bands of this many rows */
} hopper_tiling;

/* What follows from a tiling, along wgmma's rows or its columns. */
typedef struct hopper_axis {
    int64_t size;     /* m or n */
    int64_t clusters; /* that cover it */
    int tile, blocks; /* blocks of a cluster */
    bool k_strided;   /* how its operand lies in memory */
} hopper_axis;

typedef struct hopper_plan {
    hopper_axis rows, cols;
    int64_t jobs, steps; /* a job is one cluster's tiles; a step is one stage of k */
    int cluster_size, consumers, blocks_per_sm;
    int stages, piece_buffers, barrier_offset, shared_bytes;
    int kept_strips, inbox_bytes; /* of each block, with split-K */
} hopper_plan;

hopper_plan ksi_hopper_plan(const gemm_shape *shape, const hopper_tiling *tiling);

/* The deepest ring among the values of `stages` that leaves each consumer a piece buffer. */
int ksi_hopper_deepest_ring(const hopper_tiling *tiling, int blocks_per_sm);
bool ksi_hopper_suits_split(int side);
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size);

/* The workspace for aligned copies of unaligned operands. */
size_t ksi_hopper_realigned_bytes(const gemm_shape *shape);

/* The parts of its ksi_kernel_spec, which is in spec.c. */
const char *ksi_hopper_why_illegal(const ks_device_info *, const void *shape, const void *settings);
void ksi_hopper_suggest(const ks_device_info *, const void *shape, ksi_shortlist *list);
void ksi_hopper_build(const ks_device_info *, const void *shape, const void *settings, ksi_build *);
void ksi_hopper_launch(const ks_device_info *, const void *shape, const void *settings,
                       const void *operands, void *workspace, ksi_launch *);
extern const ksi_cost_model ksi_hopper_model;
