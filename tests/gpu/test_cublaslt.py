"""cuBLASLt as a kernel of the GEMM family, against fp64."""

import itertools

import pytest

import kernelselect as ks

torch = pytest.importorskip("torch")
ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
}
GUARD = 768.0


@pytest.fixture(scope="module")
def context(gpu):
    try:
        return ks.Context(cublaslt=True)
    except ks.UnavailableError as reason:
        pytest.skip(str(reason))


def matrix(*shape, dtype=torch.bfloat16, transposed=False, padding=0, offset=0):
    """Random elements in a larger buffer, whose other elements are GUARD."""
    *batch, rows, cols = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
    whole = torch.full((*batch, rows + 1, offset + cols + padding), GUARD, device="cuda")
    view = whole.to(dtype)[..., :rows, offset : offset + cols].normal_()
    return view.mT if transposed else view


def check(context, a, b, *, rank=0, workspace_mib=32, tf32=False, activation=None, **arrays):
    """Launches through a plan that names cuBLASLt, and gives whether our kernel had to step in."""
    options = {"tf32": tf32, "activation": activation, **arrays}
    config = f"kernel=cublaslt,lt_rank={rank},lt_workspace_mib={workspace_mib}"
    problem = ks.gemm_problem(a, b, **options)
    plan = ks.Plan(context, problem, ks.Config("gemm", config))
    alpha = a.shape[-1] ** -0.5
    terms = [alpha * a.double() @ b.double()]
    terms += [arrays[name].double() for name in ("c", "bias") if name in arrays]
    right = sum(terms)
    loaded = context.stats.kernels_loaded
    got = ks.gemm(a, b, alpha=alpha, plan=plan, **options)
    is_exact = a.dtype == torch.float32 and not tf32
    rtol = torch.finfo(got.dtype).eps if got.dtype != torch.float32 else 1e-6
    atol = 2e-5 if is_exact and activation != "gelu" else 8e-3 if tf32 else 2e-3
    right = ACTIVATIONS[activation](right)
    allowed = atol + rtol * right.abs()
    is_in_place = "c" in arrays and arrays["c"] is arrays.get("out")
    is_unaligned = any(each.data_ptr() % 16 for each in (a, b, *arrays.values()))
    if len(terms) > 1 and (is_unaligned or is_in_place):
        allowed += rtol * sum(map(torch.abs, terms))  # it may round between the additions
    worst = ((got.double() - right).abs() / allowed).max().item()
    assert worst <= 1, f"{problem}, strides {a.stride()}"
    if got._base is not None and "out" in arrays:
        assert (got._base == GUARD).sum() == got._base.numel() - got.numel()
    return context.stats.kernels_loaded > loaded


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_layouts_epilogues_and_strides(context, dtype):
    m, n, k = 136, 72, 264
    flags, edges = (False, True), [{}, {"padding": 8}, {"padding": 2, "offset": 1}]
    for a_flag, b_flag, edge, activation in itertools.product(flags, flags, edges, ACTIVATIONS):
        a = matrix(m, k, dtype=dtype, transposed=a_flag, **edge)
        b = matrix(k, n, dtype=dtype, transposed=b_flag, **edge)
        out, c = matrix(m, n, dtype=dtype, **edge), matrix(m, n, dtype=dtype, padding=16)
        bias = matrix(1, n, dtype=dtype, **edge)[0]
        assert not check(context, a, b, activation=activation, out=out)
        assert not check(context, a, b, activation=activation, out=out, c=c, bias=bias)
        assert not check(context, a, b, out=out, c=out, tf32=dtype == torch.float32)


def test_one_misaligned_operand_at_a_time(context):
    names = "a", "b", "c", "bias", "out"
    for name, offset in itertools.product(names, [1, 2, 4]):
        arrays = {each: matrix(256, 256) for each in names}
        arrays[name] = matrix(256, 256, offset=offset, padding=8 - offset)
        check(context, **arrays | {"bias": arrays["bias"][0]})


@pytest.mark.parametrize("shape", [(1, 4096, 4096), (64, 64, 65536), (1023, 517, 1029), (9, 1, 33)])
def test_every_rank_keeps_the_precision_of_a_long_sum(context, shape):
    m, n, k = shape
    a, b = matrix(m, k), matrix(k, n, transposed=True)
    for rank, workspace_mib in itertools.product(range(8), [0, 32]):
        assert not check(context, a, b, rank=rank, workspace_mib=workspace_mib)


def test_batches_with_shared_inputs_and_interleaved_outputs(context):
    a, b, bias = matrix(5, 40, 64), matrix(5, 64, 48), matrix(1, 48)[0]
    heads = torch.empty(40, 5, 48, device="cuda", dtype=a.dtype).transpose(0, 1).detach()
    assert not check(context, a, b, bias=bias, activation="gelu", c=matrix(5, 40, 48))
    assert not check(context, a[0], b)
    assert not check(context, a, b, out=heads)
    check(context, matrix(70000, 2, 8), matrix(70000, 8, 8))


def test_a_miss_runs_it_and_then_our_kernel(context):
    fresh, a, b = ks.Context(cublaslt=True, cache_dir=""), matrix(200, 512), matrix(512, 392)
    right = a.double() @ b.double()
    for _ in range(2):
        product = ks.gemm(a, b, context=fresh)
        torch.testing.assert_close(product.double(), right, atol=2e-3, rtol=0.01)
        fresh.wait()
    assert (fresh.stats.substitute_launches, fresh.stats.kernels_loaded) == (1, 1)


def test_it_is_captured_in_a_graph(context):
    a, b, graph = matrix(96, 2048), matrix(2048, 160), torch.cuda.CUDAGraph()
    plan = ks.Plan(context, ks.gemm_problem(a, b), ks.Config("gemm", "kernel=cublaslt"))
    with torch.cuda.graph(graph):
        product = ks.gemm(a, b, plan=plan)
    a.normal_()
    graph.replay()
    torch.testing.assert_close(product.double(), a.double() @ b.double(), atol=2e-3, rtol=0.01)


@pytest.mark.parametrize("isolate", [False, True])
def test_tuning_checks_and_times_it_and_keeps_the_faster(context, isolate):
    results, problem = ks.Results(), ks.Problem("gemm", "512x512x4096,dtype=f32,layout=nt")
    collector = ks.Collector("gemm", cublaslt=True, isolate=isolate)
    run = ks.tune(collector, problem, budget=ks.Budget(benchmarks=4), results=results)
    assert {trial.outcome for trial in run.trials} == {"ok"}
    assert "cublaslt" in {trial["kernel"] for trial in run.trials}
    assert results.choose(problem, context.device).config == run.best.config
    own = results.choose(problem, ks.Device())
    assert (own.origin, own.config["kernel"] != "cublaslt") == ("exact", True)
