"""Eager training of linear layers, in the ways that a training loop may use autograd."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_checks import WIDTH, assert_as_good, blocks, ours, three_ways

import kernelselect.torch as kt

BF16 = torch.bfloat16


def plain(model, x):
    return model(x).square().sum()


def with_a_gradient_penalty(model, x):
    (dx,) = torch.autograd.grad(plain(model, x), x, create_graph=True)
    return dx.square().sum()


def checkpointed(model, x):
    return checkpoint(plain, model, x, use_reentrant=False)


def offloaded(model, x):
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        return plain(model, x)


def saved_in_another_layout(model, x):
    def unpack(saved):
        return saved.mT.contiguous().mT if saved.dim() > 1 and saved.dtype == BF16 else saved

    loss = plain(model, x)  # the same layers, with the usual layouts
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        return loss + plain(model, x)


def partly_frozen(model, x):
    for parameter in list(model.parameters())[::3]:
        parameter.requires_grad_(False)
    return plain(model, x)


def with_odd_strides(model, x):
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = layer.weight.data.t().contiguous().t()
    return model[0].mlp(x.transpose(0, 1)).relu_().sum()


@pytest.mark.parametrize(
    "loss",
    [
        plain,
        with_a_gradient_penalty,
        checkpointed,
        offloaded,
        saved_in_another_layout,
        partly_frozen,
        with_odd_strides,
    ],
)
def test_gradients(loss, hopper):
    models, gradients = three_ways(blocks(hopper)), []
    x = torch.randn(4, 16, WIDTH, device=hopper, requires_grad=True)
    for model in models:
        with torch.autocast(hopper, BF16, enabled=model is not models[-1]):
            value = loss(model, x)
        wanted = [x, *(each for each in model.parameters() if each.requires_grad)]
        gradients.append(torch.autograd.grad(value, wanted, allow_unused=True))
    for found in zip(*gradients, strict=True):
        if any(each is not None for each in found):
            assert_as_good(*found)
    assert any("layout=tn" in problem and "out=f32" in problem for problem in ours())


def test_a_frozen_layer_does_not_keep_its_input(hopper):
    layer = kt.accelerate(nn.Linear(WIDTH, WIDTH, device=hopper).requires_grad_(False))
    with torch.autocast(hopper, BF16):
        y = layer(torch.randn(64, WIDTH, device=hopper, requires_grad=True))
    assert [each.shape for each in y.grad_fn.saved_tensors if each is not None] == [(WIDTH, WIDTH)]


def test_a_step_in_a_cuda_graph(hopper):
    fast, stock, wide = three_ways(blocks(hopper))
    x, graph = torch.randn(4, 16, WIDTH, device=hopper), torch.cuda.CUDAGraph()

    def gradients(model):
        with torch.autocast(hopper, BF16, enabled=model is not wide, cache_enabled=False):
            loss = plain(model, x)
        return torch.autograd.grad(loss, list(model.parameters()))

    gradients(fast)
    with torch.cuda.graph(graph):
        captured = gradients(fast)
    x.normal_()
    graph.replay()
    for found in zip(captured, gradients(stock), gradients(wide), strict=True):
        assert_as_good(*found)
