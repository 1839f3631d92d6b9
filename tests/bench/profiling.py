"""What a profile costs, and whether it moves the times that are taken after it.

python tests/bench/profiling.py [DESCRIPTION...]
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import kernelselect as ks

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"
REPEATS = 15


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - started)


def measure(family: ks.Family, problem: str | None) -> str:
    collector = ks.Collector(family)
    before = statistics.median(collector.benchmark(problem).time_us for _ in range(REPEATS))
    first = milliseconds(lambda: collector.profile(problem))
    costs, times = [], []
    for _ in range(REPEATS):  # a profile begins with a benchmark, which is counted too
        costs.append(milliseconds(lambda: collector.profile(problem)))
        times.append(collector.benchmark(problem).time_us)
    return (
        f"| {family.name} {problem or ''} | {first:.0f} ms | {statistics.median(costs):.1f} ms | "
        f"{max(costs):.1f} ms | {before:.2f} us | {statistics.median(times) / before:.3f} |"
    )


if __name__ == "__main__":
    print(ks.Device().name)
    print(
        "| Kernel | First profile | Later: median | Longest | Time before | Time after, over that |"
    )
    print("|---|---|---|---|---|---|")
    for path in sys.argv[1:] or [KERNELS / "convolution.json", KERNELS / "transpose.json"]:
        print(measure(ks.Description(path=path).family(), None))
    print(measure(ks.Family("layernorm"), "rows=256,cols=4096,dtype=f16"))
    print(measure(ks.Family("gemm"), "m=16,n=4096,k=4096,dtype=f16"))
