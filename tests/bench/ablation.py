"""What each signal is worth to the selector, on recordings of kernels that have no cost model.

    python tests/bench/ablation.py signals|seconds|priors [--seeds N] [--spaces] [RECORDING...]

The recordings of examples/kernels are scored, with any others that are given. A loss is 1 minus the
optimum's time over the best one found. Each cell has the mean loss, and its ratio to that of the
first row with a 95% interval, from resampling the seeds, which all rows share.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import kernelselect as ks

RECORDINGS = Path(__file__).resolve().parents[2] / "examples/kernels/recordings"
SET_ASIDE = "histogram", "nearest"  # the method was fixed before their scores were seen
OTHER_SIZE = "-other-size"
RESAMPLINGS = 1000

# What a profile costs on an H200, and what is charged where a recording does not say.
FIRST_PROFILE_SECONDS, CYCLE_SECONDS, KERNEL_SECONDS = 0.6, 0.045, 0.002
COMPILE_SECONDS, LAUNCHES_PER_BENCHMARK = 0.4, 10

NO_SIGNALS = {"without_geometry": True, "without_compile_facts": True, "without_counters": True}


class Space:
    def __init__(self, path: Path) -> None:
        self.name = path.name.split(".")[0]
        self.collector = ks.Collector.replay(path)
        self.optimum_us = self.collector.optimum_us(self.collector.problems[0])
        kernel = self.name.removesuffix(OTHER_SIZE)
        twin = kernel + OTHER_SIZE if kernel == self.name else kernel
        self.other_size = path.with_name(f"{twin}.jsonl.gz")


# Gives the best time that a search finds in a space, with a seed and a budget.
Search = Callable[[int, int], float]
Row = Callable[[Space], Search]


def by_benchmarks(profiles: float = 0, prior: bool = False, **without: bool) -> Row:
    def prepare(space: Space) -> Search:
        selector = ks.Selector([space.other_size] if prior else [], **without)
        return lambda seed, count: best_us(space, selector, seed, count, int(min(profiles, count)))

    return prepare


def at_random(space: Space) -> Search:
    return lambda seed, count: best_us(space, "random", seed, count, 0)


def best_us(
    space: Space, strategy: ks.Selector | str, seed: int, benchmarks: int, profiles: int
) -> float:
    budget = ks.Budget(benchmarks=benchmarks, profiles=profiles)
    run = ks.tune(space.collector, strategy=strategy, budget=budget, seed=seed)
    return min(trial.time_us for trial in run.trials if trial.outcome == "ok")


class Stopwatch:
    """Charges a replay what a live run would have paid, compiling on one core. The search's own
    cost is its processor time, which a busy machine does not lengthen."""

    def __init__(self, limit: float, optimum_us: float) -> None:
        self.optimum_us, self.started = optimum_us, time.process_time()
        self.limit, self.seconds, self.profiles, self.best_us = limit, 0.0, 0, math.inf

    def __call__(self, info: ks.RunInfo, trial: ks.Trial) -> bool:
        if info.profiles > self.profiles:
            self.seconds += CYCLE_SECONDS if self.profiles else FIRST_PROFILE_SECONDS
            self.seconds += KERNEL_SECONDS * (info.profiles - self.profiles)
            self.profiles = info.profiles
        self.seconds += trial.signals.get("compile_seconds", COMPILE_SECONDS)
        if trial.outcome == "ok":
            timing = LAUNCHES_PER_BENCHMARK * trial.time_us / 1e6
            # The first benchmark of a recording also paid for its buffers, as each run would.
            self.seconds += min(trial.signals.get("benchmark_seconds", timing), 0.1)
        in_time = self.seconds + time.process_time() - self.started <= self.limit
        if in_time and trial.outcome == "ok":
            self.best_us = min(self.best_us, trial.time_us)
        return in_time and self.best_us > self.optimum_us


def by_seconds(**without: bool) -> Row:
    def prepare(space: Space) -> Search:
        selector = ks.Selector(**without)

        def search(seed: int, seconds: int) -> float:
            watch, budget = Stopwatch(seconds, space.optimum_us), ks.Budget(seconds=seconds)
            try:
                ks.tune(
                    space.collector, strategy=selector, budget=budget, seed=seed, progress=watch
                )
            except ks.CancelledError:  # before anything had worked
                return math.inf
            return watch.best_us

        return search

    return prepare


def only(signal: str) -> dict[str, bool]:
    return NO_SIGNALS | {f"without_{signal}": False}


# Each table's unit, its budgets, and its rows.
TABLES: dict[str, tuple[str, list[int], dict[str, Row]]] = {
    "signals": (
        "benchmarks",
        [12, 20],
        {
            "times alone": by_benchmarks(**NO_SIGNALS),
            "random search": at_random,
            "geometry": by_benchmarks(**only("geometry")),
            "compile facts": by_benchmarks(**only("compile_facts")),
            "4 profiles": by_benchmarks(4, **only("counters")),
            "all profiled": by_benchmarks(math.inf, **only("counters")),
            "geometry and compile facts": by_benchmarks(),
            "both, and 4 profiles": by_benchmarks(4),
            "both, and all profiled": by_benchmarks(math.inf),
        },
    ),
    "seconds": (
        "seconds",
        [3, 6, 12, 20, 40],
        {
            "times alone": by_seconds(**NO_SIGNALS),
            "geometry and compile facts": by_seconds(without_counters=True),
            "both, and profiles where they pay": by_seconds(),
        },
    ),
    "priors": (
        "benchmarks",
        [3, 6, 12],
        {
            "another size's times": by_benchmarks(prior=True, **NO_SIGNALS),
            "and its counters": by_benchmarks(prior=True, **only("counters")),
            "its times, and our own signals": by_benchmarks(prior=True, without_counters=True),
            "all of those": by_benchmarks(prior=True),
            "our own signals, and no prior": by_benchmarks(),
        },
    ),
}


def compare(losses: list[float], first_row: list[float]) -> str:
    mean = f"{statistics.mean(losses):.3f}"
    if losses == first_row:
        return mean
    draw, ratios = random.Random(0), []
    for _ in range(RESAMPLINGS):
        seeds = draw.choices(range(len(losses)), k=len(losses))
        if not any(first_row[s] for s in seeds):
            return mean  # too few seeds lose anything for a ratio to have an interval
        ratios.append(sum(losses[s] for s in seeds) / sum(first_row[s] for s in seeds))
    low, *_, high = statistics.quantiles(ratios, n=40)
    return f"{mean}: {sum(losses) / sum(first_row):.2f} ({low:.2f}-{high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("recordings", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--budgets", help="instead of the table's own, such as 12,20,40")
    parser.add_argument("--spaces", action="store_true", help="also give a table for each space")
    given = parser.parse_intermixed_args()
    unit, budgets, rows = TABLES[given.table]
    budgets = [int(count) for count in given.budgets.split(",")] if given.budgets else budgets

    spaces = [Space(path) for path in sorted(RECORDINGS.iterdir()) + given.recordings]
    if given.table == "priors":
        spaces = [space for space in spaces if space.other_size.exists()]
    else:
        spaces = [space for space in spaces if not space.name.endswith(OTHER_SIZE)]

    losses = {}
    for label, row in rows.items():
        for number, space in enumerate(spaces):
            search, seeds = row(space), range(number * given.seeds, (number + 1) * given.seeds)
            for budget in budgets:
                losses[label, space, budget] = [
                    1 - space.optimum_us / search(seed, budget) for seed in seeds
                ]

    groups = {
        "In view": [space for space in spaces if space.name not in SET_ASIDE],
        "Set aside": [space for space in spaces if space.name in SET_ASIDE],
    }
    groups |= {space.name: [space] for space in spaces if given.spaces}
    for title, group in groups.items():
        if not group:
            continue
        means = {
            (label, budget): [
                statistics.mean(of_seed)
                for of_seed in zip(*(losses[label, s, budget] for s in group), strict=True)
            ]
            for label in rows
            for budget in budgets
        }
        print(f"\n| {title} |", " | ".join(f"{budget} {unit}" for budget in budgets), "|")
        print("|---|" + "---|" * len(budgets))
        for label in rows:
            cells = (compare(means[label, b], means[next(iter(rows)), b]) for b in budgets)
            print(f"| {label} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
