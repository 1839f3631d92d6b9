"""What ks.gemm() and ks.grouped_gemm() make of broadcasting, gating and scales, with no GPU."""

import itertools
import types

import numpy
import pytest
from numpy.testing import assert_allclose
from test_arrays import RANDOM, Array, Foreign, pretend, random, views, waits  # noqa: F401

import kernelselect as ks
from kernelselect import _frameworks


class Fp8(Array):
    dtype = "float8_e4m3fn"


@pytest.fixture(autouse=True)
def forget_array_types():
    yield
    for kind in Fp8, NullIfEmpty:
        _frameworks.frameworks.pop(kind, None)


def fp8(*shape):
    """Small integers, in rows that start on 16 bytes."""
    padded = RANDOM.integers(-4, 5, (*shape[:-1], shape[-1] + -shape[-1] % 16), "int8")
    return padded[..., : shape[-1]].view(Fp8)


def plain(array):
    return array.view(numpy.ndarray).astype(float)


def spread(array, *shape):
    return numpy.broadcast_to(array, shape, subok=True)


def sizes(problem):
    return [problem[name] for name in ("m", "n", "k", "batch")]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 3)),
        ((1, 7), (7, 1)),
        ((5, 1), (1, 3)),
        ((1, 1), (1, 1)),
        ((7,), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 5, 7), (7,)),
        ((2, 5, 7), (7, 3)),
        ((4, 1, 7), (7, 3)),
        ((2, 5, 7), (2, 7, 3)),
        ((2, 5, 7), (1, 7, 3)),
        ((5, 7), (2, 7, 3)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((2, 3, 1, 7), (3, 7, 4)),
        ((2, 3, 5, 7), (2, 1, 7, 4)),
        ((0, 7), (7, 3)),
        ((0, 5, 7), (0, 7, 3)),
    ],
)
def test_gemm_takes_views_as_they_are_and_broadcasts_as_matmul_does(left, right):
    for a, b in itertools.product(list(views(*left)), list(views(*right))):
        product = plain(a) @ plain(b)
        result = ks.gemm(a, b)
        assert result.shape == product.shape
        assert_allclose(result, product, rtol=1e-5)
        if product.ndim:
            c, out = list(views(*product.shape))[:2]
            bias = random(product.shape[-1]) if a.ndim + b.ndim == 3 or b.ndim > 1 else None
            assert ks.gemm(a, b, c=c, bias=bias, alpha=2, beta=3, out=out) is out
            assert_allclose(out, 2 * product + 3 * c + (0 if bias is None else bias), rtol=1e-5)


class NullIfEmpty(Array):
    """As PyTorch's and CuPy's arrays are."""

    data = property(lambda self: types.SimpleNamespace(ptr=self.size and self.ctypes.data))


def drawn_view(shape, may_repeat=True):
    """Its axes lie in any order, and some are padded, reversed or repeat one slice."""
    order = RANDOM.permutation(len(shape)) if RANDOM.random() < 0.3 else range(len(shape))
    stored = random(*(2 * shape[axis] + 1 for axis in order), dtype="float16")
    if RANDOM.random() < 0.5:
        stored = random(*(shape[axis] for axis in order), dtype="float16")
    view = stored.transpose(numpy.argsort(order)) if shape else stored
    view = view[(..., *(slice(size) for size in shape))]
    for axis in range(len(shape)):
        if RANDOM.random() < 0.03:
            view = numpy.flip(view, axis)
        if may_repeat and shape[axis] and RANDOM.random() < 0.05:
            view = spread(view[(slice(None),) * axis + (slice(1),)], *shape)
    return view.view(NullIfEmpty)


def drawn_part(shape):
    """A shape that broadcasts to that one."""
    kept = shape[RANDOM.integers(len(shape) + 1) :] if RANDOM.random() < 0.5 else shape
    return tuple(1 if RANDOM.random() < 0.2 else size for size in kept)


def drawn_call():
    """The arrays for ks.gemm(), and what it must give with ReLU."""
    m, n, k, *batch = RANDOM.choice(4, RANDOM.integers(3, 7), p=[0.05, 0.25, 0.35, 0.35]).tolist()
    a = drawn_view((k,) if RANDOM.random() < 0.15 else (*drawn_part(batch), m, k))
    b_shape = (k,) if RANDOM.random() < 0.15 else (*drawn_part(batch), k, n)
    b, up = drawn_view((2, *b_shape), may_repeat=False)
    gate = plain(a) @ plain(b)
    arrays, factor = {"a": a, "b": b, "out": drawn_view(gate.shape, may_repeat=False)}, 1
    is_gated = RANDOM.random() < 0.3
    for name in "bias", "up_bias" if is_gated else "c":
        if RANDOM.random() < 0.5:
            arrays[name] = drawn_view(drawn_part(gate.shape if name == "c" else gate.shape[-1:]))
    added = {name: plain(array) for name, array in arrays.items()}
    if is_gated:
        arrays["up"], factor = up, plain(a) @ plain(up) + added.get("up_bias", 0)
    return arrays, (gate + added.get("bias", 0) + added.get("c", 0)) * factor


def test_random_views_give_the_right_result_or_an_exception():
    served = 0
    for _ in range(3000):
        arrays, right = drawn_call()
        try:
            result = ks.gemm(**arrays, activation="relu")
        except (ValueError, ks.UnsupportedError) as refusal:
            assert "expected" in str(refusal) or "gated" in str(refusal)
            continue
        layouts = {name: (array.shape, array.strides) for name, array in arrays.items()}
        assert_allclose(plain(result), right, rtol=2e-3, atol=1e-6, err_msg=str(layouts))
        served += 1
    assert served > 1000


def test_a_batch_that_shares_b_is_one_tall_product():
    problem = ks.gemm_problem(random(2, 3, 8, 64), random(32, 64).T)
    assert (sizes(problem), problem["layout"]) == ([48, 32, 64, 1], "nt")
    shared_heads = ks.gemm_problem(random(2, 4, 3, 8, 64), random(2, 4, 1, 64, 32))
    assert sizes(shared_heads) == [24, 32, 64, 8]
    with_row_bias = ks.gemm_problem(random(3, 8, 64), random(64, 32), bias=random(8, 1))
    assert (sizes(with_row_bias), with_row_bias["adds"]) == ([8, 32, 64, 3], "row_bias")


def test_attention_needs_no_copy_of_its_transposed_views():
    q, k = (random(2, 5, 3, 8).swapaxes(1, 2) for _ in "qk")
    scores = ks.gemm(q, k.mT)
    assert_allclose(scores, plain(q) @ plain(k).mT, rtol=1e-5)
    merged = random(2, 5, 3, 8)
    ks.gemm(scores, k, out=merged.swapaxes(1, 2))
    assert_allclose(merged.swapaxes(1, 2), plain(scores) @ plain(k), rtol=1e-5)


@pytest.mark.parametrize("m", [1, 5])
@pytest.mark.parametrize("right", [(7, 3), (2, 7, 3)])
def test_c_and_the_bias_broadcast(m, right):
    a, b = random(2, m, 7), random(*right)
    for shape in (3,), (1, 3), (m, 3), (2, 1, 3), (2, m, 3):
        c = random(*shape)
        assert_allclose(ks.gemm(a, b, c=c), plain(a) @ plain(b) + c, rtol=1e-5)
    for shape in (3,), (1, 3), (m, 1), (1, m, 1):
        bias = random(*shape)
        assert_allclose(ks.gemm(a, b, bias=bias), plain(a) @ plain(b) + bias, rtol=1e-5)


def test_alpha_and_beta_may_be_arrays_or_any_kind_of_number(waits):  # noqa: F811
    a, b, c = random(3, 5, 5)
    alpha, beta = random(1), random(1, 1)
    right = alpha * plain(a) @ plain(b) + beta * c
    assert_allclose(ks.gemm(a, b, c=c, alpha=alpha, beta=beta), right, rtol=1e-5)
    assert_allclose(ks.gemm(a, b, c=c, alpha=Foreign(alpha), beta=beta), right, rtol=1e-5)
    on_host = {"alpha": numpy.float32(alpha[0]), "beta": numpy.array(beta[0, 0])}
    assert_allclose(ks.gemm(a, b, c=c, **on_host), right, rtol=1e-5)


def test_c_and_the_bias_have_the_type_of_the_result():
    a, b = random(2, 5, 5, dtype="float16")
    total = random(5, 5)
    right = plain(a) @ plain(b) + total
    assert_allclose(ks.gemm(a, b, c=total, out=total), right, rtol=1e-6)
    assert ks.gemm(a, b, bias=random(5), out_dtype=numpy.float32).dtype == "float32"


def test_gating_takes_the_halves_of_one_weight():
    a, weight = random(2, 5, 7, dtype="float16") - 0.5, random(6, 7, dtype="float16")
    bias, up_bias = random(2, 3)
    gate, up = weight[:3].T, weight[3:].T
    right = numpy.maximum(plain(a) @ gate + bias, 0) * (plain(a) @ up + up_bias)
    found = ks.gemm(a, gate, up=up, bias=bias, up_bias=up_bias, activation="relu", out_dtype="f32")
    assert_allclose(found, right, atol=1e-5)
    assert ks.gemm_problem(a, gate, up=up)["gated"] == "yes"


def each_element(blocks, down, across, shape):
    return plain(blocks).repeat(down, -2).repeat(across, -1)[..., : shape[-2], : shape[-1]]


@pytest.mark.parametrize(("m", "n", "k"), [(5, 300, 260), (1, 200, 100), (3, 1, 130), (2, 2, 256)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_shapes_of_scales_give_the_mode(m, n, k, batch):
    a, b = fp8(*batch, m, k), fp8(n, k).T

    def check(a_scale, b_scale, a_each, b_each):
        found = ks.gemm(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype="f32")
        assert_allclose(found, (plain(a) * a_each) @ (plain(b) * b_each), atol=1e-3)

    one, rows, cols = random(1), random(*batch, m, 1), random(1, 2 * n)[:, ::2]
    for a_scale, a_each in (one.reshape(()), one), (rows, rows), (rows[..., 0], rows):
        for b_scale in cols, cols[0], cols.T:
            check(a_scale, b_scale, a_each, cols)
        check(a_scale, spread(one, 1, n), a_each, one)
        check(a_scale, None, a_each, 1)

    k_blocks, n_blocks = -(-k // 128), -(-n // 128)
    for a_scale in itertools.islice(views(*batch, m, k_blocks), 4):
        for b_scale in views(k_blocks, n_blocks):
            a_each = each_element(a_scale, 1, 128, a.shape)
            check(a_scale, b_scale, a_each, each_element(b_scale, 128, 128, b.shape))


def test_each_product_of_a_batch_may_have_a_scale_of_its_own():
    for m, b in itertools.product([1, 4], [fp8(6, 32).T, fp8(3, 6, 32).mT]):
        a, a_scale, b_scale = fp8(3, m, 32), random(3, 1, 1), random(*b.shape[:-2], 1, 1)
        found = ks.gemm(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype="f32")
        assert_allclose(found, (plain(a) * a_scale) @ (plain(b) * b_scale), atol=1e-4)


def test_fp8_poses_the_problem_of_its_scales():
    a, b = fp8(16, 256), fp8(384, 256).T
    for scaling, a_shape, b_shape in [
        ("tensor", (1,), (1,)),
        ("row", (16, 1), (1, 384)),
        ("block", (16, 2), (2, 3)),
    ]:
        problem = ks.gemm_problem(a, b, a_scale=random(*a_shape), b_scale=random(*b_shape))
        assert str(problem) == f"m=16,n=384,k=256,dtype=e4m3,layout=nt,scaling={scaling}"
    assert ks.gemm_problem(a, b, fast_accumulate=True)["fast_accumulate"] == "yes"


ENDS = numpy.array([2, 2, 3, 8], "int32").view(Array)
GROUP_OF_ROW = numpy.array([0, 0, 2, 3, 3, 3, 3, 3])


def grouped(a, b):
    return numpy.einsum("rk,rkn->rn", a[:8], b[GROUP_OF_ROW])


def test_grouped_gemm_takes_views_and_gating():
    a = random(10, 9, dtype="float16")[:, :7]
    for weights in random(4, 7, 6, dtype="float16"), random(4, 6, 7, dtype="float16").mT:
        gate, up, out = weights[..., :3], weights[..., 3:], random(10, 5)[:, :3]
        untouched = out[8:].copy()
        ks.grouped_gemm(a, gate, ENDS, up=up, out=out)
        right = grouped(plain(a), plain(gate)) * grouped(plain(a), plain(up))
        assert_allclose(out, numpy.vstack([right, untouched]), rtol=1e-5)
    problem = ks.grouped_gemm_problem(a.copy(), weights, ENDS)
    assert str(problem) == "groups=4,rows=10,n=6,k=7,dtype=f16"


def test_grouped_gemm_takes_scales_for_each_group():
    a, b = fp8(8, 260), fp8(4, 130, 260).mT
    rows, cols, each = random(8, 1), random(4, 1, 140)[..., :130], random(4, 1, 1)
    a_blocks, b_blocks = random(3, 8).T, random(4, 2, 3).mT
    blocks = each_element(a_blocks, 1, 128, a.shape), each_element(b_blocks, 128, 128, b.shape)
    for a_scale, b_scale, a_each, b_each in [
        (rows[0], each[0], rows[0], each[0]),
        (rows, each, rows, each),
        (rows[:, 0], each[:, 0, 0], rows, each),
        (rows, cols, rows, cols),
        (rows, cols[:, 0], rows, cols),
        (rows, cols.mT, rows, cols),
        (a_blocks, b_blocks, *blocks),
    ]:
        found = ks.grouped_gemm(a, b, ENDS, a_scale=a_scale, b_scale=b_scale, out_dtype="f32")
        assert_allclose(found, grouped(plain(a) * a_each, plain(b) * b_each), atol=1e-3)


X, HALF = random(4, 4), random(4, 4, dtype="float16")
EXPERTS = random(4, 4, 4, dtype="float16")
A8, B8 = fp8(4, 256), fp8(384, 256).T
THREE_LEVELS = random(3, 3, 3, 4, 4)[:2, :2, :2]


def with_scales(a_scale, b_scale, **more):
    return lambda: ks.gemm(A8, B8, a_scale=a_scale, b_scale=b_scale, out_dtype="f32", **more)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ks.gemm(THREE_LEVELS, THREE_LEVELS), ValueError, "fold into 2 evenly spaced"),
        (lambda: ks.gemm(random(2, 4, 4)[::-1], X), ValueError, "a with evenly spaced matrices"),
        (lambda: ks.gemm(X, X, c=random(4, 1)), ValueError, "c with rows of adjacent"),
        (lambda: ks.gemm(X, X, c=random(2, 4, 4)), ValueError, r"c of shape \(4, 4\), or one"),
        (lambda: ks.gemm(X, X, bias=X), ValueError, "c takes other shapes"),
        (lambda: ks.gemm(X[None], random(2, 4, 4), bias=random(2, 1, 4)), ValueError, "bias with"),
        (lambda: ks.gemm(X, X, out=spread(random(4), 4, 4)), ValueError, "out with rows"),
        (lambda: ks.gemm(X, X, out_dtype="float16"), TypeError, "out_dtype float32, not float16"),
        (lambda: ks.gemm(HALF, HALF, out=X, out_dtype="f16"), TypeError, "out of type float16"),
        (lambda: ks.gemm(HALF, HALF, out=X, bias=HALF[0]), TypeError, "bias of type float32"),
        (lambda: ks.gemm(HALF, HALF, up=HALF.T), ValueError, "up with the strides of b"),
        (lambda: ks.gemm(HALF, HALF, up=HALF[:2]), ValueError, r"up of shape \(4, 4\)"),
        (lambda: ks.gemm(HALF, HALF, up_bias=HALF[0]), ks.ArgumentError, "need the matrix up"),
        (lambda: ks.gemm(X, X, a_scale=random(1)), TypeError, "in FP8, since they have scales"),
        (lambda: ks.gemm(A8, HALF), TypeError, "b of type float8_e4m3fn or float8_e5m2"),
        (lambda: ks.gemm(A8, fp8(256, 16), out_dtype="f32"), ks.UnsupportedError, "layout nt"),
        (with_scales(HALF[0], None), TypeError, "a_scale of type float32"),
        (with_scales(random(4, 2), random(3, 2)), ValueError, "transpose its block scales too"),
        (with_scales(random(4, 2), random(1)), ValueError, r"\(4, 2\) and \(2, 3\); not a_scale"),
        (with_scales(random(1, 4), None), ValueError, r"of shapes \(4, 1\) and \(1, 384\)"),
        (with_scales(spread(random(2), 4, 2), random(2, 3)), ValueError, "positive strides"),
        (with_scales(random(4)[::-1], None), ValueError, "a_scale with positive strides"),
        (with_scales(random(1), random(1), up=B8), ValueError, "expected up_scale"),
        (with_scales(None, random(384), up=B8, up_scale=random(1)), ValueError, "up_scale of sh"),
        (lambda: ks.grouped_gemm(X, EXPERTS, ENDS), TypeError, "a of type"),
        (lambda: ks.grouped_gemm(HALF, HALF, ENDS), ValueError, r"\(groups, k, n\)"),
        (lambda: ks.grouped_gemm(HALF.T, EXPERTS, ENDS), ValueError, "a with rows of adjacent"),
        (lambda: ks.grouped_gemm(HALF, EXPERTS, ENDS[:3]), ValueError, r"ends of shape \(4,\)"),
        (lambda: ks.grouped_gemm(HALF, EXPERTS, ENDS.astype("i8")), TypeError, "of type int32"),
        (lambda: ks.grouped_gemm(HALF, EXPERTS, None), TypeError, "expected ends"),
        (lambda: ks.grouped_gemm(HALF, spread(HALF, 4, 4, 4), ENDS), ValueError, "of its own"),
        (
            lambda: ks.grouped_gemm(A8, fp8(4, 8, 256).mT, ENDS, b_scale=random(1, 8)),
            ValueError,
            "scales of its own for each group",
        ),
    ],
)
def test_what_cannot_be_served_gets_an_exception_that_says_what_would_do(call, error, message):
    with pytest.raises(error, match=message):
        call()
