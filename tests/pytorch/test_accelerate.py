"""What accelerate() changes and leaves, and that the model still behaves as a model."""

import copy
import inspect
import io
import os
import pickle
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch_checks import (
    WIDTH,
    GatedBlock,
    GeluBlock,
    blocks,
    error,
    language_model,
    with_random_vectors,
)

import kernelselect.torch as kt
from kernelselect.torch import _calls


def pair(device="cpu", **options):
    stock = blocks(device).eval()
    return kt.accelerate(copy.deepcopy(stock), **options), stock


def assert_same(fast, stock):
    like = next(stock.parameters())
    x = torch.randn(8, WIDTH).to(like)
    with torch.no_grad():
        assert error(fast(x), stock(x)) < (1e-5 if like.element_size() > 2 else 0.01)


def test_importing_the_package_leaves_pytorch_alone():
    code = "import kernelselect, sys; sys.exit('torch' in sys.modules)"
    path = {"PYTHONPATH": ":".join(sys.path)}
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | path)


def test_report_and_undo():
    model = blocks()
    model.append(nn.LayerNorm((4, WIDTH)))
    classes, text = [type(each) for each in model.modules()], repr(model)
    members = [set(vars(each)) for each in model.modules()]
    assert kt.accelerate(model, skip="2.mlp.0") is model
    report = kt.report(model)
    assert report.changed["1"] == "fused gating, residual"
    assert report.changed["0.mlp"] == "fused activation"
    assert report.left["2.mlp.0"] == "it was skipped"
    assert report.left["3"] == "it normalizes over more than one axis"
    assert "1.gate_up" in str(report)
    assert repr(model) == text
    assert inspect.signature(model[0].forward) == inspect.signature(blocks()[0].forward)

    assert kt.undo(kt.accelerate(model, fp8=True)) is model
    assert [type(each) for each in model.modules()] == classes
    assert [set(vars(each)) for each in model.modules()] == members
    assert not [*model.buffers()] and not kt.report(model).changed


def test_bad_arguments():
    with pytest.raises(ValueError, match="no module of the model has such a name"):
        kt.accelerate(blocks(), skip=["lm_head"])
    with pytest.raises(TypeError, match=r"expected a torch\.nn\.Module"):
        kt.accelerate(F.linear)
    with pytest.raises(ValueError, match="accelerate"):
        kt.prepare(blocks(), 1)
    for tokens in range(4), range(1, 10**12), []:
        with pytest.raises(ValueError, match="token counts"):
            kt.prepare(pair()[0], tokens)
    with pytest.raises(RuntimeError, match="nothing to tune"):
        kt.tune("unwritten.json")


@pytest.mark.parametrize("fp8", [False, True])
def test_state_dicts_and_tied_weights(fp8):
    model = language_model("gpt2")
    before, parameters = model.state_dict(), [*model.parameters()]
    kt.accelerate(model, fp8)
    assert list(model.state_dict()) == list(before)
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    model.load_state_dict(language_model("gpt2").state_dict())
    assert model.to(torch.bfloat16).lm_head.weight is model.transformer.wte.weight


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("fp8", [False, True])
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, saved_and_loaded, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_is_accelerated_and_independent(duplicate, fp8):
    fast, stock = pair(fp8=fp8)
    assert_same(fast, stock)
    twin = duplicate(fast)
    for parameter in fast.parameters():
        parameter.data.zero_()
    assert kt.report(twin) == kt.report(fast)
    assert_same(twin, stock)


def test_moving_and_casting(device):
    fast, stock = pair()
    for dtype in torch.float64, torch.float16:
        assert_same(fast.to(device, dtype), stock.to(device, dtype))


def doubled_output(_module, _inputs, output):
    return 2 * output


CHANGES = {
    "hook": lambda m: m[1].gate_up.register_forward_hook(doubled_output),
    "hook on an activation": lambda m: m[0].mlp[1].register_forward_hook(doubled_output),
    "pre-hook": lambda m: m[0].norm.register_forward_pre_hook(lambda _, x: x[0].flip(-1)),
    "another layer": lambda m: m[0].mlp.__setitem__(1, nn.Tanh()),
    "a further layer": lambda m: m[0].mlp.append(nn.Tanh()),
    "attribute": lambda m: setattr(m[0].norm, "eps", 0.5),
    "dropout": lambda m: setattr(m[0].mlp[3].train(), "p", 1.0),
    "replaced forward": lambda m: setattr(m[1].down, "forward", lambda x: x[:, :WIDTH]),
    "new weight": lambda m: setattr(m[1].down, "weight", nn.Parameter(torch.eye(WIDTH, 2 * WIDTH))),
    "new bias": lambda m: setattr(m[1].down, "bias", nn.Parameter(torch.ones(WIDTH))),
    "pruning": lambda m: prune.l1_unstructured(m[1].down, "weight", 0.5),
    "parametrization": lambda m: parametrize.register_parametrization(
        m[1].down, "weight", nn.ReLU()
    ),
}


@pytest.mark.parametrize("is_before", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_model_takes_effect(change, is_before):
    fast, stock = pair()
    assert_same(fast, stock)
    if is_before:
        kt.undo(fast)
    for model in fast, stock:
        CHANGES[change](model)
    assert_same(kt.accelerate(fast) if is_before else fast, stock)


@pytest.fixture
def only_pytorch(monkeypatch):
    """Tensors on the CPU pose as a GPU's, and a call fails if it takes the long way."""

    def unwanted(*_):
        pytest.fail("the call did not go straight to PyTorch")

    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True), raising=False)
    monkeypatch.setattr(_calls, "can_launch", unwanted)


@pytest.mark.parametrize("is_training", [False, True])
def test_small_layers_train_exactly_as_in_pytorch(is_training, only_pytorch, monkeypatch):
    monkeypatch.setattr(_calls, "LEAST_CAST_PRODUCT", 0)  # which holds only under autocast
    x = torch.randn(8, WIDTH, requires_grad=True)
    assert torch.equal(*(model.train(is_training)(x) for model in pair()))


@torch.no_grad()
def test_autocast_of_float32_weights_goes_straight_to_pytorch(only_pytorch):
    x, models = torch.randn(8, WIDTH), pair()
    torch.set_autocast_enabled("cuda", True)  # torch.autocast() would refuse without a GPU
    try:
        assert torch.equal(*(model(x) for model in models))
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("fp8", [False, True])
def test_layers_keep_the_names_of_their_arguments(fp8):
    stock, x = language_model("gpt2").transformer.h[0], torch.randn(8, WIDTH)
    for layer in nn.Linear(WIDTH, 8), nn.RMSNorm(WIDTH), stock.ln_1, stock.mlp.c_fc, stock.mlp.act:
        (name,) = inspect.signature(layer.forward).parameters
        assert error(kt.accelerate(copy.deepcopy(layer), fp8)(**{name: x}), layer(x)) < 1e-5


def test_a_global_hook_sees_every_module():
    fast, _ = pair()
    seen = set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.add(module)):
        fast(torch.randn(2, WIDTH))
    assert seen == set(fast.modules())


def test_undo_refuses_to_take_another_tools_class_away():
    fast, _ = pair()
    parametrizations.weight_norm(fast[1].down)
    with pytest.raises(RuntimeError, match=r"1\.down has since become"):
        kt.undo(fast)
    parametrize.remove_parametrizations(fast[1].down, "weight")
    assert not kt.report(kt.undo(fast)).changed


SEEN = []


class Recording(GatedBlock):
    def forward(self, x):
        SEEN.append(x)
        return x + self.down(self.gate_up(x).chunk(2, -1)[0])


class Branching(GatedBlock):
    def forward(self, x, mask=None):
        y = x + self.down(self.gate_up(x).chunk(2, -1)[0])
        return y if mask is None else y * mask


class BranchingOnInput(GatedBlock):
    def forward(self, x):
        y = x + self.down(self.gate_up(x).chunk(2, -1)[0])
        return y if x.requires_grad else -y


class BranchingOnChild(GatedBlock):
    def forward(self, x):
        y = x + self.down(self.gate_up(x).chunk(2, -1)[0])
        return y if self.down else -y


class Noisy(GatedBlock):
    def forward(self, x):
        return torch.randn(1) * (x + self.down(self.gate_up(x).chunk(2, -1)[0]))


class NoisyNumber(GatedBlock):
    def forward(self, x):
        factor = torch.empty(1).uniform_().item()
        return factor * (x + self.down(self.gate_up(x).chunk(2, -1)[0]))


class Registered(GatedBlock):
    def __init_subclass__(cls):
        SEEN.append(cls)


class WithOurName(GatedBlock):
    def _program(self, x):
        return self.down(self.gate_up(x).chunk(2, -1)[0])

    def forward(self, x):
        return x + self._program(x)


class PickledByName(GatedBlock):
    def __reduce__(self):
        return PickledByName, ()


class InPlace(GatedBlock):
    def forward(self, x):
        x += self.down(self.gate_up(x).chunk(2, -1)[0])
        return x


class Peeking(GatedBlock):
    def forward(self, x, **options):
        return options.get("scale", 1) * (x + self.down(self.gate_up(x).chunk(2, -1)[0]))


class Scaled(nn.Linear):
    def __init__(self):
        super().__init__(WIDTH, WIDTH)

    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Recording, "SEEN"),
        (Branching, "branch"),
        (BranchingOnInput, "branch"),
        (BranchingOnChild, "branch"),
        (Noisy, "randn"),
        (NoisyNumber, "item"),
        (Registered, "derived from it"),
        (WithOurName, "_program"),
        (PickledByName, "pickled"),
        (InPlace, "side effects"),
        (Peeking, "options"),
        (Scaled, "of its own"),
    ],
)
def test_what_we_might_not_reproduce_is_left(kind, reason):
    assert reason in kt.report(kt.accelerate(kind())).left[""]
    assert not SEEN


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("patched", [nn.Linear, GatedBlock])
def test_a_patch_to_a_class_takes_effect(patched, is_training, monkeypatch):
    fast, stock = (each.train(is_training) for each in pair())
    original = patched.forward
    monkeypatch.setattr(patched, "forward", lambda self, x: 2 * original(self, x))
    x = torch.randn(8, WIDTH)
    assert error(kt.accelerate(fast)(x), stock(x)) < 1e-5


def test_a_block_trains_with_the_code_that_its_class_has_now(monkeypatch):
    fast, stock = (each.train() for each in pair())
    monkeypatch.setattr(GatedBlock, "forward", lambda self, x: self.norm(x))
    x = torch.randn(8, WIDTH)
    assert error(fast(x), stock(x)) < 1e-5


class OverPixels(GeluBlock):
    def forward(self, image):
        x = image.flatten(2).transpose(1, 2)
        x = x + x.flip(1)
        x = x + self.mlp(self.norm(x))
        return x.transpose(1, 2).view(image.shape[0], -1)


@torch.no_grad()
def test_fused_sums_keep_the_layout_of_their_first_term(device):
    stock = OverPixels().to(device).eval()
    fast = kt.accelerate(copy.deepcopy(stock))
    assert "residual" in kt.report(fast).changed[""]
    image = torch.randn(2, WIDTH, 4, 4, device=device)
    assert error(fast(image), stock(image)) < 1e-5


class AddAndNorm(nn.Module):
    def __init__(self, has_weights=True):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, elementwise_affine=has_weights)

    def forward(self, x):
        return self.norm(x + x.relu())


def test_a_block_without_weights_can_be_prepared():
    fast = kt.accelerate(AddAndNorm(has_weights=False).eval())
    kt.prepare(fast, 8)
    assert kt.report(fast).changed[""] == "fused residual"


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_fused_sum_of_nested_tensors():
    stock, x = AddAndNorm().eval(), torch.randn(8, WIDTH)
    nested = torch.nested.nested_tensor([x[:3], x])
    assert error(kt.accelerate(copy.deepcopy(stock))(nested).unbind()[1], stock(x)) < 1e-5


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("norm", [kt.layer_norm, kt.rms_norm])
def test_a_traced_norm_takes_any_number_of_axes(norm):
    x = torch.randn(2, 8, WIDTH)
    assert error(torch.jit.trace(lambda rows: norm(rows), x[0])(x), norm(x)) < 1e-5


@torch.no_grad()
def test_a_lazily_negated_input(device):
    stock = nn.Linear(1, WIDTH, device=device)
    x = torch.view_as_complex(torch.randn(8, 1, 2, device=device)).conj().imag
    for given in x, torch._neg_view(x.contiguous()):
        assert error(kt.accelerate(copy.deepcopy(stock))(given), stock(given)) < 1e-5


class Switched(GatedBlock):
    negates = False

    def forward(self, x):
        y = x + self.down(self.gate_up(x).chunk(2, -1)[0])
        return (-y if self.negates else y) * 2


def test_a_branch_on_an_attribute_is_followed():
    stock = Switched().eval()
    fast = kt.accelerate(copy.deepcopy(stock))
    assert kt.report(fast).changed[""] == "fused residual"
    for negates in False, True, False:
        fast.negates = stock.negates = negates
        assert_same(fast, stock)


def spelled_out(formula):
    def init(self):
        nn.Module.__init__(self)
        self.weight, self.eps = nn.Parameter(torch.ones(WIDTH)), 0.1

    return with_random_vectors(type("Norm", (nn.Module,), {"__init__": init, "forward": formula})())


@pytest.mark.parametrize(
    ("is_rms", "formula"),
    [
        (True, lambda s, x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + s.eps) * s.weight),
        (True, lambda s, x: (s.weight + 1) * ((s.eps + (x * x).mean(-1, True)).rsqrt() * x)),
        (True, lambda s, x: (x * (x.float().square().mean(-1, True) + s.eps).rsqrt()).type_as(x)),
        (True, lambda s, x: x * torch.pow(x.pow(2).mean(-1, True) + s.eps, -0.5)),
        (False, lambda s, x: x * torch.pow(x.pow(2).mean(-1, True) + s.eps, 0.5)),
        (False, lambda s, x: x * (x.float().square().mean(-1, True) + s.eps).rsqrt()),
        (False, lambda s, x: x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + s.eps) * s.weight),
        (False, lambda s, x: x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + s.eps) * s.weight),
        (False, lambda s, x: x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) + s.eps) * s.weight),
        (False, lambda s, x: x * (torch.rsqrt(x.pow(2).mean(-1, True)) + s.eps) * s.weight),
        (False, lambda s, x: x * torch.rsqrt(x.pow(2).mean(-1, True) + s.eps) * (2 + s.weight)),
    ],
)
def test_rms_norm_is_known_by_its_formula(is_rms, formula, device):
    stock = spelled_out(formula).to(device)
    fast = kt.accelerate(copy.deepcopy(stock))
    assert kt.report(fast).changed == ({"": "RMSNorm"} if is_rms else {})
    assert_same(fast, stock)
    x = torch.randn(8, WIDTH, device=device, dtype=torch.bfloat16)
    assert fast(x).dtype == stock(x).dtype
    fast.eps = stock.eps = 3.0
    assert_same(fast, stock)


class Logged(torch.Tensor):
    functions = ()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.functions += (function,)
        return super().__torch_function__(function, types, args, kwargs)


def test_what_we_cannot_serve_runs_on_pytorch(device):
    fast, stock = pair(device)
    x = torch.randn(8, WIDTH, device=device)
    assert error(fast(x.as_subclass(Logged)), stock(x)) < 1e-5
    assert F.linear in Logged.functions
    assert error(torch.vmap(fast)(x), stock(x)) < 1e-5
    tangents = [torch.func.jvp(model, (x,), (x.flip(0),))[1] for model in (fast, stock)]
    assert error(*tangents) < 1e-5
    assert error(torch.fx.symbolic_trace(fast)(x), stock(x)) < 1e-5
    assert fast(x[:0]).shape == (0, WIDTH)
    unaligned = torch.randn(8 * WIDTH + 1, device=device)[1:].view(8, WIDTH)
    assert error(fast(unaligned), stock(unaligned)) < 1e-5


def test_fp8_copies_follow_the_weights(hopper):
    fast, _ = pair(fp8=True)
    stock = blocks(hopper, torch.bfloat16).eval()
    x = torch.randn(8, WIDTH, device=hopper, dtype=torch.bfloat16)
    fast.to(hopper, torch.bfloat16).load_state_dict(stock.state_dict())
    with torch.inference_mode():
        assert 0.005 < error(fast(x), stock(x)) < 0.06
        for model in fast, stock:
            model[1].down.weight.mul_(8)
        assert 0.005 < error(fast(x), stock(x)) < 0.1
