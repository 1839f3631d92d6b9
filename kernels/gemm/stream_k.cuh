// Stream-K: the jobs of the last, partial wave are divided along k, so that no worker idles.
//
// The steps of those jobs are laid end to end, and each sharer takes an equal stretch, which
// touches one job or two. It writes its fp32 sums for each to a slot of the workspace. A second
// kernel adds a job's slots in a fixed order. No block waits for another, and no state outlives a
// launch, so this is safe whichever blocks are resident, and under graph replay.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/schedule.cuh"

// From one stretch of work to the next, the sharer or the job goes up, so no two sums are equal.
DEVICE u32 slot_of(u32 sharer, u32 shared_job)
{
    return sharer + shared_job;
}

// A slot is laid out like its job's rectangle of D, with rows of job_n floats.
DEVICE float *address_in_slot(const gemm_schedule &s, u32 slot, u32 row, u32 col)
{
    return s.partial_sums + (slot * s.slot_floats + row * s.job_n.value + col);
}

class StreamKSchedule
{
  public:
    static constexpr bool READS_MEMORY = false;

    DEVICE StreamKSchedule(const gemm_operands &op, const gemm_schedule &s, u32 worker, u32 workers)
        : op(op), s(s), whole_jobs(op, s, worker, workers), worker(worker),
          position(start_of(worker))
    {
    }

    DEVICE Job next()
    {
        Job job = whole_jobs.next();
        if (job.steps > 0)
            return job;
        u32 first_step = position;
        const u32 shared_job = divide(first_step, s.job_steps);
        job = job_at(op, s, s.whole_jobs + shared_job);
        job.first_step = first_step;
        job.steps = min(job.steps - first_step, start_of(worker + 1) - position);
        job.slot = slot_of(worker, shared_job);
        position += job.steps;
        return job;
    }

  private:
    const gemm_operands &op;
    const gemm_schedule &s;
    PlainSchedule whole_jobs;
    const u32 worker;
    u32 position; // among the shared steps

    DEVICE u32 start_of(u32 sharer) const
    {
        return quotient(min(sharer, s.sharers.value) * s.shared_steps.value, s.sharers);
    }
};

// The sharer whose stretch has that step.
DEVICE u32 sharer_of(const gemm_schedule &s, u32 step)
{
    return quotient((step + 1) * s.sharers.value - 1, s.shared_steps);
}

template <class T> struct alignas(GEMM_ADDING_RUN * sizeof(T)) AddingRun {
    T at[GEMM_ADDING_RUN];
};

// Adds every `stride`th slot from `first` to `last`, with several loads in flight.
DEVICE AddingRun<float> add_slots(const gemm_schedule &s, u32 first, u32 last, u32 stride, u32 row,
                                  u32 col)
{
    constexpr int IN_FLIGHT = 4;
    AddingRun<float> sums = {};
#pragma unroll 1
    for (u32 slot = first; slot <= last;) {
        AddingRun<float> parts[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++, slot += stride)
            if (slot <= last)
                parts[i] =
                    *reinterpret_cast<AddingRun<float> *>(address_in_slot(s, slot, row, col));
#pragma unroll
        for (int i = 0; i < IN_FLIGHT * GEMM_ADDING_RUN; i++)
            sums.at[i % GEMM_ADDING_RUN] += parts[i / GEMM_ADDING_RUN].at[i % GEMM_ADDING_RUN];
    }
    return sums;
}

DEVICE void finish_run(const Epilogue &epilogue, u32 m, u32 n, const AddingRun<float> &sums)
{
    const Terms row = epilogue.load_row(m);
    AddingRun<Output> run;
#pragma unroll
    for (int i = 0; i < GEMM_ADDING_RUN; i++)
        run.at[i] = OutputNumber::narrow(epilogue.finish(
            sums.at[i], 0.0f, row, epilogue.load_column(n + i), epilogue.load_c(m, n + i)));

    Output *to = epilogue.address_in_d(m, n);
    if (D_ALIGNED)
        *reinterpret_cast<AddingRun<Output> *>(to) = run;
#pragma unroll
    for (int i = 0; !D_ALIGNED && i < GEMM_ADDING_RUN; i++)
        if (epilogue.contains(m, n + i))
            to[i] = run.at[i];
}

// The second kernel. blockIdx.y is the shared job. Where a job has many slots, several lanes of a
// warp add some of them each, and then exchange their sums.
DEVICE void add_partial_sums(const gemm_operands &op, const gemm_schedule &s)
{
    const u32 adders = 1 << s.log_adders, runs_in_warp = WARP >> s.log_adders;
    const u32 warp = (blockIdx.x * GEMM_ADDING_THREADS + threadIdx.x) / WARP;
    const u32 lane = threadIdx.x % WARP, adder = lane * adders / WARP;
    u32 col = (warp * runs_in_warp + (lane & (runs_in_warp - 1))) * GEMM_ADDING_RUN;
    const u32 row = divide(col, s.job_n);

    const u32 shared_job = blockIdx.y, first_step = shared_job * s.job_steps.value;
    const u32 first = slot_of(sharer_of(s, first_step), shared_job);
    const u32 last = slot_of(sharer_of(s, first_step + s.job_steps.value - 1), shared_job);
    const Job job = job_at(op, s, s.whole_jobs + shared_job);
    wait_for_previous_kernel();
    let_next_kernel_start();

    const Epilogue epilogue(op, job.batch, min(job.end_m, job.m + s.job_m.value));
    const bool inside = epilogue.contains(job.m + row, job.n + col);
    AddingRun<float> sums = {};
    if (inside)
        sums = add_slots(s, first + adder, last, adders, row, col);
#pragma unroll 1
    for (u32 distance = runs_in_warp; distance < WARP; distance *= 2)
#pragma unroll
        for (float &sum : sums.at)
            sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    if (inside && adder == 0)
        finish_run(epilogue, job.m + row, job.n + col, sums);
}
