"""A script's arguments, and the check of what its kernel makes of them."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from .._description import Argument, Description, Verifier
from .._enums import dtype_name
from .._host_arrays import HostLayout, is_array, is_cupy, is_tensor, to_numpy
from ._refusals import refusal

DOUBLES = ("float64", "complex128")
RTOL = 1e-5  # that of numpy.allclose(), with which Kernel Tuner compares

# An object of its own, to be told apart from an atol=1e-6 that the script has given.
DEFAULT_ATOL = float("1e-6")


def is_scalar(argument: object) -> bool:
    return isinstance(argument, numpy.generic)


def like(argument: Any, host: Any) -> Any:
    """A NumPy array, as the kind of array that `argument` is."""
    if is_tensor(argument):
        return sys.modules["torch"].from_numpy(host).view(argument.dtype)
    if is_cupy(argument):
        return sys.modules["cupy"].asarray(host)
    return argument if is_scalar(argument) else host


def _in_type_of(argument: Any, answer: Any, name: str) -> Any:
    """An answer is often worked out in a wider type than the kernel's."""
    if not is_array(answer):
        raise TypeError(
            f"expected an array or None as {name}'s answer, not {type(answer).__name__}"
        )
    if is_tensor(argument):
        tensor = answer if is_tensor(answer) else sys.modules["torch"].tensor(to_numpy(answer))
        return tensor.to(argument.dtype)
    host, dtype = to_numpy(answer), HostLayout.of(argument, name).storage
    if host.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"{name} is of type {dtype}, but its answer is complex")
    is_rounded = host.dtype.kind == "f" and dtype.kind in "iu"
    return (numpy.rint(host) if is_rounded else host).astype(dtype, copy=False)


def describe_arguments(
    description: Description,
    arguments: Sequence[Any],
    cmem_args: Mapping[str, Any] | None,
    answer: Sequence[Any] | None = None,
) -> None:
    for index, given in enumerate(arguments):
        name = f"arguments[{index}]"
        if type(given).__name__.startswith("Tunable"):
            raise refusal(type(given).__name__, "tune once for each array")
        if not is_array(given):
            raise TypeError(
                f"expected an array or a scalar such as numpy.int32(5) as {name}, "
                f"not {type(given).__name__}"
            )
        kind, expected = "scalar" if is_scalar(given) else "inout", None
        if answer and answer[index] is not None and kind == "inout":
            expected = _in_type_of(given, answer[index], name)
        description.add_argument(name, Argument(kind, data=given, expected=expected))
    for name, data in (cmem_args or {}).items():
        description.add_argument(name, Argument("constant", data=data))


def _tolerances(checked: list[tuple[Any, Any]], atol: float) -> tuple[float, float]:
    """Without an `atol`, the library's default follows the scale of the answer. For doubles that
    is stricter than scripts expect, so there Kernel Tuner's default is kept, and scaled down."""
    if atol is not DEFAULT_ATOL:
        return atol, RTOL
    doubles = [right for given, right in checked if dtype_name(given.dtype) in DOUBLES]
    if not doubles:
        return 0, 0
    sizes = (abs(to_numpy(right)) for right in doubles)
    scales = [float(numpy.median(size[size > 0])) for size in sizes if (size > 0).any()]
    return atol * min([1.0, *scales]), RTOL


def _verifier(
    verify: Callable[..., object], arguments: Sequence[Any], answer: Any, atol: float
) -> Verifier:
    keywords = {"atol": atol} if "atol" in inspect.signature(verify).parameters else {}

    def output(index: int, host: Any) -> Any:
        given, right = arguments[index], answer[index] if answer else arguments[index]
        if right is None or is_scalar(given):
            return None
        array = like(given, host)
        return array.to(right.device) if is_tensor(array) and is_tensor(right) else array

    def check(_problem: object, _config: object, _before: object, after: list[Any]) -> object:
        outputs = [output(index, after[index]) for index in range(len(arguments))]
        return verify(answer, outputs, **keywords)

    return check


def describe_check(
    description: Description,
    arguments: Sequence[Any],
    cmem_args: Mapping[str, Any] | None,
    answer: Sequence[Any] | None,
    atol: float,
    verify: Callable[..., object] | None,
) -> None:
    """The arguments, too. As in Kernel Tuner, only an `answer` or `verify` asks for a check."""
    if answer is not None and not isinstance(answer, list | tuple):
        raise TypeError(f"expected a list as the answer, not {type(answer).__name__}")
    if answer and len(answer) != len(arguments):
        raise TypeError("expected an answer for each argument, None where there is none")
    describe_arguments(description, arguments, cmem_args, None if verify else answer)
    pairs = zip(arguments, answer or (), strict=False)
    checked = [pair for pair in pairs if pair[1] is not None and not is_scalar(pair[0])]
    if verify:
        description.set_check(verify=_verifier(verify, arguments, answer, atol))
    elif checked:
        atol, rtol = _tolerances(checked, atol)
        description.set_check(atol=atol, rtol=rtol)
    else:
        description.set_check(waived=True)
