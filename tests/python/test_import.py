"""What importing and replaying must keep apart."""

import json

import pytest

import kernelselect as ks
from kernelselect._report import sources


def records(path):
    return json.loads(path.read_text())["records"]


@pytest.fixture
def tuned(tmp_path):
    """A log and results of one problem, tuned for time and then for a gain that disagrees."""
    description = ks.Description("k")
    description.add_size("n")
    description.add_parameter("b", [1, 2, 3, 4])
    description.set_host_function(lambda problem, config: 10.0 * config["b"])
    description.add_metric("gain", "b * b")
    family = description.family()
    files = {"results": tmp_path / "tuned.json", "log": tmp_path / "log.jsonl"}
    ks.tune(ks.Collector(family), 8, **files)
    ks.tune(ks.Collector(family, objective="gain", maximize=True), 8, **files)


def test_a_log_gives_a_record_for_each_objective(command, tmp_path, tuned):
    command("results", "import", "log.jsonl", "--into", "r.json")
    winners = {r.get("objective"): r["leaders"][0]["config"] for r in records(tmp_path / "r.json")}
    assert winners == {None: {"b": 1}, "gain": {"b": 4}}


def test_a_report_shows_the_winner_for_each_objective(tmp_path, tuned):
    (section,) = sources.read(tmp_path / "log.jsonl")
    chosen = {choice.strategy: choice.time_us for choice in section.choices}
    assert chosen == {"selector": 10, "selector for gain": 40}


def test_an_export_has_the_winner_that_is_chosen(command, tuned):
    cache = command("results", "export", "tuned.json", "--format", "kernel-tuner").stdout
    assert json.loads(cache)["objective"] == "time"


def test_a_replay_searches_for_the_time_that_it_is_scored_by(command, tuned):
    line = ["replay", "log.jsonl", "--strategy", "exhaustive", "--benchmarks", 4, "--json"]
    assert json.loads(command(*line).stdout)["fraction_of_optimum"] == 1


def test_a_replay_is_no_newer_than_its_recording(tmp_path, tuned):
    ks.tune(ks.Collector.replay(tmp_path / "log.jsonl"), 8, results=tmp_path / "replayed.json")
    (replayed,) = records(tmp_path / "replayed.json")
    assert replayed["measured_at"] <= max(
        r["measured_at"] for r in records(tmp_path / "tuned.json")
    )


def test_a_replay_leaves_a_newer_record_in_its_place(tmp_path, tuned):
    results = tmp_path / "tuned.json"
    before = records(results)
    budget = ks.Budget(benchmarks=4)
    ks.tune(ks.Collector.replay(tmp_path / "log.jsonl"), 8, budget=budget, results=results)
    assert records(results) == before


def test_two_gpus_are_not_pooled_under_one_name(command, tmp_path):
    lines = [{"version": "1.0", "key": "add", "tunable_parameters": ["b"]}]
    for b, gpu in enumerate(["Tesla T4", "NVIDIA A10"]):
        where = {"device_name": gpu}
        lines.append({"config": [b], "problem_size": [8], "time": 1, "environment": where})
    (tmp_path / "add.wisdom").write_text("".join(json.dumps(line) + "\n" for line in lines))
    line = ["results", "import", "add.wisdom", "--into", "r.json"]
    assert "several GPUs" in command(*line, "--gpu", "T4", status=1).stderr
    command(*line, "--family", "sum", "--problem", "dtype=f32")
    assert len(records(tmp_path / "r.json")) == 2


def test_two_types_are_not_pooled_as_one(command, tmp_path, tuned):
    log = tmp_path / "log.jsonl"
    text = log.read_text()
    log.write_text("".join(text.replace('"n":8', f'"n":8,"dtype":"{t}"') for t in ("f32", "f64")))
    line = ["results", "import", log, "--into", "r.json", "--problem", "dtype=f64"]
    assert "several problems" in command(*line, status=1).stderr


@pytest.mark.parametrize("problem", ["n=4,096", "n=1.000", "n=4.096", "1.000x8", "dtype=flaot"])
def test_a_mistyped_problem_is_not_stored(command, tmp_path, write_cache, problem):
    line = ["results", "import", write_cache(), "--into", "r.json", "--problem", problem]
    assert "is no problem" in command(*line, status=1).stderr
    assert not (tmp_path / "r.json").exists()
