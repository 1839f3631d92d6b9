"""A matrix product that is a template: parameters in its name, block_size_names and `defines`."""

import numpy as np

from kernelselect.kernel_tuner import tune_kernel

SOURCE = """
template <typename T, int Threads, int Work>
__global__ void product(T *c, const T *a, const T *b, int n) {
    __shared__ T left[TILE][Threads], top[Threads][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE, column = blockIdx.x * TILE;
    T sums[Work][Work] = {};
    for (int start = 0; start < n; start += Threads) {
        for (int i = 0; i < TILE; i += Threads) {
            left[i + y][x] = a[(row + i + y) * n + start + x];
            top[y][i + x] = b[(start + y) * n + column + i + x];
        }
        __syncthreads();
        for (int k = 0; k < Threads; k++)
            for (int i = 0; i < Work; i++)
                for (int j = 0; j < Work; j++)
                    sums[i][j] += left[i * Threads + y][k] * top[k][j * Threads + x];
        __syncthreads();
    }
    for (int i = 0; i < Work; i++)
        for (int j = 0; j < Work; j++)
            c[(row + i * Threads + y) * n + column + j * Threads + x] = sums[i][j];
}
"""

n = 3072
a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)

results, env = tune_kernel(
    "product<float, threads, work>",
    SOURCE,
    (n, n),
    [np.zeros_like(a), a, b, np.int32(n)],
    {"threads": [8, 16], "work": [1, 2, 4, 8]},
    block_size_names=["threads", "threads"],
    grid_div_x=["threads", "work"],
    grid_div_y=lambda p: p["threads"] * p["work"],
    defines={"TILE": "(threads * work)"},
    answer=[a @ b, None, None, None],
    atol=1e-2,
)
