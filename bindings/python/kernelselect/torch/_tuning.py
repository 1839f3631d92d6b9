"""Settings, and the calls that compile and tune ahead. They hold for every model of the process."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import nn

from .._library import PathLike
from .._model import Problem
from .._results import Results
from .._tuning import Budget, Progress, Run
from . import _routing
from ._choices import Choice, choice_for, choices, context_of, settings
from ._layer_problems import problems_of

MOST_TOKEN_COUNTS = 8192
TUNED_SHARE = 0.99  # of the work; the many sizes that make up the rest would thin the budget out


def configure(*, results: PathLike | None = None, repeatable: bool = False) -> None:
    """Sets both options, so one that is left out returns to its default.

    `results` is a file from tune(); the default is $KS_RESULTS.

    With `repeatable`, a call waits for its kernel and nothing is raced, so the same inputs always
    give the same bits. torch.use_deterministic_algorithms(True) has that effect too.
    """
    if results is not None:
        results = os.path.abspath(os.path.expanduser(results))
        Results(results)  # so that a bad file raises here, and not on the loading thread
    settings.results, settings.repeatable = results, repeatable
    _routing.forget()


def _load(listed: Iterable[Choice]) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(Choice.load, listed))


def wait() -> None:
    """Returns once every size that has come up has its kernel."""
    _load(list(choices.values()))


def _token_size(problem: Problem) -> str:
    return "m" if problem.family.name == "gemm" else "rows"


def _with_tokens(problem: Problem, count: int) -> Problem:
    size = _token_size(problem)
    others = (each for each in str(problem).split(",") if not each.startswith(f"{size}="))
    return Problem(problem.family, ",".join([f"{size}={count}", *others]))


def _width(problem: Problem) -> tuple[int, ...]:
    """What tells the layer that a problem comes from, whatever has been fused into it."""
    name = problem.family.name
    return (problem["cols"],) if name.startswith("layernorm") else (problem["k"],)


def prepare(model: nn.Module, tokens: int | Iterable[int]) -> None:
    """Compiles and loads, in parallel, what an accelerated model needs for each count of tokens,
    which is the batch size times the length: prepare(model, range(1, 257)).

    That covers eager inference. To cover what torch.compile fuses, or the input gradients of
    training, run the model once in that way first.
    """
    counts = [tokens] if isinstance(tokens, int) else tokens
    counts = [count for count, _ in zip(counts, range(MOST_TOKEN_COUNTS + 1), strict=False)]
    if not 0 < len(counts) <= MOST_TOKEN_COUNTS or min(counts) < 1:
        raise ValueError(f"expected 1 to {MOST_TOKEN_COUNTS} token counts, each at least 1")
    found = list(problems_of(model))
    widths = {(_width(problem), ordinal) for problem, ordinal in found}
    found += [
        (each.problem, each.ordinal)
        for each in list(choices.values())
        if each.calls and (_width(each.problem), each.ordinal) in widths
    ]
    distinct = {(_with_tokens(problem, 2), ordinal) for problem, ordinal in found}
    _load(
        [choice_for(_with_tokens(each, n), ordinal) for each, ordinal in distinct for n in counts]
    )


def _estimated_seconds(choice: Choice) -> float:
    """The time of all its calls, from a rough memory bandwidth and rate of multiply-adds."""
    problem, launch_seconds = choice.problem, 3e-6
    if problem.family.name.startswith("layernorm"):
        return choice.calls * (launch_seconds + 2e-12 * problem["rows"] * problem["cols"])
    rows = problem[_token_size(problem)]
    return choice.calls * (launch_seconds + 3e-15 * max(rows, 256) * problem["n"] * problem["k"])


def _most_of_the_work() -> Iterator[tuple[Choice, float]]:
    """The costliest choices, up to TUNED_SHARE of all the time, each with its own share."""
    ran = [each for each in choices.values() if each.calls and each.plan]
    total, so_far = sum(map(_estimated_seconds, ran)), 0.0
    for choice in sorted(ran, key=_estimated_seconds, reverse=True):
        if so_far < TUNED_SHARE:
            yield choice, (share := _estimated_seconds(choice) / total)
            so_far += share


def tune(results: PathLike, seconds: float = 60, *, progress: Progress | bool = False) -> list[Run]:
    """Tunes the problems that this process has run, sharing `seconds` by how much each has cost.

    The winners serve from now on, but a CUDA graph keeps the kernels that it captured. Another
    process gets them from configure(results=...) or $KS_RESULTS. Gives a run for each family.
    """
    if not seconds > 0:
        raise ValueError(f"expected a positive number of seconds, not {seconds}")
    wait()
    groups = defaultdict(list)
    for choice, share in _most_of_the_work():
        groups[choice.problem.family.name, choice.ordinal].append((choice.problem, share))
    if not groups:
        raise RuntimeError("there is nothing to tune: run the accelerated model on a GPU first")

    ran = list(choices.values())
    configure(results=results, repeatable=settings.repeatable)
    runs = []
    try:
        for (_, ordinal), listed in groups.items():
            problems, shares = map(list, zip(*listed, strict=True))
            torch.cuda.synchronize(ordinal)
            budget = Budget(seconds=seconds * sum(shares))
            runs.append(
                context_of(ordinal).tune(problems, budget, weights=shares, progress=progress)
            )
    finally:
        for old in ran:
            choice_for(old.problem, old.ordinal).calls = old.calls
    wait()
    return runs


class Decision(NamedTuple):
    family: str
    problem: str
    calls: int
    is_ours: bool
    reason: str


def decisions() -> list[Decision]:
    """For each problem that has come up, whether our kernel or PyTorch's runs it, and why."""
    return [
        Decision(each.problem.family.name, str(each.problem), each.calls, each.is_ours, each.reason)
        for each in list(choices.values())
        if each.calls
    ]
