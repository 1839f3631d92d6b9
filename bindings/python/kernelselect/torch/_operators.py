"""Registers torch.ops.kernelselect, with fake kernels and rules for autograd and autocast."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _compiled_training, _direct_calls, _gradients, _routing, _stock
from ._modes import autocast, can_launch, is_transforming, needs_gradient
from ._routing import Operator

Rule = Callable[..., Any]

_library = torch.library.Library("kernelselect", "DEF")
ops = torch.ops.kernelselect


def _register(
    operator: Operator,
    tensors: str,
    options: str = "",
    *,
    gradient: Rule | None = None,
    under_autocast: Rule | None = None,
    fake: Rule | None = None,
) -> None:
    """A name in `tensors` that ends in a question mark is optional."""
    names = tensors.split()
    declared = [f"Tensor? {name[:-1]}" if name[-1] == "?" else f"Tensor {name}" for name in names]
    result = "Tensor[]" if operator.gives_list else "Tensor"
    _library.define(
        f"{operator.name}({', '.join(filter(None, [*declared, options]))}) -> {result}",
        tags=torch.Tag.pt2_compliant_tag,
    )
    op, count = getattr(ops, operator.name).default, len(names)

    def by_stock(*arguments: Any) -> Any:
        return operator.run_stock(arguments[:count], arguments[count:])

    def run(*arguments: Any) -> Any:
        if arguments[0].is_cuda:
            return operator(arguments[:count], *arguments[count:])
        return by_stock(*arguments)

    # Dynamo would otherwise compile it, when it runs between two of its graphs.
    on_any_device = torch.compiler.disable(run)

    def under_autograd(keys: Any, *arguments: Any) -> Any:
        if gradient and is_transforming():
            return by_stock(*arguments)
        if needs_gradient(*arguments):
            return gradient(*arguments) if gradient else _gradients.refused(operator, *arguments)
        if can_launch(arguments[:count]):  # saves a second trip into Python
            return on_any_device(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    _library.impl(op, on_any_device, "CompositeExplicitAutograd")
    _library.impl(op, under_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, fake or by_stock, lib=_library)
    _direct_calls.register(op, operator, count, run)
    for device in "cuda", "cpu":
        rule = partial(under_autocast or _as_given, op, device)
        _library.impl(op, rule, f"Autocast{device.upper()}")


def _as_given(op: Rule, device: str, *arguments: Any) -> Any:
    with torch._C._DisableAutocast():
        return op(*arguments)


def _cast(dtype: torch.dtype, arguments: tuple[Any, ...]) -> list[Any]:
    return [autocast(each, dtype) if isinstance(each, Tensor) else each for each in arguments]


def _in_low_precision(op: Rule, device: str, *arguments: Any) -> Any:
    return _as_given(op, device, *_cast(torch.get_autocast_dtype(device), arguments))


def _linear_in_low_precision(op: Rule, device: str, x: Tensor, *others: Any) -> Tensor:
    """x is cast apart, since a compiler can fuse that into the kernel before."""
    return _gradients.autocast_linear(autocast(x, torch.get_autocast_dtype(device)), *others)


def _as_pytorch_norms(op: Rule, device: str, *arguments: Any) -> list[Tensor]:
    """Autocast runs LayerNorm on a GPU in float32, and leaves the other cases as they are."""
    x, weight, bias, residual, eps, rms = arguments
    if rms or device != "cuda":
        return _as_given(op, device, *arguments)
    if residual is None or x.dtype == residual.dtype == torch.float32:
        return _as_given(op, device, *_cast(torch.float32, arguments))
    total = x + residual
    return [*op(total, weight, bias, None, eps, rms), total]


def _fake_fp8_linear(x: Tensor, _x_scale: Tensor, weight: Tensor, *others: Any) -> Tensor:
    _weight_scale, _bias, residual, *_, out_dtype = others
    product = x.new_empty((*x.shape[:-1], weight.shape[0]), dtype=out_dtype)
    return _stock.plus(product, residual).contiguous()


def _fake_grouped_gemm(a: Tensor, b: Tensor, *others: Any) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[-1]), dtype=_stock.grouped_dtype(a, others[-1]))


_NORM = "x weight? bias? residual?", "float eps, bool rms"

_register(
    _routing.GEMM,
    "a b bias? c?",
    "str activation",
    gradient=_gradients.gemm,
    under_autocast=_in_low_precision,
)
_register(
    _routing.LINEAR,
    "x weight bias? residual?",
    "str activation, ScalarType? out_dtype",
    gradient=_gradients.linear,
    under_autocast=_linear_in_low_precision,
)
_register(
    _routing.GATED_LINEAR,
    "x gate up gate_bias? up_bias?",
    "str activation",
    gradient=_gradients.gated_linear,
    under_autocast=_in_low_precision,
)
_register(
    _routing.HALVED_LINEAR,
    "x weight bias?",
    "str activation",
    gradient=_gradients.halved_linear,
    under_autocast=_in_low_precision,
)
_register(
    _routing.FP8_LINEAR,
    "x x_scale weight weight_scale bias? residual? up? up_scale? up_bias?",
    "str activation, ScalarType out_dtype",
    fake=_fake_fp8_linear,
)
_register(
    _routing.GROUPED_GEMM,
    "a b ends up? a_scale? b_scale? up_scale?",
    "str activation, ScalarType? out_dtype",
    fake=_fake_grouped_gemm,
)
_register(_routing.NORM, *_NORM, gradient=_gradients.norm, under_autocast=_as_pytorch_norms)
_register(_routing.FP8_NORM, *_NORM)
_register(_routing.QUANTIZE, "x")
_register(_routing.NORM_WITH_STATISTICS, *_NORM)
_register(_routing.NORM_BACKWARD, "dy x weight? mean rstd dresidual?", "bool rms, bool has_bias")

# Dynamo keeps this as one node, and Inductor then gets the operations of its two passes.
_library.define("trained_linear(Tensor x, Tensor weight, Tensor? bias) -> Tensor")
_library.impl("trained_linear", _compiled_training.linear, "CompositeImplicitAutograd")
