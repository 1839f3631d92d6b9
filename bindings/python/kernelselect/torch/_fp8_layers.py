"""The mixins for linear layers in FP8, with a scale for each token and for each output.

A layer keeps its own weight, for its state dict and for undo(), and a quantized copy beside it.
"""

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from . import _calls, _stock
from ._layers import Conv1D, Linear
from ._modes import FLOATS, PLAIN_TYPES, Tensors, can_launch, can_trace, is_dense, is_hopper
from ._operators import ops
from ._tracing import Tracer

COPIES = ("_fp8_weight", "_fp8_scale")
ROWS_AT_A_TIME = 4096  # bounds the float32 temporaries of a large weight


def why_not_fp8(rows: Tensor) -> str | None:
    if rows.dtype not in FLOATS:
        return f"its weight is {rows.dtype}"
    return "its inputs are not a multiple of 16" if rows.shape[1] % 16 else None


class Fp8Linear(Linear):
    _fp8_weight: Tensor
    _fp8_scale: Tensor
    _fp8_source: list[int] | None = None  # the weight's address and version when it was copied
    _fp8_storage: weakref.ref[Any] | None = None
    _has_fp8_kernel = False

    def _source(self) -> list[int]:
        weight = self.weight
        return [weight.data_ptr(), 0 if weight.is_inference() else weight._version]

    def _note_source(self) -> None:
        """Remembers which weight was copied, until its memory is freed. After that, as in pruning,
        a new weight may get the same address and version."""
        source = self._fp8_source = self._source()
        self._fp8_storage = weakref.ref(self.weight.untyped_storage(), lambda _: source.clear())

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        """Assigning a weight calls this too. The copy is marked as stale, since a view of the old
        weight would have the same address and version."""
        super().register_parameter(name, param)
        self._fp8_source = None

    def _copies(self) -> dict[str, Tensor]:
        return {name: self._buffers[name] for name in COPIES if name in self._buffers}

    def _adopt(self) -> None:
        """Quantizes into the old copies if it can, since a captured graph may be reading them."""
        if type(self.weight) not in PLAIN_TYPES:  # it has been sharded, say
            self._has_fp8_kernel = False
            return
        with torch.inference_mode(False), torch.no_grad():
            rows, old = self._rows(self.weight), self._buffers.get(COPIES[0])
            if old is None or (old.shape, old.device) != (rows.shape, rows.device):
                shapes = {rows.shape: _stock.FP8, (len(rows), 1): torch.float32}
                for name, (shape, dtype) in zip(COPIES, shapes.items(), strict=True):
                    self.register_buffer(name, rows.new_empty(shape, dtype=dtype), persistent=False)
            for start in range(0, len(rows), ROWS_AT_A_TIME):
                part = slice(start, start + ROWS_AT_A_TIME)
                self._fp8_weight[part], self._fp8_scale[part] = _stock.quantize(rows[part])
        self._note_source()
        self._has_fp8_kernel = is_hopper(rows.device) and rows.dtype in FLOATS

    def _release(self) -> None:
        for name in COPIES:
            self._buffers.pop(name, None)
            self._non_persistent_buffers_set.discard(name)
        for name in "_fp8_source", "_fp8_storage", "_has_fp8_kernel":
            self.__dict__.pop(name, None)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """For .to() and the like, which would also cast the copies."""
        copies = {name: self._buffers.pop(name) for name in self._copies()}
        try:
            return super()._apply(*args, **kwargs)
        finally:
            self._buffers.update(copies)
            self._adopt()

    def __getstate__(self) -> dict[str, Any]:
        """Without the copies, since pickle cannot restore an FP8 tensor or a weak reference."""
        buffers = {name: each for name, each in self._buffers.items() if name not in COPIES}
        return super().__getstate__() | {"_buffers": buffers, "_fp8_storage": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._adopt()

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._adopt()

    def _is_in_fp8(self) -> bool:
        if not is_compiling() and self._fp8_source != self._source():
            self._adopt()
        return self._has_fp8_kernel

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        tensors: Tensors = input, weight, bias
        can_serve = can_trace(tensors) if is_compiling() else can_launch(tensors)
        if not (can_serve and is_dense(input) and self._is_in_fp8()):
            return super().forward(input)
        dtype, scale = input.dtype, self._fp8_scale
        if torch.is_autocast_enabled():
            dtype = torch.get_autocast_dtype("cuda")
            bias = _stock.cast(bias, dtype)
        if torch.is_grad_enabled() and weight.requires_grad:
            scale = scale + 0 * weight[0, 0]  # so that asking for the weight's gradient raises
        tensors = *_calls.quantize(input), self._fp8_weight, scale, bias, None, None, None, None
        return _calls.fp8_linear(*tensors, "none", dtype)

    def _can_fuse(self) -> bool:
        return not torch.is_grad_enabled() and can_launch((self.weight,)) and self._is_in_fp8()

    def _traced(self, tracer: Tracer, this: Any, input: Any) -> Any:
        has_bias = self.bias is not None  # fusion may cut it in halves, so it must know
        tracer.require(lambda each: each._can_fuse() and (each.bias is not None) == has_bias, this)
        bias = this.bias if has_bias else None
        quantized, dtype = tracer.call(ops.quantize, input), tracer.dtype_of(input)
        tensors = quantized[0], quantized[1], this._fp8_weight, this._fp8_scale, bias
        return tracer.call(ops.fp8_linear, *tensors, None, None, None, None, "none", dtype)

    def _description(self) -> str:
        return "linear in FP8" if self._has_fp8_kernel else "linear, in FP8 once on a Hopper GPU"


class Fp8Conv1D(Fp8Linear, Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)
