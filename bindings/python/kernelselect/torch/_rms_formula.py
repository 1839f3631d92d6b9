"""Recognizes a module whose forward() is x * rsqrt(mean(x^2) + eps), perhaps times a weight."""

from typing import Any, NamedTuple

import torch
from torch import nn
from torch.fx import Node

from ._nodes import arguments_of, is_pure, kind_of, operands_of
from ._straight_code import UnknownCodeError
from ._tracing import Attributes, Tracer


class Formula(NamedTuple):
    eps: float
    weight: str | None  # the attribute's name
    adds_one: bool  # to the weight, as Gemma does
    attributes: Attributes  # on which all this depends


def _attribute_name(node: Any) -> str | None:
    given = arguments_of(node, "getattr")
    return given["name"] if given and kind_of(given["input"]) == "getitem" else None


def _is_given(node: Any) -> bool:
    """Whether it is x or the weight. We serve only calls in which those have the same type."""
    return isinstance(node, Node) and (node.op == "placeholder" or bool(_attribute_name(node)))


def _cast_of(node: Any) -> tuple[Node, bool] | None:
    """Its input, and whether it casts to float32 and not to the type of x."""
    given = arguments_of(node, "float", "to", "type_as")
    if given is None:
        return None
    if kind_of(node) == "float" or given.get("dtype") is torch.float32:
        return given["input"], True
    dtype = arguments_of(given.get("dtype"), "getattr")
    model = dtype["input"] if dtype and dtype["name"] == "dtype" else given.get("other")
    return (given["input"], False) if _is_given(model) else None


def _uncast(node: Any) -> Any:
    return _uncast(cast[0]) if (cast := _cast_of(node)) else node


def _is_widened(node: Node) -> bool:
    return cast[1] if (cast := _cast_of(node)) else any(map(_is_widened, node.all_input_nodes))


def _operands(node: Any, kind: str) -> list[tuple[Any, Any]]:
    return [(_uncast(one), _uncast(other)) for one, other in operands_of(_uncast(node), kind)]


def _is_mean_square(node: Any, x: Node) -> bool:
    mean = arguments_of(node, "mean")
    if not mean or (mean.get("dim"), mean.get("keepdim")) != (-1, True):
        return False
    power = arguments_of(_uncast(mean["input"]), "pow", "square")
    if power:
        return _uncast(power["input"]) is x and power.get("exponent", 2) == 2
    return (x, x) in _operands(mean["input"], "mul")


def _under_inverse_root(node: Any) -> Any:
    if power := arguments_of(node, "pow"):
        return power["input"] if power.get("exponent") == -0.5 else None
    return root["input"] if (root := arguments_of(node, "rsqrt")) else None


def _epsilon(node: Any, x: Node) -> float | None:
    """The eps, if the node is x * rsqrt(mean(x^2) + eps)."""
    for first, factor in _operands(node, "mul"):
        if first is x:
            for mean, eps in _operands(_under_inverse_root(factor), "add"):
                if type(eps) is float and _is_mean_square(mean, x):
                    return eps
    return None


def formula_of(module: nn.Module) -> Formula | None:
    if any(module.children()):
        return None
    try:
        tracer = Tracer(module)
    except UnknownCodeError:
        return None
    _, *inputs = tracer.graph.find_nodes(op="placeholder")
    *nodes, output = tracer.graph.nodes
    result, attributes = output.args[0], tracer.uses[0].attributes
    if len(inputs) != 1 or not isinstance(result, Node) or not all(map(is_pure, nodes)):
        return None
    if _is_widened(result):
        return None

    if (eps := _epsilon(result, *inputs)) is not None:
        return Formula(eps, None, False, attributes)
    for normalized, factor in _operands(result, "mul"):
        if (eps := _epsilon(normalized, *inputs)) is None:
            continue
        if name := _attribute_name(factor):
            return Formula(eps, name, False, attributes)
        for one, weight in _operands(factor, "add"):
            if one == 1 and (name := _attribute_name(weight)):
                return Formula(eps, name, True, attributes)
    return None
