// From a consumer's sums to elements of D, still in its registers.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/hopper/schedule.cuh"
#include "gemm/hopper/wgmma.cuh"

constexpr int ROW_BLOCKS = TILE_ROWS / WGMMA_ROWS / CONSUMERS; // of one consumer
constexpr int CHUNK = 8, PIECE_CHUNKS = HOPPER_PIECE / CHUNK;
constexpr int PIECES_ACROSS = (TILE_COLS + HOPPER_PIECE - 1) / HOPPER_PIECE;

// A thread's place in a block of 64 rows: the row and column of its first sum.
DEVICE u32 fragment_row()
{
    return threadIdx.x % WARPGROUP / WARP * 16 + threadIdx.x % WARP / 4;
}

DEVICE u32 fragment_col()
{
    return threadIdx.x % 4 * 2;
}

// The tile's share of the bias, asked for before the main loop so that it has arrived by its end.
struct Bias {
    u16 bits[SWAP ? ROW_BLOCKS : PIECES_ACROSS][2];

    DEVICE void load(const gemm_operands &op, Tile tile)
    {
#pragma unroll
        for (int i = 0; HAS_BIAS && i < sizeof bits / sizeof(u16); i++) {
            u32 n = SWAP ? tile.row + i / 2 * WGMMA_ROWS + fragment_row() + i % 2 * 8
                         : tile.col + i / 2 * HOPPER_PIECE + threadIdx.x % WARP * 2 + i % 2;
            bits[i / 2][i % 2] = static_cast<const u16 *>(op.bias)[min(n, op.n - 1)];
        }
    }

    // For this thread's two columns of a chunk, in its upper or lower row.
    DEVICE void of_chunk(int piece, int chunk, float2 (&bias)[2]) const
    {
        if (!HAS_BIAS) {
            bias[0] = bias[1] = {};
        } else if (SWAP) {
            for (int half = 0; half < 2; half++)
                bias[half].x = bias[half].y = Number::widen(bits[piece / PIECES_ACROSS][half]);
        } else {
            u32 pair = bits[piece % PIECES_ACROSS][0] | bits[piece % PIECES_ACROSS][1] << 16;
            bias[0] = bias[1] =
                Number::widen_pair(__shfl_sync(ALL_LANES, pair, chunk * 4 + threadIdx.x % 4));
        }
    }
};

// This thread's pair of elements in the upper row of a chunk, and that in the lower. `tile` starts
// at the consumer's first row.
DEVICE uint2 round_chunk(const gemm_operands &op, const Sums (&sums)[ROW_BLOCKS], const Bias &bias,
                         Tile tile, int piece, int chunk)
{
    const int block = piece / PIECES_ACROSS, across = piece % PIECES_ACROSS * PIECE_CHUNKS + chunk;
    float2 added[2];
    bias.of_chunk(piece, chunk, added);
    u32 pairs[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const u32 row = tile.row + block * WGMMA_ROWS + fragment_row() + half * 8;
        const auto element = [&](int i, float bias) {
            u32 col = tile.col + across * CHUNK + fragment_col() + i;
            float c = load_c(op, tile.batch, SWAP ? col : row, SWAP ? row : col);
            return finish(op, sums[block][across * 4 + half * 2 + i], c, bias);
        };
        pairs[half] = Number::narrow_pair(element(0, added[half].x), element(1, added[half].y));
    }
    return {pairs[0], pairs[1]};
}
