"""Runs an operator on real tensors, by our kernel or by PyTorch's. This is the warm path."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from .._errors import DeviceLostError, Error
from . import _launches, _stock
from ._choices import Choice, choice_for, choices
from ._launches import Launch
from ._modes import Tensors, allows_tf32

ROUTES_KEPT = 1 << 16
ALIGNMENT = 16
LOWEST_ADDRESS = 1 << 32  # below it is only the offset of a view whose storage has been freed

Route = tuple[Launch, Choice] | tuple[None, None]
_routes: dict[tuple["Operator", Hashable], Route] = {}

# The linear layers whose race PyTorch has won, by a key that is quicker to make than a route's.
# It leaves out strides and the bias, so PyTorch may also get a layer that differs only in those.
lost_layers: dict[Hashable, Choice] = {}


def layer_key(
    x: Tensor, outputs: int, inputs: int, has_residual: bool, activation: str
) -> Hashable:
    is_tf32 = (dtype := x.dtype) is torch.float32 and allows_tf32()
    return x.numel(), dtype, is_tf32, x.get_device(), outputs, inputs, has_residual, activation


def forget() -> None:
    _routes.clear()
    lost_layers.clear()
    choices.clear()


class Operator:
    def __init__(self, name: str, gives_list: bool = False) -> None:
        self.name, self.gives_list = name, gives_list
        self.stock: Callable[..., Any] = getattr(_stock, name)
        self.describe: Callable[..., Launch] = getattr(_launches, name)

    def with_arguments(self, translate: Callable[..., tuple[Any, ...]]) -> "Operator":
        """The operator for a caller whose arguments `translate` turns into this one's. Its tensors
        must be views of the caller's, at the same addresses and in the same order. A warm call of
        our kernel then saves making them."""
        other = Operator(self.name, self.gives_list)
        other.stock = lambda *arguments: self.stock(*translate(*arguments))
        other.describe = lambda *arguments: self.describe(*translate(*arguments))
        return other

    def route(self, tensors: Tensors, options: tuple[Any, ...]) -> Route:
        if any(each is not None and each.numel() == 0 for each in tensors):
            return None, None
        try:
            launch = self.describe(*tensors, *options)
        except (TypeError, ValueError, RuntimeError, Error):
            return None, None  # PyTorch serves it, or says what is wrong with it
        return launch, choice_for(launch.problem, launch.ordinal)

    def run_stock(self, tensors: Tensors, options: tuple[Any, ...]) -> Any:
        """With packed results, as from our kernel."""
        result = self.stock(*tensors, *options)
        return [each.contiguous() for each in result] if self.gives_list else result.contiguous()

    def __call__(self, tensors: Tensors, *options: Any) -> Any:
        """The first tensor is on a GPU, and none is of a subclass."""
        key = [options, tensors[0].dtype is torch.float32 and allows_tf32()]
        try:
            for tensor in tensors:
                if tensor is None:
                    key.append(None)
                else:
                    key += tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device()
        except RuntimeError:  # it is nested, or in a compressed format
            return self.stock(*tensors, *options)
        return self.run(tuple(key), tensors, options)

    def run(self, key: Hashable, tensors: Tensors, options: tuple[Any, ...]) -> Any:
        """Calls may have equal keys only if they differ in nothing but their addresses."""
        addresses, all_bits = [], 0
        try:
            for tensor in tensors:
                if tensor is not None:
                    addresses.append(address := tensor.data_ptr())
                    all_bits |= address
                    if tensor.is_neg():  # its memory holds the values with the other sign
                        return self.run_stock(tensors, options)
        except RuntimeError:  # it is sparse
            return self.stock(*tensors, *options)
        if all_bits % ALIGNMENT or min(addresses) < LOWEST_ADDRESS:
            return self.run_stock(tensors, options)

        if not (route := _routes.get((self, key))):
            if len(_routes) >= ROUTES_KEPT:
                _routes.clear()
            route = _routes[self, key] = self.route(tensors, options)
        launch, choice = route
        if launch is None or choice is None:
            return self.run_stock(tensors, options)
        choice.calls += 1
        if not choice.is_final:
            return choice.run_undecided(
                lambda: self._run_ours(launch, choice, addresses, tensors, options),
                lambda: self.run_stock(tensors, options),
            )
        if choice.is_ours:
            return self._run_ours(launch, choice, addresses, tensors, options)
        if self is LINEAR and tensors[1].dim() == 2:
            x, weight, _, residual = tensors
            outputs, inputs = weight.shape
            lost_layers[layer_key(x, outputs, inputs, residual is not None, options[0])] = choice
        return self.run_stock(tensors, options)

    def _run_ours(
        self,
        launch: Launch,
        choice: Choice,
        addresses: list[int],
        tensors: Tensors,
        options: tuple[Any, ...],
    ) -> Any:
        try:
            results = launch.enqueue(choice.plan, addresses)
        except DeviceLostError:
            raise
        except Error as error:
            choice.give_up(error)
            return self.run_stock(tensors, options)
        return results if self.gives_list else results[0]


GEMM = Operator("gemm")
LINEAR = Operator("linear")
GATED_LINEAR = Operator("gated_linear")
HALVED_LINEAR = Operator("halved_linear")
FP8_LINEAR = Operator("fp8_linear")
GROUPED_GEMM = Operator("grouped_gemm")
QUANTIZE = Operator("quantize", gives_list=True)
NORM = Operator("norm", gives_list=True)
FP8_NORM = Operator("fp8_norm", gives_list=True)
NORM_WITH_STATISTICS = Operator("norm_with_statistics", gives_list=True)
NORM_BACKWARD = Operator("norm_backward", gives_list=True)
