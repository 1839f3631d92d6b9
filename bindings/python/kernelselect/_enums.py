"""The C enums, as their names in order of value. Python passes and gets the names."""

import re
from collections.abc import Sequence

DTYPES = (
    *("none", "f16", "bf16", "f32", "f64"),
    *("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "e4m3", "e5m2"),
)
ACTIVATIONS = ("none", "relu", "gelu", "silu", "gelu_exact")
SCALINGS = ("tensor", "row", "block")
ARGUMENT_KINDS = ("input", "output", "inout", "scalar", "constant")
MISSES = ("compile", "background", "tune", "fail")
FORMATS = ("table", "json", "csv", "markdown", "header", "t4", "t4-metadata", "kernel-tuner")
OUTCOMES = (
    *("ok", "illegal", "compile_failed", "pruned"),
    *("launch_failed", "wrong", "faulted", "timed_out"),
)
BOTTLENECKS = (
    *("unknown", "compute", "bandwidth", "latency"),
    *("occupancy", "bank_conflicts", "idle_sms", "launch_overhead"),
)

# What NumPy, PyTorch and CuPy call each of DTYPES.
ARRAY_DTYPES = (
    *("none", "float16", "bfloat16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8_e4m3fn", "float8_e5m2"),
)


def number(name: str, names: Sequence[str], what: str) -> int:
    if name not in names:
        raise ValueError(f"{what} must be one of {', '.join(names)}, not {name!r}")
    return names.index(name)


def dtype_name(dtype: object) -> str:
    """Such as "float16", for a framework's type or a name of ours."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return ARRAY_DTYPES[DTYPES.index(name)] if name in DTYPES else name


def dtype_number(dtype: object) -> int:
    return 1 + number(dtype_name(dtype), ARRAY_DTYPES[1:], "the type")


def dtype_size(name: str) -> int:
    """In bytes, for one of ARRAY_DTYPES."""
    return int(re.findall(r"\d+", name)[0]) // 8
