// The types of a GEMM's operands, and where each product of a batch finds them.
//
// Every GEMM kernel is compiled with:
//
//   DTYPE, B_DTYPE, OUT_DTYPE      of A; of B; of C, D and the bias
//   A_TRANSPOSED, B_TRANSPOSED
//   D_ALIGNED                      the rows of D start and end on 16 bytes
//   HAS_C, GATED, GROUPED, BATCHED 0 or 1
//   BIAS, SCALING, ACTIVATION      one of the values below
#pragma once

#include "common.cuh"
#include "gemm/params.h"

#define NO_BIAS 0
#define BIAS_PER_COLUMN 1
#define BIAS_PER_ROW 2

#define UNSCALED 0
#define TENSOR_SCALES 1
#define ROW_SCALES 2
#define BLOCK_SCALES 3

enum Activation { NONE, RELU, GELU, SILU, GELU_EXACT }; // as ks_activation

using Number = Format<DTYPE>;
using Element = Number::Bits;
using OutputNumber = Format<OUT_DTYPE>;
using Output = OutputNumber::Bits;

// Gives the quotient, and leaves the remainder in `n`.
DEVICE u32 divide(u32 &n, gemm_divisor by)
{
    const u32 quotient = u64(n) * by.multiplier >> by.shift;
    n -= quotient * by.value;
    return quotient;
}

DEVICE u32 quotient(u32 n, gemm_divisor by)
{
    return divide(n, by);
}

// A product's place in the two levels of its batch.
struct BatchIndex {
    u32 inner, outer;

    DEVICE i64 offset(gemm_batch_strides strides) const
    {
        return inner * strides.inner + outer * strides.outer;
    }

    template <class T> DEVICE T *start_of(const gemm_matrix &matrix) const
    {
        return static_cast<T *>(const_cast<void *>(matrix.data)) + offset(matrix.batch);
    }
};

DEVICE BatchIndex batch_index(const gemm_operands &op, u32 product)
{
    const u32 outer = divide(product, op.inner_batch);
    return {product, outer};
}
