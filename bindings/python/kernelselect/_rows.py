"""How the norms' arrays become rows: all axes but the last are folded into two levels of stride."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ._arrays import Layout, Operand
from ._launch import FLOATS


class _Strides(NamedTuple):
    row: int  # 0 where there is nothing to step to, which C takes for its default
    group: int


def expect_rows(name: str, layout: Layout) -> Operand:
    """The array that sets the type, shape and GPU of a call."""
    x = Operand(name, layout)
    x.expect(x.ordinal, *FLOATS)
    if not x.shape:
        raise ValueError(f"expected {name} of shape (..., cols), not a scalar")
    return x


def expect_like(x: Operand, name: str, layout: Layout) -> Operand:
    return Operand(name, layout).expect(x.ordinal, x.dtype, shape=x.shape)


def expect_weights(x: Operand, layouts: Mapping[str, Layout | None]) -> str:
    """Checks arrays of one element per column, and gives the type that they share."""
    dtypes = tuple(dict.fromkeys((x.dtype, "float32")))
    for name, layout in layouts.items():
        if layout:
            weight = Operand(name, layout).expect(x.ordinal, *dtypes, shape=x.shape[-1:])
            weight.expect_contiguous()
            dtypes = (weight.dtype,)
    return dtypes[0]


def expect_statistics(x: Operand, layouts: Mapping[str, Layout | None]) -> None:
    """Checks arrays of one float per row, which may keep a last axis of 1 as PyTorch's do."""
    for name, layout in layouts.items():
        if layout:
            keeps_axis = tuple(layout[0]) == (*x.shape[:-1], 1)
            shape = (*x.shape[:-1], 1) if keeps_axis else x.shape[:-1]
            Operand(name, layout).expect(x.ordinal, "float32", shape=shape).expect_contiguous()


def expect_adjacent(operand: Operand) -> Operand:
    if operand.shape[-1] != 1 and operand.strides[-1] != 1 and 0 not in operand.shape:
        raise operand.bad_strides("evenly spaced rows of adjacent elements")
    return operand


def _even_stride(operand: Operand, axes: slice) -> int | None:
    """None unless one positive stride steps through all of these axes."""
    shape, strides = operand.shape[axes], operand.strides[axes]
    if 0 in operand.shape or math.prod(shape) == 1:
        return 0
    stride = Operand(operand.name, (shape, strides, operand.dtype, operand.ordinal)).even_stride()
    return stride if stride is not None and stride > 0 else None


def _strides(operand: Operand, split: int) -> _Strides | None:
    """With the axes before `split` counting groups, and the others a group's rows."""
    row, group = _even_stride(operand, slice(split, -1)), _even_stride(operand, slice(split))
    return None if row is None or group is None else _Strides(row, group)


def stride_fields(operands: Mapping[str, Operand]) -> dict[str, int]:
    """The C fields `group_rows`, NAME_stride and NAME_group_stride, for operands by their C names.
    They have the same shape, but for their last axis."""
    shape = next(iter(operands.values())).shape
    splits = range(max(len(shape) - 1, 1))
    for split in splits:
        found = {name: _strides(operand, split) for name, operand in operands.items()}
        if None in found.values():
            continue
        fields = {"group_rows": math.prod(shape[split:-1]) if split else 0}
        for name, strides in found.items():
            fields[f"{name}_stride"], fields[f"{name}_group_stride"] = strides or (0, 0)
        return fields

    for operand in operands.values():
        if not any(_strides(operand, split) for split in splits):
            raise operand.bad_strides("evenly spaced rows, or evenly spaced groups of them")
    names = " and ".join(each.name for each in operands.values() if not _strides(each, 0))
    raise ValueError(
        f"expected {names} with their rows in the same groups; make a contiguous copy of one"
    )
