"""Arrays of any other framework, borrowed through DLPack for the length of one call.

DLPack orders the lender's earlier work before ours, but has no way to order its later work after
ours. So such a call returns only when its kernel has run.
"""

import contextlib
import ctypes
import functools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from ._errors import CudaError
from ._frameworks import Array, ForeignArrayError, Framework, frameworks

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

CUDA_DEVICE_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged
LEGACY_DEFAULT_STREAM = 1  # DLPack forbids 0, which is ambiguous
READ_ONLY_FLAG = 1
TYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
TYPE_NAMES |= {10: "float8_e4m3fn", 12: "float8_e5m2"}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call_driver(function: str, *arguments: object) -> None:
    if result := getattr(_driver(), function)(*arguments):
        raise CudaError(f"{function} gave CUDA error {result}")


@functools.cache
def _own_stream(ordinal: int) -> int:
    """In the GPU's primary context, which frameworks use. It is kept for good."""
    device, context, stream = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    _call_driver("cuInit", 0)
    _call_driver("cuDeviceGet", ctypes.byref(device), ordinal)
    _call_driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    _call_driver("cuCtxPushCurrent_v2", context)
    try:
        _call_driver("cuStreamCreate", ctypes.byref(stream), 1)  # CU_STREAM_NON_BLOCKING
    finally:
        _call_driver("cuCtxPopCurrent_v2", ctypes.byref(context))
    return stream.value or 0


def _wait_for(stream: int) -> None:
    _call_driver("cuStreamSynchronize", ctypes.c_void_p(stream))


def is_on_gpu(thing: object) -> bool:
    return hasattr(thing, "__dlpack_device__") and thing.__dlpack_device__()[0] in CUDA_DEVICE_TYPES


def _gpu_of(array: Array) -> int:
    found = f"{type(array).__module__}.{type(array).__name__}"
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"expected an array with memory, not {found}; a call cannot be traced")
    device_type, ordinal = array.__dlpack_device__()
    if device_type not in CUDA_DEVICE_TYPES:
        raise TypeError(f"expected an array on a GPU, not {found} on another device")
    return int(ordinal)


class _Call(threading.local):
    stream: int
    borrowed: list["Borrowed"]  # workspace included, all kept until the kernel has run


_this_call = _Call()


class Borrowed:
    """Another framework's array, ready for work on this call's stream."""

    def __init__(self, array: Array) -> None:
        self.array, stream = array, _this_call.stream
        _this_call.borrowed.append(self)
        ordinal = _gpu_of(array)
        export = functools.partial(array.__dlpack__, stream=stream or LEGACY_DEFAULT_STREAM)
        try:
            self._capsule = export(max_version=(1, 0), copy=False)
        except TypeError:  # it predates DLPack 1.0
            self._capsule = export()

        # The capsule is left unconsumed, so that it gives the array back when it is collected.
        name = _capsule_name(self._capsule)
        if name == b"dltensor_versioned":
            managed = DLManagedTensorVersioned.from_address(_capsule_pointer(self._capsule, name))
            tensor, self.is_read_only = managed.dl_tensor, bool(managed.flags & READ_ONLY_FLAG)
        else:
            tensor = DLTensor.from_address(_capsule_pointer(self._capsule, b"dltensor"))
            self.is_read_only = False

        shape = tuple(tensor.shape[: tensor.ndim])
        packed = [math.prod(shape[axis + 1 :]) for axis in range(tensor.ndim)]
        strides = tuple(tensor.strides[: tensor.ndim] if tensor.strides else packed)
        self.dtype = TYPE_NAMES.get(tensor.type_code, "{}-bit DLPack type").format(tensor.bits)
        self.dtype += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
        self.layout = shape, strides, self.dtype, ordinal
        self.address: int = tensor.data + tensor.byte_offset
        if not tensor.data and 0 not in shape:
            raise ValueError(f"expected an array with memory, but this one of {shape} has none")

    def expect_writable(self) -> None:
        # JAX sets no flag, but caches and shares what it takes to be immutable.
        if self.is_read_only or type(self.array).__module__.startswith("jax"):
            raise ValueError(f"expected a writable output, not a read-only {type(self.array)}")

    def empty(self, shape: Sequence[int], dtype: str | None = None) -> "Borrowed":
        """From the array's own framework, by the array API standard, or else from PyTorch or CuPy
        if the program has imported one."""
        if hasattr(self.array, "__array_namespace__"):
            namespace = self.array.__array_namespace__()
            kind = getattr(namespace, dtype) if dtype else self.array.dtype
            made = namespace.empty(tuple(shape), dtype=kind, device=self.array.device)
        elif package := sys.modules.get("torch") or sys.modules.get("cupy"):
            like = package.from_dlpack(self.array)
            made = frameworks[type(like)].empty(like, shape, dtype)
        else:
            raise TypeError(
                f"a {type(self.array).__name__} has no __array_namespace__ to allocate from; pass "
                "the outputs, or import torch or cupy to allocate them"
            )
        return Borrowed(made)


frameworks[Borrowed] = Framework(
    layout=lambda x: x.layout,
    address=lambda x: x.address,
    empty=Borrowed.empty,
    current_stream=lambda ordinal: _this_call.stream,
    before_writing=Borrowed.expect_writable,
)


def _is_native(array: Array) -> bool:
    with contextlib.suppress(ForeignArrayError):
        return bool(frameworks[type(array)])
    return False


def _given_back(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_given_back, result))
    return result.array if isinstance(result, Borrowed) else result


def _call_borrowing(call: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    arrays = [each for each in (*args, *keywords.values()) if hasattr(each, "__dlpack__")]
    native = next(filter(_is_native, arrays), None)
    ordinal = _gpu_of(next(array for array in arrays if not _is_native(array)))
    if native is None:
        _this_call.stream = _own_stream(ordinal)
    else:
        _this_call.stream = frameworks[type(native)].current_stream(ordinal)

    def lend(each: Any) -> Any:
        is_foreign = hasattr(each, "__dlpack__") and not _is_native(each)
        return Borrowed(each) if is_foreign else each

    _this_call.borrowed = []
    try:
        result = call(*map(lend, args), **{name: lend(each) for name, each in keywords.items()})
        _wait_for(_this_call.stream)
    finally:
        _this_call.borrowed.clear()
    return _given_back(result)


def takes_dlpack(call: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Retries a call through DLPack if it refuses an array, so native arrays pay for no check."""

    @functools.wraps(call)
    def on_any_arrays(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return call(*args, **keywords)
        except ForeignArrayError as error:
            if not hasattr(error.kind, "__dlpack__"):
                raise
        result: Result = _call_borrowing(call, args, keywords)
        return result

    return on_any_arrays
