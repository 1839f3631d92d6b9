// The backward pass in one launch, with no workspace. Some blocks take rows and write dx. The
// others take stripes of columns, which they read a second time, and write dweight and dbias. That
// suits problems that are small enough for L2, rows of any width, and dx alone.
//
// VECTORS, TEAM, LANES and STREAMED are as in the forward pass. STRIPE is a stripe's width in
// vectors.
#include "layernorm_backward/gradient.cuh"
#include "layernorm_backward/stripe.cuh"

// One thread's share of a round of a row.
struct Share {
    Vector dy[VECTORS], x[VECTORS], dresidual[VECTORS];
    Terms kept[VECTORS];

    DEVICE void load(const Row &row, const Slice &slice)
    {
        slice.load(dy, row.dy);
        slice.load(x, row.x);
    }

    DEVICE float2 sums(const Params &p, const Slice &slice, const Statistics &statistics)
    {
        float2 sums = {};
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            kept[v] = Terms(dy[v], x[v], load_weight(p, slice, v), statistics);
            sums = v == 0 ? kept[v].sums() : TwoSums::combine(sums, kept[v].sums());
        }
        return sums;
    }

    DEVICE void store(const Params &p, const Row &row, const Slice &slice,
                      const Statistics &statistics, const InputGradient &gradient) const
    {
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            const Terms terms =
                KEEPS_TERMS && !STREAMED
                    ? kept[v]
                    : Terms(dy[v].opaque(), x[v].opaque(), load_weight(p, slice, v), statistics);
            slice.store(row.dx, v, gradient(terms, dresidual[v]));
        }
    }
};

DEVICE void take_row(const Params &p, u32 index)
{
    const Row row(p, index);
    const int last = STREAMED ? p.rounds - 1 : 0;
    const Statistics statistics = Statistics::of_row(p, index);
    Share share;
    float2 sums = {};
    for (int round = 0; round <= last; round++) {
        const Slice slice = row.slice(round);
        share.load(row, slice);
        if (HAS_DRESIDUAL && !STREAMED)
            slice.load(share.dresidual, row.dresidual);
        sums = TwoSums::combine(sums, share.sums(p, slice, statistics));
    }
    const InputGradient gradient(p, statistics, Team::reduce<TwoSums>(sums, 0));

    // Backwards: the last round is still in registers, and those just before it are in the cache.
    for (int round = last; round >= 0; round--) {
        const Slice slice = row.slice(round);
        if (round < last)
            share.load(row, slice);
        if (HAS_DRESIDUAL && STREAMED)
            slice.load(share.dresidual, row.dresidual);
        share.store(p, row, slice, statistics, gradient);
    }
}

DEVICE void take_stripe(const Params &p, u32 index)
{
    constexpr int BATCH = BACKWARD_STRIPE_BATCH;
    using Threads = Stripe<STRIPE>;
    ColumnSums columns;
    for (u32 first = Threads::first_row(); first < p.rows; first += BATCH * Threads::depth()) {
        Vector dy[BATCH], x[BATCH] = {};
        Statistics statistics[BATCH] = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const u32 number = first + i * Threads::depth();
            const Row row(p, number);
            const Slice slice(0, row.cols, index * STRIPE + Threads::lane());
            dy[i] = slice.load_one<DTYPE>(row.dy, 0);
            if (WANTS_DWEIGHT) {
                x[i] = slice.load_one<DTYPE>(row.x, 0);
                statistics[i] = Statistics::of_row(p, number);
            }
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            columns.include(dy[i], x[i], statistics[i]);
    }
    Threads::sum(columns.sums, [&](u32 lane, u32 i, float total) {
        ColumnSums::store(p, i / WIDTH, (index * STRIPE + lane) * WIDTH + i % WIDTH, total);
    });
}

// The stripes come first in the grid, as they take longest.
extern "C" __global__ void layernorm_backward(const __grid_constant__ Params p)
{
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (ColumnSums::ARRAYS > 0 && blockIdx.x < p.stripes)
        take_stripe(p, blockIdx.x);
    else if (WANTS_DX)
        take_row(p, (blockIdx.x - p.stripes) * blockDim.y + threadIdx.y);
}
