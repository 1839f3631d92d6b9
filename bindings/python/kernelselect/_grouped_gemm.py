"""ks.grouped_gemm(), and the problem that it poses."""

import functools
from typing import Any

from . import _factors
from ._abi import ks_grouped_gemm_args, ks_scales
from ._arrays import Layout, Operand
from ._batches import broadcast, with_axis
from ._context import Context, Plan
from ._dlpack import takes_dlpack
from ._frameworks import Array, address_of, layout_of
from ._launch import RECIPES_KEPT, Functions, begin, launch, posed
from ._library import lib
from ._model import Problem
from ._scales import read_scales, scales_struct

FUNCTIONS = Functions("ks_grouped_gemm", "ks_plan_grouped_gemm")


def _scale_fields(a: Operand, b: Operand, given: list[Operand]) -> dict[str, ks_scales]:
    groups = b.shape[0]
    matrices = [
        with_axis(with_axis(x, -1), -1) if (x.name, x.shape) == ("b_scale", (groups,)) else x
        for x in given
    ]
    in_blocks, matrices = read_scales(a, b, matrices)
    fields = {}
    for original, scales in zip(given, matrices, strict=True):
        is_b = scales.name == "b_scale"
        stack = broadcast(scales.transposed() if is_b else scales, _stack_shape(scales, groups))
        (_, group_stride), along, along_k = zip(stack.shape, stack.strides, strict=True)
        struct = fields[f"{scales.name}s"] = scales_struct(original, in_blocks, along, along_k)
        # Groups can share only a scale per tensor: otherwise C takes a stride of 0 for "packed".
        if is_b and groups > 1 and group_stride < (1 if struct.scaling else 0):
            raise original.bad_strides("scales of its own for each group")
        struct.batch_stride = group_stride
    return fields


def _stack_shape(scales: Operand, groups: int) -> tuple[int, ...]:
    """The groups, the scales along rows or n, and those along k."""
    rows, cols = scales.shape[-2:]
    return (groups, cols, rows) if scales.name == "b_scale" else (1, rows, cols)


@functools.lru_cache(RECIPES_KEPT)
def _recipe(
    a_layout: Layout,
    b_layout: Layout,
    ends: Layout,
    up: Layout | None,
    a_scale: Layout | None,
    b_scale: Layout | None,
    up_scale: Layout | None,
    out: Layout | None,
    out_dtype: Any,
    activation: str | None,
    fast_accumulate: bool,
) -> _factors.Recipe:
    a, b = _factors.expect_factors(a_layout, b_layout, up, ("float16", "bfloat16"))
    if len(a.shape) != 2 or len(b.shape) != 3 or a.shape[1] != b.shape[1]:
        raise ValueError(
            "expected a of shape (rows, k) and b of shape (groups, k, n), "
            f"not {a.shape} and {b.shape}"
        )
    (rows, k), (groups, _, n) = a.shape, b.shape
    if ends is None:
        raise TypeError("expected ends, an int32 array on the GPU with each group's last row + 1")
    Operand("ends", ends).expect(a.ordinal, "int32", shape=(groups,)).expect_contiguous()
    d = _factors.expect_output(a, out, out_dtype, (rows, n))
    scales = _factors.expect_scales(a, bool(up), a_scale, b_scale, up_scale)

    a_transposed, lda = _factors.factor_layout(a, a)
    if a_transposed:
        lda = _factors.leading_dimension(a, a)
    b_transposed, ldb = _factors.factor_layout(b, b.viewed(b.shape[1:], b.strides[1:]))
    has_group_stride = groups > 1 and 0 not in b.shape
    if has_group_stride and b.strides[0] <= 0:
        raise b.bad_strides("a matrix of its own for each group, in rising order")

    args = ks_grouped_gemm_args(
        groups=groups,
        rows=rows,
        n=n,
        k=k,
        layout=b_transposed,
        lda=lda,
        ldb=ldb,
        ldd=_factors.leading_dimension(d, d),
        stride_b=b.strides[0] if has_group_stride else 0,
        fast_accumulate=fast_accumulate,
        **_factors.type_fields(a, b, d, activation),
        **_scale_fields(a, b, scales),
    )
    return _factors.Recipe(bytes(args), d.shape, a.ordinal, None if d.dtype == a.dtype else d.dtype)


def _arguments(template: bytes, inputs: tuple[Array | None, ...]) -> ks_grouped_gemm_args:
    args = ks_grouped_gemm_args.from_buffer_copy(template)
    a, b, ends, up, *scales = inputs
    args.a, args.b, args.ends = map(address_of, (a, b, ends))
    args.up = _factors.address_of_up(up)
    args.a_scales.data, args.b_scales.data, args.up_scales = map(address_of, scales)
    return args


@takes_dlpack
def grouped_gemm(
    a: Array,
    b: Array,
    ends: Array,
    *,
    up: Array | None = None,
    activation: str | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    up_scale: Array | None = None,
    fast_accumulate: bool = False,
    context: Context | None = None,
    plan: Plan | None = None,
) -> Array:
    """activation(a[ends[g - 1]:ends[g]] @ b[g]) for each group g, on the current stream.

    a is (rows, k), and b is (groups, k, n), which may be a transposed view. `ends` is int32 on the
    GPU, and the host never reads it. Rows past the last end are not written, so they hold rubbish
    unless `out` is given. Gating, types and scales are as for gemm(), but b_scale has a first axis
    for the groups, unless it has one element.
    """
    inputs = a, b, ends, up, a_scale, b_scale, up_scale
    framework = begin(inputs, (out,))
    template, shape, ordinal, dtype = _recipe(
        *map(layout_of, inputs), layout_of(out), out_dtype, activation, fast_accumulate
    )
    args = _arguments(template, inputs)
    if out is None:
        out = framework.empty(a, shape, dtype)
    args.d = address_of(out)
    launch(FUNCTIONS, args, a, ordinal, context, plan)
    return out


@takes_dlpack
def grouped_gemm_problem(
    a: Array,
    b: Array,
    ends: Array,
    *,
    up: Array | None = None,
    activation: str | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    up_scale: Array | None = None,
    fast_accumulate: bool = False,
) -> Problem:
    """The problem of a grouped_gemm() call with these arguments, to tune, prepare or plan for."""
    inputs = a, b, ends, up, a_scale, b_scale, up_scale
    layouts = map(layout_of, (*inputs, out))
    args = _arguments(_recipe(*layouts, out_dtype, activation, fast_accumulate).args, inputs)
    return posed("grouped_gemm", lib.ks_grouped_gemm_problem, args, {"d": out})
