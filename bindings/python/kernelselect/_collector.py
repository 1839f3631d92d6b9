"""Trials, and the collector that makes them."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _abi
from ._abi import decode, encode, encode_path
from ._errors import CancelledError
from ._library import Handle, PathLike, callback, calling_back, lib, pointers
from ._model import (
    Config,
    ConfigLike,
    Device,
    DeviceLike,
    Family,
    Problem,
    ProblemLike,
    Space,
    as_config,
    as_device,
    as_family,
)


class Trial(dict[str, Any]):
    """What was learnt about one configuration on one problem.

    As a dict it is one flat row, so that pandas.DataFrame(trials) is a table: the parameters, the
    time, the outcome, the signals and the rest. Where names clash, the first of those has the key.
    """

    def __init__(self, pointer: int | None, family: Family) -> None:
        self.problem = Problem._copied(lib.ks_trial_problem(pointer), family)
        self.config = Config._copied(lib.ks_trial_config(pointer), family)
        self.outcome = decode(lib.ks_outcome_name(lib.ks_trial_outcome(pointer)))
        self.time_us: float = lib.ks_trial_time_us(pointer)
        self.spread: float = lib.ks_trial_spread(pointer)
        self.failure = decode(lib.ks_trial_failure(pointer))
        self.cause = decode(lib.ks_trial_cause(pointer))
        self.reference = decode(lib.ks_reference_name(lib.ks_trial_reference(pointer)))
        self.reference_text = decode(lib.ks_trial_reference_text(pointer))
        samples = range(lib.ks_trial_sample_count(pointer))
        self.samples_us: list[float] = [lib.ks_trial_sample_us(pointer, i) for i in samples]
        self.reason = decode(lib.ks_trial_reason(pointer))
        self.bottleneck = decode(lib.ks_bottleneck_name(lib.ks_trial_bottleneck(pointer)))
        self.evidence = decode(lib.ks_trial_evidence(pointer))
        self.advice = decode(lib.ks_trial_advice(pointer))
        count = lib.ks_trial_signal_count(pointer)
        names = [lib.ks_trial_signal_name(pointer, index) for index in range(count)]
        self.signals: dict[str, float] = {
            decode(name): lib.ks_trial_signal(pointer, name) for name in names
        }

        super().__init__(self.config)
        row = {"time_us": self.time_us, "spread": self.spread, "outcome": self.outcome}
        words = {"bottleneck": self.bottleneck, "reason": self.reason, "failure": self.failure}
        words["reference"] = self.reference
        for name, value in (self.signals | row | words | {"problem": str(self.problem)}).items():
            self.setdefault(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # the row alone can leave the process


Observer = Callable[[Trial], Mapping[str, float] | None]


def set_signals(trial: int, signals: Mapping[str, float] | None) -> None:
    for name, value in (signals or {}).items():
        lib.ks_trial_set_signal(trial, encode(name), float(value))


class Collector(Handle):
    """Gets signals about a family's candidates. The options are those of ks_collector_options."""

    _release = lib.ks_collector_release

    def __init__(
        self,
        family: Family | str,
        device: DeviceLike = None,
        *,
        samples: int | None = None,
        compile_threads: int | None = None,
        cache_dir: PathLike | None = None,
        read_only_cache_dir: PathLike | None = None,
        cache_limit_bytes: int | None = None,
        counters: str | None = None,
        objective: str | None = None,
        maximize: bool = False,
        warm_cache: bool = False,
        timing: str | None = None,
        energy: bool = False,
        isolate: bool = False,
        worker: PathLike | None = None,
        time_limit_seconds: float | None = None,
        cublaslt: bool = False,
    ) -> None:
        self.family = as_family(family)
        on_host = device is None and self.family._is_host_function
        self.device = Device.host() if on_host else as_device(device)
        if cublaslt:
            self.device = self.device.allow_cublaslt()
        self._callbacks: list[object] = []
        options = _abi.ks_collector_options(
            samples=samples,
            compile_threads=compile_threads,
            cache_dir=cache_dir,
            read_only_cache_dir=read_only_cache_dir,
            cache_limit_bytes=cache_limit_bytes,
            counters=counters,
            objective=objective,
            maximize=maximize,
            warm_cache=warm_cache,
            timing=timing,
            energy=energy,
            isolate=isolate,
            worker=worker,
            time_limit_seconds=time_limit_seconds,
        )
        self._create(lib.ks_collector_create, self.family, self.device, ctypes.byref(options))
        if self.family._has_callbacks:
            # Those callbacks cannot end a run when they raise, but an observer then does.
            self._observe(lambda _trial: 0, lambda _trial: 0)

    @classmethod
    def replay(cls, path: PathLike) -> "Collector":
        """Answers from a trial log, a Kernel Tuner cache, or a T4 or KTT file. It needs no GPU."""
        owner = cls._made_by(lib.ks_collector_replay, encode_path(path))
        collector = cls.__new__(cls)  # a second name for it, so that no reference makes a cycle
        collector._as_parameter_, collector._callbacks = owner._as_parameter_, []
        collector.family = Family._borrowed(lib.ks_collector_family(owner), owner)
        collector.device = Device._borrowed(lib.ks_collector_device(owner), owner)
        return collector

    @property
    def problems(self) -> list[Problem]:
        """Those of a recording; a live collector has none."""
        indexes = range(lib.ks_collector_problem_count(self))
        return [Problem._copied(lib.ks_collector_problem(self, i), self.family) for i in indexes]

    def optimum_us(self, problem: ProblemLike) -> float:
        """The best time in a recording; NaN for a live collector."""
        return float(lib.ks_collector_optimum_us(self, self.family.problem(problem)))

    def space(self, problem: ProblemLike = None) -> Space:
        with calling_back():
            space = Space._made_by(lib.ks_collector_space, self, self.family.problem(problem))
        space.family = self.family
        return space

    def observe(
        self, after: Observer | None = None, before: Callable[[Trial], object] | None = None
    ) -> None:
        """Calls these around each timing. `after` may return signals to add, by name."""
        family = self.family

        def call_before(trial: int) -> int:
            if before:
                before(Trial(trial, family))
            return 0

        def call_after(trial: int) -> int:
            set_signals(trial, after(Trial(trial, family)) if after else None)
            return 0

        self._observe(call_before, call_after)

    def _observe(self, before: Callable[[int], int], after: Callable[[int], int]) -> None:
        observer = _abi.ks_observer(
            before=callback(_abi.ks_observer_fn, before, CancelledError.status),
            after=callback(_abi.ks_observer_fn, after, CancelledError.status),
        )
        lib.ks_collector_observe(self, ctypes.byref(observer))
        self._callbacks.append(observer)

    def compile(self, problem: ProblemLike = None, config: ConfigLike | None = None) -> Trial:
        """Compile facts alone. Here and below, parameters left out have their default."""
        return self._measure(lib.ks_collector_compile, problem, config)

    def benchmark(self, problem: ProblemLike = None, config: ConfigLike | None = None) -> Trial:
        """Compiles, checks the output and, only if it is right, times it."""
        return self._measure(lib.ks_collector_benchmark, problem, config)

    def profile(self, problem: ProblemLike = None, config: ConfigLike | None = None) -> Trial:
        """A benchmark, with counters and a bottleneck class."""
        return self._measure(lib.ks_collector_profile, problem, config)

    def race(self, problem: ProblemLike, configs: Sequence[ConfigLike]) -> list[Trial]:
        """Benchmarks them interleaved, so that all see the same clocks."""
        posed = self.family.problem(problem)
        parsed = [as_config(config, posed, self.device) for config in configs]
        return self._take(lib.ks_collector_race, len(parsed), posed, pointers(parsed), len(parsed))

    def _measure(self, function: Any, problem: ProblemLike, config: ConfigLike | None) -> Trial:
        posed = self.family.problem(problem)
        return self._take(function, 1, posed, as_config(config, posed, self.device))[0]

    def _take(self, function: Any, count: int, *arguments: object) -> list[Trial]:
        trials = (ctypes.c_void_p * count)()
        try:
            with calling_back():
                function(self, *arguments, trials)
            return [Trial(trial, self.family) for trial in trials]
        finally:
            for trial in trials:
                lib.ks_trial_release(trial)
