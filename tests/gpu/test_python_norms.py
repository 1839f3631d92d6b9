"""The norms' Python calls on real tensors, against PyTorch in fp64."""

import pytest

import kernelselect as ks

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("gpu")
F = torch.nn.functional


def randn(*shape, dtype=torch.bfloat16):
    generator = torch.Generator("cuda").manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, device="cuda", generator=generator)


def assert_close(found, right, tolerance=2**-8):
    torch.testing.assert_close(found.double(), right, rtol=tolerance, atol=tolerance / 16)


def test_heads_of_a_fused_qkv_are_normalized_in_place_with_fp32_weights():
    qkv, weight = randn(3, 50, 12, 128), randn(128, dtype=torch.float32)
    right = qkv.double()
    right[:, :, 8:10] = F.rms_norm(right[:, :, 8:10], (128,), weight.double(), 1e-5)
    keys = qkv[:, :, 8:10]
    assert ks.layernorm(keys, weight, rms=True, out=keys) is keys
    assert_close(qkv, right)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("scales", ["(rows,)", "(rows, 1)", "blocks", "transposed blocks"])
def test_fp8_output(dtype, scales):
    x, weight = randn(77, 1000), randn(1000)
    out_scale = {
        "(rows,)": torch.empty(77, device="cuda"),
        "(rows, 1)": torch.empty(77, 1, device="cuda"),
        "blocks": torch.empty(77, 8, device="cuda"),
        "transposed blocks": torch.empty(8, 80, device="cuda").T[:77],
    }[scales]
    span = 128 if "blocks" in scales else 1000
    for call, right in (
        (lambda **fp8: ks.quantize(x, **fp8), x.double()),
        (
            lambda **fp8: ks.layernorm(x, weight, **fp8),
            F.layer_norm(x.double(), (1000,), weight.double()),
        ),
    ):
        y = call(out_dtype=dtype, out_scale=out_scale)
        assert y.dtype == dtype
        largest = torch.stack([part.abs().amax(1) for part in right.split(span, 1)], 1)
        assert_close(out_scale.reshape(77, -1) * torch.finfo(dtype).max, largest, 1e-5)
        values = y.float() * out_scale.reshape(77, -1).repeat_interleave(span, 1)[:, :1000]
        torch.testing.assert_close(
            values.double(), right, rtol=0.51 * torch.finfo(dtype).eps, atol=1e-4
        )


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize("weight_dtype", [torch.bfloat16, torch.float32])
def test_backward_matches_autograd(rms, weight_dtype):
    x, residual = randn(6, 700, 520), randn(700, 6, 521)[..., :520].transpose(0, 1)
    dy, dsum = randn(6, 700, 2, 520).unbind(2)
    weight, total = randn(520, dtype=weight_dtype), torch.empty_like(x)
    mean, rstd = torch.empty(2, 6, 700, device="cuda")
    ks.layernorm(x, weight, residual=residual, sum_out=total, mean=mean, rstd=rstd, rms=rms)
    found = ks.layernorm_backward(dy, total, weight, None if rms else mean, rstd, dresidual=dsum)

    leaves = [each.double().requires_grad_() for each in (total, weight, torch.zeros_like(weight))]
    y = (F.rms_norm if rms else F.layer_norm)(leaves[0], (520,), leaves[1], eps=1e-5) + leaves[2]
    rights = torch.autograd.grad((y, leaves[0] * 1), leaves, (dy.double(), dsum.double()))
    assert [each.dtype for each in found] == [torch.bfloat16, weight_dtype, weight_dtype]
    for gradient, right in zip(found, rights, strict=True):
        assert_close(gradient, right)


def test_backward_takes_pytorch_statistics_plans_and_graphs():
    x, dy, weight = randn(5000, 768), randn(5001, 768)[1:], randn(768)
    _, mean, rstd = torch.native_layer_norm(x, (768,), weight, None, 1e-5)
    inputs = dy, x, weight, mean, rstd
    dx, dweight, dbias = ks.layernorm_backward(*inputs)
    assert_close(dbias, dy.double().sum(0))

    plan = ks.Plan(ks.Context(), ks.layernorm_backward_problem(*inputs))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = ks.layernorm_backward(*inputs, plan=plan)
    graph.replay()
    assert all(map(torch.equal, replayed, (dx, dweight, dbias)))

    only_dx = ks.layernorm_backward(*inputs, dweight=False, dbias=False)
    assert only_dx[1:] == (None, None)
    assert_close(only_dx[0], dx.double(), 2**-7)


def test_backward_of_no_rows_gives_zeros():
    rows, statistics = randn(0, 64), torch.empty(0, device="cuda")
    dweight, dbias = randn(2, 64)
    ks.layernorm_backward(
        rows, rows, randn(64), statistics, statistics, dweight=dweight, dbias=dbias
    )
    assert not dweight.any()
    assert not dbias.any()
