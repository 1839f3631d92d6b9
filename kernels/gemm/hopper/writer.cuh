// Stores a 16-bit D through TMA, in pieces of 64 by 64 that are staged in shared memory.
//
// The tensor cores idle while a consumer stores. So the last HELD_PIECES of a tile are only
// rounded, which halves their registers, and are stored during the first steps of the next tile.
#pragma once

#include "gemm/hopper/finisher.cuh"
#include "gemm/hopper/ring.cuh"

class Writer
{
  public:
    DEVICE Writer(const hopper_params &p, u32 warp)
        : p(p), consumer(warp / WARPGROUP_WARPS), leads(warp % WARPGROUP_WARPS == 0),
          buffers(p.stages * STAGE_BYTES + consumer * p.piece_buffers * HOPPER_PIECE_BYTES)
    {
    }

    DEVICE void take(const ConsumerSums &sums, Finisher &finisher)
    {
        store_all_held(); // if k was too short to hide them all
        origin = finisher.tile;
#pragma unroll
        for (int piece = 0; piece < FIRST_HELD; piece++) {
            if (is_past_group(piece))
                continue;
            Piece rounded;
            round(sums, finisher, piece, rounded);
            stage(piece, rounded, claim_buffer());
            dispatch(piece);
        }
#pragma unroll
        for (int piece = FIRST_HELD; piece < PIECES; piece++)
            round(sums, finisher, piece, held[piece - FIRST_HELD]);
        next_held = FIRST_HELD;
    }

    // Does nothing if none is held.
    DEVICE void store_held_piece()
    {
        if (!holds_pieces())
            return;
        if (is_past_group(next_held)) {
            next_held++;
            return;
        }
        const u32 buffer = claim_buffer();
#pragma unroll
        for (int piece = FIRST_HELD; piece < PIECES; piece++)
            if (piece == next_held) // registers can only be indexed by constants
                stage(piece, held[piece - FIRST_HELD], buffer);
        dispatch(next_held++);
    }

    DEVICE void flush()
    {
        store_all_held();
        if (D_ALIGNED && is_leader())
            wait_for_stores<0>();
    }

  private:
    using Piece = uint2[PIECE_CHUNKS];
    static constexpr int FIRST_HELD = PIECES - HELD_PIECES;

    const hopper_params &p;
    const u32 consumer;
    const bool leads; // this warp has the thread that issues the consumer's stores
    const u32 buffers;
    u32 buffer_number = 0;
    Tile origin;
    int next_held = PIECES;
    Piece held[HELD_PIECES ? HELD_PIECES : 1];

    DEVICE bool is_leader() const
    {
        return elect_one() && leads;
    }

    DEVICE bool holds_pieces() const
    {
        return HELD_PIECES > 0 && next_held < PIECES;
    }
    DEVICE u32 buffer_offset() const
    {
        return buffers + buffer_number * HOPPER_PIECE_BYTES;
    }

    DEVICE Tile corner_of(int piece) const
    {
        return origin.moved(piece / PIECES_ACROSS * WGMMA_ROWS,
                            piece % PIECES_ACROSS * HOPPER_PIECE);
    }

    DEVICE bool is_past_group(int piece) const
    {
        return GROUPED && corner_of(piece).m() >= origin.end_m;
    }

    DEVICE void store_all_held()
    {
#pragma unroll 1
        while (holds_pieces())
            store_held_piece();
    }

    static DEVICE void round(const ConsumerSums &sums, Finisher &finisher, int piece,
                             Piece &rounded)
    {
        finisher.c.load_ahead_of(piece);
#pragma unroll
        for (int chunk = 0; chunk < cols_of(piece) / CHUNK; chunk++)
            rounded[chunk] = finisher.round(sums, piece / PIECES_ACROSS,
                                            piece % PIECES_ACROSS * PIECE_CHUNKS + chunk);
    }

    DEVICE u32 claim_buffer()
    {
        buffer_number ^= p.piece_buffers - 1;
        if (D_ALIGNED && is_leader())
            p.piece_buffers == 1 ? wait_for_stores<0>() : wait_for_stores<1>();
        sync_on<1>(OWN_BARRIER + consumer);
        return shared_address(shared_memory) + buffer_offset();
    }

    // A staged piece is laid out as in D, a line per row. TMA cannot swizzle short lines.
    static DEVICE u32 offset_in_buffer(int piece, u32 line, u32 unit)
    {
        return !SWAP && D_ALIGNED && cols_of(piece) < HOPPER_PIECE
                   ? line * TAIL_COLS * sizeof(Output) + unit * 16
                   : swizzled(line, unit);
    }

    static DEVICE void stage(int piece, const Piece &rounded, u32 buffer)
    {
        const u32 warp = threadIdx.x % WARPGROUP / WARP, lane = threadIdx.x % WARP;
        const int chunks = cols_of(piece) / CHUNK;
#pragma unroll
        for (int chunk = 0; chunk < chunks; chunk += 2) {
            const u32 row = warp * HOPPER_STRIP + lane % 16, unit = chunk + lane / 16;
            const u32 to =
                buffer + (SWAP ? offset_in_buffer(piece, unit * CHUNK + lane % 8, row / 8)
                               : offset_in_buffer(piece, row, unit));
            if (chunk + 1 < chunks)
                store_matrices<SWAP>(to, rounded[chunk], rounded[chunk + 1]);
            else
                store_matrices<SWAP>(to, rounded[chunk]);
        }
    }

    DEVICE void dispatch(int piece) const
    {
        if (D_ALIGNED)
            publish_to_tma();
        sync_on<1>(OWN_BARRIER + consumer);
        const Tile at = corner_of(piece);
        if (!D_ALIGNED) {
            copy_out<Output>(piece, at);
        } else if (GROUPED && at.m() + height_of(piece) > at.end_m) {
            copy_out<uint4>(piece, at); // TMA stops at the edge of D, but not at a group's end
            if (is_leader())
                commit_stores(); // claim_buffer() counts on a group for each piece, even if empty
        } else if (is_leader()) {
            const BatchIndex batch = GROUPED ? BatchIndex{} : at.batch; // groups share one D
            store_box(cols_of(piece) < HOPPER_PIECE ? &p.d_tail : &p.d,
                      {int(at.n()), int(at.m()), int(batch.inner), int(batch.outer)},
                      shared_address(shared_memory) + buffer_offset());
            commit_stores();
        }
    }

    static DEVICE int height_of(int piece)
    {
        return SWAP ? cols_of(piece) : WGMMA_ROWS;
    }
    static DEVICE int width_of(int piece)
    {
        return SWAP ? WGMMA_ROWS : cols_of(piece);
    }

    // Stores a staged piece without TMA. Neighbouring threads take neighbouring units of a line.
    template <class Unit> DEVICE void copy_out(int piece, Tile at) const
    {
        constexpr int ELEMENTS = sizeof(Unit) / sizeof(Output), ACROSS = HOPPER_PIECE / ELEMENTS;
        constexpr int DOWN = WARPGROUP / ACROSS;
        const int first = threadIdx.x % WARPGROUP / ACROSS, col = threadIdx.x % ACROSS * ELEMENTS;
        const int height = min(height_of(piece), int(at.end_m - at.m()));
        const bool inside = col < min(width_of(piece), int(p.op.n - at.n()));
        const u8 *buffer = shared_memory + buffer_offset() + col % 8 * sizeof(Output);
        Output *to =
            at.batch.start_of<Output>(p.op.d) + (at.m() + first) * p.op.d.ld + at.n() + col;
#pragma unroll 8
        for (int line = first; line < first + HOPPER_PIECE; line += DOWN, to += DOWN * p.op.d.ld)
            store_if(
                inside && line < height, to,
                *reinterpret_cast<const Unit *>(buffer + offset_in_buffer(piece, line, col / 8)));
    }
};
