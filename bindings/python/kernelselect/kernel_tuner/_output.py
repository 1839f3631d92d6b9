"""What a script prints and logs."""

import logging
import time
from collections.abc import Iterable

from .._library import set_log_level
from ._formulas import Params


def start_log(kernel_name: str, level: int | None) -> None:
    if level:
        logging.basicConfig(filename=time.strftime(f"{kernel_name}%Y%m%d-%H%M%S.log"), level=level)
        set_log_level(level)


def as_line(result: Params, keys: Iterable[str]) -> str:
    def spell(key: str) -> str:
        value = result[key]
        if not isinstance(value, float):
            return str(value)
        digits = f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{value:.3f}"
        return f"{digits}ms" if key == "time" else digits

    return ", ".join(f"{key}={spell(key)}" for key in dict.fromkeys(keys) if key in result)
