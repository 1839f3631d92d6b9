"""A script's arguments, and the check of what its kernel makes of them."""

import ctypes
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from .. import _abi
from .._description import Argument, Description
from .._enums import dtype_name
from .._host_arrays import HostLayout, is_array, is_cupy, is_tensor, to_numpy
from .._library import lib
from ._refusals import refusal

DOUBLES = ("float64", "complex128")
SAMPLED_ELEMENTS = 100_000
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


def _typical_magnitude(array: Any) -> float:
    """The median of a sample of the elements that are neither 0 nor NaN, or else 1."""
    host = to_numpy(array).ravel("K")
    sample = abs(host[:: host.size // SAMPLED_ELEMENTS | 1])  # odd, so as not to follow an edge
    return float(numpy.median(sample[sample > 0])) if (sample > 0).any() else 1.0


def _tolerances(checked: list[tuple[Any, Any]], atol: float) -> tuple[float, float]:
    """Without an `atol`, the library's default follows the scale of the answer. For doubles that
    is stricter than scripts expect, so there Kernel Tuner's default is kept, and scaled down."""
    if atol is not DEFAULT_ATOL:
        return atol, RTOL
    doubles = [right for given, right in checked if dtype_name(given.dtype) in DOUBLES]
    if not doubles:
        return 0, 0
    return atol * min(1.0, *map(_typical_magnitude, doubles)), RTOL


def pass_outputs(
    description: Description,
    arguments: Sequence[Any],
    wanted: Sequence[bool],
    judge: Callable[[list[Any]], object],
) -> None:
    """Makes `judge` the check. It gets what the launch left in the wanted arguments, and None for
    the others, where Description.set_check() would copy every array twice."""
    layouts = [HostLayout.of(given, "an argument") for given in arguments]

    def check(_problem: int, _config: int, _before: Any, after: Any) -> bool:
        outputs = [
            like(given, layouts[index].unpack(after[index])) if wanted[index] else None
            for index, given in enumerate(arguments)
        ]
        return bool(judge(outputs))

    function = description._callback("verify", _abi.ks_verify_fn, check, False)
    lib.ks_description_set_check(description, ctypes.byref(_abi.ks_check_options(verify=function)))


def _describe_verify(
    description: Description,
    arguments: Sequence[Any],
    answer: Sequence[Any] | None,
    atol: float,
    verify: Callable[..., object],
) -> None:
    keywords = {"atol": atol} if "atol" in inspect.signature(verify).parameters else {}
    rights = answer or arguments

    def judge(outputs: list[Any]) -> object:
        beside_answer = [
            found.to(right.device) if is_tensor(found) and is_tensor(right) else found
            for found, right in zip(outputs, rights, strict=True)
        ]
        return verify(answer, beside_answer, **keywords)

    pairs = zip(arguments, rights, strict=True)
    wanted = [right is not None and not is_scalar(given) for given, right in pairs]
    pass_outputs(description, arguments, wanted, judge)


def describe_check(
    description: Description,
    arguments: Sequence[Any],
    cmem_args: Mapping[str, Any] | None,
    answer: Sequence[Any] | None,
    atol: float,
    verify: Callable[..., object] | None,
) -> None:
    """Describes the arguments and their check. As in Kernel Tuner, nothing is checked without an
    `answer` or `verify`."""
    if answer is not None and not isinstance(answer, list | tuple):
        raise TypeError(f"expected a list as the answer, not {type(answer).__name__}")
    if answer and len(answer) != len(arguments):
        raise TypeError("expected an answer for each argument, None where there is none")
    describe_arguments(description, arguments, cmem_args, None if verify else answer)
    pairs = zip(arguments, answer or (), strict=False)
    checked = [pair for pair in pairs if pair[1] is not None and not is_scalar(pair[0])]
    if verify:
        _describe_verify(description, arguments, answer, atol, verify)
    elif checked:
        atol, rtol = _tolerances(checked, atol)
        description.set_check(atol=atol, rtol=rtol)
    else:
        description.set_check(waived=True)
