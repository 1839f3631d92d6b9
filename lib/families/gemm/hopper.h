/* The host's side of the Hopper kernel. kernels/gemm/hopper/params.h explains rows and columns. */
#pragma once

#include "families/gemm/kernel.h"
#include "gemm/hopper/params.h"

enum { HOPPER_FEWEST_STAGES = 3 };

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

hopper_plan ksi_hopper_plan(const gemm_shape *shape, const gemm_tiling *tiling);

/* The deepest ring among the values of `stages` that leaves each consumer a piece buffer. */
int ksi_hopper_deepest_ring(const gemm_tiling *tiling, int blocks_per_sm);
bool ksi_hopper_suits_split(int side);
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size);

void ksi_hopper_suggest(gemm_shortlist *list);
size_t ksi_hopper_workspace_bytes(const gemm_shape *shape);
void ksi_hopper_launch(const ks_device_info *, const gemm_shape *, const gemm_tiling *,
                       const gemm_operands *, void *workspace, ksi_launch *);
double ksi_hopper_estimate_us(const ks_device_info *, const gemm_shape *, const gemm_tiling *);
