"""The data that tuning runs on: arrays of NumPy, CuPy or PyTorch, as bytes in their memory order.

NumPy is imported only once such an array has come in.
"""

import ctypes
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._enums import ARRAY_DTYPES, dtype_name

MOST_FIELDS = 256
LANE_DTYPES = {"bool": "uint8", "complex64": "float32", "complex128": "float64"}


def is_tensor(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_cupy(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_array(array: object) -> bool:
    """NumPy's scalars count too."""
    return is_tensor(array) or is_cupy(array) or hasattr(array, "__array_interface__")


def to_numpy(array: Any) -> Any:
    """A type of PyTorch's that NumPy lacks, such as bfloat16, becomes integers of the same bits."""
    import numpy

    if is_tensor(array):
        torch, tensor = sys.modules["torch"], array.detach().cpu().resolve_conj().resolve_neg()
        if tensor.is_floating_point() and not hasattr(numpy, dtype_name(tensor.dtype)):
            tensor = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.uint8)
        return tensor.numpy()
    host = array.get() if is_cupy(array) else numpy.asarray(array)
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))


def _members(dtype: Any, offset: int = 0) -> Iterator[tuple[int, Any]]:
    """The offset and type of each plain number within a NumPy type."""
    import numpy

    if dtype.fields:
        for name in dtype.names:
            yield from _members(dtype.fields[name][0], offset + dtype.fields[name][1])
        return
    if dtype.subdtype:
        lane = dtype.subdtype[0]
    elif dtype.name in ARRAY_DTYPES:
        yield offset, dtype
        return
    elif dtype.kind in "bcSV":
        lane = numpy.dtype(LANE_DTYPES.get(dtype.name, "uint8"))
    else:
        raise TypeError(f"expected numbers, booleans or structs of them, not {dtype}")
    for start in range(offset, offset + dtype.itemsize, lane.itemsize):
        yield from _members(lane, start)


def _spell_fields(members: list[tuple[int, Any]], size: int) -> str | None:
    """As ks_argument wants them. None for a union or a huge struct, which count as plain bytes."""
    words, end = [], 0
    for offset, dtype in sorted(members, key=lambda member: member[0]):
        if offset < end:
            return None
        words += ["pad"] * (offset - end) + [dtype.name]
        end = offset + dtype.itemsize
    return ",".join(words + ["pad"] * (size - end)) if len(members) <= MOST_FIELDS else None


@dataclass(frozen=True)
class HostLayout:
    """How an array lies in memory, once any gaps between its elements are closed."""

    shape: tuple[int, ...]
    order: tuple[int, ...]  # the axes, from the slowest in memory to the fastest
    dtype: str  # as its framework calls it
    storage: Any  # the NumPy type that holds its elements

    @classmethod
    def of(cls, array: Any, what: str) -> "HostLayout":
        if not is_array(array):
            kind = type(array).__name__
            raise TypeError(f"expected an array of NumPy, CuPy or PyTorch for {what}, not {kind}")
        shape, order = tuple(array.shape), list(range(array.ndim))
        strides = array.stride() if is_tensor(array) else array.strides
        if all(stride or size == 1 for size, stride in zip(shape, strides, strict=True)):
            order.sort(key=lambda axis: -abs(strides[axis]))  # a broadcast has no order
        if is_tensor(array):
            storage = to_numpy(array.new_empty(0)).dtype
            return cls(shape, tuple(order), dtype_name(array.dtype), storage)
        storage = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        return cls(shape, tuple(order), dtype_name(storage), storage)

    def elements(self) -> tuple[str, str | None]:
        """The library's type for it, and the fields if it holds structs. A complex number is two
        reals, and a boolean a byte."""
        if self.dtype in ARRAY_DTYPES:
            return self.dtype, None
        members = list(_members(self.storage))
        if self.storage.fields:
            fields = _spell_fields(members, self.storage.itemsize)
            is_uniform = {dtype for _, dtype in members} == {members[0][1]}
            if fields or not is_uniform:
                return "uint8", fields
        return members[0][1].name, None

    def pack(self, array: Any) -> bytes:
        """The elements of `array`, such as this one's right answer, laid out as this one's are."""
        host = to_numpy(array)
        if host.size == math.prod(self.shape):  # else the library says that the sizes differ
            host = host.reshape(self.shape).transpose(self.order)
        return bytes(host.tobytes())

    def unpack(self, address: int | None) -> Any:
        """A NumPy array with a copy of the elements at that address."""
        import numpy

        packed = numpy.empty([self.shape[axis] for axis in self.order], self.storage)
        if address:
            ctypes.memmove(packed.ctypes.data, address, packed.nbytes)
        return packed.transpose([self.order.index(axis) for axis in range(len(self.shape))])
