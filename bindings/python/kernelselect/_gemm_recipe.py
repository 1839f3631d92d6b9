"""From the shapes, strides and types of gemm()'s arrays to a ks_gemm_args."""

import contextlib
import functools
from typing import Any, NamedTuple

from . import _batches, _factors
from ._abi import ks_gemm_args
from ._arrays import Layout, Operand
from ._batches import Axis, broadcast, with_axis
from ._launch import FLOATS, RECIPES_KEPT
from ._scales import read_scales, scales_struct

Operands = dict[str, Operand]
C_LETTERS = {"a": "a", "b": "b", "c": "c", "out": "d"}  # as in lda, or stride_d
BIASES = ("bias", "up_bias")


class _Product(NamedTuple):
    given: Operands  # as the caller knows them, for messages
    stacks: Operands  # each as (*batch, rows, cols), all with the same batch
    has_block_scales: bool


def _result_shape(a: Operand, b: Operand) -> tuple[int, ...]:
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(
            "expected a of shape (..., m, k) and b of shape (..., k, n), "
            f"not {a.shape} and {b.shape}"
        )
    batch = _batches.common_shape(a.shape[:-2], b.shape[:-2])
    if batch is None:
        raise ValueError(
            f"expected the same batch in a and b, or ones that broadcast, not {a.shape} and "
            f"{b.shape}"
        )
    return *batch, *a.shape[-2:-1], *b.shape[1:][-1:]


def _as_matrices(given: Operands) -> _Product:
    """A vector becomes a row if it is a, or a column if it is b, and the result gets that axis."""
    stacks = dict(given)
    results = [name for name in ("out", "c", *BIASES) if name in given]
    for name in results:
        stacks[name] = broadcast(given[name], given["out"].shape)
    for factor, missing in ("b", -1), ("a", -2):
        if len(given[factor].shape) == 1:
            for name in stacks.keys() & {factor, f"{factor}_scale", *results}:
                stacks[name] = with_axis(stacks[name], missing)

    scales = [stacks[name] for name in ("a_scale", "b_scale") if name in stacks]
    has_block_scales, scales = read_scales(stacks["a"], stacks["b"], scales)
    stacks |= {each.name: each for each in scales}
    batch = stacks["out"].shape[:-2]
    stacks = {name: broadcast(each, batch + each.shape[-2:]) for name, each in stacks.items()}
    return _Product(given, stacks, has_block_scales)


def _is_per_row(bias: Operand, matrix: Operand, batch: list[Axis]) -> bool:
    (m, n), (down, across) = matrix.shape, matrix.strides
    if not any(axis.strides[bias.name] for axis in batch):
        if down == 0 and (n == 1 or across == 1):
            return False
        if across == 0 and (m == 1 or down == 1):
            return True
    raise ValueError(
        f"expected {bias.name} with adjacent elements, one for each column or, of shape (m, 1), "
        f"for each row, not shape {bias.shape} with strides {bias.strides}; c takes other shapes"
    )


def _layout_fields(product: _Product, rows: Axis, batch: list[Axis]) -> dict[str, Any]:
    """Raises ValueError if the C struct cannot describe the product with these axes."""
    given, stacks, has_block_scales = product
    inner, outer = _batches.two_levels(batch)
    fields: dict[str, Any] = {"m": rows.size, "batch": inner.size, "outer_batch": outer.size}

    def matrix(name: str) -> Operand:
        stack = stacks[name]
        if name in ("b", "b_scale"):
            return stack.viewed(stack.shape[-2:], stack.strides[-2:])
        return stack.viewed((rows.size, stack.shape[-1]), (rows.strides[name], stack.strides[-1]))

    for name, letter in C_LETTERS.items():
        fields[f"stride_{letter}"] = inner.strides.get(name)
        fields[f"outer_stride_{letter}"] = outer.strides.get(name)
    a_transposed, fields["lda"] = _factors.factor_layout(given["a"], matrix("a"))
    b_transposed, fields["ldb"] = _factors.factor_layout(given["b"], matrix("b"))
    fields["layout"] = 2 * a_transposed + b_transposed
    fields["ldd"] = _factors.leading_dimension(given["out"], matrix("out"))
    if "c" in stacks:
        c = matrix("c")
        if rows.size > 1 and rows.strides["c"] == 0:
            c, fields["c_is_one_row"] = c.viewed((1, c.shape[1]), c.strides), True
        fields["ldc"] = _factors.leading_dimension(given["c"], c)

    per_row = [_is_per_row(given[name], matrix(name), batch) for name in BIASES if name in stacks]
    fields["bias_per_row"] = any(per_row)

    for name in stacks.keys() & {"a_scale", "b_scale"}:
        scales = matrix(name) if name == "a_scale" else matrix(name).transposed()
        along, along_k = zip(scales.shape, scales.strides, strict=True)
        struct = fields[f"{name}s"] = scales_struct(given[name], has_block_scales, along, along_k)
        struct.batch_stride = inner.strides.get(name, 0)
        struct.outer_stride = outer.strides.get(name, 0)
    return fields


def _size_and_layout_fields(product: _Product) -> dict[str, Any]:
    stacks = product.stacks
    *batch_shape, m, n = stacks["out"].shape
    if 0 in stacks["out"].shape:
        return {"m": 0}  # since C takes a batch of 0 for one product
    sizes = {"n": n, "k": stacks["a"].shape[-1]}
    rows = _batches.axis_of(stacks.values(), -2, m)
    rows.strides.update(dict.fromkeys(stacks.keys() & {"b", "b_scale"}, 0))
    batch = _batches.fewest_axes(
        _batches.axis_of(stacks.values(), index, size) for index, size in enumerate(batch_shape)
    )
    with contextlib.suppress(ValueError):  # the rows of the tall matrix might overlap, for example
        return sizes | _layout_fields(product, *_batches.folded_into_rows(rows, batch))
    return sizes | _layout_fields(product, rows, batch)


@functools.lru_cache(RECIPES_KEPT)
def recipe(
    a_layout: Layout,
    b_layout: Layout,
    c: Layout | None,
    bias: Layout | None,
    out: Layout | None,
    out_dtype: Any,
    activation: str | None,
    tf32: bool,
    batch_invariant: bool,
    fast_accumulate: bool,
    up: Layout | None = None,
    up_bias: Layout | None = None,
    a_scale: Layout | None = None,
    b_scale: Layout | None = None,
    up_scale: Layout | None = None,
) -> _factors.Recipe:
    a, b = _factors.expect_factors(a_layout, b_layout, up, FLOATS)
    d = _factors.expect_output(a, out, out_dtype, _result_shape(a, b))
    operands = [a, b, d, *_factors.expect_scales(a, bool(up), a_scale, b_scale, up_scale)]
    for name, layout in ("c", c), ("bias", bias), ("up_bias", up_bias):
        if layout:
            operands.append(Operand(name, layout).expect(a.ordinal, d.dtype))

    args = ks_gemm_args(
        tf32=tf32,
        batch_invariant=batch_invariant,
        fast_accumulate=fast_accumulate,
        **_factors.type_fields(a, b, d, activation),
        **_size_and_layout_fields(_as_matrices({each.name: each for each in operands})),
    )
    return _factors.Recipe(bytes(args), d.shape, a.ordinal, None if d.dtype == a.dtype else d.dtype)
