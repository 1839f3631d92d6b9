"""ks.layernorm(), and the problem that it poses."""

import functools
import math

from ._abi import ks_layernorm_args
from ._arrays import Layout, Operand
from ._context import Context, Plan
from ._dlpack import takes_dlpack
from ._enums import dtype_number
from ._frameworks import Array, address_of, layout_of
from ._launch import FLOATS, RECIPES_KEPT, Functions, Recipe, begin, launch, posed
from ._library import lib
from ._model import Problem

FUNCTIONS = Functions("ks_layernorm", "ks_plan_layernorm")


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
    rms: bool,
    batch_invariant: bool,
) -> Recipe:
    x = Operand("x", x_layout)
    like_x = x.expect(x.ordinal, *FLOATS).ordinal, x.dtype
    if not x.shape:
        raise ValueError("expected x of shape (..., cols), not a scalar")
    for name, layout in ("weight", weight), ("bias", bias):
        if layout:
            Operand(name, layout).expect(*like_x, shape=x.shape[-1:]).expect_contiguous()
    for name, layout in ("mean", mean), ("rstd", rstd):
        if layout:
            statistic = Operand(name, layout).expect(x.ordinal, "float32", shape=x.shape[:-1])
            statistic.expect_contiguous()

    def stride_of(name: str, layout: Layout | None) -> int:
        return Operand(name, layout).expect(*like_x, shape=x.shape).expect_rows() if layout else 0

    args = ks_layernorm_args(
        rows=math.prod(x.shape[:-1]),
        cols=x.shape[-1],
        dtype=dtype_number(x.dtype),
        x_stride=x.expect_rows(),
        y_stride=stride_of("out", out),
        residual_stride=stride_of("residual", residual),
        sum_stride=stride_of("sum_out", sum_out),
        rms=rms,
        batch_invariant=batch_invariant,
    )
    return Recipe(bytes(args), x.shape, x.ordinal)


@takes_dlpack
def layernorm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    out: Array | None = None,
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

    With `residual` it normalizes x + residual, and writes that sum to `sum_out` if given. `mean`
    and `rstd` are optional float32 outputs, one element per row. `rms` makes it RMSNorm.
    """
    framework = begin((x, weight, bias, residual), (out, sum_out, mean, rstd))
    template, shape, ordinal = _recipe(
        framework.layout(x),
        layout_of(weight),
        layout_of(bias),
        None if out is None else layout_of(out),
        None if residual is None else layout_of(residual),
        None if sum_out is None else layout_of(sum_out),
        None if mean is None else layout_of(mean),
        None if rstd is None else layout_of(rstd),
        rms,
        batch_invariant,
    )
    if out is None:
        out = framework.empty(x, shape)
    args = ks_layernorm_args.from_buffer_copy(template)
    args.epsilon, args.x, args.y = eps, framework.address(x), address_of(out)
    args.scale, args.bias = address_of(weight), address_of(bias)
    if residual is not None or sum_out is not None:
        args.residual, args.sum = address_of(residual), address_of(sum_out)
    if mean is not None or rstd is not None:
        args.mean, args.rstd = address_of(mean), address_of(rstd)
    launch(FUNCTIONS, args, x, ordinal, context, plan)
    return out


@takes_dlpack
def layernorm_problem(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    out: Array | None = None,
    residual: Array | None = None,
    sum_out: Array | None = None,
    mean: Array | None = None,
    rstd: Array | None = None,
    rms: bool = False,
    batch_invariant: bool = False,
) -> Problem:
    """The problem that layernorm() would pose with these, to tune, prepare or plan for."""
    arrays = {"x": x, "scale": weight, "bias": bias, "y": out}
    arrays |= {"residual": residual, "sum": sum_out, "mean": mean, "rstd": rstd}
    recipe = _recipe(*map(layout_of, arrays.values()), rms, batch_invariant)
    args = ks_layernorm_args.from_buffer_copy(recipe.args)
    return posed("layernorm", lib.ks_layernorm_problem, args, arrays)
