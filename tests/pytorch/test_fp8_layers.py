"""When an FP8 layer uses its quantized copy, and that the copy follows the weight. Tensors on the
CPU pose as a Hopper GPU's, so that layers use their copies, in PyTorch's own operations."""

import copy

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrize, prune
from torch_checks import WIDTH, error

import kernelselect.torch as kt
from kernelselect.torch import _modes


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True), raising=False)
    monkeypatch.setattr(_modes, "_is_gpu", lambda _: True)
    monkeypatch.setattr(_modes, "capability_of", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))  # no _scaled_mm
    with torch.no_grad():
        yield


@pytest.fixture
def layer():
    return kt.accelerate(nn.Linear(WIDTH, WIDTH, bias=False), fp8=True)


def assert_in_fp8(got, right):
    assert 0.005 < error(got, right) < 0.06


def assert_follows(layer):
    x = torch.randn(8, WIDTH)
    assert_in_fp8(layer(x), F.linear(x, layer.weight))


def test_another_weight_at_a_freed_address(layer):
    memory, x = torch.empty(WIDTH, WIDTH), torch.randn(8, WIDTH)
    for _ in range(2):
        weight = torch.from_numpy(memory.normal_().numpy())
        assert_in_fp8(torch.func.functional_call(layer, {"weight": weight}, x), F.linear(x, weight))
        del weight


def test_repeated_pruning(layer):
    for _ in range(8):
        prune.l1_unstructured(layer, "weight", 0.2)
        assert_follows(layer)


def test_a_parametrization(layer):
    parametrize.register_parametrization(layer, "weight", nn.Tanh())
    for _ in range(8):
        layer.parametrizations.weight.original.normal_()
        assert_follows(layer)


@pytest.mark.parametrize("view", [torch.t, lambda weight: weight[:16]])
def test_a_view_of_the_old_weight(view, layer):
    layer.weight = nn.Parameter(view(layer.weight))
    assert_follows(layer)


def test_an_unchanged_weight_is_quantized_once(layer):
    versions = [each._version for each in layer.buffers()]
    assert_follows(layer)
    assert [each._version for each in layer.buffers()] == versions


def test_accelerating_again_refills_the_copies_that_a_graph_has_captured(layer):
    copies = [*layer.buffers()]
    layer.weight.data.normal_()
    kt.accelerate(layer, fp8=True)
    assert all(old is new for old, new in zip(copies, layer.buffers(), strict=True))
    assert list(layer.state_dict()) == ["weight"]
    assert_follows(layer)


def test_undoing_a_layer_that_was_made_from_our_class(layer):
    assert type(kt.undo(type(layer)(WIDTH, WIDTH))) is nn.Linear


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, shift):
        return self.linear(x) + shift


def test_a_number_in_place_of_a_residual():
    model, x = Shifted().eval(), torch.randn(8, WIDTH)
    right = model(x, 0.5)
    assert kt.report(kt.accelerate(model, fp8=True)).changed[""] == "fused residual"
    assert_in_fp8(model(x, 0.5), right)


@pytest.fixture(params=["alone", "fused"])
def stock(request):
    linear = nn.Linear(WIDTH, WIDTH)
    return linear if request.param == "alone" else nn.Sequential(linear, nn.ReLU()).eval()


def nested(x, layout=None):
    return torch.nested.nested_tensor([x[:3], x[3:]], layout=layout)


class Subclass(torch.Tensor):
    pass


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested", "ignore:Sparse CSR tensor support")
@pytest.mark.parametrize(
    "convert",
    [
        nested,
        lambda x: nested(x, torch.jagged),
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        lambda x: x.as_subclass(Subclass),
    ],
    ids=["nested", "jagged", "coo", "csr", "subclass"],
)
def test_pytorch_serves_other_tensors_with_the_unquantized_weight(convert, stock):
    fast, x = kt.accelerate(copy.deepcopy(stock), fp8=True), torch.randn(8, WIDTH)
    assert_in_fp8(fast(x), stock(x))
    for got in fast(convert(x)), fast(input=convert(x)):
        assert error(torch.vstack(got.unbind()), stock(x)) < 1e-5


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.complex64, torch.float8_e4m3fn])
def test_an_input_whose_type_cannot_hold_the_result_is_refused(dtype, stock):
    with pytest.raises(TypeError, match=f"to quantize, not {dtype}"):
        kt.accelerate(stock, fp8=True)(torch.ones(8, WIDTH, dtype=dtype))
