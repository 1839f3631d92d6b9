"""kselect tune: on a pretended GPU anywhere, and on the real one where there is one."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

MATMUL = Path(__file__).resolve().parents[2] / "examples/matmul.json"


@pytest.fixture(params=["pretended", "real"])
def any_gpu(request, monkeypatch):
    if request.param == "real":
        request.getfixturevalue("gpu")
    else:
        pretence = Path(os.environ["KS_BUILD_DIR"], "tests/python/libpretend_gpu.so")
        monkeypatch.setenv("LD_PRELOAD", str(pretence))
        monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")


def selected(command, *line):
    return json.loads(command("select", *line, "--results", "r.json", "--json").stdout)


def test_what_is_tuned_is_selected_and_a_log_resumes(command, tmp_path, any_gpu):
    (tmp_path / "w.csv").write_text("rows,cols,weight\n100,520,3\n200,520,1\n")
    line = ["tune", "layernorm", "--workload", "w.csv", "--results", "r.json", "--log", "log.jsonl"]
    report = json.loads(command(*line, "--benchmarks", 6, "--json").stdout)
    assert (report["spent"]["benchmarks"], report["stop"]) == (6, "benchmarks")
    for each in report["problems"]:
        choice = selected(command, "layernorm", each["problem"])
        assert (choice["origin"], choice["config"]) == ("exact", each["best"]["config"])
    assert "resumed from the log" in command(*line, "--benchmarks", 8).stdout
    line = ["tune", "layernorm", "--refresh", "--results", "r.json", "--without-shipped"]
    refreshed = command(*line)
    assert (refreshed.stdout, refreshed.stderr) == ("No record is stale.\n", "")
    line[line.index("r.json")] = "misspelt.json"
    assert "there is no file misspelt.json" in command(*line).stderr


def test_a_named_configuration_is_timed_and_nothing_is_saved(command, tmp_path, any_gpu):
    config = json.loads(command("space", "layernorm", "100x520", "--json").stdout)["configs"][1]
    named = ",".join(f"{name}={value}" for name, value in config.items())
    line = ["tune", "layernorm", "100x520", "--config", named, "--warm", "--samples", 3]
    assert " us, spread " in command(*line).stdout
    (timing,) = json.loads(command(*line, "--json").stdout)["timings"]
    assert timing["trial"]["config"] == config
    assert timing["trial"]["time_us"] > 0
    assert list(tmp_path.iterdir()) == []


def test_results_that_could_not_be_saved_are_refused_before_tuning(command, tmp_path, any_gpu):
    (tmp_path / "bad.json").write_text("{")
    for path in "bad.json", "missing/r.json":
        line = ["tune", "layernorm", "8x8", "--results", path, "--log", "log.jsonl"]
        assert path in command(*line, status=1).stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("bad.json", "{")]


def test_results_that_are_no_regular_file_are_refused_before_tuning(command, tmp_path, any_gpu):
    os.mkfifo(tmp_path / "pipe")
    done = command("tune", "layernorm", "8x8", "--results", "pipe", status=1)
    assert "not a regular file" in done.stderr


@pytest.mark.parametrize("driver", ["stand_in", "gpu"])
def test_a_description_is_checked_and_tuned_in_a_worker(command, driver, request, monkeypatch):
    found = request.getfixturevalue(driver)
    if driver == "stand_in":
        monkeypatch.setenv("LD_LIBRARY_PATH", found["LD_LIBRARY_PATH"])
    check = "check", MATMUL, "256x256x256"
    assert "launched, but not checked" in command(*check).stdout  # the default is the reference
    assert "launched and verified" in command(*check, "--config", "rows_per_thread=4").stdout
    command("tune", MATMUL, "256x256x256", "--results", "r.json", "--benchmarks", 3)
    assert selected(command, MATMUL, "256x256x256")["origin"] == "exact"


def test_a_terminal_gets_a_bar_and_ctrl_c_saves_the_best_so_far(command, tmp_path, any_gpu):
    ours, theirs = pty.openpty()
    line = [os.environ["KSELECT"], "tune", "layernorm", "4000x4000", "--results", "r.json"]
    line += ["--strategy", "exhaustive", "--samples", "100"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs) as tuning:
        os.close(theirs)
        shown = b""
        while b"best" not in shown:
            shown += os.read(ours, 4096)
        tuning.send_signal(signal.SIGINT)
        assert b"stop: cancelled" in tuning.stdout.read()
    os.close(ours)
    assert (tuning.returncode, b"\r[" in shown) == (0, True)
    assert selected(command, "layernorm", "4000x4000")["origin"] == "exact"


def test_the_table_shows_the_objective_that_a_description_names(command, tmp_path, stand_in):
    description = {
        "name": "fill",
        "sizes": ["n"],
        "parameters": {"block_size_x": [32]},
        "kernel": {"source": "__global__ void fill() {}"},
        "metrics": {"per_us": "n / time_us"},
        "objective": {"signal": "per_us", "maximize": True},
    }
    (tmp_path / "fill.json").write_text(json.dumps(description))
    shown = command("tune", "fill.json", 64, "--results", "r.json", **stand_in).stdout
    assert shown.splitlines()[0].split()[-2:] == ["per_us", "config"]
