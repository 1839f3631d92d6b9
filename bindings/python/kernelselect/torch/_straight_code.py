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
_FILLERS = ("EXTENDED_ARG", "TO_BOOL", "JUMP_FORWARD")  # the last one only skips an else

# A trace would fix their results, such as that of is_grad_enabled() or a random tensor's item().
_STATE_READERS = ("is_", "get_", "rand", "item", "tolist")


class UnknownCodeError(Exception):
    """We cannot be sure what a module computes. The message says why."""


def is_pytorchs(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return is_pytorchs(value.func)
    if isinstance(value, types.ModuleType):
        return value.__name__ in ("torch", "torch.nn", "torch.nn.functional")
    is_function = isinstance(value, types.FunctionType | types.BuiltinFunctionType)
    return is_function and value.__module__ in ("torch", "torch._C._nn", "torch.nn.functional")


def _names_in(instruction: dis.Instruction) -> tuple[Any, ...]:
    """Since Python 3.13, one instruction may load two variables."""
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)


def _without_switches(function: types.FunctionType) -> list[dis.Instruction]:
    """Leaves out the jump of each `if self.name`. A trace notes the value of every attribute that
    it reads, and is used only while they keep those values."""
    own_name = function.__code__.co_varnames[:1]
    kept: list[dis.Instruction] = []
    for this in dis.get_instructions(function):
        is_switch = (
            this.opname.endswith(("IF_FALSE", "IF_TRUE"))
            and kept[-1].opname == "LOAD_ATTR"
            and "FAST" in kept[-2].opname
            and _names_in(kept[-2])[-1:] == own_name
        )
        if not is_switch and this.opname not in _FILLERS:
            kept.append(this)
    return kept


@functools.cache
def _fault_of(function: Any) -> str | None:
    if not isinstance(function, types.FunctionType):
        return "is not a Python function"
    rest = inspect.getfullargspec(function).varkw
    instructions = _without_switches(function)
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
        loads_rest = rest and "FAST" in this.opname and rest in _names_in(this)
        if loads_rest and following.opname != "DICT_MERGE":
            return f"looks into its {rest}"
    return None


def expect_straight(function: Any) -> None:
    if fault := _fault_of(function):
        raise UnknownCodeError(f"its {getattr(function, '__name__', 'forward')}() {fault}")
