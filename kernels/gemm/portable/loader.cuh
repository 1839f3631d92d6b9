// Copies an operand into shared memory, one step of k at a time, with zeros beyond its edges.
#pragma once

#include "gemm/guarded_load.cuh"
#include "gemm/portable/tile.cuh"

constexpr int CHUNK_BYTES = 16; // the widest copy
constexpr int CHUNK = CHUNK_BYTES / sizeof(Element);

// Copies Grain elements, or writes zeros if they are not inside the operand. A predicate does that
// for free, where cp.async's count of bytes to read would cost six more instructions.
template <int Grain> DEVICE void copy_to_shared(u32 to, const Element *from, bool inside)
{
    if constexpr (Grain == CHUNK) {
        asm volatile("{ .reg .pred skip; setp.eq.s32 skip, %2, 0;"
                     "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(to),
                     "l"(from), "r"(int(inside)));
    } else if constexpr (sizeof(Element) == 4) {
        asm volatile("{ .reg .pred skip; setp.eq.s32 skip, %2, 0;"
                     "cp.async.ca.shared.global.L2::128B [%0], [%1], 4, skip; }" ::"r"(to),
                     "l"(from), "r"(int(inside)));
    } else { // no asynchronous copy is as narrow
        *static_cast<Element *>(__cvta_shared_to_generic(to)) = element_or_zero(from, inside);
    }
}

DEVICE void commit_copies()
{
    asm volatile("cp.async.commit_group;");
}

template <int Pending> DEVICE void await_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
    __syncthreads();
}

// Some of m, n or k. It may reach past the tile, but not past the operand.
struct Range {
    u32 first;
    int count;
};

// A line is a row of the operand as it lies in global memory: along k, or along the tile's side if
// Panel::K_STRIDED. The Panel says where each element goes in shared memory.
template <class Panel, bool Aligned> class Loader
{
    static constexpr bool K_STRIDED = Panel::K_STRIDED;
    static constexpr int LINES = K_STRIDED ? STEP : Panel::SIDE;
    static constexpr int LENGTH = K_STRIDED ? Panel::SIDE : STEP;
    static constexpr int GRAIN = Aligned && !Panel::TRANSPOSES ? CHUNK : 1;

    // Threads along a line. Eight fill a cache line with chunks, or a sector with transposed
    // floats. There are more where the lines are too few to give every thread a copy.
    static constexpr int USUAL_ACROSS = GRAIN == 1 && !Panel::TRANSPOSES ? WARP : 8;
    static constexpr int ACROSS = smaller(LENGTH / GRAIN, larger(USUAL_ACROSS, THREADS / LINES));
    static constexpr int DOWN = THREADS / ACROSS;
    static constexpr int COPIES_ACROSS = LENGTH / GRAIN / ACROSS;
    static constexpr int COPIES = (LINES + DOWN - 1) / DOWN * COPIES_ACROSS;

    // Of this thread's first copy, and what is left of the operand from there.
    const Element *from;
    u32 to;
    int lines_left, length_left;
    const i64 ld;

  public:
    DEVICE Loader(const Element *operand, i64 ld, Range side, Range k) : ld(ld)
    {
        const int line = threadIdx.x / ACROSS, along = threadIdx.x % ACROSS * GRAIN;
        const Range lines = K_STRIDED ? k : side, length = K_STRIDED ? side : k;
        from = operand + (i64(lines.first) + line) * ld + length.first + along;
        to = Panel::offset(line, along);
        lines_left = lines.count - line;
        length_left = length.count - along;
    }

    // One of `parts` equal shares of the step's copies.
    template <bool AtEdge> DEVICE void copy(u32 panel, int part, int parts) const
    {
        if (DOWN > LINES && threadIdx.x >= LINES * ACROSS)
            return;
#pragma unroll
        for (int i = 0; i < COPIES; i++) {
            if (i * parts / COPIES != part)
                continue;
            const int line = i / COPIES_ACROSS * DOWN, along = i % COPIES_ACROSS * ACROSS * GRAIN;
            copy_to_shared<GRAIN>(panel + Panel::moved(to, line, along), from + line * ld + along,
                                  !AtEdge || (line < lines_left && along < length_left));
        }
    }

    DEVICE void advance()
    {
        from += K_STRIDED ? STEP * ld : STEP;
        (K_STRIDED ? lines_left : length_left) -= STEP;
    }
};
