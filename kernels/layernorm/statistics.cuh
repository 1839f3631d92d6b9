// The mean and the deviation of a row.
#pragma once

#include "layernorm/input.cuh"

// The exchanges that a team may need for them.
constexpr int STATISTICS_EXCHANGES = NORM == NORM_LAYER ? 2 : NORM == NORM_RMS ? 1 : 0;

struct Statistics {
    float mean, rstd;

    DEVICE float normalize(float x, float scale, float bias) const
    {
        const float normal = NORM == NORM_NONE ? x : __fmul_rn(x - mean, rstd);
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
        const float2 more = sum_body<(Pass > 0)>(body, slice, centre);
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
// is within one deviation of 0. Any other row is summed again, about the mean that was just found.
DEVICE Statistics find_statistics(const layernorm_params &p, const Row &row, Body &body,
                                  const Fringe &fringe)
{
    if (NORM == NORM_NONE)
        return {};
    Moments moments = measure<0>(p, row, body, fringe, 0.0f);
    const bool accurate =
        moments.mean * moments.mean <= moments.variance && isfinite(moments.variance);

    // A row that was accurate, and only keeps in step, gets the same bits again.
    if (NORM == NORM_LAYER && __builtin_expect(!all_in_step(accurate), false)) {
        moments = measure<1>(p, row, body, fringe, accurate ? 0.0f : moments.mean);
        if (moments.variance < 0.0f) // by rounding, in a row that is all but constant
            moments.variance = 0.0f;
    }
    return {moments.mean, rsqrtf(moments.variance + p.epsilon)};
}
