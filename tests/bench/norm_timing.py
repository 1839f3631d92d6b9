"""What the norms' benchmarks share: CUDA graphs that take turns, and the tables of their times.

Each contender is timed twice: chained, with its launches back to back, and apart, with a small
plain kernel after each launch, as between the other kernels of a model. That kernel's time counts.
"""

import argparse
import csv
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

import kernelselect as ks

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
DTYPES |= {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
EPSILON = 1e-5
ROTATED_BYTES = 200e6  # four times the L2 of an H100
MOST_SETS = 256
GRAPH_US = 1000  # long enough that starting a graph costs under 1%
ROUNDS = 9
OURS = "ours"

# Each takes a set of operands. A name's first word is the peer, which counts at its fastest.
Contenders = dict[str, Callable[[Any], Any]]


@dataclass
class Result:
    kind: str
    problem: str
    origin: str
    apart_us: dict[str, float]
    chained_us: dict[str, float]


@triton.jit
def add_one(words) -> None:
    word = words + tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(word, tl.load(word) + 1)


@triton.jit
def convert_or_add(a, b, out, count, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(a + index, mask=index < count).to(tl.float32)
    if b is not None:
        value += tl.load(b + index, mask=index < count)
    tl.store(out + index, value, mask=index < count)


def elementwise(arrays: Callable[[Any], tuple[Any, Any, Any]], same_types: bool) -> Contenders:
    """Kernels that only move the bytes. `arrays` gives an input, another or None, and out."""

    def with_triton(block: int, operands: Any) -> None:
        a, b, out = arrays(operands)
        convert_or_add[(triton.cdiv(a.numel(), block),)](a, b, out, a.numel(), block)

    def with_torch(operands: Any) -> Any:
        a, b, out = arrays(operands)
        return torch.neg(a, out=out) if b is None else torch.add(a, b, out=out)

    peers: Contenders = {f"elementwise {size}": partial(with_triton, size) for size in (1024, 2048)}
    return peers | ({"elementwise PyTorch": with_torch} if same_types else {})


def compiled(function: Callable[..., Any]) -> Any:
    """For one shape alone, which is torch.compile at its best."""
    torch.compiler.reset()
    return torch.compile(function, dynamic=False, fullgraph=True)


def set_count(moved_bytes: int) -> int:
    return min(max(math.ceil(ROTATED_BYTES / moved_bytes), 2), MOST_SETS)


def capture(
    contender: Callable[[Any], Any], sets: Sequence[Any], laps: int, between: Callable[[], Any]
) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for _ in range(laps):
            # Held for a lap, so that the outputs which a contender allocates rotate as inputs do.
            outputs = [(contender(operands), between()) for operands in sets]
            del outputs
        graph.capture_end()
    return graph


def race(graphs: dict[str, torch.cuda.CUDAGraph]) -> dict[str, float]:
    """The median microseconds of each graph. Each round starts with another."""
    names = list(graphs)
    order = [names[(first + i) % len(names)] for first in range(ROUNDS) for i in range(len(names))]
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(order) + 1)]
    for graph in graphs.values():
        graph.replay()
    events[0].record()
    for name, end in zip(order, events[1:], strict=True):
        graphs[name].replay()
        end.record()
    torch.cuda.synchronize()

    times: dict[str, list[float]] = {name: [] for name in names}
    for i, name in enumerate(order):
        times[name].append(1000 * events[i].elapsed_time(events[i + 1]))
    return {name: statistics.median(samples) for name, samples in times.items()}


def time_contenders(
    context: ks.Context, contenders: Contenders, sets: Sequence[Any], moved_bytes: int
) -> tuple[dict[str, float], dict[str, float]]:
    """The microseconds of a launch for each peer: apart, and chained."""
    blocks = context.device.sm_count
    words = torch.zeros(blocks * 128, dtype=torch.int32, device="cuda")
    separate = partial(add_one[(blocks,)], words)
    separate()
    for contender in contenders.values():
        contender(sets[0])
    torch.cuda.synchronize()
    least_us = 2 + 1e6 * moved_bytes / context.device.memory_bytes_per_second
    laps = math.ceil(GRAPH_US / least_us / len(sets))

    def time_with(between: Callable[[], Any]) -> dict[str, float]:
        graphs = {name: capture(each, sets, laps, between) for name, each in contenders.items()}
        fastest: dict[str, float] = {}
        for name, total in race(graphs).items():
            peer = name.split()[0]
            fastest[peer] = min(fastest.get(peer, math.inf), total / (laps * len(sets)))
        return fastest

    times = time_with(separate), time_with(lambda: None)
    torch.cuda.empty_cache()
    return times


def print_table(title: str, results: list[Result], times: list[dict[str, float]]) -> None:
    peers = [peer for peer in times[0] if peer != OURS and all(peer in us for us in times)]
    width = max(len(result.problem) for result in results)

    def print_row(kind: str, problem: str, cells: Sequence[str], origin: str = "") -> None:
        print(f"{kind:<12} {problem:<{width}}", *(f"{cell:>13}" for cell in cells), "", origin)

    print_row(title, "", ["ours, us", *peers])
    for result, us in zip(results, times, strict=True):
        cells = [f"{us[OURS]:.2f}", *(f"{us[peer] / us[OURS]:.3f}" for peer in peers)]
        print_row(result.kind, result.problem, cells, result.origin)
    for name, summary in ("geometric mean", statistics.geometric_mean), ("lowest", min):
        ratios = [summary([us[peer] / us[OURS] for us in times]) for peer in peers]
        print_row("", name, ["", *(f"{ratio:.3f}" for ratio in ratios)])


def write_csv(path: Path, results: list[Result]) -> None:
    rows = []
    for result in results:
        row = {"class": result.kind, "problem": result.problem, "origin": result.origin}
        for prefix, times in ("", result.apart_us), ("chained_", result.chained_us):
            for peer, us in times.items():
                row[prefix + ("us" if peer == OURS else f"{peer.lower()}_us")] = f"{us:.3f}"
        rows.append(row)
    with path.open("w", newline="", encoding="utf-8") as file:
        columns = dict.fromkeys(name for row in rows for name in row)
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(
    family: str,
    description: str,
    prepare: Callable[[ks.Context, ks.Problem], tuple[Contenders, Sequence[Any], int]],
) -> None:
    """`prepare` gives a problem's checked contenders, sets of operands, and the bytes moved."""
    parser = argparse.ArgumentParser(description=description)
    usual = Path(__file__).parent / "workloads" / f"{family}.csv"
    parser.add_argument("workload", nargs="?", type=Path, default=usual, help="a CSV of problems")
    parser.add_argument("--results", type=Path, help="a results file; default: the shipped results")
    parser.add_argument("--csv", type=Path, help="also write the times to this file")
    options = parser.parse_args()
    if options.results and not options.results.exists():
        parser.error(f"{options.results} does not exist")

    torch.manual_seed(0)
    results = []
    try:
        context = ks.Context(options.results)
        workload = ks.Workload(family, options.workload)
        for kind, problem in zip(workload.classes, workload.problems, strict=True):
            apart, chained = time_contenders(context, *prepare(context, problem))
            origin = ks.Plan(context, problem).choice.origin
            results.append(Result(kind, str(problem), origin, apart, chained))
    except ks.Error as error:
        raise SystemExit(str(error)) from None

    print(f"{context.device.name}; a ratio is the peer's time over ours")
    print_table("apart", results, [result.apart_us for result in results])
    print_table("chained", results, [result.chained_us for result in results])
    if options.csv:
        write_csv(options.csv, results)
