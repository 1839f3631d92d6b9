"""Training under torch.compile, where a layer's weight gradient is written in float32."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch_checks import WIDTH, assert_as_good, error, language_model, three_ways

import kernelselect.torch as kt
from kernelselect.torch import _compiled_training

BF16 = torch.bfloat16
trained_linear = torch.ops.kernelselect.trained_linear


@pytest.fixture
def operands(device, monkeypatch):
    if device == "cpu":  # where torch.mm() has no out_dtype
        monkeypatch.setattr(
            _compiled_training, "_float32_product", lambda a, b: a.float() @ b.float()
        )
    shapes = (3, 16, WIDTH), (64, WIDTH), (64,)
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def ours(x, weight, bias):
    return trained_linear(x.to(BF16), weight, bias).relu_()


def stock(x, weight, bias):
    return F.linear(x.to(BF16), weight.to(BF16), bias.to(BF16)).relu_()


def gradients(function, given, **options):
    return torch.autograd.grad(function(*given).float().square().sum(), given, **options)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradients_for_any_count_of_tokens(is_transposed, operands):
    _, weight, bias = operands
    if is_transposed:
        weight = weight.detach().t().contiguous().t().requires_grad_()
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in 16, 7:
            x = torch.randn(3, length, WIDTH, device=weight.device, requires_grad=True)
            found = [gradients(each, (x, weight, bias)) for each in (compiled, stock)]
            assert all(error(*pair) < 0.004 for pair in zip(*found, strict=True))
            assert found[0][1].stride() == weight.stride()


def test_second_derivatives(operands):
    def of_a_penalty(function):
        dx = gradients(function, operands, create_graph=True)[0]
        return torch.autograd.grad(dx.square().sum(), operands)

    for pair in zip(of_a_penalty(ours), of_a_penalty(stock), strict=True):
        assert error(*pair) < 0.01


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_compiled_model(is_checkpointed, hopper):
    model = language_model("gpt2", hopper).train()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    if is_checkpointed:
        model.gradient_checkpointing_enable()
    models, tokens = three_ways(model), torch.randint(256, (2, 24), device=hopper)
    for each in models:
        run = torch.compile(each, backend="aot_eager") if each is models[0] else each
        with torch.autocast(hopper, BF16, enabled=each is not models[-1]):
            loss = run(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
    assert_as_good(*(torch.cat([p.grad.flatten() for p in each.parameters()]) for each in models))
    found = [each.transformer.h[0].mlp.c_fc.weight.grad for each in models[:2]]
    assert [torch.equal(each, each.to(BF16).float()) for each in found] == [False, True]
    assert not kt.decisions()
