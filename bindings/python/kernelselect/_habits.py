"""What to write in describe() and tune_kernel() instead of Kernel Tuner's keywords."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ._errors import ArgumentError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

UNCHANGED = "To keep a Kernel Tuner script as it is, import kernelselect.kernel_tuner"
REPLACEMENTS = {
    "kernel_name": "name",
    "kernel_source": "source",
    "problem_size": "sizes",
    "tune_params": "parameters",
    "grid_div_x": 'grid_divisor="a * b"',
    "grid_div_y": 'grid_divisor=[None, "a * b"]',
    "grid_div_z": 'grid_divisor=[None, None, "a * b"]',
    "block_size_names": "block",
    "smem_args": "shared_bytes, an expression",
    "cmem_args": "constants",
    "texmem_args": "a plain array, since textures are not supported",
    "defines": 'compiler_options=["-DNAME={parameter}"]',
    "iterations": "samples",
    "quiet": "progress=False",
    "verbose": "progress=True",
    "cache": "log",
    "strategy_options": "benchmarks or seconds",
    "objective_higher_is_better": "maximize",
    "objectives": "objective",
    "simulation_mode": "ks.tune(ks.Collector.replay(path))",
    "parallel": "compile_threads, since one GPU times at a time",
    "lang": "nothing, since kernels are CUDA",
    "platform": "nothing, since kernels are CUDA",
    "compiler": "nothing, since NVRTC compiles",
}

# Kernel Tuner's strategies, with the library's own of the same kind.
COUNTERPARTS = {
    "brute_force": "exhaustive",
    "random_sample": "random",
    "bayes_opt": "selector",
    "genetic_algorithm": "genetic",
    "pso": "swarm",
    **dict.fromkeys(["simulated_annealing", "dual_annealing"], "annealing"),
    **dict.fromkeys(["mls", "greedy_mls", "ordered_greedy_mls", "greedy_ils"], "local"),
}


def names_replacements(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if theirs := [key for key in keywords if key in REPLACEMENTS]:
            advice = "; ".join(f"for {key}, give {REPLACEMENTS[key]}" for key in theirs)
            raise TypeError(f"Kernel Tuner's keywords have other names here: {advice}. {UNCHANGED}")
        if (strategy := str(keywords.get("strategy"))) in COUNTERPARTS:
            advice = f'give strategy="{COUNTERPARTS[strategy]}"'
            raise ArgumentError(f"{strategy} is Kernel Tuner's name: {advice}. {UNCHANGED}")
        return function(*arguments, **keywords)

    return checked
