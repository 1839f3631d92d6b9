"""Broadcasting, and folding any number of batch axes into the two levels that a product has."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from ._arrays import Operand

LEVELS = 2


class Axis(NamedTuple):
    size: int
    strides: dict[str, int]  # by the operand's name


def axis_of(operands: Iterable[Operand], index: int, size: int) -> Axis:
    return Axis(size, {operand.name: operand.strides[index] for operand in operands})


def common_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """What both broadcast to, if anything."""
    pairs = list(itertools.zip_longest(first[::-1], second[::-1], fillvalue=1))
    if any(one != other and 1 not in (one, other) for one, other in pairs):
        return None
    return tuple(other if one == 1 else one for one, other in reversed(pairs))


def broadcast(operand: Operand, shape: tuple[int, ...]) -> Operand:
    """A view of that shape. Its stride is 0 along every axis on which it has a single element."""
    if common_shape(operand.shape, shape) != shape:
        raise ValueError(
            f"expected {operand.name} of shape {shape}, or one that broadcasts to it, not "
            f"{operand.shape}"
        )
    own = [stride * (size > 1) for size, stride in zip(operand.shape, operand.strides, strict=True)]
    return operand.viewed(shape, [0] * (len(shape) - len(own)) + own)


def with_axis(operand: Operand, index: int) -> Operand:
    """A view with a new axis of one element, at a negative index."""
    at = len(operand.shape) + 1 + index
    shape, strides = operand.shape, operand.strides
    return operand.viewed((*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]))


def _joined(outer: Axis, inner: Axis) -> Axis | None:
    """The one axis that steps through both in every operand, if there is one."""
    if inner.size == 1:
        return outer
    if all(outer.strides[name] == inner.size * stride for name, stride in inner.strides.items()):
        return Axis(outer.size * inner.size, inner.strides)
    return None


def fewest_axes(axes: Iterable[Axis]) -> list[Axis]:
    """Joins the axes that can be joined. The innermost in the output comes first."""
    fewest: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: axis.strides["out"]):
        if axis.size == 1:
            continue
        if fewest and (both := _joined(axis, fewest[-1])):
            fewest[-1] = both
        else:
            fewest.append(axis)
    return fewest


def folded_into_rows(rows: Axis, batch: list[Axis]) -> tuple[Axis, list[Axis]]:
    """Products that share B and whose rows follow each other are one tall product."""
    others = []
    for axis in batch:
        shares_b = not axis.strides["b"] and not axis.strides.get("b_scale")
        if shares_b and (taller := _joined(axis, rows)):
            rows = taller
        else:
            others.append(axis)
    return rows, others


def two_levels(batch: list[Axis]) -> tuple[Axis, Axis]:
    """The inner and the outer level."""
    if len(batch) > LEVELS:
        raise ValueError(
            f"expected batch axes that fold into {LEVELS} evenly spaced ones, but these arrays "
            f"leave {len(batch)}; make contiguous copies, or loop over one axis"
        )
    for axis in batch:
        for name, stride in axis.strides.items():
            if stride < 0:
                raise ValueError(
                    f"expected {name} with evenly spaced matrices in rising order, not a stride of "
                    f"{stride}; make a contiguous copy"
                )
    inner, outer, *_ = *batch, Axis(1, {}), Axis(1, {})
    return inner, outer
