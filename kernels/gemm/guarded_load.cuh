// Loads from global memory that give zeros beyond an operand's edge.
//
// The condition is inside the assembly. Around it, it would make the compiler work out each address
// from scratch under that condition, which takes up to ten more instructions a load.
#pragma once

#include "gemm/operands.cuh"

#define IF_NOT_ZERO(flag, instruction)                                                             \
    "{ .reg .pred p; setp.ne.s32 p, " flag ", 0; @p " instruction " }"

// The element's bits, in the low end of a word.
DEVICE u32 element_or_zero(const Element *from, bool inside)
{
    u32 bits = 0;
    if constexpr (sizeof(Element) == 4)
        asm volatile(IF_NOT_ZERO("%2", "ld.global.L2::128B.u32 %0, [%1];")
                     : "+r"(bits)
                     : "l"(from), "r"(int(inside)));
    else
        asm volatile(IF_NOT_ZERO("%2", "ld.global.L2::128B.u16 %0, [%1];")
                     : "+r"(bits)
                     : "l"(from), "r"(int(inside)));
    return bits;
}

// Four words that no other thread of the block needs.
DEVICE void load_chunk_or_zeros(u32 *to, const Element *from, bool inside)
{
    to[0] = to[1] = to[2] = to[3] = 0;
    asm volatile(
        IF_NOT_ZERO("%5", "ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];")
        : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
        : "l"(from), "r"(int(inside)));
}
