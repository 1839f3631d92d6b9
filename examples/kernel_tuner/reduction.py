"""A sum in two passes: a problem size that is a parameter, grid_size_x, and a check of its own."""

from typing import Any

import numpy as np

from kernelselect.kernel_tuner import run_kernel, tune_kernel

SOURCE = """
__device__ void store_block_sum(double *sums, double sum) {
    __shared__ double partial[block_size_x];
    partial[threadIdx.x] = sum;
    for (int half = block_size_x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

__global__ void powers(double *sums, const float *x, double power, int n) {
    double sum = 0;
    for (int i = blockIdx.x * block_size_x + threadIdx.x; i < n; i += grid_size_x * block_size_x)
        sum += pow((double)x[i], power);
    store_block_sum(sums, sum);
}

__global__ void total(double *sums, const double *parts, int n) {
    double sum = 0;
    for (int i = threadIdx.x; i < n; i += block_size_x)
        sum += parts[i];
    store_block_sum(sums, sum);
}
"""

n, block_counts = 1 << 26, [132, 1056, 4224]
x = np.random.default_rng(0).random(n, np.float32)
right = np.array([(x**1.5).sum(dtype=np.float64)])
first_arguments = [np.zeros(max(block_counts)), x, np.float64(1.5), np.int32(n)]


def adds_up(answer: list[Any], outputs: list[Any], atol: float) -> bool:
    return bool(abs(outputs[0].sum() - answer[0][0]) <= atol)


results, env = tune_kernel(
    "powers",
    SOURCE,
    "blocks",
    first_arguments,
    {"block_size_x": [128, 256, 512], "blocks": block_counts},
    grid_div_x=[],
    answer=[right, None, None, None],
    verify=adds_up,
    atol=1e-6 * right[0],
)

best = {name: env["best_config"][name] for name in ("block_size_x", "blocks")}
parts = run_kernel("powers", SOURCE, "blocks", first_arguments, best, grid_div_x=[])[0]
tune_kernel(
    "total",
    SOURCE,
    lambda _: 1,
    [np.zeros(1), parts, np.int32(best["blocks"])],
    {"block_size_x": [64, 256, 1024]},
    answer=[right, None, None],
)
