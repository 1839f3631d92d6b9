// From a sum of products to an element of D: scales, bias, C, activation and gating.
#pragma once

#include "gemm/operands.cuh"

// x / (1 + e^-2z). The hardware's tanh is good to 11 bits, which will do for 16-bit outputs only.
DEVICE float times_sigmoid(float x, float z)
{
    if (OUT_DTYPE == DTYPE_F32)
        return x / (1.0f + expf(-2.0f * z));
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(z));
    return fmaf(0.5f * x, tanh, 0.5f * x);
}

// The normal distribution function. For 16-bit outputs its tail is 2 to the power of a polynomial,
// which is good to 3e-7 and has a third of the instructions of erff(). The coefficients come from
// kernels/fitting/normal_tail.py.
DEVICE float normal_cdf(float x)
{
    constexpr float SQRT_HALF = 0.7071067812f;
    if (OUT_DTYPE == DTYPE_F32)
        return fmaf(0.5f, erff(x * SQRT_HALF), 0.5f);
    constexpr float COEFFICIENTS[] = {-0.00051887246f, 0.007387274f, -0.052538153f,
                                      -0.4592766f,     -1.1510832f,  -1.0000008f};
    float power = COEFFICIENTS[0], tail;
#pragma unroll
    for (int i = 1; i < 6; i++)
        power = fmaf(power, fabsf(x), COEFFICIENTS[i]);
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(power));
    return x < 0.0f ? tail : 1.0f - tail;
}

DEVICE float activate(float x)
{
    constexpr float SQRT_2_OVER_PI = 0.7978845608f, GELU_CUBIC = 0.044715f;
    switch (ACTIVATION) {
    case RELU:
        return x < 0.0f ? 0.0f : x; // not fmaxf(), which would hide a NaN
    case GELU:
        return times_sigmoid(x, x * fmaf(x * x, SQRT_2_OVER_PI * GELU_CUBIC, SQRT_2_OVER_PI));
    case SILU:
        return times_sigmoid(x, 0.5f * x);
    case GELU_EXACT:
        return x * normal_cdf(x);
    default:
        return x;
    }
}

// What all elements in one row of D, or in one column, have in common. They stay as they were
// loaded, so that a kernel can ask for them early without waiting for them.
struct Terms {
    float scale, up_scale;
    Output bias, up_bias;
};

// Make it only after wait_for_previous_kernel(): it reads global memory.
class Epilogue
{
  public:
    // The product's rows end at `end_m`.
    DEVICE Epilogue(const gemm_operands &op, BatchIndex batch, u32 end_m)
        : op(op), batch(batch), end_m(end_m), alpha(op.alpha_on_gpu ? *op.alpha_on_gpu : op.alpha),
          beta(HAS_C && op.beta_on_gpu ? *op.beta_on_gpu : op.beta)
    {
    }

    // The three loads may be asked for any m and n, also outside D.
    DEVICE Terms load_row(u32 m) const
    {
        m = min(m, op.m - 1);
        return {load_scale(op.a_scales.data, op.a_scales, m), 1.0f,
                load_bias(BIAS == BIAS_PER_ROW, op.bias, m)};
    }

    DEVICE Terms load_column(u32 n) const
    {
        n = min(n, op.n - 1);
        return {load_scale(op.b_scales.data, op.b_scales, n),
                load_scale(GATED ? op.up_scales : nullptr, op.b_scales, n),
                load_bias(BIAS == BIAS_PER_COLUMN && (!GATED || op.bias), op.bias, n),
                load_bias(BIAS == BIAS_PER_COLUMN && GATED && op.up_bias, op.up_bias, n)};
    }

    // A condition on each load would allow only a few in flight. So it always loads, and masks the
    // value if beta is 0, when C may hold NaNs.
    DEVICE float load_c(u32 m, u32 n) const
    {
        if (!HAS_C)
            return 0.0f;
        const float c = OutputNumber::widen(*address_in_c(min(m, op.m - 1), min(n, op.n - 1)));
        return __uint_as_float(__float_as_uint(c) & (reads_c() ? ~0u : 0));
    }

    // Each rounding is spelled out, so that all kernels give the same bits for the same sums.
    DEVICE float finish(float sum, float up_sum, const Terms &row, const Terms &column,
                        float c) const
    {
        const Output bias = BIAS == BIAS_PER_ROW ? row.bias : column.bias;
        const float x = scale_and_shift(sum, row.scale, column.scale, bias);
        const float y = activate(HAS_C ? fmaf(beta, c, x) : x);
        if (!GATED)
            return y;
        return __fmul_rn(y, scale_and_shift(up_sum, row.scale, column.up_scale, column.up_bias));
    }

    DEVICE bool reads_c() const { return beta != 0.0f; }
    DEVICE bool contains(u32 m, u32 n) const { return m < end_m && n < op.n; }

    DEVICE const Output *address_in_c(u32 m, u32 n) const
    {
        return batch.start_of<const Output>(op.c) + m * op.c.ld + n;
    }

    DEVICE Output *address_in_d(u32 m, u32 n) const
    {
        return batch.start_of<Output>(op.d) + m * op.d.ld + n;
    }

  private:
    // Block scales change along k, so the main loop applies those.
    static constexpr bool SCALES = SCALING == TENSOR_SCALES || SCALING == ROW_SCALES;

    const gemm_operands &op;
    const BatchIndex batch;
    const u32 end_m;
    const float alpha, beta;

    DEVICE float load_scale(const float *data, const gemm_scales &layout, u32 index) const
    {
        if (!SCALES || !data)
            return 1.0f;
        return data[batch.offset(layout.batch) +
                    (SCALING == ROW_SCALES ? index * layout.stride : 0)];
    }

    static DEVICE Output load_bias(bool wanted, const void *bias, u32 index)
    {
        return wanted ? static_cast<const Output *>(bias)[index] : Output();
    }

    DEVICE float scale_and_shift(float sum, float a_scale, float b_scale, Output bias) const
    {
        const float factor = SCALES ? __fmul_rn(__fmul_rn(alpha, a_scale), b_scale) : alpha;
        return BIAS == NO_BIAS ? __fmul_rn(factor, sum)
                               : fmaf(factor, sum, OutputNumber::widen(bias));
    }
};
