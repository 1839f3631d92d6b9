"""Times our kernel against PyTorch's on a model's own calls, without ever waiting for the GPU."""

import statistics
from collections.abc import Callable
from typing import Any

import torch

SAMPLES = 5  # of each
MOST_SPOILED = 40
HEAD_START_CYCLES = 200_000  # about 0.1 ms
LONGEST_HEAD_START_CYCLES = 800_000

# Events are good to about a microsecond, and they hide the overlap of our launches with the kernels
# around them. So PyTorch must win by both of these.
MARGIN, MARGIN_US = 0.02, 1.0

Sample = tuple[torch.cuda.Event, torch.cuda.Event]


class Race:
    def __init__(self) -> None:
        self._ours: list[Sample] = []
        self._stock: list[Sample] = []
        self._spoiled = 0

    @property
    def is_abandoned(self) -> bool:
        return self._spoiled >= MOST_SPOILED

    @property
    def wants_samples(self) -> bool:
        return len(self._stock) < SAMPLES and not self.is_abandoned

    def sample(self, ours: Callable[[], Any], stock: Callable[[], Any]) -> Any:
        """Runs one of the two. They take turns, so both meet the same clock and cache.

        The GPU first spins while the host enqueues. If it reaches the start event even so, as when
        the allocator has to grow, the sample would count the host's time, and is dropped.
        """
        is_ours = len(self._ours) <= len(self._stock)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(min(HEAD_START_CYCLES * (1 + self._spoiled), LONGEST_HEAD_START_CYCLES))
        start.record()
        result = ours() if is_ours else stock()
        end.record()
        if start.query():
            self._spoiled += 1
        else:
            (self._ours if is_ours else self._stock).append((start, end))
        return result

    def times_us(self) -> tuple[float, float] | None:
        """Ours and PyTorch's, once the GPU has run every sample."""
        if not all(end.query() for _, end in self._ours + self._stock):
            return None
        ours, stock = (
            1000 * statistics.median(start.elapsed_time(end) for start, end in samples)
            for samples in (self._ours, self._stock)
        )
        return ours, stock


def is_slower(ours_us: float, stock_us: float) -> bool:
    return ours_us > stock_us + max(MARGIN * stock_us, MARGIN_US)
