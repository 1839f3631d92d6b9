/* What the GEMM families give their kernels: a gemm_shape, and at a launch gemm_operands. */
#pragma once

#include <kernelselect/gemm.h>

#include "gemm/params.h"
#include "model/dtype.h"
#include "model/shortlist.h"

/* Kernels get both as numbers, which kernels/gemm/operands.cuh names. */
typedef enum gemm_bias { GEMM_NO_BIAS, GEMM_BIAS_PER_COLUMN, GEMM_BIAS_PER_ROW } gemm_bias;
typedef enum gemm_scaling {
    GEMM_UNSCALED,
    GEMM_TENSOR_SCALES,
    GEMM_ROW_SCALES,
    GEMM_BLOCK_SCALES
} gemm_scaling;

/* A problem, unpacked. k is 0 if A and B are not to be read. */
typedef struct gemm_shape {
    int64_t m, n, k, batch; /* if grouped, m is all rows together and batch counts the groups */
    ks_dtype dtype, b_dtype, out_dtype;
    ks_activation activation;
    gemm_bias bias;
    gemm_scaling scaling; /* FP8 always has scales, and no other type does */
    bool a_transposed, b_transposed;
    bool a_aligned, b_aligned, d_aligned; /* all rows start on 16 bytes, and D's end on them */
    bool has_c, gated, grouped;
    bool tf32, fast_accumulate, batch_invariant;
} gemm_shape;

_Static_assert(sizeof(gemm_shape) <= KSI_SHAPE_BYTES, "the shape fits");

static inline int64_t gemm_element_bytes(const gemm_shape *shape)
{
    return (int64_t)ksi_dtype_size(shape->dtype);
}

static inline int64_t gemm_output_bytes(const gemm_shape *shape)
{
    return (int64_t)ksi_dtype_size(shape->out_dtype);
}

static inline bool gemm_is_fp8(const gemm_shape *shape)
{
    return gemm_element_bytes(shape) == 1;
}

/* The columns that are multiplied: with gating, those of B and of U. */
static inline int64_t gemm_product_width(const gemm_shape *shape)
{
    return shape->gated ? 2 * shape->n : shape->n;
}

/* The matrices that A, and D, consist of. Groups share one. */
static inline int64_t gemm_output_count(const gemm_shape *shape)
{
    return shape->grouped ? 1 : shape->batch;
}

/* Adds the defines that kernels/gemm/operands.cuh lists. */
static inline void ksi_gemm_define_shape(ksi_build *build, const gemm_shape *shape)
{
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "B_DTYPE", shape->b_dtype);
    ksi_build_define(build, "OUT_DTYPE", shape->out_dtype);
    ksi_build_define(build, "A_TRANSPOSED", shape->a_transposed);
    ksi_build_define(build, "B_TRANSPOSED", shape->b_transposed);
    ksi_build_define(build, "D_ALIGNED", shape->d_aligned);
    ksi_build_define(build, "HAS_C", shape->has_c);
    ksi_build_define(build, "GATED", shape->gated);
    ksi_build_define(build, "GROUPED", shape->grouped);
    ksi_build_define(build, "BATCHED", shape->grouped || shape->batch > 1);
    ksi_build_define(build, "BIAS", shape->bias);
    ksi_build_define(build, "SCALING", shape->scaling);
    ksi_build_define(build, "ACTIVATION", shape->activation);
}

static inline gemm_divisor gemm_divisor_of(int64_t value)
{
    if (value <= 1)
        return (gemm_divisor){1, 1, 0};
    int shift = 31 + 64 - __builtin_clzll((uint64_t)value - 1);
    uint64_t multiplier = ((UINT64_C(1) << shift) - 1) / (uint64_t)value + 1;
    return (gemm_divisor){(unsigned)value, (unsigned)multiplier, (unsigned)shift};
}
