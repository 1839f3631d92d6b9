"""The Python package on a GPU, with PyTorch and CuPy."""

import threading

import numpy
import pytest

import kernelselect as ks

pytestmark = pytest.mark.usefixtures("gpu")
torch = pytest.importorskip("torch")

SOURCE = """
extern "C" __global__ void axpy(float *y, const float *x, float a, int n)
{
    int i = blockIdx.x * block_size_x + threadIdx.x;
    if (flaw == 2)
        *(volatile float *)8 = 0;
    if (i < (flaw == 1 ? n / 2 : n))
        y[i] += a * x[i];
}
"""


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def assert_close(ours, right):
    torch.testing.assert_close(ours.double(), right.double(), atol=0.02, rtol=0.01)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_gemm_on_transposed_views(dtype):
    for a in randn(136, 256, dtype=dtype), randn(256, 136, dtype=dtype).T:
        for b in randn(256, 72, dtype=dtype), randn(72, 256, dtype=dtype).T:
            assert_close(ks.gemm(a, b), a.double() @ b.double())


def test_gemm_batched_unaligned_and_fused():
    a, b = randn(3, 65, 64), randn(3, 64, 40)
    assert_close(ks.gemm(a, b), a.double() @ b.double())
    a, b = randn(1023, 1028)[:, 1:], randn(1027, 1025)
    assert_close(ks.gemm(a, b), a.double() @ b.double())
    c, bias = randn(1023, 1025), randn(1025)
    right = torch.relu(0.5 * a.double() @ b.double() + 2 * c + bias.double())
    assert_close(ks.gemm(a, b, c=c, bias=bias, alpha=0.5, beta=2, activation="relu", out=c), right)
    assert ks.gemm(a[:0], b).shape == (0, 1025)
    assert not ks.gemm(a[:, :0], b[:0]).any()


def test_layernorm_with_its_options():
    x, weight, bias = randn(4, 33, 1000), randn(1000), randn(1000)
    right = torch.nn.functional.layer_norm(x.double(), [1000], weight.double(), bias.double())
    mean = torch.empty(4, 33, device="cuda")
    assert_close(ks.layernorm(x, weight, bias, mean=mean), right)
    assert_close(mean, x.double().mean(-1))

    residual, total = randn(4, 33, 1000), torch.empty_like(x)
    y = ks.layernorm(x, residual=residual, sum_out=total, rms=True)
    assert torch.equal(total, x + residual)
    assert_close(y, total / total.double().square().mean(-1, keepdim=True).sqrt())


def test_launches_follow_the_current_stream():
    a, b = randn(64, 64), randn(64, 64)
    ks.gemm(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # a launch on another stream would see the old a
        a.normal_()
        assert_close(ks.gemm(a, b), a.double() @ b.double())


def test_a_first_call_may_come_inside_a_graph_capture():
    a, b, context = randn(200, 515), randn(515, 392), ks.Context()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = ks.gemm(a, b, context=context)
        y = ks.layernorm(product, context=context)
    a.normal_()
    graph.replay()
    assert_close(product, a.double() @ b.double())
    assert_close(y, torch.nn.functional.layer_norm(product.double(), [392]))


def test_a_thread_without_a_cuda_context():
    a, b, out = randn(64, 64), randn(64, 64), randn(64, 64)
    thread = threading.Thread(target=lambda: ks.gemm(a, b, out=out))
    thread.start()
    thread.join()
    assert_close(out, a.double() @ b.double())


def test_wrong_tensors():
    with pytest.raises(ValueError, match="expected b on a CUDA device"):
        ks.gemm(randn(8, 8), randn(8, 8).cpu())
    with pytest.raises(TypeError, match="expected weight of type bfloat16 or float32, not float16"):
        ks.layernorm(randn(8, 8), randn(8, dtype=torch.float16))


def test_cupy():
    cupy = pytest.importorskip("cupy")
    host = numpy.random.default_rng(0).normal(size=(96, 128)).astype("float16")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.asarray(host)
        product, y = ks.gemm(a, a.T).get(), ks.layernorm(a).get()
    right = host.astype(float)
    numpy.testing.assert_allclose(product, right @ right.T, atol=0.01, rtol=0.002)
    right = (right - right.mean(1, keepdims=True)) / right.std(1, keepdims=True)
    numpy.testing.assert_allclose(y, right, atol=0.005)


def test_contexts_and_plans(tmp_path):
    x, context = randn(77, 520), ks.Context(tmp_path / "r.json", miss="fail")
    with pytest.raises(ks.NotReadyError):
        ks.layernorm(x, context=context)
    problem = ks.layernorm_problem(x)
    context.prepare(problem, rows=range(70, 80))
    y = ks.layernorm(x, context=context)
    assert "77,520" in context.misses("layernorm")

    run = context.tune(problem, ks.Budget(benchmarks=3))
    plan = ks.Plan(context, problem)
    assert (plan.choice.origin, plan.choice.config) == ("exact", run.best.config)
    assert_close(ks.layernorm(x, plan=plan), y)
    assert context.stats.kernels_loaded > 0


def tune_axpy(flaws, **options):
    x, y = numpy.random.default_rng(0).random((2, 5000), numpy.float32)
    before = y.copy()
    arguments = {"y": y, "x": x, "a": numpy.float32(3), "n": numpy.int32(5000)}
    parameters = {"block_size_x": [64, 256], "flaw": flaws}
    if "verify" not in options:
        options["answer"] = {"y": y + 3 * x}
    run = ks.tune_kernel("axpy", SOURCE, 5000, arguments, parameters, **options)
    numpy.testing.assert_array_equal(y, before)
    return run


def test_a_kernel_of_ones_own_is_tuned_past_bad_candidates_and_launched(tmp_path):
    rule = "flaw < 2 or block_size_x == 64"
    run = tune_axpy([0, 1, 2], restrictions=[rule], results=tmp_path / "r.json")
    outcomes = {(trial["flaw"], trial.outcome) for trial in run.trials}
    assert outcomes == {(0, "ok"), (1, "wrong"), (2, "faulted")}

    axpy = ks.Kernel(run.family, tmp_path / "r.json")
    x, y = randn(2, 7001, dtype=torch.float32)
    right = y + 0.5 * x
    axpy(7001, y, x, 0.5, 7001)
    torch.testing.assert_close(y, right)
    assert (axpy.choice(5000).origin, axpy.choice(7001).origin) == ("exact", "neighbor")
    with pytest.raises(TypeError, match="expected x of type float32"):
        axpy(7001, y, x.half(), 0.5, 7001)


def test_a_verifying_callback_and_an_observer():
    def verify(problem, config, before, after):
        return numpy.allclose(after[0], before[0] + before[2] * before[1])

    run = tune_axpy([1, 0], verify=verify, observers=[lambda trial: {"seen": 1}])
    assert (run.best["flaw"], run.best["seen"], run.info.failures) == (0, 1, 2)
    with pytest.raises(ZeroDivisionError):
        tune_axpy([0], verify=lambda *_: 1 / 0)
