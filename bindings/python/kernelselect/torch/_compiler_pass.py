"""Fuses around our operators in the graphs of torch.compile, across the borders of modules.

It leaves a graph without our products as it is.
"""

import operator
from collections.abc import Callable

import torch
import torch._inductor.config
from torch.fx import Graph, Node

from ._fusion import fuse
from ._nodes import (
    PRODUCTS,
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


def default_rms_epsilon(dtype: torch.dtype) -> float:
    return float(torch.finfo(torch.promote_types(dtype, torch.float32)).eps)


def _feeds_only_our_kernels(node: Node) -> bool:
    dtype = value_of(node).dtype
    return all(
        kind_of(user) == "quantize"
        or (kind_of(user) in PRODUCTS and user.args[0] is node and value_of(user).dtype == dtype)
        for user in node.users
    )


def _adopt_norm(node: Node) -> None:
    """Puts our norm in place of PyTorch's if only our products read it, since their launches
    overlap with it. After any elementwise work but a sum, Inductor's fused norm is faster."""
    given = arguments_of(node, "layer_norm", "rms_norm")
    if not given or not node.users or (value := value_of(node)) is None or value.requires_grad:
        return
    x, weight, bias, residual = given["input"], given.get("weight"), given.get("bias"), None
    if len(given["shape"]) != 1 or not are_alike(node, x) or not _feeds_only_our_kernels(node):
        return
    total = x
    if (terms := operands_of(x, "add")) and are_alike(x, *terms[0]):
        if min(total.users) is not node or not can_delay([total], node):
            return
        x, residual = terms[0]
    elif kind_of(x) not in PRODUCTS and x.op != "placeholder":
        return

    rms = kind_of(node) == "rms_norm"
    eps = given.get("eps")
    if eps is None:
        eps = default_rms_epsilon(value.dtype) if rms else 1e-5
    quantizing = [user for user in node.users if kind_of(user) == "quantize"]
    if quantizing == [*node.users] and len(quantizing) == 1:
        results = insert(node, ops.fp8_norm, x, weight, bias, residual, eps, rms)
        replace(quantizing[0], results, node)
        place_of_sum = 2
    else:
        results = insert(node, ops.norm, x, weight, bias, residual, eps, rms)
        replace(node, insert(node, operator.getitem, results, 0, like=node))
        place_of_sum = 1
    if residual is not None:
        replace(total, insert(results.next, operator.getitem, results, place_of_sum, like=total))


def rewrite(graph: Graph) -> None:
    if any(kind_of(node) in PRODUCTS for node in graph.nodes):
        fuse(graph)
        for node in list(graph.nodes):
            _adopt_norm(node)


class _Pass:
    """Inductor has room for one such pass, so ours runs the one that it found there."""

    def __init__(self, earlier: Callable[[Graph], None] | None) -> None:
        self.earlier = earlier

    def __call__(self, graph: Graph) -> None:
        if self.earlier:
            self.earlier(graph)
        rewrite(graph)


def install() -> None:
    config = torch._inductor.config
    if not isinstance(config.pre_grad_custom_pass, _Pass):
        config.pre_grad_custom_pass = _Pass(config.pre_grad_custom_pass)
