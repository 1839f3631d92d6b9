"""Scores Kernel Tuner's strategies on its cache files, as bench_search scores ours.

    python tests/bench/kernel_tuner_scores.py [--benchmarks 10,20,40,100] [--seeds N] CACHE...

A score is the file's best time over the best that a search found. Each distinct configuration
costs a benchmark, also one that fails. Every budget has a run of its own, since some strategies
plan by it. This needs Kernel Tuner 1.5, and no GPU.
"""

import argparse
import gzip
import json
import math
import random
import statistics
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.util import TuningBudget

STRATEGIES = [
    "random_sample",
    "genetic_algorithm",
    "diff_evo",
    "pso",
    "firefly_algorithm",
    "simulated_annealing",
    "dual_annealing",
    "greedy_mls",
    "greedy_ils",
    "hybrid_vndx",
    "adaptive_tabu_greywolf",
    "bayes_opt",
    "bayes_opt method=multi-advanced",
    "bayes_opt method=multi-advanced popsize=5",  # the usual 20 initial samples fill a small budget
]

# By strategy, budget and seed: a score for each file.
Scores = dict[tuple[str, int, int], list[float]]


def time_of(entry: dict[str, Any]) -> float:
    time = entry.get("time")
    return time if isinstance(time, float) and "__error__" not in entry else math.inf


class EveryStrategy:
    """A strategy that runs the others, so that a file is read and its space is built only once."""

    def __init__(self, cache: dict[str, Any], runs: list[tuple[str, int, int]], scores: Scores):
        self.times = {key: time_of(entry) for key, entry in cache.items()}
        self.runs, self.scores = runs, scores

    def tune(self, space: Any, runner: Any, options: Any) -> list[object]:
        optimum = min(self.times.values())
        for name, benchmarks, seed in self.runs:
            random.seed(seed)
            numpy.random.seed(seed)
            runner.visited_results.clear()
            options["budget"] = TuningBudget(max_fevals=benchmarks)
            options["max_fevals"] = benchmarks
            strategy, *settings = name.split()
            pairs = (setting.split("=") for setting in settings)
            chosen = {key: int(value) if value.isdigit() else value for key, value in pairs}
            options["strategy_options"] = Options(max_fevals=benchmarks, **chosen)
            strategy_map[strategy].tune(space, runner, options)
            best = min((self.times[key] for key in runner.visited_results), default=math.inf)
            self.scores[name, benchmarks, seed].append(optimum / best)
        return []


def score_file(path: Path, runs: list[tuple[str, int, int]], scores: Scores) -> None:
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    recorded = json.loads(text)
    names = recorded["tune_params_keys"]

    def was_recorded(config: dict[str, object]) -> bool:
        return ",".join(str(config[name]) for name in names) in recorded["cache"]

    with tempfile.NamedTemporaryFile(suffix=".json") as copy:  # Kernel Tuner writes to its cache
        copy.write(text)
        copy.flush()
        kernel_tuner.tune_kernel(
            recorded["kernel_name"],
            f"__global__ void {recorded['kernel_name']}() {{}}",
            recorded["problem_size"],
            [],
            {name: recorded["tune_params"][name] for name in names},
            restrictions=was_recorded,
            strategy=EveryStrategy(recorded["cache"], runs, scores),
            cache=copy.name,
            simulation_mode=True,
            quiet=True,
        )


def cell(by_seed: list[float]) -> str:
    margin = 2 * statistics.stdev(by_seed) / math.sqrt(len(by_seed))
    return f"{statistics.mean(by_seed):.3f} ±{margin:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caches", type=Path, nargs="+")
    parser.add_argument("--benchmarks", default="10,20,40,100")
    parser.add_argument("--strategies", default=",".join(STRATEGIES))
    parser.add_argument("--seeds", type=int, default=60)
    given = parser.parse_args()
    budgets = [int(count) for count in given.benchmarks.split(",")]
    strategies, seeds = given.strategies.split(","), range(given.seeds)

    warnings.simplefilter("ignore")  # of a kernel that takes none of its parameters, and the like
    runs = [(name, budget, seed) for name in strategies for budget in budgets for seed in seeds]
    scores: Scores = defaultdict(list)
    for path in given.caches:
        score_file(path, runs, scores)

    print("| Strategy |", " | ".join(f"{budget} benchmarks" for budget in budgets), "|")
    print("|---|" + "---|" * len(budgets))
    for name in strategies:
        by_budget = [[statistics.mean(scores[name, b, seed]) for seed in seeds] for b in budgets]
        print(f"| {name} |", " | ".join(map(cell, by_budget)), "|")


if __name__ == "__main__":
    main()
