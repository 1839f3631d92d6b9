"""An edge-preserving blur: grid divisors, an unroll factor, a lambda as a restriction, a metric."""

from itertools import product

import numpy as np

from kernelselect.kernel_tuner import tune_kernel

SOURCE = """
// Neighbours count for less the more they differ from the centre. The image wraps around.
__global__ void blur(double *blurred, const double *u, int n) {
    int x = blockIdx.x * block_size_x + threadIdx.x;
    int top = (blockIdx.y * block_size_y + threadIdx.y) * rows;
    for (int y = top; y < top + rows; y++) {
        double centre = u[y * n + x], sum = 0, weights = 0;
        for (int i = -RADIUS; i <= RADIUS; i++) {
            #pragma unroll loop_unroll_factor_j
            for (int j = -RADIUS; j <= RADIUS; j++) {
                double value = u[((y + i) & (n - 1)) * n + ((x + j) & (n - 1))];
                double weight = exp(-(value - centre) * (value - centre));
                sum += weight * value;
                weights += weight;
            }
        }
        blurred[y * n + x] = sum / weights;
    }
}
"""

# The image repeats a small patch, so that NumPy has the answer at once.
n, side, radius = 2048, 64, 7
patch = np.random.default_rng(0).random((side, side))
shifts = product(range(-radius, radius + 1), repeat=2)
neighbours = np.array([np.roll(patch, shift, (0, 1)) for shift in shifts])
blurred = np.average(neighbours, 0, np.exp(-((neighbours - patch) ** 2)))
u, right = (np.tile(each, (n // side, n // side)) for each in (patch, blurred))

results, env = tune_kernel(
    "blur",
    SOURCE,
    (n, n),
    [np.zeros_like(u), u, np.int32(n)],
    {
        "block_size_x": [32, 256],
        "block_size_y": [1, 8],
        "rows": [1, 4],
        "loop_unroll_factor_j": [0, 1],
    },
    grid_div_y=["block_size_y", "rows"],
    restrictions=lambda p: p["block_size_y"] * p["rows"] <= 8,
    answer=[right, None, None],
    compiler_options=[f"-DRADIUS={radius}"],
    metrics={"Mpixel/s": lambda p: u.size / 1e3 / p["time"]},
)
