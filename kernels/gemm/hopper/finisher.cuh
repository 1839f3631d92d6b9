// Applies the epilogue to a consumer's accumulators, still in its registers.
#pragma once

#include "gemm/hopper/addend.cuh"

// Make it before the main loop, so that what it loads has arrived by the end.
class Finisher
{
  public:
    const Tile tile; // from this consumer's first row
    const Epilogue epilogue;
    Addend c;

    // A thread loads the terms of its own rows. Those of the columns are spread over the warp.
    DEVICE Finisher(const gemm_operands &op, Tile tile)
        : tile(tile), epilogue(op, tile.batch, tile.end_m), c(op, epilogue, tile)
    {
#pragma unroll
        for (int i = 0; i < 2 * ROW_BLOCKS; i++) {
            const u32 row = tile.row + i / 2 * WGMMA_ROWS + fragment_row() + i % 2 * 8;
            rows[i / 2][i % 2] = SWAP ? epilogue.load_column(row) : epilogue.load_row(row);
        }
#pragma unroll
        for (int i = 0; i < 2 * PIECES_ACROSS; i++) {
            const u32 col = tile.col + i / 2 * HOPPER_PIECE + threadIdx.x % WARP * 2 + i % 2;
            cols[i / 2].at[i % 2] = SWAP ? epilogue.load_row(col) : epilogue.load_column(col);
        }
    }

    // This thread's four elements of D in a chunk, in the order of its accumulators.
    DEVICE float4 finish(const ConsumerSums &sums, int block, int chunk) const
    {
        const Pair pair = terms_of_chunk(chunk);
        const float4 of_c = c.of_chunk(block, chunk);
        float elements[4] = {of_c.x, of_c.y, of_c.z, of_c.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const Terms &row = rows[block][i / 2], &col = pair.at[i % 2];
            const float *sum = &sums[block][4 * chunk + i];
            elements[i] = epilogue.finish(*sum, GATED ? sum[4 * OUTPUT_CHUNKS] : 0.0f,
                                          SWAP ? col : row, SWAP ? row : col, elements[i]);
        }
        return {elements[0], elements[1], elements[2], elements[3]};
    }

#if OUT_DTYPE != DTYPE_F32
    // The same, rounded: the pair in the upper row, and that in the lower.
    DEVICE uint2 round(const ConsumerSums &sums, int block, int chunk) const
    {
        const float4 x = finish(sums, block, chunk);
        return {OutputNumber::narrow_pair(x.x, x.y), OutputNumber::narrow_pair(x.z, x.w)};
    }
#endif

  private:
    struct Pair {
        Terms at[2];
    };

    Terms rows[ROW_BLOCKS][2];
    Pair cols[PIECES_ACROSS];

    static DEVICE void fetch_from_lane(float &first, float &second, u32 lane)
    {
        first = __shfl_sync(ALL_LANES, first, lane);
        second = __shfl_sync(ALL_LANES, second, lane);
    }

    static DEVICE void fetch_from_lane(u16 &first, u16 &second, u32 lane)
    {
        const u32 both = __shfl_sync(ALL_LANES, first | u32(second) << 16, lane);
        first = u16(both);
        second = u16(both >> 16);
    }

    // Only the terms that differ from one column to the next need to be fetched.
    DEVICE Pair terms_of_chunk(int chunk) const
    {
        constexpr bool BIAS_DIFFERS = BIAS == (SWAP ? BIAS_PER_ROW : BIAS_PER_COLUMN);
        const u32 lane = chunk % PIECE_CHUNKS * 4 + threadIdx.x % 4;
        Pair pair = cols[chunk / PIECE_CHUNKS];
        Terms &first = pair.at[0], &second = pair.at[1];
        if (SCALING == ROW_SCALES)
            fetch_from_lane(first.scale, second.scale, lane);
        if (SCALING == ROW_SCALES && GATED)
            fetch_from_lane(first.up_scale, second.up_scale, lane);
        if (BIAS_DIFFERS)
            fetch_from_lane(first.bias, second.bias, lane);
        if (BIAS_DIFFERS && GATED)
            fetch_from_lane(first.up_bias, second.up_bias, lane);
        return pair;
    }
};
