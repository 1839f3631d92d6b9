"""ks.layernorm() and ks.quantize(), and the problems that they pose."""

import functools
import math
from typing import Any, NamedTuple

from . import _rows
from ._abi import ks_layernorm_args
from ._arrays import Layout, Operand
from ._context import Context, Plan
from ._dlpack import takes_dlpack
from ._enums import dtype_name, dtype_number
from ._frameworks import Array, address_of, layout_of
from ._launch import RECIPES_KEPT, Functions, begin, launch, posed
from ._library import lib
from ._model import Problem

FUNCTIONS = Functions("ks_layernorm", "ks_plan_layernorm")
FP8 = ("float8_e4m3fn", "float8_e5m2")
SCALED_COLS = 128
KS_SCALING_ROW, KS_SCALING_BLOCK = 1, 2


class _Recipe(NamedTuple):
    args: bytes  # the C struct, without addresses
    shape: tuple[int, ...]
    ordinal: int
    fp8: str | None  # the output's type, if it is not that of x


def _output_type(x: Operand, out: Layout | None, out_dtype: Any, scaled: bool) -> str:
    if out_dtype is not None or out:
        dtype = dtype_name(out[2] if out and out_dtype is None else out_dtype)
    else:
        dtype = FP8[0] if scaled else x.dtype
    allowed = FP8 if scaled else (x.dtype,)
    if dtype in FP8 and not scaled:
        raise ValueError(
            f"expected out_scale, a float32 array for the scales of the {dtype} output"
        )
    if dtype not in allowed:
        raise TypeError(f"expected out of type {' or '.join(allowed)}, not {dtype}")
    return dtype


def _scales(x: Operand, layout: Layout) -> Operand:
    """With a last axis for the scales of a row, even if there is only one."""
    scales = Operand("out_scale", layout).expect(x.ordinal, "float32")
    rows, blocks = x.shape[:-1], math.ceil(x.shape[-1] / SCALED_COLS)
    if scales.shape == rows:
        scales.shape, scales.strides = (*rows, 1), (*scales.strides, 1)
    if scales.shape not in ((*rows, 1), (*rows, blocks)):
        raise ValueError(
            f"expected out_scale of shape {(*rows, 1)} for a scale per row, or {(*rows, blocks)} "
            f"for one per {SCALED_COLS} columns, not {scales.shape}"
        )
    if scales.shape[-1] > 1 and scales.strides[-1] <= 0 and 0 not in rows:
        raise scales.bad_strides("positive strides")
    return scales


@functools.lru_cache(RECIPES_KEPT)
def _recipe(
    x_layout: Layout,
    weight: Layout | None,
    bias: Layout | None,
    out: Layout | None,
    residual: Layout | None,
    sum_out: Layout | None,
    mean: Layout | None,
    rstd: Layout | None,
    out_scale: Layout | None,
    out_dtype: Any,
    rms: bool,
    batch_invariant: bool,
    quantize_only: bool,
) -> _Recipe:
    x = _rows.expect_rows("x", x_layout)
    weight_dtype = _rows.expect_weights(x, {"weight": weight, "bias": bias})
    _rows.expect_statistics(x, {"mean": mean, "rstd": rstd})
    dtype = _output_type(x, out, out_dtype, scaled=out_scale is not None)

    arrays = {"x": x}
    if out:
        arrays["y"] = Operand("out", out).expect(x.ordinal, dtype, shape=x.shape)
    if residual:
        arrays["residual"] = _rows.expect_like(x, "residual", residual)
    if sum_out:
        arrays["sum"] = _rows.expect_like(x, "sum_out", sum_out)
    for array in arrays.values():
        _rows.expect_adjacent(array)

    scaling = {}
    if out_scale:
        scales = arrays["out_scale"] = _scales(x, out_scale)
        scaling = {"out_scaling": KS_SCALING_ROW}
        if scales.shape[-1] > 1:
            scaling = {
                "out_scaling": KS_SCALING_BLOCK,
                "out_scale_block_stride": scales.strides[-1],
            }

    args = ks_layernorm_args(
        rows=math.prod(x.shape[:-1]),
        cols=x.shape[-1],
        dtype=dtype_number(x.dtype),
        weight_dtype=dtype_number(weight_dtype),
        out_dtype=dtype_number(dtype),
        rms=rms,
        batch_invariant=batch_invariant,
        quantize_only=quantize_only,
        **scaling,
        **_rows.stride_fields(arrays),
    )
    return _Recipe(bytes(args), x.shape, x.ordinal, dtype if out_scale else None)


@takes_dlpack
def layernorm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    out_scale: Array | None = None,
    residual: Array | None = None,
    sum_out: Array | None = None,
    mean: Array | None = None,
    rstd: Array | None = None,
    rms: bool = False,
    batch_invariant: bool = False,
    context: Context | None = None,
    plan: Plan | None = None,
) -> Array:
    """Normalizes along the last axis, on the framework's current stream. `out` may be x.

    weight and bias have the type of x, or are both float32. With `residual` it normalizes
    x + residual, and writes that sum to `sum_out` if given. `mean` and `rstd` are optional float32
    outputs, one element per row. `rms` makes it RMSNorm.

    With `out_scale` the result is FP8, as from quantize().
    """
    framework = begin((x, weight, bias, residual), (out, sum_out, mean, rstd, out_scale))
    template, shape, ordinal, fp8 = _recipe(
        framework.layout(x),
        layout_of(weight),
        layout_of(bias),
        None if out is None else layout_of(out),
        None if residual is None else layout_of(residual),
        None if sum_out is None else layout_of(sum_out),
        None if mean is None else layout_of(mean),
        None if rstd is None else layout_of(rstd),
        None if out_scale is None else layout_of(out_scale),
        out_dtype,
        rms,
        batch_invariant,
        False,
    )
    if out is None:
        out = framework.empty(x, shape, fp8)
    args = ks_layernorm_args.from_buffer_copy(template)
    args.epsilon, args.x, args.y = eps, framework.address(x), address_of(out)
    args.scale, args.bias = address_of(weight), address_of(bias)
    if residual is not None or sum_out is not None:
        args.residual, args.sum = address_of(residual), address_of(sum_out)
    if mean is not None or rstd is not None:
        args.mean, args.rstd = address_of(mean), address_of(rstd)
    if fp8:
        args.out_scale = address_of(out_scale)
    launch(FUNCTIONS, args, x, ordinal, context, plan)
    return out


@takes_dlpack
def layernorm_problem(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    out_scale: Array | None = None,
    residual: Array | None = None,
    sum_out: Array | None = None,
    mean: Array | None = None,
    rstd: Array | None = None,
    rms: bool = False,
    batch_invariant: bool = False,
) -> Problem:
    """The problem of a layernorm() call with these arguments, to tune, prepare or plan for."""
    arrays = {"x": x, "scale": weight, "bias": bias, "y": out, "residual": residual}
    arrays |= {"sum": sum_out, "mean": mean, "rstd": rstd, "out_scale": out_scale}
    recipe = _recipe(*map(layout_of, arrays.values()), out_dtype, rms, batch_invariant, False)
    args = ks_layernorm_args.from_buffer_copy(recipe.args)
    return posed("layernorm", lib.ks_layernorm_problem, args, arrays)


def _quantizing(x: Array, out_scale: Array, out_dtype: Any, out: Array | None) -> _Recipe:
    if out_scale is None:
        raise ValueError("expected out_scale, a float32 array for the scales of the FP8 output")
    layouts = map(layout_of, (x, None, None, out, None, None, None, None, out_scale))
    return _recipe(*layouts, out_dtype, False, False, True)


@takes_dlpack
def quantize(
    x: Array,
    *,
    out_scale: Array,
    out_dtype: Any = None,
    out: Array | None = None,
    context: Context | None = None,
    plan: Plan | None = None,
) -> Array:
    """Gives x in FP8, and writes the scales by which its elements are to be multiplied.

    `out_dtype` is float8_e4m3fn, which is the default, or float8_e5m2. `out_scale` is a float32
    array with any strides. Of shape (..., 1) it gets a scale for each row, and of shape
    (..., ceil(cols / 128)) one for every 128 columns. gemm() takes it as `a_scale`.
    """
    framework = begin((x,), (out, out_scale))
    template, shape, ordinal, fp8 = _quantizing(x, out_scale, out_dtype, out)
    if out is None:
        out = framework.empty(x, shape, fp8)
    args = ks_layernorm_args.from_buffer_copy(template)
    args.x, args.y, args.out_scale = framework.address(x), address_of(out), address_of(out_scale)
    launch(FUNCTIONS, args, x, ordinal, context, plan)
    return out


@takes_dlpack
def quantize_problem(
    x: Array, *, out_scale: Array, out_dtype: Any = None, out: Array | None = None
) -> Problem:
    """The problem of a quantize() call with these arguments. Its family is "layernorm"."""
    args = ks_layernorm_args.from_buffer_copy(_quantizing(x, out_scale, out_dtype, out).args)
    arrays = {"x": x, "y": out, "out_scale": out_scale}
    return posed("layernorm", lib.ks_layernorm_problem, args, arrays)
