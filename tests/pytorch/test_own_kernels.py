"""Kernels of one's own, in a process whose NVRTC is the one that PyTorch has loaded."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import numpy, torch
import kernelselect as ks

source = "#include <cub/cub.cuh>\\n#include <mma.h>\\n__global__ void k(float *y) {}"
family = ks.describe("k", source, 1, [numpy.zeros(1, "f")], {"block_size_x": [32]})
trial = ks.Collector(family, "H100").compile()
assert trial.outcome == "ok", trial.failure
"""


def test_headers_that_pytorchs_wheels_lack_come_from_the_toolkit(tmp_path):
    if not Path("/usr/local/cuda/include/mma.h").exists():
        pytest.skip("needs a CUDA toolkit")
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "KS_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | environment, check=True)
