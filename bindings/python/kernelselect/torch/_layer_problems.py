"""The problems that an accelerated model's layers pose in eager inference, for two tokens."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Node

from .._model import Problem
from . import _routing, _stock
from ._blocks import Block, Program
from ._classes import Accelerated
from ._fp8_layers import Fp8Linear
from ._layers import Linear, Norm
from ._modes import can_launch
from ._nodes import PRODUCTS, arguments_of, kind_of

Call = tuple[_routing.Operator, tuple[Tensor | None, ...], tuple[Any, ...]]


def _tokens(width: int, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return like.new_empty((2, width), dtype=dtype)


def _norm_calls(norm: Norm, has_residual: bool) -> Iterator[Call]:
    for weight in norm.parameters(recurse=False):
        x = _tokens(len(weight), weight)
        if given := norm._arguments(x):
            yield _routing.NORM, (x, *given[:2], x if has_residual else None), given[2:]


def _linear_calls(layer: Linear) -> Iterator[Call]:
    rows = layer._rows(layer.weight)
    x = _tokens(rows.shape[1], rows)
    if not (isinstance(layer, Fp8Linear) and layer._is_in_fp8()):
        yield _routing.LINEAR, (x, rows, layer.bias, None), ("none", None)
        return
    yield _routing.QUANTIZE, (x,), ()
    tensors = *_stock.quantize(x), layer._fp8_weight, layer._fp8_scale, layer.bias, *[None] * 4
    yield _routing.FP8_LINEAR, tensors, ("none", rows.dtype)


def _evaluated(node: Any, modules: list[nn.Module]) -> Any:
    """A weight, or a view of one."""
    if not isinstance(node, Node):
        return node
    if node.op == "placeholder":
        return modules
    first, *others = (_evaluated(each, modules) for each in node.args)
    is_method = node.op == "call_method"
    return getattr(first, node.target)(*others) if is_method else node.target(first, *others)


def _fused_calls(program: Program, modules: list[nn.Module], dtype: torch.dtype) -> Iterator[Call]:
    for node in program.graph.nodes:
        if node.target == "_normalize":
            yield from _norm_calls(_evaluated(node.args[0], modules), node.args[2] is not None)
        elif given := arguments_of(node, *PRODUCTS):
            weight = _evaluated(given.get("weight", given.get("gate")), modules)
            n, k = weight.shape
            samples = {"x": _tokens(k, weight), "x_scale": _tokens(1, weight, torch.float32)}
            samples |= {"residual": _tokens(n, weight, dtype), "out_dtype": dtype}
            values = [
                samples[name]
                if name in samples and isinstance(each, Node)
                else _evaluated(each, modules)
                for name, each in given.items()
            ]
            count = list(given).index("activation")
            operator = getattr(_routing, kind_of(node).upper())
            yield operator, tuple(values[:count]), tuple(values[count:])


def _calls_of(module: nn.Module, fused: set[nn.Module]) -> Iterator[Call]:
    """Adds to `fused` the modules that a block's program stands for."""
    if isinstance(module, Block):
        program = module._program()
        if program and (modules := program.modules_of(module)):
            inlined = [m for m, use in zip(modules, program.uses, strict=True) if use.is_inlined]
            fused.update(each for each in inlined if not isinstance(each, Fp8Linear))
            if (weight := next(module.parameters(), None)) is not None:
                yield from _fused_calls(program, modules, weight.dtype)
    elif isinstance(module, Linear):
        yield from _linear_calls(module)
    elif isinstance(module, Norm):
        yield from _norm_calls(module, False)


@torch.no_grad()
def problems_of(model: nn.Module) -> Iterator[tuple[Problem, int]]:
    """Each with the ordinal of its GPU."""
    if not any(isinstance(module, Accelerated) for module in model.modules()):
        raise ValueError("expected a model that accelerate() has changed")
    fused: set[nn.Module] = set()
    for module in model.modules():
        for operator, tensors, options in () if module in fused else _calls_of(module, fused):
            if can_launch(tensors) and (choice := operator.route(tensors, options)[1]):
                yield choice.problem, choice.ordinal
