"""Accelerated models give what the stock ones do: eagerly, compiled, exported and in graphs."""

import pytest

torch = pytest.importorskip("torch")

from torch_checks import WIDTH, assert_as_good, blocks, error, language_model, ours, three_ways

import kernelselect.torch as kt

BF16 = torch.bfloat16


@torch.no_grad()
def test_compiled_llama_runs_fused_kernels(hopper):
    fast, stock, wide = three_ways(language_model("llama", hopper, BF16).model)
    tokens = torch.randint(256, (2, 24), device=hopper)
    assert_as_good(*(each(tokens)[0] for each in (torch.compile(fast), stock, wide)))
    for trait in "gated=yes", "adds=c", "norm=rms":
        assert any(trait in problem for problem in ours()), kt.decisions()


@torch.no_grad()
def test_llama_runs_fused_kernels(hopper):
    kt.accelerate(language_model("llama", hopper, BF16))(torch.randint(256, (2, 24), device=hopper))
    for trait in "gated=yes", "adds=c", "residual=sum":
        assert any(trait in problem for problem in ours()), kt.decisions()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_generate(family, device):
    fast, stock, _ = three_ways(language_model(family, device))
    tokens = torch.randint(3, 256, (2, 8), device=device)
    options = {"max_new_tokens": 4, "do_sample": False}
    assert torch.equal(fast.generate(tokens, **options), stock.generate(tokens, **options))


@pytest.mark.parametrize("compiled", [False, True])
def test_training_under_autocast(compiled, device):
    models = three_ways(blocks(device))
    x = torch.randn(4, 16, WIDTH, device=device)
    for model in models:
        is_compiled = compiled and model is models[0]
        run = torch.compile(model, fullgraph=True, backend="aot_eager") if is_compiled else model
        with torch.autocast(device, BF16, enabled=model is not models[-1]):
            loss = run(x).square().mean()
        loss.backward()
    for parameters in zip(*(model.parameters() for model in models), strict=True):
        assert_as_good(*(each.grad for each in parameters))


@pytest.mark.parametrize("fp8", [False, True])
@torch.no_grad()
def test_compile_with_dynamic_shapes(fp8, hopper):
    fast, stock, wide = three_ways(blocks(hopper, BF16).eval(), fp8=fp8)
    compiled = torch.compile(fast, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for tokens in 16, 24:
            x = torch.randn(tokens, WIDTH, device=hopper, dtype=BF16)
            if fp8:
                assert 0.005 < error(compiled(x), wide(x.float())) < 0.06
            else:
                assert_as_good(compiled(x), stock(x), wide(x.float()))
    for trait in "gated=yes", "adds=c", "norm=rms", *(["dtype=e4m3"] if fp8 else []):
        assert any(trait in problem for problem in ours()), kt.decisions()


@torch.no_grad()
def test_compiled_calls_that_differ_only_in_layout_or_options(hopper):
    def products(linear, x, weight):
        factors = (x, weight), (x.t(), weight), (x, weight.t()), (x[:16], weight), (x[::2], weight)
        return torch.cat([*(linear(*each) for each in factors), linear(x, weight, x[0])])

    given = torch.randn(2, WIDTH, WIDTH, device=hopper, dtype=BF16)
    stock, wide = (products(torch.nn.functional.linear, *each) for each in (given, given.float()))
    assert_as_good(torch.compile(products, fullgraph=True)(kt.linear, *given), stock, wide)
    assert len(ours()) == 6, kt.decisions()


@pytest.mark.parametrize("strict", [False, True])
@torch.no_grad()
def test_export(strict, device):
    fast, stock, wide = three_ways(blocks(device, BF16).eval())
    x = torch.randn(16, WIDTH, device=device, dtype=BF16)
    shapes = ({0: torch.export.Dim("tokens", min=2, max=4096)},)
    program = torch.export.export(fast, (x,), dynamic_shapes=shapes, strict=strict)
    assert ("kernelselect.linear" in str(program.graph)) == (device == "cuda")
    x = torch.cat([x, 2 * x])
    assert_as_good(program.module()(x), stock(x), wide(x.float()))


@torch.no_grad()
def test_a_graph_captures_our_kernels_even_if_they_are_cold(hopper):
    fast, stock, wide = three_ways(blocks(hopper, BF16).eval())
    kt.configure()
    x, graph = torch.randn(16, WIDTH, device=hopper, dtype=BF16), torch.cuda.CUDAGraph()
    fast(x)
    with torch.cuda.graph(graph):
        y = fast(x)
    assert all(each.is_ours for each in kt.decisions()), kt.decisions()
    x.normal_()
    graph.replay()
    assert_as_good(y, stock(x), wide(x.float()))


@torch.no_grad()
def test_the_graphs_that_torch_compile_makes(hopper):
    fast, stock, wide = three_ways(blocks(hopper, BF16).eval())
    kt.configure()
    compiled = torch.compile(fast, fullgraph=True, mode="reduce-overhead")
    for _ in range(3):  # a warm-up, the capture, and a replay
        x = torch.randn(16, WIDTH, device=hopper, dtype=BF16)
        assert_as_good(compiled(x), stock(x), wide(x.float()))
    assert {(each.is_ours, each.calls % 2) for each in kt.decisions()} == {(True, 0)}


@pytest.mark.parametrize("family", ["llama", "gpt2", "phi3"])
def test_fp8(family, hopper):
    fast, _, wide = three_ways(language_model(family, hopper, BF16), fp8=True)
    tokens = torch.randint(256, (2, 24), device=hopper)
    with torch.no_grad():
        assert 0.01 < error(fast(tokens).logits, wide(tokens).logits) < 0.1
    assert all("dtype=e4m3" in problem for problem in ours("gemm"))
    assert family == "gpt2" or any("gated=yes" in problem for problem in ours())
    with pytest.raises(RuntimeError, match="has no gradient"):
        fast(tokens).logits.sum().backward()
