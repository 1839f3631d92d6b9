"""PyTorch's and CuPy's arrays, seen alike. Neither is imported unless its arrays come in."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._arrays import Layout

Array = Any  # of any framework; none of them need be installed
Arrays = tuple[Array | None, ...]


def _admit_for_others(inputs: Arrays, outputs: Arrays) -> None:
    """Only PyTorch has rules, and they hold for its tensors among another framework's too."""
    for array in inputs + outputs:
        if array is not None and frameworks[type(array)].admit is not _admit_for_others:
            return frameworks[type(array)].admit(inputs, outputs)


@dataclass(frozen=True, slots=True)
class Framework:
    layout: Callable[[Array], Layout]
    address: Callable[[Array], int]  # 0 only for an array without elements
    empty: Callable[..., Array]  # (like, shape, dtype=None): on its device; dtype as "float32"
    current_stream: Callable[[int], int]

    # Raises if a kernel that the framework cannot see must not run now on (inputs, outputs).
    admit: Callable[[Arrays, Arrays], None] = _admit_for_others
    before_writing: Callable[[Array], None] = lambda array: None


def _without_memory(array: Array) -> ValueError:
    return ValueError(
        f"expected an array with memory of its own, but this {type(array).__name__} of shape "
        f"{tuple(array.shape)} has none: it wraps another (pass what to_local() or wait() gives), "
        "or its storage has been freed"
    )


class _GradientWarning:
    """Given once in a process. Programs pass parameters for inference, so it cannot be an error."""

    was_given = False

    @classmethod
    def give(cls) -> None:
        caller, level = sys._getframe(), 1
        while caller.f_back and caller.f_globals.get("__package__") == __package__:
            caller, level = caller.f_back, level + 1
        warnings.warn(
            "autograd does not see this kernelselect call, so no gradient flows through it. Train "
            "with the operators of kernelselect.torch, or make the call under torch.no_grad()",
            stacklevel=level,
        )
        cls.was_given = True


def _torch() -> Framework:
    torch = sys.modules["torch"]
    data_ptr, new_empty = torch.Tensor.data_ptr, torch.Tensor.new_empty
    is_jit_tracing = torch._C._is_tracing
    dispatch_modes = torch._C._len_torch_dispatch_stack
    has_function_mode = torch._C._is_torch_function_mode_enabled
    forward_ad = torch.autograd.forward_ad

    def address(x: Array) -> int:
        first: int = data_ptr(x)
        # A view of a storage at address 0 has its offset for an address, which is always small.
        if first < 1 << 40 and first == x.storage_offset() * x.element_size() and x.numel():
            raise _without_memory(x)
        return first

    def empty(like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        if dtype is None:
            return new_empty(like, shape)
        return new_empty(like, shape, dtype=getattr(torch, dtype))

    def is_fx_tracing() -> bool:
        fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return fx is not None and fx.get_innermost_proxy_mode() is not None

    def admit(inputs: Arrays, outputs: Arrays) -> None:
        if is_jit_tracing() or ((dispatch_modes() or has_function_mode()) and is_fx_tracing()):
            raise RuntimeError(
                "PyTorch is tracing, and the trace would leave this kernelselect call out. Use "
                "the operators of kernelselect.torch, or wrap the call in torch.library.custom_op"
            )
        if _GradientWarning.was_given or not inputs:
            return
        if torch.is_grad_enabled():
            for array in inputs + outputs:
                if array is not None and getattr(array, "requires_grad", False):
                    return _GradientWarning.give()
        if forward_ad._current_level >= 0:
            for array in inputs:
                if torch.is_tensor(array) and forward_ad.unpack_dual(array).tangent is not None:
                    return _GradientWarning.give()

    return Framework(
        layout=lambda x: (x.shape, x.stride(), x.dtype, x.get_device() if x.is_cuda else -1),
        address=address,
        empty=empty,
        # As Triton does: torch.cuda.current_stream() alone would cost as much as the launch.
        current_stream=lambda ordinal: torch._C._cuda_getCurrentRawStream(ordinal),
        admit=admit,
        # So that a backward pass that saved the old values raises, and does not use the new ones.
        before_writing=torch.autograd.graph.increment_version,
    )


def _cupy() -> Framework:
    cupy = sys.modules["cupy"]

    def layout(x: Array) -> Layout:
        width = x.itemsize
        if any(stride % width for stride in x.strides):
            raise ValueError(f"expected strides of whole elements, not {x.strides} bytes")
        return x.shape, tuple([stride // width for stride in x.strides]), x.dtype, x.device.id

    def address(x: Array) -> int:
        first: int = x.data.ptr
        if not first and x.size:
            raise _without_memory(x)
        return first

    def empty(like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        with like.device:
            return cupy.empty(shape, dtype or like.dtype)

    return Framework(
        layout=layout,
        address=address,
        empty=empty,
        current_stream=lambda ordinal: cupy.cuda.get_current_stream(ordinal).ptr,
    )


class ForeignArrayError(TypeError):
    """Neither PyTorch's nor CuPy's. A call that takes DLPack catches this and borrows the array."""

    def __init__(self, kind: type) -> None:
        found = f"{kind.__module__}.{kind.__name__}"
        super().__init__(f"expected an array such as PyTorch's or CuPy's on a GPU, not {found}")
        self.kind = kind


class _Frameworks(dict[type, Framework]):
    def __missing__(self, kind: type) -> Framework:
        for package, name, make in ("torch", "Tensor", _torch), ("cupy", "ndarray", _cupy):
            if issubclass(kind, getattr(sys.modules.get(package), name, ())):
                return self.setdefault(kind, make())
        raise ForeignArrayError(kind)


frameworks = _Frameworks()  # by the array's type


def layout_of(array: Array | None) -> Layout | None:
    return None if array is None else frameworks[type(array)].layout(array)


def address_of(array: Array | None) -> int | None:
    return None if array is None else frameworks[type(array)].address(array)
