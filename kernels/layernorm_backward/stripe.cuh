// Sums down a stripe of columns, by a whole block and in a fixed order.
#pragma once

#include "layernorm/team.cuh"

DEVICE u32 thread_in_block()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

DEVICE u32 threads_in_block()
{
    return blockDim.x * blockDim.y;
}

// `Lanes` neighbouring threads span the stripe, and the block covers depth() rows of it at a time.
template <int Lanes> struct Stripe {
    static DEVICE u32 lane() { return thread_in_block() % Lanes; }
    static DEVICE u32 first_row() { return thread_in_block() / Lanes; }
    static DEVICE u32 depth() { return threads_in_block() / Lanes; }

    // Adds up values[i] over all threads of the same lane(), and calls take(lane, i, total) once
    // for each.
    template <int Count, class Take> static DEVICE void sum(const float (&values)[Count], Take take)
    {
        __shared__ float of_warps[MAX_WARPS][Lanes * Count];
        sum_in_warp<WARP / 2>(values, of_warps[thread_in_block() / WARP] + lane() * Count);
        __syncthreads();
        for (u32 place = thread_in_block(); place < Lanes * Count; place += threads_in_block()) {
            float total = 0.0f;
#pragma unroll
            for (int warp = 0; warp < MAX_WARPS; warp++)
                total += warp < threads_in_block() / WARP ? of_warps[warp][place] : 0.0f;
            take(place / Count, place % Count, total);
        }
    }

  private:
    // At each step two threads swap halves of their values, and each adds up only the half that it
    // keeps. That takes Count shuffles in all, rather than Count for each step.
    template <int Apart, int Count>
    static DEVICE void sum_in_warp(const float (&values)[Count], float *totals)
    {
        const bool upper = thread_in_block() & Apart;
        if constexpr (Apart < Lanes) {
#pragma unroll
            for (int i = 0; i < Count; i++)
                if (totals)
                    totals[i] = values[i];
        } else if constexpr (Count == 1) {
            const float both[] = {values[0] + __shfl_xor_sync(ALL_LANES, values[0], Apart)};
            sum_in_warp<Apart / 2>(both, upper ? nullptr : totals);
        } else {
            constexpr int HALF = Count / 2;
            float kept[HALF];
#pragma unroll
            for (int i = 0; i < HALF; i++) {
                const float low = values[i], high = values[HALF + i];
                kept[i] =
                    (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, Apart);
            }
            sum_in_warp<Apart / 2>(kept, upper ? totals + HALF : totals);
        }
    }
};
