// The ring of stages in shared memory, between a block's producer and its consumers.
#pragma once

#include "gemm/hopper/tile.cuh"

extern __shared__ __align__(1024) u8 shared_memory[];

constexpr u32 STAGE_BARRIER_BYTES = 16;

// A cursor on the ring. A stage is full once its loads have landed. It is empty once the consumers
// of all blocks that multicast to one another are done with it, since any of them may fill it.
struct Ring {
    u32 start, barriers, stages;
    u32 stage = 0, lap = 0; // the lap counts modulo 2

    // A whole warp makes it: the shuffle keeps the compiler from reading a slow special register
    // for the address in every step.
    DEVICE explicit Ring(const hopper_params &p)
        : start(__shfl_sync(ALL_LANES, shared_address(shared_memory), 0)),
          barriers(start + p.barrier_offset), stages(p.stages)
    {
    }

    DEVICE u32 data() const { return start + stage * STAGE_BYTES; }
    DEVICE Barrier full() const { return {barriers + STAGE_BARRIER_BYTES * stage}; }
    DEVICE Barrier empty() const { return {barriers + STAGE_BARRIER_BYTES * stage + 8}; }

    DEVICE void wait_until_full() const { full().wait(lap); }
    DEVICE void wait_until_empty() const { empty().wait(lap ^ 1); }

    // Split-K's barriers follow the ring's.
    DEVICE Barrier delivered(u32 warp) const
    {
        return {barriers + STAGE_BARRIER_BYTES * stages + 8 * warp};
    }

    DEVICE void advance()
    {
        if (++stage == stages) {
            stage = 0;
            lap ^= 1;
        }
    }
};
