// Normalizes a row and writes it: in its own type, or in FP8 with a scale for each block or for the
// row. Each write_row() finds the row's last round in `body`.
//
// A thread writes only what it has itself read for the last time, so y and sum may be x.
#pragma once

#include "layernorm/statistics.cuh"

// Where a row's results go.
struct Destination {
    Output *y;
    Element *sum;
    float *scales;

    DEVICE Destination(const layernorm_params &p, const RowIndex &index)
        : y(index.start_in<Output>(p.y)), sum(index.start_in<Element>(p.sum)),
          scales(index.start_in<float>(p.out_scale))
    {
        asm volatile("" : "+l"(y)); // now, while the row is loading, and not when it is needed
    }

    DEVICE void store_sum(const layernorm_params &p, const Slice &slice, const Body &body) const
    {
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            if (HAS_RESIDUAL && p.sum.data)
                slice.store(sum, v, body.x[v]);
    }
};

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
                      const Statistics &statistics, Affine &affine, const Destination &to)
{
    for_rounds_backwards(p, row, body, [&](const Slice &slice, int) {
        normalize(p, slice, body, statistics, affine,
                  [&](int v, const Floats &y) { slice.store(to.y, v, OutputVector::of(y)); });
        to.store_sum(p, slice, body);
    });
    if (!fringe.present)
        return;
    using Weights = WeightVector::Number;
    to.y[fringe.column] = OutputVector::Number::narrow(statistics.normalize(
        fringe.value(), Weights::widen(fringe.scale), Weights::widen(fringe.bias)));
    if (HAS_RESIDUAL && p.sum.data)
        to.sum[fringe.column] = fringe.sum();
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
                      const Statistics &statistics, Affine &affine, const Destination &to)
{
    constexpr int BLOCK_LANES = LAYERNORM_SCALED_COLS / WIDTH;
    static_assert(LANES % BLOCK_LANES == 0);
    for_rounds_backwards(p, row, body, [&](const Slice &slice, int) {
        float *scale = to.scales + slice.column / LAYERNORM_SCALED_COLS * p.out_scale_block_stride;
        normalize(p, slice, body, statistics, affine, [&](int v, const Floats &y) {
            const Quantizer quantize(
                LargestMagnitude::over_lanes<BLOCK_LANES>({largest_in_vector(slice, v, y)}).x);
            slice.store(to.y, v, quantize(y));
            scale = worked_out(scale);
            if (Team::member() % BLOCK_LANES == 0 && slice.has_element(v, 0))
                *scale = quantize.scale;
            scale += LANES / BLOCK_LANES * p.out_scale_block_stride;
        });
        to.store_sum(p, slice, body);
    });
}

#elif SCALING == SCALING_ROW

// The normalized values wait in registers while the team finds the largest. A row that takes
// several rounds is normalized twice, but for the first round.
DEVICE void write_row(const layernorm_params &p, const Row &row, Body &body, const Fringe &,
                      const Statistics &statistics, Affine &affine, const Destination &to)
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
            to.store_sum(p, slice, body);
        hold(slice);
    });

    const Quantizer quantize(Team::reduce<LargestMagnitude>({largest}, STATISTICS_EXCHANGES).x);
    for (int round = 0; round < rounds(p); round++) {
        const Slice slice = row.slice(round);
        if (round > 0) {
            body.load(row, slice);
            to.store_sum(p, slice, body);
            hold(slice);
        }
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            slice.store(to.y, v, quantize(held[v]));
    }
    if (Team::member() == 0 && row.cols > 0)
        *to.scales = quantize.scale;
}

#endif
