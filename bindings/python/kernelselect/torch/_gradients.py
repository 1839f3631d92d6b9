"""The operators in a form that autograd can follow.

An activation's gradient needs its input, which a fused kernel never writes. So activations and
gating run apart here, on the results of plain products.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import _stock
from ._modes import FLOATS, Tensors, can_launch, needs_gradient
from ._routing import GEMM, LINEAR, NORM_BACKWARD, NORM_WITH_STATISTICS, Operator
from ._stock import activate, cast, plus


def _call(operator: Operator, tensors: Tensors, *options: Any) -> Any:
    """Through the dispatcher only if it has work to do, such as tracing."""
    if can_launch(tensors) and not needs_gradient(*tensors):
        return operator(tensors, *options)
    return getattr(torch.ops.kernelselect, operator.name)(*tensors, *options)


def _product(x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    return _call(LINEAR, (x, weight, None, None), "none", dtype)


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Its apply() without the wrapper for torch.func, which takes 4 us. Calls under torch.func
    have gone to PyTorch before they get here."""
    return super(torch.autograd.Function, function).apply


def not_a_view(y: Tensor) -> Tensor:
    """F.linear may give a view, and autograd forbids in-place writes to a Function's views."""
    return y.detach() if y._is_view() else y


@dataclass(eq=False, slots=True)
class Layer:
    """What the backward pass must know about a call of a linear layer."""

    x_shape: torch.Size
    weight_shape: torch.Size
    is_transposed: bool  # the weight, in memory
    x_dtype: torch.dtype
    weight_dtype: torch.dtype
    bias_dtype: torch.dtype | None
    dtype: torch.dtype  # of the factors, once they are cast

    @staticmethod
    def of(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> "Layer":
        dtypes = x.dtype, weight.dtype, None if bias is None else bias.dtype, dtype
        return Layer(x.shape, weight.shape, not weight.is_contiguous(), *dtypes)

    @property
    def tokens(self) -> int:
        return math.prod(self.x_shape[:-1])  # Size.numel() would fix a compiler's dynamic sizes


def saved_factors(ctx: Any, layer: Layer, x: Tensor, weight: Tensor) -> Tensors:
    """Gives x and the weight in the layer's type.

    A linear layer's node casts them itself, so that its backward products can write gradients in
    the original types. Any copies must be among its outputs, for the sake of second derivatives.
    """
    if layer.x_dtype is not layer.dtype:
        x = x.to(dtype=layer.dtype)
    if layer.weight_dtype is not layer.dtype:
        weight = weight.to(dtype=layer.dtype)
    wanted = ctx.needs_input_grad
    ctx.save_for_backward(x if wanted[1] else None, weight if wanted[0] else None)
    ctx.set_materialize_grads(False)
    ctx.layer = layer
    return x, weight


def linear_gradients(
    ctx: Any, dy: Tensor | None, dx: Tensor | None, dweight: Tensor | None
) -> Tensors:
    """Of x, the weight and the bias. `dx` and `dweight` are the gradients of their copies."""
    if dy is None:
        return dx, dweight, None
    (x, weight), layer = ctx.saved_tensors, ctx.layer
    (n, k), rows = layer.weight_shape, layer.tokens
    wants_x, wants_weight, wants_bias = ctx.needs_input_grad[:3]
    dproduct = dy.sum_to_size(*layer.x_shape[:-1], n).to(layer.dtype).contiguous()
    drows = dproduct.reshape(rows, n)
    if wants_x:
        dx = plus(_product(dproduct, weight.t(), layer.x_dtype), dx)
    if wants_weight and layer.is_transposed:  # in the weight's layout, or autograd would copy it
        dweight = plus(_product(x.reshape(rows, k).t(), drows.t(), layer.weight_dtype).t(), dweight)
    elif wants_weight:
        dweight = plus(_product(drows.t(), x.reshape(rows, k).t(), layer.weight_dtype), dweight)
    return dx, dweight, drows.sum(0, dtype=layer.bias_dtype) if wants_bias else None


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        dtype: torch.dtype | None,
        out_dtype: torch.dtype | None,
    ) -> Tensors:
        layer = Layer.of(x, weight, bias, dtype or x.dtype)
        a, b = saved_factors(ctx, layer, x, weight)
        bias = cast(bias, out_dtype or dtype) if dtype else bias
        y = _call(LINEAR, (a, b, bias, residual), "none", out_dtype)
        return not_a_view(y), None if a is x else a, None if b is weight else b

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dx: Tensor | None, dweight: Tensor | None) -> Tensors:
        dresidual = dy if ctx.needs_input_grad[3] else None
        return *linear_gradients(ctx, dy, dx, dweight), dresidual, None, None


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`dtype` is autocast's, if x and the weight are still to be cast."""
    has_odd_bias = bias is not None and bias.shape != weight.shape[:1]
    if weight.dim() != 2 or has_odd_bias or not (dtype or x.dtype == weight.dtype):
        if dtype:
            x, weight, bias = x.to(dtype), weight.to(dtype), cast(bias, dtype)
        return _stock.linear(x, weight, bias, residual, activation, out_dtype)
    return activate(_Linear.apply(x, weight, bias, residual, dtype, out_dtype)[0], activation)


def autocast_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None,
) -> Tensor:
    """As under autocast in PyTorch, a float32 residual makes the sum float32."""
    is_cast = x.dtype in FLOATS and weight.dtype in FLOATS
    dtype = torch.get_autocast_dtype("cuda" if x.is_cuda else "cpu") if is_cast else None
    if dtype and residual is not None and residual.dim() and residual.dtype == torch.float32:
        out_dtype = out_dtype or torch.float32
    with torch._C._DisableAutocast():  # a tenth of the cost of torch.autocast(enabled=False)
        if not dtype or needs_gradient(x, weight, bias, residual):
            return linear(x, weight, bias, residual, activation, out_dtype, dtype=dtype)
        tensors = x.to(dtype), weight.to(dtype), cast(bias, out_dtype or dtype), residual
        return _call(LINEAR, tensors, activation, out_dtype)


def gated_linear(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    gate_bias: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
) -> Tensor:
    gated = linear(x, gate, gate_bias, None, activation, None)
    return gated * linear(x, up, up_bias, None, "none", None)


def halved_linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    gate, up = linear(x, weight, bias, None, "none", None).chunk(2, -1)
    return activate(gate, activation) * up


class _BatchedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _call(GEMM, (a, b, None, None), "none")

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensors:
        """Autograd sums each gradient over the axes along which its factor was broadcast."""
        (a, b), dy = ctx.saved_tensors, dy.contiguous()
        factors = zip(((dy, b.mT), (a.mT, dy)), ctx.needs_input_grad, strict=True)
        return tuple(
            _call(GEMM, (*pair, None, None), "none") if is_wanted else None
            for pair, is_wanted in factors
        )


def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Tensor:
    if a.dim() == 1 or b.dim() == 1:
        return _stock.gemm(a, b, bias, c, activation).contiguous()
    if b.dim() == 2 and (bias is None or bias.shape == b.shape[1:]):
        return linear(a, b.t(), bias, c, activation, None)
    return activate(plus(plus(_BatchedProduct.apply(a, b), bias), c), activation)


def _differentiable_norm_gradients(ctx: Any, dy: Tensor, inputs: Tensors) -> Tensors:
    # Views, since x may itself depend on the weight, and that path must not be counted here.
    views = [None if each is None else each.view_as(each) for each in inputs]
    wanted = [each for each in views if needs_gradient(each)]
    x, weight, bias = views
    y = _stock.normalized(x, weight, bias, ctx.eps, ctx.rms)
    found = iter(torch.autograd.grad(y, wanted, dy, create_graph=True) if wanted else ())
    return tuple(next(found) if needs_gradient(each) else None for each in views)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        residual: Tensor | None,
        eps: float,
        rms: bool,
    ) -> Tensors:
        ctx.set_materialize_grads(False)
        y, mean, rstd, *total = _call(NORM_WITH_STATISTICS, (x, weight, bias, residual), eps, rms)
        ctx.save_for_backward(total[0] if total else x, weight, bias, mean, rstd)
        ctx.eps, ctx.rms = eps, rms
        return y, *total

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dtotal: Tensor | None = None) -> Tensors:
        x, weight, bias, mean, rstd = ctx.saved_tensors
        if dy is None:
            dx, dweight, dbias = dtotal, None, None
        elif torch.is_grad_enabled():  # for second derivatives
            dx, dweight, dbias = _differentiable_norm_gradients(ctx, dy, (x, weight, bias))
            dx = dtotal if dx is None else plus(dx, dtotal)
        else:
            dtotal = None if dtotal is None else dtotal.contiguous()
            tensors = dy.contiguous(), x, weight, mean, rstd, dtotal
            dx, *others = _call(NORM_BACKWARD, tensors, ctx.rms, bias is not None)
            dweight = None if weight is None else others[0]
            dbias = None if bias is None else others[-1]
        return dx, dweight, dbias, dx if ctx.needs_input_grad[3] else None, None, None


_apply_norm = bare_apply(_Norm)


def norm(*arguments: Any) -> list[Tensor]:
    return list(_apply_norm(*arguments))


class _WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, *arguments: Any) -> Any:
        ctx.name = operator.name
        result = getattr(torch.ops.kernelselect, operator.name)(*arguments)
        return tuple(result) if operator.gives_list else result

    @staticmethod
    def backward(ctx: Any, *_gradients: Tensor) -> None:
        raise RuntimeError(
            f"kernelselect::{ctx.name} has no gradient: it is for inference, so run the model "
            "under torch.no_grad()"
        )


def refused(operator: Operator, *arguments: Any) -> Any:
    """The operator's result, which raises if a gradient is asked of it."""
    result = _WithoutGradient.apply(operator, *arguments)
    return list(result) if operator.gives_list else result
