// A consumer thread's elements of C.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/hopper/tile.cuh"

// C may be too large to wait in registers during the main loop, but it can be on its way to L2.
DEVICE void prefetch_c(const Epilogue &epilogue, Tile tile)
{
    constexpr u32 HEIGHT = SWAP ? OUTPUT_COLS : CONSUMER_ROWS;
    constexpr u32 WIDTH = SWAP ? CONSUMER_ROWS : OUTPUT_COLS;
    constexpr u32 LINE = HOPPER_LINE_BYTES / sizeof(Output), LINES = (WIDTH + LINE - 1) / LINE;
    for (u32 i = threadIdx.x % WARPGROUP; i < HEIGHT * LINES; i += WARPGROUP) {
        const u32 m = tile.m() + i / LINES, n = tile.n() + i % LINES * LINE;
        if (epilogue.contains(m, n))
            asm volatile("prefetch.global.L2 [%0];" ::"l"(epilogue.address_in_c(m, n)));
    }
}

#if HAS_C && OUT_DTYPE != DTYPE_F32

// 16-bit elements are loaded in pairs, a piece at a time. The first EARLY_C_PIECES wait in
// registers during the main loop, and each of the others is asked for that many pieces before its
// use.
class Addend
{
  public:
    DEVICE Addend(const gemm_operands &op, const Epilogue &epilogue, const Tile &tile)
        : op(op), epilogue(epilogue), tile(tile)
    {
#pragma unroll
        for (int piece = 0; piece < EARLY_C_PIECES; piece++)
            load(piece);
        if (EARLY_C_PIECES < PIECES)
            prefetch_c(epilogue, tile);
    }

    // Call it for each piece in turn, before that piece's chunks are asked for.
    DEVICE void load_ahead_of(int piece)
    {
        if (piece + EARLY_C_PIECES < PIECES)
            load(piece + EARLY_C_PIECES);
    }

    // In the order of the thread's accumulators.
    DEVICE float4 of_chunk(int block, int chunk) const
    {
        const u32 *loaded = pairs[block][chunk];
        const float2 upper = OutputNumber::widen_pair(SWAP ? transposed(loaded[0]) : loaded[0]);
        const float2 lower = OutputNumber::widen_pair(SWAP ? transposed(loaded[1]) : loaded[1]);
        return {upper.x, upper.y, lower.x, lower.y};
    }

  private:
    const gemm_operands &op;
    const Epilogue epilogue;
    const Tile tile;

    // For each 8 by 8 matrix of accumulators, two neighbours in a row of C.
    u32 pairs[ROW_BLOCKS][OUTPUT_CHUNKS][2];

    DEVICE void load(int piece)
    {
        const u64 bits = u64(epilogue.address_in_c(0, 0)) | (op.c.ld | op.n) * sizeof(Output);
        if (D_ALIGNED && bits % sizeof(u32) == 0)
            load_as<true>(piece);
        else
            load_as<false>(piece);
    }

    // What lies outside C reads as 0, and so does all of it if beta is 0, when it may hold NaNs.
    template <bool Aligned> DEVICE void load_as(int piece)
    {
        const int block = piece / PIECES_ACROSS, first = piece % PIECES_ACROSS * PIECE_CHUNKS;
        const Tile corner = tile.moved(
            block * WGMMA_ROWS + threadIdx.x % WARPGROUP / WARP * HOPPER_STRIP, first * CHUNK);
        const u32 m = corner.m() + threadIdx.x % WARP / 4, n = corner.n() + fragment_col();
        const int height = epilogue.reads_c() ? tile.end_m - m : 0, width = op.n - n;
        const Output *start = epilogue.address_in_c(m, n);
#pragma unroll
        for (int i = 0; i < 2 * cols_of(piece) / CHUNK; i++) {
            const Tile at = {i % 2 * 8u, i / 2 * u32(CHUNK)};
            const Output *from = start + at.m() * op.c.ld + at.n();
            const int inside = int(at.m()) < height ? width - int(at.n()) : 0;
            pairs[block][first + i / 2][i % 2] =
                Aligned ? load_if<u32>(inside > 0, from)
                        : load_if<u16>(inside > 0, from) | load_if<u16>(inside > 1, from + 1) << 16;
        }
    }
};

#else

// fp32 elements are loaded as they are used. Without C, all are 0.
class Addend
{
  public:
    DEVICE Addend(const gemm_operands &, const Epilogue &epilogue, const Tile &tile)
        : epilogue(epilogue), tile(tile)
    {
        if (HAS_C)
            prefetch_c(epilogue, tile);
    }

    DEVICE void load_ahead_of(int) {}

    DEVICE float4 of_chunk(int block, int chunk) const
    {
        const auto element = [&](int down, int across) {
            const Tile at = tile.moved(block * WGMMA_ROWS + fragment_row() + down,
                                       chunk * CHUNK + fragment_col() + across);
            return epilogue.load_c(at.m(), at.n());
        };
        return {element(0, 0), element(0, 1), element(8, 0), element(8, 1)};
    }

  private:
    const Epilogue epilogue;
    const Tile tile;
};

#endif
