"""What the nodes of an FX graph mean, however a model or a tracer has spelled them."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Node

from ._operators import ops

aten = torch.ops.aten
PRODUCTS = ("linear", "gated_linear", "halved_linear", "fp8_linear")
_PURE_METHODS = ("item", "size", "view", "reshape", "transpose")

# For each operation: the names of its arguments, and its spellings. A string is a method's name.
_OPERATIONS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "add": ("input other alpha", (operator.add, torch.add, "add", aten.add)),
    "mul": ("input other", (operator.mul, torch.mul, "mul", aten.mul)),
    "pow": ("input exponent", (operator.pow, torch.pow, "pow")),
    "square": ("input", (torch.square, "square")),
    "mean": ("input dim keepdim", (torch.mean, "mean")),
    "rsqrt": ("input", (torch.rsqrt, "rsqrt")),
    "float": ("input", ("float",)),
    "to": ("input dtype", ("to", "type")),
    "type_as": ("input other", ("type_as",)),
    "relu": ("input inplace", (F.relu, torch.relu, "relu", aten.relu)),
    "silu": ("input inplace", (F.silu, aten.silu)),
    "gelu": ("input approximate", (F.gelu, aten.gelu)),
    "dropout": ("input p training inplace", (F.dropout, aten.dropout)),
    "chunk": ("input chunks dim", (torch.chunk, "chunk", aten.chunk)),
    "split": ("input sizes dim", (torch.split, "split")),
    "t": ("input", ("t", aten.t)),
    "getitem": ("input index", (operator.getitem,)),
    "getattr": ("input name", (getattr,)),
    "layer_norm": (
        "input shape weight bias eps cudnn_enable",
        (F.layer_norm, torch.layer_norm, aten.layer_norm),
    ),
    "rms_norm": ("input shape weight eps", (F.rms_norm, torch.rms_norm, aten.rms_norm)),
}
for _name in (*PRODUCTS, "quantize", "norm", "fp8_norm"):
    _op = getattr(ops, _name)
    _OPERATIONS[_name] = " ".join(each.name for each in _op.default._schema.arguments), (_op,)
_KINDS = {each: kind for kind, (_, spellings) in _OPERATIONS.items() for each in spellings}


def kind_of(node: Any) -> str:
    """Empty for what we do not know."""
    if not isinstance(node, Node) or node.op not in ("call_function", "call_method"):
        return ""
    return _KINDS.get(getattr(node.target, "overloadpacket", node.target), "")


def arguments_of(node: Any, *kinds: str) -> dict[str, Any] | None:
    """The given arguments by name, if the node is of one of these kinds and we know them all."""
    kind = kind_of(node)
    if kind not in kinds:
        return None
    names = _OPERATIONS[kind][0].split()
    if len(node.args) > len(names) or not node.kwargs.keys() <= {*names}:
        return None
    return dict(zip(names, node.args, strict=False)) | node.kwargs


def operands_of(node: Any, kind: str) -> list[tuple[Any, Any]]:
    """Those of an addition or a multiplication, in both orders. Empty for anything else."""
    given = arguments_of(node, kind)
    if given is None or given.keys() != {"input", "other"}:
        return []
    return [(given["input"], given["other"]), (given["other"], given["input"])]


def activation_of(node: Any) -> tuple[str, Node] | None:
    """Our name for it, and its input."""
    if (given := arguments_of(node, "relu", "silu", "gelu")) is None:
        return None
    if kind_of(node) != "gelu":
        return kind_of(node), given["input"]
    name = {"none": "gelu_exact", "tanh": "gelu"}.get(given.get("approximate", "none"))
    return (name, given["input"]) if name else None


def value_of(node: Any) -> Any:
    """The fake tensor that a compiler has noted, or None. A layer's own graph has none."""
    value = node.meta.get("example_value", node.meta.get("val")) if isinstance(node, Node) else None
    return value if isinstance(value, torch.Tensor) else None


def are_alike(*nodes: object) -> bool:
    """False if they are known to differ in shape or type, or not to be packed tensors."""
    if not all(isinstance(node, Node) for node in nodes):
        return False
    first, *others = values = [value_of(node) for node in nodes]
    if all(value is None for value in values):
        return True
    return all(value is not None and value.is_contiguous() for value in values) and all(
        (str(value.shape), value.dtype, value.device)
        == (str(first.shape), first.dtype, first.device)
        for value in others  # as text, since comparing symbolic sizes would add guards
    )


def is_pure(node: Node) -> bool:
    """Whether it is known to change no tensor, and no state such as autocast's."""
    if node.op in ("placeholder", "get_attr"):
        return True
    if node.op == "call_method" and node.target in _PURE_METHODS:
        return True
    given = arguments_of(node, *_OPERATIONS)
    return given is not None and not given.get("inplace")


def can_delay(early: Iterable[Node], until: Node) -> bool:
    """Whether these nodes would give the same if they ran just before `until`."""
    node = min(early)
    while node is not until and is_pure(node):
        node = node.next
    return node is until


def insert(before: Node, target: Any, *arguments: Any, like: Node | None = None) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments)
    if like is not None:
        node.meta = dict(like.meta)
    return node


def replace(old: Node, new: Node, *consumed: Node) -> None:
    """`consumed` are the nodes that only `old` needed, each before those that it uses."""
    old.replace_all_uses_with(new)
    for node in old, *consumed:
        old.graph.erase_node(node)
