"""Contexts, plans and kernels on the stand-in driver, which has two GPUs and runs nothing.

A process loads one driver for life, so test_package.py runs this as a program.
"""

import ctypes
import itertools
import json
import math
import signal
import struct
import tempfile
import warnings
from unittest import mock

import numpy
import pytest

import kernelselect as ks
from kernelselect import _frameworks, _kernel_launch

driver = ctypes.CDLL("libcuda.so.1")
allocated, addresses = [], itertools.count(1 << 32, 1 << 32)


class Tensor:
    """A contiguous array with no memory behind it."""

    def __init__(self, *shape, dtype="torch.bfloat16", ordinal=0):
        self.shape, self.dtype, self.ordinal = shape, dtype, ordinal
        self.address = next(addresses)

    def stride(self):
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def data_ptr(self):
        return 0 if 0 in self.shape else self.address

    def new_empty(self, shape, dtype=None):
        allocated.append(shape)
        return Tensor(*shape, dtype=self.dtype, ordinal=self.ordinal)


_frameworks.frameworks[Tensor] = _frameworks.Framework(
    layout=lambda x: (x.shape, x.stride(), x.dtype, x.ordinal),
    address=Tensor.data_ptr,
    empty=Tensor.new_empty,
    current_stream=lambda ordinal: 0,
)


def launches():
    return driver.standin_calls(b"cuLaunchKernelEx")


def each_gpu_has_its_default_context():
    ks.layernorm(Tensor(8, 64, ordinal=1))
    assert (ks.default_context(0).stats.kernels_loaded, launches()) == (0, 1)
    assert ks.default_context(1).stats.kernels_loaded == 1
    with pytest.raises(ValueError, match="on GPU 0, not on GPU 1"):
        ks.layernorm(Tensor(8, 64, ordinal=1), context=ks.default_context(0))


def gpus_go_by_their_names_in_pytorch():
    assert [ks.Device(name).ordinal for name in ("cuda", "cuda:0", "cuda:1")] == [0, 0, 1]
    assert ks.Context(device="cuda:1").device.ordinal == 1


def a_prepared_context_launches():
    x, context = Tensor(77, 520), ks.Context(miss="fail")
    with pytest.raises(ks.NotReadyError):
        ks.layernorm(x, context=context)
    for no_range in range(0), [76, 77]:
        with pytest.raises(ValueError, match="rows as a range"):
            context.prepare(ks.layernorm_problem(x), rows=no_range)
    context.prepare(ks.layernorm_problem(x), rows=range(76, 78))
    assert ks.layernorm(x, context=context).shape == (77, 520)
    assert "77,520" in context.misses("layernorm")
    context.reload()
    context.wait()


def workspace_comes_from_the_framework():
    a, b = Tensor(1023, 1027), Tensor(1027, 1025)
    plan = ks.Plan(ks.default_context(), ks.gemm_problem(a, b))
    assert plan.choice.workspace_bytes > 0
    for options in {}, {"plan": plan}:
        ks.gemm(a, b, **options)
        assert allocated[-2:] == [(1023, 1025), (plan.choice.workspace_bytes,)]
    before = launches()
    assert ks.gemm(Tensor(0, 8), Tensor(8, 8)).shape == (0, 8)
    assert ks.layernorm(Tensor(0, 8), Tensor(8)).shape == (0, 8)
    assert launches() == before
    assert ks.gemm(Tensor(8, 0), Tensor(0, 8)).shape == (8, 8)
    assert launches() == before + 1


def fill_family():
    source = 'extern "C" __global__ void fill(float *x, int n) { x[threadIdx.x] = n; }'
    arguments = {"x": ks.Argument("output", numpy.float32, count="n"), "n": numpy.int32(1)}
    return ks.describe("fill", source, {"n": 64}, arguments, {"block_size_x": [32, 64, 128]})


def a_context_tunes_several_problems():
    context, family, seen = ks.Context(), fill_family(), []
    problems = [family.problem(64), family.problem(128)]
    options = {"weights": [1, 9], "strategy": "grid", "progress": lambda _, it: seen.append(it)}
    run = context.tune(problems, ks.Budget(benchmarks=4), **options)
    assert [trial.problem["n"] for trial in seen] == [128, 128, 128, 64]
    for problem, winner in zip(problems, run.winners, strict=True):
        choice = ks.Plan(context, problem).choice
        assert (choice.origin, choice.config) == ("exact", winner.config)
    for mixed in [], [problems[0], ks.Problem("layernorm", "8x8")]:
        with pytest.raises(ValueError, match="of one family"):
            context.tune(mixed)


def a_context_that_is_interrupted_saves_the_best_so_far(error, interrupt):
    problem, seen = fill_family().problem(), []
    with tempfile.TemporaryDirectory() as folder:
        context = ks.Context(f"{folder}/r.json")
        with pytest.raises(error):
            context.tune(problem, progress=lambda _, trial: seen.append(trial) or interrupt())
        assert len(seen) == 1
        assert ks.Results(f"{folder}/r.json").choose(problem).origin == "exact"


def a_kernel_checks_its_arguments():
    fill = ks.Kernel(fill_family())
    x, before = Tensor(64, dtype="torch.float32"), launches()
    for sizes in 64, (64,), {"n": 64}:
        fill(sizes, x, 64)
    assert (launches() - before, fill.choice(64).origin) == (3, "default")
    for given, message in [
        ((x,), "the sizes and then x, n"),
        ((Tensor(64), 1), "x of type float32"),
        ((x, 0.5), "n of type int32"),
        ((x, 2**31), "n of type int32"),
    ]:
        with pytest.raises(TypeError, match=message):
            fill(64, *given)


def a_kernel_says_when_its_results_are_missing():
    family = fill_family()
    with tempfile.TemporaryDirectory() as folder:
        with pytest.warns(UserWarning, match="no file .*r.json, so the kernel runs untuned"):
            assert ks.Kernel(family, f"{folder}/r.json").choice(64).origin == "default"
        ks.tune(ks.Collector(family), 64, results=f"{folder}/r.json")
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert ks.Kernel(family, f"{folder}/r.json").choice(64).origin == "exact"


def a_kernel_from_a_file_knows_its_types():
    description = {
        "name": "scale",
        "sizes": ["n"],
        "parameters": {"block_size_x": [32]},
        "kernel": {"source": "__global__ void scale(unsigned *x, float a, size_t n, short h) {}"},
        "arguments": [
            {"name": "x", "kind": "inout", "dtype": "u32", "count": "n"},
            {"name": "a", "kind": "scalar", "dtype": "f32", "value": 1},
            {"name": "n", "kind": "scalar", "dtype": "u64", "value": "n"},
            {"name": "h", "kind": "scalar", "dtype": "f16", "value": 1},
        ],
    }
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(description), file=file, flush=True)
        scale = ks.Kernel(file.name)
    x, right = Tensor(64, dtype="torch.int32"), struct.pack("=fQe", 2, 64, 1)
    with mock.patch.object(_kernel_launch.lib, "ks_plan_launch") as launch:
        for scalars in (
            (2, 64, 1.0),
            (numpy.int8(2), numpy.int64(64), numpy.float32(1)),
            (numpy.float64(2), numpy.int32(64), numpy.float16(1)),
            (ctypes.c_double(2), ctypes.c_int(64), ctypes.c_uint16(0x3C00)),
        ):
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                scale(64, x, *scalars)
            addresses = ctypes.cast(launch.call_args.args[1], ctypes.POINTER(ctypes.c_void_p))
            assert b"".join(map(ctypes.string_at, addresses[1:4], (4, 8, 2))) == right
        with pytest.warns(UserWarning, match="x is described as uint32, but is float32") as said:
            scale(64, Tensor(64, dtype="torch.float32"), 2, 64, 1)
        assert said[0].filename == __file__


def a_dropped_context_gives_everything_back():
    before, context = driver.standin_resources(), ks.Context()
    plan = ks.Plan(context, ks.Problem("layernorm", "8x64,dtype=bf16"))
    del context
    assert driver.standin_resources() > before
    del plan
    assert driver.standin_resources() == before


each_gpu_has_its_default_context()
gpus_go_by_their_names_in_pytorch()
a_prepared_context_launches()
workspace_comes_from_the_framework()
a_context_tunes_several_problems()
a_context_that_is_interrupted_saves_the_best_so_far(ZeroDivisionError, lambda: 1 / 0)
a_context_that_is_interrupted_saves_the_best_so_far(
    KeyboardInterrupt, lambda: signal.raise_signal(signal.SIGINT)
)
a_kernel_checks_its_arguments()
a_kernel_says_when_its_results_are_missing()
a_kernel_from_a_file_knows_its_types()
a_dropped_context_gives_everything_back()
