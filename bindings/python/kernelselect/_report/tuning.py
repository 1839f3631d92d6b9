"""What tuning found out about one problem: the ranking, the parameters' effects, the failures."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

Json = dict[str, Any]

TIME = "time_us"
FITTING_PASSES = 12
UNLIKELY = 0.05

_NUMBER = re.compile(r"(?<![\w.])[-+]?(0x[\da-f]+|\d+\.?\d*(e[-+]?\d+)?|nan\b|inf\b)", re.I)


def spelled_value(value: object) -> str:
    """As the library spells it. 4096.0 is 4096, since tools that save JSON confuse the two."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def spelled(values: Json, separator: str = ",") -> str:
    return separator.join(f"{name}={spelled_value(value)}" for name, value in values.items())


def key_of(values: Mapping[str, object]) -> str:
    """The same in whichever order a file lists them."""
    return spelled(dict(sorted(values.items())))


@dataclass(frozen=True)
class Objective:
    name: str = TIME
    maximize: bool = False

    def of(self, trial: Json) -> float | None:
        """None if the trial failed, or lacks the signal."""
        if trial["outcome"] != "ok":
            return None
        value = trial[TIME] if self.name == TIME else trial.get("signals", {}).get(self.name)
        return None if value is None else float(value)

    def cost(self, trial: Json) -> float:
        """Less is better."""
        value = self.of(trial)
        return math.inf if value is None else -value if self.maximize else value


@dataclass
class Effect:
    """How much one parameter mattered."""

    parameter: str
    share: float  # of the variance of the objective
    best_by_value: dict[str, Json]  # the best trial that has each value


@dataclass
class Cause:
    """The failures that have one outcome and, but for its numbers, one message."""

    outcome: str
    message: str
    trials: list[Json]


@dataclass
class Tuning:
    """One problem, tuned for one objective. Trials are lines of a log, keyed by configuration."""

    problem: str
    objective: Objective
    searched: dict[str, Json]  # shared between objectives, since a run resumes from any of them
    raced: dict[str, Json] = field(default_factory=dict)
    winner_key: str | None = None  # once the run has ended
    default_key: str | None = None

    @cached_property
    def trials(self) -> dict[str, Json]:
        """Finalists have the race's timing, which is the one that decided."""
        trials = dict(self.searched)
        for key, raced in self.raced.items():
            searched = trials.get(key, {})
            signals = searched.get("signals", {}) | raced.get("signals", {})
            trials[key] = searched | raced | {"signals": signals}
        return trials

    @cached_property
    def ranking(self) -> list[str]:
        """The winner, and then the others that worked, best first."""
        costs = {key: self.objective.cost(trial) for key, trial in self.trials.items()}
        ranking = sorted((key for key in costs if costs[key] < math.inf), key=costs.__getitem__)
        winner = self.winner_key or next((key for key in ranking if key in self.raced), None)
        return sorted(ranking, key=lambda key: key != winner)

    @property
    def winner(self) -> Json | None:
        return self.trials[self.ranking[0]] if self.ranking else None

    @property
    def default(self) -> Json | None:
        return self.trials.get(self.default_key or "")

    def gain(self, trial: Json, over: Json | None) -> float | None:
        """How many times better `trial` is. None where a ratio has no meaning."""
        ours, theirs = self.objective.of(trial), self.objective.of(over) if over else None
        if ours is None or theirs is None or min(ours, theirs) <= 0:
            return None
        return ours / theirs if self.objective.maximize else theirs / ours

    @cached_property
    def varied(self) -> list[str]:
        """The parameters that have several values among the configurations that worked."""
        configs = [self.trials[key]["config"] for key in self.ranking]
        first = configs[0] if configs else {}
        return [name for name in first if any(each.get(name) != first[name] for each in configs)]

    def effects(self) -> list[Effect]:
        """Of the parameters that varied, the largest first."""
        trials = [self.trials[key] for key in self.ranking]
        columns = {
            name: [spelled_value(trial["config"].get(name)) for trial in trials]
            for name in self.varied
        }
        scores = [self.objective.of(trial) or 0 for trial in trials]
        if not columns or min(scores) == max(scores):
            return []
        if min(scores) > 0:  # parameters tend to multiply a time rather than add to it
            scores = [math.log(score) for score in scores]
        shares = _variance_shares(list(columns.values()), scores)
        effects = [
            Effect(name, share, dict(zip(reversed(column), reversed(trials), strict=True)))
            for (name, column), share in zip(columns.items(), shares, strict=True)
        ]
        return sorted(effects, key=lambda effect: -effect.share)

    def causes(self) -> list[Cause]:
        """The compiler's errors first, and then the most frequent."""
        causes: dict[tuple[str, str], Cause] = {}
        for trial in self.trials.values():
            if trial["outcome"] != "ok":
                message = _telling_line(str(trial.get("failure", "")))
                # Release 1.0 and other tools name no cause.
                key = trial["outcome"], str(trial.get("cause") or _NUMBER.sub("#", message))
                causes.setdefault(key, Cause(trial["outcome"], message, [])).trials.append(trial)
        return sorted(
            causes.values(), key=lambda each: (each.outcome != "compile_failed", -len(each.trials))
        )

    def shared_values(self, cause: Cause) -> Json:
        """The values that all of the cause's failures have, where that is hardly by chance."""

        def fraction(trials: Collection[Json], name: str, value: object) -> float:
            return fmean(trial["config"].get(name) == value for trial in trials)

        count = len(cause.trials)
        return {
            name: value
            for name, value in cause.trials[0]["config"].items()
            if count > 1
            and fraction(cause.trials, name, value) == 1
            and fraction(self.trials.values(), name, value) ** count < UNLIKELY
        }


def _telling_line(failure: str) -> str:
    """A compiler's log may begin with warnings."""
    lines = failure.strip().splitlines() or [""]
    return next((line for line in lines if re.search(r"\b(error|fatal)\b", line)), lines[0]).strip()


def _variance_shares(columns: Sequence[Sequence[str]], scores: Sequence[float]) -> list[float]:
    """Fits the scores as a sum of one term per column, and gives each term's share of the variance.

    The terms are fitted together, by backfitting. A search keeps returning to its best
    configuration, so a parameter looked at alone would get credit for the values beside it.
    """
    mean = fmean(scores)
    residuals = [score - mean for score in scores]
    counts = [Counter(column) for column in columns]
    terms = [dict.fromkeys(count, 0.0) for count in counts]
    for _ in range(FITTING_PASSES):
        for column, count, term in zip(columns, counts, terms, strict=True):
            sums: dict[str, float] = defaultdict(float)
            for value, residual in zip(column, residuals, strict=True):
                sums[value] += residual
            # Counting one more trial with no effect keeps a rarely tried value from fitting noise.
            steps = {value: (sums[value] - term[value]) / (count[value] + 1) for value in term}
            residuals = [each - steps[value] for value, each in zip(column, residuals, strict=True)]
            term.update({value: term[value] + steps[value] for value in term})
    explained = [
        sum(count[value] * term[value] ** 2 for value in term)
        for count, term in zip(counts, terms, strict=True)
    ]
    total = sum(explained) + sum(residual**2 for residual in residuals)
    return [each / total if total else 0 for each in explained]
