"""accelerate(), undo() and report(): which mixin each module of a model gets."""

import fnmatch
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from . import _compiler_pass, _layers
from ._blocks import Block, Program
from ._classes import Accelerated, adopt, expect_room_for, is_wrapped, release
from ._fp8_layers import Fp8Conv1D, Fp8Linear, why_not_fp8
from ._rms_formula import formula_of
from ._straight_code import UnknownCodeError

Model = TypeVar("Model", bound=nn.Module)
Mixin = type[Accelerated]

_BY_FORWARD: dict[tuple[str, str], Mixin] = {
    ("torch.nn", "Linear"): _layers.Linear,
    ("torch.nn", "LayerNorm"): _layers.LayerNorm,
    ("torch.nn", "RMSNorm"): _layers.RMSNorm,
    ("transformers.pytorch_utils", "Conv1D"): _layers.Conv1D,
    ("transformers.activations", "NewGELUActivation"): _layers.GeluWithPower,
    ("transformers.activations", "FastGELUActivation"): _layers.SpelledOutGelu,
    ("transformers.models.t5.modeling_t5", "T5LayerNorm"): _layers.T5Norm,
    ("transformers.models.mt5.modeling_mt5", "MT5LayerNorm"): _layers.T5Norm,
    ("transformers.models.umt5.modeling_umt5", "UMT5LayerNorm"): _layers.T5Norm,
}
_IN_FP8: dict[Mixin, Mixin] = {_layers.Linear: Fp8Linear, _layers.Conv1D: Fp8Conv1D}


def _expect_changeable(module: nn.Module) -> None:
    if "forward" in vars(module):
        raise UnknownCodeError("another tool has replaced its forward()")
    if parametrize.is_parametrized(module) or isinstance(module, nn.modules.lazy.LazyModuleMixin):
        raise UnknownCodeError("its weights are parametrized, or not made yet")
    if isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule):
        raise UnknownCodeError("it has been traced or scripted")


def _layer_mixin(module: nn.Module) -> Mixin:
    for (package, name), mixin in _BY_FORWARD.items():
        known = getattr(sys.modules.get(package), name, None)
        if known and isinstance(module, known):
            if type(module).forward is not known.forward:
                raise UnknownCodeError(f"it has a forward() of its own in place of {name}'s")
            if getattr(known.forward, "__globals__", {}).get("__name__") != known.__module__:
                raise UnknownCodeError(f"another tool has replaced {name}'s forward()")
            if len(getattr(module, "normalized_shape", [0])) != 1:
                raise UnknownCodeError("it normalizes over more than one axis")
            return mixin
    if formula_of(module):
        return _layers.SpelledOutRMSNorm
    raise UnknownCodeError("it is not a layer that we know")


def _fusion_count(module: nn.Module) -> int:
    program = module._program() if isinstance(module, Block) else None
    return len(program.fusions) if program else 0


def _block_mixin(module: nn.Module) -> Mixin:
    """Its children are already changed, so it gains only if it can fuse more than they do."""
    program = Program(module)
    inlined = [use.name for use in program.uses if use.is_inlined and use.parent == 0]
    if len(program.fusions) <= sum(_fusion_count(module._modules[name]) for name in inlined):
        raise UnknownCodeError("it has nothing to fuse")
    return Block


def _mixin_for(module: nn.Module) -> Mixin:
    """Raises UnknownCodeError with the reason to leave the module."""
    _expect_changeable(module)
    mixin = _block_mixin(module) if any(True for _ in module.children()) else _layer_mixin(module)
    expect_room_for(_IN_FP8.get(mixin, mixin), module)
    return mixin


def _why_not_fp8(module: nn.Module, mixin: Mixin) -> str | None:
    weight = module._parameters.get("weight")
    if type(weight) is not nn.Parameter:
        return "its weight is not a plain parameter"
    return why_not_fp8(mixin._rows(weight))


def _expect_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")


def _skipped(model: nn.Module, patterns: Iterable[str]) -> set[nn.Module]:
    named = dict(model.named_modules(remove_duplicate=False))
    skipped: set[nn.Module] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (names := [name for name in named if fnmatch.fnmatchcase(name, pattern)]):
            raise ValueError(f"skip has {pattern!r}, but no module of the model has such a name")
        skipped.update(*(named[name].modules() for name in names))
    return skipped


def accelerate(model: Model, fp8: bool = False, *, skip: Iterable[str] = ()) -> Model:
    """Puts our operators into the model, in place, and gives the model. report() says what changed.

    With `fp8`, linear layers quantize their inputs and a copy of their weights, for inference.
    `skip` has names of modules to leave, such as "lm_head" or "*.router". A second call replaces
    the first.
    """
    _expect_module(model)
    skipped = _skipped(model, skip)
    # A captured CUDA graph may read these, so a layer that stays in FP8 quantizes into them again.
    copies = {each: each._copies() for each in model.modules() if isinstance(each, Fp8Linear)}
    undo(model)
    _compiler_pass.install()

    for module in _children_first(model, seen=skipped):
        try:
            mixin = _mixin_for(module)
        except UnknownCodeError:
            continue
        if fp8 and mixin in _IN_FP8 and not _why_not_fp8(module, mixin):
            mixin = _IN_FP8[mixin]
            for name, copy in copies.get(module, {}).items():
                module.register_buffer(name, copy, persistent=False)
        adopt(module, mixin)
    log = logging.getLogger("kernelselect")
    if log.isEnabledFor(logging.INFO):
        log.info("accelerated a %s:\n%s", type(model).__name__, report(model))
    return model


def _children_first(module: nn.Module, seen: set[nn.Module]) -> Iterable[nn.Module]:
    if module not in seen:
        seen.add(module)
        for child in module.children():
            yield from _children_first(child, seen)
        yield module


def undo(model: Model) -> Model:
    """Gives every module its own class back, and gives the model."""
    _expect_module(model)
    changed = {name: each for name, each in model.named_modules() if isinstance(each, Accelerated)}
    for name, module in changed.items():
        if is_wrapped(module):
            raise RuntimeError(
                f"{name or 'the model'} has since become a {type(module).__name__}; undo that first"
            )
    for module in changed.values():
        release(module)
    return model


@dataclass(frozen=True)
class Report:
    """By module name: what each changed module does now, and why each other one was left."""

    changed: dict[str, str]
    left: dict[str, str]

    def __str__(self) -> str:
        lines = []
        for title, entries in ("Changed", self.changed), ("Left", self.left):
            counts = Counter(
                (re.sub(r"(?<=\.)\d+(?=\.|$)", "*", name) or "(the model)", text)
                for name, text in entries.items()
            )
            width = max((len(name) for name, _ in counts), default=0)
            lines.append(f"{title}: {len(entries)}")
            lines += [f"{n:5} {name:{width}}  {text}" for (name, text), n in counts.items()]
        return "\n".join(lines)


def report(model: nn.Module) -> Report:
    """Of the modules left, it lists those with weights or accelerated layers of their own."""
    _expect_module(model)
    changed, left = {}, {}
    has_fp8 = any(isinstance(module, Fp8Linear) for module in model.modules())
    for name, module in model.named_modules():
        if isinstance(module, Accelerated):
            changed[name] = module._description()
            if has_fp8 and module._mixin in _IN_FP8:
                changed[name] += (
                    f", not in FP8: {_why_not_fp8(module, module._mixin) or 'not asked'}"
                )
        elif module._parameters or any(hasattr(each, "_traced") for each in module.children()):
            try:
                _mixin_for(module)
                left[name] = "it was skipped"
            except UnknownCodeError as reason:
                left[name] = str(reason)
    return Report(changed, left)
