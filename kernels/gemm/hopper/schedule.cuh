// Which block computes what: its place in its cluster, and the schedule that gives it its jobs.
#pragma once

#include "gemm/hopper/tile.cuh"
#include "gemm/schedule.cuh"

// A team is the blocks of a cluster that work on neighbouring tiles and multicast their operands to
// one another. With split-K, a cluster has one team for each slice of k.
DEVICE u32 team_size(const hopper_params &p)
{
    return 1 << (p.rows.log_blocks + p.cols.log_blocks);
}

struct Place {
    u32 cluster, cluster_count;
    u32 team_start, member; // the block's rank in its cluster is their sum
    u32 row, col, slice;

    DEVICE explicit Place(const hopper_params &p)
    {
        // PTX has registers for these, but they are slow: it works them out in floating point.
        u32 rank = blockIdx.x;
        cluster = divide(rank, p.cluster_size);
        cluster_count = quotient(gridDim.x, p.cluster_size);
        member = SPLIT_K ? rank & (team_size(p) - 1) : rank;
        team_start = rank - member;
        row = member >> p.cols.log_blocks;
        col = member - (row << p.cols.log_blocks);
        slice = SPLIT_K ? rank >> (p.rows.log_blocks + p.cols.log_blocks) : 0;
    }

    // This block's part of its cluster's job.
    DEVICE Tile tile_of(const Job &job) const
    {
        const Tile first = {SWAP ? job.n : job.m, SWAP ? job.m : job.n, job.batch, job.end_m};
        return first.moved(row * TILE_ROWS, col * OUTPUT_COLS);
    }
};

#if SPLIT_K

// A cluster has one job, and each of its teams takes a slice of k.
class Schedule
{
  public:
    static constexpr bool READS_MEMORY = false;

    DEVICE Schedule(const hopper_params &p, const Place &place)
        : job(job_at(p.op, p.schedule, place.cluster))
    {
        job.first_step = place.slice * p.slice_steps + min(place.slice, p.longer_slices);
        job.steps = p.slice_steps + (place.slice < p.longer_slices);
    }

    DEVICE Job next()
    {
        const Job given = job;
        job.steps = 0;
        return given;
    }

  private:
    Job job;
};

#else

#if STREAM_K
#include "gemm/stream_k.cuh"
using ClusterSchedule = StreamKSchedule;
#elif GROUPED
#include "gemm/groups.cuh"
using ClusterSchedule = GroupedSchedule<ROW_UNIT>;
#else
using ClusterSchedule = PlainSchedule;
#endif

struct Schedule : ClusterSchedule {
    DEVICE Schedule(const hopper_params &p, const Place &place)
        : ClusterSchedule(p.op, p.schedule, place.cluster, place.cluster_count)
    {
    }
};

#endif

// A warp's cursor on its block's jobs. The first is worked out while the previous kernel still
// runs, unless that needs memory which the previous kernel may write.
class Jobs
{
  public:
    Job current;

    DEVICE Jobs(const hopper_params &p, const Place &place) : schedule(p, place)
    {
        if (!Schedule::READS_MEMORY)
            advance();
    }

    DEVICE void start_after_previous_kernel()
    {
        wait_for_previous_kernel();
        if (Schedule::READS_MEMORY)
            advance();
    }

    DEVICE bool any_left() const { return current.steps > 0; }
    DEVICE void advance() { current = schedule.next(); }

  private:
    Schedule schedule;
};
