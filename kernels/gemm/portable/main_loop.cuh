// The loop over k. A block's threads copy A and B into a ring of stages in shared memory, a few
// steps ahead of their own arithmetic.
#pragma once

#if FFMA
#include "gemm/portable/ffma.cuh"
#else
#include "gemm/portable/tensor_cores.cuh"
#endif
#include "gemm/schedule.cuh"

constexpr int STAGE_BYTES = PanelA::BYTES + (PanelB::BYTES << GATED);
constexpr int SLICES = WARP_K / SLICE;

DEVICE Range k_of(const gemm_operands &op, const Job &job)
{
    const u32 first = job.first_step * STEP;
    return {first, STREAM_K ? int(min(job.steps * STEP, op.k - first)) : op.k};
}

class Ring
{
    Loader<PanelA, A_ALIGNED> a;
    Loader<PanelB, B_ALIGNED> b, up;
    const u32 first;
    u32 filling, draining;

    DEVICE u32 after(u32 stage) const
    {
        return stage == first + (STAGES - 1) * STAGE_BYTES ? first : stage + STAGE_BYTES;
    }

    // For B or U, which have the same strides.
    static DEVICE Loader<PanelB, B_ALIGNED> loader_of(const void *data, const gemm_operands &op,
                                                      const Job &job)
    {
        return {static_cast<const Element *>(data) + job.batch.offset(op.b.batch),
                op.b.ld,
                {job.n, int(op.n - job.n)},
                k_of(op, job)};
    }

  public:
    DEVICE Ring(const gemm_operands &op, const Job &job, u32 memory)
        : a(job.batch.start_of<const Element>(op.a), op.a.ld, {job.m, int(job.end_m - job.m)},
            k_of(op, job)),
          b(loader_of(op.b.data, op, job)), up(loader_of(op.up, op, job)), first(memory),
          filling(memory), draining(memory + (STAGES - 1) * STAGE_BYTES)
    {
    }

    // Steps past the end of k read nothing.
    template <bool AtEdge> DEVICE void fill(int part, int parts)
    {
        a.copy<AtEdge>(filling, part, parts);
        b.copy<AtEdge>(filling + PanelA::BYTES, part, parts);
        if (GATED)
            up.copy<AtEdge>(filling + PanelA::BYTES + PanelB::BYTES, part, parts);
        if (part == parts - 1) {
            commit_copies();
            a.advance();
            b.advance();
            up.advance();
            filling = after(filling);
        }
    }

    // Waits for the next stage. The one before it may be filled from here on.
    DEVICE void await_next()
    {
        await_copies<STAGES - 2>();
        draining = after(draining);
    }

    DEVICE u32 stage() const { return draining; }
};

// While one slice of k is multiplied, the next is on its way into registers.
template <bool AtEdge>
DEVICE void take_step(Ring &ring, Product &product, Fragments (&fragments)[2])
{
    // Where arithmetic sets the pace, copies are spread over the step, or their burst would hold up
    // the reads of fragments. A small tile waits for memory, and with two stages the copies are due
    // at the step's end, so those start at once.
    constexpr bool SPREADS = STAGES > 2 && (FFMA || TILE_M * TILE_N >= 128 * 128);
    constexpr int FILLING_SLICES = SPREADS ? SLICES - 1 : 1;
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        if (slice == SLICES - 1)
            ring.await_next();
        product.read(fragments[(slice + 1) % 2], ring.stage(), (slice + 1) % SLICES * SLICE);
        if (slice < FILLING_SLICES)
            ring.fill<AtEdge>(slice, FILLING_SLICES);
        product.accumulate(fragments[slice % 2]);
    }
}

DEVICE void multiply(const gemm_operands &op, const Job &job, Ring &ring, Product &product)
{
#pragma unroll 1
    for (int i = 0; i < STAGES - 1; i++)
        ring.fill<true>(0, 1);
    ring.await_next();
    Fragments fragments[2];
    product.read(fragments[0], ring.stage(), 0);

    // Most steps copy nothing near an edge, and need not check each copy. Only FFMA is short of
    // issue slots for the checks; with tensor cores a second loop would just cost registers.
    const bool inside = FFMA && job.m + TILE_M <= job.end_m && job.n + TILE_N <= op.n;
    int k_left = k_of(op, job).count;
#pragma unroll 1
    for (; inside && k_left >= STAGES * STEP; k_left -= STEP)
        take_step<false>(ring, product, fragments);
#pragma unroll 1
    for (; k_left > 0; k_left -= STEP)
        take_step<true>(ring, product, fragments);
    await_copies<0>();
}
