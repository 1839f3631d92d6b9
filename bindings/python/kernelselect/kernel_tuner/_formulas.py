"""What a script may write in place of a number: Python in a string, or a function."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy

Params = dict[str, Any]

KNOWN_NAMES = {"ceil": math.ceil, "floor": math.floor, "math": math, "np": numpy, "numpy": numpy}


def evaluate(formula: Any, params: Params) -> Any:
    """The strings come from the calling script, never from a file."""
    if isinstance(formula, str):
        return eval(formula.strip(), KNOWN_NAMES | params)
    return formula(dict(params)) if callable(formula) else formula


def substitute(text: str, values: Mapping[str, str]) -> str:
    """Replaces whole words."""
    return re.sub(r"\w+", lambda word: values.get(word[0], word[0]), text)
