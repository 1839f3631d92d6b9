/* Enough random operands for one problem that none is still in L2 when its turn comes again. */
#pragma once

#include "gemm.h"

/* The GPU memory that all problems use in turn, and the kernels of gemm_data.cu. */
typedef struct arena {
    const ks_device_info *gpu;
    cudaStream_t stream;
    cudaKernel_t fill, compare, separate;
    char *memory;
    size_t bytes;
    void *workspace, *words, *sums;
} arena;

typedef struct operand_sets {
    ks_gemm_args first;
    size_t set_bytes, count;
} operand_sets;

arena arena_create(const ks_device_info *gpu);

/* Enqueues a small plain kernel, such as a model has between its products. */
void arena_separate(const arena *);

/* Valid until the next call. */
operand_sets sets_create(arena *, const ks_problem *problem);
ks_gemm_args sets_at(const operand_sets *sets, size_t launch);

/* Fills the first set's output with NaN. */
void sets_poison_output(const arena *, const operand_sets *sets);

/* The norm of the difference between the first two sets' outputs, over the second's norm. */
double sets_output_error(const arena *, const operand_sets *sets);
