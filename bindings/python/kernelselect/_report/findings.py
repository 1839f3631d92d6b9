"""The part of the page that says what a tuning run found."""

import shlex
from collections.abc import Iterator, Sequence

from .._errors import Error
from .._model import Config, Problem
from .markup import Html, Number, figures, table, tag
from .reading import Section
from .tuning import TIME, Cause, Effect, Json, Tuning, spelled, spelled_value

MOST_CONFIGURATIONS = 100
MOST_PROBLEMS = 100  # in detail; the table of winners has them all
MOST_CAUSES = 20
MOST_VALUES = 8
MOST_FAILURE_CHARACTERS = 4000
FEW_TRIALS_PER_VALUE = 3

COSTS = ("compile_seconds", "benchmark_seconds")  # signals about the tuning, not the kernel
REGISTERS = ("registers", "num_regs")  # the second is Kernel Tuner's name
DETAILS = ("spill_bytes", "code_bytes", "shared_bytes", "occupancy", "threads", "blocks")

# For each outcome: what happened, and what to look at if it happened to every configuration.
FAILURES = {
    "compile_failed": (
        "did not compile",
        "Start with the compiler's first error. If it has nothing to do with a parameter, look at "
        "the source, the kernel's name and the include folders.",
    ),
    "illegal": ("broke a restriction", "Check the restrictions against this problem's sizes."),
    "pruned": (
        "ruled out before launch",
        "Offer values that need fewer threads, fewer registers or less shared memory.",
    ),
    "launch_failed": (
        "did not launch",
        "Check the block, the grid and the shared memory against the GPU's limits.",
    ),
    "wrong": (
        "gave a wrong result",
        "When no configuration agrees with the reference, suspect the reference, the tolerance, "
        "the arguments' order and types, or a grid that does not cover the problem.",
    ),
    "faulted": (
        "crashed",
        "Look for an access out of bounds: check the arrays' lengths against the grid, or run one "
        "configuration under compute-sanitizer.",
    ),
    "timed_out": (
        "timed out",
        "Look for a loop that never ends or a barrier that not all threads reach, or raise the "
        "time limit.",
    ),
}


def _happened(outcome: str) -> str:
    return FAILURES[outcome][0] if outcome in FAILURES else outcome


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(time_us: float) -> str:
    return f"{figures(time_us)} µs" if time_us < 10_000 else f"{figures(time_us / 1000)} ms"


def _score(tuning: Tuning, trial: Json) -> str:
    name = tuning.objective.name
    if name == TIME:
        return _duration(trial[TIME])
    return f"{name} = {figures(tuning.objective.of(trial) or 0)}"


def _ratio(ratio: float | None) -> Number | None:
    return None if ratio is None else Number(ratio, f"{ratio:.2f}\N{MULTIPLICATION SIGN}")


def _config(values: Json) -> Html:
    return tag("code", spelled(values, ", "))


def _title(tuning: Tuning) -> str:
    title, objective = tuning.problem.replace(",", ", "), tuning.objective
    if objective.name == TIME:
        return title
    return f"{title} for the {'highest' if objective.maximize else 'lowest'} {objective.name}"


def _gain_over(tuning: Tuning, winner: Json, other: Json, name: str) -> str:
    if not (gain := _ratio(tuning.gain(winner, other))):
        return f"{name.capitalize()} has {_score(tuning, other)}."
    kind = "fast" if tuning.objective.name == TIME else "good"
    return f"{gain.content} as {kind} as {name} ({_score(tuning, other)})."


def _against_default(tuning: Tuning, winner: Json) -> str:
    default = tuning.default
    if default is winner:
        return "The default is the winner."
    if default is None:
        median = tuning.trials[tuning.ranking[len(tuning.ranking) // 2]]
        gain = _gain_over(tuning, winner, median, "the median of those that worked")
        return "No default was measured." + f" {gain}" * (median is not winner)
    if default["outcome"] != "ok":
        return f"The default {_happened(default['outcome'])}, so there is no gain to state."
    if tuning.objective.of(default) is None:
        return f"The default has no {tuning.objective.name}, so there is no gain to state."
    return _gain_over(tuning, winner, default, "the default")


def _check(tuning: Tuning, winner: Json) -> Iterator[Html]:
    """Logs of release 1.0 and other tools' files do not say what an output was compared with."""
    reference, text = winner.get("reference"), winner.get("reference_text")
    if reference == "itself":
        yield tag("p", "Not verified: it is the reference that the others were checked against.")
    elif reference == "none":
        yield tag("p", "Not verified: its output was not checked.")
    elif reference:
        yield tag("p", f"Its output was checked against {text}.")
    wrong = [trial for trial in tuning.trials.values() if trial["outcome"] == "wrong"]
    if count := sum(trial.get("reference") == "config" for trial in wrong):
        doubt = "The reference is only another configuration, and may be the wrong one"
        yield tag("p", tag("strong", f"{doubt}: {count:,} disagreed with it."), class_="finding")


def _is_built_in(family: str, problem: str, config: Json) -> bool:
    """A user's kernel may have a built-in one's name, but hardly so many of its parameters too. An
    older release's log need not have them all."""
    try:
        parsed = Config(family, config, Problem(family, problem).default("H100"))
    except Error:
        return False
    return len(config) > len(parsed) / 3


def _uses(section: Section, tuning: Tuning, config: Json) -> Iterator[tuple[str, str]]:
    """Lines to copy, each with where it goes."""
    family = section.setting["family"]["name"]
    if _is_built_in(family, tuning.problem, config):
        problem = f"ks.Problem({family!r}, {tuning.problem!r})"
        plan = f"plan = ks.Plan(ks.default_context(), {problem}, {spelled(config)!r})"
        yield f"In Python, for ks.{family}(…, plan=plan)", plan
        return
    if section.setting["method"]["name"] != "host":
        # A real number keeps its point, since 2.0 and 2 divide differently in C.
        macros = {k: v if isinstance(v, float) else spelled_value(v) for k, v in config.items()}
        yield "For the compiler", shlex.join(f"-D{name}={value}" for name, value in macros.items())
    yield "In Python", f"config = {config!r}"


def _winner(section: Section, tuning: Tuning, winner: Json) -> Iterator[Html]:
    is_decided = tuning.winner_key or section.finished
    yield tag("h3", "Winner" if is_decided else "Best so far")
    yield tag("p", _config(winner["config"]), class_="config")
    time = "" if tuning.objective.name == TIME else f", in {_duration(winner[TIME])}"
    score = tag("strong", _score(tuning, winner))
    yield tag("p", score, f"{time}. ", _against_default(tuning, winner), class_="gain")
    for place, line in _uses(section, tuning, winner["config"]):
        copy = tag("button", "Copy", class_="copy", aria_label=f"Copy the line: {place}")
        yield tag("div", tag("span", place), tag("code", line), copy, class_="use")
    yield from _check(tuning, winner)


def _best_configurations(tuning: Tuning, winner: Json) -> Iterator[Html]:
    ranks = {key: rank for rank, key in enumerate(tuning.ranking, 1)}
    keys = [key for key in ranks if ranks[key] <= MOST_CONFIGURATIONS or key == tuning.default_key]
    trials = [tuning.trials[key] for key in keys]

    def role(key: str) -> str:
        roles = ["winner"] * (ranks[key] == 1) + ["default"] * (key == tuning.default_key)
        return ", ".join(roles) or "finalist" * (key in tuning.raced)

    def signal(name: str) -> tuple[str, list[object]]:
        return name, [trial.get("signals", {}).get(name) for trial in trials]

    def setting(value: object) -> object:
        text = spelled_value(value)
        return Number(float(text), text) if type(value) in (int, float) else text

    # A profile has dozens of counters, named unit__metric. Its evidence quotes those that count.
    signals = dict.fromkeys(name for trial in trials for name in trial.get("signals", {}))
    objective = [tuning.objective.name] * (tuning.objective.name != TIME)
    metrics = [name for name in signals if "__" not in name and name not in (*COSTS, *objective)]
    spreads = [trial.get("spread") for trial in trials]
    columns: list[tuple[str, Sequence[object]]] = [
        ("rank", [ranks[key] for key in keys]),
        ("role", [role(key) for key in keys]),
        *map(signal, objective),
        ("time, µs", [trial[TIME] for trial in trials]),
        ("spread", [None if each is None else Number(each, f"{each:.1%}") for each in spreads]),
        ("over default", [_ratio(tuning.gain(trial, tuning.default)) for trial in trials]),
        *(signal(name) for name in metrics if name in REGISTERS),
        *((name, [setting(t["config"].get(name)) for t in trials]) for name in tuning.varied),
        *(signal(name) for name in metrics if name not in (*REGISTERS, *DETAILS)),
        *(signal(name) for name in metrics if name in DETAILS),
        ("bottleneck", [trial.get("bottleneck") for trial in trials]),
    ]

    caption = f"{len(keys):,} of the {len(ranks):,} that worked. Choose a heading to sort by it."
    if tuning.raced:
        caption += " Rows with a role were timed again side by side, in the final race."
    if any(tuning.objective.cost(trial) < tuning.objective.cost(winner) for trial in trials):
        caption += (
            " A better figure below the winner's was not confirmed by the last run's race, or was "
            "too close to displace the default or the stored best."
        )
    yield tag("h3", "Best configurations")
    yield tag("p", caption)
    yield table("Best configurations", columns)


def _best_by_value(tuning: Tuning, effect: Effect, winner: Json) -> Html:
    best = sorted(
        effect.best_by_value.items(),
        key=lambda pair: (pair[1] is not winner, tuning.objective.cost(pair[1])),
    )
    parts = [tag("span", tag("b", value), ": ", _score(tuning, trial)) for value, trial in best]
    if len(parts) > MOST_VALUES:
        parts[MOST_VALUES - 1 : -1] = [tag("span", f"… {len(parts) - MOST_VALUES} more …")]
    return tag("div", *parts, class_="values")


def _parameters(tuning: Tuning, winner: Json) -> Iterator[Html]:
    yield tag("h3", "Which parameters mattered")
    effects = tuning.effects()
    if not effects:
        yield tag("p", "It takes two configurations with different results to tell.")
        return
    caption = (
        "Each parameter's share of the variation among the configurations that worked. The "
        f"remaining {1 - sum(effect.share for effect in effects):.0%} is noise, or comes from "
        "parameters acting together."
    )
    values = sum(len(effect.best_by_value) for effect in effects)
    if len(effects) > 1 and len(tuning.ranking) < FEW_TRIALS_PER_VALUE * values:
        caption += f" With only {len(tuning.ranking)} configurations, the shares are rough."
    varied = [effect.parameter for effect in effects]
    if fixed := {name: value for name, value in winner["config"].items() if name not in varied}:
        caption += f" All of them have {spelled(fixed, ', ')}."
    yield tag("p", caption)
    shares = [
        Number(share, tag("span", f"{share:.0%} ", tag("meter", value=f"{share:.3f}")))
        for share in (effect.share for effect in effects)
    ]
    best = [_best_by_value(tuning, effect, winner) for effect in effects]
    columns = ("parameter", varied), ("share", shares), ("the best result with each value", best)
    yield table("Which parameters mattered", columns)


def _cause(tuning: Tuning, cause: Cause, is_open: bool) -> Html:
    example = cause.trials[0]
    count = tag("b", f"{len(cause.trials):,} {_happened(cause.outcome)}")
    parts = [tag("summary", count, cause.message and f": {cause.message[:300]}")]
    if shared := tuning.shared_values(cause):
        parts.append(tag("p", "All of them have ", _config(shared), "."))
    parts.append(tag("p", "For example ", _config(example["config"])))
    failure = str(example.get("failure", "")).strip()
    if failure != cause.message[:300]:
        cut = "…" * (len(failure) > MOST_FAILURE_CHARACTERS)
        parts.append(tag("pre", failure[:MOST_FAILURE_CHARACTERS], cut))
    return tag("details", *parts, class_="cause", open="" if is_open else None)


def _failures(tuning: Tuning, causes: Sequence[Cause]) -> Iterator[Html]:
    yield tag("h3", "Failures by cause")
    failed = sum(len(cause.trials) for cause in causes)
    yield tag("p", f"{failed:,} of {_counted(len(tuning.trials), 'configuration')} failed.")
    for index, cause in enumerate(causes[:MOST_CAUSES]):
        yield _cause(tuning, cause, is_open=index == 0)
    if others := sum(len(cause.trials) for cause in causes[MOST_CAUSES:]):
        yield tag("p", f"Another {others:,} failed for rarer causes.")


def _bottleneck(section: Section, tuning: Tuning) -> Iterator[Html]:
    yield tag("h3", "Bottleneck")
    for rank, key in enumerate(tuning.ranking, 1):
        trial = tuning.trials[key]
        if not trial.get("evidence"):
            continue
        if rank > 1:
            whose = f"The winner has no profile. This is of number {rank}, "
            yield tag("p", whose, _config(trial["config"]), ".")
        kind = str(trial.get("bottleneck", "unknown")).replace("_", " ")
        yield tag("p", tag("strong", kind), ": ", trial["evidence"], class_="finding")
        if trial.get("advice"):
            yield tag("p", tag("strong", "Advice"), ": ", trial["advice"], class_="finding")
        return
    if section.is_foreign:
        yield tag("p", "The file has no counters that name one.")
    elif section.counters_note:
        yield tag("p", f"There were no counters: {section.counters_note}")
    else:
        yield tag("p", "No profile names one. Tune with --profiles 3, or profiles=3 in Python.")


def _no_winner(tuning: Tuning, causes: Sequence[Cause]) -> Iterator[Html]:
    if any(trial["outcome"] == "ok" for trial in tuning.trials.values()):
        yield tag("h3", "No winner")
        yield tag("p", f"No configuration that worked has a value for {tuning.objective.name}.")
    else:
        outcomes = [trial["outcome"] for trial in tuning.trials.values()]
        kinds = dict.fromkeys(cause.outcome for cause in causes)
        yield tag("h3", "No winner: every configuration failed")
        for kind in kinds:
            count = tag("strong", f"{outcomes.count(kind):,} {_happened(kind)}. ")
            yield tag("p", count, FAILURES.get(kind, ("", ""))[1], class_="finding")


def _problem(section: Section, tuning: Tuning) -> Iterator[Html]:
    causes = tuning.causes()
    if (winner := tuning.winner) is None:
        yield tag("div", *_no_winner(tuning, causes), class_="verdict failed")
        if causes:
            yield from _failures(tuning, causes)
        return
    yield tag("div", *_winner(section, tuning, winner), class_="verdict")
    yield from _best_configurations(tuning, winner)
    yield from _parameters(tuning, winner)
    yield from _failures(tuning, causes)
    yield from _bottleneck(section, tuning)


def _winners(tunings: Sequence[Tuning], anchor: str) -> Html:
    def row(index: int, tuning: Tuning) -> tuple[object, ...]:
        title, winner = _title(tuning) or "the only size", tuning.winner
        link = tag("a", title, href=f"#{anchor}-{index}") if index < MOST_PROBLEMS else title
        if winner is None:
            return link, None, None, None, "no winner"
        score = None if tuning.objective.name == TIME else tuning.objective.of(winner)
        gain = _ratio(tuning.gain(winner, tuning.default))
        return link, score, winner[TIME], gain, _config(winner["config"])

    headings = "problem", "objective", "time, µs", "over default", "winner"
    cells = zip(*(row(*each) for each in enumerate(tunings)), strict=True)
    return table("Winners", list(zip(headings, cells, strict=True)))


def findings(section: Section, anchor: str) -> Iterator[Html]:
    """`anchor` sets this section's links apart from those of others on the page."""
    tunings = [tuning for tuning in section.tunings.values() if tuning.trials]
    if len(tunings) == 1:
        if title := _title(tunings[0]).strip():
            yield tag("p", "Tuned " if title.startswith("for ") else "Problem: ", title, ".")
        yield from _problem(section, tunings[0])
    elif tunings:
        yield tag("h3", "Winners")
        if len(tunings) > MOST_PROBLEMS:
            yield tag("p", f"The first {MOST_PROBLEMS} of {len(tunings):,} are shown in detail.")
        yield _winners(tunings, anchor)
        for index, tuning in enumerate(tunings[:MOST_PROBLEMS]):
            yield tag(
                "details",
                tag("summary", _title(tuning) or "the only size"),
                *_problem(section, tuning),
                class_="problem",
                id=f"{anchor}-{index}",
                open="" if index == 0 else None,
            )
    if untried := [tuning.problem for tuning in section.tunings.values() if not tuning.trials]:
        yield tag("h3", "Not measured")
        yield tag(
            "p",
            "The run did not get to these problems, or they have no legal configuration: ",
            "; ".join(untried[:MOST_PROBLEMS]) + "; …" * (len(untried) > MOST_PROBLEMS),
        )
