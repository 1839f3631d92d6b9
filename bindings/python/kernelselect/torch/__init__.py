"""Our kernels as PyTorch operators, and one call that puts them into a model.

import kernelselect.torch as kt
model = kt.accelerate(model)
"""

from . import _compiler_pass
from ._accelerate import Report, accelerate, report, undo
from ._functional import (
    fp8_linear,
    gated_linear,
    gemm,
    grouped_gemm,
    layer_norm,
    linear,
    quantize,
    rms_norm,
)
from ._tuning import Decision, configure, decisions, prepare, tune, wait

_compiler_pass.install()

__all__ = [
    "Decision",
    "Report",
    "accelerate",
    "configure",
    "decisions",
    "fp8_linear",
    "gated_linear",
    "gemm",
    "grouped_gemm",
    "layer_norm",
    "linear",
    "prepare",
    "quantize",
    "report",
    "rms_norm",
    "tune",
    "undo",
    "wait",
]
