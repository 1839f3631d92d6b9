// How a block's threads divide the matrix.
//
// The thin operand is a few *vectors* of length k, and the other one is the *matrix*. A *line* of
// the matrix is the k elements that go into one output: a row of A, or a column of B.
//
// Beside what operands.cuh lists, the kernel is compiled with:
//
//   VECTORS          their number, rounded up
//   THIN_M           they are the rows of A, rather than the columns of B
//   GRAIN            the elements of the matrix in one load: 16 bytes if it is aligned, or else 1
//   WIDTH, WARPS     a block's lines, and its warps
//   BLOCKS_PER_SM    those that the host counts on, which limits the registers
//   LINES, DEPTH     a thread's patch of the matrix in one step: lines, and elements of each
//   STREAM_K         0 or 1
//   SWAP             always 0: for the schedules, rows of jobs run along m
#pragma once

#include "gemm/operands.cuh"
#include "gemm/vector/params.h"

constexpr bool MATRIX_K_CONTIGUOUS = THIN_M ? B_TRANSPOSED : !A_TRANSPOSED;
constexpr bool VECTORS_K_CONTIGUOUS = THIN_M ? !A_TRANSPOSED : B_TRANSPOSED;

// The threads stand in a grid, across the lines and along k.
constexpr int THREADS = WARPS * WARP;
constexpr int ACROSS = WIDTH / LINES, ALONG = THREADS / ACROSS;
constexpr int STEP = ALONG * DEPTH;

// Loads and neighbouring threads both run the way that the matrix lies in memory.
constexpr int LINE_GRAIN = MATRIX_K_CONTIGUOUS ? 1 : GRAIN, K_GRAIN = GRAIN / LINE_GRAIN;
constexpr int ACROSS_STRIDE = MATRIX_K_CONTIGUOUS ? ALONG : 1; // in threadIdx.x
constexpr int ALONG_STRIDE = MATRIX_K_CONTIGUOUS ? 1 : ACROSS;

DEVICE u32 place_across()
{
    return threadIdx.x / ACROSS_STRIDE % ACROSS;
}

DEVICE u32 place_along()
{
    return threadIdx.x / ALONG_STRIDE % ALONG;
}

// Which of the block's lines is line `i` of the patch at that place. Patches are interleaved, one
// load at a time, so that loads coalesce.
constexpr __device__ u32 line_of(u32 across, u32 i)
{
    return (i / LINE_GRAIN * ACROSS + across) * LINE_GRAIN + i % LINE_GRAIN;
}

// The same for k, within a step.
constexpr __device__ u32 k_of(u32 along, u32 i)
{
    return (i / K_GRAIN * ALONG + along) * K_GRAIN + i % K_GRAIN;
}

// What a thread has added up so far.
using Sums = float[VECTORS * LINES];
