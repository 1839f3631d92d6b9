"""A script's tune_params."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from .._description import Description
from .._model import Config, Value
from ._formulas import Params
from ._refusals import refuse_parameters


def _for_library(given: Any) -> Value:
    """A number stays one. Anything else becomes text, which is how the source gets it anyway."""
    value = given.item() if getattr(given, "shape", None) == () else given
    is_number = isinstance(value, int | float) and math.isfinite(value) and abs(value) < 2**63
    return value if is_number else str(value).replace("\n", " ")


def as_text(value: object) -> str:
    """Text by which to compare a value with its copy in a cache. JSON turns a tuple into a list,
    and some tools turn 4.0 into 4."""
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
        """A cache entry's parameters, or None if the script no longer lists one of the values."""
        try:
            return {name: values[as_text(entry[name])] for name, values in self._by_text.items()}
        except KeyError:
            return None

    def key(self, params: Params) -> str:
        """The configuration's key in a cache."""
        return ",".join(str(params[name]) for name in self.values)

    def position(self, params: Params) -> list[int]:
        """Sorts configurations as itertools.product() gives them."""
        return [list(texts).index(as_text(params[name])) for name, texts in self._by_text.items()]
