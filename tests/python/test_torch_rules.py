"""What PyTorch expects of an operation that it cannot see. Tensors on the CPU pose as a GPU's, and
nothing is launched."""

import dataclasses
import types
import warnings

import pytest

import kernelselect as ks
from kernelselect import _frameworks, _launch
from kernelselect._library import bare

torch = pytest.importorskip("torch")


class Wrapper(torch.Tensor):
    """Like DTensor or the result of a collective, it has no memory of its own."""

    @staticmethod
    def __new__(cls, inner):
        return cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    on_gpu = dataclasses.replace(
        _frameworks.frameworks[torch.Tensor],
        layout=lambda x: (x.shape, x.stride(), x.dtype, 0),
        current_stream=lambda ordinal: 0,
    )
    for kind in torch.Tensor, Wrapper:
        monkeypatch.setitem(_frameworks.frameworks, kind, on_gpu)
    monkeypatch.setattr(_frameworks._GradientWarning, "was_given", False)
    context = types.SimpleNamespace(_as_parameter_=None)
    monkeypatch.setattr(_launch, "context_for", lambda *_: context)
    for function in "ks_gemm", "ks_gemm_workspace", "ks_layernorm":
        monkeypatch.setattr(bare, function, lambda *_: 0)


def freed(like, offset=0):
    """As FSDP leaves a parameter."""
    tensor = torch.empty(offset + like.numel())[offset:].view(like.shape)
    tensor.untyped_storage().resize_(0)
    return tensor


def arrays_of(call):
    matrices, vectors = {
        ks.gemm: ("a b c out", "bias"),
        ks.layernorm: ("x residual sum_out out", "weight bias mean rstd"),
    }[call]
    arrays = {name: torch.ones(8, 8) for name in matrices.split()}
    return arrays | {name: torch.ones(8) for name in vectors.split()}


@pytest.mark.parametrize("call", [ks.gemm, ks.layernorm])
@pytest.mark.parametrize("spoil", [Wrapper, freed, lambda like: freed(like, offset=4096)])
def test_no_array_without_memory_is_taken_for_one_that_was_not_given(call, spoil):
    arrays = arrays_of(call)
    call(**arrays)
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="memory of its own"):
            call(**arrays | {name: spoil(array)})


@pytest.mark.parametrize("call", [ks.gemm, ks.layernorm])
def test_outputs_and_nothing_else_get_a_new_version(call):
    arrays = arrays_of(call)
    call(**arrays)
    changed = {name for name, array in arrays.items() if array._version}
    assert changed == {"out", "sum_out", "mean", "rstd"} & set(arrays)
    with torch.inference_mode():
        call(**arrays_of(call))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused_and_other_modes_are_not():
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    def square(x):
        return ks.gemm(x, x)

    x = torch.ones(8, 8)
    for trace in make_fx(square), make_fx(square, pre_dispatch=True):
        with pytest.raises(RuntimeError, match="is tracing"):
            trace(x)
    with pytest.raises(RuntimeError, match="is tracing"):
        torch.jit.trace(square, x)
    with FlopCounterMode(display=False), torch.device("cpu"):
        assert square(x).shape == (8, 8)

    operator = torch.library.custom_op(
        "tests::square", square, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    assert "tests.square" in make_fx(operator)(x).code


def test_a_dropped_gradient_is_warned_of_once():
    x, weight = torch.ones(8, 8), torch.ones(8, requires_grad=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with torch.no_grad():
            ks.layernorm(x, weight)
        ks.gemm(x, x)
        assert not caught
        ks.layernorm(x, weight)
        ks.gemm(x, x, bias=weight)
    assert [each.filename for each in caught] == [__file__]
    assert "kernelselect.torch" in str(caught[0].message)


def test_a_dropped_tangent_is_warned_of():
    forward_ad, x = torch.autograd.forward_ad, torch.ones(8, 8)
    with forward_ad.dual_level(), pytest.warns(UserWarning, match="no gradient flows"):
        ks.layernorm(forward_ad.make_dual(x, x))
