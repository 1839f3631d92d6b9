"""A convolution with its filter in constant memory, checked by a naive kernel, and cached."""

from pathlib import Path

import numpy as np

from kernelselect.kernel_tuner import run_kernel, tune_kernel

source = str(Path(__file__).with_name("convolution.cu"))
size, side = 4096, 33
random = np.random.default_rng(0)
image = random.standard_normal((size + side - 1, size + side - 1), np.float32)
weights = random.standard_normal((side, side), np.float32)
arguments = [np.zeros((size, size), np.float32), image, np.int32(size)]
constants, options = {"weights": weights}, [f"-DSIDE={side}"]

naive = {"block_size_x": 16, "block_size_y": 16, "rows": 1}
right = run_kernel(
    "convolve_naively",
    source,
    (size, size),
    arguments,
    naive,
    cmem_args=constants,
    compiler_options=options,
)[0]

results, env = tune_kernel(
    "convolve",
    source,
    (size, size),
    arguments,
    {"block_size_x": [32, 64], "block_size_y": [2, 4, 16], "rows": [1, 4, 8]},
    grid_div_y=["block_size_y", "rows"],
    restrictions=["8 <= block_size_y * rows <= 64"],
    answer=[right, None, None],
    atol=1e-2,
    metrics={"GFLOP/s": lambda p: 2 * (size * side) ** 2 / 1e6 / p["time"]},
    objective="GFLOP/s",
    cache="convolution_cache.json",
    cmem_args=constants,
    compiler_options=options,
)
