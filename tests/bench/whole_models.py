"""Whole models with accelerate(), against the same models in stock PyTorch. Weights are random.

Each case has a process of its own. They all compile at once, and then measure one at a time.
"""

import argparse
import contextlib
import fnmatch
import gc
import multiprocessing
import statistics
import sys
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch
from plain_models import GPT_2, GPT_2_MEDIUM, LLAMA_3_8B, LONGEST
from small_model_cases import COMPILED, INFERENCE, TRAINING, small_models
from whole_model_cases import generating, inference, new_lengths, training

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
    "small-inference": partial(small_models, INFERENCE),
    "small-training": partial(small_models, TRAINING),
    **{f"small-compiled-{i}": partial(small_models, [work]) for i, work in enumerate(COMPILED)},
}

GPT_2_DECODING = "gpt2-1", "gpt2-16", "gpt2-64"


def serve(name: str, pipe: Connection) -> None:
    """If it raises, the parent finds the pipe closed."""
    case = CASES[name]()
    next(case)
    pipe.send("compiled")
    pipe.recv()
    try:
        next(case)
    except StopIteration as end:
        gc.collect()
        torch.cuda.empty_cache()
        pipe.send((torch.cuda.get_device_name(), end.value, kt.decisions()))
    pipe.recv()  # ending a process stalls the GPU, so that waits until all have measured


def start(name: str) -> Connection:
    """By a fork, which saves importing PyTorch again. So this process must not use CUDA."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(
        target=serve, args=(name, theirs), daemon=True
    ).start()
    theirs.close()
    return ours


def answer_from(pipe: Connection) -> Any:
    """None if the case has failed, which it has then printed."""
    with contextlib.suppress(EOFError):
        return pipe.recv()
    return None


def print_row(work: str, stock: str, ours: str, ratio: str, note: str = "") -> None:
    print(f"{work:<68} {stock:>9} {ours:>9} {ratio:>6}  {note}", flush=True)


def print_table(pipes: dict[str, Connection], with_decisions: bool) -> bool:
    """Says whether every case was measured."""
    ratios: dict[str, float] = {}
    for name, pipe in pipes.items():
        pipe.send("measure")
        if not (answer := answer_from(pipe)):
            continue
        gpu, rows, decisions = answer
        if not ratios:
            print(f"{gpu}, PyTorch {torch.__version__}, {ks.__path__[0]}")
            print_row("A ratio is stock's time over ours", "stock, ms", "ours, ms", "ratio")
        ratios[name] = rows[0].stock_ms / rows[0].ours_ms
        for work, stock, ours, note in rows:
            print_row(work, f"{stock:.3f}", f"{ours:.3f}", f"{stock / ours:.3f}", note)
        for each in decisions if with_decisions else ():
            print("   ", "ours   " if each.is_ours else "PyTorch", each.problem, each.reason)
        if name == GPT_2_DECODING[-1] and ratios.keys() >= {*GPT_2_DECODING}:
            mean = statistics.geometric_mean(map(ratios.__getitem__, GPT_2_DECODING))
            print_row("GPT-2: decoding, geometric mean", "", "", f"{mean:.3f}")
    return len(ratios) == len(pipes)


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
    if not torch.cuda.device_count():  # which, unlike is_available(), does not start CUDA
        raise SystemExit("PyTorch sees no GPU")

    gc.freeze()  # PyTorch collects garbage before each capture
    pipes = {name: start(name) for name in names}
    ready = {name: pipe for name, pipe in pipes.items() if answer_from(pipe)}
    is_complete = options.compile_only or print_table(ready, options.decisions)
    sys.exit(0 if is_complete and len(ready) == len(names) else 1)


if __name__ == "__main__":
    main()
