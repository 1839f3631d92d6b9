// TMA only reads lines that start on 16 bytes. Operands whose lines do not are first
// copied to the workspace, which takes far less time than multiplying them.
#pragma once

#include "gemm/hopper/tile.cuh"

// A warp copies a run of 256 elements at a time; blockIdx.y says which operand.
extern "C" __global__ void __launch_bounds__(HOPPER_REALIGN_THREADS)
    realign(const __grid_constant__ hopper_params p)
{
    constexpr u32 PER_LANE = 8, RUN = PER_LANE * WARP, WARPS = HOPPER_REALIGN_THREADS / WARP;
    const hopper_copy &copy = p.copies[blockIdx.y];
    const u32 pitch = (copy.width + STEP - 1) / STEP * STEP;
    const u32 runs_per_line = (copy.width + RUN - 1) / RUN;
    const u32 runs = runs_per_line * copy.lines * copy.inner_batch * copy.outer_batch;
    wait_for_previous_kernel();
    let_next_kernel_start();

    for (u32 run = blockIdx.x * WARPS + threadIdx.x / WARP; run < runs; run += gridDim.x * WARPS) {
        u32 line = run / runs_per_line, batch = line / copy.lines;
        u32 start = (run - line * runs_per_line) * RUN + threadIdx.x % WARP * PER_LANE;
        const u16 *from = static_cast<const u16 *>(copy.from.data) +
                          batch % copy.inner_batch * copy.from.batch.inner +
                          batch / copy.inner_batch * copy.from.batch.outer +
                          (line - batch * copy.lines) * copy.from.ld + start;
        alignas(16) u16 elements[PER_LANE];
#pragma unroll
        for (u32 i = 0; i < PER_LANE; i++)
            elements[i] = start + i < copy.width ? from[i] : 0;
        if (start < pitch)
            *reinterpret_cast<uint4 *>(static_cast<u16 *>(copy.to) + u64(line) * pitch + start) =
                *reinterpret_cast<const uint4 *>(elements);
    }
}
