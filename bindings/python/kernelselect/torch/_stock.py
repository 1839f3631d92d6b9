"""Each operator in PyTorch's own operations. This defines what it computes, and runs whenever our
kernel does not."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ._fp8_scales import dequantized, expect_for_groups, expect_for_input, expect_for_weight

FP8 = torch.float8_e4m3fn

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_exact": F.gelu,
    "silu": F.silu,
}


def activate(x: Tensor, activation: str) -> Tensor:
    if activation not in ACTIVATIONS:
        raise ValueError(
            f"the activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}"
        )
    return ACTIVATIONS[activation](x)


def plus(x: Tensor, term: Tensor | None) -> Tensor:
    return x if term is None else x + term


def cast(x: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    return None if x is None else x.to(dtype=dtype)  # the keyword is parsed faster


def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Tensor:
    return activate(plus(plus(a @ b, bias), c), activation)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if out_dtype and bias is not None and bias.dtype == out_dtype:
        bias = bias.to(x.dtype)
    y = activate(plus(F.linear(x, weight, bias), residual), activation)
    return y if out_dtype is None else y.to(out_dtype)


def gated_linear(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    gate_bias: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
) -> Tensor:
    return activate(F.linear(x, gate, gate_bias), activation) * F.linear(x, up, up_bias)


def halved_linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    gate, up = F.linear(x, weight, bias).chunk(2, -1)
    return activate(gate, activation) * up


def quantize(x: Tensor) -> list[Tensor]:
    if not x.is_floating_point() or x.element_size() == 1:
        raise TypeError(f"expected floats of 16 bits or more to quantize, not {x.dtype}")
    wide = x.float()
    largest = wide.abs().amax(-1, keepdim=True)
    scale = (largest / torch.finfo(FP8).max).clamp(min=torch.finfo(torch.float32).tiny)
    return [(wide / scale).to(FP8), scale]


def _scaled_product(
    x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, out_dtype: torch.dtype
) -> Tensor:
    expect_for_input("x_scale", x_scale, x)
    expect_for_weight("a weight's scale", weight_scale, weight)
    n, k = weight.shape
    if (
        x.is_cuda
        and torch.cuda.get_device_capability(x.device) >= (8, 9)
        and (x.dtype, weight.dtype, out_dtype) == (FP8, FP8, torch.bfloat16)
        and (x_scale.shape, weight_scale.shape) == ((*x.shape[:-1], 1), (n, 1))
        and n % 16 == k % 16 == 0
    ):
        scales = x_scale.reshape(-1, 1).contiguous(), weight_scale.reshape(1, n).contiguous()
        rows = x.reshape(-1, k).contiguous()
        y = torch._scaled_mm(rows, weight.contiguous().t(), *scales, out_dtype=out_dtype)
        return y.view(*x.shape[:-1], n)
    wide = dequantized(x, x_scale), dequantized(weight, weight_scale)
    with torch.autocast(x.device.type, enabled=False):
        return F.linear(*wide)


def fp8_linear(
    x: Tensor,
    x_scale: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    up: Tensor | None,
    up_scale: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
    out_dtype: torch.dtype,
) -> Tensor:
    def product(weight: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
        return plus(_scaled_product(x, x_scale, weight, scale, out_dtype), bias).to(out_dtype)

    y = activate(plus(product(weight, weight_scale, bias), residual), activation)
    if up is None:
        return y
    if up_scale is None:
        raise ValueError("expected up_scale, since there is an up weight")
    return y * product(up, up_scale, up_bias)


def grouped_dtype(a: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    return out_dtype or (torch.bfloat16 if a.element_size() == 1 else a.dtype)


def _grouped_product(
    a: Tensor, b: Tensor, ends: Tensor, a_scale: Tensor | None, b_scale: Tensor | None
) -> Tensor:
    if (
        a.is_cuda
        and torch.cuda.get_device_capability(a.device) >= (9, 0)
        and a.dtype == b.dtype == torch.bfloat16
        and (b.is_contiguous() or b.mT.is_contiguous())
        and b.shape[1] % 8 == b.shape[2] % 8 == 0
        and len(b) < 1024
    ):
        return torch._grouped_mm(a.contiguous(), b, ends)
    if a.element_size() == 1:
        expect_for_input("a_scale", a_scale, a)
        expect_for_groups("a weight's scale", b_scale, b)
        a, b = dequantized(a, a_scale), dequantized(b, b_scale)
    y, last_rows = a.new_zeros(len(a), b.shape[-1]), ends.tolist()
    for matrix, start, end in zip(b, [0, *last_rows[:-1]], last_rows, strict=True):
        y[start:end] = a[start:end] @ matrix
    return y


def grouped_gemm(
    a: Tensor,
    b: Tensor,
    ends: Tensor,
    up: Tensor | None,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    up_scale: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None,
) -> Tensor:
    if a.element_size() != 1 and not (a_scale is b_scale is up_scale is None):
        raise TypeError(f"expected a and b in FP8, since they have scales, not in {a.dtype}")
    if (up_scale is None) != (up is None or b_scale is None):
        raise ValueError("expected up_scale if there are both up and b_scale, and only then")
    y = activate(_grouped_product(a, b, ends, a_scale, b_scale), activation)
    if up is not None:
        y = y * _grouped_product(a, up, ends, a_scale, up_scale)
    return y.to(grouped_dtype(a, out_dtype))


def _all_of_one_type(x: Tensor, *weights: Tensor | None) -> bool:
    return all(each is None or each.dtype == x.dtype for each in weights)


def normalized(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, rms: bool
) -> Tensor:
    # Integers go on to PyTorch, which refuses them. Casting the result back would truncate it.
    if x.is_floating_point() and not _all_of_one_type(x, weight, bias):
        wide = torch.promote_types(x.dtype, torch.float32)
        return normalized(x.to(wide), cast(weight, wide), cast(bias, wide), eps, rms).to(x.dtype)
    cols = (x.size(-1),)  # torch.jit.trace would record x.shape[-1] as an axis from the front
    if rms:
        return plus(F.rms_norm(x, cols, weight, eps), bias)
    return F.layer_norm(x, cols, weight, bias, eps)


def norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    rms: bool,
) -> list[Tensor]:
    """The result, and then the sum if there is a residual."""
    total = plus(x, residual)
    y = normalized(total, weight, bias, eps, rms)
    return [y] if residual is None else [y, total]


def fp8_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    rms: bool,
) -> list[Tensor]:
    y, *total = norm(x, weight, bias, residual, eps, rms)
    return [*quantize(y), *total]


def norm_with_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    rms: bool,
) -> list[Tensor]:
    """The result, the mean, the reciprocal deviation, and then the sum if there is a residual."""
    total = given = plus(x, residual)
    # PyTorch gives float32 statistics for 16-bit inputs only on a GPU, and with no mixed types.
    if total.is_floating_point() and not (x.is_cuda and _all_of_one_type(total, weight, bias)):
        wide = torch.promote_types(total.dtype, torch.float32)
        given, weight, bias = total.to(wide), cast(weight, wide), cast(bias, wide)
    if rms:
        y, rstd = torch._fused_rms_norm(given, x.shape[-1:], weight, eps)
        y, mean = plus(y, bias), torch.zeros_like(rstd)
    else:
        y, mean, rstd = torch.native_layer_norm(given, x.shape[-1:], weight, bias, eps)
    return [y.to(total.dtype), mean, rstd, *([] if residual is None else [total])]


def norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
    dresidual: Tensor | None,
    rms: bool,
    has_bias: bool,
) -> list[Tensor]:
    """dx, and then the gradients of the weight and of the bias, if there are such."""
    cols, wanted = x.shape[-1:], [True, weight is not None, has_bias]
    has_kernel = x.is_cuda and _all_of_one_type(x, weight)
    if has_kernel and rms and not has_bias:
        gradients = torch.ops.aten._fused_rms_norm_backward(dy, x, cols, rstd, weight, wanted[:2])
    elif has_kernel and not rms and weight is not None:
        like_bias = weight if has_bias else None
        gradients = torch.ops.aten.native_layer_norm_backward(
            dy, x, cols, mean, rstd, weight, like_bias, wanted
        )
    else:
        dy, unit = dy.to(rstd.dtype), (x - mean) * rstd
        scaled = dy if weight is None else dy * weight
        centred = scaled if rms else scaled - scaled.mean(-1, keepdim=True)
        dx = rstd * (centred - unit * (scaled * unit).mean(-1, keepdim=True))
        sums = [each.reshape(-1, *cols).sum(0) for each in (dy * unit, dy)]
        dtype = x.dtype if weight is None else weight.dtype
        gradients = [dx.to(x.dtype), *(each.to(dtype) for each in sums)]
    dx, *others = (each for each, is_wanted in zip(gradients, wanted, strict=False) if is_wanted)
    return [plus(dx, dresidual), *others]
