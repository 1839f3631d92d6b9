"""Reads run folders and trial logs, finished or still growing."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MOST_BYTES = 512 << 20  # after gunzip, as in the library

_NOT_SPACE = re.compile(r"\S")


class UnreadableError(Exception):
    pass


@dataclass
class Search:
    """One strategy on one problem, from one seed."""

    strategy: str
    problem: str
    times: list[float | None] = field(default_factory=list)  # in order; None for a failure
    raced: list[float] = field(default_factory=list)
    default_us: float | None = None
    winner_us: float | None = None  # once the run has ended


@dataclass(frozen=True)
class Choice:
    """What a strategy ended up with."""

    strategy: str
    problem: str
    budget: str
    time_us: float
    default_us: float | None
    held_out: bool = False


@dataclass
class Section:
    """Measurements of one family, on one GPU, by one method."""

    path: Path
    setting: Json  # a manifest, or the header of a log
    finished: bool = True
    searches: list[Search] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    trials: dict[str, dict[str, Json]] = field(default_factory=dict)  # by problem, configuration
    optimum_us: dict[str, float] = field(default_factory=dict)

    @property
    def is_run(self) -> bool:
        return "budgets" in self.setting

    def best_us(self, problem: str) -> float:
        """The optimum where it is known, and else the best time seen."""
        seen = [trial["time_us"] for trial in self.trials.get(problem, {}).values()]
        seen += [choice.time_us for choice in self.choices if choice.problem == problem]
        return self.optimum_us.get(problem) or float(min(seen))


def spelled(values: Json) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


@contextmanager
def _blaming(place: object) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UnreadableError(f"{place}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, RecursionError, EOFError, zlib.error) as error:
        raise UnreadableError(f"{place}: {error}") from error


def _number(text: str) -> float:
    """4096.0 is 4096."""
    return int(real) if (real := float(text)).is_integer() else real


def _parse(text: bytes) -> Any:
    return json.loads(text, parse_float=_number)


def _check_format(value: Any, name: str) -> None:
    if not isinstance(value, dict) or (value.get("format"), value.get("version")) != (name, 1):
        raise ValueError(f"it is not a {name} file of version 1")


def _lines(path: Path) -> Iterator[tuple[str, Json]]:
    """Each with its place, however it is indented. A last one that is unfinished is left out."""
    with _blaming(path), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UnreadableError(f"{path} holds more than {MOST_BYTES >> 20} MiB")
    text = data.decode("utf-8-sig", errors="replace")
    decoder = json.JSONDecoder(parse_float=_number)
    number, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        number += text.count("\n", start, found.start())
        start = found.start()
        try:
            line, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            if text.find("\n", start) < 0:
                return
            raise UnreadableError(f"{path}:{number}: not a line of a trial log in UTF-8") from None
        yield f"{path}:{number}", line


def _add_trial(section: Section, search: Search, trial: Json) -> None:
    time = float(trial["time_us"]) if trial["outcome"] == "ok" else None
    if time is not None and not time > 0:
        raise ValueError("time_us must be a positive number")
    if trial["phase"] == "search":
        search.times.append(time)
    if time is None:
        return
    if trial.get("reason") == "the default":
        search.default_us = time  # the race comes last, and so its time stays
    if trial["phase"] == "race":
        search.raced.append(time)
    else:
        known = section.trials.setdefault(search.problem, {})
        known.setdefault(spelled(trial["config"]), {}).update(trial)


def _strategy_of(header: Json) -> str:
    objective = header["method"].get("objective", "time_us")
    return str(header["strategy"]) + ("" if objective == "time_us" else f" for {objective}")


def _read_log(path: Path, into: Section | None = None, label: str = "") -> list[Section]:
    """A run's log goes `into` its section. A run that resumes goes on with the same searches."""
    sections: dict[str, Section] = {}
    searches: dict[tuple[object, ...], Search] = {}
    header: Json | None = None
    for place, line in _lines(path):
        with _blaming(place):
            if header is None or "format" in line:
                _check_format(line, "kernelselect-trial-log")
                header = line
                kind = repr([line[key]["name"] for key in ("family", "gpu", "method")])
                kind += str(line["family"].get("source_hash"))
                section = into or sections.setdefault(kind, Section(path, line))
            if into is None:
                section.finished = "stop" in line
            strategy = label or _strategy_of(header)
            for winner in line.get("winners", ()):
                if ended := searches.get(
                    (kind, strategy, header["seed"], spelled(winner["problem"]))
                ):
                    ended.winner_us = float(winner["time_us"])
            if "phase" in line:
                problem = spelled(line["problem"])
                key = kind, strategy, header["seed"], problem
                if key not in searches:
                    searches[key] = Search(strategy, problem)
                    section.searches.append(searches[key])
                _add_trial(section, searches[key], line)
    return list(sections.values())


def _read_bare_log(path: Path) -> list[Section]:
    sections = _read_log(path)
    if not sections:
        raise UnreadableError(f"{path} has no line of a trial log yet")
    for section in sections:
        for search in section.searches:
            times = search.raced or [time for time in search.times if time]
            if times:
                time = search.winner_us or min(times)
                best = Choice(search.strategy, search.problem, "", time, search.default_us)
                section.choices.append(best)
    return sections


def _read_decisions(section: Section, path: Path) -> None:
    with _blaming(path):
        round_ = _parse(path.read_bytes())
        _check_format(round_, "kernelselect-round")
        for search in round_["searches"]:
            for listed, made in zip(section.setting["problems"], search["decisions"], strict=True):
                if made["optimum_us"]:
                    section.optimum_us[made["problem"]] = made["optimum_us"]
                if made["time_us"]:
                    names = search["strategy"], made["problem"], round_["budget"]
                    times = float(made["time_us"]), made["default_us"]
                    section.choices.append(Choice(*names, *times, listed["set"] == "held_out"))


def _read_run(folder: Path) -> Section:
    path = folder / "manifest.json"
    if not path.exists():
        raise UnreadableError(f"{folder} is not a run folder: it has no manifest.json")
    with _blaming(path):
        section = Section(folder, _parse(path.read_bytes()))
        _check_format(section.setting, "kernelselect-run")
        budgets = sorted(section.setting["budgets"], key=lambda b: (b["benchmarks"], b["seconds"]))
        labels = [strategy["label"] for strategy in section.setting["strategies"]]
        for budget in budgets:
            earlier, section.searches = section.searches, []
            for seed in section.setting["seeds"]:
                round_ = folder / "rounds" / f"{budget['label']}-seed{seed}"
                for number, label in enumerate(labels):
                    if (round_ / f"{number}.jsonl").exists():
                        _read_log(round_ / f"{number}.jsonl", section, label)
                if (round_ / "decisions.json").exists():
                    _read_decisions(section, round_ / "decisions.json")
                else:
                    section.finished = False
            section.searches = section.searches or earlier  # those of the largest budget begun
    return section


def read(path: Path) -> list[Section]:
    return [_read_run(path)] if path.is_dir() else _read_bare_log(path)
