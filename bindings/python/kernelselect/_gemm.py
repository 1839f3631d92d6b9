"""ks.gemm(), and the problem that it poses."""

import functools
import math

from ._abi import ks_gemm_args
from ._arrays import Layout, Operand
from ._context import Context, Plan
from ._dlpack import takes_dlpack
from ._enums import ACTIVATIONS, dtype_number, number
from ._frameworks import Array, address_of, frameworks, layout_of
from ._launch import FLOATS, RECIPES_KEPT, Functions, Recipe, begin, launch, posed
from ._library import lib
from ._model import Problem

FUNCTIONS = Functions("ks_gemm", "ks_plan_gemm", "ks_gemm_workspace")


def _matrices(operand: Operand, may_be_transposed: bool) -> tuple[bool, int, int]:
    """Whether they are transposed, their leading dimension, and the stride of the batch."""
    if 0 in operand.shape:
        return False, 0, 0
    batch_stride = operand.even_stride(-2)
    if batch_stride is None or batch_stride < 0:
        raise operand.bad_strides("evenly spaced matrices")
    (rows, cols), (down, across) = operand.shape[-2:], operand.strides[-2:]
    # One column could be taken either way, and a long row is the one that kernels are fast on.
    orders = [False, True] if cols > 1 else [True, False]
    for transposed in orders if may_be_transposed else [False]:
        order = -1 if transposed else 1
        matrix = (rows, cols)[::order], (down, across)[::order], operand.dtype, operand.ordinal
        if (leading := Operand(operand.name, matrix).row_stride()) is not None:
            return transposed, leading, batch_stride
    wanted = "rows or columns" if may_be_transposed else "rows"
    raise operand.bad_strides(f"{wanted} of adjacent elements that do not overlap")


def _fold_batch(operands: list[Operand]) -> None:
    """Turns [..., m, k] into one tall matrix, as a linear layer does, if all of them allow it."""
    strides = [operand.row_stride() for operand in operands]
    if None in strides:
        return
    for operand, stride in zip(operands, strides, strict=True):
        cols = operand.shape[-1]
        operand.shape, operand.strides = (math.prod(operand.shape[:-1]), cols), (stride or cols, 1)


def _product_shape(a: Operand, b: Operand) -> tuple[int, ...]:
    if len(a.shape) < 1 or len(b.shape) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(
            "expected a of shape (..., m, k) and b of shape (..., k, n), "
            f"not {a.shape} and {b.shape}"
        )
    batches = a.shape[:-2], b.shape[:-2]
    if len(b.shape) > 2 and (len(a.shape) < 2 or batches[0] not in ((), batches[1])):
        raise ValueError(
            f"expected the same batch in a and b, or one matrix, not {a.shape} and {b.shape}"
        )
    return *max(batches, key=len), *a.shape[-2:-1], b.shape[-1]


@functools.lru_cache(RECIPES_KEPT)
def _recipe(
    a_layout: Layout,
    b_layout: Layout,
    c_layout: Layout | None,
    bias_layout: Layout | None,
    out_layout: Layout | None,
    activation: str | None,
    tf32: bool,
    batch_invariant: bool,
) -> Recipe:
    a = Operand("a", a_layout)
    like_a = a.expect(a.ordinal, *FLOATS).ordinal, a.dtype
    b = Operand("b", b_layout).expect(*like_a)
    shape = _product_shape(a, b)
    if bias_layout:
        Operand("bias", bias_layout).expect(*like_a, shape=shape[-1:]).expect_contiguous()
    packed = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    d = Operand("out", out_layout or (shape, packed, *a_layout[2:])).expect(*like_a, shape=shape)
    c = Operand("c", c_layout or (d.shape, d.strides, *a_layout[2:])).expect(*like_a, shape=shape)
    if len(a.shape) == 1:
        for vector in a, c, d:
            vector.expect_contiguous()
    if len(b.shape) == 2 and len(a.shape) != 2:
        _fold_batch([a, c, d])

    args = ks_gemm_args(
        m=d.shape[-2],
        n=d.shape[-1],
        k=a.shape[-1],
        batch=math.prod(d.shape[:-2]),
        dtype=dtype_number(a.dtype),
        activation=number(activation or "none", ACTIVATIONS, "the activation"),
        tf32=tf32,
        batch_invariant=batch_invariant,
    )
    a_transposed, args.lda, args.stride_a = _matrices(a, may_be_transposed=True)
    b_transposed, args.ldb, args.stride_b = _matrices(b, may_be_transposed=True)
    _, args.ldd, args.stride_d = _matrices(d, may_be_transposed=False)
    _, args.ldc, args.stride_c = _matrices(c, may_be_transposed=False)
    args.layout = 2 * a_transposed + b_transposed
    if args.batch == 0:  # which C would take for one product
        args.m = 0
    return Recipe(bytes(args), shape, a.ordinal)


@takes_dlpack
def gemm(
    a: Array,
    b: Array,
    *,
    c: Array | None = None,
    bias: Array | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    activation: str | None = None,
    out: Array | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    context: Context | None = None,
    plan: Plan | None = None,
) -> Array:
    """activation(alpha * a @ b + beta * c + bias), on the framework's current stream.

    a is (..., m, k) and b is (k, n) or (..., k, n); either may be a transposed view. beta is 1 if c
    is given. `activation` is "relu", "gelu" (in its tanh form) or "silu". `out` may be c.
    """
    framework, framework_of_b = begin((a, b, c, bias), (out,)), frameworks[type(b)]
    template, shape, ordinal = _recipe(
        framework.layout(a),
        framework_of_b.layout(b),
        None if c is None else layout_of(c),
        None if bias is None else layout_of(bias),
        None if out is None else layout_of(out),
        activation,
        tf32,
        batch_invariant,
    )
    args = ks_gemm_args.from_buffer_copy(template)
    args.alpha, args.a, args.b = alpha, framework.address(a), framework_of_b.address(b)
    if c is not None or beta is not None:
        args.beta, args.c = 1.0 if beta is None else beta, address_of(c)
    if bias is not None:
        args.bias = address_of(bias)
    if out is None:
        out = framework.empty(a, shape)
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
    tf32: bool = False,
    batch_invariant: bool = False,
) -> Problem:
    """The problem that gemm() would pose with these, to tune, prepare or plan for."""
    arrays = {"a": a, "b": b, "c": c, "bias": bias, "d": out}
    recipe = _recipe(*map(layout_of, arrays.values()), activation, tf32, batch_invariant)
    args = ks_gemm_args.from_buffer_copy(recipe.args)
    args.alpha, args.beta = 1, c is not None
    return posed("gemm", lib.ks_gemm_problem, args, arrays)
