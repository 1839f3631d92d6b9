"""ks.gemm() and ks.gemm_problem()."""

from typing import Any

from ._abi import ks_gemm_args
from ._context import Context, Plan
from ._dlpack import is_on_gpu, takes_dlpack
from ._factors import address_of_up
from ._frameworks import Array, ForeignArrayError, address_of, frameworks, layout_of
from ._gemm_recipe import recipe
from ._launch import Functions, begin, launch, posed
from ._library import lib
from ._model import Problem

FUNCTIONS = Functions("ks_gemm", "ks_plan_gemm", "ks_gemm_workspace")


def _set_scalar(args: ks_gemm_args, name: str, value: float | Array, ordinal: int) -> None:
    """The kernel reads one float32 on its own GPU. The host converts anything else to a number."""
    if not isinstance(value, int | float):
        try:
            shape, _, dtype, its_gpu = frameworks[type(value)].layout(value)
        except ForeignArrayError:
            if is_on_gpu(value):
                raise  # so that it is borrowed
        else:
            if its_gpu == ordinal and set(shape) <= {1} and str(dtype).endswith("float32"):
                begin((value,), ())
                return setattr(args, f"{name}_on_gpu", address_of(value))
    return setattr(args, name, value)


def _set_gating_and_scales(args: ks_gemm_args, arrays: tuple[Array | None, ...]) -> None:
    up, *others = arrays
    args.up = address_of_up(up)
    args.up_bias, args.a_scales.data, args.b_scales.data, args.up_scales = map(address_of, others)


@takes_dlpack
def gemm(
    a: Array,
    b: Array,
    *,
    c: Array | None = None,
    bias: Array | None = None,
    alpha: float | Array = 1.0,
    beta: float | Array | None = None,
    activation: str | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    up: Array | None = None,
    up_bias: Array | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    up_scale: Array | None = None,
    fast_accumulate: bool = False,
    tf32: bool = False,
    batch_invariant: bool = False,
    context: Context | None = None,
    plan: Plan | None = None,
) -> Array:
    """activation(alpha * a @ b + beta * c + bias), on the framework's current stream.

    a and b broadcast as in torch.matmul, and either may be a transposed view. The result has the
    type of a, or bfloat16 from FP8, unless `out` or `out_dtype` has another. c and bias have the
    result's type and broadcast to its shape, so a bias of shape (m, 1) is per row. `out` may be c.
    beta is 1 if c is given. alpha and beta may be float32 arrays of one element on the GPU.
    `activation` is "relu", "gelu" (in its tanh form), "gelu_exact" or "silu".

    With `up`, which has the shape and strides of b, the result is multiplied element by element by
    alpha * a @ up + up_bias.

    In FP8, b must be a transposed view. The shapes of the float32 scales, which may have any
    strides, give the mode: one element; (m, 1) and (1, n); or in blocks, (m, ceil(k / 128)) and
    (ceil(k / 128), ceil(n / 128)). `up_scale` is laid out like `b_scale`. `fast_accumulate` leaves
    the sums in the tensor cores, which keep about 14 bits.
    """
    rare: tuple[Array | None, ...] = ()  # which a plain product should not pay for
    if not (up is up_bias is a_scale is b_scale is up_scale is None):
        rare = up, up_bias, a_scale, b_scale, up_scale
    framework, framework_of_b = begin((a, b, c, bias, *rare), (out,)), frameworks[type(b)]
    template, shape, ordinal, dtype = recipe(
        framework.layout(a),
        framework_of_b.layout(b),
        None if c is None else layout_of(c),
        None if bias is None else layout_of(bias),
        None if out is None else layout_of(out),
        out_dtype,
        activation,
        tf32,
        batch_invariant,
        fast_accumulate,
        *(rare and map(layout_of, rare)),
    )
    args = ks_gemm_args.from_buffer_copy(template)
    args.a, args.b = framework.address(a), framework_of_b.address(b)
    if type(alpha) is float:
        args.alpha = alpha
    else:
        _set_scalar(args, "alpha", alpha, ordinal)
    if c is not None or beta is not None:
        args.c = address_of(c)
        _set_scalar(args, "beta", 1.0 if beta is None else beta, ordinal)
    if bias is not None:
        args.bias = address_of(bias)
    if rare:
        _set_gating_and_scales(args, rare)
    if out is None:
        out = framework.empty(a, shape, dtype)
    args.d = address_of(out)
    launch(FUNCTIONS, args, a, ordinal, context, plan)
    return out


@takes_dlpack
def gemm_problem(
    a: Array,
    b: Array,
    *,
    c: Array | None = None,
    bias: Array | None = None,
    activation: str | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    up: Array | None = None,
    up_bias: Array | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    up_scale: Array | None = None,
    fast_accumulate: bool = False,
    tf32: bool = False,
    batch_invariant: bool = False,
) -> Problem:
    """The problem of a gemm() call with these arguments, to tune, prepare or plan for."""
    arrays = {"a": a, "b": b, "c": c, "bias": bias, "d": out}
    options = out_dtype, activation, tf32, batch_invariant, fast_accumulate
    rare = up, up_bias, a_scale, b_scale, up_scale
    template = recipe(*map(layout_of, arrays.values()), *options, *map(layout_of, rare)).args
    args = ks_gemm_args.from_buffer_copy(template)
    args.alpha, args.beta = 1, c is not None
    _set_gating_and_scales(args, rare)
    return posed("gemm", lib.ks_gemm_problem, args, arrays)
