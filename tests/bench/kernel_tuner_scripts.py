"""Runs the scripts of examples/kernel_tuner under both packages, with only the import changed.

Kernel Tuner's times include what its launch costs between the two events. That is measured with an
empty kernel, and shown beside them.
"""

import argparse
import contextlib
import io
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy

SCRIPTS = Path(__file__).resolve().parents[2] / "examples/kernel_tuner"
OURS, THEIRS = "kernelselect.kernel_tuner", "kernel_tuner"


def run(script: Path, package: str) -> tuple[list[dict[str, Any]], dict[str, Any], float]:
    """The results, the best of them and the seconds taken, in a folder that has no cache."""
    code = compile(script.read_text().replace(f"from {OURS} ", f"from {package} "), script, "exec")
    names: dict[str, Any] = {"__file__": str(script)}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        os.chdir(folder)
        started = time.perf_counter()
        exec(code, names)
        os.chdir(SCRIPTS)
    return names["results"], names["env"]["best_config"], time.perf_counter() - started


def their_launch_ms() -> float:
    source = "__global__ void nothing(float *a, float *b, int n) {}"
    arguments = [numpy.zeros(1, "f"), numpy.zeros(1, "f"), numpy.int32(0)]
    _, env = kernel_tuner.tune_kernel(
        "nothing", source, 1, arguments, {"block_size_x": [32]}, quiet=True
    )
    return float(env["best_config"]["time"])


def configuration(result: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(result.values())[: list(result).index("time")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, default=sorted(SCRIPTS.glob("*.py")))
    scripts = [script.resolve() for script in parser.parse_args().scripts]
    print(f"An empty kernel takes {their_launch_ms():.4f} ms in Kernel Tuner.")
    print("script, our best ms, theirs, their range, ratio, ", end="")
    print("their time of our winner over their best, same space, our seconds, theirs")
    for script in scripts:
        ours, our_best, our_seconds = run(script, OURS)
        theirs, best, seconds = run(script, THEIRS)
        times = {configuration(result): result["time"] for result in theirs}
        print(
            f"{script.stem}, {our_best['time']:.4f}, {best['time']:.4f}, "
            f"{min(best['times']):.4f} to {max(best['times']):.4f}, "
            f"{our_best['time'] / best['time']:.3f}, "
            f"{times[configuration(our_best)] / best['time']:.3f}, "
            f"{set(map(configuration, ours)) == set(times)}, {our_seconds:.1f}, {seconds:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
