// Split-K: the blocks that hold the slices of one tile add them up through shared memory.
//
// A warp's 16 rows of the tile are a strip, and each strip has one block as its keeper. In the
// other blocks the warp sends its sums to the keeper's inbox, and is done. The keeper's warp adds
// them to its own in a fixed order, so every launch gives the same bits.
#pragma once

#include "gemm/hopper/rounding.cuh"

class Strip
{
  public:
    // `tile` starts at this consumer's first row. All that can be is worked out before the
    // products.
    DEVICE Strip(const hopper_params &p, const Place &place, Ring ring, Tile tile, u32 warp)
        : op(p.op), tile(tile), delivered(ring.delivered(warp)), senders(p.split - 1)
    {
        const u32 row = tile.row + warp % (WARPGROUP / WARP) * HOPPER_STRIP;
        const int top = SWAP ? tile.col : row, left = SWAP ? row : tile.col;
        // The shuffle keeps the compiler from putting this off until the end.
        corner = reinterpret_cast<Element *>(
            __shfl_sync(ALL_LANES, u64(address_in_d(op, tile.batch, top, left)), 0));
        height = op.m - top;
        width = op.n - left;

        u32 number = warp; // among its keeper's strips
        const u32 keeper = divide(number, p.kept_strips);
        is_kept = place.slice == keeper;
        keeper_rank = keeper * team_size(p) + place.member;
        inbox = p.stages * STAGE_BYTES + number * senders * BYTES;
        mailbox = ring.start + inbox + (place.slice - (place.slice > keeper)) * BYTES;
    }

    DEVICE void take(Sums (&sums)[ROW_BLOCKS], const Bias &bias) const
    {
        if (height <= 0 || width <= 0)
            return;
        if (!is_kept)
            return send(sums[0]);
        receive(sums[0]);
        __syncwarp();
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            stage(chunk,
                  round_chunk(op, sums, bias, tile, chunk / PIECE_CHUNKS, chunk % PIECE_CHUNKS));
        __syncwarp();
        D_ALIGNED ? store<uint4>() : store<Element>();
    }

  private:
    static constexpr u32 CHUNKS = TILE_COLS / CHUNK;
    static constexpr u32 BYTES = HOPPER_STRIP * TILE_COLS * sizeof(float);

    // Once rounded, it is laid out as in D. The padding keeps its lines on different banks.
    static constexpr u32 WIDTH = SWAP ? HOPPER_STRIP : TILE_COLS;
    static constexpr u32 HEIGHT = SWAP ? TILE_COLS : HOPPER_STRIP;
    static constexpr u32 LINE_BYTES = WIDTH * sizeof(Element) + 16;

    const gemm_operands &op;
    const Tile tile;
    const Barrier delivered;
    const u32 senders;
    Element *corner;
    int height, width; // from the corner to D's edges
    bool is_kept;
    u32 keeper_rank;
    u32 inbox, mailbox; // the offset of all senders' sums, and the address of this block's

    // Both ends have the sums in the same registers, so they travel in the order of those.
    static DEVICE u32 offset_of(int chunk)
    {
        return (chunk * WARP + threadIdx.x % WARP) * sizeof(float4);
    }

    DEVICE void send(const Sums &sums) const
    {
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            send_to_block(keeper_rank, mailbox + offset_of(chunk), &sums[4 * chunk], delivered);
    }

    DEVICE void receive(Sums &sums) const
    {
        if (elect_one())
            delivered.arrive_expecting(senders * BYTES);
        delivered.wait(0);
        const u8 *from = shared_memory + inbox;
#pragma unroll 1
        for (u32 sender = 0; sender < senders; sender++, from += BYTES) {
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                const float4 part = *reinterpret_cast<const float4 *>(from + offset_of(chunk));
                sums[4 * chunk] += part.x;
                sums[4 * chunk + 1] += part.y;
                sums[4 * chunk + 2] += part.z;
                sums[4 * chunk + 3] += part.w;
            }
        }
    }

    DEVICE void stage(int chunk, uint2 rounded) const
    {
        const u32 lane = threadIdx.x % 16;
        const u32 line = SWAP ? chunk * CHUNK + lane % 8 : lane, unit = SWAP ? lane / 8 : chunk;
        store_matrices<SWAP>(shared_address(shared_memory) + inbox + line * LINE_BYTES + unit * 16,
                             rounded);
    }

    template <typename Unit> DEVICE void store() const
    {
        constexpr u32 ELEMENTS = sizeof(Unit) / sizeof(Element), ACROSS = WIDTH / ELEMENTS;
        constexpr u32 UNITS = ACROSS * HEIGHT, LANES = UNITS < WARP ? UNITS : WARP;
#pragma unroll 8
        for (u32 first = 0; first < UNITS; first += LANES) {
            const u32 i = first + threadIdx.x % LANES;
            const int line = i / ACROSS, col = i % ACROSS * ELEMENTS;
            const u8 *from = shared_memory + inbox + line * LINE_BYTES + col * sizeof(Element);
            store_if(line < height && col < width, corner + line * op.ldd + col,
                     *reinterpret_cast<const Unit *>(from));
        }
    }
};
