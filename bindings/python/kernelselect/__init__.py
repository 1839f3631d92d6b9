"""Chooses, caches and launches tuned GPU kernels, and tunes your own: ctypes over libkernelselect.

import kernelselect as ks
y = ks.gemm(x, weight.T, bias=bias, activation="gelu")
"""

from ._abi import decode as _decode
from ._collector import Collector, Trial
from ._context import Context, ContextStats, Plan, default_context
from ._description import Argument, Description
from ._errors import (
    ArgumentError,
    BudgetError,
    CancelledError,
    CompileError,
    CudaError,
    DeviceLostError,
    Error,
    FileError,
    FormatError,
    IllegalError,
    LimitError,
    NotFoundError,
    NotReadyError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from ._gemm import gemm, gemm_problem
from ._grouped_gemm import grouped_gemm, grouped_gemm_problem
from ._kernel import describe, tune_kernel
from ._kernel_launch import Kernel
from ._layernorm import layernorm, layernorm_problem, quantize, quantize_problem
from ._layernorm_backward import layernorm_backward, layernorm_backward_problem
from ._library import lib as _lib
from ._library import set_log_level
from ._model import Config, Device, Family, Problem, Space, Workload
from ._report import report
from ._results import Choice, Results, export_log
from ._study import Experiment, compare_runs, merge_shards, race_revisions, summarize_run
from ._tuning import UNLIMITED, Baseline, Budget, Run, RunInfo, Selector, tune

__version__ = _decode(_lib.ks_version())

__all__ = [
    "UNLIMITED",
    "Argument",
    "ArgumentError",
    "Baseline",
    "Budget",
    "BudgetError",
    "CancelledError",
    "Choice",
    "Collector",
    "CompileError",
    "Config",
    "Context",
    "ContextStats",
    "CudaError",
    "Description",
    "Device",
    "DeviceLostError",
    "Error",
    "Experiment",
    "Family",
    "FileError",
    "FormatError",
    "IllegalError",
    "Kernel",
    "LimitError",
    "NotFoundError",
    "NotReadyError",
    "OutOfMemoryError",
    "Plan",
    "Problem",
    "Results",
    "Run",
    "RunInfo",
    "Selector",
    "Space",
    "Trial",
    "UnavailableError",
    "UnsupportedError",
    "Workload",
    "compare_runs",
    "default_context",
    "describe",
    "export_log",
    "gemm",
    "gemm_problem",
    "grouped_gemm",
    "grouped_gemm_problem",
    "layernorm",
    "layernorm_backward",
    "layernorm_backward_problem",
    "layernorm_problem",
    "merge_shards",
    "quantize",
    "quantize_problem",
    "race_revisions",
    "report",
    "set_log_level",
    "summarize_run",
    "tune",
    "tune_kernel",
]
