// Stores fp32 straight from the accumulators. Four neighbouring lanes, or eight with SWAP, fill a
// whole 32-byte sector, so nothing would be gained by going through shared memory.
#pragma once

#include "gemm/hopper/finisher.cuh"

// `corner` is where the consumer's first element goes, in a matrix that is laid out like D and
// extends `height` by `width` from there. With `Paired`, its rows start and end on 8 bytes.
template <bool Paired>
DEVICE void store_floats(const ConsumerSums &sums, float *corner, i64 ld, int height, int width)
{
    const int rows = (SWAP ? width : height) - fragment_row();
    const int cols = (SWAP ? height : width) - fragment_col();
    const i64 row_stride = SWAP ? 1 : ld, col_stride = SWAP ? ld : 1;
    corner += fragment_row() * row_stride + fragment_col() * col_stride;
#pragma unroll
    for (int col = 0; col < OUTPUT_COLS; col += CHUNK, corner += CHUNK * col_stride) {
        // Otherwise the compiler works out every chunk's offset ahead of the main loop, and spills.
        asm volatile("" : "+l"(corner));
#pragma unroll
        for (int i = 0; i < 2 * ROW_BLOCKS; i++) {
            const int row = i / 2 * WGMMA_ROWS + i % 2 * 8;
            const float *pair = &sums[i / 2][col / 2 + i % 2 * 2];
            float *to = corner + row * row_stride;
            if (Paired && !SWAP) {
                store_if(row < rows && col < cols, to, float2{pair[0], pair[1]});
            } else {
                store_if(row < rows && col < cols, to, pair[0]);
                store_if(row < rows && col + 1 < cols, to + col_stride, pair[1]);
            }
        }
    }
}

#if OUT_DTYPE == DTYPE_F32

// Every element is finished before any is stored: C may be D, so no load could pass a store.
DEVICE void finish_and_store(const gemm_operands &op, const Finisher &finisher, ConsumerSums &sums)
{
#pragma unroll
    for (int i = 0; i < ROW_BLOCKS * OUTPUT_CHUNKS; i++) {
        const int block = i / OUTPUT_CHUNKS, chunk = i % OUTPUT_CHUNKS;
        const float4 x = finisher.finish(sums, block, chunk);
        float *sum = &sums[block][4 * chunk];
        sum[0] = x.x, sum[1] = x.y, sum[2] = x.z, sum[3] = x.w;
    }
    const Tile &tile = finisher.tile;
    store_floats<D_ALIGNED>(sums, finisher.epilogue.address_in_d(tile.m(), tile.n()), op.d.ld,
                            tile.end_m - tile.m(), op.n - tile.n());
}

// With the interface of the 16-bit Writer.
struct Writer {
    const hopper_params &p;

    DEVICE Writer(const hopper_params &p, u32) : p(p) {}
    DEVICE void take(ConsumerSums &sums, const Finisher &finisher)
    {
        finish_and_store(p.op, finisher, sums);
    }
    DEVICE void store_held_piece() {}
    DEVICE void flush() {}
};

#endif
