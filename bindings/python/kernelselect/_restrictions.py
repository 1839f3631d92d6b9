"""Restrictions that are functions, in the forms that people write them."""

import inspect
import warnings
from collections.abc import Callable, Collection
from typing import Any

from ._model import Config, Problem

Check = Callable[[Problem, Config], object]


def required_names(function: Callable[..., object]) -> list[str]:
    """Arguments with a default are left out: `lambda p, n=n:` only captures n."""
    return [
        name
        for name, each in inspect.signature(function).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def call_by_name(rule: Callable[..., object], values: dict[str, Any], *wholes: object) -> object:
    """An argument that is called like a parameter may still be meant for the whole configuration,
    as in `lambda p: p["tile"] > 2` beside a parameter p. It then fails on a plain value."""
    try:
        return rule(**values)
    except (TypeError, AttributeError):
        if len(values) != len(wholes):
            raise
        return rule(*wholes)


def as_check(
    rule: Callable[..., object], parameters: Collection[str], sizes: Collection[str]
) -> Check:
    """`rule` takes parameters and sizes by name, or the configuration, or a problem and one."""
    names = required_names(rule)
    unknown = [name for name in names if name not in parameters and name not in sizes]

    def wholes(problem: Problem, config: Config) -> tuple[object, ...]:
        return (config,) if len(names) == 1 else (problem, config)

    def by_name(problem: Problem, config: Config) -> object:
        values = {name: (config if name in parameters else problem)[name] for name in names}
        return call_by_name(rule, values, *wholes(problem, config))

    if names and not unknown:
        return by_name
    if len(names) > 2:
        raise TypeError(f"a restriction takes {', '.join(unknown)}, which is no parameter or size")
    if len(names) == 2 and any(name in parameters for name in names):
        warnings.warn(
            f"a restriction takes {unknown[0]}, which is no parameter or size, so its arguments "
            "are the problem and the configuration",
            stacklevel=2,
        )
    return lambda problem, config: rule(*wholes(problem, config))
