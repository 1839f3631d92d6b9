// The schedule of a grouped GEMM. Only the GPU knows how many rows each group has, so each warp
// finds its worker's jobs for itself: it walks through the groups 32 at a time, one to a lane.
#pragma once

#include "gemm/schedule.cuh"

// A group's rows are divided evenly among its jobs, in multiples of `Unit` rows. A kernel whose
// time falls with a job's height gains from a small unit; any other passes its job_m.
template <u32 Unit> class GroupedSchedule
{
  public:
    static constexpr bool READS_MEMORY = true;

    DEVICE GroupedSchedule(const gemm_operands &op, const gemm_schedule &s, u32 worker, u32 workers)
        : op(op), s(s), number(worker), workers(workers)
    {
    }

    // A whole warp calls this.
    DEVICE Job next()
    {
        u32 reached;
#pragma unroll 1
        while (!(reached = __ballot_sync(ALL_LANES, number < jobs_so_far))) {
            if (groups_read >= op.batch)
                return {};
            number -= of_lane(jobs_so_far, WARP - 1);
            read_groups();
        }
        const u32 lane = __ffs(reached) - 1;
        const Job job =
            job_in_group(groups_read - WARP + lane, of_lane(start(), lane), of_lane(end, lane),
                         number - (lane ? of_lane(jobs_so_far, lane - 1) : 0));
        number += workers;
        return job;
    }

  private:
    const gemm_operands &op;
    const gemm_schedule &s;
    u32 number; // of the next job, counted from the first of the 32 groups that the lanes hold
    const u32 workers;
    u32 groups_read = 0, first_m = 0;
    u32 end = 0, jobs_so_far = 0; // of this lane's group, and up to and including it

    DEVICE u32 start() const
    {
        const u32 before = __shfl_up_sync(ALL_LANES, end, 1);
        return threadIdx.x % WARP ? before : first_m;
    }

    // Whatever the caller's ends are, those that result never fall and stay within the rows.
    DEVICE void read_groups()
    {
        const u32 group = groups_read + threadIdx.x % WARP;
        const int given = group < op.batch ? op.group_ends[group] : 0;
        groups_read += WARP;
        first_m = of_lane(end, WARP - 1);
        end = scan(min(max(given, int(first_m)), op.m), larger);
        jobs_so_far = scan(jobs_along_m(end - start()) * jobs_along_n(), sum);
    }

    static DEVICE u32 larger(u32 a, u32 b)
    {
        return max(a, b);
    }
    static DEVICE u32 sum(u32 a, u32 b)
    {
        return a + b;
    }
    static DEVICE u32 of_lane(u32 value, u32 lane)
    {
        return __shfl_sync(ALL_LANES, value, lane);
    }

    // Combines each lane's value with those of all lower lanes.
    template <class Combine> static DEVICE u32 scan(u32 value, Combine combine)
    {
#pragma unroll
        for (u32 distance = 1; distance < WARP; distance *= 2) {
            const u32 lower = __shfl_up_sync(ALL_LANES, value, distance);
            if (threadIdx.x % WARP >= distance)
                value = combine(value, lower);
        }
        return value;
    }

    DEVICE u32 jobs_along_m(u32 rows) const
    {
        return quotient(rows + s.job_m.value - 1, s.job_m);
    }
    DEVICE u32 jobs_along_n() const
    {
        return SWAP ? s.rows : s.cols;
    }

    // Jobs that share a part of B follow one another, in bands along m.
    DEVICE Job job_in_group(u32 group, u32 start, u32 end, u32 index) const
    {
        const u32 down = jobs_along_m(end - start);
        const u32 top = divide(index, s.band_jobs) * s.band_rows.value;
        const u32 band_rows = min(s.band_rows.value, down - top), row = top + index % band_rows;

        // The first jobs along m have one unit more than the others.
        const u32 units = (end - start + Unit - 1) / Unit, each = units / down, more = units % down;
        const u32 m = start + (row * each + min(row, more)) * Unit;
        return {m,          index / band_rows * s.job_n.value,
                {group, 0}, min(end, m + (each + (row < more)) * Unit),
                0,          s.job_steps.value,
                NO_SLOT};
    }
};
