"""Strategies, budgets and runs."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import decode, encode
from ._collector import Collector, Trial
from ._enums import OUTCOMES, number
from ._library import (
    Handle,
    PathLike,
    address,
    callback,
    calling_back,
    expect,
    lib,
    paths,
    pending,
    pointers,
    text_of,
)
from ._model import Config, Family, Problem, ProblemLike, Workload
from ._results import Results, ResultsLike, as_results

UNLIMITED = -1


class Selector(Handle):
    """The budgeted search. It learns from times, from signals, and from the recordings `priors`."""

    _release = lib.ks_selector_release

    def __init__(
        self,
        priors: Sequence[PathLike] = (),
        *,
        without_model: bool = False,
        without_prior: bool = False,
        without_geometry: bool = False,
        without_compile_facts: bool = False,
        without_counters: bool = False,
    ) -> None:
        ignored = without_geometry, without_compile_facts, without_counters  # as KS_SIGNALS_ flags
        options = _abi.ks_selector_options(
            without_model=without_model,
            without_prior=without_prior,
            without_signals=sum(1 << bit for bit, is_ignored in enumerate(ignored) if is_ignored),
        )
        self._create(lib.ks_selector_create, ctypes.byref(options))
        for path in paths(priors):
            lib.ks_selector_add_prior(self, path)


class Baseline(Handle):
    """One of default, random, grid, exhaustive, genetic, annealing, swarm and local."""

    _release = lib.ks_baseline_release

    def __init__(self, name: str) -> None:
        self._create(lib.ks_baseline_create, encode(name))


@dataclass(frozen=True)
class Budget:
    """Limits on a whole run. By default it has 40 benchmarks per problem, unless `seconds` is set
    or the search is exhaustive, and no profiles."""

    benchmarks: int | None = None
    profiles: int | None = None
    compiles: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if 0 in (self.benchmarks, self.compiles, self.seconds):  # C would take 0 for the default
            raise ValueError("a budget of 0 benchmarks, compiles or seconds can time nothing")


def budget_pointer(budget: Budget | None) -> Any:
    if not isinstance(budget, Budget | None):
        raise TypeError(f"expected a budget such as Budget(benchmarks=12), not {budget!r}")
    return budget and ctypes.pointer(_abi.ks_budget(**vars(budget)))


@dataclass(frozen=True)
class RunInfo:
    """What a run has spent, and why it stopped."""

    benchmarks: int
    profiles: int
    compiles: int
    seconds: float
    failures: int
    resumed: int
    progress: float
    counters_note: str | None
    stop: str

    @classmethod
    def _of(cls, run: object) -> "RunInfo":
        info = lib.ks_run_get_info(run).contents
        values = {name: getattr(info, name) for name in cls.__dataclass_fields__}
        values["counters_note"] = info.counters_note and decode(info.counters_note)
        values["stop"] = decode(lib.ks_stop_name(info.stop))
        return cls(**values)


# Called after each trial. Returning False cancels the run.
Progress = Callable[[RunInfo, Trial], bool | None]


class Run(Handle):
    """A search that is finished, or one that the host drives: see Run.begin()."""

    _release = lib.ks_run_release
    family: Family
    _kept: object
    _gpu: str

    @classmethod
    def begin(
        cls,
        collector: Collector,
        problems: "Problems" = None,
        *,
        weights: Sequence[float] | None = None,
        strategy: Selector | Baseline | str = "selector",
        budget: Budget | None = None,
        seed: int = 0,
        results: Results | None = None,
        log: PathLike | None = None,
    ) -> "Run":
        """Starts a run in which the host measures: ask() and tell() in turn, then finish()."""
        family = expect(collector, Collector).family
        options = tune_options(family, problems, weights, strategy, budget, seed, results, log)
        return cls._start(lib.ks_run_begin, collector, family, options)

    @classmethod
    def _start(
        cls, function: Any, tuner: Any, family: Family, options: _abi.ks_tune_options
    ) -> "Run":
        with calling_back():
            run = cls._made_by(function, tuner, ctypes.byref(options))
        run.family, run._gpu = family, tuner.device.name
        run._kept = tuner if isinstance(tuner, Collector) else None  # for its observers
        return run

    def ask(self) -> tuple[Problem, Config] | None:
        """What to measure next, or None when the search is over."""
        problem, config = ctypes.c_void_p(), ctypes.c_void_p()
        with calling_back():
            lib.ks_run_ask(self, ctypes.byref(problem), ctypes.byref(config))
        if not (problem.value and config.value):
            return None
        return Problem._copied(problem.value, self.family), Config._copied(
            config.value, self.family
        )

    def tell(self, time_us: float = math.nan, outcome: str = "ok") -> None:
        with calling_back():
            lib.ks_run_tell(self, number(outcome, OUTCOMES, "the outcome"), time_us)

    def finish(self) -> None:
        with calling_back():
            lib.ks_run_finish(self)

    def cancel(self) -> None:
        lib.ks_run_cancel(self)

    @property
    def info(self) -> RunInfo:
        return RunInfo._of(self)

    @property
    def trials(self) -> list[Trial]:
        """The benchmarked configurations in order, ready for pandas.DataFrame()."""
        indexes = range(lib.ks_run_trial_count(self))
        return [Trial(lib.ks_run_trial(self, index), self.family) for index in indexes]

    @property
    def winners(self) -> list[Trial | None]:
        """For each problem, the best trial, or None if nothing was timed."""
        return self._for_each_problem(lib.ks_run_best)

    @property
    def defaults(self) -> list[Trial | None]:
        """For each problem, the default as it was timed beside the winner."""
        return self._for_each_problem(lib.ks_run_default)

    @property
    def best(self) -> Trial:
        """The winner of a run with one problem."""
        winners = self.winners
        if len(winners) != 1 or winners[0] is None:
            raise ValueError("the run has no single winner; see its `winners`")
        return winners[0]

    @property
    def summary(self) -> str:
        """What outputs were checked against, and the failures by cause, for people to read."""
        return text_of(lib.ks_run_summary, self)

    def _for_each_problem(self, function: Any) -> list[Trial | None]:
        trials = (function(self, index) for index in range(lib.ks_run_problem_count(self)))
        return [Trial(trial, self.family) if trial else None for trial in trials]


# A list holds several problems; a tuple is the sizes of one.
Problems = ProblemLike | list[Any] | Workload


def tune_options(
    family: Family,
    problems: Problems,
    weights: Sequence[float] | None,
    strategy: Selector | Baseline | str,
    budget: Budget | None,
    seed: int,
    results: Results | None,
    log: PathLike | None,
) -> _abi.ks_tune_options:
    if isinstance(problems, Workload):
        weights = problems.weights if weights is None else weights
        problems = problems.problems
    if not isinstance(problems, list):
        problems = [] if problems is None else [problems]
    posed = [family.problem(problem) for problem in problems]
    if weights is not None and len(weights) != len(posed):
        raise ValueError(f"there are {len(posed)} problems but {len(weights)} weights")
    if isinstance(strategy, str):
        strategy = Selector() if strategy == "selector" else Baseline(strategy)
    is_baseline = isinstance(strategy, Baseline)

    options = _abi.ks_tune_options(
        problems=pointers(posed),
        problem_count=len(posed),
        weights=None if weights is None else (ctypes.c_double * len(weights))(*weights),
        selector=None if is_baseline else address(strategy, Selector),
        baseline=strategy._as_parameter_ if is_baseline else None,
        budget=budget_pointer(budget),
        seed=seed,
        results=address(results, Results),
        log=log,
    )
    options.handles = posed, strategy  # the struct holds only their addresses
    return options


class _ProgressBar:
    WIDTH = 24

    def __init__(self) -> None:
        self.line = ""

    def __call__(self, info: RunInfo, _trial: Trial) -> None:
        bar = "#" * round(info.progress * self.WIDTH)
        spent = f"{info.seconds:.0f} s, {info.benchmarks} tried, {info.failures} failed"
        self.line = f"[{bar:.<{self.WIDTH}}] {info.progress:4.0%}  {spent}"
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            print(f"\r{self.line}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.line:
            print(f"\r{self.line}", file=sys.stderr)


def watched_run(
    function: Any,
    tuner: Handle,
    family: Family,
    options: _abi.ks_tune_options,
    progress: Progress | bool,
) -> Run:
    """There is always a progress callback, since that is how Ctrl-C gets through."""
    bar = _ProgressBar()
    listener = bar if progress is True else progress

    def report(run: int, trial: int) -> bool:
        wish = listener(RunInfo._of(run), Trial(trial, family)) if listener else None
        return (wish is None or bool(wish)) and pending.error is None

    options.progress = callback(_abi.ks_progress_fn, report, False, fatal=False)
    try:
        run = Run._start(function, tuner, family, options)
    finally:
        bar.close()
    if progress is True:
        print(run.summary, end="", file=sys.stderr)
    return run


def tune(
    collector: Collector,
    problems: Problems = None,
    *,
    weights: Sequence[float] | None = None,
    strategy: Selector | Baseline | str = "selector",
    budget: Budget | None = None,
    seed: int = 0,
    results: ResultsLike = None,
    log: PathLike | None = None,
    refresh: bool = False,
    progress: Progress | bool = False,
) -> Run:
    """Searches, races the finalists, and adds the winners to `results`.

    If `results` is a path, each problem is saved there as it finishes, so nothing that ends the run
    loses it. `progress` is a callback, or True for a bar and the summary on stderr.
    """
    family = expect(collector, Collector).family
    store = None if results is None else as_results(results)
    options = tune_options(family, problems, weights, strategy, budget, seed, store, log)
    options.refresh = refresh
    if store is not None and store is not results:
        store.autosave()
    try:
        return watched_run(lib.ks_tune, collector, family, options, progress)
    finally:
        if store is not None and store is not results:
            store.save()
