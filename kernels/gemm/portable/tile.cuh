// How a block's warps divide its tile, and each step of k.
//
// Beside what operands.cuh lists, the kernel is compiled with:
//
//   TILE_M, TILE_N         the tile. With gating, half of its columns are B's and half are U's
//   WARPS_M, WARPS_N       the grid of warps that divides it
//   SPLIT_K                the number of such grids. Each takes its own part of every step
//   STEP, STAGES           the k of one stage, and how many the ring has
//   A_ALIGNED, B_ALIGNED   the operand's rows start and end on 16 bytes
//   FFMA                   true fp32 rather than tensor cores
//   STREAM_K               0 or 1
//   SWAP                   always 0: for the schedules, rows of jobs run along m
#pragma once

#include "gemm/operands.cuh"
#include "gemm/portable/params.h"

constexpr int THREADS = WARPS_M * WARPS_N * SPLIT_K * WARP;
constexpr int WARP_M = TILE_M / WARPS_M, WARP_N = TILE_N / WARPS_N, WARP_K = STEP / SPLIT_K;

// Columns of D. With gating, a warp has the sums of both B and U for the same columns.
constexpr int OUTPUT_N = TILE_N >> GATED, WARP_OUTPUT_N = WARP_N >> GATED;

constexpr __device__ int smaller(int a, int b)
{
    return a < b ? a : b;
}

constexpr __device__ int larger(int a, int b)
{
    return a > b ? a : b;
}

// The SPLIT_K consecutive warps that work on the same rectangle of D are a team.
struct WarpPlace {
    const int team = threadIdx.x / (SPLIT_K * WARP), member = threadIdx.x / WARP % SPLIT_K;
    const int row = team / WARPS_N * WARP_M, col = team % WARPS_N * WARP_OUTPUT_N; // in the tile

    DEVICE int first_k() const { return member * WARP_K; }
};
