// Normalizes a row and writes it: in its own type, or in FP8 with a scale for each block or for the
// row. Each write_row() finds the row's last round in `body`.
//
// A thread writes only what it has itself read for the last time, so y and sum may be x.
#pragma once

#include "layernorm/statistics.cuh"

// Calls take(v, y) with the normalized values of each of a thread's vectors.
template <class Take>
DEVICE void normalize(const layernorm_params &p, const Slice &slice, const Body &body,
                      const Statistics &statistics, Affine &affine, Take take)
{
    if (!PRELOAD)
        affine.load(p, slice, 0);
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        const bool widened_before = VECTORS > 1 && NORM != NORM_NONE && !SUMS_ON_TENSOR_CORES;
        const Vector input =
            widened_before && SCALING != SCALING_ROW ? body.x[v].opaque() : body.x[v];
        const WeightVector scale = affine.scale[v % Affine::HELD],
                           bias = affine.bias[v % Affine::HELD];
        if (!PRELOAD && v + 1 < VECTORS) // now, as the compiler moves no load past a store
            affine.load(p, slice, v + 1);

        Floats y;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            y[i] = statistics.normalize(input[i], scale[i], bias[i]);
        take(v, y);
    }
}

// Calls take(slice, round) with `body` holding each round in turn. Going backwards, the last round
// is still in registers, and those just before it are in the cache.
template <class Take>
DEVICE void for_rounds_backwards(const layernorm_params &p, const Row &row, Body &body, Take take)
{
    for (int round = rounds(p) - 1; round >= 0; round--) {
        const Slice slice = row.slice(round);
        if (round < rounds(p) - 1)
            body.load(row, slice);
        take(slice, round);
    }
}

#if SCALING == SCALING_NONE

DEVICE void write_row(const layernorm_params &p, const Row &row, Body &body, const Fringe &fringe,
                      const Statistics &statistics, Affine &affine)
{
    for_rounds_backwards(p, row, body, [&](const Slice &slice, int) {
        normalize(p, slice, body, statistics, affine,
                  [&](int v, const Floats &y) { slice.store(row.y, v, OutputVector::of(y)); });
        body.store_sum(p, row, slice);
    });
    if (!fringe.present)
        return;
    using Weights = WeightVector::Number;
    row.y[fringe.column] = OutputVector::Number::narrow(statistics.normalize(
        fringe.value(), Weights::widen(fringe.scale), Weights::widen(fringe.bias)));
    if (HAS_RESIDUAL && p.sum.data)
        row.sum[fringe.column] = fringe.sum();
}

#else

// Maps the largest magnitude of some values to the largest FP8 number.
struct Quantizer {
    static constexpr float LARGEST_FP8 = OutputVector::Number::LARGEST;
    static constexpr float LEAST_SCALE = 0x1p-126f; // so that zeros, too, have a finite inverse

    float scale, inverse;

    DEVICE explicit Quantizer(float largest)
        : scale(larger_magnitude(LEAST_SCALE, largest * (1.0f / LARGEST_FP8)))
    {
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(scale));
    }

    DEVICE OutputVector operator()(const Floats &y) const
    {
        Floats scaled;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            scaled[i] = y[i] * inverse;
        return OutputVector::of(scaled);
    }
};

// Columns past the end of the row are left out, since normalizing has made them other than 0.
DEVICE float largest_in_vector(const Slice &slice, int v, const Floats &y)
{
    float largest = 0.0f;
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        largest = larger_magnitude(largest, !RAGGED || slice.has_element(v, i) ? y[i] : 0.0f);
    return slice.has_element(v, 0) ? largest : 0.0f;
}

#endif

#if SCALING == SCALING_BLOCK

// Neighbouring lanes hold a block's columns, in the same one of their vectors.
DEVICE void write_row(const layernorm_params &p, const Row &row, Body &body, const Fringe &,
                      const Statistics &statistics, Affine &affine)
{
    constexpr int BLOCK_LANES = LAYERNORM_SCALED_COLS / WIDTH;
    static_assert(LANES % BLOCK_LANES == 0);
    for_rounds_backwards(p, row, body, [&](const Slice &slice, int) {
        float *scales = row.index.start_in<float>(p.out_scale) +
                        slice.column / LAYERNORM_SCALED_COLS * p.out_scale_block_stride;
        normalize(p, slice, body, statistics, affine, [&](int v, const Floats &y) {
            const Quantizer quantize(
                LargestMagnitude::over_lanes<BLOCK_LANES>({largest_in_vector(slice, v, y)}).x);
            slice.store(row.y, v, quantize(y));
            if (Team::member() % BLOCK_LANES == 0 && slice.has_element(v, 0))
                scales[v * (LANES / BLOCK_LANES) * p.out_scale_block_stride] = quantize.scale;
        });
        body.store_sum(p, row, slice);
    });
}

#elif SCALING == SCALING_ROW

// The normalized values wait in registers while the team finds the largest. A row that takes
// several rounds is normalized twice, but for the first round.
DEVICE void write_row(const layernorm_params &p, const Row &row, Body &body, const Fringe &,
                      const Statistics &statistics, Affine &affine)
{
    Floats held[VECTORS];
    float largest = 0.0f;
    const auto hold = [&](const Slice &slice) {
        normalize(p, slice, body, statistics, affine, [&](int v, const Floats &y) {
            largest = larger_magnitude(largest, largest_in_vector(slice, v, y));
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                held[v][i] = y[i];
        });
    };
    for_rounds_backwards(p, row, body, [&](const Slice &slice, int round) {
        if (round == 0) // the others are read again
            body.store_sum(p, row, slice);
        hold(slice);
    });

    const Quantizer quantize(Team::reduce<LargestMagnitude>({largest}, STATISTICS_EXCHANGES).x);
    for (int round = 0; round < rounds(p); round++) {
        const Slice slice = row.slice(round);
        if (round > 0) {
            body.load(row, slice);
            body.store_sum(p, row, slice);
            hold(slice);
        }
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            slice.store(row.y, v, quantize(held[v]));
    }
    if (Team::member() == 0 && row.cols > 0)
        *row.index.start_in<float>(p.out_scale) = quantize.scale;
}

#endif
