"""Turns whatever can be reported on into sections: folders, logs, other tools' files and runs."""

import json
import math
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .._abi import decode
from .._collector import Collector, Trial
from .._errors import NotFoundError, UnavailableError
from .._library import PathLike, lib
from .._results import Results
from .._tuning import Budget, Run, tune
from .reading import LOG_FORMAT, Section, read_log, read_run_folder, read_text
from .tuning import TIME, Json, Objective, Tuning, key_of

FOREIGN_PROFILES = 100  # as many as the table of the best configurations has rows


def _objective_of(path: Path) -> Objective:
    """What the library ranks the file by when it imports it."""
    results = Results()
    try:
        results.import_file(path, family="any", gpu="any")
    except NotFoundError:  # nothing in it worked
        return Objective()
    record = json.loads(results.export("json"))["records"][0]
    return Objective(record.get("objective", TIME), record.get("maximize", False))


def _has_counters(replay: Collector) -> bool:
    problem = replay.problems[0]
    try:
        trials = (replay.profile(problem, config) for config in replay.space(problem))
        return any(trial.outcome == "ok" for trial in trials)
    except UnavailableError:
        return False


def _read_foreign(path: Path) -> list[Section]:
    """The library replays the whole file into a trial log, and so only it knows the formats."""
    collector = Collector.replay(path)
    with TemporaryDirectory() as folder:
        log = Path(folder, "replay.jsonl")
        budget = Budget(profiles=FOREIGN_PROFILES * _has_counters(collector))
        with suppress(NotFoundError):  # everything failed, which the log shows
            tune(collector, collector.problems, strategy="exhaustive", budget=budget, log=log)
        (section,) = read_log(log, read_text(log))

    # The order of the search, the race and the objective were the replay's and not the file's.
    objective = _objective_of(path)
    section.path, section.is_foreign = path, True
    section.searches, section.choices = [], []
    section.tunings = {
        (problem, objective): Tuning(problem, objective, each.searched)
        for (problem, _), each in section.tunings.items()
    }
    return [section]


def _as_logged(trial: Trial) -> Json:
    """The trial as a line of a log would have it."""
    line: Json = {
        "config": dict(trial.config),
        "outcome": trial.outcome,
        "failure": trial.failure,
        "signals": trial.signals,
    }
    if trial.cause:
        line["cause"] = trial.cause
    if trial.reference_text:
        line |= {"reference": trial.reference, "reference_text": trial.reference_text}
    numbers = {TIME: trial.time_us, "spread": trial.spread}
    profile = {"bottleneck": trial.bottleneck, "evidence": trial.evidence, "advice": trial.advice}
    line |= {name: value for name, value in numbers.items() if not math.isnan(value)}
    return line | (profile if trial.evidence else {})


def _read_run(run: Run) -> Section:
    info = lib.ks_run_get_info(run).contents
    objective = Objective(decode(info.objective or TIME.encode()), info.maximize)
    method = "host" if run.family._is_host_function else ""
    names = {"family": run.family.name, "gpu": run._gpu, "method": method}
    section = Section(None, {part: {"name": name} for part, name in names.items()})
    section.finished = run.info.stop != "running"
    section.counters_note = run.info.counters_note

    for trial in run.trials:
        tuning = section.tuning(str(trial.problem), objective)
        section.add_searched(tuning, _as_logged(trial))
        if trial.reason == "the default":  # `run.defaults` leaves out one that failed
            tuning.default_key = key_of(trial.config)
    for winner, default in zip(run.winners, run.defaults, strict=True):
        if winner is None:
            continue
        tuning = section.tuning(str(winner.problem), objective)
        tuning.winner_key = key_of(winner.config)
        if default:
            tuning.default_key = key_of(default.config)
        for key, final in (tuning.winner_key, winner), (tuning.default_key, default):
            if key and final and final.time_us != tuning.searched[key].get(TIME):  # it was raced
                tuning.raced[key] = _as_logged(final)
    return section


def read(source: Run | PathLike) -> list[Section]:
    if isinstance(source, Run):
        return [_read_run(source)]
    path = Path(source).expanduser()
    if path.is_dir():
        return [read_run_folder(path)]
    text = read_text(path)
    return read_log(path, text) if LOG_FORMAT in text or not text.strip() else _read_foreign(path)
