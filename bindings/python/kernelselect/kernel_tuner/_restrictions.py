"""A script's restrictions: strings, or functions in any of Kernel Tuner's forms."""

import ctypes
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from .. import _abi
from .._description import Description
from .._errors import Error
from .._library import bare, lib
from .._model import from_c_value
from .._restrictions import call_by_name, required_names
from ._formulas import KNOWN_NAMES, Params
from ._parameters import Parameters
from ._refusals import refusal

Rule = Callable[[Params], object]


def _as_rule(given: Any, parameters: Parameters) -> Rule:
    if isinstance(given, str):
        code = compile(given.strip(), "<restriction>", "eval")
        return lambda params: eval(code, KNOWN_NAMES | params)
    if not callable(given) or type(given).__module__.partition(".")[0] == "constraint":
        raise refusal(
            f"a restriction of type {type(given).__name__}", "give a string or a function"
        )

    names = required_names(given)
    kinds = {each.kind for each in inspect.signature(given).parameters.values()}
    if inspect.Parameter.VAR_KEYWORD in kinds and set(names) <= set(parameters.values):
        return lambda params: given(**params)
    if not names:
        return lambda params: given(*params.values())
    if not (unknown := [name for name in names if name not in parameters.values]):
        return lambda params: call_by_name(given, {name: params[name] for name in names}, params)
    if len(names) > 1:
        raise TypeError(f"a restriction takes {', '.join(unknown)}, which is no parameter")
    return given  # type: ignore[no-any-return]


def _is_plain_arithmetic(given: Any, parameters: Parameters) -> bool:
    """Whether the library can evaluate it, which is far faster than Python in a large space."""
    if not isinstance(given, str):
        return False
    trial = Description("restriction")
    for name, values in parameters.values.items():
        if not any(isinstance(value, str) for value in values):
            trial.add_parameter(name, values)
    try:
        trial.add_restriction(given)
        trial.family()
    except Error:
        return False
    return True


def _holds(rules: Iterable[Rule], params: Params) -> bool:
    try:
        return all(rule(params) for rule in rules)
    except ZeroDivisionError:  # as in the library: another restriction may rule the zero out
        return False


def _set_callback(description: Description, parameters: Parameters, is_legal: Rule) -> None:
    """It is called for every combination of values, so it does without Problem and Config."""
    find_value = bare["ks_config_value"]
    find_value.restype = ctypes.c_void_p
    names = [(name, name.encode()) for name in parameters.values]

    @functools.cache
    def value_at(name: str, address: int) -> Any:
        return parameters.values[name][from_c_value(_abi.ks_value.from_address(address))]

    def check(_problem: int, config: int) -> object:
        handle = ctypes.c_void_p(config)
        return is_legal({name: value_at(name, find_value(handle, key)) for name, key in names})

    function = description._callback("is_legal", _abi.ks_restriction_fn, check, False)
    lib.ks_description_set_restriction_callback(description, function, None)


class Restrictions:
    def __init__(self, given: Any, parameters: Parameters) -> None:
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        self._parameters = parameters
        self._given = list(given) if is_list else [] if given is None else [given]
        self._rules = [_as_rule(each, parameters) for each in self._given]

    def add(self, restriction: Any) -> None:
        self._given.append(restriction)
        self._rules.append(_as_rule(restriction, self._parameters))

    def allow(self, params: Params) -> bool:
        return _holds(self._rules, params)

    def describe(self, description: Description) -> None:
        parameters, in_python = self._parameters, []
        for given, rule in zip(self._given, self._rules, strict=True):
            if _is_plain_arithmetic(given, parameters):
                description.add_restriction(given)
            else:
                in_python.append(rule)
        if in_python:
            _set_callback(description, parameters, lambda params: _holds(in_python, params))
