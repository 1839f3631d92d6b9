"""ks.layernorm_backward(), and the problem that it poses."""

import functools
import math
from typing import NamedTuple

from . import _rows
from ._abi import ks_layernorm_backward_args
from ._arrays import Layout
from ._context import Context, Plan
from ._dlpack import takes_dlpack
from ._enums import dtype_number
from ._frameworks import Array, address_of, layout_of
from ._launch import RECIPES_KEPT, Functions, begin, launch, posed
from ._library import lib
from ._model import Problem

FUNCTIONS = Functions(
    "ks_layernorm_backward", "ks_plan_layernorm_backward", "ks_layernorm_backward_workspace"
)
GRADIENTS = ("dx", "dweight", "dbias")
ALIGNED_ADDRESS = 256  # stands for a new array, in a problem that is only posed

Gradient = Array | bool  # the array to write, True for a new one, or False for none


class _Recipe(NamedTuple):
    args: bytes  # the C struct, without addresses
    shape: tuple[int, ...]
    ordinal: int
    weight_dtype: str


def _is_rms(has_mean: bool, rms: bool | None) -> bool:
    if rms is not None and not rms and not has_mean:
        raise ValueError("expected the mean that LayerNorm saved; only RMSNorm has none")
    return not has_mean if rms is None else rms


@functools.lru_cache(RECIPES_KEPT)
def _recipe(
    dy_layout: Layout,
    x_layout: Layout,
    weight: Layout | None,
    mean: Layout | None,
    rstd: Layout | None,
    dresidual: Layout | None,
    dx: Layout | None,
    dweight: Layout | None,
    dbias: Layout | None,
    rms: bool | None,
) -> _Recipe:
    dy = _rows.expect_rows("dy", dy_layout)
    if not x_layout or not rstd:
        raise ValueError("expected the x and the rstd of the forward pass, not None")
    weight_dtype = _rows.expect_weights(dy, {"weight": weight, "dweight": dweight, "dbias": dbias})
    _rows.expect_statistics(dy, {"mean": mean, "rstd": rstd})
    layouts = {"dy": dy_layout, "x": x_layout, "dresidual": dresidual, "dx": dx}
    arrays = {
        name: _rows.expect_adjacent(_rows.expect_like(dy, name, layout))
        for name, layout in layouts.items()
        if layout
    }
    args = ks_layernorm_backward_args(
        rows=math.prod(dy.shape[:-1]),
        cols=dy.shape[-1],
        dtype=dtype_number(dy.dtype),
        weight_dtype=dtype_number(weight_dtype),
        rms=_is_rms(mean is not None, rms),
        **_rows.stride_fields(arrays),
    )
    return _Recipe(bytes(args), dy.shape, dy.ordinal, weight_dtype)


def _choices(
    weight: Array | None, dx: Gradient, dweight: Gradient | None, dbias: Gradient
) -> tuple[tuple[Gradient, ...], tuple[Array | None, ...]]:
    """What the caller wants of each gradient, and the arrays among that."""
    wanted = dx, (weight is not None) if dweight is None else dweight, dbias
    if all(each is False or each is None for each in wanted):
        raise ValueError("expected at least one of dx, dweight and dbias to be wanted")
    return wanted, tuple([None if isinstance(each, bool) else each for each in wanted])


@takes_dlpack
def layernorm_backward(
    dy: Array,
    x: Array,
    weight: Array | None,
    mean: Array | None,
    rstd: Array,
    *,
    rms: bool | None = None,
    dresidual: Array | None = None,
    dx: Gradient = True,
    dweight: Gradient | None = None,
    dbias: Gradient = True,
    context: Context | None = None,
    plan: Plan | None = None,
) -> tuple[Array | None, Array | None, Array | None]:
    """Gives (dx, dweight, dbias) for layernorm(), from the `mean` and `rstd` that it wrote.

    It is RMSNorm if `mean` is None or `rms` is set. After a forward pass with a residual, x is its
    `sum_out`, and `dresidual` is that array's own gradient, which is added to dx.

    dx, dweight and dbias may each be an array to overwrite, True for a new one, or False to leave
    it out and get None. By default there is a dweight if there is a weight. dx may be `dresidual`.
    """
    wanted, given = _choices(weight, dx, dweight, dbias)
    inputs = dy, x, weight, mean, rstd, dresidual
    framework = begin(inputs, given)
    template, shape, ordinal, weight_dtype = _recipe(*map(layout_of, inputs + given), rms)
    dx = framework.empty(dy, shape) if wanted[0] is True else given[0]
    dweight = framework.empty(dy, shape[-1:], weight_dtype) if wanted[1] is True else given[1]
    dbias = framework.empty(dy, shape[-1:], weight_dtype) if wanted[2] is True else given[2]

    args = ks_layernorm_backward_args.from_buffer_copy(template)
    args.dy, args.x, args.weight, args.mean, args.rstd, args.dresidual = map(address_of, inputs)
    args.dx, args.dweight, args.dbias = address_of(dx), address_of(dweight), address_of(dbias)
    launch(FUNCTIONS, args, dy, ordinal, context, plan)
    return dx, dweight, dbias


@takes_dlpack
def layernorm_backward_problem(
    dy: Array,
    x: Array,
    weight: Array | None,
    mean: Array | None,
    rstd: Array,
    *,
    rms: bool | None = None,
    dresidual: Array | None = None,
    dx: Gradient = True,
    dweight: Gradient | None = None,
    dbias: Gradient = True,
) -> Problem:
    """The problem of such a layernorm_backward() call, to tune, prepare or plan for."""
    wanted, given = _choices(weight, dx, dweight, dbias)
    arrays = {"dy": dy, "x": x, "weight": weight, "mean": mean, "rstd": rstd}
    arrays |= {"dresidual": dresidual, **dict(zip(GRADIENTS, given, strict=True))}
    recipe = _recipe(*map(layout_of, arrays.values()), rms)
    args = ks_layernorm_backward_args.from_buffer_copy(recipe.args)
    for name, choice in zip(GRADIENTS, wanted, strict=True):
        if choice is True:
            setattr(args, name, ALIGNED_ADDRESS)
            del arrays[name]
    return posed("layernorm_backward", lib.ks_layernorm_backward_problem, args, arrays)
