"""Kernel Tuner's cache file, which either package can go on from.

It is JSON, with a line for each result. While a run appends to it, it lacks its closing braces.
"""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy

from .._abi import encode
from .._library import PathLike, lib
from ._formulas import Params
from ._parameters import as_text
from ._results import error_in

CLOSING = "}\n}"


def _to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(
        value, indent=indent, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)
    )


def _line(key: str, result: Params) -> str:
    spelled = result | {"__error__": str(result["__error__"])} if "__error__" in result else result
    return f"\n{json.dumps(key)}: {_to_json(spelled)},"


def _parse(text: str) -> Any:
    """The file may be closed, or open, or cut off within its last line."""
    whole_lines = text.rpartition("\n")[0]
    for attempt in text, *(part.rstrip().rstrip(",") + CLOSING for part in (text, whole_lines)):
        with suppress(json.JSONDecodeError):
            return json.loads(attempt)
    return json.loads(text)  # for its error


def _read(text: str) -> tuple[dict[str, Any], dict[str, Params]]:
    """The header and the entries."""
    header = _parse(text)
    entries = header.pop("cache", None) if isinstance(header, dict) else None
    if not isinstance(entries, dict):
        raise ValueError('it has no member "cache"')
    for key, entry in entries.items():
        time = entry.get("time") if isinstance(entry, dict) else None
        if not isinstance(time, int | float) and not (isinstance(entry, dict) and error_in(entry)):
            raise ValueError(f'the entry "{key}" has neither an error nor a number as its time')
    return header, entries


def _comparable(value: object) -> list[Any]:
    """4096 and [4096] are the same problem_size."""
    return [as_text(item) for item in numpy.array(value, dtype=object).flat]


class Cache:
    def __init__(self, path: PathLike) -> None:
        name = os.path.expanduser(path)
        self.path = Path(name if name.endswith(".json") else f"{name}.json").resolve()
        self.header: dict[str, Any] = {}
        self.entries: dict[str, Params] = {}
        text = self.path.read_text("utf-8-sig") if self.path.exists() else ""
        if not text.strip():
            return
        try:
            self.header, self.entries = _read(text)
        except ValueError as error:
            raise ValueError(f"{self.path} is no cache of Kernel Tuner's: {error}") from None

    def expect(self, **facts: object) -> None:
        """Refuses a cache of another run, and notes the facts for a new one."""
        for key, wanted in facts.items():
            if _comparable(self.header.setdefault(key, wanted)) != _comparable(wanted):
                raise ValueError(
                    f"the cache {self.path} is for the {key} {self.header[key]}, not {wanted}"
                )

    def expect_code(self, fingerprint: str) -> None:
        """Kernel Tuner does not notice an edit, so scripts may rely on that: it is a warning."""
        if self.header.setdefault("source_hash", fingerprint) != fingerprint and self.entries:
            warnings.warn(
                f"the kernel has changed since {self.path} was begun, so its times may be stale. "
                "Delete it to measure them again",
                stacklevel=3,
            )

    @contextmanager
    def appending(self) -> Iterator[None]:
        """Keeps the file open for add(), and restores its closing braces however the block ends."""
        self._replace(self._open_text())
        try:
            yield
        finally:
            self._replace(self._open_text().removesuffix(",") + CLOSING)

    def add(self, key: str, result: Params) -> None:
        self.entries[key] = result
        with self.path.open("a") as file:
            file.write(_line(key, result))

    def _open_text(self) -> str:
        head = _to_json(self.header | {"cache": {}}, indent=0).removesuffix(CLOSING)
        return head + "".join(_line(key, result) for key, result in self.entries.items())

    def _replace(self, text: str) -> None:
        data = text.encode()
        lib.ks_write_file(encode(self.path), data, len(data))
