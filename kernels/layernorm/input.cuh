// What a thread of the forward pass reads: its share of a row, and of scale and bias.
#pragma once

#include "layernorm/params.h"
#include "layernorm/slice.cuh"

using OutputVector = Packed<OUT_DTYPE>;
using Output = OutputVector::Element;

// An unaligned row is a body of whole vectors, which starts where y is aligned, and a fringe of
// single elements before and after it. FP8 rows are not peeled so, as scales follow the columns.
constexpr bool FRINGED = !ALIGNED && SCALING == SCALING_NONE;

DEVICE int rounds(const layernorm_params &p)
{
    return STREAMED ? p.rounds : 1;
}

struct Row {
    RowIndex index;
    const Element *x, *residual;
    u32 cols; // 0 in a row past the last, whose team still takes part in the block's barriers
    u32 head; // columns before the body

    DEVICE Row(const layernorm_params &p, u32 row)
        : index(row, p.groups), x(index.start_in<Element>(p.x)),
          residual(index.start_in<Element>(p.residual)), cols(row < p.rows ? p.cols : 0)
    {
        const Output *y = index.start_in<Output>(p.y);
        const u32 to_boundary = (-u32(u64(y)) & p.peel_mask) / sizeof(Output);
        head = FRINGED ? min(to_boundary, cols) : 0;
    }

    DEVICE Slice slice(int round) const { return Slice::in_round(head, cols - head, round); }
};

// Scale and bias for all of a thread's vectors, or for one at a time.
struct Affine {
    static constexpr int HELD = PRELOAD ? VECTORS : 1;
    WeightVector scale[HELD], bias[HELD];

    DEVICE void load(const layernorm_params &p, const Slice &slice, int first)
    {
        if (HAS_SCALE)
            slice.load(scale, static_cast<const Weight *>(p.scale), first);
        if (HAS_BIAS)
            slice.load(bias, static_cast<const Weight *>(p.bias), first);
    }
};

// One thread's share of the body: x, with the residual added. It is 0 past the end of the row.
struct Body {
    Vector x[VECTORS], residual[VECTORS];

    DEVICE void start_loading(const Row &row, const Slice &slice)
    {
        slice.load(x, row.x);
        if (HAS_RESIDUAL)
            slice.load(residual, row.residual);
    }

    DEVICE void add_residual()
    {
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            if (HAS_RESIDUAL)
                x[v] += residual[v];
    }

    DEVICE void load(const Row &row, const Slice &slice)
    {
        start_loading(row, slice);
        add_residual();
    }
};

// One thread's element of the fringe, if it has one. A team has enough threads for them all.
struct Fringe {
    bool present;
    u32 column;
    Element x = 0, residual = 0;
    Weight scale = 0, bias = 0;

    DEVICE Fringe(const layernorm_params &p, const Row &row)
    {
        const u32 member = Team::member(), body = (row.cols - row.head) / WIDTH * WIDTH;
        present = FRINGED && member < row.cols - body;
        column = member < row.head ? member : member + body;
        if (!present)
            return;
        x = row.x[column];
        if (HAS_SCALE)
            scale = static_cast<const Weight *>(p.scale)[column];
        if (HAS_BIAS)
            bias = static_cast<const Weight *>(p.bias)[column];
        if (HAS_RESIDUAL)
            residual = row.residual[column];
    }

    DEVICE Element sum() const
    {
        using Number = Vector::Number;
        return HAS_RESIDUAL ? Number::narrow(Number::widen(x) + Number::widen(residual)) : x;
    }

    DEVICE float value() const { return Vector::Number::widen(sum()); }
};

DEVICE void prefetch(const layernorm_params &p, const Row &row, const Slice &slice,
                     bool with_affine)
{
    slice.prefetch(row.x);
    if (HAS_RESIDUAL)
        slice.prefetch(row.residual);
    if (HAS_SCALE && with_affine)
        slice.prefetch(static_cast<const Weight *>(p.scale));
    if (HAS_BIAS && with_affine)
        slice.prefetch(static_cast<const Weight *>(p.bias));
}
