"""Launches inside hosts that partition the GPU, or whose arrays come through DLPack."""

import os
import time

import numpy
import pytest

import kernelselect as ks

pytestmark = pytest.mark.usefixtures("gpu")
torch = pytest.importorskip("torch")
ON_GPU = {"device": "cuda", "dtype": torch.bfloat16}


def green_context(sm_count):
    green_contexts = pytest.importorskip("torch.cuda.green_contexts")
    return green_contexts.GreenContext.create(num_sms=sm_count, device_id=0)


def assert_ordered(context, lend=lambda tensor: tensor):
    """The input is filled behind a long kernel, so the product sees it only if it waits."""
    a, b, out = (torch.eye(256, **ON_GPU) for _ in range(3))
    for value in 2, 3, 4:
        torch.cuda._sleep(50_000_000)
        a.fill_(value)
        ks.gemm(lend(a), lend(b), out=lend(out), context=context)
        assert (out == value).all()


def test_launches_are_ordered_inside_a_green_context_and_outlive_it():
    torch.zeros(1, **ON_GPU)
    outside, green = ks.Context(), green_context(16)
    assert_ordered(outside)
    green.set_context()
    inside = ks.Context()
    assert_ordered(outside)
    assert_ordered(inside)
    torch.cuda.synchronize()
    green.pop_context()
    del green
    assert_ordered(inside)


@pytest.mark.parametrize("sm_count", [8, 16])
def test_a_small_partition_gives_the_same_bits(sm_count):
    x, weight = torch.randn(32, 8192, **ON_GPU), torch.randn(4096, 8192, **ON_GPU)
    wide, green = torch.randn(8, 131072, **ON_GPU), green_context(sm_count)
    calls = [lambda: ks.gemm(x, weight.T), lambda: ks.gemm(weight, weight.T)]
    for call in *calls, lambda: ks.layernorm(wide):
        right = call()
        torch.cuda.synchronize()
        with torch.cuda.stream(green.Stream()):
            assert torch.equal(call(), right)


def test_warm_launches_go_on_while_a_background_load_waits_for_a_long_kernel():
    x, context = torch.randn(8, 512, **ON_GPU), ks.Context(miss="background")
    b, out = torch.randn(512, 512, **ON_GPU), torch.empty_like(x)
    compiled = ks.Context()  # so that the load is all that is left to do
    ks.gemm(x, b, context=compiled)
    context.prepare(ks.layernorm_problem(x))
    torch.cuda._sleep(1000)
    torch.cuda.synchronize()

    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(3_000_000_000)
    with pytest.raises(ks.NotReadyError):
        ks.gemm(x, b, out=out, context=context)
    time.sleep(0.2)
    ks.layernorm(x, out=out, context=context)
    assert not side.query()
    context.wait()
    assert torch.equal(ks.gemm(x, b, context=context), ks.gemm(x, b, context=compiled))


def test_outputs_may_interleave_with_inputs_but_not_overlap_them():
    buffer, b = torch.randn(512, 512, **ON_GPU), torch.randn(256, 256, **ON_GPU)
    left, right = buffer.chunk(2, dim=1)
    assert torch.equal(ks.gemm(left, b, out=right), ks.gemm(left.contiguous(), b))
    with pytest.raises(ValueError, match="overlaps a"):
        ks.gemm(left[:256], b, out=left[255:511])
    with pytest.raises(ValueError, match="overlaps x"):
        ks.layernorm(buffer[1:], out=buffer[:-1])


class Lent:
    """An array that is known by DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_arrays_are_ordered_on_both_sides_of_the_launch():
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_ordered(None, Lent)
    a, b = torch.randn(65, 1027, **ON_GPU), torch.randn(1027, 1025, **ON_GPU)
    assert torch.equal(ks.gemm(Lent(a), Lent(b)), ks.gemm(a, b))
    assert torch.equal(ks.gemm(a, Lent(b)), ks.gemm(a, b))


def test_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = pytest.importorskip("jax")
    host = numpy.random.default_rng(0).normal(size=(1000, 1027)).astype("float16")
    x = jax.numpy.asarray(host)
    right = host.astype(float) @ host.astype(float).T
    for factor in 1, 2, 4:  # the inputs are still being computed, and the output is used at once
        product = ks.gemm(x * factor, x.T)
        assert (isinstance(product, jax.Array), product.dtype) == (True, x.dtype)
        numpy.testing.assert_allclose(product / factor, right, atol=0.02, rtol=0.002)
    y = ks.layernorm(x.astype("bfloat16"), rms=True).astype("float32")
    right = host / numpy.sqrt(numpy.square(host, dtype=float).mean(1, keepdims=True))
    numpy.testing.assert_allclose(y, right, atol=0.01, rtol=0.01)

    with pytest.raises(ValueError, match="a writable output"):
        ks.layernorm(x, out=x)
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(ks.layernorm)(x)
