"""Times our kernel against PyTorch's on a model's own calls, without ever waiting for the GPU."""

import statistics
from collections.abc import Callable
from typing import Any

import torch

SAMPLES = 5  # of each
HEAD_START_CYCLES = 200_000  # about 0.1 ms

# Events are good to about a microsecond, and they hide the overlap of our launches with the kernels
# around them. So PyTorch must win by both of these.
MARGIN, MARGIN_US = 0.02, 1.0


class Race:
    def __init__(self) -> None:
        self._events: dict[bool, list[tuple[torch.cuda.Event, torch.cuda.Event]]] = {
            True: [],
            False: [],
        }

    @property
    def wants_samples(self) -> bool:
        return len(self._events[False]) < SAMPLES

    def sample(self, ours: Callable[[], Any], stock: Callable[[], Any]) -> Any:
        """Runs one of the two. They take turns, so both meet the same clock and cache."""
        is_ours = len(self._events[True]) <= len(self._events[False])
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(HEAD_START_CYCLES)  # or an idle GPU would count the host's time
        start.record()
        result = ours() if is_ours else stock()
        end.record()
        self._events[is_ours].append((start, end))
        return result

    def times_us(self) -> tuple[float, float] | None:
        """Ours and PyTorch's, once the GPU has run every sample."""
        if not all(end.query() for events in self._events.values() for _, end in events):
            return None
        ours, stock = (
            1000 * statistics.median(start.elapsed_time(end) for start, end in events)
            for events in self._events.values()
        )
        return ours, stock


def is_slower(ours_us: float, stock_us: float) -> bool:
    return ours_us > stock_us + max(MARGIN * stock_us, MARGIN_US)
