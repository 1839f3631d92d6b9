"""A linear layer with float32 weights in compiled training under autocast.

PyTorch rounds the weight's gradient to 16 bits and then widens it in another kernel. Here the
product writes float32 itself. The products are all PyTorch's: a compiled step keeps the host nearly
as busy as the GPU, so ours would cost it more than they save.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _gradients
from ._modes import Tensors, is_transforming
from ._stock import cast


def _float32_product(a: Tensor, b: Tensor) -> Tensor:
    with torch._C._DisableAutocast():  # the compiler traces the backward pass under autocast too
        return torch.mm(a, b, out_dtype=torch.float32)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensors:
        layer = _gradients.Layer.of(x, weight, bias, x.dtype)
        x, weight = _gradients.saved_factors(ctx, layer, x, weight)
        return _gradients.not_a_view(F.linear(x, weight, cast(bias, x.dtype))), weight

    @staticmethod
    def backward(ctx: Any, dy: Any, dweight: Tensor | None) -> Tensors:
        if dy is None or dweight is not None or torch.is_grad_enabled():  # for second derivatives
            return _gradients.linear_gradients(ctx, dy, None, dweight)
        (x, weight), layer = ctx.saved_tensors, ctx.layer
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        drows = dy.reshape(-1, dy.shape[-1])
        if wants_weight:
            rows = x.reshape(-1, x.shape[-1])
            if layer.is_transposed:  # in the weight's layout, or autograd would copy it
                dweight = _float32_product(rows.t(), drows).t()
            else:
                dweight = _float32_product(drows.t(), rows)
        dx = (drows @ weight).view(layer.x_shape) if wants_x else None
        return dx, dweight, drows.sum(0, dtype=layer.bias_dtype) if wants_bias else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x is in autocast's type."""
    if is_transforming():
        return F.linear(x, weight.to(x.dtype), cast(bias, x.dtype))
    return _Linear.apply(x, weight, bias)[0]
