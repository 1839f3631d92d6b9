"""What the Python benchmarks share: CUDA graphs that take turns, and the tables of their times.

Each contender is timed twice: chained, with its launches back to back, and apart, with a small
plain kernel after each launch, as between the other kernels of a model. That kernel's time counts.
"""

import argparse
import csv
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

import kernelselect as ks

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
DTYPES |= {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
ROTATED_BYTES = 200e6  # four times the L2 of an H100
MOST_SETS = 256
GRAPH_US = 1000  # long enough that starting a graph costs under 1%
ROUNDS = 9
OURS, TUNED = "ours", "tuned"

# Each takes a set of operands. A name's first word is the peer, which counts at its fastest.
# Ours also takes the keyword `context`.
Contenders = dict[str, Callable[..., Any]]


class Contest(NamedTuple):
    contenders: Contenders  # whose outputs have been checked
    sets: Sequence[Any]
    moved_bytes: int
    arithmetic_us: float = 0  # at the GPU's peak


Prepare = Callable[[ks.Context, ks.Problem], Contest]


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


def time_contest(
    context: ks.Context, contest: Contest
) -> tuple[dict[str, float], dict[str, float]]:
    """The microseconds of a launch for each peer: apart, and chained."""
    contenders, sets, moved_bytes, arithmetic_us = contest
    blocks = context.device.sm_count
    words = torch.zeros(blocks * 128, dtype=torch.int32, device="cuda")
    separate = partial(add_one[(blocks,)], words)
    separate()
    for contender in contenders.values():
        contender(sets[0])
    torch.cuda.synchronize()
    least_us = 2 + max(1e6 * moved_bytes / context.device.memory_bytes_per_second, arithmetic_us)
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


def read_options(description: str, workload: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    usual = Path(__file__).parent / "workloads" / f"{workload}.csv"
    parser.add_argument("workload", nargs="?", type=Path, default=usual, help="a CSV of problems")
    parser.add_argument("--results", type=Path, help="a results file; default: the shipped results")
    parser.add_argument(
        "--tune", type=int, metavar="N", help="also time the winners of N benchmarks per problem"
    )
    parser.add_argument("--csv", type=Path, help="also write the times to this file")
    parser.add_argument(
        "--compile-only", action="store_true", help="fill the caches and check, but time nothing"
    )
    options = parser.parse_args()
    if options.results and not options.results.exists():
        parser.error(f"{options.results} does not exist")
    return options


def compile_ahead(context: ks.Context, problems: Iterable[ks.Problem]) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(context.prepare, problems))


def tuned_context(options: argparse.Namespace, problems: list[ks.Problem]) -> ks.Context:
    """In memory: tuning never changes the file of --results."""
    context = ks.Context(ks.Results(read_only=[options.results] if options.results else []))
    context.tune(problems, ks.Budget(benchmarks=options.tune * len(problems)))
    return context


def measure(
    context: ks.Context, options: argparse.Namespace, workload: ks.Workload, prepare: Prepare
) -> list[Result]:
    compile_ahead(context, workload.problems)
    is_tuning = options.tune and not options.compile_only
    tuned = tuned_context(options, workload.problems) if is_tuning else None
    results = []
    for kind, problem in zip(workload.classes, workload.problems, strict=True):
        contest = prepare(context, problem)
        if tuned:
            contest.contenders[TUNED] = partial(contest.contenders[OURS], context=tuned)
        if not options.compile_only:
            origin = ks.Plan(context, problem).choice.origin
            results.append(Result(kind, str(problem), origin, *time_contest(context, contest)))
    return results


def print_tables(results: list[Result]) -> None:
    print_table("apart", results, [result.apart_us for result in results])
    print_table("chained", results, [result.chained_us for result in results])
    if TUNED in results[0].apart_us:
        times = [dict(result.apart_us) for result in results]
        for us in times:
            us[OURS] = us.pop(TUNED)
        print_table("tuned, apart", results, times)


def main(
    family: str, description: str, prepare: Prepare, workload: str = "", by_class: bool = False
) -> None:
    """`workload` names the usual one, if the family does not."""
    options = read_options(description, workload or family)
    torch.manual_seed(0)
    try:
        context = ks.Context(options.results)
        results = measure(context, options, ks.Workload(family, options.workload), prepare)
    except ks.Error as error:
        raise SystemExit(str(error)) from None
    if not results:
        return

    print(f"{context.device.name}; a ratio is the peer's time over ours")
    for _, table in itertools.groupby(results, lambda result: by_class and result.kind):
        print_tables(list(table))
    if options.csv:
        write_csv(options.csv, results)
