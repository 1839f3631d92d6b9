"""Kernel Tuner's tune_kernel() and run_kernel(), so that a CUDA script moves over by its import:

from kernelselect.kernel_tuner import run_kernel, tune_kernel
"""

from ._run import run_kernel
from ._tune import tune_kernel

__all__ = ["run_kernel", "tune_kernel"]


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"kernelselect.kernel_tuner has tune_kernel and run_kernel, but no counterpart of {name}"
    )
