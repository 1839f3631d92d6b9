"""What scripts that were written for PyCUDA, and so for nvcc, need to compile with NVRTC."""

import re
from collections.abc import Iterable

# These choose the target, which here is always the script's GPU, or concern only host code.
IGNORED_WITH_VALUE = (
    *("-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"),
    *("-Xcompiler", "--compiler-options", "-ccbin", "--compiler-bindir"),
)
IGNORED = (
    *("-g", "--debug", "-Wno-deprecated-gpu-targets", "--Wno-deprecated-gpu-targets"),
    *("-extended-lambda", "--extended-lambda", "-expt-extended-lambda", "--expt-extended-lambda"),
)
RENAMED = dict.fromkeys(["-expt-relaxed-constexpr", "--expt-relaxed-constexpr"], "-default-device")

# nvcc includes these headers in every source, so kernels use their names without an #include.
IMPLICIT_HEADERS = {
    "limits.h": r"U?(?:CHAR|SHRT|INT|LONG|LLONG)_M(?:AX|IN)|CHAR_BIT",
    "math.h": r"M_(?:E|LOG2E|LOG10E|LN2|LN10|(?:[12]_)?PI|PI_[24]|2_SQRTPI|SQRT2|SQRT1_2)"
    r"|INFINITY|NAN|HUGE_VALF?",
    "stdint.h": r"u?int(?:8|16|32|64)_t",
    "sys/types.h": r"ushort|uint|ulong",
}


def nvrtc_options(given: Iterable[str]) -> list[str]:
    options, rest = [], iter(given)
    for option in rest:
        if option in IGNORED_WITH_VALUE:
            next(rest, None)
        elif option not in IGNORED and re.split("[= ]", option)[0] not in IGNORED_WITH_VALUE:
            options.append(RENAMED.get(option, option))
    return options


def _declares(code: str, names: str) -> bool:
    name = rf"\b(?:{names})\b"
    return bool(re.search(rf"define\s+{name}|typedef[^;]*{name}\s*;|{name}\s*=[^=]", code))


def implicit_includes(code: str) -> list[str]:
    """A source that was written for NVRTC may declare these names itself, and is left alone."""
    return [
        f"#include <{header}>"
        for header, names in IMPLICIT_HEADERS.items()
        if re.search(rf"\b(?:{names})\b", code) and not _declares(code, names)
    ]
