// Split-K: the blocks that hold the slices of one tile add them up through shared memory.
//
// A warp's 16 rows of the tile are a strip, and one block of the cluster keeps each strip. In the
// other blocks the warp writes its sums to the keeper's shared memory, its inbox, and is done. The
// keeper's warp adds them to its own in a fixed order, so every launch gives the same bits.
#pragma once

#include "gemm/hopper/float_writer.cuh"
#include "gemm/hopper/ring.cuh"
#include "gemm/hopper/schedule.cuh"

class Strip
{
  public:
    // Make it before the main loop, so that its addresses are ready by the end.
    DEVICE Strip(const hopper_params &p, const Place &place, Ring ring, Finisher &finisher,
                 u32 warp)
        : op(p.op), finisher(finisher), delivered(ring.delivered(warp)), senders(p.split - 1)
    {
        const Tile strip = finisher.tile.moved(warp % WARPGROUP_WARPS * HOPPER_STRIP, 0);
        // The shuffle keeps the compiler from putting this off until the end.
        corner = reinterpret_cast<Output *>(
            __shfl_sync(ALL_LANES, u64(finisher.epilogue.address_in_d(strip.m(), strip.n())), 0));
        height = op.m - strip.m();
        width = op.n - strip.n();

        u32 number = warp; // among its keeper's strips
        const u32 keeper = divide(number, p.kept_strips);
        is_kept = place.slice == keeper;
        keeper_rank = keeper * team_size(p) + place.member;
        inbox = p.stages * STAGE_BYTES + number * senders * BYTES;
        mailbox = ring.start + inbox + (place.slice - (place.slice > keeper)) * BYTES;
    }

    DEVICE void take(ConsumerSums &sums) const
    {
        if (height <= 0 || width <= 0)
            return;
        if (!is_kept)
            return send(sums[0]);
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++)
            finisher.c.load_ahead_of(piece);
        receive(sums[0]);
        __syncwarp();
#if OUT_DTYPE == DTYPE_F32
        finish_and_store(op, finisher, sums);
#else
#pragma unroll
        for (int chunk = 0; chunk < OUTPUT_CHUNKS; chunk++)
            stage(chunk, finisher.round(sums, 0, chunk));
        __syncwarp();
        D_ALIGNED ? store<uint4>() : store<Output>();
#endif
    }

  private:
    static constexpr u32 CHUNKS = TILE_COLS / CHUNK;
    static constexpr u32 BYTES = HOPPER_STRIP * TILE_COLS * sizeof(float);

    // Once rounded, it is laid out as in D. The padding keeps its lines on different banks.
    static constexpr u32 WIDTH = SWAP ? HOPPER_STRIP : OUTPUT_COLS;
    static constexpr u32 HEIGHT = SWAP ? OUTPUT_COLS : HOPPER_STRIP;
    static constexpr u32 LINE_BYTES = WIDTH * sizeof(Output) + 16;

    const gemm_operands &op;
    Finisher &finisher;
    const Barrier delivered;
    const u32 senders;
    Output *corner;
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
        constexpr u32 ELEMENTS = sizeof(Unit) / sizeof(Output), ACROSS = WIDTH / ELEMENTS;
        constexpr u32 UNITS = ACROSS * HEIGHT;
#pragma unroll 8
        for (u32 first = 0; first < UNITS; first += WARP) {
            const u32 i = first + threadIdx.x % WARP;
            const int line = i % UNITS / ACROSS, col = i % ACROSS * ELEMENTS;
            const u8 *from = shared_memory + inbox + line * LINE_BYTES + col * sizeof(Output);
            store_if(i < UNITS && line < height && col < width, corner + line * op.d.ld + col,
                     *reinterpret_cast<const Unit *>(from));
        }
    }
};
