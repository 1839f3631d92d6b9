"""One call of tune_kernel(): the search, on the GPU or over a cache, and its results."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .._collector import Collector, Trial
from .._description import Description
from .._errors import BudgetError, CancelledError, NotFoundError
from .._model import Config
from .._tuning import Budget, RunInfo, tune
from ._cache import Cache
from ._formulas import Params
from ._output import as_line
from ._parameters import Parameters
from ._restrictions import Restrictions
from ._results import PHASES, Objective, error_in, result_in_cache, result_of
from ._strategies import Strategy

# The objective that the library is given. If it were the time, the library would stop timing a slow
# candidate early, and Kernel Tuner's results have every sample.
SCORE = "score"


@dataclass
class Session:
    parameters: Parameters
    restrictions: Restrictions
    objective: Objective
    strategy: Strategy
    seed: int
    quiet: bool
    verbose: bool
    results: list[Params] = field(default_factory=list)
    simulated_ms: float = 0

    def line(self, result: Params) -> str:
        keys = [*self.parameters.values, "time", *self.objective.metrics, self.objective.name]
        return as_line(result, keys)

    def usable_entries(self, cache: Cache) -> dict[str, Params]:
        """The cache's entries that lie in this run's space, with the script's own values."""
        found = ((self.parameters.in_entry(entry), entry) for entry in cache.entries.values())
        return {
            self.parameters.key(params): entry | params
            for params, entry in found
            if params is not None and self.restrictions.allow(params)
        }

    def recall(self, entry: Params) -> Params:
        return self.objective.add_metrics(result_in_cache(entry))

    def resume(self, cache: Cache) -> None:
        """Failures are tried again, since the kernel or its answer may have been mended."""
        known = {k: entry for k, entry in self.usable_entries(cache).items() if not error_in(entry)}
        self.results += map(self.recall, known.values())
        if known:
            self.restrictions.add(lambda **params: self.parameters.key(params) not in known)

    def measure(
        self, collector: Collector, signals: Mapping[str, str], cache: Cache | None
    ) -> None:
        def result(trial: Trial) -> Params:
            params = self.parameters.of(trial.config)
            return self.objective.add_metrics(result_of(trial, params, signals))

        def keep(trial: Trial) -> bool:
            self._add(found := result(trial))
            if cache:
                cache.add(self.parameters.key(found), found)
            return True

        collector.observe(lambda trial: {SCORE: self.objective.score(result(trial))})
        self._search(collector, keep, self.strategy.seconds)

    def simulate(self, description: Description, cache: Cache) -> None:
        """The space is what the cache holds, and the clock adds up what its entries once took."""
        known = self.usable_entries(cache)
        self.restrictions.add(lambda **params: self.parameters.key(params) in known)

        def entry(config: Config) -> Params:
            return known[self.parameters.key(self.parameters.of(config))]

        def look_up(_problem: object, config: Config) -> Mapping[str, float] | str:
            result = self.recall(entry(config))
            if "__error__" in result:
                return "compile_failed" if "Compil" in str(result["__error__"]) else "launch_failed"
            return {"time_us": 1e3 * result["time"], SCORE: self.objective.score(result)}

        def keep(trial: Trial) -> bool:
            self._add(self.recall(entry(trial.config)))
            self.simulated_ms += sum(entry(trial.config).get(f"{p}_time", 0) for p in PHASES[:3])
            return self.simulated_ms < 1e3 * (self.strategy.seconds or math.inf)

        self.restrictions.describe(description)
        description.set_host_function(look_up)
        description.set_objective(SCORE, self.objective.maximize)
        self._search(Collector(description.family(), samples=1), keep, None)

    def _add(self, result: Params) -> None:
        self.results.append(result)
        if "__error__" not in result and not self.quiet:
            print(self.line(result))
        elif "__error__" in result and self.verbose:
            reason = str(result.get("failure", result["__error__"])).partition("\n")[0]
            print(f"skipping {as_line(result, self.parameters.values)}: {reason}")

    def _search(
        self, collector: Collector, keep: Callable[[Trial], bool], seconds: float | None
    ) -> None:
        untried = len(collector.space())
        if not untried and not self.results:
            config = Config(
                collector.family, {n: v[0] for n, v in collector.family.parameters.items()}
            )
            raise ValueError(f"the space is empty: {config.why_illegal(None, collector.device)}")
        if self.verbose:
            print(f"The space has {untried + len(self.results)} configurations.")
        benchmarks = self.strategy.evaluations(untried + len(self.results)) - len(self.results)
        if benchmarks <= 0:
            return

        has_wrong_output = False

        def report(info: RunInfo, trial: Trial) -> bool:
            nonlocal has_wrong_output
            has_wrong_output |= trial.outcome == "wrong"

            # The results have no place for the final race, so the run is stopped before it.
            is_done = info.benchmarks == benchmarks and info.failures < benchmarks
            return keep(trial) and not is_done

        try:
            summary = tune(
                collector,
                collector.family.problem(),
                strategy=self.strategy.name,
                budget=Budget(benchmarks=benchmarks, seconds=seconds),
                seed=self.seed,
                progress=report,
            ).summary
        except (BudgetError, CancelledError, NotFoundError) as error:
            if self.objective.best(self.results) is None:
                raise RuntimeError(str(error)) from None
            summary = f"Apart from the cached results, {error}\n"

        # Kernel Tuner stops at a wrong output, so a quiet script does not expect to miss one.
        if has_wrong_output or not self.quiet:
            print(summary, end="", file=sys.stderr if self.quiet else sys.stdout)
