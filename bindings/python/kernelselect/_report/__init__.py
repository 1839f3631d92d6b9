"""`kselect report` and ks.report(): one HTML page about tuning runs and experiments."""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from .._errors import Error
from .._library import PathLike
from .._tuning import Run


def _check_out(out: Path) -> None:
    if out.is_file() and out.suffix not in (".html", ".htm"):
        raise ValueError(f"{out} exists and is not an HTML page")


def report(
    *runs: Run | PathLike, out: PathLike = "report.html", svg: PathLike | None = None
) -> Path:
    """Writes a page that needs no network, and gives its path. `svg` is a folder for its figures.

    Each of `runs` is what tuning returned, a trial log, an experiment's run folder, or a file of
    Kernel Tuner (a cache or T4) or KTT.
    """
    if not runs:
        raise TypeError("expected a run, or the path of one")
    out = Path(out).expanduser()
    _check_out(out)
    if not importlib.util.find_spec("vl_convert"):
        raise ModuleNotFoundError("the report needs an extra: pip install 'kernelselect[report]'")
    from . import page, sources

    sections = [section for run in runs for section in sources.read(run)]
    page.write(sections, out, None if svg is None else Path(svg).expanduser())
    return out


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kselect report",
        description="Writes one self-contained HTML page about tuning runs and experiments.",
    )
    kinds = "a trial log, a run folder, or a file of Kernel Tuner or KTT"
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=kinds)
    parser.add_argument(
        "--out", type=Path, default="report.html", metavar="FILE", help="default: report.html"
    )
    parser.add_argument("--svg", type=Path, metavar="DIR", help="also save each figure there")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    try:
        _check_out(given.out)
    except ValueError as error:
        parser.error(str(error))
    try:
        report(*given.runs, out=given.out, svg=given.svg)
    except (Error, OSError, ModuleNotFoundError) as error:
        print(f"report: {error}", file=sys.stderr)
        return 1
    print(f"report: wrote {given.out}", file=sys.stderr)
    return 0
