// The shape of a block's tile, and how its consumer warpgroups divide it.
//
// Beside what gemm/operands.cuh lists, the kernel is compiled with:
//
//   TILE_ROWS, TILE_COLS, SWAP         the tile. With gating, B and U each have half of its columns
//   LEFT_K_STRIDED, RIGHT_K_STRIDED    the operand's rows in memory run along the tile's side
//   A_ALIGNED, B_ALIGNED               its rows in memory start on 16 bytes
//   SPLIT_K, STREAM_K, ROW_UNIT        the schedule
//   PROMOTES                           FP8 sums are added in fp32 after each step
//   CONSUMERS, BLOCKS_PER_SM, PRODUCER_REGISTERS, CONSUMER_REGISTERS, HELD_PIECES, EARLY_C_PIECES
#pragma once

#include "gemm/hopper/params.h"
#include "gemm/hopper/ptx.cuh"
#include "gemm/operands.cuh"

constexpr int STEP = HOPPER_LINE_BYTES / sizeof(Element); // of k

constexpr int WGMMA_ROWS = 64;
constexpr int CONSUMER_ROWS = TILE_ROWS / CONSUMERS, ROW_BLOCKS = CONSUMER_ROWS / WGMMA_ROWS;
constexpr u32 CONSUMER_THREADS = CONSUMERS * WARPGROUP, CONSUMER_WARPS = CONSUMER_THREADS / WARP;

constexpr int RIGHT_PARTS = GATED ? 2 : 1, OUTPUT_COLS = TILE_COLS / RIGHT_PARTS;
constexpr int CHUNK = 8, OUTPUT_CHUNKS = OUTPUT_COLS / CHUNK;
constexpr int PIECE_CHUNKS = HOPPER_PIECE / CHUNK;
constexpr int PIECES_ACROSS = (OUTPUT_COLS + HOPPER_PIECE - 1) / HOPPER_PIECE;
constexpr int PIECES = ROW_BLOCKS * PIECES_ACROSS;
constexpr int TAIL_COLS = OUTPUT_COLS - (PIECES_ACROSS - 1) * HOPPER_PIECE;

DEVICE int cols_of(int piece)
{
    return piece % PIECES_ACROSS == PIECES_ACROSS - 1 ? TAIL_COLS : HOPPER_PIECE;
}

// A thread's accumulators for a block of 64 rows. For each chunk of 8 columns it holds two
// neighbouring columns of one row, then the same two of the row 8 below.
using Sums = float[TILE_COLS / 2];
using ConsumerSums = Sums[ROW_BLOCKS];

// The row and the column of a thread's first accumulator.
DEVICE u32 fragment_row()
{
    return threadIdx.x % WARPGROUP / WARP * HOPPER_STRIP + threadIdx.x % WARP / 4;
}

DEVICE u32 fragment_col()
{
    return threadIdx.x % 4 * 2;
}

// Where a tile, or a part of one, starts. Rows and columns are wgmma's.
struct Tile {
    u32 row, col;
    BatchIndex batch; // these two as in its job
    u32 end_m;

    DEVICE u32 m() const { return SWAP ? col : row; }
    DEVICE u32 n() const { return SWAP ? row : col; }

    DEVICE Tile moved(u32 rows, u32 cols) const { return {row + rows, col + cols, batch, end_m}; }
};

// How an operand lies in a stage. Its lines run along k, or else along the tile's side, in boxes
// that are as wide as the side allows.
template <int Side, bool KStrided> struct StageLayout {
    static constexpr int SIDE_BYTES = Side * sizeof(Element);
    static constexpr bool K_STRIDED = KStrided;
    static constexpr int LINE_BYTES =
        KStrided && SIDE_BYTES % HOPPER_LINE_BYTES ? HOPPER_LINE_BYTES / 2 : HOPPER_LINE_BYTES;
    static constexpr int BOXES = KStrided ? SIDE_BYTES / LINE_BYTES : 1;
    static constexpr int BOX_SIDE = Side / BOXES, BOX_BYTES = BOX_SIDE * HOPPER_LINE_BYTES;
};

using LeftLayout = StageLayout<TILE_ROWS, LEFT_K_STRIDED>;
using RightLayout = StageLayout<OUTPUT_COLS, RIGHT_K_STRIDED>;

constexpr u32 LEFT_BYTES = TILE_ROWS * HOPPER_LINE_BYTES;
constexpr u32 STAGE_BYTES = (TILE_ROWS + TILE_COLS) * HOPPER_LINE_BYTES;

// Named barriers: one for each consumer, and one between each and the next.
constexpr u32 OWN_BARRIER = 1, TURN_BARRIER = OWN_BARRIER + CONSUMERS;

// The offset of the `unit`th 16 bytes of a line, in the 128-byte swizzle.
DEVICE u32 swizzled(u32 line, u32 unit)
{
    return line * HOPPER_LINE_BYTES + (unit ^ line % 8) * 16;
}
