// The GEMM for every GPU from sm_80 on, and for every type but FP8. tile.cuh lists what is fixed at
// compile time.
//
// Unless k is split, each sum takes k in ascending order, so its bits do not depend on the tile.
#include "gemm/portable/writer.cuh"

#if GROUPED
#include "gemm/groups.cuh"
using Schedule = GroupedSchedule<TILE_M>;
#elif STREAM_K
using Schedule = StreamKSchedule;

extern "C" __global__ void __launch_bounds__(GEMM_ADDING_THREADS)
    add_partials(const __grid_constant__ portable_params p)
{
    add_partial_sums(p.op, p.schedule);
}
#endif

DEVICE void do_job(const portable_params &p, const Job &job)
{
    // The ring, and once that is drained, a strip for each warp.
    extern __shared__ __align__(128) Strip strips[];

    const WarpPlace place;
    Ring ring(p.op, job, shared_address(strips));
    Product product(place);

    wait_for_previous_kernel();
    multiply(p.op, job, ring, product);
    let_next_kernel_start();
    write_tile(p, job, place, product, strips);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    gemm(const __grid_constant__ portable_params p)
{
#if GROUPED || STREAM_K
    Schedule schedule(p.op, p.schedule, blockIdx.x, gridDim.x);
    if (Schedule::READS_MEMORY)
        wait_for_previous_kernel();
#pragma unroll 1
    for (Job job = schedule.next(); job.steps > 0; job = schedule.next()) {
        do_job(p, job);
        __syncthreads(); // the next job's copies overwrite the strips
    }
#else
    do_job(p, job_at(p.op, p.schedule, blockIdx.x));
#endif
}
