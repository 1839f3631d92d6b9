"""The programs of kernels/fitting that need no GPU."""

import csv
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import kernelselect as ks

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ["KS_BUILD_DIR"]) / "kernels/fitting"
RECORDING = ROOT / "examples/experiments/recordings/layernorm.jsonl.gz"


def run(*line, status=0):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def lib(tmp_path):
    shutil.copytree(ROOT / "lib/families", tmp_path / "families")
    return tmp_path


def constants(path):
    return {name: float(value) for name, value in re.findall(r"\.(\w+) = (.+),", path.read_text())}


def test_a_refit_follows_the_data_and_rewrites_the_constants(lib):
    lines = [json.loads(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]
    slower = [
        line | {"time_us": 2 * line["time_us"]} if "time_us" in line else line for line in lines
    ]
    (lib / "slower.jsonl").write_text("\n".join(map(json.dumps, slower)))
    report = run(TOOLS / "refit", lib, lib / "slower.jsonl").stdout

    errors = [float(error) for error in re.findall(r"([\d.]+)%", report)]
    before, cross_validated, fitted = errors[:3]
    assert before > 50
    assert fitted <= cross_validated < before / 2
    name = report.partition(":")[0]
    old, new = constants(ROOT / "lib" / name), constants(lib / name)
    assert list(new) == list(old)
    assert new != old
    assert lines[0]["gpu"]["name"] in (lib / name).read_text()


def test_the_network_learns_what_the_formula_has_no_term_for(lib):
    with gzip.open(ROOT / "kernels/fitting/data/gemm.hopper-h200.jsonl.gz") as log:
        header, *trials = map(json.loads, log)
    trials = trials[10000:11500]
    for trial in trials:
        trial["time_us"] *= 1.4 if trial["config"]["swap"] else 1
    (lib / "swapped.jsonl").write_text("\n".join(map(json.dumps, [header, *trials])))
    report = run(TOOLS / "refit", lib, lib / "swapped.jsonl").stdout

    before, cross_validated, _ = map(float, re.findall(r"([\d.]+)%", report))
    assert cross_validated < before / 3
    name = "families/gemm/hopper/network.inc"
    old, new = ((folder / name).read_text() for folder in (ROOT / "lib", lib))
    assert new != old
    assert new.count(",") == old.count(",")


@pytest.mark.parametrize("name", ["layernorm", "layernorm_backward"])
def test_the_norms_networks_agree_with_their_features(name):
    """With its formula alone, each family scores below 0.98 on the times that it was fitted to."""
    family, times = ks.Family(name), {}
    with gzip.open(ROOT / f"kernels/fitting/data/{name}-h200.jsonl.gz") as log:
        for trial in map(json.loads, log.readlines()[1:]):
            config = str(ks.Config(family, trial["config"]))
            times.setdefault(str(family.problem(**trial["problem"])), {})[config] = trial["time_us"]
    results, scores = ks.Results(without_shipped=True), []
    for problem, of_configs in times.items():
        chosen = str(results.choose(family.problem(problem), "H200").config)
        if chosen in of_configs:
            scores.append(min(of_configs.values()) / of_configs[chosen])
    assert len(scores) > 0.8 * len(times)
    assert statistics.geometric_mean(scores) > 0.985


def test_constants_out_of_order_are_refused(lib):
    for path in lib.rglob("fitted.inc"):
        path.write_text("\n".join(reversed(path.read_text().splitlines())))
    assert (
        "is not where the model's struct" in run(TOOLS / "refit", lib, RECORDING, status=1).stderr
    )


def test_a_plan_keeps_to_its_binaries_and_is_legal(tmp_path):
    workload = tmp_path / "problems.csv"
    workload.write_text(
        run(sys.executable, ROOT / "kernels/fitting/problems.py", "gemm.hopper", 12, 0).stdout
    )
    few, many = (run(TOOLS / "plan", "gemm", "H100", most, 6, 2, workload) for most in (3, 60))
    assert "with 3 binaries" in few.stderr
    plan = [line.split() for line in many.stdout.splitlines()]
    assert 0 < len(few.stdout.splitlines()) < len(plan)
    assert len({problem for problem, _ in plan}) == 12
    assert len(set(map(tuple, plan))) == len(plan)
    gemm, device = ks.Family("gemm"), ks.Device("H100")
    for problem, config in plan:
        assert ks.Config(gemm, config) in ks.Space(gemm.problem(problem), device)


def test_no_model_is_fitted_on_the_sizes_of_a_benchmark():
    def sizes(problem):
        return [str(problem.get(name)) for name in ("m", "n", "k", "rows", "cols")]

    scored = [
        sizes(row)
        for path in (ROOT / "tests/bench/workloads").glob("*.csv")
        for row in csv.DictReader(path.read_text().splitlines())
    ]
    for family in ("gemm.hopper", "layernorm"):
        drawn = run(sys.executable, ROOT / "kernels/fitting/problems.py", family, 2000, 0).stdout
        assert not [row for row in csv.DictReader(drawn.splitlines()) if sizes(row) in scored]
    for path in (ROOT / "kernels/fitting").glob("data/*.jsonl.gz"):
        with gzip.open(path) as log:
            listed = json.loads(log.readline())["problems"]
        assert not [entry for entry in listed if sizes(entry["problem"]) in scored]
