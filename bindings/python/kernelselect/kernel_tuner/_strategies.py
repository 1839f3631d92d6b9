"""Kernel Tuner's strategies and their options, as a strategy and a budget of the library's."""

import math
from collections.abc import Mapping
from typing import Any

from .._habits import COUNTERPARTS
from ._refusals import refusal

USUAL_EVALUATIONS = 100
USUAL_FRACTION = 0.1


class Strategy:
    def __init__(self, given: Any, options: Mapping[str, Any] | None) -> None:
        known = {None: "exhaustive", "selector": "selector"} | COUNTERPARTS
        if not isinstance(given, str | None) or given not in known:
            raise refusal(f"the strategy {given}", f"choose among {', '.join(COUNTERPARTS)}")
        self.name = known[given]

        rest = dict(options or {})
        self.seconds: float | None = rest.pop("time_limit", None)
        self._max_fevals = rest.pop("max_fevals", None)
        self._fraction = rest.pop("fraction", USUAL_FRACTION) if self.name == "random" else 1
        if rest:
            raise refusal(f"the strategy option {', '.join(rest)}", "give max_fevals or time_limit")
        if any(n is not None and n <= 0 for n in (self.seconds, self._max_fevals, self._fraction)):
            raise ValueError(f"expected strategy_options above 0, not {options}")

    def evaluations(self, space_size: int) -> int:
        if self._max_fevals is not None:
            return int(min(self._max_fevals, space_size))
        if self.name in ("exhaustive", "random") or self.seconds:
            return math.ceil(space_size * self._fraction)
        return min(USUAL_EVALUATIONS, space_size)
