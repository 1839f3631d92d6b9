"""Shows how much the GPU's power limit takes from a large FP8 product. Needs nvidia-ml-py.

The same kernel runs on bell-shaped operands and on zeros. Both take the same instructions, but
zeros switch few transistors, so the clock stays up.
"""

import argparse
import time
from collections.abc import Callable

import torch
from gemm_fp8 import Operands, prepare, random_operands

import kernelselect as ks

USUAL = "m=4096,n=7168,k=16384,dtype=e4m3,layout=nt,scaling=block"
SECONDS = 1.2  # the driver averages the power over one second


def sustain(launch: Callable[[Operands], object], operands: Operands) -> tuple[float, int, float]:
    """The seconds of a launch, and the clock in MHz and the watts at the end."""
    launches, start = 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS:
        torch.cuda.synchronize()
        for _ in range(50):
            launch(operands)
        launches += 50
    clock, watts = torch.cuda.clock_rate(), torch.cuda.power_draw() / 1000
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / launches, clock, watts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", nargs="?", default=USUAL)
    problem = ks.Problem("gemm", parser.parse_args().problem)
    context = ks.Context()
    contenders = prepare(context, problem).contenders
    a, b = random_operands(problem)
    zeros = tuple(x._replace(elements=torch.zeros_like(x.elements)) for x in (a, b))
    operations = 2 * problem["m"] * problem["n"] * problem["k"]
    print(f"{context.device.name}: {problem}")
    for data, operands in ("zeros", zeros), ("bell-shaped", (a, b)):
        for name, launch in contenders.items():
            seconds, clock, watts = sustain(launch, operands)
            rate = operations / seconds / 1e12
            print(f"{name:<12} {data:<12} {rate:5.0f} TFLOP/s {clock:5} MHz {watts:4.0f} W")


if __name__ == "__main__":
    main()
