"""For each problem on each GPU, the choice between our kernel and PyTorch's operator."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._context import Context, Plan
from .._errors import Error, IllegalError, UnsupportedError
from .._library import PathLike
from .._model import Problem
from ._race import Race, is_slower

# A race costs about a millisecond, which a size that comes up in only one step would not earn back.
CALLS_BEFORE_RACE = 32

log = logging.getLogger("kernelselect")


@dataclass
class Settings:
    results: PathLike | None = None
    repeatable: bool = False


settings = Settings()
# Never closed, since captured CUDA graphs may still launch their kernels.
_contexts: dict[tuple[int, PathLike | None], Context] = {}
_making_context = threading.Lock()
_warnings_given: set[type] = set()


def context_of(ordinal: int) -> Context:
    key = ordinal, settings.results
    with _making_context:
        if key not in _contexts:
            _contexts[key] = Context(settings.results, ordinal)
        return _contexts[key]


def is_repeatable() -> bool:
    return settings.repeatable or torch.are_deterministic_algorithms_enabled()


def _is_likely_to_win(plan: Plan) -> bool:
    """On Hopper, the portable GEMM is chosen for 16-bit types only where it beats our others."""
    if plan.choice.config.get("kernel") != "portable":
        return True
    return plan.context.device.capability == 90 and plan.problem["dtype"] != "f32"


class Choice:
    """PyTorch serves while the kernel loads. Then the likely winner does, until a race has shown
    the real one."""

    def __init__(self, problem: Problem, ordinal: int) -> None:
        self.problem, self.ordinal = problem, ordinal
        self.calls = 0
        self.plan: Plan | None = None
        self.is_ours = False
        self.is_final = False
        self.reason = "its kernel is being compiled"
        self._race = Race()
        self._loading = threading.Lock()
        self._has_begun_loading = False

    def load(self) -> None:
        """Waits for the kernel, even if another thread is loading it."""
        self._has_begun_loading = True
        with self._loading:
            if self.plan or self.is_final:
                return
            try:
                plan = Plan(context_of(self.ordinal), self.problem)
            except Error as error:
                return self.give_up(error)
            self.plan = plan  # first, since another thread launches it once is_ours is set
            self.is_ours = _is_likely_to_win(plan)
            self.reason = "not raced yet" if self.is_ours else "PyTorch's is usually faster"

    def give_up(self, error: Error) -> None:
        self.is_ours, self.is_final, self.reason = False, True, str(error)
        is_expected = isinstance(error, UnsupportedError | IllegalError)
        if not is_expected and type(error) not in _warnings_given:
            _warnings_given.add(type(error))
            log.warning("PyTorch runs what kernelselect cannot: %s", error)

    def run_undecided(self, ours: Callable[[], Any], stock: Callable[[], Any]) -> Any:
        # A graph keeps what it captures, so there our kernel is worth the wait.
        if torch.cuda.is_current_stream_capturing() or is_repeatable():
            self.load()
        elif not self._has_begun_loading:
            self._has_begun_loading = True
            threading.Thread(target=self.load, name="kernelselect", daemon=True).start()
        elif self.plan and self.calls > CALLS_BEFORE_RACE:
            with torch.cuda.device(self.ordinal):
                if self._race.wants_samples:
                    return self._race.sample(ours, stock)
                self._finish_race()
        return ours() if self.is_ours else stock()

    def _finish_race(self) -> None:
        if self._race.is_abandoned:
            self.is_final, self.reason = True, "the host was too slow for a race"
        elif times := self._race.times_us():
            self.is_ours, self.is_final = not is_slower(*times), True
            self.reason = "{:.1f} us against PyTorch's {:.1f}".format(*times)


choices: dict[tuple[str, int], Choice] = {}


def choice_for(problem: Problem, ordinal: int) -> Choice:
    key = repr(problem), ordinal
    return choices.get(key) or choices.setdefault(key, Choice(problem, ordinal))
