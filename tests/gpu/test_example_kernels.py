"""The kernels of examples/kernels against PyTorch, at sizes that no tile divides, and profiles."""

import ctypes
import json
from pathlib import Path

import pytest

import kernelselect as ks

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"
pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def launch(name, sizes, right, *inputs):
    output = right.new_empty(right.shape)
    ks.Kernel(KERNELS / f"{name}.json")(sizes, output, *inputs, *map(ctypes.c_int32, sizes))
    return output


def test_transpose(torch):
    x = torch.randn(70, 45, device="cuda")
    assert torch.equal(launch("transpose", (45, 70), x.T, x), x.T)


def test_softmax(torch):
    x = torch.randn(37, 301, device="cuda")
    torch.testing.assert_close(launch("softmax", (37, 301), x, x), x.softmax(1))


def test_sgemm(torch):
    a, b = torch.randn(70, 33, device="cuda"), torch.randn(33, 45, device="cuda")
    right = (a.double() @ b.double()).float()
    torch.testing.assert_close(launch("sgemm", (70, 45, 33), right, a, b), right)


def test_stencil(torch):
    x = torch.randn(9, 21, 35, device="cuda", dtype=torch.float64)
    weights = {-2: -1 / 12, -1: 4 / 3, 0: -5 / 2, 1: 4 / 3, 2: -1 / 12}
    right = sum(w * x.roll(step, axis) for step, w in weights.items() for axis in range(3))
    torch.testing.assert_close(launch("stencil", (35, 21, 9), x, x), right)


def test_nbody(torch):
    bodies = torch.rand(300, 4, device="cuda")
    apart = bodies[None, :, :3] - bodies[:, None, :3]
    pull = bodies[None, :, 3:] * (0.01 + apart.square().sum(2, keepdim=True)) ** -1.5
    right = (apart * pull).sum(1)
    torch.testing.assert_close(launch("nbody", (300,), right, bodies), right, atol=0.01, rtol=1e-4)


def test_histogram(torch):
    x = 2 * torch.randn(7001, device="cuda")
    counts = torch.ones(256, dtype=torch.int32, device="cuda")
    ks.Kernel(KERNELS / "histogram.json")((7001,), counts, x, ctypes.c_int32(7001))
    bins = (x * 32).floor().clamp(-128, 127).long() + 128
    assert torch.equal(counts.long(), 1 + bins.bincount(minlength=256))


def test_nearest(torch):
    points, centres = torch.randn(301, 16, device="cuda"), torch.randn(37, 16, device="cuda")
    right = (points[:, None] - centres).square().sum(2).amin(1)
    torch.testing.assert_close(launch("nearest", (301, 37), right, points, centres), right)


def test_convolution(torch):
    """The filter is the description's own, so it is read off the response to an impulse."""
    impulse = torch.zeros(17, 17, device="cuda")
    impulse[8, 8] = 1
    weights = launch("convolution", (9, 9), impulse[:9, :9], impulse).flip(0, 1)
    image = torch.randn(29, 43, device="cuda")
    right = (image.unfold(0, 9, 1).unfold(1, 9, 1) * weights).sum((2, 3))
    assert weights.count_nonzero() == 81
    output = launch("convolution", (35, 21), right, image)
    torch.testing.assert_close(output, right, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_finished_run_leaves_the_counters_to_the_next(isolate):
    family = ks.Description(path=KERNELS / "transpose.json").family()
    budget = ks.Budget(benchmarks=4, profiles=2)
    first = ks.tune(ks.Collector(family, isolate=isolate), [""], budget=budget)
    if first.info.counters_note:
        pytest.skip(first.info.counters_note)
    second = ks.tune(ks.Collector(family, isolate=True), [""], budget=budget)
    assert (second.info.profiles, second.info.counters_note or None) == (2, None)


@pytest.mark.parametrize("threads", [32, 128, 256, 1024])
def test_a_short_vector_add_is_not_said_to_leave_sms_idle(threads, tmp_path):
    source = """__global__ void add(float *sum, const float *a, const float *b) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < 1000000) sum[i] = a[i] + b[i];
    }"""
    arrays = {"sum": "output", "a": "input", "b": "input"}
    description = {
        "name": "add",
        "sizes": [{"name": "n", "default": 1000000}],
        "parameters": {"block_size_x": [threads]},
        "kernel": {"source": source},
        "arguments": [
            {"name": name, "kind": kind, "dtype": "f32", "count": "n"}
            for name, kind in arrays.items()
        ],
    }
    (tmp_path / "add.json").write_text(json.dumps(description))
    collector = ks.Collector(ks.Description(path=tmp_path / "add.json").family())
    run = ks.tune(collector, [""], budget=ks.Budget(benchmarks=1, profiles=1))
    if run.info.counters_note:
        pytest.skip(run.info.counters_note)
    assert run.winners[0].bottleneck in ("bandwidth", "latency", "occupancy")
