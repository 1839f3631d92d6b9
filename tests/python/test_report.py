"""The HTML report, as headless Chromium draws it."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
import studied
from browser import MARKUP, drawn

import kernelselect as ks
from kernelselect._report import figures, sources

# Once the figures are drawn, picks the last problem from the last explorer's menu.
PICK = """
const menu = [...document.querySelectorAll("select[name=problem]")].pop();
menu.selectedIndex = menu.length - 1;
menu.dispatchEvent(new Event("change"));
"""


@pytest.fixture
def log(tmp_path):
    studied.record(tmp_path / "valley.jsonl")
    return tmp_path / "valley.jsonl"


@pytest.fixture
def report(tmp_path):
    def write(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "kernelselect", "report", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(Path(ks.__file__).parents[1])},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else tmp_path / "report.html"

    return write


def labels(dom):
    return {unescape(text) for text in re.findall(r">([^<]*)</text>", dom)}


def test_runs_and_a_log_are_drawn_and_names_stay_text(log, report, command, tmp_path):
    problems = [{"class": MARKUP, "problem": f"n={n}"} for n in (8, 12, 16)]
    strategies = ["random", {"name": "selector", "label": "<b>mine</b>"}]
    studied.write_experiment(
        tmp_path / "e.json", name=MARKUP, problems=problems, strategies=strategies
    )
    command("run", "e.json", "--out", "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    profile = {"phase": "profile", "bottleneck": "latency", "evidence": MARKUP}
    lines[0]["strategy"] = MARKUP
    log.write_text("".join(json.dumps(line) + "\n" for line in [*lines, lines[1] | profile]))

    dom = drawn(report("a", "b", log, "--svg", "figures"), PICK)
    assert "<title>kernelselect report</title>" in dom
    assert dom.count("<svg") == 12
    assert not re.search(r"<(img|link)\b|<b>mine", re.sub(r'="[^"]*"', "", dom))
    assert {"<b>mine</b>", "latency", "tile", "unroll"} <= labels(dom)
    assert MARKUP in unescape(dom)
    assert "Worst regression first" in dom
    times = [float(time.replace(",", "")) for time in re.findall(r"time, µs: ([\d.,]+)", dom)]
    assert max(times) > 1024  # the menu has moved the log's explorer on from n=8

    saved = {path.name: ElementTree.parse(path) for path in (tmp_path / "figures").iterdir()}
    assert len(saved) == 12
    assert "<b>mine</b>" in saved["1-budget-curve.svg"].getroot().itertext()


def test_the_curve_and_the_speed_ups_are_the_logs(log):
    (section,) = sources.read(log)
    rows = {each.name: each.spec["data"]["values"] for each in figures.draw(section, [])}
    defaults = {n: studied.time_us(n, 0, 1) / n for each in studied.SIZES.values() for n in each}
    speeds = {row["problem"]: row["speed"] for row in rows["speed-up"]}
    assert speeds == {f"n={n}": pytest.approx(ratio) for n, ratio in defaults.items()}
    first, last = rows["best-so-far"][0], rows["best-so-far"][-1]
    assert (first["low"], first["high"]) == (round(1 / defaults[512], 4), round(1 / defaults[8], 4))
    assert (last["benchmarks"], last["low"]) == (32, 1)


def test_what_is_still_growing_is_shown_as_far_as_it_goes(log, report, command, tmp_path):
    studied.write_experiment(tmp_path / "e.json")
    command("run", "e.json", "--out", "run", "--shard", "0/8")
    lines = log.read_bytes().splitlines(keepends=True)
    (tmp_path / "begun.jsonl").write_bytes(lines[0])
    log.write_bytes(b"".join(lines[:9]) + lines[9][:40])
    assert len(sources.read(log)[0].searches[0].times) == 8
    page = report("run", log, "begun.jsonl").read_text()
    assert (page.count("Not finished"), page.count('<div class="figure">')) == (3, 5)


def test_a_log_reads_the_same_however_it_was_saved(log, tmp_path):
    text = log.read_text().replace("\n", "\r\n").replace('"n":8}', '"n":8.0}')
    (tmp_path / "saved.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert sources.read(tmp_path / "saved.gz")[0].searches == sources.read(log)[0].searches
    lines = [json.dumps(json.loads(line), indent=2) for line in log.read_text().splitlines()]
    (tmp_path / "indented.jsonl").write_text("\n".join(lines))
    assert sources.read(tmp_path / "indented.jsonl")[0].searches == sources.read(log)[0].searches


def test_bad_input_is_named_and_no_log_is_written_over(log, report, tmp_path):
    assert "is not an HTML page" in report(log, "--out", log, status=2)
    assert "has no manifest.json" in report(".", status=1)
    assert "No such file" in report("absent", status=1)
    header, trial = log.read_text().splitlines(keepends=True)[:2]
    for text, cause in [
        ("", "has no line of a trial log"),
        (trial, "not a trial log"),
        (trial + header, ":1: it is not a kernelselect-trial-log"),
        (header + "{\n" + trial, ":2: not a line of a trial log"),
        (header + trial.replace("outcome", "result"), ":2: 'outcome' is missing"),
    ]:
        log.write_text(text)
        assert cause in report(log, status=1)
    assert not (tmp_path / "report.html").exists()
