// The plain schedule, and what all schedules have in common.
//
// A schedule hands one worker its jobs: next() gives them in turn, and then one with no steps.
// The others are in stream_k.cuh and groups.cuh. A kernel that uses one is compiled with SWAP.
#pragma once

#include "gemm/operands.cuh"

constexpr u32 NO_SLOT = ~0u;

// A rectangle of D, and a range of k.
struct Job {
    u32 m, n;
    BatchIndex batch; // a group is an inner index
    u32 end_m;        // rows from here on are not to be written
    u32 first_step, steps;
    u32 slot; // where its partial sums go, or NO_SLOT if it covers all of k
};

// Jobs run down a band of rows, then on to the next column, so that those in flight share their
// operands in L2. Every other band runs backwards for the same reason.
DEVICE Job job_at(const gemm_operands &op, const gemm_schedule &s, u32 number)
{
    const BatchIndex batch =
        BATCHED ? batch_index(op, divide(number, s.product_jobs)) : BatchIndex{};
    const u32 band = divide(number, s.band_jobs), top = band * s.band_rows.value;
    u32 col = divide(number, top + s.band_rows.value < s.rows ? s.band_rows : s.last_band_rows);
    if (band % 2)
        col = s.cols - 1 - col;
    const u32 row = top + number;
    return {(SWAP ? col : row) * s.job_m.value,
            (SWAP ? row : col) * s.job_n.value,
            batch,
            u32(op.m),
            0,
            s.job_steps.value,
            NO_SLOT};
}

// Workers take whole jobs in turn.
class PlainSchedule
{
  public:
    static constexpr bool READS_MEMORY = false; // if it does, only after the previous kernel

    DEVICE PlainSchedule(const gemm_operands &op, const gemm_schedule &s, u32 worker, u32 workers)
        : op(op), s(s), number(worker), workers(workers)
    {
    }

    DEVICE Job next()
    {
        if (number >= s.whole_jobs)
            return {};
        const Job job = job_at(op, s, number);
        number += workers;
        return job;
    }

  private:
    const gemm_operands &op;
    const gemm_schedule &s;
    u32 number;
    const u32 workers;
};
