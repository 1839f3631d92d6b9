"""Stored results, and the choice made from them."""

import ctypes
from collections.abc import Sequence

from . import _abi
from ._abi import decode, encode, encode_path
from ._enums import FORMATS, number
from ._library import (
    Handle,
    PathLike,
    calling_back,
    expect,
    lib,
    paths,
    take_text,
    text_of,
)
from ._model import Config, DeviceLike, Family, Problem, as_device

ANY_WORKSPACE = ctypes.c_size_t(-1).value


class Choice:
    """A configuration with its `origin`, the record behind it, and why that is `stale`, if so."""

    def __init__(self, info: _abi.ks_choice_info, family: Family) -> None:
        self.config = Config._copied(info.config, family)
        self.origin = decode(lib.ks_origin_name(info.origin))
        self.workspace_bytes: int = info.workspace_bytes
        recorded = info.record_problem
        self.record_problem = Problem._copied(recorded, family) if recorded else None
        self.record_gpu = decode(info.record_gpu) if recorded else None
        self.record_source = decode(info.record_source) if recorded else None
        self.record_method = decode(info.record_method) if recorded else None
        self.record_time_us: float | None = info.record_time_us if recorded else None
        self.stale = decode(info.stale) if info.stale else None

    def __repr__(self) -> str:
        return f"<Choice {self.config} ({self.origin})>"


def _export_options(format: str, family: str | None, gpu: str | None, problem: object) -> object:
    kind = number(format, FORMATS, "the format")
    return ctypes.byref(
        _abi.ks_export_options(format=kind, family=family, gpu=gpu, problem=problem)
    )


class Results(Handle):
    """Records in layers: the writable file `path`, `read_only` files, `buffer`, shipped ones."""

    _release = lib.ks_results_release

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        read_only: Sequence[PathLike] = (),
        buffer: bytes | None = None,
        without_shipped: bool = False,
    ) -> None:
        self.path = path
        files = paths(read_only)
        options = _abi.ks_results_options(
            path=path,
            read_only=files,
            read_only_count=len(files),
            buffer=ctypes.cast(ctypes.c_char_p(buffer), ctypes.c_void_p),
            buffer_size=len(buffer or b""),
            without_shipped=without_shipped,
        )
        self._create(lib.ks_results_open, ctypes.byref(options))

    def choose(
        self, problem: Problem, device: DeviceLike = None, workspace_bytes: int = ANY_WORKSPACE
    ) -> Choice:
        """Times nothing, and needs no GPU if `device` names one, such as "H100"."""
        family, choice = expect(problem, Problem).family, ctypes.c_void_p()
        try:
            with calling_back():
                lib.ks_results_choose(
                    self, as_device(device), problem, workspace_bytes, ctypes.byref(choice)
                )
            return Choice(lib.ks_choice_get_info(choice).contents, family)
        finally:
            lib.ks_choice_release(choice)

    def family(self, name: str) -> Family:
        """A family made from the records alone. It can be selected for, but not launched."""
        return Family._made_by(lib.ks_results_family, self, encode(name))

    def save(self) -> None:
        lib.ks_results_save(self)

    def autosave(self) -> None:
        """Makes tuning save each problem as it finishes. Raises if the file cannot be written.
        Still call save() after the run."""
        lib.ks_results_autosave(self)

    def reload(self) -> None:
        lib.ks_results_reload(self)

    def merge(self, path: PathLike) -> None:
        lib.ks_results_merge(self, encode_path(path))

    def import_file(
        self,
        path: PathLike,
        *,
        family: str | None = None,
        gpu: str | None = None,
        problem: Problem | str | None = None,
        objective: str | None = None,
        maximize: bool = False,
    ) -> None:
        """Adds the winners of a trial log, or a Kernel Tuner, T4, KTT or Kernel Launcher file."""
        options = _abi.ks_import_options(
            family=family, gpu=gpu, problem=problem, objective=objective, maximize=maximize
        )
        lib.ks_results_import(self, encode_path(path), ctypes.byref(options))

    def export(
        self,
        format: str = "table",
        *,
        family: str | None = None,
        gpu: str | None = None,
        problem: Problem | str | None = None,
    ) -> str:
        return text_of(lib.ks_results_export, self, _export_options(format, family, gpu, problem))

    def diff(
        self, after: "Results", *, noise: float = 0.03, format: str = "table"
    ) -> tuple[str, int]:
        """What changed, worst first, and how many records got slower or were lost."""
        options = _abi.ks_diff_options(noise=noise, format=number(format, FORMATS, "the format"))
        text, regressions = ctypes.c_void_p(), ctypes.c_size_t()
        outputs = map(ctypes.byref, (options, text, regressions))
        lib.ks_results_diff(self, expect(after, Results), *outputs)
        return take_text(text), regressions.value


ResultsLike = Results | PathLike | None


def as_results(results: ResultsLike) -> Results:
    return results if isinstance(results, Results) else Results(results)


def export_log(
    path: PathLike,
    format: str = "csv",
    *,
    family: str | None = None,
    gpu: str | None = None,
    problem: Problem | str | None = None,
) -> str:
    """Every trial of a trial log, as "csv", "t4", "t4-metadata" or "kernel-tuner"."""
    return text_of(
        lib.ks_trial_log_export, encode_path(path), _export_options(format, family, gpu, problem)
    )
