"""The selector on the recordings of examples/kernels: what signals gain, and the advice."""

import gzip
import json
import statistics
from pathlib import Path

import pytest

import kernelselect as ks

RECORDINGS = Path(__file__).resolve().parents[2] / "examples/kernels/recordings"
TIMES_ALONE = {"without_geometry": True, "without_compile_facts": True, "without_counters": True}


def replay(kernel):
    return ks.Collector.replay(RECORDINGS / f"{kernel}.jsonl.gz")


def mean_loss(kernel, strategy, benchmarks=12, **limits):
    collector, budget = replay(kernel), ks.Budget(benchmarks=benchmarks, **limits)
    optimum = collector.optimum_us(collector.problems[0])
    runs = (ks.tune(collector, strategy=strategy, budget=budget, seed=seed) for seed in range(30))
    return statistics.mean(1 - optimum / run.winners[0].time_us for run in runs)


@pytest.mark.parametrize(
    ("kernel", "signal", "profiles"), [("nbody", "geometry", 0), ("convolution", "counters", 12)]
)
def test_a_signal_lowers_the_loss(kernel, signal, profiles):
    informed = ks.Selector(**TIMES_ALONE | {f"without_{signal}": False})
    blind = ks.Selector(**TIMES_ALONE)
    assert mean_loss(kernel, informed, profiles=profiles) < 0.8 * mean_loss(kernel, blind)


def test_compile_facts_help_where_no_compile_can_be_spared():
    blind = ks.Selector(without_compile_facts=True)
    losses = [mean_loss("stencil", strategy, 40, compiles=40) for strategy in ("selector", blind)]
    assert losses[0] < 0.8 * losses[1]


@pytest.mark.parametrize("kernel", sorted(path.stem for path in RECORDINGS.parent.glob("*.json")))
def test_it_beats_random_search_on_every_kernel(kernel):
    assert mean_loss(kernel, "selector", 20) < mean_loss(kernel, "random", 20)


def test_no_benchmark_goes_to_what_the_cost_model_rules_out():
    collector = ks.Collector.replay(RECORDINGS.parents[2] / "tests/bench/recordings/gemm.jsonl.gz")
    for problem in collector.problems:
        run = ks.tune(collector, [problem], budget=ks.Budget(benchmarks=12))
        assert max(trial.time_us for trial in run.trials) < 3 * collector.optimum_us(problem)


def test_the_counters_of_another_size_help():
    priors = [RECORDINGS / "convolution-other-size.jsonl.gz"]
    informed = ks.Selector(priors, **TIMES_ALONE | {"without_counters": False})
    blind = ks.Selector(priors, **TIMES_ALONE)
    assert mean_loss("convolution", informed, 6) < mean_loss("convolution", blind, 6)


def test_renaming_everything_changes_nothing(tmp_path):
    text = gzip.decompress((RECORDINGS / "sgemm.jsonl.gz").read_bytes()).decode()
    for number, name in enumerate(["sgemm", "block_size_x", "block_size_y", "tile_x", "tile_y"]):
        text = text.replace(f'"{name}"', f'"name{number}"')
    (tmp_path / "renamed.jsonl").write_text(text)
    budget = ks.Budget(benchmarks=16, profiles=16)
    named, renamed = (
        [trial.time_us for trial in ks.tune(collector, budget=budget).trials]
        for collector in (replay("sgemm"), ks.Collector.replay(tmp_path / "renamed.jsonl"))
    )
    assert named == renamed


def test_advice_reaches_the_winner_and_the_log(tmp_path):
    log = tmp_path / "log.jsonl"
    run = ks.tune(replay("sgemm"), strategy="exhaustive", budget=ks.Budget(profiles=600), log=log)
    advice = run.winners[0].advice
    assert "issue slots fell by" in advice and "each doubling of tile_y" in advice
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [
        line["advice"] for line in lines if line.get("phase") == "profile" and "advice" in line
    ] == [advice]
