/* The host's side of the Hopper kernel. kernels/gemm/hopper/params.h explains rows and columns. */
#pragma once

#include "families/gemm/schedule.h"
#include "gemm/hopper/params.h"

enum { HOPPER_FEWEST_STAGES = 3, HOPPER_WARPGROUP = 128, HOPPER_WGMMA_ROWS = 64 };

/* The SMs come in groups, GPCs, which fetch a line from L2 only once for all that want it together.
 * The GPU gives a GPC neighbouring blocks, but it deals clusters out to the GPCs in turn. */
enum { HOPPER_GPCS = 8 };

/* The kernel's settings. */
typedef struct hopper_tiling {
    /* The tile. With gating, B and U each have half of tile_n. */
    int tile_m, tile_n, stages;
    bool swap;

    /* The schedule. Only whether k is split, and how, makes a new binary. */
    int cluster_m, cluster_n, split_k;
    int band; /* tiles are taken column by column, in bands of this many rows */
    gemm_stream_k stream_k;
} hopper_tiling;

/* What follows from a tiling, along wgmma's rows or its columns. */
typedef struct hopper_axis {
    int64_t size;     /* m, or the product's width */
    int64_t clusters; /* that cover it */
    int tile, blocks; /* blocks of a cluster */
    bool k_strided;   /* its operand's rows in memory run along it */
} hopper_axis;

typedef struct hopper_plan {
    hopper_axis rows, cols;
    gemm_jobs jobs; /* a job is one cluster's tiles */
    int cluster_size, consumers, blocks_per_sm;
    int band;        /* in jobs */
    bool persistent; /* a cluster takes one job after another, and not just one */
    int stages, piece_buffers, barrier_offset, shared_bytes;
    int kept_strips, inbox_bytes; /* of each block, with split-K */
} hopper_plan;

/* In place, since every launch makes one: see ksi_launch. */
void ksi_hopper_plan(const ks_device_info *, const gemm_shape *, const hopper_tiling *,
                     hopper_plan *);

static inline bool hopper_runs_at_once(const ks_device_info *device, const hopper_plan *plan)
{
    return plan->jobs.count * plan->cluster_size <= (int64_t)device->sm_count * plan->blocks_per_sm;
}

/* The deepest ring among the values of `stages` that leaves room for the epilogue. */
int ksi_hopper_deepest_ring(const gemm_shape *, const hopper_tiling *, int blocks_per_sm);
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size);

typedef struct hopper_registers {
    bool fit;
    int producer, consumer; /* of each thread. 0 for the producer: nothing is handed over */
    int held_pieces, early_c_pieces; /* of D, and of C, that wait in them during the main loop */
} hopper_registers;

hopper_registers ksi_hopper_registers(const gemm_shape *, const hopper_tiling *,
                                      const hopper_plan *);

static inline bool hopper_promotes(const gemm_shape *shape)
{
    return gemm_is_fp8(shape) && !shape->fast_accumulate;
}

/* A tf32 operand whose k is strided has to pass through registers. */
static inline bool hopper_left_in_registers(const gemm_shape *shape, const hopper_plan *plan)
{
    return shape->tf32 && plan->rows.k_strided;
}

static inline bool hopper_bias_per_wgmma_column(const gemm_shape *shape,
                                                const hopper_tiling *tiling)
{
    return shape->bias == (tiling->swap ? GEMM_BIAS_PER_ROW : GEMM_BIAS_PER_COLUMN);
}

static inline bool hopper_has_smooth_activation(const gemm_shape *shape)
{
    return shape->activation != KS_ACTIVATION_NONE && shape->activation != KS_ACTIVATION_RELU;
}

/* The multiples in which a group's rows are divided among its jobs. */
int ksi_hopper_row_unit(const gemm_shape *shape, const hopper_tiling *tiling);

static inline bool hopper_heights_vary(const gemm_shape *shape, const hopper_tiling *tiling)
{
    return shape->grouped && ksi_hopper_row_unit(shape, tiling) < tiling->tile_m;
}

/* Roughly what all SMs read of A and B, if each has one tile. */
double ksi_hopper_wave_bytes(const ks_device_info *device, const hopper_plan *plan);

/* The multiples in which wgmma's columns may go. */
int ksi_hopper_column_unit(const gemm_shape *shape, bool swap);
bool ksi_hopper_suits_split(int side);

/* The workspace for aligned copies of unaligned operands. */
size_t ksi_hopper_realigned_bytes(const gemm_shape *shape);

/* The parts of its ksi_kernel_spec, which is in spec.c. */
const char *ksi_hopper_why_not_problem(const ks_device_info *, const void *problem);
const char *ksi_hopper_why_illegal(const ks_device_info *, const void *problem,
                                   const void *settings);
void ksi_hopper_suggest(const ks_device_info *, const void *problem, ksi_shortlist *list);
void ksi_hopper_launch(const ks_device_info *, const void *problem, const void *settings,
                       const void *operands, void *workspace, ksi_launch *);
extern const ksi_cost_model ksi_hopper_model;
extern const ksi_correction ksi_hopper_correction;
