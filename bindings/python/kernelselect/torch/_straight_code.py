"""Tells from a function's bytecode whether one trace of it shows all that it can ever do."""

import dis
import functools
import inspect
import math
import types
from typing import Any

# Parts of the names of instructions, which change a little with each version of Python.
_REFUSED = {
    "has a branch or a loop": ("JUMP", "FOR_ITER", "IS_OP", "CONTAINS_OP", "RAISE", "YIELD"),
    "has side effects": (
        *("POP_TOP", "STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE", "DELETE_"),
        *("INPLACE_", "WITH", "IMPORT"),
    ),
    "uses code that we cannot follow": ("DEREF", "MAKE_FUNCTION", "FORMAT_"),
}
_STATE_READERS = ("is_", "get_", "rand")  # such as torch.is_grad_enabled(), which a trace would fix


class UnknownCodeError(Exception):
    """We cannot be sure what a module computes. The message says why."""


def is_pytorchs(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return is_pytorchs(value.func)
    if isinstance(value, types.ModuleType):
        return value.__name__ in ("torch", "torch.nn", "torch.nn.functional")
    is_function = isinstance(value, types.FunctionType | types.BuiltinFunctionType)
    return is_function and value.__module__ in ("torch", "torch._C._nn", "torch.nn.functional")


@functools.cache
def _fault_of(function: Any) -> str | None:
    if not isinstance(function, types.FunctionType):
        return "is not a Python function"
    rest = inspect.getfullargspec(function).varkw
    instructions = list(dis.get_instructions(function))
    for this, following in zip(instructions, instructions[1:] + instructions[-1:], strict=True):
        for fault, parts in _REFUSED.items():
            if any(part in this.opname for part in parts):
                return fault
        if this.opname == "BINARY_OP" and this.argrepr.endswith("="):
            return "has side effects"
        if this.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(this.argval)
            if value is not math and not is_pytorchs(value):
                return f"uses {this.argval}, which we cannot follow"
        if this.opcode in dis.hasname and this.argval.startswith(_STATE_READERS):
            return f"uses {this.argval}, which we cannot follow"
        names = this.argval if isinstance(this.argval, tuple) else (this.argval,)
        if rest and "FAST" in this.opname and rest in names and following.opname != "DICT_MERGE":
            return f"looks into its {rest}"
    return None


def expect_straight(function: Any) -> None:
    if fault := _fault_of(function):
        raise UnknownCodeError(f"its {getattr(function, '__name__', 'forward')}() {fault}")
