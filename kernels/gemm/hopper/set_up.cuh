// What a block does before its first load. A lone warp takes about seven cycles an instruction, so
// this would take half a microsecond if every warp did all of it. Instead the consumers initialize
// the ring's barriers while the producers work out their first job, and only then their own.
#pragma once

#include "gemm/hopper/ring.cuh"
#include "gemm/hopper/schedule.cuh"

constexpr u32 PRODUCERS = 2;

DEVICE void prefetch_maps(const hopper_params &p)
{
    prefetch_map(&p.left);
    prefetch_map(&p.right);
    if (GATED)
        prefetch_map(&p.up);
    if (D_ALIGNED && !SPLIT_K && OUT_DTYPE != DTYPE_F32)
        prefetch_map(OUTPUT_COLS < HOPPER_PIECE ? &p.d_tail : &p.d);
}

// One warp initializes barriers one after another, so each consumer warp takes a share.
DEVICE void initialize_barriers(const hopper_params &p, Ring ring, u32 warp)
{
#pragma unroll 1
    for (ring.stage = warp; ring.stage < p.stages; ring.stage += CONSUMER_WARPS) {
        ring.full().init(SCALING == BLOCK_SCALES ? PRODUCERS + WARP : PRODUCERS);
        ring.empty().init(team_size(p) * CONSUMER_WARPS);
    }
    if (SPLIT_K)
        ring.delivered(warp).init(1);
    Barrier::publish_inits();
}

// Holds each warp back until the barriers of its whole cluster are initialized. Every thread makes
// one, a consumer once its share is done, and calls wait() before it uses the ring.
template <bool IsConsumer> class StartingGate
{
  public:
    DEVICE explicit StartingGate(const hopper_params &p)
        : in_cluster(SPLIT_K || p.cluster_size.value > 1)
    {
        if (in_cluster)
            arrive_in_cluster();
        else if (IsConsumer)
            arrive_at<CONSUMERS + 1>(BLOCK_BARRIER);
    }

    DEVICE void wait() const
    {
        if (in_cluster)
            wait_for_cluster();
        else if (IsConsumer)
            sync_on<CONSUMERS>(CONSUMERS_BARRIER);
        else
            sync_on<CONSUMERS + 1>(BLOCK_BARRIER);
    }

  private:
    const bool in_cluster;
};
