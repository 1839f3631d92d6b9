"""The operators with keywords, for a model that calls them itself.

An activation is "relu", "gelu" (in its tanh form), "gelu_exact" or "silu".
"""

import torch
from torch import Tensor

from . import _calls


def gemm(
    a: Tensor,
    b: Tensor,
    *,
    bias: Tensor | None = None,
    c: Tensor | None = None,
    activation: str | None = None,
) -> Tensor:
    """activation(a @ b + bias + c), broadcast as in torch.matmul."""
    return _calls.gemm(a, b, bias, c, activation or "none")


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """activation(x @ weight.T + bias + residual).

    Where PyTorch runs the call, the result is rounded to the type of x before it gets `out_dtype`.
    """
    return _calls.linear(x, weight, bias, residual, activation or "none", out_dtype)


def gated_linear(
    x: Tensor,
    gate: Tensor,
    up: Tensor | None = None,
    gate_bias: Tensor | None = None,
    up_bias: Tensor | None = None,
    *,
    activation: str = "silu",
) -> Tensor:
    """activation(x @ gate.T + gate_bias) * (x @ up.T + up_bias).

    Without `up`, the second halves of `gate` and `gate_bias` are the up projection's.
    """
    if up is not None:
        return _calls.gated_linear(x, gate, up, gate_bias, up_bias, activation)
    if up_bias is not None or gate.shape[0] % 2:
        raise ValueError("expected an up weight, or both halves in gate and in gate_bias")
    return _calls.halved_linear(x, gate, gate_bias, activation)


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    """x in float8_e4m3fn, and a float32 scale for each row, of shape (..., 1)."""
    rows, scales = _calls.quantize(x)
    return rows, scales


def fp8_linear(
    x: Tensor,
    x_scale: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    activation: str | None = None,
    up: Tensor | None = None,
    up_scale: Tensor | None = None,
    up_bias: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    """As linear(), or with `up` as gated_linear(), on FP8 tensors. It has no gradient.

    Scales are float32 and lie like their tensor: one element, one per row as from quantize(), or
    one for every 128 columns of x and every 128 by 128 block of the weight.
    """
    tensors = x, x_scale, weight, weight_scale, bias, residual, up, up_scale, up_bias
    return _calls.fp8_linear(*tensors, activation or "none", out_dtype)


def grouped_gemm(
    a: Tensor,
    b: Tensor,
    ends: Tensor,
    *,
    up: Tensor | None = None,
    activation: str | None = None,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    up_scale: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As kernelselect.grouped_gemm(), so rows past the last end hold rubbish. It has no gradient.

    A scale has one element, or as many axes as its tensor.
    """
    tensors = a, b, ends, up, a_scale, b_scale, up_scale
    return _calls.grouped_gemm(*tensors, activation or "none", out_dtype)


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    residual: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Along the last axis. With `residual` it normalizes x + residual, and gives that sum too."""
    y, *total = _calls.norm(x, weight, bias, residual, eps, False)
    return (y, total[0]) if total else y


def rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, residual: Tensor | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """As layer_norm(), with the mean taken to be 0."""
    y, *total = _calls.norm(x, weight, None, residual, eps, True)
    return (y, total[0]) if total else y
