// Which block computes what, and the ring of stages between its producer and its consumers.
#pragma once

#include "gemm/hopper/params.h"
#include "gemm/hopper/ptx.cuh"

extern __shared__ __align__(1024) u8 shared_memory[];

constexpr u32 LEFT_BYTES = TILE_ROWS * HOPPER_LINE_BYTES;
constexpr u32 STAGE_BYTES = (TILE_ROWS + TILE_COLS) * HOPPER_LINE_BYTES;

constexpr u32 CONSUMER_THREADS = CONSUMERS * WARPGROUP;

// Named barriers: one for each consumer, and one between each and the next.
constexpr u32 OWN_BARRIER = 1, TURN_BARRIER = OWN_BARRIER + CONSUMERS;

// Where a tile starts. Rows and columns are wgmma's: with SWAP, a row is a column of D.
struct Tile {
    u32 row, col, batch;
};

DEVICE u32 team_size(const hopper_params &p)
{
    return 1 << (p.rows.log_blocks + p.cols.log_blocks);
}

// A block's place in its cluster. The blocks of a team work on neighbouring tiles and share their
// loads. With split-K, a cluster has one team for each slice of k.
struct Place {
    u32 cluster, cluster_count;
    u32 team_start, member; // the block's rank is their sum
    u32 row, col, slice;
    u32 first_step, steps;

    DEVICE explicit Place(const hopper_params &p)
    {
        u32 rank;
        asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
        asm("mov.u32 %0, %%clusterid.x;" : "=r"(cluster));
        asm("mov.u32 %0, %%nclusterid.x;" : "=r"(cluster_count));
        member = SPLIT_K ? rank & (team_size(p) - 1) : rank;
        team_start = rank - member;
        row = member >> p.cols.log_blocks;
        col = member - (row << p.cols.log_blocks);
        slice = SPLIT_K ? rank >> (p.rows.log_blocks + p.cols.log_blocks) : 0;
        first_step = slice * p.slice_steps + min(slice, p.longer_slices);
        steps = p.slice_steps + (SPLIT_K && slice < p.longer_slices);
    }
};

// Gives the quotient, and leaves the remainder in `n`.
DEVICE u32 divide(u32 &n, hopper_divisor by)
{
    u32 quotient = u64(n) * by.multiplier >> by.shift;
    n -= quotient * by.value;
    return quotient;
}

// Clusters take jobs in turn. Jobs run down a band of rows, then on to the next column, so that
// those in flight share their operands in L2; every other band runs backwards for the same reason.
DEVICE Tile tile_of(const hopper_params &p, const Place &place, u32 job)
{
    u32 batch = divide(job, p.batch_jobs);
    u32 band = divide(job, p.band_jobs), top = band * p.band_rows.value;
    u32 col =
        divide(job, top + p.band_rows.value < p.rows.clusters ? p.band_rows : p.last_band_rows);
    if (band % 2)
        col = p.cols.clusters - 1 - col;
    return {(((top + job) << p.rows.log_blocks) + place.row) * TILE_ROWS,
            ((col << p.cols.log_blocks) + place.col) * TILE_COLS, batch};
}

// A cursor on the ring. A stage is full once its loads have landed, and empty once every consumer
// warp of the team is done with it, since any producer of the team may write to it.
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
    DEVICE Barrier full() const { return {barriers + 16 * stage}; }
    DEVICE Barrier empty() const { return {barriers + 16 * stage + 8}; }

    // Split-K's barriers follow the ring's.
    DEVICE Barrier delivered(u32 warp) const { return {barriers + 16 * stages + 8 * warp}; }

    DEVICE void advance()
    {
        if (++stage == stages) {
            stage = 0;
            lap ^= 1;
        }
    }
};
