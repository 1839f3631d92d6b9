"""Lets the code that Inductor generates call our operators without PyTorch's dispatcher.

The dispatcher takes the host longer than all the rest of a call, and has nothing left to do there:
autograd, autocast and tensor subclasses have been traced away.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.codegen.custom_extern_kernel_codegen import (
    CUSTOM_EXTERN_KERNEL_CODEGEN,
    CustomCodegen,
)
from torch.fx.experimental.symbolic_shapes import free_symbols

from ._routing import Operator

Call = Callable[..., Any]


def _fixed_key(node: Any) -> str | None:
    """The key of the call's route, if nothing but its addresses can change between calls."""
    layouts = [
        (each.get_device(), each.get_dtype(), *each.get_size(), *each.get_stride())
        for each in node.inputs
    ]
    device, dtype, *_ = layouts[0]
    is_static = not any(free_symbols(size) for layout in layouts for size in layout[2:])
    if device.type != "cuda" or dtype is torch.float32 or not is_static:  # TF32 may be switched
        return None
    return repr(node.unflatten_args(layouts, node.constant_args))


def _write_direct_call(node: Any, write_line: Callable[[Any], None]) -> None:
    # Importing these takes a second, which only a process that compiles should pay.
    from torch._inductor.codegen.wrapper import ExternKernelAllocLine
    from torch._inductor.virtualized import V

    node.python_kernel_name += f".direct_call({_fixed_key(node)!r})"
    write_line(ExternKernelAllocLine(V.graph.wrapper_code, node))


def register(op: Any, operator: Operator, tensor_count: int, without_key: Call) -> None:
    """Generated code then has op.direct_call(key)(...) in place of op(...)."""

    @functools.cache
    def direct_call(key: str | None) -> Call:
        def with_key(*arguments: Any) -> Any:
            return operator.run(key, arguments[:tensor_count], arguments[tensor_count:])

        return with_key if key else without_key

    op.direct_call = direct_call  # Inductor's disk cache keeps this name, so it must not change
    CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.{op}"] = CustomCodegen(python=_write_direct_call)
