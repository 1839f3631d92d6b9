// From a sum of products to an element of D.
//
// Every GEMM kernel is compiled with DTYPE, A_TRANSPOSED, B_TRANSPOSED, A_ALIGNED, B_ALIGNED,
// D_ALIGNED (rows start on 16 bytes; D's end on them too), HAS_C, HAS_BIAS and ACTIVATION.
#pragma once

#include "common.cuh"
#include "gemm/params.h"

using Number = Format<DTYPE>;
using Element = Number::Bits;

enum Activation { NONE, RELU, GELU, SILU }; // as ks_activation

// x / (1 + e^-2z). The hardware's tanh is good to 11 bits, which will do for 16-bit outputs only.
DEVICE float gated(float x, float z)
{
    if (DTYPE == DTYPE_F32)
        return x / (1.0f + expf(-2.0f * z));
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(z));
    return fmaf(0.5f * x, tanh, 0.5f * x);
}

DEVICE float activate(float x)
{
    constexpr float SQRT_2_OVER_PI = 0.7978845608f, GELU_CUBIC = 0.044715f;
    switch (ACTIVATION) {
    case RELU:
        return x < 0.0f ? 0.0f : x; // not fmaxf(), which would hide a NaN
    case GELU:
        return gated(x, x * fmaf(x * x, SQRT_2_OVER_PI * GELU_CUBIC, SQRT_2_OVER_PI));
    case SILU:
        return gated(x, 0.5f * x);
    default:
        return x;
    }
}

// Each rounding is spelled out, so that all kernels give the same bits for the same sum.
DEVICE float finish(const gemm_operands &op, float sum, float c, float bias)
{
    float x = HAS_BIAS ? fmaf(op.alpha, sum, bias) : __fmul_rn(op.alpha, sum);
    return activate(HAS_C ? fmaf(op.beta, c, x) : x);
}

// These two give 0 outside the matrix.
DEVICE float load_c(const gemm_operands &op, int batch, u32 row, u32 col)
{
    if (!HAS_C || row >= op.m || col >= op.n)
        return 0.0f;
    const Element *c = static_cast<const Element *>(op.c) + batch * op.stride_c;
    return Number::widen(c[row * op.ldc + col]);
}

DEVICE float load_bias(const gemm_operands &op, u32 col)
{
    return HAS_BIAS && col < op.n ? Number::widen(static_cast<const Element *>(op.bias)[col])
                                  : 0.0f;
}

DEVICE Element *address_in_d(const gemm_operands &op, int batch, u32 row, u32 col)
{
    return static_cast<Element *>(op.d) + batch * op.stride_d + row * op.ldd + col;
}
