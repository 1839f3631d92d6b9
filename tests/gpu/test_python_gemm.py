"""ks.gemm() and ks.grouped_gemm() on PyTorch's tensors, against float64."""

import itertools

import pytest

import kernelselect as ks

pytestmark = pytest.mark.usefixtures("gpu")
torch = pytest.importorskip("torch")
functional = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def fp8():
    if ks.Device().capability != 90:
        pytest.skip("FP8 needs Hopper")
    return torch.float8_e4m3fn


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda").to(dtype)


def scales(*shape):
    return torch.rand(shape, device="cuda") + 0.5


def each_element(blocks, down, across, like):
    spread = blocks.double().repeat_interleave(down, -2).repeat_interleave(across, -1)
    return spread[..., : like.shape[-2], : like.shape[-1]]


def assert_close(ours, right, noise=1e-3):
    """To the rounding of the output, and `noise` times the typical element."""
    typical = right.square().mean().sqrt().item()
    rounding = torch.finfo(ours.dtype).eps
    torch.testing.assert_close(ours.double(), right, rtol=rounding, atol=noise * typical)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((264,), (264,)),
        ((1000, 264), (264,)),
        ((264,), (3, 264, 72)),
        ((2, 1, 70, 264), (3, 264, 72)),
        ((2, 3, 4, 9, 264), (2, 3, 1, 264, 72)),
        ((200000, 4, 16), (200000, 16, 8)),  # more than a grid has along y or z
    ],
)
def test_broadcasting(left, right):
    a, b = randn(*left), randn(*right)
    assert_close(ks.gemm(a, b), a.double() @ b.double())


def test_attention_on_views_of_a_fused_qkv():
    q, k, v = randn(2, 77, 3, 4, 64).permute(2, 0, 3, 1, 4)
    scores = ks.gemm(q, k.mT, alpha=0.125)
    assert_close(scores, q.double() @ k.double().mT / 8)
    merged = torch.empty(2, 77, 4, 64, device="cuda", dtype=q.dtype)
    ks.gemm(scores, v, out=merged.transpose(1, 2))
    assert_close(merged.transpose(1, 2), scores.double() @ v.double())


def test_a_causal_mask_is_shared_by_all_heads():
    (q, k), mask = randn(2, 3, 4, 130, 64), randn(130, 130).fill_(-torch.inf).triu(1)
    scores = ks.gemm(q, k.mT, c=mask)
    assert torch.equal(scores.isneginf(), mask.isneginf().expand_as(scores))
    assert_close(scores.tril(), (q.double() @ k.double().mT).tril())


@pytest.mark.parametrize(("m", "n", "k"), [(3, 500, 9000), (200, 300, 9000), (77, 83, 1001)])
def test_a_nan_or_an_infinity_stays_in_its_row_or_column(m, n, k):
    a, weight = randn(m, k), randn(n, k)
    a[0, -1], weight[-1, 0] = torch.nan, torch.inf
    ours = ks.gemm(a, weight.T)
    assert ours[0].isnan().all()
    assert ours[1:, -1].isinf().all()
    assert_close(ours[1:, :-1], a[1:].double() @ weight[:-1].double().T)


def test_a_gradient_accumulates_in_float32():
    dy, x, total = randn(5000, 136), randn(5000, 200), randn(136, 200, dtype=torch.float32)
    right = total + dy.double().T @ x.double()
    assert_close(ks.gemm(dy.T, x, c=total, out=total), right, noise=1e-4)


def test_a_bias_per_row_a_shared_c_and_the_exact_gelu():
    a, b = randn(130, 64, dtype=torch.float16) / 8, randn(64, 72, dtype=torch.float16)
    bias, c = randn(130, 1, dtype=torch.float32), randn(72, dtype=torch.float32)
    ours = ks.gemm(a, b, c=c, bias=bias, activation="gelu_exact", out_dtype=torch.float32)
    assert_close(ours, functional.gelu(a.double() @ b.double() + c + bias), noise=2e-5)


def test_a_graph_reads_alpha_and_beta_when_it_is_replayed():
    a, b, c = randn(3, 128, 128)
    alpha, beta = scales(2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        d = ks.gemm(a, b, c=c, alpha=alpha, beta=beta)
    for new_alpha, new_beta in (2, -3), (0, 1), (0.5, 0):
        alpha.fill_(new_alpha), beta.fill_(new_beta)
        graph.replay()
        assert_close(d, new_alpha * a.double() @ b.double() + new_beta * c.double())


@pytest.mark.parametrize("m", [3, 300])
def test_gating_with_the_halves_of_one_weight(m):
    x, (gate, up) = randn(m, 512) / 16, randn(2 * 200, 512).T.chunk(2, dim=1)
    right = functional.silu(x.double() @ gate.double()) * (x.double() @ up.double())
    assert_close(ks.gemm(x, gate, up=up, activation="silu"), right, noise=0.01)


def test_a_product_with_no_k_is_still_gated():
    x, weight, bias, up_bias = randn(5, 0), randn(0, 24), randn(24), randn(24)
    ours = ks.gemm(x, weight, up=weight, bias=bias, up_bias=up_bias, activation="relu")
    assert_close(ours, (bias.double().relu() * up_bias.double()).expand(5, 24))
    assert not ks.gemm(x, weight, up=weight, bias=bias).any()


def test_fp8_with_scales_as_other_libraries_keep_them(fp8):
    m, n, k = 70, 400, 528
    a, b = randn(m, k, dtype=fp8), randn(n, k, dtype=torch.float8_e5m2).T
    one, rows, cols = scales(), scales(m, 1), scales(n, 1)
    for a_scale, b_scale in (one, one), (rows, cols.T), (rows, cols), (one, cols), (rows, one):
        right = (a.double() * a_scale) @ (b.double() * b_scale.reshape(1, -1))
        assert_close(ks.gemm(a, b, a_scale=a_scale, b_scale=b_scale), right, noise=0.01)

    m_contiguous, padded_to_four, row_major = scales(5, m).T, scales(5, 72).T[:m], scales(m, 5)
    for a_scale in m_contiguous, padded_to_four, row_major:
        for b_scale in scales(4, 5).T, scales(5, 4):
            wide_a = a.double() * each_element(a_scale, 1, 128, a)
            right = wide_a @ (b.double() * each_element(b_scale, 128, 128, b))
            assert_close(ks.gemm(a, b, a_scale=a_scale, b_scale=b_scale), right, noise=0.01)


def test_a_gated_fp8_layer_takes_what_quantize_gives(fp8):
    x, weight, weight_scales = randn(2, 33, 512), randn(512, 512, dtype=fp8), scales(4, 4) / 16
    x_scales = torch.empty(2, 33, 4, device="cuda")
    x8 = ks.quantize(x, out_scale=x_scales)
    (gate, up), (gate_scales, up_scales) = weight.T.chunk(2, 1), weight_scales.T.chunk(2, 1)
    scaled = {"a_scale": x_scales, "b_scale": gate_scales, "up_scale": up_scales}
    ours = ks.gemm(x8, gate, up=up, activation="silu", **scaled)
    wide_weight = weight.double() * each_element(weight_scales, 128, 128, weight)
    both = (x8.double() * each_element(x_scales, 1, 128, x8)) @ wide_weight.T
    assert_close(ours, functional.silu(both[..., :256]) * both[..., 256:], noise=0.03)


def grouped(a, b, ends):
    bounds = itertools.pairwise([0, *ends.tolist()])
    return torch.cat([a[start:end] @ b[group] for group, (start, end) in enumerate(bounds)])


def random_ends(groups, rows):
    return torch.randint(rows + 1, (groups,), device="cuda").sort().values.int()


def test_a_graph_of_a_mixture_of_experts_is_replayed_with_other_routings():
    x, (gate, up) = randn(700, 256) / 16, randn(16, 2 * 136, 256).mT.chunk(2, dim=2)
    down, ends, y = randn(16, 136, 256), random_ends(16, 700), randn(700, 256)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        hidden = ks.grouped_gemm(x, gate, ends, up=up, activation="silu")
        ks.grouped_gemm(hidden, down, ends, out=y)
    for _ in range(3):
        ends.copy_(random_ends(16, 700))
        y.fill_(7)
        graph.replay()
        last = int(ends[-1])
        gates, ups = (grouped(x.double(), each.double(), ends) for each in (gate, up))
        assert_close(hidden[:last], functional.silu(gates) * ups, noise=0.01)
        assert_close(y[:last], grouped(hidden.double(), down.double(), ends))
        assert (y[last:] == 7).all()


def test_the_most_groups_with_nans_in_the_empty_ones():
    a, b, ends = randn(30000, 40), randn(65536, 40, 16), random_ends(65536, 30000)
    counts = ends.diff(prepend=ends.new_zeros(1))
    b[counts == 0] = torch.nan
    b_of_each_row = b.repeat_interleave(counts, 0).double()
    last = len(b_of_each_row)
    right = torch.einsum("rk,rkn->rn", a[:last].double(), b_of_each_row)
    assert_close(ks.grouped_gemm(a, b, ends)[:last], right)


def test_grouped_fp8(fp8):
    a, b, ends = randn(300, 384, dtype=fp8), randn(5, 256, 384, dtype=fp8).mT, random_ends(5, 300)
    rows, cols, each = scales(300), scales(5, 256), scales(5)
    a_blocks, b_blocks = scales(300, 3), scales(5, 2, 3).mT
    blocks = each_element(a_blocks, 1, 128, a), each_element(b_blocks, 128, 128, b)
    for a_scale, b_scale, a_each, b_each in [
        (rows, cols, rows[:, None], cols[:, None]),
        (rows[0], each, rows[0], each[:, None, None]),
        (a_blocks, b_blocks, *blocks),
    ]:
        ours = ks.grouped_gemm(a, b, ends, a_scale=a_scale, b_scale=b_scale)
        right = grouped(a.double() * a_each, b.double() * b_each, ends)
        assert_close(ours[: len(right)], right, noise=0.01)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    a, b = randn(90, 64, dtype=torch.float16), randn(3, 64, 40, dtype=torch.float16)
    ends, alpha = torch.tensor([1, 1, 90], device="cuda").int(), scales(1)
    lent = [cupy.from_dlpack(each) for each in (a, b, ends, alpha)]
    ours = ks.grouped_gemm(*lent[:3], out_dtype=cupy.float32)
    assert_close(torch.from_dlpack(ours), grouped(a.double(), b.double(), ends))
    ours = ks.gemm(*lent[:2], alpha=lent[3])
    assert_close(torch.from_dlpack(ours), alpha * a.double() @ b.double())
