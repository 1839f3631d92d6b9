"""Trials as Kernel Tuner's results: a dict for each configuration, with times in milliseconds."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone
from numbers import Real
from typing import Any

from .._collector import Trial
from ._formulas import Params, evaluate
from ._refusals import refusal

ERRORS = ("CompilationFailedConfig", "RuntimeFailedConfig", "InvalidConfig", "ErrorConfig")
PHASES = ("compile", "verification", "benchmark", "strategy", "framework")
MEASUREMENTS = {"time", "times", "timestamp", *(f"{phase}_time" for phase in PHASES)}

HIGHER_IS_BETTER = {
    **dict.fromkeys(["time", "energy", "cost", "loss"], False),
    **dict.fromkeys(["fitness", "GB/s", "TB/s", "GFLOP/s", "TFLOP/s"], True),
    **dict.fromkeys(["GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J"], True),
}

# The signal behind each quantity that Kernel Tuner's NVMLObserver can be asked for.
NVML_SIGNALS = {
    "nvml_energy": "energy_j",
    "nvml_power": "power_w",
    "temperature": "temperature_c",
    "core_freq": "sm_clock_mhz",
    "mem_freq": "memory_clock_mhz",
}


def as_error(name: str) -> str:
    """Kernel Tuner's helpers, such as store_output_file(), want an instance of its own class."""
    their_class = getattr(sys.modules.get("kernel_tuner.util"), name, None)
    return their_class() if their_class else name


def error_in(entry: Params) -> str | None:
    """The name of a cache entry's error, or None. Older caches have it in place of the time."""
    named = (str(value) for value in entry.values() if isinstance(value, str))
    return next((name for name in named if name in ERRORS), None)


def observed_signals(observers: Iterable[Any] | None) -> dict[str, str]:
    """The library's signal for each key that the observers would add to a result. The observers
    themselves are never run."""
    signals = {}
    for observer in observers or ():
        kind = type(observer).__name__
        if kind == "NVMLObserver":
            power = getattr(getattr(observer, "continuous_observer", None), "observables", [])
            for name in [*observer.observables, *power]:
                if name not in NVML_SIGNALS:
                    raise refusal(f"the observable {name}", f"ask for {', '.join(NVML_SIGNALS)}")
                signals[name] = NVML_SIGNALS[name]
        elif kind != "RegisterObserver":  # every result has num_regs
            raise refusal(f"the observer {kind}", "kernelselect.tune_kernel() takes functions")
    return signals


def result_of(trial: Trial, params: Params, signals: Mapping[str, str]) -> Params:
    result = dict(params)
    if trial.outcome == "ok":
        result["time"] = trial.time_us / 1e3
        result["times"] = [sample / 1e3 for sample in trial.samples_us]
        result |= {key: trial.signals.get(name, math.nan) for key, name in signals.items()}
        result["num_regs"] = int(trial.signals["registers"])
    else:
        result["__error__"] = as_error(ERRORS[trial.outcome != "compile_failed"])
        result["failure"] = f"{trial.outcome}: {trial.failure}"
    result |= {f"{phase}_time": 1e3 * trial.signals.get(f"{phase}_seconds", 0) for phase in PHASES}
    return result | {"timestamp": str(datetime.now(timezone.utc))}


def result_in_cache(entry: Params) -> Params:
    """A cached result, with its phases at 0 ms since this run spent no time on it."""
    result = entry | {f"{phase}_time": 0 for phase in PHASES}
    return result | {"__error__": as_error(error)} if (error := error_in(entry)) else result


class Objective:
    """The metrics, and the quantity by which results are ranked."""

    def __init__(
        self,
        metrics: Mapping[str, Any] | None,
        objective: Any,
        higher_is_better: Any,
        objectives: Mapping[str, bool] | None,
    ) -> None:
        if not isinstance(metrics, Mapping | None):
            raise ValueError("expected the metrics as a dict")
        self.metrics = dict(metrics or {})
        if objectives:
            objective, higher_is_better = list(objectives), list(objectives.values())
        if isinstance(objective, list) and len(objective) > 1:
            raise refusal("more than one objective", "combine them in a metric")
        self.name: str = (objective[0] if isinstance(objective, list) else objective) or "time"
        higher = higher_is_better[0] if isinstance(higher_is_better, list) else higher_is_better
        if higher is None and self.name not in HIGHER_IS_BETTER:
            raise ValueError(f"give objective_higher_is_better for the objective {self.name}")
        self.maximize = bool(HIGHER_IS_BETTER[self.name] if higher is None else higher)

    def add_metrics(self, result: Params) -> Params:
        """Adds the metrics in their order, since one may read another."""
        for name, formula in () if "__error__" in result else self.metrics.items():
            result[name] = evaluate(formula, result)
        return result

    def score(self, result: Params) -> float:
        """NaN for a failure."""
        if "__error__" in result:
            return math.nan
        if not isinstance(result.get(self.name), Real):
            raise ValueError(f"the objective {self.name} is no number among {', '.join(result)}")
        return float(result[self.name])

    def best(self, results: Sequence[Params]) -> Params | None:
        ranked = [result for result in results if math.isfinite(self.score(result))]
        return (max if self.maximize else min)(ranked, key=self.score, default=None)
