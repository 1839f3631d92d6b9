"""From the shapes and strides of FP8 scales to a ks_scales.

Scales lie like their matrix, with as many axes. Those per row of A or column of B may also leave
out the axis of k. A transposed array of block scales is refused, not recognized by its shape,
because the same call on a square matrix would then be silently wrong.
"""

import math

from ._abi import ks_scales
from ._arrays import Operand
from ._batches import common_shape, with_axis
from ._enums import SCALINGS

BLOCK = 128


def _block_shape(a_or_b: Operand) -> tuple[int, int]:
    rows, cols = a_or_b.shape[-2:]
    return rows if a_or_b.name == "a" else math.ceil(rows / BLOCK), math.ceil(cols / BLOCK)


def _fits(scales: Operand, matrix: Operand, *last_axes: tuple[int, int]) -> bool:
    batch = matrix.shape[:-2]
    return (
        len(scales.shape) == len(matrix.shape)
        and scales.shape[-2:] in last_axes
        and common_shape(scales.shape[:-2], batch) == batch
    )


def _as_tensor_or_rows(scales: Operand, matrix: Operand) -> Operand | None:
    if math.prod(scales.shape) == 1:
        return scales.viewed((1, 1), (0, 0))
    is_a = matrix.name == "a"
    per_row = (matrix.shape[-2], 1) if is_a else (1, matrix.shape[-1])
    if _fits(scales, matrix, (1, 1), per_row):
        return scales
    if _fits(with_k := with_axis(scales, -1 if is_a else -2), matrix, per_row):
        return with_k
    if not is_a and _fits(scales, matrix, per_row[::-1]):  # as vLLM keeps a weight's scales
        return scales.transposed()
    return None


def _as_blocks(scales: Operand, matrix: Operand) -> Operand | None:
    if math.prod(scales.shape) == 1 == math.prod(_block_shape(matrix)):
        return scales.viewed((1, 1), (0, 0))
    return scales if _fits(scales, matrix, _block_shape(matrix)) else None


def read_scales(a: Operand, b: Operand, given: list[Operand]) -> tuple[bool, list[Operand]]:
    """Whether a_scale and b_scale are block scales, and each as a batch of matrices.

    Where both readings fit, k is at most 128 and they give the same product.
    """
    pairs = [(scales, a if scales.name == "a_scale" else b) for scales in given]
    for reading in _as_tensor_or_rows, _as_blocks:
        read = [found for pair in pairs if (found := reading(*pair))]
        if len(read) == (2 if reading is _as_blocks else len(given)):
            return reading is _as_blocks, read

    rows, cols = a.shape[:-1], b.shape[-1]
    shapes = " and ".join(f"{scales.name} of shape {scales.shape}" for scales in given)
    raise ValueError(
        f"expected scales of one element; or per row and column, of shapes {(*rows, 1)} and "
        f"{(*b.shape[:-2], 1, cols)}; or both in blocks, of shapes "
        f"{a.shape[:-2] + _block_shape(a)} and {b.shape[:-2] + _block_shape(b)}; not {shapes}. "
        "If b is a transposed weight, transpose its block scales too"
    )


def scales_struct(
    scales: Operand, in_blocks: bool, along: tuple[int, int], along_k: tuple[int, int]
) -> ks_scales:
    """`along` is the count and the stride of the scales along m or n."""
    least = 1 if in_blocks else 0  # C takes a stride of 0 for "packed"
    if any(count > 1 and stride < least for count, stride in (along, along_k)):
        raise scales.bad_strides("positive strides")
    scaling = "block" if in_blocks else "row" if along[1] else "tensor"
    return ks_scales(scaling=SCALINGS.index(scaling), stride=along[1], k_stride=along_k[1])
