"""A linear layer in eager training, where the host's time counts as much as the GPU's.

It is one node for autograd, whose backward pass is three launches with no view or cast between
them. Under autocast they write float32 themselves, which saves PyTorch's cast of each gradient.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _gradients
from ._modes import Tensors, can_launch
from ._routing import LINEAR
from ._stock import cast


def _columns(x: Tensor) -> Tensor:
    """Of all the rows of a packed tensor."""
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


def _sum_over_tokens(dy: Tensor, dtype: torch.dtype) -> Tensor:
    """As a product with ones, which takes half the time of PyTorch's sum."""
    count, ordinal = dy.shape[:-1].numel(), dy.get_device()
    if torch.cuda.is_current_stream_capturing():  # a graph may outlive the ones that we keep
        ones = dy.new_ones(count)
    else:
        ones = _kept_ones(count, dy.dtype, ordinal, torch._C._cuda_getCurrentRawStream(ordinal))
    return _WEIGHTED_SUM((ones, dy), dtype)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Any, dtype: torch.dtype) -> Tensors:
        factors, copies = _gradients.saved_factors(ctx, x, weight, bias, dtype)
        y = LINEAR((*factors, cast(bias, dtype), None), "none", None)
        return _gradients.not_a_view(y), *copies

    @staticmethod
    def backward(ctx: Any, dy: Any, dx: Tensor | None, dweight: Tensor | None) -> Tensors:
        is_first_derivative = dx is dweight is None and not torch.is_grad_enabled()
        if dy is None or not is_first_derivative or not can_launch((dy,)):
            return *_gradients.linear_gradients(ctx, dy, dx, dweight), None
        (x, weight), dy = ctx.saved_tensors, dy.contiguous()
        x_dtype, weight_dtype, bias_dtype, _ = ctx.dtypes
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        dbias = _sum_over_tokens(dy, bias_dtype) if wants_bias else None
        if wants_weight and ctx.is_transposed:
            dweight = _OVER_TOKENS((x.contiguous(), dy), weight_dtype).t()
        elif wants_weight:
            dweight = _OVER_TOKENS((dy, x.contiguous()), weight_dtype)
        if wants_x:
            dx = _TIMES_WEIGHT((dy, weight), x_dtype)
        return dx, dweight, dbias, None


_apply = _gradients.bare_apply(_Linear)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """On a GPU, with products in `dtype`. A bias has an element for each row of the weight."""
    return _apply(x.contiguous(), weight, bias, dtype)[0]
