"""A step of edge-preserving diffusion: grid divisors, a lambda as a restriction, and a metric."""

import numpy as np

from kernelselect.kernel_tuner import tune_kernel

SOURCE = """
__device__ double flow(double from, double to) {
    return (from - to) * exp(-(from - to) * (from - to));
}

__global__ void diffuse(double *next, const double *u, int width, int height) {
    int x = blockIdx.x * block_size_x + threadIdx.x + 1;
    int top = (blockIdx.y * block_size_y + threadIdx.y) * rows + 1;
    #pragma unroll loop_unroll_factor_rows
    for (int y = top; y < top + rows; y++) {
        if (x < width - 1 && y < height - 1) {
            const double *at = u + y * width + x;
            next[y * width + x] = *at + 0.2 * (flow(at[-1], *at) + flow(at[1], *at) +
                                               flow(at[-width], *at) + flow(at[width], *at));
        }
    }
}
"""

width, height = 4096, 4096
u = np.random.default_rng(0).random((height, width))

across, down = np.diff(u[1:-1], axis=1), np.diff(u[:, 1:-1], axis=0)
across, down = across * np.exp(-(across**2)), down * np.exp(-(down**2))
right = np.zeros_like(u)
right[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.2 * (np.diff(across, axis=1) + np.diff(down, axis=0))

results, env = tune_kernel(
    "diffuse",
    SOURCE,
    (width - 2, height - 2),
    [np.zeros_like(u), u, np.int32(width), np.int32(height)],
    {
        "block_size_x": [32, 256],
        "block_size_y": [1, 8],
        "rows": [1, 4],
        "loop_unroll_factor_rows": [0, 2],
    },
    grid_div_y=["block_size_y", "rows"],
    restrictions=lambda p: p["loop_unroll_factor_rows"] <= p["rows"],
    answer=[right, None, None, None],
    metrics={"GB/s": lambda p: 2 * u.nbytes / 1e6 / p["time"]},
)
