"""What the calls of the built-in families share.

All that follows from shapes, strides and types is checked and worked out once, into a recipe. A
warm call only looks that up, fills in the addresses and launches.
"""

import ctypes
from typing import Any, NamedTuple

from ._context import Context, Plan, default_context, default_contexts
from ._frameworks import Array, Arrays, Framework, address_of, frameworks
from ._library import bare, expect, failure_of
from ._model import Family, Problem

FLOATS = ("float16", "bfloat16", "float32")
RECIPES_KEPT = 4096


class Recipe(NamedTuple):
    args: bytes  # the C struct, without addresses
    shape: tuple[int, ...]  # of the output
    ordinal: int


class Functions(NamedTuple):
    """The names of a family's C functions."""

    launch: str
    launch_plan: str
    workspace: str | None = None


def begin(inputs: Arrays, outputs: Arrays) -> Framework:
    """The first step of a call, which applies the frameworks' rules to the caller's arrays. Gives
    the first input's framework, on whose stream the call runs and from which it allocates."""
    framework = frameworks[type(inputs[0])]
    framework.admit(inputs, outputs)
    for output in outputs:
        if output is not None:
            frameworks[type(output)].before_writing(output)
    return framework


def context_for(ordinal: int, context: Context | None, plan: Plan | None) -> Context:
    if plan is not None:
        context = expect(plan, Plan).context
    if context is None:
        return default_contexts.get(ordinal) or default_context(ordinal)
    if expect(context, Context).device.ordinal != ordinal:
        raise ValueError(f"expected arrays on GPU {context.device.ordinal}, not on GPU {ordinal}")
    return context


def launch(
    functions: Functions,
    args: Any,
    first: Array,
    ordinal: int,
    context: Context | None,
    plan: Plan | None,
) -> None:
    """The last step: adds workspace to the C struct `args`, and enqueues the kernel."""
    framework, passed = frameworks[type(first)], ctypes.byref(args)
    handle = context_for(ordinal, context, plan)._as_parameter_
    if functions.workspace:
        wanted = ctypes.c_size_t()
        if plan:
            wanted.value = plan.choice.workspace_bytes
        elif status := getattr(bare, functions.workspace)(handle, passed, ctypes.byref(wanted)):
            raise failure_of(status)
        if wanted.value:
            # Once freed, the allocator gives this only to work that is later on the same stream.
            workspace = framework.empty(first, (wanted.value,), "uint8")
            args.workspace, args.workspace_bytes = framework.address(workspace), wanted.value
    stream = ctypes.c_void_p(framework.current_stream(ordinal))
    if plan:
        status = getattr(bare, functions.launch_plan)(plan._as_parameter_, passed, stream)
    else:
        status = getattr(bare, functions.launch)(handle, passed, stream)
    if status:
        raise failure_of(status)


def posed(family: str, function: Any, args: ctypes.Structure, arrays: dict[str, Array]) -> Problem:
    """The problem of a recipe's `args`, with the addresses of `arrays`, by field name."""
    for name, array in arrays.items():
        setattr(args, name, address_of(array))
    problem = Problem._made_by(function, ctypes.byref(args))
    problem.family = Family(family)
    return problem
