"""The registered operators: their values, gradients, and standing with PyTorch's tools."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch_checks import assert_as_good, error, ours

import kernelselect.torch as kt

ops = torch.ops.kernelselect
BF16 = torch.bfloat16
X, W, N, Y, K = (3, 16, 128), (64, 128), (64,), (3, 16, 64), (128,)


def halves(x, w, b):
    gate, up = F.linear(x, w, b).chunk(2, -1)
    return F.silu(gate) * up


# Ours, what it must equal, and the shapes of their arguments.
CASES = {
    "linear": (kt.linear, F.linear, [X, W, N]),
    "transposed": (lambda x, w: kt.linear(x, w.t()), torch.matmul, [X, W[::-1]]),
    "gelu": (
        lambda x, w, b: kt.linear(x, w, b, activation="gelu"),
        lambda x, w, b: F.gelu(F.linear(x, w, b), approximate="tanh"),
        [X, W, N],
    ),
    "residual": (
        lambda x, w, b, r: kt.linear(x, w, b, residual=r),
        lambda x, w, b, r: F.linear(x, w, b) + r,
        [X, W, N, Y],
    ),
    "batched": (
        lambda a, b, c: kt.gemm(a, b, c=c, activation="gelu_exact"),
        lambda a, b, c: F.gelu(a @ b + c),
        [X, (3, 128, 64), Y],
    ),
    "gated": (
        kt.gated_linear,
        lambda x, g, u, gb, ub: F.silu(F.linear(x, g, gb)) * F.linear(x, u, ub),
        [X, W, W, N, N],
    ),
    "gated, one bias": (
        lambda x, g, u, ub: kt.gated_linear(x, g, u, up_bias=ub),
        lambda x, g, u, ub: F.silu(F.linear(x, g)) * F.linear(x, u, ub),
        [X, W, W, N],
    ),
    "halved": (lambda x, w, b: kt.gated_linear(x, w, gate_bias=b), halves, [X, W, N]),
    "layer_norm": (kt.layer_norm, lambda x, w, b: F.layer_norm(x, K, w, b), [X, K, K]),
    "rms_norm": (
        lambda x, w, r: torch.cat(kt.rms_norm(x, w, residual=r)),
        lambda x, w, r: torch.cat([F.rms_norm(x + r, K, w, 1e-6), x + r]),
        [X, K, X],
    ),
}


def tensors(shapes, device, dtype=BF16, requires_grad=False):
    made = [0.3 * torch.randn(shape, device=device) for shape in shapes]
    return [each.to(dtype).requires_grad_(requires_grad) for each in made]


def with_gradients(function, given, dtype=None):
    given = [each.detach().to(dtype or each.dtype).requires_grad_() for each in given]
    y = function(*given)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(BF16).to(y)
    return [y, *torch.autograd.grad(y, given, dy)]


@pytest.mark.parametrize("case", CASES)
def test_values(case, device):
    function, stock, shapes = CASES[case]
    given = tensors(shapes, device)
    assert_as_good(function(*given), stock(*given), stock(*(each.double() for each in given)))


@pytest.mark.parametrize("case", CASES)
def test_our_kernel_runs_it(case, hopper):
    function, _, shapes = CASES[case]
    function(*tensors(shapes, hopper))
    assert len(ours()) == 1, kt.decisions()


@pytest.mark.parametrize("under_autocast", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_gradients(case, under_autocast, device):
    function, stock, shapes = CASES[case]
    given = tensors(shapes, device, torch.float32 if under_autocast else BF16)
    if under_autocast and case == "batched":
        given[-1] = given[-1].to(BF16)  # gemm() casts c, as addmm does
    casting = torch.autocast(device, BF16, enabled=under_autocast)
    found = [with_gradients(casting(each), given) for each in (function, stock)]
    for results in zip(*found, with_gradients(stock, given, torch.float64), strict=True):
        assert_as_good(*results)


def test_autocast_and_gradients_in_a_compiled_graph(device):
    given = tensors([X, W, N, Y], device, torch.float32)

    def function(x, w, b, r):
        y = ops.linear(x, w, b, r, "none", None)
        return ops.norm(y, b, None, None, 1e-5, False)[0]

    def stock(x, w, b, r):
        return F.layer_norm(F.linear(x, w, b) + r, N, b)

    casting = torch.autocast(device, BF16)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    found = [with_gradients(casting(each), given) for each in (compiled, stock)]
    for results in zip(*found, with_gradients(stock, given, torch.float64), strict=True):
        assert_as_good(*results)


def test_a_gradient_leaves_sizes_dynamic(device):
    def function(x, w):
        return ops.linear(x, w, None, None, "none", None)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in 16, 24:
            given = tensors([(3, length, 128), W], device)
            found = [with_gradients(each, given) for each in (compiled, F.linear)]
            assert all(error(*pair) < 0.004 for pair in zip(*found, strict=True))


def samples(device, dtype, requires_grad):
    x, w, u, b, r, g, batch = tensors(
        [X, W, W, N, Y, K, (3, 128, 64)], device, dtype, requires_grad
    )
    return {
        "gemm": (x, batch, b, r, "silu"),
        "linear": (x, w, b, r, "gelu", None),
        "gated_linear": (x, w, u, b, None, "silu"),
        "halved_linear": (x, w, b, "gelu_exact"),
        "norm": (
            x,
            g,
            g.detach().flip(0).requires_grad_(requires_grad),
            x.detach() * 2,
            1e-5,
            False,
        ),
    }


@pytest.mark.parametrize("name", ["gemm", "linear", "gated_linear", "halved_linear", "norm"])
def test_opcheck(name, device):
    torch.library.opcheck(getattr(ops, name), samples(device, BF16, True)[name])


def test_opcheck_of_those_without_gradients(device):
    x, w, b, g, experts = tensors([X, W, N, K, (2, 128, 64)], device)
    ends = torch.tensor([16, 48], dtype=torch.int32, device=device)
    _, mean, rstd = ops.norm_with_statistics(x, g, g, None, 1e-5, False)
    rest = None, None, None, None
    cases = {
        ops.grouped_gemm: (x.flatten(0, 1), experts, ends, *rest, "none", None),
        ops.norm_with_statistics: (x, g, None, x, 1e-5, True),
        ops.norm_backward: (x, x, g, mean, rstd, None, False, True),
        ops.quantize: (x,),
        ops.fp8_norm: (x, g, None, x, 1e-5, True),
    }
    for op, arguments in cases.items():
        torch.library.opcheck(op, arguments)

    # The check of schemas compares inputs with allclose(), which PyTorch lacks for FP8.
    checks = "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"
    arguments = *kt.quantize(x), *kt.quantize(w), b, *rest, "none", BF16
    torch.library.opcheck(ops.fp8_linear, arguments, test_utils=checks)


@pytest.mark.parametrize("name", ["gemm", "linear", "gated_linear", "halved_linear", "norm"])
def test_first_and_second_derivatives_of_the_registered_operators(name):
    given = samples("cpu", torch.float64, True)[name]

    def function(*arguments):
        result = getattr(ops, name)(*arguments)
        return tuple(result) if name == "norm" else result

    assert torch.autograd.gradcheck(function, given, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, given, fast_mode=True)


def test_a_result_may_be_written_in_place(device):
    x, w, b = tensors([X, W, N], device, torch.float64, requires_grad=True)
    ys = ops.linear(x, w, b, None, "none", None), F.linear(x, w, b)
    assert error(*(torch.autograd.grad(y.relu_().sum(), x)[0] for y in ys)) < 1e-12


def test_fp8(device):
    x, w, u, b = tensors([X, W, W, N], device)
    (x8, x_scale), (w8, w_scale), (u8, u_scale) = map(kt.quantize, (x, w, u))
    wide = [rows.double() * scale for rows, scale in ((x8, x_scale), (w8, w_scale), (u8, u_scale))]
    assert error(wide[0], x) < 0.03
    right = F.linear(*wide[:2], b.double())
    assert error(kt.fp8_linear(x8, x_scale, w8, w_scale, b), right) < 0.004
    gated = kt.fp8_linear(x8, x_scale, w8, w_scale, b, up=u8, up_scale=u_scale, activation="silu")
    assert error(gated, F.silu(right) * F.linear(wide[0], wide[2])) < 0.006


def test_fp8_with_block_scales(device):
    x8, w8 = (each.to(torch.float8_e4m3fn) for each in tensors([(16, 256), (256, 256)], device))
    x_scale, w_scale = torch.rand(16, 2, device=device), torch.rand(2, 2, device=device)
    x = x8.double() * x_scale.repeat_interleave(128, 1)
    w = w8.double() * w_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)
    assert error(kt.fp8_linear(x8, x_scale, w8, w_scale), x @ w.t()) < 0.004


def test_scales_that_could_lie_either_way_are_refused(device):
    rows, scale = kt.quantize(*tensors([(128, 128)], device))
    for x_scale, w_scale in (scale[:, 0], scale), (scale, scale[:, 0]), (scale, scale.t()):
        with pytest.raises(ValueError, match="of one element or of shape"):
            kt.fp8_linear(rows, x_scale, rows, w_scale)


def test_grouped_fp8(device):
    (a, a_scale), (w, w_scale) = map(kt.quantize, tensors([(32, 128), (2, 64, 128)], device))
    ends = torch.tensor([16, 32], dtype=torch.int32, device=device)
    right = (a.double() * a_scale).view(2, 16, 128) @ (w.double() * w_scale).mT
    got = kt.grouped_gemm(a, w.mT, ends, a_scale=a_scale, b_scale=w_scale.mT)
    assert error(got, right.flatten(0, 1)) < 0.004


def test_grouped(device):
    a, b = tensors([(48, 128), (3, 128, 64)], device)
    ends = torch.tensor([16, 16, 48], dtype=torch.int32, device=device)
    right = torch.cat([a[:16].double() @ b[0].double(), a[16:].double() @ b[2].double()])
    assert error(kt.grouped_gemm(a, b, ends), right) < 0.004


def test_fp8_and_grouped_refuse_a_gradient(device):
    x, w, b = tensors([(16, 128), W, (1, 128, 64)], device, requires_grad=True)
    ends = torch.tensor([16], dtype=torch.int32, device=device)
    for y in kt.fp8_linear(*kt.quantize(x), *kt.quantize(w)), kt.grouped_gemm(x, b, ends):
        with pytest.raises(RuntimeError, match="has no gradient"):
            y.sum().backward()


def test_bad_arguments_raise(device):
    x, w = tensors([X, W], device)
    with pytest.raises(ValueError, match="activation must be one of"):
        kt.linear(x, w, activation="tanh")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        kt.linear(x, w[:, :64])
    with pytest.raises(ValueError, match="both halves"):
        kt.gated_linear(x, w[:63])


@pytest.mark.filterwarnings("ignore:Mismatch dtype between input and weight")
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("rms", [False, True])
def test_norms_refuse_integers(rms, requires_grad, device):
    pixels = torch.arange(128, dtype=torch.uint8, device=device)[None]
    weight = torch.ones(128, device=device, requires_grad=requires_grad)
    with pytest.raises(RuntimeError, match=r"Byte|dtype"):
        (kt.rms_norm if rms else kt.layer_norm)(pixels, weight)
    with pytest.raises(RuntimeError, match=r"Byte|dtype"):
        ops.norm(pixels, weight, None, None, 1e-5, rms)


def test_tf32_follows_pytorchs_setting(hopper):
    x, w = tensors([(256, 512), (256, 512)], hopper, torch.float32)
    right = x.double() @ w.double().t()
    assert error(kt.linear(x, w), right) < 1e-6
    torch.backends.cuda.matmul.allow_tf32 = True
    assert 1e-5 < error(kt.linear(x, w), right) < 2e-3
    assert any("tf32" in each.problem for each in kt.decisions())
