"""Traces a module's forward() into an FX graph, and notes all that the trace took for granted.

torch.fx.symbolic_trace() will not do: it fixes attributes and branches without a word, and patches
nn.Module for every thread meanwhile. Here forward() gets a stand-in for `self`.
"""

import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import Attribute, GraphAppendingTracer

from ._classes import is_wrapped, stock_class_of
from ._straight_code import UnknownCodeError, expect_straight, is_pytorchs

REST = "**"  # the keyword that stands for whatever else forward() was given
CONSTANTS = (type(None), bool, int, float, str, torch.dtype)

Attributes = tuple[tuple[str, Any], ...]


def has_attributes(module: nn.Module, attributes: Attributes) -> bool:
    for name, expected in attributes:
        value = getattr(module, name, Ellipsis)
        if type(value) is not type(expected) or value != expected:
            return False
    return True


@dataclass
class Use:
    """A module that the graph uses, as the child `name` of the one at index `parent`."""

    parent: int
    name: str
    kind: type | None = None  # set if the graph depends on more than its being there
    is_inlined: bool = False
    attributes: Attributes = ()
    conditions: list[Callable[[nn.Module], bool]] = field(default_factory=list)


def call_child(child: nn.Module, args: Any, kwargs: dict[str, Any], rest: dict[str, Any]) -> Any:
    return child(*args, **kwargs, **rest)


def _is_constant(value: object) -> bool:
    return type(value) in CONSTANTS or (type(value) is tuple and all(map(_is_constant, value)))


def _has_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_mutable, value))
    return isinstance(value, list | dict)


class _Proxy(Proxy):
    def __getattr__(self, name: str) -> "_Attribute":
        return _Attribute(self, name)


class _Attribute(_Proxy, Attribute):
    """Is read where forward() reads it. FX would wait until its first use, by when a call may have
    changed it, as attention changes a cache's length."""

    def __init__(self, root: Proxy, name: str) -> None:
        Attribute.__init__(self, root, name)
        self._node = self.tracer.create_node("call_function", getattr, (root.node, name), {})

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        if _has_mutable((*args, *kwargs.values())):  # the graph would pass a copy
            raise UnknownCodeError(f"it calls {self.attr}(), which may change a list or a dict")
        return Attribute.__call__(self, *args, **kwargs)


class _GraphBuilder(GraphAppendingTracer):
    def proxy(self, node: Node) -> Proxy:
        return _Proxy(node, self)


class _StandIn:
    """Its own state is in a closure, since forward() may ask for an attribute of any name."""

    def __init__(self, read: Callable[[str], Any], call: Callable[..., Any]) -> None:
        self.parts = read, call

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "parts")[0](name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return object.__getattribute__(self, "parts")[1](*args, **kwargs)

    def __bool__(self) -> bool:
        raise UnknownCodeError("its forward() has a branch on a module")


class Tracer:
    """The graph's first input is the list of the modules in `uses`, which starts with the root."""

    def __init__(self, root: nn.Module) -> None:
        self.graph = Graph()
        self.uses, self.modules = [Use(0, "")], [root]
        self._tracer = _GraphBuilder(self.graph)
        self._module_list = self._input("kernelselect_modules")
        self._dtypes: dict[Any, Proxy] = {}
        self._called: set[nn.Module] = set()  # modules whose own code has run, unseen by the trace
        try:
            args, kwargs = self._inputs(stock_class_of(root).forward)
            self.graph.output(self._tracer.create_arg(self._run_forward(0, args, kwargs)))
        except UnknownCodeError:
            raise
        except Exception as error:  # whatever an operation raises when it gets no real tensor
            raise UnknownCodeError(f"its forward() cannot be traced: {error}") from error
        for node in reversed(self.graph.nodes):
            if node.target is getattr and not node.users:  # such as a method's, which was called
                self.graph.erase_node(node)

    def call(self, target: Any, *arguments: Any) -> Proxy:
        return self._tracer.create_proxy("call_function", target, arguments, {})

    def dtype_of(self, x: Proxy) -> Proxy:
        """The same node each time, so that equal types can be seen to be."""
        if x.node not in self._dtypes:
            self._dtypes[x.node] = self.call(getattr, x, "dtype")
        return self._dtypes[x.node]

    def require(self, condition: Callable[[Any], bool], module: Proxy) -> None:
        self.uses[module.node.args[1]].conditions.append(condition)

    def _input(self, name: str, *default: Any) -> Proxy:
        return self._tracer.create_proxy("placeholder", name, default, {})

    def _inputs(self, forward: Any) -> tuple[list[Proxy], dict[str, Proxy]]:
        args, kwargs = [], {}
        for each in list(inspect.signature(forward).parameters.values())[1:]:
            default = () if each.default is each.empty else (each.default,)
            if each.kind is each.VAR_KEYWORD:
                kwargs[REST] = self._input(f"**{each.name}")
            elif each.kind is each.POSITIONAL_OR_KEYWORD and _is_constant(default):
                args.append(self._input(each.name, *default))
            else:
                raise UnknownCodeError(f"we cannot follow its forward()'s argument {each.name}")
        return args, kwargs

    def _proxy(self, index: int) -> Proxy:
        return self._module_list[index]

    def _stand_in(self, index: int) -> _StandIn:
        return _StandIn(
            lambda name: self._read(index, name),
            lambda *args, **kwargs: self._call_module(index, args, kwargs),
        )

    def _child(self, parent: int, name: str) -> _StandIn:
        self.uses.append(Use(parent, name))
        self.modules.append(self.modules[parent]._modules[name])
        return self._stand_in(len(self.uses) - 1)

    def _read(self, index: int, name: str) -> Any:
        module, use = self.modules[index], self.uses[index]
        use.kind = type(module)
        if isinstance(inspect.getattr_static(type(module), name, None), property):
            raise UnknownCodeError(f"we cannot follow its property {name}")
        value = getattr(module, name)
        if isinstance(value, nn.Module) and value is module._modules.get(name):
            return self._child(index, name)
        if isinstance(value, torch.Tensor):
            return self.call(getattr, self._proxy(index), name)
        if isinstance(value, types.MethodType) and value.__self__ is module:
            use.attributes += ((name, value),) if name in vars(module) else ()
            return lambda *args, **kwargs: self._run(value.__func__, index, args, kwargs, False)
        if not _is_constant(value) and not is_pytorchs(value):
            raise UnknownCodeError(f"we cannot follow its attribute {name}")
        if module in self._called:
            raise UnknownCodeError(f"it reads a child's {name}, which that child may have changed")
        use.attributes += ((name, value),)
        return value

    def _run(self, function: Any, index: int, args: Any, kwargs: Any, is_root: bool) -> Any:
        expect_straight(function)
        if REST in kwargs and not is_root:
            raise UnknownCodeError("we cannot follow the keywords that it passes on")
        return function(self._stand_in(index), *args, **kwargs)

    def _run_forward(self, index: int, args: Any, kwargs: dict[str, Any]) -> Any:
        module = self.modules[index]
        forward = stock_class_of(module).forward
        if forward is not nn.Sequential.forward:
            return self._run(forward, index, args, kwargs, is_root=index == 0)
        names, (value,) = list(module._modules), args
        self.uses[index].conditions.append(lambda sequence: list(sequence._modules) == names)
        for name in names:
            value = self._child(index, name)(value)
        return value

    def _inline(self, index: int, args: Any, kwargs: dict[str, Any]) -> Any:
        module = self.modules[index]
        if type(module).__call__ is not nn.Module.__call__ or is_wrapped(module) or REST in kwargs:
            raise UnknownCodeError("calling it does more than its forward()")
        if hasattr(type(module), "_traced"):
            return module._traced(self, self._proxy(index), *args, **kwargs)
        return self._run_forward(index, args, kwargs)

    def _call_module(self, index: int, args: Any, kwargs: dict[str, Any]) -> Any:
        """Inlines the child if it can, and otherwise leaves a call of it."""
        use, use_count = self.uses[index], len(self.uses)
        node_count = len(self.graph.nodes)
        try:
            result = self._inline(index, args, kwargs)
        except Exception:
            for node in reversed(list(self.graph.nodes)[node_count:]):
                self.graph.erase_node(node)
            del self.uses[use_count:], self.modules[use_count:]
            self._dtypes.clear()
            if _has_mutable((*args, *kwargs.values())):  # the graph would pass a copy
                raise UnknownCodeError(f"its {use.name} may change a list or a dict") from None
            self._called.update(self.modules[index].modules())
            rest = kwargs.pop(REST, {})
            return self.call(call_child, self._proxy(index), args, kwargs, rest)
        use.kind, use.is_inlined = type(self.modules[index]), True
        return result
