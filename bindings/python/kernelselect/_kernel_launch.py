"""ks.Kernel: launching a kernel of your own from stored results."""

import ctypes
import functools
import os
import struct
import warnings
from numbers import Real
from typing import Any

from ._arrays import Layout, Operand
from ._context import Context, Plan
from ._description import Description
from ._enums import ARRAY_DTYPES, dtype_name, dtype_size
from ._frameworks import Framework, frameworks
from ._library import PathLike, lib
from ._model import Family, ProblemLike, Signature
from ._results import Choice, ResultsLike, as_results

PLANS_KEPT = 1024
STRUCT_CODES = dict(zip(ARRAY_DTYPES, " e fdbhiqBHIQ  ", strict=True)) | {"bool": "?"}


def _number_in(value: Any) -> Any:
    return value.value if isinstance(value, ctypes._SimpleCData) else value


def _warn_of_other_type(name: str, described: str, array: Any) -> None:
    """Bytes may stand for anything. Signs do not count, as PyTorch hardly supports uint32."""
    given = dtype_name(getattr(array, "dtype", described))
    if given.removeprefix("u") != described.removeprefix("u") and described != "uint8":
        warnings.warn(f"{name} is described as {described}, but is {given}", stacklevel=4)


def _warn_if_missing(results: ResultsLike) -> None:
    """A Kernel never tunes, so a missing file is most likely a wrong name or folder."""
    if isinstance(results, str | os.PathLike) and not os.path.exists(os.path.expanduser(results)):
        warnings.warn(f"there is no file {results}, so the kernel runs untuned", stacklevel=3)


def _is_plain_number(given: Any, described: str) -> bool:
    """A struct is none, nor is a short integer that may hold the bits of a 16-bit or 8-bit real."""
    is_ctypes = isinstance(given, ctypes._SimpleCData)
    width = ctypes.sizeof(given) if is_ctypes else getattr(given, "nbytes", None)
    return isinstance(_number_in(given), Real) and not width == dtype_size(described) < 4


def _lenient_signature(described: Signature, arguments: tuple[Any, ...]) -> Signature:
    """For a family from a file, which may describe no arguments, or a struct by its members' type.
    Plain numbers are converted to the described type, and an array of another type only warns."""
    if len(described) != len(arguments):
        described = [(f"argument {index}", None, "", ()) for index in range(len(arguments))]
    signature: list[tuple[str, str | None, str, tuple[int, ...]]] = []
    for (name, dtype, kind, _), given in zip(described, arguments, strict=True):
        if getattr(given, "shape", ()):
            if dtype and kind != "scalar":
                _warn_of_other_type(name, dtype, given)
            signature.append((name, None, "output" if kind == "output" else "inout", ()))
        else:
            converts = dtype and kind == "scalar" and _is_plain_number(given, dtype)
            signature.append((name, dtype if converts else None, "scalar", ()))
    return signature


def _scalar_bytes(name: str, value: Any, dtype: str | None) -> bytes:
    if isinstance(value, ctypes._SimpleCData | ctypes.Structure) and dtype is None:
        return bytes(value)
    if hasattr(value, "tobytes") and dtype in (None, dtype_name(value.dtype)):
        return bytes(value.tobytes())
    if dtype is None:
        raise TypeError(f"expected {name} with a width, such as numpy.int32({value!r})")
    try:
        return struct.pack(STRUCT_CODES[dtype], _number_in(value))
    except (struct.error, OverflowError, KeyError):
        raise TypeError(f"expected {name} of type {dtype}, not {value!r}") from None


@functools.lru_cache(PLANS_KEPT)
def _checked_ordinal(
    name: str, layout: Layout, dtype: str | None, order: tuple[int, ...], ordinal: int | None
) -> int:
    """The array's GPU, which must be `ordinal` if that is known already. The array is contiguous,
    as it is or with its axes in the `order` that it was described with."""
    array = Operand(name, layout)
    if len(order) == len(array.shape) and array.even_stride() != 1:
        shape, strides = ([side[axis] for axis in order] for side in layout[:2])
        array = Operand(name, (shape, strides, *layout[2:]))
    array.expect(array.ordinal if ordinal is None else ordinal, *filter(None, [dtype]))
    array.expect_contiguous()
    return array.ordinal


class Kernel:
    """A kernel of your own, in the configuration that `results` choose for each GPU and size.

    `family` comes from describe() or a run, or is the path of a JSON description. Call it as
    kernel(sizes, *arguments), with contiguous PyTorch or CuPy arrays and with scalars. It runs on
    the framework's current stream. Keep it for as long as its launches are in a captured graph.
    """

    def __init__(self, family: Family | PathLike, results: ResultsLike = None) -> None:
        self.family = family if isinstance(family, Family) else Description(path=family).family()
        described = self.family  # not self, so that the caches make no cycle
        store = None if results is None else as_results(results)
        _warn_if_missing(results)
        context = functools.cache(lambda ordinal: Context(store, ordinal))
        self._plan = functools.lru_cache(PLANS_KEPT)(
            lambda problem, ordinal: Plan(context(ordinal), described.problem(problem))
        )

    def _plan_for(self, problem: ProblemLike, ordinal: int) -> Plan:
        is_key = isinstance(problem, int | str | tuple)
        return self._plan(problem if is_key else str(self.family.problem(problem)), ordinal)

    def choice(self, problem: ProblemLike = None, ordinal: int = 0) -> Choice:
        """What runs for that problem on that GPU, and why."""
        return self._plan_for(problem, ordinal).choice

    def __call__(self, problem: ProblemLike, *arguments: Any) -> None:
        signature = self.family._signature
        if self.family._is_from_file or not signature:
            signature = _lenient_signature(signature, arguments)
        if len(arguments) != len(signature):
            names = ", ".join(name for name, *_ in signature)
            raise TypeError(f"expected the sizes and then {names}, not {len(arguments)} arguments")

        values, ordinal = [], None
        framework: Framework | None = None
        for (name, dtype, kind, order), given in zip(signature, arguments, strict=True):
            if kind == "scalar":
                values.append(_scalar_bytes(name, given, dtype))
                continue
            own = frameworks[type(given)]
            own.admit((), (given,))
            ordinal = _checked_ordinal(name, own.layout(given), dtype, order, ordinal)
            if kind == "output":  # describe() calls every plain array "inout", inputs too
                own.before_writing(given)
            framework = framework or own
            values.append(struct.pack("P", own.address(given)))

        plan = self._plan_for(problem, ordinal or 0)
        stream = framework.current_stream(ordinal or 0) if framework else None
        lib.ks_plan_launch(plan, (ctypes.c_char_p * len(values))(*values), len(values), stream)
