"""What ks.gemm() and ks.layernorm() make of shapes and strides, with no GPU.

NumPy arrays pose as CuPy's, and the launch is replaced by a reading of its C arguments as the
header defines them. The library's own check of those arguments still runs.
"""

import ctypes
import sys
import types
import weakref

import numpy
import pretend_gemm
import pytest
from numpy.lib.stride_tricks import as_strided

import kernelselect as ks
from kernelselect import _dlpack, _frameworks, _launch
from kernelselect._library import bare, lib

RANDOM = numpy.random.default_rng(0)


class Device:
    id = 0

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass


class Array(numpy.ndarray):
    device = Device()
    data = property(lambda self: types.SimpleNamespace(ptr=self.ctypes.data))


def random(*shape, dtype="float32"):
    return RANDOM.random(shape).astype(dtype).view(Array)


def matrices(address, batch, stride, rows, cols, leading):
    first = numpy.ctypeslib.as_array((ctypes.c_float * 1).from_address(address))
    return as_strided(first, (batch, rows, cols), (4 * stride, 4 * (leading or cols), 4))


def checked(function, passed):
    ks.Problem._made_by(function, passed)
    return passed._obj


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / numpy.sqrt(x.var(-1, keepdims=True) + 1e-5)


def grouped_rows(args, address, name):
    size = args.group_rows or args.rows
    stride = getattr(args, f"{name}_stride") or args.cols
    group_stride = getattr(args, f"{name}_group_stride") or size * stride
    return matrices(address, args.rows // size, group_stride, size, args.cols, stride)


def pretend_layernorm(_context, passed, _stream):
    args = checked(lib.ks_layernorm_problem, passed)
    x = grouped_rows(args, args.x, "x")
    if args.residual:
        x = x + grouped_rows(args, args.residual, "residual")
    scale = matrices(args.scale, 1, 0, 1, args.cols, 0) if args.scale else 1
    grouped_rows(args, args.y, "y")[...] = normalized(x) * scale


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    stream = types.SimpleNamespace(get_current_stream=lambda _: types.SimpleNamespace(ptr=0))
    cupy = types.SimpleNamespace(ndarray=Array, empty=Array, cuda=stream)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    context = types.SimpleNamespace(_as_parameter_=None)
    monkeypatch.setattr(_launch, "context_for", lambda *_: context)
    monkeypatch.setattr(bare, "ks_gemm_workspace", lambda *_: None)
    monkeypatch.setattr(bare, "ks_gemm", pretend_gemm.gemm)
    monkeypatch.setattr(bare, "ks_grouped_gemm", pretend_gemm.grouped_gemm)
    monkeypatch.setattr(bare, "ks_layernorm", pretend_layernorm)
    yield
    _frameworks.frameworks.pop(Array, None)


def views(*shape):
    """Of that shape: packed, transposed, padded, and every other one of a batch."""
    yield random(*shape)
    yield random(*(size + 3 for size in shape))[tuple(slice(1, size + 1) for size in shape)]
    if len(shape) > 1:
        yield random(*shape[:-2], shape[-1], shape[-2]).mT
        yield random(2 * shape[0], *shape[1:])[::2]
    if len(shape) == 3:
        yield random(shape[1], shape[0], shape[2]).swapaxes(0, 1)
        yield numpy.broadcast_to(random(*shape[1:]), shape, subok=True)


def test_layernorm_takes_row_strides():
    weight = random(7)
    heads = random(2, 3, 6, 7)[:, :, 1:4], random(2, 3, 7).swapaxes(0, 1), random(4, 2, 3, 7)[::2]
    for x in random(7), random(2, 3, 7), random(6, 9)[::2, :7], random(4, 3, 7)[:, 1:2], *heads:
        numpy.testing.assert_allclose(ks.layernorm(x, weight), normalized(x) * weight, atol=1e-5)
        right = normalized(x + x)
        numpy.testing.assert_allclose(ks.layernorm(x, residual=x, out=x), right, atol=1e-5)


def test_the_shape_of_the_scales_says_what_they_are_for():
    x, weight = random(2, 5, 300, dtype="float16"), random(300)
    for shape, scaling in ((2, 5), "row"), ((2, 5, 1), "row"), ((2, 5, 3), "block"):
        problem = ks.layernorm_problem(x, weight, out_dtype="e5m2", out_scale=random(*shape))
        assert [problem[name] for name in ("weights", "out", "scaling")] == ["f32", "e5m2", scaling]
    problem = ks.quantize_problem(x[0], out_scale=random(3, 8).T[:5])
    assert str(problem) == "rows=5,cols=300,dtype=f16,norm=none,affine=none,out=e4m3,scaling=block"


def test_the_backward_pass_wants_what_it_is_asked_for():
    x, weight, rstd = random(4, 8), random(8), random(4, 1)

    def traits(*inputs, **options):
        problem = ks.layernorm_backward_problem(x, x, *inputs, rstd, **options)
        return problem["norm"], problem["gradients"]

    assert traits(weight, random(4)) == ("layer", "all")
    assert traits(None, None) == ("rms", "dx_dbias")
    assert traits(weight, rstd, rms=True, dx=False, dbias=random(8)) == ("rms", "dweight_dbias")
    with pytest.raises(ValueError, match="only RMSNorm has none"):
        traits(weight, None, rms=False)
    with pytest.raises(ValueError, match="at least one"):
        traits(None, None, dx=False, dbias=False)


class Foreign:
    """Known only by DLPack, as it was before version 1.0. It notes the streams that wait for it."""

    def __init__(self, array):
        self.array, self.streams = array.view(numpy.ndarray), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()


class Standard(Foreign):
    """With DLPack 1.0, and a namespace of the array API standard."""

    dtype, device = "float32", "gpu"

    def __dlpack__(self, stream, max_version, copy):
        self.streams.append(stream)
        return self.array.__dlpack__(max_version=max_version, copy=copy)

    def __array_namespace__(self):
        return types.SimpleNamespace(empty=lambda shape, dtype, device: Standard(random(*shape)))


@pytest.fixture
def waits(monkeypatch):
    streams = []
    monkeypatch.setattr(_dlpack, "_own_stream", lambda ordinal: 77)
    monkeypatch.setattr(_dlpack, "_wait_for", streams.append)
    return streams


def test_dlpack_arrays_are_ordered_with_the_launch_and_get_their_own_kind_back(waits):
    for a in views(2, 5, 7):
        lent, b = Standard(a), random(3, 7).T
        product = ks.gemm(lent, Foreign(b))
        assert (type(product), lent.streams, product.streams) == (Standard, [77], [77])
        assert waits.pop() == 77
        numpy.testing.assert_allclose(product.array, a @ b, rtol=1e-5)
    assert ks.gemm_problem(lent, Foreign(b))["layout"] == "nt"


def test_dlpack_arrays_among_native_ones_run_on_their_stream_and_are_given_back(waits):
    x, out = random(4, 7), Foreign(random(4, 7))
    assert ks.layernorm(x, out=out) is out
    assert (out.streams, waits) == ([1], [0])
    numpy.testing.assert_allclose(out.array, normalized(x), atol=1e-5)
    memory = weakref.ref(out.array)
    del out
    assert memory() is None


def test_dlpack_outputs_must_be_writable_and_have_an_allocator(waits, monkeypatch):
    frozen = Standard(random(4, 4))
    frozen.array.flags.writeable = False
    with pytest.raises(ValueError, match="a writable output"):
        ks.layernorm(frozen, out=frozen)
    for package in "torch", "cupy":
        monkeypatch.delitem(sys.modules, package, raising=False)
    with pytest.raises(TypeError, match="pass the outputs"):
        ks.layernorm(Foreign(random(4, 4)))


def on_second_gpu(array):
    array.device = types.SimpleNamespace(id=1)
    return array


SQUARE = random(4, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ks.gemm(numpy.eye(4), SQUARE), TypeError, "on a GPU, not numpy.ndarray"),
        (lambda: ks.gemm(SQUARE, None), TypeError, "on a GPU, not builtins.NoneType"),
        (lambda: ks.gemm(SQUARE, on_second_gpu(random(4, 4))), ValueError, "b on GPU 0, not"),
        (lambda: ks.gemm(SQUARE.astype("f8"), SQUARE), TypeError, "or float32, not float64"),
        (lambda: ks.gemm(SQUARE, SQUARE.astype("f2")), TypeError, "b of type float32, not"),
        (lambda: ks.gemm(SQUARE, random(5, 4)), ValueError, r"not \(4, 4\) and \(5, 4\)"),
        (lambda: ks.gemm(random(2, 4, 4), random(3, 4, 4)), ValueError, "the same batch"),
        (lambda: ks.gemm(random(8, 8)[::2, ::2], SQUARE), ValueError, r"a with rows or col"),
        (lambda: ks.gemm(SQUARE[::-1], SQUARE), ValueError, r"strides \(-4, 1\)"),
        (lambda: ks.gemm(SQUARE, SQUARE, out=random(4, 4).T), ValueError, "out with rows"),
        (lambda: ks.gemm(SQUARE, SQUARE, bias=random(5)), ValueError, r"bias of shape \(4, 4\)"),
        (lambda: ks.gemm(SQUARE, SQUARE, bias=SQUARE[:, 0]), ValueError, "bias with adjacent"),
        (lambda: ks.gemm(SQUARE, SQUARE, activation="tanh"), ValueError, "relu, gelu, silu"),
        (lambda: ks.layernorm(SQUARE.T), ValueError, "x with evenly spaced rows"),
        (lambda: ks.layernorm(as_strided(SQUARE, strides=(0, 4), subok=True)), ValueError, "rows"),
        (lambda: ks.layernorm(SQUARE, random(3)), ValueError, r"weight of shape \(4,\)"),
        (lambda: ks.layernorm(SQUARE, mean=random(4, dtype="f2")), TypeError, "mean of type"),
        (lambda: ks.layernorm(random(3, 3, 3, 4)[:2, :2, :2]), ValueError, "spaced groups"),
        (lambda: ks.layernorm(SQUARE, out_dtype="e4m3"), ValueError, "expected out_scale"),
        (lambda: ks.quantize(SQUARE, out_scale=SQUARE), ValueError, r"shape \(4, 1\) for a scale"),
        (
            lambda: ks.quantize(SQUARE, out_scale=random(4), out=SQUARE),
            TypeError,
            "out of type float8",
        ),
    ],
)
def test_wrong_arrays_get_an_exception_that_says_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
