"""The mixin for a module made of layers, such as an MLP, whose eager forward() runs fused.

The fused code holds while the module is as it was traced. Otherwise, as when a layer in it has a
hook, the module's own forward() runs.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_autocast_enabled, is_grad_enabled, nn
from torch.compiler import is_compiling
from torch.fx import GraphModule, Node
from torch.nn.modules import module as torch_module

from . import _calls
from ._classes import Accelerated
from ._fusion import RESIDUAL_COMES_FIRST, fuse
from ._modes import PLAIN_TYPES, is_dense, needs_gradient
from ._nodes import PRODUCTS, arguments_of, can_delay, insert, kind_of, operands_of, replace
from ._stock import activate
from ._straight_code import UnknownCodeError
from ._tracing import Tracer, has_attributes


def _fuse_sum_into_norm(node: Node) -> str | None:
    if (node.op, node.target) != ("call_method", "_normalize"):
        return None
    norm, total, _ = node.args
    terms = operands_of(total, "add")
    if not terms or not all(isinstance(term, Node) for term in terms[0]):
        return None
    if min(total.users) is not node or not can_delay([total], node):
        return None
    node.args = norm, *terms[0]
    replace(total, insert(node.next, operator.getitem, node, 1))
    return "residual"


def _keeping_layout(product: Callable[..., Tensor], place: int) -> Callable[..., Tensor]:
    """A sum takes the layout of its first term, on which a later view() may rely. Our kernels write
    packed results, so any other residual, which is the argument at `place`, is added apart."""

    def product_after_residual(*arguments: Any) -> Tensor:
        residual = arguments[place]
        if type(residual) is Tensor and residual.is_contiguous():
            return product(*arguments)
        *tensors, activation, out_dtype = arguments
        tensors[place] = None
        return activate(residual + product(*tensors, "none", out_dtype), activation)

    return product_after_residual


def _is_called_plainly(module: nn.Module) -> bool:
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or module._compiled_call_impl
        or "forward" in module.__dict__
    )


class Program:
    """Raises UnknownCodeError if the module cannot be traced."""

    def __init__(self, module: nn.Module) -> None:
        tracer = Tracer(module)
        self.graph, self.uses = tracer.graph, tracer.uses
        self.fusions = fuse(self.graph)
        self.fusions += filter(None, map(_fuse_sum_into_norm, list(self.graph.nodes)))
        self._has_fp8 = any(kind_of(node) == "fp8_linear" for node in self.graph.nodes)

    def can_take(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """An FP8 product is given only the quantized weight, so it cannot fall back on PyTorch's
        linear layer for a subclass, a sparse tensor or a nested one, as other products do."""
        return not self._has_fp8 or all(
            type(each) in PLAIN_TYPES and is_dense(each)
            for each in (*args, *kwargs.values())
            if isinstance(each, Tensor)
        )

    @functools.cached_property
    def run(self) -> Any:
        """Takes the result of modules_of(), and then the arguments of forward()."""
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(self.graph, {}))
        for node in graph.nodes:
            if given := arguments_of(node, *PRODUCTS, "quantize"):
                node.target = getattr(_calls, kind_of(node))
                if node.meta.get(RESIDUAL_COMES_FIRST):
                    node.target = _keeping_layout(node.target, list(given).index("residual"))
            elif node.target is operator.pow:
                node.target = pow  # FX would write (-1) ** x without its parentheses
        return GraphModule({}, graph).forward

    def modules_of(self, root: nn.Module) -> list[nn.Module] | None:
        """None if anything has changed that the trace took for granted."""
        if torch_module._has_any_global_hook():
            return None
        modules: list[nn.Module] = []
        for use in self.uses:
            module = modules[use.parent]._modules.get(use.name) if modules else root
            if module is None or (modules and use.kind and type(module) is not use.kind):
                return None
            if use.is_inlined and not _is_called_plainly(module):
                return None
            if use.attributes and not has_attributes(module, use.attributes):
                return None
            for condition in use.conditions:
                if not condition(module):
                    return None
            modules.append(module)
        return modules


class _Programs(dict[bool, Program | None]):
    """By `training`, since dropout differs. A copied or unpickled module starts with none."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, ()


class Block(Accelerated):
    def _program(self) -> Program | None:
        programs = self.__dict__.get("_programs")
        if programs is None:
            programs = self.__dict__["_programs"] = _Programs()
        if self.training not in programs:
            try:
                programs[self.training] = Program(self)
            except UnknownCodeError:
                programs[self.training] = None
        return programs[self.training]

    @classmethod
    def _members_for(cls, stock: type[nn.Module]) -> dict[str, Any]:
        @functools.wraps(stock.forward)  # since other code may look at its signature
        def forward(self: Block, *args: Any, **kwargs: Any) -> Any:
            # A compiler's graph is fused by our pass, which also sees beyond this module. In
            # training and under autocast there is too little to fuse to pay for the checks.
            if not (
                is_compiling()
                or is_autocast_enabled()
                or (is_grad_enabled() and (self.training or needs_gradient(*args)))
            ):
                program = self._program()
                if (
                    program
                    and program.can_take(args, kwargs)
                    and (modules := program.modules_of(self))
                ):
                    return program.run(modules, *args, **kwargs)
            return stock.forward(self, *args, **kwargs)

        return {"forward": forward}

    def _release(self) -> None:
        self.__dict__.pop("_programs", None)

    def _description(self) -> str:
        program = self._program()
        return "fused " + ", ".join(sorted({*program.fusions} if program else ["nothing"]))
