"""Whole models with accelerate(), against the same models in stock PyTorch. Weights are random.

Each case has a process of its own. They all compile at once, and then measure one at a time.
"""

import argparse
import fnmatch
import gc
import multiprocessing
import statistics
import sys
import traceback
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from plain_models import GPT_2, GPT_2_MEDIUM, LLAMA_3_8B, LONGEST
from whole_model_cases import Case, Row, generating, inference, new_lengths, training

import kernelselect as ks
import kernelselect.torch as kt

SHAPES = {"1": (1, 1), "16": (16, 1), "64": (64, 1), "prefill": (1, LONGEST)}
CASES = {
    **{f"llama-{n}": partial(inference, "Llama-3-8B", LLAMA_3_8B, *SHAPES[n]) for n in SHAPES},
    **{f"gpt2-{n}": partial(inference, "GPT-2", GPT_2, *SHAPES[n]) for n in SHAPES},
    "train-eager": partial(training, "GPT-2 medium", GPT_2_MEDIUM, False),
    "train-compiled": partial(training, "GPT-2 medium", GPT_2_MEDIUM, True),
    "generate": partial(generating, "Llama-3-8B", LLAMA_3_8B),
    "lengths": partial(new_lengths, "Llama-3-8B", LLAMA_3_8B),
}

GPT_2_DECODING = "gpt2-1", "gpt2-16", "gpt2-64"

started: list[Case] = []  # this process's case


def compile_case(name: str) -> None:
    started.append(CASES[name]())
    next(started[0])


def measure_case() -> tuple[list[Row], list[kt.Decision]]:
    try:
        next(started.pop())
    except StopIteration as end:
        gc.collect()
        torch.cuda.empty_cache()
        return end.value, kt.decisions()
    raise AssertionError("a case stops only once")


def print_row(work: str, stock: str, ours: str, ratio: str, note: str = "") -> None:
    print(f"{work:<68} {stock:>9} {ours:>9} {ratio:>6}  {note}", flush=True)


def has_succeeded(name: str, work: Future[Any]) -> bool:
    if error := work.exception():
        print(f"{name} failed:", *traceback.format_exception(error), file=sys.stderr)
    return error is None


def print_table(workers: dict[str, ProcessPoolExecutor], with_decisions: bool) -> bool:
    """Says whether every case was measured."""
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {ks.__path__[0]}")
    print_row("A ratio is stock's time over ours", "stock, ms", "ours, ms", "ratio")
    ratios = {}
    for name, worker in workers.items():
        measuring = worker.submit(measure_case)
        if has_succeeded(name, measuring):
            rows, decisions = measuring.result()
            ratios[name] = rows[0].stock_ms / rows[0].ours_ms
            for work, stock, ours, note in rows:
                print_row(work, f"{stock:.3f}", f"{ours:.3f}", f"{stock / ours:.3f}", note)
            for each in decisions if with_decisions else ():
                print("   ", "ours   " if each.is_ours else "PyTorch", each.problem, each.reason)
        if name == GPT_2_DECODING[-1] and ratios.keys() >= {*GPT_2_DECODING}:
            mean = statistics.geometric_mean(map(ratios.__getitem__, GPT_2_DECODING))
            print_row("GPT-2: decoding, geometric mean", "", "", f"{mean:.3f}")
    return len(ratios) == len(workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help=f"patterns for {', '.join(CASES)}")
    parser.add_argument("--compile-only", action="store_true", help="only fill the caches")
    parser.add_argument("--decisions", action="store_true", help="also list who ran each problem")
    options = parser.parse_args()
    for pattern in options.cases:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"no case is called {pattern}")
    names = [name for name in CASES if any(fnmatch.fnmatch(name, each) for each in options.cases)]
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU")

    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        compiling = {name: worker.submit(compile_case, name) for name, worker in workers.items()}
        ready = {name: workers[name] for name in names if has_succeeded(name, compiling[name])}
        is_complete = options.compile_only or print_table(ready, options.decisions)
    sys.exit(0 if is_complete and len(ready) == len(names) else 1)


if __name__ == "__main__":
    main()
