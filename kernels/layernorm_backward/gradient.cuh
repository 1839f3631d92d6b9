// The arithmetic of the backward pass, for one thread's share of a row.
//
// The problem sets RMS, HAS_WEIGHT and HAS_DRESIDUAL, and WANTS_DX, WANTS_DWEIGHT and WANTS_DBIAS.
#pragma once

#include "layernorm/slice.cuh"
#include "layernorm_backward/params.h"

using Params = layernorm_backward_params;

// Where a row lies. One past the last has no columns, so that it reads as zeros.
struct Row {
    const Element *dy, *x, *dresidual;
    Element *dx;
    u32 cols;

    DEVICE Row(const Params &p, u32 row) : cols(row < p.rows ? p.cols : 0)
    {
        const RowIndex index(row, p.groups);
        dy = index.start_in<Element>(p.dy);
        x = index.start_in<Element>(p.x);
        dresidual = index.start_in<Element>(p.dresidual);
        dx = index.start_in<Element>(p.dx);
    }

    DEVICE Slice slice(int round = 0) const { return Slice::in_round(0, cols, round); }
};

struct alignas(8) Statistics {
    float mean, rstd;

    static DEVICE Statistics of_row(const Params &p, u32 row)
    {
        return row < p.rows ? Statistics{RMS ? 0.0f : p.mean[row], p.rstd[row]} : Statistics{};
    }

    DEVICE float normalize(float x) const { return RMS ? x * rstd : (x - mean) * rstd; }
};

// A thread's running sums over rows, for the columns of one vector.
struct ColumnSums {
    static constexpr int ARRAYS = WANTS_DWEIGHT + WANTS_DBIAS;

    float sums[(ARRAYS > 0 ? ARRAYS : 1) * WIDTH] = {}; // for dweight, then for dbias

    DEVICE void include(const Vector &dy, const Vector &x, const Statistics &statistics)
    {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if (WANTS_DWEIGHT)
                sums[i] = fmaf(dy[i], statistics.normalize(x[i]), sums[i]);
            if (WANTS_DBIAS)
                sums[WANTS_DWEIGHT * WIDTH + i] += dy[i];
        }
    }

    // Writes a finished sum. `array` counts the wanted ones of dweight and dbias.
    static DEVICE void store(const Params &p, int array, u32 column, float sum)
    {
        void *gradient = WANTS_DWEIGHT && array == 0 ? p.dweight : p.dbias;
        if (array < ARRAYS && column < p.cols)
            static_cast<Weight *>(gradient)[column] = WeightVector::Number::narrow(sum);
    }
};

// What dx needs of one vector: n = (x - mean) * rstd, and g = dy * weight.
struct Terms {
    Floats n, g;

    Terms() = default;

    DEVICE Terms(const Vector &dy, const Vector &x, const WeightVector &weight,
                 const Statistics &statistics)
    {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            n[i] = statistics.normalize(x[i]);
            g[i] = HAS_WEIGHT ? dy[i] * weight[i] : dy[i];
        }
    }

    // The sums of g and of g * n. Even and odd elements are added apart, to halve the chains of
    // dependent instructions.
    DEVICE float2 sums() const
    {
        float2 halves[2];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            float2 &half = halves[i % 2];
            half =
                i < 2 ? float2{g[i], g[i] * n[i]} : float2{half.x + g[i], fmaf(g[i], n[i], half.y)};
        }
        return {RMS ? 0.0f : halves[0].x + halves[1].x, halves[0].y + halves[1].y};
    }
};

// Whether the terms stay in registers while the team adds them up, or are worked out again.
constexpr bool KEEPS_TERMS = VECTORS <= BACKWARD_KEPT_VECTORS;

// dx = rstd * g + slope * n + offset, once the team has the sums of a row's terms.
struct InputGradient {
    float rstd, slope, offset;

    DEVICE InputGradient(const Params &p, const Statistics &statistics, float2 sums)
        : rstd(statistics.rstd), slope(-rstd * (sums.y * p.inverse_cols)),
          offset(RMS ? 0.0f : -rstd * (sums.x * p.inverse_cols))
    {
    }

    DEVICE Vector operator()(const Terms &terms, const Vector &dresidual) const
    {
        Floats dx;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            dx[i] = fmaf(rstd, terms.g[i], fmaf(slope, terms.n[i], offset));
            if (HAS_DRESIDUAL)
                dx[i] += dresidual[i];
        }
        return Vector::of(dx);
    }
};

DEVICE WeightVector load_weight(const Params &p, const Slice &slice, int v)
{
    return HAS_WEIGHT ? slice.load_one<WEIGHT_DTYPE>(static_cast<const Weight *>(p.weight), v)
                      : WeightVector{};
}
