"""What PyTorch is doing at the moment, which decides whether a kernel may be launched directly."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})
_PLAIN = PLAIN_TYPES | {type(None)}
_TRACED = (*_PLAIN, FakeTensor)  # torch.export passes fake tensors in place of plain ones

capability_of = functools.cache(torch.cuda.get_device_capability)

Tensors = tuple[Any, ...]  # an operator's tensors: any but the first may be None


def is_transforming() -> bool:
    """Under torch.func or forward-mode differentiation, for which we have no rules."""
    return bool(torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def _is_watched() -> bool:
    """Whether a tracer, a FLOP counter or the like expects to see every operation."""
    if torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
        return True
    return torch._C._is_torch_function_mode_enabled() and not all(
        isinstance(mode, DeviceContext)  # which only sets the default device
        for mode in torch.overrides._get_current_function_mode_stack()
    )


def is_dense(x: Tensor) -> bool:
    """Neither sparse nor nested."""
    return x.layout == torch.strided and not x.is_nested


def can_launch(tensors: Tensors) -> bool:
    return (
        _PLAIN.issuperset(map(type, tensors))
        and tensors[0].is_cuda
        and not _is_watched()
        and not is_transforming()
    )


def _is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


# Unless the three functions below are marked as constant, Dynamo leaves their calls in its graph,
# and our pass fuses nothing across a call that it does not know. Dynamo compiles again if a device,
# the TF32 setting or the transforms change.


@torch.compiler.assume_constant_result
def is_hopper(device: torch.device) -> bool:
    return _is_gpu(device) and capability_of(device)[0] == 9


@torch.compiler.assume_constant_result
def allows_tf32() -> bool:
    return bool(torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")


@torch.compiler.assume_constant_result
def _is_under_torch_func() -> bool:
    return bool(torch._C._are_functorch_transforms_active())


def can_trace(tensors: Tensors) -> bool:
    """Whether a compiled graph should hold our operator. A compiler does more with PyTorch's own
    than with one that would only fall back on them."""
    first = tensors[0]
    return (
        all(type(each) in _TRACED for each in tensors)
        and _is_gpu(first.device)
        and first.dtype != torch.float64
        and is_dense(first)
        and not _is_under_torch_func()
    )


def needs_gradient(*arguments: Any) -> bool:
    return bool(torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments))


def autocast(x: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """As autocast treats an operator's argument."""
    return x.to(dtype) if x is not None and x.dtype in FLOATS else x
