// The product of a matrix and a few vectors, for every GPU from sm_80 on: m or n is at most 8.
//
// Such a product is bound by reading the matrix, so it uses no tensor cores and no TMA, and takes
// any alignment. A block has a few lines of the matrix, and its threads share their k. They add up
// their sums in a fixed order at the end. layout.cuh lists what is fixed at compile time.
#include "gemm/vector/main_loop.cuh"

#include "gemm/stream_k.cuh"

// The threads with the same lines: so many in one warp, in so many warps.
constexpr int LANES_ALONG = ALONG_STRIDE >= WARP          ? 1
                            : ALONG * ALONG_STRIDE < WARP ? ALONG
                                                          : WARP / ALONG_STRIDE;
constexpr int PARTS = ALONG / LANES_ALONG;
using Part = float[VECTORS][WIDTH + VECTOR_SUMS_PADDING];

// Adds the first Count sums across the lanes that have the same lines, and stores them. In each
// exchange a lane keeps one half of its sums and hands over the other, which takes far fewer
// shuffles than adding all of them everywhere. The lane's sums are those from `first` on.
template <int Count, int Lanes> DEVICE void add_across_lanes(Sums &sums, u32 first, Part &part)
{
    constexpr u32 DISTANCE = Lanes / 2 * ALONG_STRIDE;
    if constexpr (Lanes == 1) {
#pragma unroll
        for (int i = 0; i < Count; i++)
            part[(first + i) / LINES][line_of(place_across(), (first + i) % LINES)] = sums[i];
    } else if constexpr (Count % 2 == 0) {
        const bool keeps_upper = threadIdx.x & DISTANCE;
#pragma unroll
        for (int i = 0; i < Count / 2; i++) {
            const float lower = sums[i], upper = sums[Count / 2 + i];
            sums[i] = (keeps_upper ? upper : lower) +
                      __shfl_xor_sync(ALL_LANES, keeps_upper ? lower : upper, DISTANCE);
        }
        add_across_lanes<Count / 2, Lanes / 2>(sums, first + keeps_upper * (Count / 2), part);
    } else {
#pragma unroll
        for (u32 distance = DISTANCE; distance >= ALONG_STRIDE; distance /= 2)
#pragma unroll
            for (int i = 0; i < Count; i++)
                sums[i] += __shfl_xor_sync(ALL_LANES, sums[i], distance);
        if (place_along() % Lanes == 0)
            add_across_lanes<Count, 1>(sums, first, part);
    }
}

// Neighbouring threads take neighbouring elements of D.
DEVICE void write_outputs(const vector_params &p, const Job &job, const Part *parts)
{
    const Epilogue epilogue(p.op, job.batch, job.end_m);
#pragma unroll 1
    for (u32 i = threadIdx.x; i < VECTORS * WIDTH; i += THREADS) {
        constexpr u32 COLS = THIN_M ? WIDTH : VECTORS;
        const u32 row = i / COLS, col = i % COLS, m = job.m + row, n = job.n + col;
        if (!epilogue.contains(m, n))
            continue;
        float sum = 0;
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            sum += THIN_M ? parts[part][row][col] : parts[part][col][row];
        if (STREAM_K && job.slot != NO_SLOT)
            *address_in_slot(p.schedule, job.slot, row, col) = sum;
        else
            *epilogue.address_in_d(m, n) = OutputNumber::narrow(epilogue.finish(
                sum, 0, epilogue.load_row(m), epilogue.load_column(n), epilogue.load_c(m, n)));
    }
}

DEVICE void do_job(const vector_params &p, const Job &job)
{
    // Two stages, and after the loop over k, the parts.
    extern __shared__ float4 memory[];
    Part *parts = reinterpret_cast<Part *>(memory);

    Sums sums = {};
    multiply(p.op, job, sums, reinterpret_cast<Stage *>(memory));
    let_next_kernel_start();
    __syncthreads();
    add_across_lanes<VECTORS * LINES, LANES_ALONG>(sums, 0, parts[place_along() / LANES_ALONG]);
    __syncthreads();
    write_outputs(p, job, parts);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    gemm(const __grid_constant__ vector_params p)
{
#if STREAM_K
    StreamKSchedule schedule(p.op, p.schedule, blockIdx.x, gridDim.x);
#pragma unroll 1
    for (Job job = schedule.next(); job.steps > 0; job = schedule.next()) {
        do_job(p, job);
        __syncthreads(); // the next job's stages overwrite the parts
    }
#else
    do_job(p, job_at(p.op, p.schedule, blockIdx.x));
#endif
}

#if STREAM_K
extern "C" __global__ void __launch_bounds__(GEMM_ADDING_THREADS)
    add_partials(const __grid_constant__ vector_params p)
{
    add_partial_sums(p.op, p.schedule);
}
#endif
