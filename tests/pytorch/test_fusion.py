"""The pass over torch.compile's graphs. CPU tensors pose as a Hopper GPU's, so that the graphs hold
our operators, which then run on PyTorch's."""

import copy
from collections import Counter

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch_checks import WIDTH, blocks, error, language_model

import kernelselect.torch as kt
from kernelselect.torch import _compiler_pass, _modes
from kernelselect.torch._nodes import kind_of


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    monkeypatch.setattr(_modes, "_is_gpu", lambda _: True)
    monkeypatch.setattr(_modes, "capability_of", lambda _: (9, 0))
    torch.backends.cuda.matmul.allow_tf32 = True  # or float32 would stay with PyTorch


def after_the_pass(function, *arguments, tolerance=1e-5, dynamic=False):
    """Counts the operations of each kind, having checked that the pass kept the result."""
    kinds = Counter()

    def backend(module, inputs):
        def run(*given):
            return module(*(each.clone() if torch.is_tensor(each) else each for each in given))[0]

        def both_ways(*given):
            before = run(*given)
            _compiler_pass.rewrite(module.graph)
            module.graph.lint()
            module.recompile()
            kinds.update(map(kind_of, module.graph.nodes))
            assert error(run(*given), before) < tolerance
            return module(*given)

        return both_ways

    with torch.no_grad():
        torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)(*arguments)
    return kinds


@pytest.mark.parametrize("dynamic", [False, True])
def test_blocks_become_products_and_norms(dynamic):
    kinds = after_the_pass(kt.accelerate(blocks().eval()), torch.randn(8, WIDTH), dynamic=dynamic)
    assert (kinds["linear"], kinds["halved_linear"]) == (5, 1)
    assert (kinds["norm"], kinds["layer_norm"]) == (3, 0)
    assert not any(kinds[each] for each in ("add", "mul", "gelu", "silu", "dropout"))


@pytest.mark.parametrize(
    ("family", "fp8", "expected"),
    [
        ("llama", False, {"gated_linear": 2, "linear": 11, "norm": 3, "silu": 0}),
        ("llama", True, {"fp8_linear": 13, "fp8_norm": 3, "quantize": 6, "silu": 0}),
        ("phi3", True, {"fp8_linear": 9, "fp8_norm": 3, "silu": 0}),
        ("gpt2", False, {"linear": 9, "norm": 3, "gelu": 0}),
    ],
)
def test_transformers(family, fp8, expected):
    model = kt.accelerate(language_model(family), fp8)
    tokens = torch.randint(256, (2, 8))
    kinds = after_the_pass(lambda t: model(t, use_cache=False).logits, tokens)
    assert {kind: kinds[kind] for kind in expected} == expected


def test_compiled_training_without_autocast_is_left_to_pytorch():
    graphs = []
    model = torch.compile(kt.accelerate(blocks()), backend=lambda g, _: graphs.append(g) or g)
    model(torch.randn(8, WIDTH))
    with torch.no_grad():
        model(torch.randn(8, WIDTH))
    assert ["kernelselect" in each.code for each in graphs] == [False, True]


@torch.no_grad()
def test_exact_float32_is_left_to_pytorch():
    graphs = []
    model = torch.compile(kt.accelerate(blocks()), backend=lambda g, _: graphs.append(g) or g)
    for allows_tf32 in False, True:
        torch.backends.cuda.matmul.allow_tf32 = allows_tf32
        model(torch.randn(8, WIDTH))
    assert ["kernelselect" in each.code for each in graphs] == [False, True]


@torch.no_grad()
def test_only_the_layers_under_a_transform_are_left_to_pytorch():
    layer, graphs = kt.accelerate(torch.nn.Linear(WIDTH, WIDTH)), []

    def function(x):
        return layer(torch.vmap(layer)(layer(x)))

    compiled = torch.compile(function, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    x = torch.randn(8, WIDTH)
    assert error(compiled(x), function(x)) < 1e-5
    assert graphs[0].code.count("kernelselect.linear") == 2


def used_twice(x, w, r):
    y = kt.linear(x, w)
    return F.relu(y) * y.sum()


def input_overwritten(x, w, r):
    y = kt.linear(x, w)
    x.zero_()
    return y + r


def scaled_residual(x, w, r):
    return torch.add(kt.linear(x, w), r, alpha=2)


def residual_after_activation(x, w, r):
    return F.silu(kt.linear(x, w)) + r


def gate_in_second_half(x, w, r):
    up, gate = kt.linear(x, w).chunk(2, -1)
    return F.silu(gate) * up


def halves_of_rows(x, w, r):
    gate, up = kt.linear(x, w).chunk(2, 0)
    return F.silu(gate) * up


def gates_of_other_inputs(x, w, r):
    return F.silu(kt.linear(x, w)) * kt.linear(r, w)


def quantized_before_and_after_a_change(x, w, r):
    first = kt.fp8_linear(*kt.quantize(x), *kt.quantize(w))
    x.mul_(r)
    return torch.cat([first, kt.fp8_linear(*kt.quantize(x), *kt.quantize(w))])


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (used_twice, "relu"),
        (input_overwritten, "add"),
        (scaled_residual, "add"),
        (residual_after_activation, "add"),
        (gate_in_second_half, "mul"),
        (halves_of_rows, "mul"),
        (gates_of_other_inputs, "mul"),
        (quantized_before_and_after_a_change, "quantize"),
    ],
)
def test_what_only_looks_fusable_is_kept(function, kept):
    assert after_the_pass(function, *(torch.randn(16, 16) for _ in range(3)))[kept]


def test_a_sum_goes_into_the_norm_after_it():
    def function(x, r, w):
        total = x + r
        return kt.linear(F.layer_norm(total, (16,)), w) * total

    kinds = after_the_pass(function, *(torch.randn(16, 16) for _ in range(3)))
    assert (kinds["norm"], kinds["add"]) == (1, 0)


@torch.no_grad()
def test_inductor_runs_the_pass_and_calls_our_operators_directly():
    stock, x = blocks(), torch.randn(8, WIDTH)
    compiled = torch.compile(kt.accelerate(copy.deepcopy(stock)), fullgraph=True)
    with torch._inductor.config.patch(force_disable_caches=True):
        y, (code,) = run_and_get_code(compiled, x)
    assert error(y, stock(x)) < 1e-5
    assert "kernelselect.halved_linear.default.direct_call(" in code
