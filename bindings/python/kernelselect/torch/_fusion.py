"""Folds activations, gating and residuals into the products of an FX graph.

The graph is either a layer's own or a whole model's from torch.compile. Each rule looks at one
node, and gives a word for what it fused, if anything.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from ._nodes import (
    PRODUCTS,
    activation_of,
    are_alike,
    arguments_of,
    can_delay,
    insert,
    kind_of,
    operands_of,
    replace,
    value_of,
)
from ._operators import ops

Arguments = dict[str, Any]
# A key in a product's meta: whether the code said `residual + product`, not `product + residual`.
RESIDUAL_COMES_FIRST = "kernelselect_residual_comes_first"
_SECOND_HALVES = {"weight": "up", "weight_scale": "up_scale", "bias": "up_bias"}


def _open_product(node: Any, has_activation: bool = False) -> Arguments | None:
    """The arguments of an ungated product that has just one user."""
    given = arguments_of(node, "linear", "fp8_linear")
    if given is None or len(node.users) != 1 or given.get("up") is not None:
        return None
    if (value := value_of(node)) is not None and value.requires_grad:
        return None  # with a gradient, the activation and the gating run apart anyway
    if kind_of(node) == "linear" and given["out_dtype"] is not None:
        return None
    return given if (given["activation"] != "none") == has_activation else None


def _become(node: Node, op: Any, arguments: Arguments, *consumed: Node) -> None:
    ordered = (arguments[each.name] for each in op.default._schema.arguments)
    replace(node, insert(node, op, *ordered, like=node), *consumed)


def _drop_idle_dropout(node: Node) -> None:
    given = arguments_of(node, "dropout")
    if not given or kind_of(given["input"]) not in PRODUCTS:
        return
    if given.get("training") is False or given.get("p") == 0:
        replace(node, given["input"])


def _share_quantization(node: Node) -> None:
    """Products of the same input, such as a gate's and an up projection's, quantize it once."""
    if kind_of(node) not in ("quantize", "getitem"):
        return
    source = node.args[0]
    if kind_of(node) == "getitem" and kind_of(source) != "quantize":
        return
    first = min(
        each for each in source.users if (each.target, each.args) == (node.target, node.args)
    )
    if first is not node and (kind_of(node) == "getitem" or can_delay([first], node)):
        replace(node, first)


def _fuse_activation(node: Node) -> str | None:
    name, source = activation_of(node) or (None, None)
    if source and (given := _open_product(source)) and can_delay([source], node):
        node.meta[RESIDUAL_COMES_FIRST] = source.meta.get(RESIDUAL_COMES_FIRST)
        _become(node, getattr(ops, kind_of(source)), given | {"activation": name}, source)
        return "activation"
    return None


def _fuse_residual(node: Node) -> str | None:
    for place, (source, residual) in enumerate(operands_of(node, "add")):
        given = _open_product(source)
        if (
            given
            and given["residual"] is None
            and residual is not source
            and are_alike(node, source, residual)
            and can_delay([source], node)
        ):
            node.meta[RESIDUAL_COMES_FIRST] = place == 1
            _become(node, getattr(ops, kind_of(source)), given | {"residual": residual}, source)
            return "residual"
    return None


def _fuse_gating(node: Node) -> str | None:
    for gate_node, up_node in operands_of(node, "mul"):
        gate, up = _open_product(gate_node, has_activation=True), _open_product(up_node)
        if not (
            gate
            and up
            and all(gate.get(name) == up.get(name) for name in ("x", "x_scale", "out_dtype"))
            and gate["residual"] is up["residual"] is None
            and are_alike(gate_node, up_node)
            and can_delay([gate_node, up_node], node)
        ):
            continue
        gate |= {"up": up["weight"], "up_scale": up.get("weight_scale"), "up_bias": up["bias"]}
        gate |= {"gate": gate["weight"], "gate_bias": gate["bias"]}
        op = ops.gated_linear if kind_of(up_node) == "linear" else ops.fp8_linear
        _become(node, op, gate, gate_node, up_node)
        return "gating"
    return None


def _halved(gate: Any, up: Any) -> Node | None:
    """The split whose two parts along the last axis these are, in this order, if they are equal."""
    if [kind_of(part) == "getitem" and part.args[1:] for part in (gate, up)] != [(0,), (1,)]:
        return None
    split = gate.args[0]
    given = arguments_of(split, "chunk", "split")
    if not given or {*split.users} != {gate, up} or len(gate.users) + len(up.users) != 2:
        return None
    whole, halves = value_of(given["input"]), [value_of(gate), value_of(up)]
    if whole is None:
        return split if (given.get("chunks"), given.get("dim")) == (2, -1) else None
    is_halved = all(str(2 * half.shape[-1]) == str(whole.shape[-1]) for half in halves)
    return split if is_halved else None


def _half(before: Node, whole: Node | None, index: int) -> Node | None:
    return whole and insert(before, operator.getitem, insert(before, torch.chunk, whole, 2), index)


def _fuse_halves(node: Node) -> str | None:
    """For gate and up projections that are one linear layer."""
    for activated, up in operands_of(node, "mul"):
        name, gate = activation_of(activated) or (None, None)
        split = _halved(gate, up)
        source = split and split.args[0]
        given = _open_product(source)
        if (
            not given
            or given["residual"]
            or len(activated.users) > 1
            or not can_delay([source], node)
        ):
            continue
        given["activation"], op = name, ops.halved_linear
        if kind_of(source) == "fp8_linear":
            if not _has_row_scales(given):
                continue
            op = ops.fp8_linear
            for first, second in _SECOND_HALVES.items():
                given[first], given[second] = (_half(node, given[first], i) for i in (0, 1))
        _become(node, op, given, activated, gate, up, split, source)
        return "gating"
    return None


def _has_row_scales(product: Arguments) -> bool:
    """A layer's own graph has no shapes to check, but our FP8 layers always scale by row."""
    weight, scale = value_of(product["weight"]), value_of(product["weight_scale"])
    return weight is None or (scale is not None and scale.shape == (len(weight), 1))


def fuse(graph: Graph) -> list[str]:
    """Gives a word for each fusion."""
    for rule in _drop_idle_dropout, _share_quantization:
        for node in list(graph.nodes):
            rule(node)
    return [
        word
        for node in list(graph.nodes)
        if (
            word := _fuse_activation(node)
            or _fuse_residual(node)
            or _fuse_gating(node)
            or _fuse_halves(node)
        )
    ]
