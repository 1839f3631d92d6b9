"""A linear layer in eager training, where the host's time counts as much as the GPU's.

It is one node for autograd, whose backward pass is three launches with no view or cast between
them. Under autocast they write float32 themselves, which saves PyTorch's cast of each gradient.
All that follows from the tensors' layouts is worked out once, and kept as a Layer.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _gradients
from ._gradients import Layer
from ._modes import FLOATS, HALVES, Tensors, can_launch, capability_of
from ._routing import LINEAR

LAYERS_KEPT = 4096

Layout = tuple[torch.Size, tuple[int, ...], torch.dtype, int]


def _layout(x: Tensor) -> Layout:
    return x.shape, x.stride(), x.dtype, x.get_device()


@functools.lru_cache(LAYERS_KEPT)
def _kept_layer(
    x: Layout, weight: Layout, bias: Layout | None, autocast_dtype: torch.dtype | None
) -> Layer | None:
    x_shape, x_strides, x_dtype, ordinal = x
    shape, strides, weight_dtype, _ = weight
    is_dense = any(x_strides) and any(strides)  # those of a sparse tensor are all 0
    if not is_dense or len(shape) != 2 or capability_of(ordinal)[0] != 9:
        return None
    if bias and (bias[0], bias[2]) != (shape[:1], weight_dtype):
        return None
    if autocast_dtype and x_dtype in FLOATS and weight_dtype in FLOATS:
        dtype = autocast_dtype
    elif (dtype := x_dtype) is not weight_dtype:
        return None
    if dtype not in HALVES:
        return None
    return Layer(x_shape, shape, strides[1] != 1, x_dtype, weight_dtype, weight_dtype, dtype)


def layer_of(x: Tensor, weight: Tensor, bias: Tensor | None) -> Layer | None:
    """For plain tensors, with x on a GPU. None unless the products are Hopper's, in 16 bits."""
    autocast_dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else None
    try:
        layouts = _layout(x), _layout(weight), None if bias is None else _layout(bias)
    except RuntimeError:  # one is nested, or in a compressed format
        return None
    return _kept_layer(*layouts, autocast_dtype)


def _columns(x: Tensor) -> Tensor:
    """A matrix whose columns are the rows of this packed tensor."""
    return x.view(-1, x.shape[-1]).t()


_TIMES_WEIGHT = LINEAR.with_arguments(
    lambda dy, weight, dtype: (dy, weight.t(), None, None, "none", dtype)
)
_OVER_TOKENS = LINEAR.with_arguments(
    lambda a, b, dtype: (_columns(a), _columns(b), None, None, "none", dtype)
)
_WEIGHTED_SUM = LINEAR.with_arguments(
    lambda weights, dy, dtype: (weights, _columns(dy), None, None, "none", dtype)
)


@functools.lru_cache(16)
def _kept_ones(count: int, dtype: torch.dtype, ordinal: int, _stream: int) -> Tensor:
    """Each stream has its own, or it might read them before another has filled them."""
    return torch.ones(count, dtype=dtype, device=ordinal)


def _bias_gradient(layer: Layer, dy: Tensor) -> Tensor:
    """As a product with ones, which takes half the time of PyTorch's sum."""
    if torch.cuda.is_current_stream_capturing():  # a graph may outlive the ones that we keep
        ones = dy.new_ones(layer.tokens)
    else:
        stream = torch._C._cuda_getCurrentRawStream(ordinal := dy.get_device())
        ones = _kept_ones(layer.tokens, layer.dtype, ordinal, stream)
    return _WEIGHTED_SUM.run(layer, (ones, dy), (layer.bias_dtype,))


def _weight_gradient(layer: Layer, dy: Tensor, x: Tensor) -> Tensor:
    """In the weight's layout, or autograd would copy it into that."""
    key, options = (layer, _layout(x)), (layer.weight_dtype,)
    if layer.is_transposed:
        return _OVER_TOKENS.run(key, (x, dy), options).t()
    return _OVER_TOKENS.run(key, (dy, x), options)


class _Linear(torch.autograd.Function):
    """Saved tensors have their layouts in the keys, since a hook may hand back other ones."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Any, layer: Layer) -> Tensors:
        a, b = _gradients.saved_factors(ctx, layer, x, weight)
        if bias is not None:
            bias = bias.to(dtype=layer.dtype)
        y = LINEAR.run(layer, (a, b, bias, None), ("none", None))
        return _gradients.not_a_view(y), None if a is x else a, None if b is weight else b

    @staticmethod
    def backward(ctx: Any, dy: Any, dx: Tensor | None, dweight: Tensor | None) -> Tensors:
        is_first_derivative = dx is dweight is None and not torch.is_grad_enabled()
        if dy is None or not is_first_derivative or not can_launch((dy,)):
            return *_gradients.linear_gradients(ctx, dy, dx, dweight), None
        (x, weight), dy, layer = ctx.saved_tensors, dy.contiguous(), ctx.layer
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        dbias = _bias_gradient(layer, dy) if wants_bias else None
        if wants_weight:
            dweight = _weight_gradient(layer, dy, x.contiguous())
        if wants_x:
            dx = _TIMES_WEIGHT.run((layer, _layout(weight)), (dy, weight), (layer.x_dtype,))
        return dx, dweight, dbias, None


_apply = _gradients.bare_apply(_Linear)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer) -> Tensor:
    """`layer` is what layer_of() gives for these tensors."""
    return _apply(x.contiguous(), weight, bias, layer)[0]
