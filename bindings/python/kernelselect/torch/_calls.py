"""The operators as layers call them, with the arguments of torch.ops.kernelselect.

A compiler gets the registered operator. An eager call skips the dispatcher, which would cost as
much as the launch. Whatever we cannot serve takes PyTorch's own operations.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_autocast_enabled, is_grad_enabled
from torch.compiler import is_compiling

from . import _gradients, _routing, _stock, _training
from ._modes import (
    FLOATS,
    PLAIN_TYPES,
    Tensors,
    allows_tf32,
    autocast,
    can_launch,
    can_trace,
    is_hopper,
    needs_gradient,
)
from ._operators import ops
from ._routing import layer_key, lost_layers

# Autograd costs the host more in Python than in C++, so only layers that save the GPU at least as
# much train with our kernels. Under autocast, a linear layer earns that cost back, as one node does
# the work of up to seven.
LEAST_CAST_PRODUCT = 1 << 32  # m * n * k
LEAST_TRAINED_PRODUCT = 1 << 37
LEAST_TRAINED_NORM = 1 << 25  # elements


def _layer_to_train(x: Tensor, weight: Tensor, bias: Tensor | None) -> _gradients.Layer | None:
    """None if PyTorch's products should train it."""
    if not (layer := _training.layer_of(x, weight, bias)):
        return None
    least = LEAST_TRAINED_PRODUCT if layer.weight_dtype is layer.dtype else LEAST_CAST_PRODUCT
    return layer if layer.x_shape.numel() * layer.weight_shape[0] >= least else None


def _needs_no_cast(x: Tensor, weight: Tensor) -> bool:
    """Other inference is left to PyTorch, which keeps its cast weights between calls."""
    return not is_autocast_enabled() or (
        x.dtype is weight.dtype is torch.get_autocast_dtype("cuda")
    )


def _is_plain_inference(x: Tensor, weight: Tensor, *others: Tensor | None) -> bool:
    return not needs_gradient(x, weight, *others) and _needs_no_cast(x, weight)


def may_speed_up_linear(
    x: Any,
    weight: Tensor,
    outputs: int,
    inputs: int,
    has_residual: bool = False,
    activation: str = "none",
) -> bool:
    """A quick look at an eager call, so that a layer that PyTorch will run pays for no more."""
    if type(x) not in PLAIN_TYPES:
        return False
    may_cast = is_autocast_enabled()
    if is_grad_enabled() and (x.requires_grad or weight.requires_grad):
        return x.numel() * outputs >= (LEAST_CAST_PRODUCT if may_cast else LEAST_TRAINED_PRODUCT)
    if (may_cast and weight.dtype is torch.float32) or not x.is_cuda or x.dtype not in FLOATS:
        return False
    if lost_layers and (
        choice := lost_layers.get(layer_key(x, outputs, inputs, has_residual, activation))
    ):
        choice.calls += 1
        return False
    return True


def eager_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    activation: str = "none",
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    tensors = x, weight, bias, residual
    if can_launch(tensors):
        if not needs_gradient(*tensors):
            if _needs_no_cast(x, weight):
                return _routing.LINEAR(tensors, activation, out_dtype)
        elif not out_dtype and (layer := _layer_to_train(x, weight, bias)):
            y = _training.linear(x, weight, bias, layer)
            return _stock.activate(_stock.plus(y, residual), activation)
    return _stock.linear(*tensors, activation, out_dtype)


def compiled_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    """A model's layer in a compiler's graph, or None if it should stay as PyTorch has it."""
    tensors = x, weight, bias
    if not (can_trace(tensors) and is_hopper(x.device)):
        return None
    if not (is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)):
        # In exact float32 we are no faster than the product that the compiler would choose.
        is_exact = x.dtype is torch.float32 and not (is_autocast_enabled() or allows_tf32())
        return None if is_exact else ops.linear(*tensors, None, "none", None)
    has_cast_weight = is_autocast_enabled() and weight.dtype is torch.float32
    # Inductor pads the products of other sizes, but only those that write 16 bits.
    is_aligned = weight.shape[0] % 8 == 0 and weight.shape[1] % 8 == 0
    if has_cast_weight and weight.requires_grad and is_aligned:
        return ops.trained_linear(autocast(x, torch.get_autocast_dtype("cuda")), weight, bias)
    return None


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str = "none",
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    tensors = x, weight, bias, residual
    if is_compiling():
        if can_trace(tensors):
            return ops.linear(*tensors, activation, out_dtype)
    elif (
        type(x) in PLAIN_TYPES
        and len(shape := weight.shape) == 2
        and may_speed_up_linear(x, weight, shape[0], shape[1], residual is not None, activation)
    ):
        return eager_linear(*tensors, activation, out_dtype)
    return _stock.linear(*tensors, activation, out_dtype)


def gated_linear(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    gate_bias: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
) -> Tensor:
    tensors = x, gate, up, gate_bias, up_bias
    if is_compiling():
        if can_trace(tensors):
            return ops.gated_linear(*tensors, activation)
    elif can_launch(tensors) and _is_plain_inference(*tensors):
        return _routing.GATED_LINEAR(tensors, activation)
    return linear(x, gate, gate_bias, None, activation) * linear(x, up, up_bias)


def halved_linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    tensors = x, weight, bias
    if is_compiling():
        if can_trace(tensors):
            return ops.halved_linear(*tensors, activation)
    elif can_launch(tensors) and _is_plain_inference(*tensors):
        return _routing.HALVED_LINEAR(tensors, activation)
    gate, up = linear(*tensors).chunk(2, -1)
    return _stock.activate(gate, activation) * up


def norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    rms: bool,
) -> list[Tensor]:
    tensors: Tensors = x, weight, bias, residual
    is_eager = not is_compiling()
    if not is_eager and can_trace(tensors):
        return ops.norm(*tensors, eps, rms)
    if not rms and is_autocast_enabled() and x.is_cuda:  # which then works in float32
        if residual is not None and not x.dtype == residual.dtype == torch.float32:
            total = x + residual
            return [*norm(total, weight, bias, None, eps, rms), total]
        if {each.dtype for each in tensors if each is not None} != {torch.float32}:
            tensors = tuple(autocast(each, torch.float32) for each in tensors)
    if is_eager and can_launch(tensors):
        if not needs_gradient(*tensors):
            return _routing.NORM(tensors, eps, rms)
        if x.numel() >= LEAST_TRAINED_NORM:
            return _gradients.norm(*tensors, eps, rms)
    return _routing.NORM.stock(*tensors, eps, rms)


def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Tensor:
    tensors = a, b, bias, c
    if not (can_trace(tensors) if is_compiling() else can_launch(tensors)):
        return _stock.gemm(*tensors, activation)
    if is_compiling() or not _is_plain_inference(*tensors):
        return ops.gemm(*tensors, activation)
    return _routing.GEMM(tensors, activation)


def _for_inference(operator: _routing.Operator, tensor_count: int) -> Callable[..., Any]:
    """The registered operator serves every device, and knows to refuse a gradient."""
    op = getattr(ops, operator.name)

    def call(*arguments: Any) -> Any:
        tensors = arguments[:tensor_count]
        if is_compiling() or needs_gradient(*tensors):
            return op(*arguments)
        if can_launch(tensors):
            return operator(tensors, *arguments[tensor_count:])
        has_number = any(isinstance(each, int | float) for each in tensors)  # as a fused residual
        return operator.stock(*arguments) if has_number else op(*arguments)

    return call


fp8_linear = _for_inference(_routing.FP8_LINEAR, 9)
grouped_gemm = _for_inference(_routing.GROUPED_GEMM, 7)
quantize = _for_inference(_routing.QUANTIZE, 1)
