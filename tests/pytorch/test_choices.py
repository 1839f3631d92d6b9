"""Who runs a problem: while its kernel compiles, after a race, and after preparing and tuning."""

import json
import threading

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch_checks import WIDTH, blocks, error

import kernelselect as ks
import kernelselect.torch as kt
from kernelselect.torch import _choices, _launches, _routing

BF16 = torch.bfloat16


@pytest.fixture
def operands(hopper):
    kt.configure()
    return [torch.randn(256, 256, device=hopper, dtype=BF16) for _ in range(2)]


def test_pytorch_serves_while_the_kernel_compiles(operands, monkeypatch):
    compiled = threading.Event()

    def slow_plan(*arguments):
        assert compiled.wait(30)
        return ks.Plan(*arguments)

    monkeypatch.setattr(_choices, "Plan", slow_plan)
    for _ in range(3):
        assert torch.equal(kt.linear(*operands), F.linear(*operands))
    assert [each.is_ours for each in kt.decisions()] == [False]
    compiled.set()
    kt.wait()
    assert [each.is_ours for each in kt.decisions()] == [True]


def test_pytorchs_kernels_agree_with_ours(hopper, monkeypatch):
    """Those that only a GPU has, and that serve while ours compile."""
    x, w = torch.randn(2, 128, 128, device=hopper, dtype=BF16)
    g, ends = x[0] + 2, torch.tensor([48, 128], dtype=torch.int32, device=hopper)

    def results():
        found = [kt.fp8_linear(*kt.quantize(x), *kt.quantize(w), g)]
        found.append(kt.grouped_gemm(x, torch.stack([w, x]), ends))
        for bias, rms in (w[0], False), (None, True):
            y, mean, rstd = torch.ops.kernelselect.norm_with_statistics(x, g, bias, None, 0.1, rms)
            arguments = w, x, g, mean, rstd, x, rms, not rms
            found += [y, rstd, *torch.ops.kernelselect.norm_backward(*arguments)]
        return found

    ours = results()
    assert all(each.is_ours for each in kt.decisions()), kt.decisions()
    monkeypatch.setattr(_routing.Operator, "route", lambda *_: (None, None))
    kt.configure()
    for mine, stock in zip(ours, results(), strict=True):
        assert mine.dtype == stock.dtype and error(mine, stock) < 0.01


def test_pytorch_serves_if_the_kernel_cannot_be_had(operands, monkeypatch, caplog):
    def no_plan(*_):
        raise ks.UnavailableError("no NVRTC")

    monkeypatch.setattr(_choices, "Plan", no_plan)
    monkeypatch.setattr(_choices, "_warnings_given", set())
    kt.configure(repeatable=True)
    assert torch.equal(kt.linear(*operands), F.linear(*operands))
    assert [each.reason for each in kt.decisions()] == ["no NVRTC"]
    assert "no NVRTC" in caplog.text


@pytest.mark.parametrize("is_ours_slowed", [False, True])
def test_the_winner_of_the_race_serves(is_ours_slowed, operands, monkeypatch):
    owner, name = (_launches.Launch, "enqueue") if is_ours_slowed else (_routing.LINEAR, "stock")
    original = getattr(owner, name)

    def slowed(*arguments):
        torch.cuda._sleep(50_000_000)
        return original(*arguments)

    kt.linear(*operands)
    kt.wait()
    for _ in range(_choices.CALLS_BEFORE_RACE - 1):
        kt.linear(*operands)
    monkeypatch.setattr(owner, name, slowed)
    while kt.decisions()[0].reason == "not raced yet" and kt.decisions()[0].calls < 200:
        torch.cuda._sleep(20_000_000)  # so that a busy host spoils no sample
        assert error(kt.linear(*operands), F.linear(*operands)) < 0.004
    (decision,) = kt.decisions()
    assert "against PyTorch's" in decision.reason
    assert decision.is_ours != is_ours_slowed


def test_a_layer_that_pytorch_has_won_goes_straight_to_it(operands, monkeypatch):
    x, weight = operands
    layer = kt.accelerate(torch.nn.Linear(256, 256, False, x.device, BF16).requires_grad_(False))
    layer(x)
    kt.wait()
    (choice,) = _choices.choices.values()
    choice.is_final, choice.is_ours = True, False
    layer(x)
    with monkeypatch.context() as patch:
        patch.delattr(_routing.Operator, "run")
        assert torch.equal(layer(x), F.linear(x, layer.weight))
        assert torch.equal(kt.linear(x, weight), F.linear(x, weight))
    assert choice.calls == 4  # which tune() needs to share out its time

    layer(x[:8])
    kt.linear(x, weight, residual=x)
    assert len(kt.decisions()) == 3
    kt.configure(repeatable=True)
    layer(x)
    assert [each.is_ours for each in kt.decisions()] == [True]


@pytest.mark.parametrize("fp8", [False, True])
@torch.no_grad()
def test_a_prepared_model_runs_our_kernels_from_its_first_call(fp8, hopper):
    kt.configure()
    model = kt.accelerate(blocks(hopper, BF16).eval(), fp8)
    kt.prepare(model, range(15, 17))
    prepared = set(_choices.choices)
    for shape in (3, 5), (16,):
        model(torch.randn(*shape, WIDTH, device=hopper, dtype=BF16))
    assert set(_choices.choices) == prepared
    assert kt.decisions() and all(each.is_ours for each in kt.decisions())


def test_tuning_writes_a_file_that_is_used_again(operands, tmp_path):
    x, weight = operands[0][:40], operands[1][:72]
    kt.linear(x, weight)
    (run,) = kt.tune(tmp_path / "tuned.json", seconds=4)
    assert json.loads((tmp_path / "tuned.json").read_text())

    (tmp_path / "tuned.json").rename(tmp_path / "moved.json")
    kt.configure(results=tmp_path / "moved.json", repeatable=True)
    assert error(kt.linear(x, weight), F.linear(x, weight)) < 0.004
    (choice,) = _choices.choices.values()
    assert (choice.plan.choice.origin, choice.plan.choice.config) == ("exact", run.best.config)


def test_a_bad_results_file_is_refused_at_once(tmp_path):
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(ks.FormatError):
        kt.configure(results=tmp_path / "bad.json")
