// The persistent kernel's pipeline: STAGES rows on their way from memory, in shared memory. A
// thread reads only what it has itself copied there, so the ring needs no barrier.
#pragma once

#include "layernorm_backward/gradient.cuh"
#include "layernorm_backward/stripe.cuh"

// Copies `Bytes` bytes, or writes as many zeros without reading `from`.
template <int Bytes> DEVICE void copy_async(void *to, const void *from, bool present)
{
    const u32 place = shared_address(to), count = present ? Bytes : 0;
    if constexpr (Bytes == NORM_VECTOR_BYTES) // only this size can bypass L1
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                     "r"(count)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(place), "l"(from),
                     "r"(count)
                     : "memory");
}

// One row's worth for each thread of a warp.
class Stage
{
    enum { DY, X, DRESIDUAL };

    Vector vectors[2 + HAS_DRESIDUAL][VECTORS][WARP];
    Statistics of_rows[WARP];

    static DEVICE u32 lane() { return thread_in_block() % WARP; }

    // cp.async needs aligned addresses, so other rows pass through registers.
    DEVICE void fetch(int array, const Slice &slice, const Element *row)
    {
        Vector loaded[VECTORS];
        if (!ALIGNED)
            slice.load(loaded, row);
        const Element *from = slice.in(row);
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            Vector *to = &vectors[array][v][lane()];
            if (ALIGNED)
                copy_async<sizeof(Vector)>(to, from + v * Slice::STEP, slice.has(v));
            else
                *to = loaded[v];
        }
    }

  public:
    // Starts one group of asynchronous copies.
    DEVICE void fetch(const Params &p, u32 index)
    {
        const Row row(p, index);
        const Slice slice = row.slice();
        fetch(DY, slice, row.dy);
        if (WANTS_DX || WANTS_DWEIGHT) {
            fetch(X, slice, row.x);
            if (!RMS)
                copy_async<sizeof(float)>(&of_rows[lane()].mean, p.mean + index, index < p.rows);
            copy_async<sizeof(float)>(&of_rows[lane()].rstd, p.rstd + index, index < p.rows);
        }
        if (HAS_DRESIDUAL)
            fetch(DRESIDUAL, slice, row.dresidual);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    DEVICE Vector dy(int v) const
    {
        return vectors[DY][v][lane()];
    }
    DEVICE Vector x(int v) const
    {
        return vectors[X][v][lane()];
    }
    DEVICE Statistics statistics() const
    {
        return of_rows[lane()];
    }

    DEVICE Vector dresidual(int v) const
    {
        return HAS_DRESIDUAL ? vectors[HAS_DRESIDUAL * DRESIDUAL][v][lane()] : Vector{};
    }
};

// Hands a thread the rows first, first + step, first + 2 * step and so on.
class Ring
{
    const Params &p;
    Stage *const stages;
    const u32 step;
    u32 next_row, free_stage = 0;

    DEVICE void fetch_next()
    {
        if (!ALIGNED) { // these loads are waited for, so they had better find their row in L2
            const Row later(p, next_row + step);
            later.slice().prefetch(later.dy);
            if (WANTS_DX || WANTS_DWEIGHT)
                later.slice().prefetch(later.x);
            if (HAS_DRESIDUAL)
                later.slice().prefetch(later.dresidual);
        }
        stages[free_stage].fetch(p, next_row);
        next_row += step;
        free_stage = free_stage + 1 == STAGES ? 0 : free_stage + 1;
    }

  public:
    DEVICE Ring(const Params &p, void *shared, u32 first, u32 step)
        : p(p), stages(static_cast<Stage *>(shared) + thread_in_block() / WARP * STAGES),
          step(step), next_row(first)
    {
#pragma unroll 1
        for (int stage = 0; stage < STAGES - 1; stage++)
            fetch_next();
    }

    // The stage that the call before gave is filled again.
    DEVICE const Stage &advance()
    {
        fetch_next();
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1) : "memory");
        return stages[free_stage];
    }

    // After this, the block may use the shared memory for something else.
    static DEVICE void drain()
    {
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
    }
};
