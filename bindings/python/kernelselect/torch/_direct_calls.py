"""Lets the code that Inductor generates call our operators without PyTorch's dispatcher.

The dispatcher takes the host longer than all the rest of a call, and has nothing left to do there:
autograd, autocast and tensor subclasses have been traced away.
"""

from collections.abc import Callable
from typing import Any

from torch._inductor.codegen.custom_extern_kernel_codegen import (
    CUSTOM_EXTERN_KERNEL_CODEGEN,
    CustomCodegen,
)


def _write_direct_call(node: Any, write_line: Callable[[Any], None]) -> None:
    # Importing these takes a second, which only a process that compiles should pay.
    from torch._inductor.codegen.wrapper import ExternKernelAllocLine
    from torch._inductor.virtualized import V

    node.python_kernel_name += ".call_directly"
    write_line(ExternKernelAllocLine(V.graph.wrapper_code, node))


def register(op: Any, function: Callable[..., Any]) -> None:
    """Inductor's disk cache keeps the attribute's name, so it must not change between releases."""
    op.call_directly = function
    CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.{op}"] = CustomCodegen(python=_write_direct_call)
