"""The mixins for single layers. `_traced()` is a layer's part in the graph of its parent."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, is_autocast_enabled, is_grad_enabled
from torch.compiler import is_compiling

from . import _calls, _stock
from ._classes import Accelerated
from ._compiler_pass import default_rms_epsilon
from ._modes import autocast, can_trace
from ._operators import ops
from ._rms_formula import Formula, formula_of
from ._tracing import Tracer, has_attributes


class Linear(Accelerated):
    weight: Tensor
    bias: Tensor | None

    @staticmethod
    def _rows(weight: Any) -> Any:
        """The weight with a row for each output."""
        return weight

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if is_compiling():
            if (y := _calls.compiled_linear(input, weight, bias)) is not None:
                return y
        elif _calls.may_speed_up_linear(input, weight, self.out_features, self.in_features):
            return _calls.eager_linear(input, weight, bias)
        return F.linear(input, weight, bias)

    def _traced(self, tracer: Tracer, this: Any, input: Any) -> Any:
        weight = self._rows(this.weight)
        return tracer.call(ops.linear, input, weight, this.bias, None, "none", None)

    def _description(self) -> str:
        return "linear"


class Conv1D(Linear):
    """GPT-2's linear layer, whose weight is transposed."""

    @staticmethod
    def _rows(weight: Any) -> Any:
        return weight.t()

    def forward(self, x: Tensor) -> Tensor:
        if is_compiling():
            if (y := _calls.compiled_linear(x, self.weight.t(), self.bias)) is not None:
                return y
        elif _calls.may_speed_up_linear(x, weight := self.weight, self.nf, self.nx):
            return _calls.eager_linear(x, weight.t(), self.bias)
        return self._stock_class.forward(self, x)


def _is_small_for_its_cost(x: Any) -> bool:
    """Under autograd or autocast, our norm takes the host longer than PyTorch's."""
    return (
        type(x) is Tensor
        and (is_autocast_enabled() or (x.requires_grad and is_grad_enabled()))
        and x.numel() < _calls.LEAST_TRAINED_NORM
    )


class Norm(Accelerated):
    """A compiler sees PyTorch's norm. Our pass over its graph takes those that we do better."""

    def _arguments(self, x: Tensor) -> tuple[Tensor | None, Tensor | None, float, bool] | None:
        """The weight, bias, epsilon and whether it is RMSNorm; or None if we cannot serve x."""
        raise NotImplementedError

    def _normalize(self, x: Tensor, residual: Tensor | None) -> list[Tensor]:
        """The result, and then the sum if there is a residual."""
        is_plain = type(x) is Tensor and not x.is_nested
        is_alike = residual is None or (
            is_plain
            and type(residual) is Tensor
            and (x.shape, x.dtype) == (residual.shape, residual.dtype)
            and x.is_contiguous()  # since a sum takes the layout of its first term
        )
        if not is_alike:
            total = x + residual
            return [*self._normalize(total, None), total]
        if is_plain and x.is_cuda and (given := self._arguments(x)):
            weight, bias, eps, rms = given
            return _calls.norm(x, weight, bias, residual, eps, rms)
        total = _stock.plus(x, residual)
        return [self._stock_class.forward(self, total), total]

    def _traced(self, tracer: Tracer, this: Any, input: Any) -> Any:
        return this._normalize(input, None)[0]


class LayerNorm(Norm):
    def forward(self, input: Tensor) -> Tensor:
        if is_compiling():
            return super().forward(input)
        if _is_small_for_its_cost(input):  # skipping F.layer_norm's wrapper pays for the checks
            return torch.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
        return self._normalize(input, None)[0]

    def _arguments(self, x: Tensor) -> tuple[Tensor | None, Tensor | None, float, bool] | None:
        if x.shape[-1:] != self.normalized_shape:
            return None
        return self.weight, self.bias, self.eps, False

    def _description(self) -> str:
        return "LayerNorm"


class RMSNorm(Norm):
    def forward(self, x: Tensor) -> Tensor:
        if is_compiling() or _is_small_for_its_cost(x):
            return torch.rms_norm(x, self.normalized_shape, self.weight, self.eps)
        return self._normalize(x, None)[0]

    def _arguments(self, x: Tensor) -> tuple[Tensor | None, Tensor | None, float, bool] | None:
        if x.shape[-1:] != self.normalized_shape:
            return None
        eps = default_rms_epsilon(x.dtype) if self.eps is None else self.eps
        return self.weight, None, eps, True

    def _description(self) -> str:
        return "RMSNorm"


class SpelledOutRMSNorm(Norm):
    """One that is written as its formula, as in each model of transformers."""

    _formula: Formula | None = None

    def _adopt(self) -> None:
        self._formula = formula_of(self)

    def _release(self) -> None:
        self.__dict__.pop("_formula", None)

    def _arguments(self, x: Tensor) -> tuple[Tensor | None, Tensor | None, float, bool] | None:
        """Formulas differ in the type that they give for mixed types, and under autocast."""
        formula = self._formula
        if formula is None or not has_attributes(self, formula.attributes):
            return None
        if x.dtype != torch.float32 and is_autocast_enabled():
            return None
        if formula.weight is None:
            return None, None, formula.eps, True
        weight = getattr(self, formula.weight)
        if weight.dtype != x.dtype or weight.shape != x.shape[-1:]:
            return None
        return weight.float() + 1 if formula.adds_one else weight, None, formula.eps, True

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) == 1 and not kwargs:
            if not is_compiling():
                return self._normalize(args[0], None)[0]
            if can_trace(args) and (given := self._arguments(*args)):
                weight, _, eps, _ = given
                if weight is None or weight.dtype == args[0].dtype:
                    return F.rms_norm(args[0], args[0].shape[-1:], weight, eps)
        return super().forward(*args, **kwargs)

    def _description(self) -> str:
        return "RMSNorm"


class T5Norm(SpelledOutRMSNorm):
    """T5's RMSNorm branches on its weight's type, so a trace cannot find its formula."""

    def _adopt(self) -> None:
        eps = self.variance_epsilon
        self._formula = Formula(eps, "weight", False, (("variance_epsilon", eps),))


class SpelledOutGelu(Accelerated):
    """The tanh form, which transformers writes for GPT-2 as eight operations."""

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, approximate="tanh")

    def _traced(self, tracer: Tracer, this: Any, input: Any) -> Any:
        return F.gelu(input, approximate="tanh")

    def _description(self) -> str:
        return "GELU"


class GeluWithPower(SpelledOutGelu):
    """Its cube is a torch.pow(), whose result is float32 under autocast on a GPU."""

    def forward(self, input: Tensor) -> Tensor:
        is_widened = is_autocast_enabled() and input.is_cuda
        return super().forward(autocast(input, torch.float32) if is_widened else input)
