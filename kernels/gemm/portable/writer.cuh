// From the warps' sums to D, or to a slot of stream-K.
//
// The sums pass through shared memory, a strip of rows at a time. A team's threads then add up its
// members' strips in a fixed order, each taking a run of neighbouring columns, so that a warp
// writes whole lines.
#pragma once

#include "gemm/portable/main_loop.cuh"
#include "gemm/stream_k.cuh"

using Strip = float[PORTABLE_STRIP_ROWS][WARP_N + PORTABLE_STRIP_PADDING];

template <class T, int Length> struct alignas(Length * sizeof(T)) Run {
    T at[Length];
};

constexpr __device__ int power_of_two_from(int least)
{
    return least > 1 ? 2 * power_of_two_from((least + 1) / 2) : 1;
}

// How a team's threads cover a strip with runs of that length. Some may lie past its right edge.
template <int Length> struct Cover {
    static constexpr int ACROSS = smaller(power_of_two_from(WARP_OUTPUT_N / Length), WARP);
    static constexpr int DOWN = SPLIT_K * WARP / ACROSS;

    static DEVICE int first_col() { return threadIdx.x % ACROSS * Length; }
    static DEVICE int first_row() { return threadIdx.x / ACROSS % DOWN; }

    static DEVICE Run<float, Length> sums_at(const Strip *team, int row, int col)
    {
        auto sums = reinterpret_cast<const Run<float, Length> &>(team[0][row][col]);
#pragma unroll
        for (int member = 1; member < SPLIT_K; member++) {
            const auto more = reinterpret_cast<const Run<float, Length> &>(team[member][row][col]);
#pragma unroll
            for (int i = 0; i < Length; i++)
                sums.at[i] += more.at[i];
        }
        return sums;
    }
};

// The strip's corner is at `m` and `n` of D.
DEVICE void finish_strip(const Epilogue &epilogue, const Strip *team, u32 m, u32 n)
{
    constexpr int RUN = D_ALIGNED ? 4 : 1;
    using C = Cover<RUN>;
    // The rows whose C a thread asks for at once: no load may pass a store.
    constexpr int GROUP = smaller(larger(PORTABLE_STRIP_ROWS / C::DOWN, 1), 4);

#pragma unroll 1
    for (int x = C::first_col(); x < WARP_OUTPUT_N; x += C::ACROSS * RUN) {
        Terms columns[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            columns[i] = epilogue.load_column(n + x + i);

#pragma unroll 1
        for (int top = C::first_row(); top < PORTABLE_STRIP_ROWS; top += GROUP * C::DOWN) {
            Run<Output, RUN> runs[GROUP];
#pragma unroll
            for (int g = 0; g < GROUP; g++) {
                const int y = top + g * C::DOWN;
                const auto sums = C::sums_at(team, y, x);
                const auto up_sums = GATED ? C::sums_at(team, y, WARP_OUTPUT_N + x) : sums;
                const Terms row = epilogue.load_row(m + y);
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    runs[g].at[i] = OutputNumber::narrow(
                        epilogue.finish(sums.at[i], up_sums.at[i], row, columns[i],
                                        epilogue.load_c(m + y, n + x + i)));
            }
#pragma unroll
            for (int g = 0; g < GROUP; g++) {
                const u32 row = m + top + g * C::DOWN;
                if (epilogue.contains(row, n + x))
                    *reinterpret_cast<Run<Output, RUN> *>(epilogue.address_in_d(row, n + x)) =
                        runs[g];
            }
        }
    }
}

// The strip's corner is at `row` and `col` of the job.
DEVICE void store_partial_sums(const gemm_schedule &s, const Job &job, const Strip *team, int row,
                               int col)
{
    using C = Cover<GEMM_ADDING_RUN>;
    static_assert(C::ACROSS * GEMM_ADDING_RUN >= WARP_OUTPUT_N);
    const int rows = min(PORTABLE_STRIP_ROWS, int(job.end_m - job.m) - row), x = C::first_col();
    if (x >= WARP_OUTPUT_N)
        return;
#pragma unroll 2
    for (int y = C::first_row(); y < rows; y += C::DOWN)
        *reinterpret_cast<Run<float, GEMM_ADDING_RUN> *>(
            address_in_slot(s, job.slot, row + y, col + x)) = C::sums_at(team, y, x);
}

DEVICE void sync_team()
{
    SPLIT_K > 1 ? __syncthreads() : __syncwarp();
}

// `strips` has one for each warp.
DEVICE void write_tile(const portable_params &p, const Job &job, const WarpPlace &at,
                       const Product &product, Strip *strips)
{
    Strip *team = strips + at.team * SPLIT_K;
    const Epilogue epilogue(p.op, job.batch, job.end_m);
#pragma unroll
    for (int i = 0; i < WARP_M / PORTABLE_STRIP_ROWS; i++) {
        const int row = at.row + i * PORTABLE_STRIP_ROWS;
        if (i > 0)
            sync_team();
        product.write_strip(team[at.member], i);
        sync_team();
        if (STREAM_K && job.slot != NO_SLOT)
            store_partial_sums(p.schedule, job, team, row, at.col);
        else
            finish_strip(epilogue, team, job.m + row, job.n + at.col);
    }
}
