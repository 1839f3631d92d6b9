"""Changes a module's class and nothing else, so its parameters, hooks and name stay as they are."""

import functools
from abc import ABCMeta
from typing import Any, Generic

from torch import nn

from ._straight_code import UnknownCodeError


class Accelerated(nn.Module):
    """The base of the mixins that go in front of a module's own class."""

    _stock_class: type[nn.Module]
    _mixin: type["Accelerated"]

    @classmethod
    def _members_for(cls, stock: type[nn.Module]) -> dict[str, Any]:
        """Members that depend on the stock class."""
        return {}

    def _adopt(self) -> None:
        """Called once the module has the class."""

    def _release(self) -> None:
        """Removes whatever the mixin has put into the module."""

    def _description(self) -> str:
        raise NotImplementedError

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        """Pickle cannot find the class by its name, which is that of the stock class."""
        return _new_module, (self._mixin, self._stock_class), self.__getstate__()


@functools.cache
def _class_for(mixin: Any, stock: Any) -> type[nn.Module]:
    members = {"_stock_class": stock, "_mixin": mixin, "__doc__": stock.__doc__}
    return type(stock.__name__, (mixin, stock), members | mixin._members_for(stock))


def _new_module(mixin: Any, stock: Any) -> nn.Module:
    return object.__new__(_class_for(mixin, stock))


def stock_class_of(module: nn.Module) -> Any:
    return module._stock_class if isinstance(module, Accelerated) else type(module)


def is_wrapped(module: nn.Module) -> bool:
    """Whether another tool has derived a class from ours, as FSDP and parametrizations do."""
    return isinstance(module, Accelerated) and "_stock_class" not in vars(type(module))


@functools.cache
def _names_added_by(mixin: Any) -> list[str]:
    return sorted(name for name in {*dir(mixin)} - {*dir(nn.Module)} if not name.startswith("__"))


def expect_room_for(mixin: Any, module: nn.Module) -> None:
    """Raises UnknownCodeError if a derived class with the mixin would upset the module's own."""
    for base in type(module).__mro__[:-1]:
        if base is not Generic and "__init_subclass__" in vars(base):
            raise UnknownCodeError(f"{base.__name__} acts on every class that is derived from it")
        if vars(base).keys() & {"__reduce__", "__reduce_ex__"}:
            raise UnknownCodeError("it has its own way of being pickled")
    if type(type(module)) not in (type, ABCMeta):
        raise UnknownCodeError("its class has a metaclass")
    for name in _names_added_by(mixin):
        if hasattr(module, name):
            raise UnknownCodeError(f"its {name} has the name of one of our members")


def adopt(module: nn.Module, mixin: Any) -> None:
    module.__class__ = _class_for(mixin, stock_class_of(module))
    module._adopt()


def release(module: nn.Module) -> None:
    module._release()
    module.__class__ = module._stock_class
