"""Each operator as a launch of our kernel, worked out once for each set of shapes and strides.

A function here raises TypeError or ValueError for arguments that the kernel does not take.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _abi, _gemm_recipe, _grouped_gemm, _layernorm, _layernorm_backward
from .._arrays import Layout, Operand
from .._frameworks import frameworks, layout_of
from .._library import bare, failure_of, lib
from .._model import Family, Problem
from ._fp8_scales import expect_for_groups, expect_for_input, expect_for_weight
from ._modes import allows_tf32
from ._stock import FP8, grouped_dtype

WORD = ctypes.sizeof(ctypes.c_uint64)
Output = tuple[Sequence[int], torch.dtype]

# As compiled code does, on the current GPU. It takes less than half the time of new_empty().
_allocate = torch._C._dynamo.guards._empty_strided_cuda


def _word_of(struct: Any, field: str) -> int:
    return int(getattr(struct, field).offset) // WORD


class Launch:
    """A C struct that lacks only its addresses.

    `inputs` has the operator's tensors in order, and `outputs` the tensors to make, each under the
    name of its field. `offsets` has fields that point some bytes past another field's address.
    """

    def __init__(
        self,
        family: str,
        args: ctypes.Structure,
        inputs: dict[str, Tensor | None],
        outputs: dict[str, Output],
        offsets: dict[str, tuple[str, int]] | None = None,
    ) -> None:
        struct = type(args)
        given = {field: tensor for field, tensor in inputs.items() if tensor is not None}
        self.template = bytes(args)
        self.words = ctypes.c_uint64 * (len(self.template) // WORD)
        self.inputs = [_word_of(struct, field) for field in given]
        self.outputs = [
            (_word_of(struct, field), tuple(shape), tuple(Operand.packed_strides(shape)), dtype)
            for field, (shape, dtype) in outputs.items()
        ]
        self.ordinal = next(iter(given.values())).get_device()
        self.offsets = [
            (_word_of(struct, field), _word_of(struct, base), distance)
            for field, (base, distance) in (offsets or {}).items()
        ]
        self.workspace = _word_of(struct, "workspace") if hasattr(struct, "workspace") else 0
        self.function = getattr(bare, f"ks_plan_{family}")

        # A problem depends on which addresses there are and on their alignment, but on no more.
        words = self.words.from_buffer_copy(self.template)
        for word in [*self.inputs, *(word for word, *_ in self.outputs)]:
            words[word] = word << 40
        for word, base, distance in self.offsets:
            words[word] = words[base] + distance
        self.problem = Problem._made_by(getattr(lib, f"ks_{family}_problem"), words)
        self.problem.family = Family(family)

    def enqueue(self, plan: Any, addresses: list[int]) -> list[Tensor]:
        if torch._C._cuda_getDevice() != self.ordinal:
            with torch.cuda.device(self.ordinal):
                return self.enqueue(plan, addresses)
        words = self.words.from_buffer_copy(self.template)
        for word, address in zip(self.inputs, addresses):  # noqa: B905, as strict costs time
            words[word] = address
        for word, base, distance in self.offsets:
            words[word] = words[base] + distance
        results = []
        for word, shape, strides, dtype in self.outputs:
            results.append(result := _allocate(shape, strides, dtype))
            words[word] = result.data_ptr()
        if size := plan.choice.workspace_bytes:
            # Once freed, the allocator gives this only to work that is later on the same stream.
            workspace = _allocate((size,), (1,), torch.uint8)
            words[self.workspace], words[self.workspace + 1] = workspace.data_ptr(), size
        stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(self.ordinal))
        if status := self.function(plan._as_parameter_, words, stream):
            raise failure_of(status)
        return results


def _transposed(weight: Tensor | None) -> Layout | None:
    return None if weight is None else layout_of(weight.t())


def _gemm_args(
    a: Tensor,
    b: Layout | None,
    bias: Tensor | None,
    c: Tensor | None,
    activation: str,
    out_dtype: torch.dtype,
    **gating_and_scales: Layout | None,
) -> tuple[_abi.ks_gemm_args, dict[str, Output]]:
    recipe = _gemm_recipe.recipe(
        layout_of(a),
        b,
        c=layout_of(c),
        bias=layout_of(bias),
        out=None,
        out_dtype=out_dtype,
        activation=activation,
        tf32=a.dtype == torch.float32 and allows_tf32(),
        batch_invariant=False,
        fast_accumulate=False,
        **gating_and_scales,
    )
    args = _abi.ks_gemm_args.from_buffer_copy(recipe.args)
    args.alpha, args.beta = 1, c is not None
    return args, {"d": (recipe.shape, out_dtype)}


def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Launch:
    args, outputs = _gemm_args(a, layout_of(b), bias, c, activation, a.dtype)
    return Launch("gemm", args, {"a": a, "b": b, "bias": bias, "c": c}, outputs)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None,
) -> Launch:
    args, outputs = _gemm_args(
        x, _transposed(weight), bias, residual, activation, out_dtype or x.dtype
    )
    return Launch("gemm", args, {"a": x, "b": weight, "bias": bias, "c": residual}, outputs)


def gated_linear(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    gate_bias: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
) -> Launch:
    gating = {"up": _transposed(up), "up_bias": layout_of(up_bias)}
    args, outputs = _gemm_args(x, _transposed(gate), gate_bias, None, activation, x.dtype, **gating)
    inputs = {"a": x, "b": gate, "up": up, "bias": gate_bias, "up_bias": up_bias}
    return Launch("gemm", args, inputs, outputs)


def halved_linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Launch:
    gate, up = weight.chunk(2)
    gate_bias, up_bias = (None, None) if bias is None else bias.chunk(2)
    gating = {"up": _transposed(up), "up_bias": layout_of(up_bias)}
    args, outputs = _gemm_args(x, _transposed(gate), gate_bias, None, activation, x.dtype, **gating)
    offsets = {"up": ("b", up.data_ptr() - gate.data_ptr())}
    if gate_bias is not None and up_bias is not None:
        offsets["up_bias"] = "bias", up_bias.data_ptr() - gate_bias.data_ptr()
    return Launch("gemm", args, {"a": x, "b": weight, "bias": bias}, outputs, offsets)


def fp8_linear(
    x: Tensor,
    x_scale: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    up: Tensor | None,
    up_scale: Tensor | None,
    up_bias: Tensor | None,
    activation: str,
    out_dtype: torch.dtype,
) -> Launch:
    expect_for_input("x_scale", x_scale, x)
    expect_for_weight("weight_scale", weight_scale, weight)
    layouts = {"up": _transposed(up), "up_bias": layout_of(up_bias), "a_scale": layout_of(x_scale)}
    layouts |= {"b_scale": _transposed(weight_scale), "up_scale": _transposed(up_scale)}
    args, outputs = _gemm_args(
        x, _transposed(weight), bias, residual, activation, out_dtype, **layouts
    )
    # A ks_scales starts with its address.
    inputs = {"a": x, "a_scales": x_scale, "b": weight, "b_scales": weight_scale, "bias": bias}
    inputs |= {"c": residual, "up": up, "up_scales": up_scale, "up_bias": up_bias}
    return Launch("gemm", args, inputs, outputs)


def grouped_gemm(
    a: Tensor,
    b: Tensor,
    ends: Tensor,
    up: Tensor | None,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    up_scale: Tensor | None,
    activation: str,
    out_dtype: torch.dtype | None,
) -> Launch:
    expect_for_input("a_scale", a_scale, a)
    expect_for_groups("b_scale", b_scale, b)
    inputs = {"a": a, "b": b, "ends": ends, "up": up}
    inputs |= {"a_scales": a_scale, "b_scales": b_scale, "up_scales": up_scale}
    dtype = grouped_dtype(a, out_dtype)
    recipe = _grouped_gemm._recipe(*map(layout_of, inputs.values()), None, dtype, activation, False)
    args = _abi.ks_grouped_gemm_args.from_buffer_copy(recipe.args)
    return Launch("grouped_gemm", args, inputs, {"d": (recipe.shape, dtype)})


def _packed(output: Output | None, like: Tensor) -> Layout | None:
    if output is None:
        return None
    shape, dtype = output
    return shape, tuple(Operand.packed_strides(shape)), dtype, frameworks[Tensor].layout(like)[3]


def _one_per_row(x: Tensor) -> Output:
    return (*x.shape[:-1], 1), torch.float32


def _normalizing(
    outputs: dict[str, Output],
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    eps: float = 0,
    rms: bool = False,
    quantize_only: bool = False,
) -> Launch:
    if residual is not None:
        outputs["sum"] = x.shape, x.dtype
    recipe = _layernorm._recipe(
        layout_of(x),
        weight=layout_of(weight),
        bias=layout_of(bias),
        residual=layout_of(residual),
        out=_packed(outputs["y"], x),
        sum_out=_packed(outputs.get("sum"), x),
        mean=_packed(outputs.get("mean"), x),
        rstd=_packed(outputs.get("rstd"), x),
        out_scale=_packed(outputs.get("out_scale"), x),
        out_dtype=None,
        rms=rms,
        batch_invariant=False,
        quantize_only=quantize_only,
    )
    args = _abi.ks_layernorm_args.from_buffer_copy(recipe.args)
    args.epsilon = eps
    inputs = {"x": x, "scale": weight, "bias": bias, "residual": residual}
    return Launch("layernorm", args, inputs, outputs)


def norm(x: Tensor, *others: Any) -> Launch:
    return _normalizing({"y": (x.shape, x.dtype)}, x, *others)


def norm_with_statistics(x: Tensor, *others: Any) -> Launch:
    outputs = {"y": (x.shape, x.dtype), "mean": _one_per_row(x), "rstd": _one_per_row(x)}
    return _normalizing(outputs, x, *others)


def fp8_norm(x: Tensor, *others: Any) -> Launch:
    return _normalizing({"y": (x.shape, FP8), "out_scale": _one_per_row(x)}, x, *others)


def quantize(x: Tensor) -> Launch:
    return _normalizing({"y": (x.shape, FP8), "out_scale": _one_per_row(x)}, x, quantize_only=True)


def norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
    dresidual: Tensor | None,
    rms: bool,
    has_bias: bool,
) -> Launch:
    inputs = {"dy": dy, "x": x, "weight": weight, "mean": mean, "rstd": rstd}
    inputs["dresidual"] = dresidual
    outputs: dict[str, Output] = {"dx": (x.shape, x.dtype)}
    if weight is not None:
        outputs["dweight"] = weight.shape, weight.dtype
    if has_bias:
        outputs["dbias"] = outputs.get("dweight", (x.shape[-1:], x.dtype))
    made = [_packed(outputs.get(name), x) for name in _layernorm_backward.GRADIENTS]
    recipe = _layernorm_backward._recipe(*map(layout_of, inputs.values()), *made, rms)
    args = _abi.ks_layernorm_backward_args.from_buffer_copy(recipe.args)
    return Launch("layernorm_backward", args, inputs, outputs)
