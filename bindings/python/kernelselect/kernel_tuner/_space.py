"""A script's tune_params and restrictions."""

import ctypes
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _abi
from .._description import Description
from .._errors import Error
from .._library import bare, lib
from .._model import Config, Value, from_c_value
from .._restrictions import call_by_name, required_names
from ._formulas import KNOWN_NAMES, Params
from ._refusals import refusal, refuse_parameters

Rule = Callable[[Params], object]


def _for_library(given: Any) -> Value:
    """Whatever is no plain number reaches the source as text anyway."""
    value = given.item() if getattr(given, "shape", None) == () else given
    is_number = isinstance(value, int | float) and math.isfinite(value) and abs(value) < 2**63
    return value if is_number else str(value).replace("\n", " ")


def as_text(value: object) -> str:
    """The same before and after a trip through JSON, which makes a list of a tuple, and in some
    tools 4 of 4.0."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(list(value) if isinstance(value, tuple) else value)


class Parameters:
    """Translates between the library's configurations and the script's own values."""

    def __init__(self, tune_params: Mapping[str, Iterable[Any]]) -> None:
        refuse_parameters(tune_params)
        self.values: dict[str, dict[Value, Any]] = {}
        for name, values in tune_params.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"expected a list of values for {name}, not {values!r}")
            self.values[name] = {_for_library(value): value for value in values}
        self._by_text = {
            name: {as_text(value): value for value in values.values()}
            for name, values in self.values.items()
        }

    def describe(self, description: Description) -> None:
        for name, values in self.values.items():
            description.add_parameter(name, values)

    def of(self, config: Config) -> Params:
        return {name: values[config[name]] for name, values in self.values.items()}

    def in_entry(self, entry: Mapping[str, Any]) -> Params | None:
        """Those of a cache's entry, or None if it has a value that the script no longer lists."""
        try:
            return {name: values[as_text(entry[name])] for name, values in self._by_text.items()}
        except KeyError:
            return None

    def key(self, params: Params) -> str:
        """As in a cache."""
        return ",".join(str(params[name]) for name in self.values)

    def position(self, params: Params) -> list[int]:
        """Sorts configurations as itertools.product() gives them."""
        return [list(texts).index(as_text(params[name])) for name, texts in self._by_text.items()]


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
