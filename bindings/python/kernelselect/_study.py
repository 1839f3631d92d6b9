"""Experiments, the summaries of their run folders, and races of two revisions of a kernel."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from . import _abi
from ._abi import decode, encode_path
from ._enums import FORMATS, number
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
    take_text,
    text_of,
)
from ._model import Device, Family
from ._results import ResultsLike, as_results

# Gets the steps done, their total and the task in hand. Returning False cancels.
StudyProgress = Callable[[int, int, str], bool | None]


def _listener(progress: StudyProgress | None) -> Any:
    """There is always one, since that is how Ctrl-C gets through."""

    def report(done: int, total: int, task: bytes) -> bool:
        return pending.error is None and (
            progress is None or progress(done, total, decode(task)) is not False
        )

    return callback(_abi.ks_study_progress_fn, report, False, fatal=False)


def _format(name: str) -> int:
    return number(name, FORMATS[:4], "the format")


class Experiment(Handle):
    """An experiment's JSON file, read and checked."""

    _release = lib.ks_experiment_release

    def __init__(self, path: PathLike) -> None:
        self._create(lib.ks_experiment_load, encode_path(path))

    def run(
        self,
        folder: PathLike,
        *,
        shard: tuple[int, int] = (0, 1),
        device: Device | None = None,
        progress: StudyProgress | None = None,
    ) -> None:
        """Carries out part `shard[0]` of `shard[1]` in `folder`, skipping what is done there."""
        options = _abi.ks_experiment_options(
            device=address(device, Device),
            shard=shard[0],
            shard_count=shard[1],
            progress=_listener(progress),
        )
        with calling_back():
            lib.ks_experiment_run(self, encode_path(folder), ctypes.byref(options))


def merge_shards(folder: PathLike) -> None:
    """Writes the folder's results.json, or names the shards that are missing."""
    lib.ks_study_merge(encode_path(folder))


def summarize_run(folder: PathLike, format: str = "table") -> str:
    """Scores per strategy, budget and class, as "table", "json", "csv" or "markdown"."""
    return text_of(lib.ks_study_summarize, encode_path(folder), _format(format))


def compare_runs(folders: Sequence[PathLike], format: str = "table") -> str:
    """Later runs against the first, or one run's strategies against its first; worst first."""
    names = paths(folders)
    return text_of(lib.ks_study_compare, names, len(names), _format(format))


def race_revisions(
    before: Family,
    after: Family,
    *,
    workload: PathLike | None = None,
    results: ResultsLike = None,
    device: Device | None = None,
    samples: int | None = None,
    warm_cache: bool = False,
    format: str = "table",
    progress: StudyProgress | None = None,
) -> tuple[str, int]:
    """Checks `after` against `before`, and times both on each problem. Gives the rows, slowest
    ratio first, and on how many problems a revision was wrong or could not run."""
    stored = None if results is None else as_results(results)
    timing = _abi.ks_collector_options(samples=samples, warm_cache=warm_cache)
    options = _abi.ks_revision_options(
        workload=workload,
        results=address(stored, Handle),
        device=address(device, Device),
        collector=ctypes.addressof(timing),
        progress=_listener(progress),
        format=_format(format),
    )
    revisions = expect(before, Family), expect(after, Family)
    text, failures = ctypes.c_void_p(), ctypes.c_size_t()
    with calling_back():
        lib.ks_study_race_revisions(*revisions, *map(ctypes.byref, (options, text, failures)))
        return take_text(text), failures.value
