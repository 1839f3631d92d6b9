// The mean and the deviation of a row.
#pragma once

#include "layernorm/input.cuh"

// The exchanges that a team may need for them.
constexpr int STATISTICS_EXCHANGES = NORM == NORM_LAYER ? 2 : NORM == NORM_RMS ? 1 : 0;

struct Statistics {
    float mean, rstd;
    float centre, offset; // x becomes (x - centre) * rstd + offset

    // Where the mean is small beside the deviation, one FMA subtracts it accurately enough.
    static DEVICE Statistics near_zero(float mean, float rstd)
    {
        return {mean, rstd, 0.0f, __fmul_rn(-mean, rstd)};
    }

    static DEVICE Statistics off_centre(float mean, float rstd) { return {mean, rstd, mean, 0.0f}; }

    DEVICE float normalize(float x, float scale, float bias) const
    {
        const float normal = NORM == NORM_NONE  ? x
                             : NORM == NORM_RMS ? __fmul_rn(x, rstd)
                                                : fmaf(x - centre, rstd, offset);
        if (HAS_BIAS)
            return HAS_SCALE ? fmaf(normal, scale, bias) : normal + bias;
        return HAS_SCALE ? normal * scale : normal;
    }
};

// `sums` has the sum of the elements' distances from some centre, and that of their squares.
DEVICE void include(float2 &sums, float distance)
{
    sums = {sums.x + distance, fmaf(distance, distance, sums.y)};
}

// Even and odd elements are added apart, to halve the chains of dependent instructions.
template <bool Centred> DEVICE float2 sum_body(const Body &body, const Slice &slice, float centre)
{
    float2 halves[2] = {};
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        const Vector input = Centred ? body.x[v].opaque() : body.x[v];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            include(halves[i % 2], input[i] - (Centred && slice.has_element(v, i) ? centre : 0.0f));
    }
    return TwoSums::combine(halves[0], halves[1]);
}

// sums += a * b, where each lane has two words of b, and a's rows are b's columns and then ones.
DEVICE void multiply_by_itself_and_ones(float4 &sums, u32 first, u32 second)
{
#if DTYPE == DTYPE_F16
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#else
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
#endif
                 "{%0, %1, %2, %3}, {%4, %6, %5, %6}, {%4, %5}, {%0, %1, %2, %3};"
                 : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
                 : "r"(first), "r"(second), "r"(Vector::TWO_ONES));
}

// The tensor cores add up 16-bit elements in fp32 as they are, in a quarter of the instructions.
// But they make a row wait 0.1 us longer, so they are for threads that have much to do.
constexpr bool SUMS_ON_TENSOR_CORES =
    DTYPE != DTYPE_F32 && LANES == WARP && VECTORS >= (SCALING == SCALING_NONE ? 6 : 4);

// Each four neighbouring lanes make one column of b. The product's diagonal then has the sum of
// their squares, and eight rows further down is their sum. One of the four holds both.
DEVICE float2 sum_body_on_tensor_cores(const Body &body)
{
    float4 sums = {};
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        multiply_by_itself_and_ones(sums, body.x[v].word[0], body.x[v].word[1]);
        multiply_by_itself_and_ones(sums, body.x[v].word[2], body.x[v].word[3]);
    }
    const u32 lane = threadIdx.x % WARP, column = lane / 4;
    if (lane % 4 != column / 2)
        return {};
    return column % 2 ? float2{sums.w, sums.y} : float2{sums.z, sums.x};
}

struct Moments {
    float mean, variance;
};

// `body` comes with the row's first round on the first pass, and always leaves with its last.
template <int Pass>
DEVICE Moments measure(const layernorm_params &p, const Row &row, Body &body, const Fringe &fringe,
                       float centre)
{
    float2 sums = {};
    for (int round = 0; round < rounds(p); round++) {
        const Slice slice = row.slice(round);
        if (STREAMED && (Pass > 0 || round > 0))
            body.load(row, slice);
        const float2 more = SUMS_ON_TENSOR_CORES && Pass == 0
                                ? sum_body_on_tensor_cores(body)
                                : sum_body<(Pass > 0)>(body, slice, centre);
        sums = round == 0 ? more : TwoSums::combine(sums, more);
    }
    if (fringe.present)
        include(sums, fringe.value() - centre);
    sums = Team::reduce<TwoSums>(sums, Pass);

    const float shift = NORM == NORM_RMS ? 0.0f : __fmul_rn(sums.x, p.inverse_cols);
    return {Pass > 0 ? centre + shift : shift,
            fmaf(-shift, shift, __fmul_rn(sums.y, p.inverse_cols))};
}

// Teams that shuffle together must all take the second pass if one does. So must those of a block,
// if they are to meet at its barrier again for the row's scale.
DEVICE bool all_in_step(bool condition)
{
    if (LANES < WARP)
        return __all_sync(ALL_LANES, condition);
    return TEAM == TEAM_WARPS && SCALING == SCALING_ROW ? __syncthreads_and(condition) : condition;
}

// The variance is the mean square less the squared mean, which loses a bit at most while the mean
// is within one deviation of 0.
DEVICE bool is_accurate(const Moments &moments)
{
    return moments.mean * moments.mean <= moments.variance && isfinite(moments.variance);
}

// Any other row is summed again, about the mean that was just found.
DEVICE Statistics measure_again(const layernorm_params &p, const Row &row, Body &body,
                                const Fringe &fringe, float mean)
{
    Moments moments = measure<1>(p, row, body, fringe, mean);
    if (moments.variance < 0.0f) // by rounding, in a row that is all but constant
        moments.variance = 0.0f;
    return Statistics::off_centre(moments.mean, rsqrtf(moments.variance + p.epsilon));
}

// Whether the usual rows have a copy of the rest of the kernel to themselves. It saves them a jump
// and a subtraction for each element, but would make the longest kernels slow to compile.
constexpr bool HAS_FAST_PATH = ALIGNED && !STREAMED && VECTORS <= 8;

// Calls take(statistics).
template <class Take>
DEVICE void with_statistics(const layernorm_params &p, const Row &row, Body &body,
                            const Fringe &fringe, Take take)
{
    if (NORM == NORM_NONE)
        return take(Statistics{});
    const Moments moments = measure<0>(p, row, body, fringe, 0.0f);
    Statistics statistics =
        Statistics::near_zero(moments.mean, rsqrtf(moments.variance + p.epsilon));
    const bool settled = NORM == NORM_RMS || all_in_step(is_accurate(moments));
    if (HAS_FAST_PATH && __builtin_expect(settled, true))
        return take(statistics);

    if (__builtin_expect(!settled, false)) {
        const Statistics centred = measure_again(p, row, body, fringe, moments.mean);
        if (!is_accurate(moments)) // the others only keep in step, and their bits must not change
            statistics = centred;
    }
    if (HAS_FAST_PATH) { // or the compiler would keep the second pass's floats, and spill them
        __syncwarp();
        body.load(row, row.slice(0));
    }
    take(statistics);
}
