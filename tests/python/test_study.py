"""Experiments on recordings, their summaries and comparisons, and races of host functions."""

import csv
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
from pathlib import Path

import jsonschema
import pytest
import studied

import kernelselect as ks

ROOT = Path(__file__).resolve().parents[2]
EXPERIMENTS = sorted((ROOT / "examples/experiments").glob("*.json"))


def validate(value, name):
    jsonschema.validate(value, json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text()))


@pytest.fixture
def run(command, tmp_path):
    studied.record(tmp_path / "valley.jsonl")

    def carry_out(out="run", *options, status=0, **changes):
        studied.write_experiment(tmp_path / "e.json", **changes)
        done = command("run", "e.json", "--out", out, *options, status=status)
        return done.stderr if status else tmp_path / out

    return carry_out


def rows(text, **wanted):
    return [row for row in json.loads(text) if wanted.items() <= row.items()]


def decisions(folder, budget, strategy):
    return [
        decision
        for path in sorted(folder.glob(f"rounds/{budget}-seed*/decisions.json"))
        for search in json.loads(path.read_text())["searches"]
        for decision in search["decisions"]
        if search["strategy"] == strategy
    ]


def held_out(folder):
    problems = json.loads((folder / "manifest.json").read_text())["problems"]
    return {each["problem"]: each["class"] for each in problems if each["set"] == "held_out"}


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: path.name)
def test_shipped_experiments_load_and_fit_the_schema(path):
    ks.Experiment(path)
    validate(json.loads(path.read_text()), "experiment")


def test_the_smoke_experiment_runs_with_no_gpu(command):
    command("run", ROOT / "examples/experiments/smoke.json", "--out", "run")
    summary = command("summarize", "run", "--json").stdout
    curve = rows(summary, strategy="selector", set="calibration", **{"class": "all"})
    assert [row["benchmarks"] for row in curve] == [6, 9, 12, 18, 40]
    assert all(row["vs_random"] > 1 for row in curve)


@pytest.mark.parametrize("name", ["smoke", "smoke_layernorm"])
def test_the_shipped_recordings_bring_a_cost_model_and_counters(name, command):
    command("run", ROOT / f"examples/experiments/{name}.json", "--out", "run")
    summary = command("summarize", "run", "--json").stdout
    row = rows(summary, strategy="selector", set="calibration", **{"class": "all"})[-1]
    assert row["correlation:cost_model_us"] > 0
    assert "bandwidth" in row["bottlenecks"]


def test_a_live_run_does_not_measure_again_what_its_logs_hold(run, command, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"{os.environ['KS_BUILD_DIR']}/tests/python/libpretend_gpu.so")
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    live = {"recording": None, "family": "layernorm", "problems": ["8x8", "16x8"], "seeds": 1}
    live |= {"strategies": ["random", "selector"], "budgets": [5], "timing": {"samples": 1}}
    round_ = run(**live) / "rounds/5-seed0"
    whole = json.loads((round_ / "decisions.json").read_text())["searches"]
    assert all(search["seconds"] > 0 for search in whole)

    (round_ / "decisions.json").unlink()
    lines = (round_ / "1.jsonl").read_text().splitlines(keepends=True)
    (round_ / "1.jsonl").write_text("".join(lines[:3]) + lines[3][:30])
    run(**live)
    resumed = json.loads((round_ / "decisions.json").read_text())["searches"]
    assert [(search["resumed"], search["seconds"]) for search in resumed] == [(5, None), (2, None)]
    assert [search["decisions"] for search in resumed] == [search["decisions"] for search in whole]
    assert all(row["vs_default"] for row in rows(command("summarize", "run", "--json").stdout))


def test_only_strategies_with_profiles_learn_bottlenecks(run, command, tmp_path):
    counter = "dram__throughput.avg.pct_of_peak_sustained_elapsed"
    issue = "smsp__issue_active.avg.pct_of_peak_sustained_active"
    with (tmp_path / "valley.jsonl").open("r+") as log:
        for trial in list(map(json.loads, log)):
            if trial.get("phase") == "search" and trial["outcome"] == "ok":
                signals = {counter: 80 + 10 / trial["time_us"], issue: 5}
                print(json.dumps(trial | {"phase": "profile", "signals": signals}), file=log)
    blind = {"name": "selector", "label": "blind", "without_profiles": True}
    run(strategies=[blind, "selector"], budgets=[{"benchmarks": 9, "profiles": 4}])
    found = rows(command("summarize", "run", "--json").stdout, set="calibration")
    columns = "strategy", "profiles", "bottlenecks", f"correlation:{counter}"
    assert {tuple(row[key] for key in columns) for row in found} == {
        ("blind", 0, "", None),
        ("selector", 4, "bandwidth 100%", -1),
    }


def test_the_files_of_a_run_fit_their_schemas(run, tmp_path):
    folder = run(budgets=[{"benchmarks": 4, "profiles": 1}], seeds=[7])
    validate(json.loads((tmp_path / "e.json").read_text()), "experiment")
    validate(json.loads((folder / "manifest.json").read_text()), "run")
    validate(json.loads((folder / "rounds/4+1p-seed7/decisions.json").read_text()), "run")
    validate(json.loads((folder / "results.json").read_text()), "results")


def test_held_out_problems_are_never_tuned_and_borrow_from_their_neighbours(run):
    folder = run()
    unseen = held_out(folder)
    assert sorted(unseen.values()) == ["large", "small"]
    logs = "".join(path.read_text() for path in folder.rglob("*.jsonl"))
    tried = {json.loads(line).get("problem", {}).get("n") for line in logs.splitlines()}
    assert len(tried - {None}) == 4
    assert tried.isdisjoint(int(problem[2:]) for problem in unseen)
    for each in decisions(folder, 4, "exhaustive"):
        assert each["time_us"] == each["optimum_us"]
        if each["problem"] in unseen:
            assert (each["origin"], each["benchmarks"]) == ("neighbor", 0)
            assert each["reason"].startswith("a leader of n=")
    assert {each["benchmarks"] for each in decisions(folder, 9, "random")} == {0, 9}


def test_the_split_follows_its_seed_and_not_the_order(run):
    def split(seed, order):
        sizes = studied.SIZES
        problems = [{"class": key, "problem": f"n={n}"} for key in sizes for n in sizes[key]]
        changes = {"problems": problems[::order], "split": {"held_out": 0.33, "seed": seed}}
        return frozenset(held_out(run(f"run{seed}{order}", seeds=1, budgets=[1], **changes)))

    assert split(0, 1) == split(0, -1)
    assert len({split(seed, 1) for seed in range(5)}) > 1


def test_the_summary_is_what_the_decisions_give(run, command):
    folder = run()
    summary = command("summarize", folder, "--json").stdout

    def times(strategy, key="time_us"):
        made = decisions(folder, 9, strategy)
        return statistics.geometric_mean(
            each[key] for each in made if each["problem"] not in held_out(folder)
        )

    key = {"budget": "9", "set": "calibration", "class": "all"}
    (row,) = rows(summary, strategy="selector", **key)
    ours = times("selector")
    assert row["vs_default"] == pytest.approx(times("selector", "default_us") / ours, abs=1e-3)
    assert row["vs_random"] == pytest.approx(times("random") / ours, abs=1e-3)
    assert row["vs_random_low"] < row["vs_random"] < row["vs_random_high"]
    loss = 100 * (ours / times("selector", "optimum_us") - 1)
    assert (row["loss_percent"], row["benchmarks"]) == (pytest.approx(loss, abs=0.01), 9)
    assert (row["correlation:misses"], row["correlation:hits"]) == (1, -1)
    (row,) = rows(summary, strategy="exhaustive", **key)
    assert (row["loss_percent"], row["benchmarks"], row["failures"]) == (0, 32, 1)


def test_labels_stay_text_in_every_format(run, command):
    label = '=1+1, "<b>|'
    folder = run(strategies=[{"name": "random", "label": label}], seeds=1)
    assert rows(command("summarize", folder, "--json").stdout)[0]["strategy"] == label
    table = list(csv.DictReader(command("summarize", folder, "--format", "csv").stdout.split("\n")))
    assert {row["strategy"] for row in table} == {"'" + label}
    assert r'"\<b\>\|' in command("summarize", folder, "--format", "markdown").stdout
    assert "Rank correlation" in command("summarize", folder).stdout
    assert "format of results" in command("summarize", folder, "--format", "t4", status=2).stderr


def test_a_regression_comes_first_and_the_rest_is_level(run, command, tmp_path):
    studied.record(tmp_path / "slower.jsonl", lambda n: 1.25 if n > 100 else 1)
    runs = run("before"), run("after", recording="slower.jsonl")
    found = rows(command("compare", *runs, "--json").stdout)
    ratios = [row["time_ratio"] for row in found]
    assert ratios == sorted(ratios, reverse=True)
    assert found[0]["class"] == "large"
    for row in rows(json.dumps(found), strategy="exhaustive"):
        ratio = {"large": 1.25, "small": 1, "all": round(math.sqrt(1.25), 3)}[row["class"]]
        assert (row["time_ratio"], row["seeds_agreeing"]) == (ratio, 1)
        assert row["verdict"] == ("slower" if row["class"] == "large" else None)


def test_one_run_is_held_against_its_first_strategy(run, command):
    found = command("compare", run(), "--json").stdout
    (row,) = rows(found, strategy="exhaustive", budget="4", set="calibration", **{"class": "all"})
    assert (row["against"], row["verdict"]) == ("random", "faster")
    assert row["time_ratio"] * row["vs_random"] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("gpu", {"name": "NVIDIA A10"}, "GPUs differ"),
        ("method", {"name": "graph-warm", "samples": 7}, "graph-warm with 7 samples"),
        ("family", {"name": "other"}, "families differ"),
    ],
)
def test_unlike_runs_are_not_pooled(run, command, tmp_path, key, value, cause):
    manifest = shutil.copytree(run(seeds=1), tmp_path / "other") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {key: value}))
    assert cause in command("compare", "run", "other", status=1).stderr


def test_unlike_budgets_are_not_pooled(run, command):
    runs = run("a", seeds=1), run("b", seeds=1, budgets=[4, 10])
    assert "has 4, 10" in command("compare", *runs, status=1).stderr


def test_shards_add_up_to_the_whole_and_missing_ones_are_named(run, command):
    whole = run("whole")
    parts = run("parts", "--shard", "1/3")
    for subcommand in ("merge", "summarize", "compare"):
        assert "lacks shard 0/3, shard 2/3" in command(subcommand, parts, status=1).stderr
    run("parts", "--shard", "2/3")
    run("parts", "--shard", "0/3")
    command("merge", parts)
    assert studied.contents(parts) == studied.contents(whole)
    assert command("summarize", parts).stdout == command("summarize", whole).stdout
    choice = command("select", "valley", "n=768", "--results", parts / "results.json", "--json")
    assert json.loads(choice.stdout)["config"] == {"tile": 6, "unroll": 3}


def test_a_killed_run_resumes_and_keeps_its_finished_rounds(run, command, tmp_path):
    whole = run("whole", seeds=30)
    line = [os.environ["KSELECT"], "run", "e.json", "--out", "run", "--verbose"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(step for step in process.stderr if "[10/" in step)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "run it again" in command("summarize", "run", status=1).stderr
    first = tmp_path / "run/rounds/4-seed0/0.jsonl"
    logged = first.read_text()
    assert studied.contents(run(seeds=30)) == studied.contents(whole)
    assert first.read_text() == logged


def test_progress_can_cancel_within_a_search(run, tmp_path):
    whole = run("whole")
    experiment, calls = ks.Experiment(tmp_path / "e.json"), []
    with pytest.raises(ks.CancelledError):
        experiment.run(
            tmp_path / "run", progress=lambda *call: calls.append(call) or len(calls) < 3
        )
    assert calls == [(0, 32, "budget 4, seed 0: random")] * 3
    experiment.run(tmp_path / "run")
    assert studied.contents(tmp_path / "run") == studied.contents(whole)


def test_nothing_is_written_over(run, tmp_path):
    run(seeds=1)
    assert 'differs from this one in "budgets"' in run(seeds=1, budgets=[5], status=1)
    (tmp_path / "results.json").write_text("mine")
    assert "would write over" in run(".", status=1)
    (tmp_path / "manifest.json").write_text("{}")
    assert "is not a kernelselect-run file" in run(".", status=1)
    assert (tmp_path / "results.json").read_text() == "mine"


def test_another_tools_recording_has_no_default(run, command, write_cache):
    folder = run(recording=str(write_cache()), problems=None, split=None, gpu="A10", budgets=[1])
    (row,) = rows(command("summarize", folder, "--json").stdout, strategy="exhaustive")
    assert (row["loss_percent"], row["vs_default"], row["failures"]) == (0, None, 1)


def test_a_file_as_an_editor_saves_it_gives_the_same_run(run, command, tmp_path):
    clean = run("clean", seeds=2)
    text = json.dumps(json.loads((tmp_path / "e.json").read_text()), indent="\t")
    text = text.replace("\n", "\r\n").replace('"seeds": 2', '"seeds": 2.0').replace("n=8", "n = 8")
    text = text.replace('"small"', '" Small"').replace('" Small"', '"small"', 1)
    (tmp_path / "saved.json").write_text(text.replace("\t4,", "\t4.0,"), encoding="utf-8-sig")
    command("run", "saved.json", "--out", "saved")
    assert studied.contents(tmp_path / "saved") == studied.contents(clean)


LIVE = {"recording": None, "family": "layernorm", "problems": ["8x8"], "split": None}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stratgies": []}, 'e.json: unknown key "stratgies"; the nearest is "strategies"'),
        (
            {"budgets": [4, {"benchmark": 2}]},
            'budgets[1]: unknown key "benchmark"; the nearest is "benchmarks"',
        ),
        ({"split": {"heldout": 0.5}}, 'split: unknown key "heldout"; the nearest is "held_out"'),
        (
            LIVE | {"timing": {"sample": 3}},
            'timing: unknown key "sample"; the nearest is "samples"',
        ),
        (LIVE | {"family": "gem"}, "neither built in nor a description"),
        (LIVE | {"problems": None}, '"problems" or "workload" is missing'),
        ({"version": 2}, "of version 1"),
        ({"strategies": None}, '"strategies" is missing'),
        ({"strategies": ["selctor"]}, 'strategies[0]: it is not "selector"'),
        ({"strategies": ["grid", "grid"]}, "the same label as strategies[0]"),
        ({"strategies": [{"name": "grid", "without_model": True}]}, "only the selector"),
        ({"budgets": [0]}, "benchmarks must be above 0"),
        ({"budgets": ["6"]}, "expected a whole number or an object"),
        ({"budgets": [{"profiles": 3}]}, "needs benchmarks or seconds"),
        ({"budgets": [{"seconds": 3}]}, "replaying takes no time"),
        ({"seeds": [1, 1]}, "the same value as seeds[0]"),
        ({"seeds": 10**9}, "from 1 to 10000"),
        ({"seeds": 10000, "budgets": list(range(1, 9))}, "the limit is 1000000"),
        ({"problems": ["n=8", "8"]}, "problems[1]: n=8 is listed twice"),
        ({"problems": ["n=9"]}, "no time for n=9"),
        ({"problems": ["n=8"]}, "none can be held out"),
        ({"split": {"held_out": 1}}, "between 0 and 1"),
        ({"timing": {}}, "its own timing"),
        ({"family": "gemm"}, "the recording is of valley"),
        ({"gpu": ["H100", "A10"]}, "must run on NVIDIA H100 80GB HBM3 or NVIDIA A10, not on"),
    ],
)
def test_a_faulty_experiment_is_refused_before_anything_is_written(run, tmp_path, changes, cause):
    assert cause in run(status=1, **changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("shard", ["2/2", "1", "/2", "-1/2", "0/0", "0/2x"])
def test_a_shard_counts_from_zero(command, shard):
    assert "I from 0" in command("run", "e", "--out", "o", f"--shard={shard}", status=2).stderr


def test_revisions_alternate_and_the_worst_comes_first(tmp_path):
    calls = []

    def revision(name, times):
        return studied.family(lambda problem, _: calls.append(name) or times[problem["n"]])

    before, after = revision("b", {1: 10, 2: 10, 3: 10}), revision("a", {1: 5, 2: 30, 3: "wrong"})
    (tmp_path / "w.csv").write_text("n\n1\n2\n3\n")
    options = {"workload": tmp_path / "w.csv", "samples": 4, "format": "json"}
    found, failures = ks.race_revisions(before, after, **options)
    assert failures == 1
    assert [(row["problem"], row["time_ratio"], row["outcome"]) for row in rows(found)] == [
        ("n=3", None, "wrong"),
        ("n=2", 3, "ok"),
        ("n=1", 0.5, "ok"),
    ]
    assert "baabbaab" in "".join(calls)
    with pytest.raises(ks.ArgumentError, match="same sizes"):
        ks.race_revisions(before, ks.Family("layernorm"))


def test_revisions_of_a_kernel_must_agree_on_their_buffers_and_compile(tmp_path):
    def revision(name, old="", new=""):
        (tmp_path / name).mkdir()
        for file in ("matmul.json", "matmul.cu"):
            text = (ROOT / "examples" / file).read_text()
            (tmp_path / name / file).write_text(text.replace(old, new))
        return ks.Description(path=tmp_path / name / "matmul.json").family()

    plain, device = revision("plain"), ks.Device("H100")
    with pytest.raises(ks.ArgumentError, match="the argument a differs"):
        ks.race_revisions(plain, revision("wider", '"m * k"', '"2 * m * k"'), device=device)
    with pytest.raises(ks.CompileError, match=r"the old revision cannot run: (?s:.*)undefined"):
        ks.race_revisions(revision("broken", "= 16;", "= sixteen;"), plain, device=device)
    with pytest.raises(ks.UnavailableError, match="only a stand-in"):
        ks.race_revisions(plain, revision("deeper", "= 16;", "= 8;"), device=device)
