"""Reads run folders and trial logs, finished or still growing."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import FormatError
from .tuning import TIME, Json, Objective, Tuning, key_of, spelled

LOG_FORMAT = "kernelselect-trial-log"
MOST_BYTES = 512 << 20  # after gunzip, as in the library

_NOT_SPACE = re.compile(r"\S")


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

    path: Path | None  # a run in memory has none
    setting: Json  # a manifest, or the header of a log
    finished: bool = True
    searches: list[Search] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    trials: dict[str, dict[str, Json]] = field(default_factory=dict)  # by problem, configuration
    optimum_us: dict[str, float] = field(default_factory=dict)
    tunings: dict[tuple[str, Objective], Tuning] = field(default_factory=dict)
    searched: dict[str, dict[str, Json]] = field(default_factory=dict)  # `trials`, and failures
    problem_names: dict[str, str] = field(default_factory=dict)
    counters_note: str | None = None
    is_foreign: bool = False  # another tool wrote it

    @property
    def is_run(self) -> bool:
        return "budgets" in self.setting

    def best_us(self) -> dict[str, float]:
        """By problem: the optimum where it is known, and else the best time seen."""
        seen = [(choice.problem, choice.time_us) for choice in self.choices]
        seen += [(name, t[TIME]) for name, each in self.trials.items() for t in each.values()]
        return dict(sorted(seen, key=lambda pair: -pair[1])) | self.optimum_us

    def name_of(self, problem: Json) -> str:
        return self.problem_names.setdefault(key_of(problem), spelled(problem))

    def tuning(self, problem: str, objective: Objective) -> Tuning:
        if (problem, objective) not in self.tunings:
            searched = self.searched.setdefault(problem, {})
            self.tunings[problem, objective] = Tuning(problem, objective, searched)
        return self.tunings[problem, objective]

    def add_searched(self, tuning: Tuning, trial: Json) -> None:
        """Of several trials of one configuration the last counts, and a profile adds to it."""
        key = key_of(trial["config"])
        if trial.get("phase") == "profile":
            trial = tuning.searched.get(key, {}) | trial
        tuning.searched[key] = trial
        if trial["outcome"] == "ok":
            self.trials.setdefault(tuning.problem, {}).setdefault(key, {}).update(trial)


@contextmanager
def _blaming(place: object) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except KeyError as error:
        raise FormatError(f"{place}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, RecursionError, EOFError, zlib.error) as error:
        raise FormatError(f"{place}: {error}") from error


def _check_format(value: Any, name: str) -> None:
    if not isinstance(value, dict) or (value.get("format"), value.get("version")) != (name, 1):
        raise ValueError(f"it is not a {name} file of version 1")


def read_text(path: Path) -> str:
    with _blaming(path), path.open("rb") as file:
        is_gzipped = file.peek().startswith(b"\x1f\x8b")
        data = (gzip.GzipFile(fileobj=file) if is_gzipped else file).read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise FormatError(f"{path} holds more than {MOST_BYTES >> 20} MiB")
    return data.decode(json.detect_encoding(data), errors="replace")


def _lines(path: Path, text: str) -> Iterator[tuple[str, Json]]:
    """Each with its place, however it is indented. An end that a crash damaged is left out."""
    decoder = json.JSONDecoder()
    number, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        number += text.count("\n", start, found.start())
        start = found.start()
        try:
            line, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            if text.find("\n{", start) < 0:
                return
            raise FormatError(f"{path}:{number}: not a line of a trial log") from None
        yield f"{path}:{number}", line


def _check_trial(trial: Json) -> None:
    if trial["outcome"] == "ok" and not 0 < trial[TIME] < math.inf:
        raise ValueError("time_us must be a positive number")
    numbers = [trial.get("spread"), *trial.get("signals", {}).values()]
    if not all(each is None or math.isfinite(each) for each in numbers):
        raise ValueError("the spread and the signals must be finite")


def _measured_alike(header: Json) -> str:
    """The same for runs that resume from each other's trials."""
    family, method = header["family"], header["method"]
    names = [header[part]["name"] for part in ("family", "gpu", "method")]
    hashes = family.get("source_hash"), family.get("test_hash")
    parameters = sorted(family.get("parameters", ()))
    return repr([names, hashes, parameters, method.get("driver"), method.get("nvrtc")])


class _LoggedRun:
    """Adds the lines that follow one header to a section."""

    def __init__(
        self, header: Json, section: Section, searches: dict[object, Search], label: str
    ) -> None:
        method = header["method"]
        self.objective = Objective(str(method.get("objective", TIME)), bool(method.get("maximize")))
        aim = "" if self.objective.name == TIME else f" for {self.objective.name}"
        self.strategy = label or f"{header['strategy']}{aim}"
        self.section, self.searches = section, searches
        self.identity = _measured_alike(header), self.strategy, header["seed"]
        self.begun: set[str] = set()

        problems = [section.name_of(each["problem"]) for each in header.get("problems", ())]
        tunings = [section.tuning(problem, self.objective) for problem in problems]
        # The header names the default of its first problem. Others may have another.
        self.default_key = key_of(header["family"].get("default", {})) or None
        if tunings:
            tunings[0].default_key = self.default_key

    def _tuning(self, line: Json) -> Tuning:
        """Once this run has a line about a problem, what earlier runs decided no longer holds."""
        tuning = self.section.tuning(self.section.name_of(line["problem"]), self.objective)
        if tuning.problem not in self.begun:
            self.begun.add(tuning.problem)
            tuning.raced, tuning.winner_key = {}, None
        return tuning

    def _search(self, problem: str) -> Search:
        """A run that resumes goes on with the same search."""
        key = self.identity, problem
        if key not in self.searches:
            self.searches[key] = Search(self.strategy, problem)
            self.section.searches.append(self.searches[key])
        return self.searches[key]

    def add_trial(self, trial: Json) -> None:
        _check_trial(trial)
        tuning, key = self._tuning(trial), key_of(trial["config"])
        search, time = self._search(tuning.problem), Objective().of(trial)
        reason = trial.get("reason")
        if reason == "the default" or (reason == "the stored best" and key == self.default_key):
            tuning.default_key = key
            search.default_us = time or search.default_us  # the race is last, so its time stays
        if trial["phase"] == "search":
            search.times.append(time)
        if trial["phase"] == "race":
            tuning.raced[key] = trial
            search.raced += [time] if time else []
        else:
            self.section.add_searched(tuning, trial)

    def end(self, line: Json) -> None:
        self.section.counters_note = line.get("counters_note")
        for winner in line.get("winners", ()):
            tuning = self._tuning(winner)
            tuning.winner_key = key_of(winner["config"])
            if search := self.searches.get((self.identity, tuning.problem)):
                search.winner_us = float(winner[TIME])


def _read_lines(
    path: Path, text: str, into: Section | None = None, label: str = ""
) -> list[Section]:
    """Gives the sections, the one last written to first. An experiment's log goes `into` one."""
    sections: dict[str, Section] = {}
    searches: dict[object, Search] = {}
    run: _LoggedRun | None = None
    for place, line in _lines(path, text):
        with _blaming(place):
            if run is None or "format" in line:
                _check_format(line, LOG_FORMAT)
                kind = _measured_alike(line)
                sections[kind] = into or sections.pop(kind, None) or Section(path, line)
                run = _LoggedRun(line, sections[kind], searches, label)
            elif "phase" in line:
                run.add_trial(line)
            elif "stop" in line:
                run.end(line)
            if into is None:
                run.section.finished = "stop" in line
    return list(reversed(sections.values()))


def read_log(path: Path, text: str) -> list[Section]:
    sections = _read_lines(path, text)
    if not sections:
        raise FormatError(f"{path} has no line of a trial log yet")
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
        round_ = json.loads(path.read_bytes())
        _check_format(round_, "kernelselect-round")
        for search in round_["searches"]:
            for listed, made in zip(section.setting["problems"], search["decisions"], strict=True):
                if made["optimum_us"]:
                    section.optimum_us[made["problem"]] = made["optimum_us"]
                if made["time_us"]:
                    names = search["strategy"], made["problem"], round_["budget"]
                    times = float(made["time_us"]), made["default_us"]
                    section.choices.append(Choice(*names, *times, listed["set"] == "held_out"))


def read_run_folder(folder: Path) -> Section:
    path = folder / "manifest.json"
    if not path.exists():
        raise FormatError(f"{folder} is not a run folder: it has no manifest.json")
    with _blaming(path):
        section = Section(folder, json.loads(path.read_bytes()))
        _check_format(section.setting, "kernelselect-run")
        budgets = sorted(section.setting["budgets"], key=lambda b: (b["benchmarks"], b["seconds"]))
        labels = [strategy["label"] for strategy in section.setting["strategies"]]
        for budget in budgets:
            earlier, section.searches = section.searches, []
            for seed in section.setting["seeds"]:
                round_ = folder / "rounds" / f"{budget['label']}-seed{seed}"
                for number, label in enumerate(labels):
                    if (log := round_ / f"{number}.jsonl").exists():
                        _read_lines(log, read_text(log), section, label)
                if (round_ / "decisions.json").exists():
                    _read_decisions(section, round_ / "decisions.json")
                else:
                    section.finished = False
            section.searches = section.searches or earlier  # those of the largest budget begun
    return section
