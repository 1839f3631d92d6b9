// The warpgroup's matrix instruction: 64 rows by up to 256 columns by 32 bytes of k.
#pragma once

#include "gemm/hopper/tile.cuh"

// wgmma names each of its accumulators, and how many there are depends on its width. SUMS_n lists
// their numbers as asm operands: four for every 8 columns, after three other operands.
#define SUMS_8(FIRST, NEXT) FIRST(3, 4, 5, 6)
#define SUMS_16(FIRST, NEXT) SUMS_8(FIRST, NEXT) NEXT(7, 8, 9, 10)
#define SUMS_24(FIRST, NEXT) SUMS_16(FIRST, NEXT) NEXT(11, 12, 13, 14)
#define SUMS_32(FIRST, NEXT) SUMS_24(FIRST, NEXT) NEXT(15, 16, 17, 18)
#define SUMS_40(FIRST, NEXT) SUMS_32(FIRST, NEXT) NEXT(19, 20, 21, 22)
#define SUMS_48(FIRST, NEXT) SUMS_40(FIRST, NEXT) NEXT(23, 24, 25, 26)
#define SUMS_56(FIRST, NEXT) SUMS_48(FIRST, NEXT) NEXT(27, 28, 29, 30)
#define SUMS_64(FIRST, NEXT) SUMS_56(FIRST, NEXT) NEXT(31, 32, 33, 34)
#define SUMS_72(FIRST, NEXT) SUMS_64(FIRST, NEXT) NEXT(35, 36, 37, 38)
#define SUMS_80(FIRST, NEXT) SUMS_72(FIRST, NEXT) NEXT(39, 40, 41, 42)
#define SUMS_88(FIRST, NEXT) SUMS_80(FIRST, NEXT) NEXT(43, 44, 45, 46)
#define SUMS_96(FIRST, NEXT) SUMS_88(FIRST, NEXT) NEXT(47, 48, 49, 50)
#define SUMS_104(FIRST, NEXT) SUMS_96(FIRST, NEXT) NEXT(51, 52, 53, 54)
#define SUMS_112(FIRST, NEXT) SUMS_104(FIRST, NEXT) NEXT(55, 56, 57, 58)
#define SUMS_120(FIRST, NEXT) SUMS_112(FIRST, NEXT) NEXT(59, 60, 61, 62)
#define SUMS_128(FIRST, NEXT) SUMS_120(FIRST, NEXT) NEXT(63, 64, 65, 66)
#define SUMS_136(FIRST, NEXT) SUMS_128(FIRST, NEXT) NEXT(67, 68, 69, 70)
#define SUMS_144(FIRST, NEXT) SUMS_136(FIRST, NEXT) NEXT(71, 72, 73, 74)
#define SUMS_152(FIRST, NEXT) SUMS_144(FIRST, NEXT) NEXT(75, 76, 77, 78)
#define SUMS_160(FIRST, NEXT) SUMS_152(FIRST, NEXT) NEXT(79, 80, 81, 82)
#define SUMS_168(FIRST, NEXT) SUMS_160(FIRST, NEXT) NEXT(83, 84, 85, 86)
#define SUMS_176(FIRST, NEXT) SUMS_168(FIRST, NEXT) NEXT(87, 88, 89, 90)
#define SUMS_184(FIRST, NEXT) SUMS_176(FIRST, NEXT) NEXT(91, 92, 93, 94)
#define SUMS_192(FIRST, NEXT) SUMS_184(FIRST, NEXT) NEXT(95, 96, 97, 98)
#define SUMS_200(FIRST, NEXT) SUMS_192(FIRST, NEXT) NEXT(99, 100, 101, 102)
#define SUMS_208(FIRST, NEXT) SUMS_200(FIRST, NEXT) NEXT(103, 104, 105, 106)
#define SUMS_216(FIRST, NEXT) SUMS_208(FIRST, NEXT) NEXT(107, 108, 109, 110)
#define SUMS_224(FIRST, NEXT) SUMS_216(FIRST, NEXT) NEXT(111, 112, 113, 114)
#define SUMS_232(FIRST, NEXT) SUMS_224(FIRST, NEXT) NEXT(115, 116, 117, 118)
#define SUMS_240(FIRST, NEXT) SUMS_232(FIRST, NEXT) NEXT(119, 120, 121, 122)
#define SUMS_248(FIRST, NEXT) SUMS_240(FIRST, NEXT) NEXT(123, 124, 125, 126)
#define SUMS_256(FIRST, NEXT) SUMS_248(FIRST, NEXT) NEXT(127, 128, 129, 130)

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)

#define FIRST_NAMES(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define NEXT_NAMES(a, b, c, d) ", " FIRST_NAMES(a, b, c, d)
#define OPERANDS(a, b, c, d)                                                                       \
    , "+f"(sums[a - 3]), "+f"(sums[b - 3]), "+f"(sums[c - 3]), "+f"(sums[d - 3])
#define SUM_OPERANDS(cols) JOIN(SUMS_, cols)(OPERANDS, OPERANDS)

#if (SWAP ? B_DTYPE : DTYPE) == DTYPE_E5M2
#define LEFT_FP8 ".e5m2"
#else
#define LEFT_FP8 ".e4m3"
#endif
#if (SWAP ? DTYPE : B_DTYPE) == DTYPE_E5M2
#define RIGHT_FP8 ".e5m2"
#else
#define RIGHT_FP8 ".e4m3"
#endif

// Only 16-bit operands may be transposed as they are read.
#if DTYPE == DTYPE_F16
#define K_AND_TYPES "k16.f32.f16.f16"
#define TRANSPOSES ", " QUOTE(LEFT_K_STRIDED) ", " QUOTE(RIGHT_K_STRIDED)
#elif DTYPE == DTYPE_BF16
#define K_AND_TYPES "k16.f32.bf16.bf16"
#define TRANSPOSES ", " QUOTE(LEFT_K_STRIDED) ", " QUOTE(RIGHT_K_STRIDED)
#elif DTYPE == DTYPE_F32
#define K_AND_TYPES "k8.f32.tf32.tf32"
#define TRANSPOSES ""
#else
#define K_AND_TYPES "k32.f32" LEFT_FP8 RIGHT_FP8
#define TRANSPOSES ""
#endif

#define WGMMA(cols)                                                                                \
    "wgmma.mma_async.sync.aligned.m64n" QUOTE(cols) K_AND_TYPES                                    \
        " {" JOIN(SUMS_, cols)(FIRST_NAMES, NEXT_NAMES) "}"

// The first three operands are listed as outputs only so that their numbers come first.
#define MULTIPLY_ADD(cols)                                                                         \
    asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %2, 0;\n" WGMMA(                            \
                     cols) ", %0, %1, keep, 1, 1" TRANSPOSES "; }"                                 \
                 : "+l"(left), "+l"(right), "+r"(accumulate)SUM_OPERANDS(cols))

constexpr int SLICE_BYTES = 32, SLICES = HOPPER_LINE_BYTES / SLICE_BYTES; // of k, in a step

// For the first `Cols` columns of the tile: all of them, or a multiple of 32.
template <int Cols> DEVICE void multiply_add(Sums &sums, u64 left, u64 right, u32 accumulate)
{
    if constexpr (Cols == TILE_COLS)
        MULTIPLY_ADD(TILE_COLS);
    else if constexpr (Cols == 32)
        MULTIPLY_ADD(32);
    else if constexpr (Cols == 64)
        MULTIPLY_ADD(64);
    else if constexpr (Cols == 96)
        MULTIPLY_ADD(96);
    else if constexpr (Cols == 128)
        MULTIPLY_ADD(128);
    else if constexpr (Cols == 160)
        MULTIPLY_ADD(160);
    else if constexpr (Cols == 192)
        MULTIPLY_ADD(192);
    else
        MULTIPLY_ADD(224);
}

// With this thread's four elements of the left operand in registers, as two pairs.
DEVICE void multiply_add_registers(Sums &sums, u64 low, u64 high, u64 right)
{
    asm volatile("{ .reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;\n" WGMMA(
                     TILE_COLS) ", {a0, a1, a2, a3}, %2, 1, 1, 1; }"
                 : "+l"(low), "+l"(high), "+l"(right)SUM_OPERANDS(TILE_COLS));
}

// wgmma addresses shared memory in units of 16 bytes, from the start of the block's own.
constexpr u32 DESCRIPTOR_UNIT = 16;

DEVICE u32 descriptor_address(u32 address)
{
    constexpr u32 OFFSET_IN_BLOCK = 0x3ffff; // the bits above are the block's rank in its cluster
    return (address & OFFSET_IN_BLOCK) / DESCRIPTOR_UNIT;
}

// The shared memory descriptor of one slice of k. `start` comes from descriptor_address().
template <class Layout> DEVICE u64 describe_operand(u32 start, int slice)
{
    constexpr u64 SWIZZLE = Layout::LINE_BYTES == 128 ? 1 : 2; // of 128 bytes, or of 64
    constexpr u64 UNIT = DESCRIPTOR_UNIT, EIGHT_LINES = 8 * Layout::LINE_BYTES;
    constexpr u32 TO_NEXT_SLICE = Layout::K_STRIDED ? 2 * EIGHT_LINES : SLICE_BYTES;
    constexpr u32 TO_NEXT_BOX = Layout::K_STRIDED ? Layout::BOX_BYTES : UNIT;
    start += slice * TO_NEXT_SLICE / UNIT;
    return SWIZZLE << 62 | (EIGHT_LINES / UNIT) << 32 | u32(start + (TO_NEXT_BOX / UNIT << 16));
}

DEVICE void begin_products()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_products()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending> DEVICE void wait_for_products()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from touching the accumulators on the other side of this point.
DEVICE void settle(Sums &sums)
{
#pragma unroll
    for (float &sum : sums)
        asm volatile("" : "+f"(sum)::"memory");
}

DEVICE void clear(Sums &sums)
{
#pragma unroll
    for (float &sum : sums)
        sum = 0.0f;
    settle(sums);
}

// For accumulators that the first wgmma will overwrite. If they start undefined, compilers before
// CUDA 12.9 wait for each wgmma before they issue the next.
DEVICE void prepare_to_overwrite(Sums &sums)
{
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1209
    clear(sums);
#endif
}
