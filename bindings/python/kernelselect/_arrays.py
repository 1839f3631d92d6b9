"""Checks of an array's shape, strides, type and device, whichever framework it comes from."""

import itertools
import math
from collections.abc import Sequence

from ._enums import dtype_name

# Shape, strides in elements, type, and the GPU's ordinal or -1. It is a plain tuple because every
# launch makes one for each array, to look up what was worked out for the last launch like it.
Layout = tuple[Sequence[int], Sequence[int], object, int]


class Operand:
    """An array's layout under its name, for checks whose messages say what was expected."""

    def __init__(self, name: str, layout: Layout) -> None:
        self.name, self.shape, self.strides = name, tuple(layout[0]), tuple(layout[1])
        self.dtype, self.ordinal = dtype_name(layout[2]), layout[3]
        if self.ordinal < 0:
            raise ValueError(f"expected {name} on a CUDA device, but it is not on one")

    def expect(self, ordinal: int, *dtypes: str, shape: tuple[int, ...] | None = None) -> "Operand":
        if self.ordinal != ordinal:
            raise ValueError(f"expected {self.name} on GPU {ordinal}, not on GPU {self.ordinal}")
        if dtypes and self.dtype not in dtypes:
            raise TypeError(f"expected {self.name} of type {' or '.join(dtypes)}, not {self.dtype}")
        if shape is not None and self.shape != shape:
            raise ValueError(f"expected {self.name} of shape {shape}, not {self.shape}")
        return self

    @staticmethod
    def packed_strides(shape: Sequence[int]) -> list[int]:
        return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def viewed(self, shape: Sequence[int], strides: Sequence[int]) -> "Operand":
        return Operand(self.name, (shape, strides, self.dtype, self.ordinal))

    def transposed(self) -> "Operand":
        """With the last two axes swapped."""
        (*batch, rows, cols), (*steps, down, across) = self.shape, self.strides
        return self.viewed((*batch, cols, rows), (*steps, across, down))

    def even_stride(self, end: int | None = None) -> int | None:
        """The one stride that steps through all of shape[:end], if there is one. It is 0 where
        there is nothing to step to."""
        axes = [axis for axis in zip(self.shape[:end], self.strides, strict=False) if axis[0] != 1]
        if not axes or 0 in self.shape:
            return 0
        for (_, outer), (size, inner) in itertools.pairwise(axes):
            if outer != size * inner:
                return None
        return axes[-1][1]

    def row_stride(self) -> int | None:
        """For the array as rows along its last axis, if their elements are adjacent and they do
        not overlap. 0 stands for packed."""
        if 0 in self.shape:
            return 0
        if self.shape[-1] != 1 and self.strides[-1] != 1:
            return None
        if all(size == 1 for size in self.shape[:-1]):
            return 0
        stride = self.even_stride(-1)
        return stride if stride is not None and stride >= self.shape[-1] else None

    def expect_contiguous(self) -> None:
        if self.even_stride() != 1 and 0 not in self.shape and set(self.shape) - {1}:
            raise self.bad_strides("adjacent elements")

    def bad_strides(self, wanted: str) -> ValueError:
        return ValueError(
            f"expected {self.name} with {wanted}, not strides {self.strides} for shape "
            f"{self.shape}; make a contiguous copy"
        )
