// A consumer's way out: from its sums to D, in pieces of 64 by 64 staged in shared memory.
//
// The tensor cores idle while a consumer stores. So the last HELD_PIECES of a tile are only
// rounded, which halves their registers, and are stored during the first steps of the next tile.
#pragma once

#include "gemm/hopper/rounding.cuh"

constexpr int PIECES = ROW_BLOCKS * PIECES_ACROSS;
constexpr int TAIL_COLS = TILE_COLS - (PIECES_ACROSS - 1) * HOPPER_PIECE;

class Writer
{
  public:
    DEVICE Writer(const hopper_params &p, u32 consumer)
        : p(p), consumer(consumer),
          buffers(p.stages * STAGE_BYTES + consumer * p.piece_buffers * HOPPER_PIECE_BYTES)
    {
    }

    // `tile` starts at this consumer's first row.
    DEVICE void take(const Sums (&sums)[ROW_BLOCKS], const Bias &bias, Tile tile)
    {
        while (holds_pieces()) // k was too short to hide them all
            store_held_piece();
        origin = tile;
#pragma unroll
        for (int piece = 0; piece < FIRST_HELD; piece++) {
            Piece rounded;
            round(sums, bias, piece, rounded);
            stage(piece, rounded, claim_buffer());
            dispatch(piece);
        }
#pragma unroll
        for (int piece = FIRST_HELD; piece < PIECES; piece++)
            round(sums, bias, piece, held[piece - FIRST_HELD]);
        next_held = FIRST_HELD;
    }

    DEVICE bool holds_pieces() const
    {
        return HELD_PIECES > 0 && next_held < PIECES;
    }

    DEVICE void store_held_piece()
    {
        u32 buffer = claim_buffer();
#pragma unroll
        for (int piece = FIRST_HELD; piece < PIECES; piece++)
            if (piece == next_held) // registers can only be indexed by constants
                stage(piece, held[piece - FIRST_HELD], buffer);
        dispatch(next_held++);
    }

    DEVICE void flush()
    {
        while (holds_pieces())
            store_held_piece();
        if (D_ALIGNED && is_leader())
            wait_for_stores<0>();
    }

  private:
    using Piece = uint2[PIECE_CHUNKS];
    static constexpr int FIRST_HELD = PIECES - HELD_PIECES;

    const hopper_params &p;
    const u32 consumer, buffers;
    u32 buffer_number = 0;
    Tile origin;
    int next_held = PIECES;
    Piece held[HELD_PIECES ? HELD_PIECES : 1];

    static DEVICE bool is_leader()
    {
        return threadIdx.x % WARPGROUP == 0;
    }
    static DEVICE int cols_of(int piece)
    {
        return piece % PIECES_ACROSS == PIECES_ACROSS - 1 ? TAIL_COLS : HOPPER_PIECE;
    }
    DEVICE u32 first_row(int piece) const
    {
        return origin.row + piece / PIECES_ACROSS * WGMMA_ROWS;
    }
    DEVICE u32 first_col(int piece) const
    {
        return origin.col + piece % PIECES_ACROSS * HOPPER_PIECE;
    }
    DEVICE u32 buffer_offset() const
    {
        return buffers + buffer_number * HOPPER_PIECE_BYTES;
    }

    DEVICE void round(const Sums (&sums)[ROW_BLOCKS], const Bias &bias, int piece,
                      Piece &rounded) const
    {
#pragma unroll
        for (int chunk = 0; chunk < cols_of(piece) / CHUNK; chunk++)
            rounded[chunk] = round_chunk(p.op, sums, bias, origin, piece, chunk);
    }

    DEVICE u32 claim_buffer()
    {
        buffer_number ^= p.piece_buffers - 1;
        if (D_ALIGNED && is_leader())
            p.piece_buffers == 1 ? wait_for_stores<0>() : wait_for_stores<1>();
        sync_on<1>(OWN_BARRIER + consumer);
        return shared_address(shared_memory) + buffer_offset();
    }

    // The offset of the `unit`th 16 bytes of a line, in the copy engine's 128-byte swizzle.
    static DEVICE u32 swizzled(u32 line, u32 unit)
    {
        return line * HOPPER_LINE_BYTES + (unit ^ line % 8) * 16;
    }

    // Lays a piece out as in D, a line per row. The copy engine cannot swizzle short lines.
    static DEVICE void stage(int piece, const Piece &rounded, u32 buffer)
    {
        const u32 warp = threadIdx.x % WARPGROUP / WARP, lane = threadIdx.x % WARP;
        const int cols = cols_of(piece);
#pragma unroll
        for (int chunk = 0; chunk < cols / CHUNK; chunk += 2) {
            u32 row = warp * 16 + lane % 16, unit = chunk + lane / 16;
            u32 line = SWAP ? swizzled(unit * CHUNK + lane % 8, row / 8)
                       : D_ALIGNED && cols < HOPPER_PIECE ? row * cols * sizeof(Element) + unit * 16
                                                          : swizzled(row, unit);
            if (chunk + 1 < cols / CHUNK)
                store_matrices<SWAP>(buffer + line, rounded[chunk], rounded[chunk + 1]);
            else
                store_matrices<SWAP>(buffer + line, rounded[chunk]);
        }
    }

    DEVICE void dispatch(int piece) const
    {
        if (D_ALIGNED)
            publish_to_copy_engine();
        sync_on<1>(OWN_BARRIER + consumer);
        int m = SWAP ? first_col(piece) : first_row(piece);
        int n = SWAP ? first_row(piece) : first_col(piece);
        if (!D_ALIGNED)
            copy_out(m, n, SWAP ? cols_of(piece) : WGMMA_ROWS, SWAP ? WGMMA_ROWS : cols_of(piece));
        else if (is_leader())
            store_box(cols_of(piece) < HOPPER_PIECE ? &p.d_tail : &p.d, {n, m, int(origin.batch)},
                      shared_address(shared_memory) + buffer_offset());
    }

    // Rows that the copy engine cannot reach: each warp takes every fourth, lane by element.
    DEVICE void copy_out(int m, int n, int height, int width) const
    {
        constexpr int WARPS = WARPGROUP / WARP;
        const int warp = threadIdx.x % WARPGROUP / WARP, lane = threadIdx.x % WARP;
        height = min(height, p.op.m - m);
        width = min(width, p.op.n - n);
        const u8 *buffer = shared_memory + buffer_offset() + lane % 8 * sizeof(Element);
        Element *to = address_in_d(p.op, origin.batch, m + warp, n + lane);
#pragma unroll 4
        for (int line = warp; line < HOPPER_PIECE; line += WARPS, to += WARPS * p.op.ldd) {
#pragma unroll
            for (int first = 0; first < HOPPER_PIECE; first += WARP) {
                Element value =
                    *reinterpret_cast<const Element *>(buffer + swizzled(line, (first + lane) / 8));
                store_if(line < height && first + lane < width, to + first, value);
            }
        }
    }
};
