"""What the report says about one tuning run."""

import json
import os
import re
import shlex
import sys
from html import unescape
from pathlib import Path

import pytest
from browser import MARKUP, drawn

import kernelselect as ks
from kernelselect._report import sources

TIMES = "\N{MULTIPLICATION SIGN}"
RECORDINGS = Path(__file__).parents[2] / "examples/experiments/recordings"
PARAMETERS = {"tile": [4, 8, 16, 32], "unroll": [1, 2, 4], "idle": [False, True]}


def time_us(problem, config):
    """The default takes 60 at n=1, and the best, with tile 16 and unroll 2, takes 10."""
    tile = {4: 5, 8: 2, 16: 1, 32: 3}[config["tile"]]
    return problem["n"] * 10.0 * tile * {1: 1.2, 2: 1, 4: 1.1}[config["unroll"]]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def tune(log):
    def run(measure=time_us, problems=1, name="blur", parameters=PARAMETERS, aim=None, **options):
        description = ks.Description(name)
        description.add_size("n")
        for parameter, values in parameters.items():
            description.add_parameter(parameter, values)
        description.add_metric("area", "tile * tile")
        if aim:
            description.set_objective(aim, True)
        description.set_host_function(measure, version="1")
        options = {"strategy": "exhaustive", "log": log} | options
        return ks.tune(ks.Collector(description.family(), samples=1), problems, **options)

    return run


@pytest.fixture
def page(tmp_path, monkeypatch):
    """The words of the report, in order."""
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda _: "")  # it takes a second

    def words(*runs):
        html = ks.report(*runs, out=tmp_path / "report.html").read_text()
        html = re.sub(r"<(script|style).*?</\1>", "", html, flags=re.DOTALL)
        html = re.sub(r"</?(strong|code|b)>", "", html)
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())

    return words


def tunings(source):
    return list(sources.read(source)[0].tunings.values())


def edit(log, change):
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps(line) + "\n" for line in change(lines)))


def test_a_run_and_its_log_open_with_the_winner_its_gain_and_its_line(tune, log, page):
    run = tune()
    best = dict(run.best.config)
    for words in page(run), page(log):
        parts = [
            "Winner tile=16, unroll=2",
            f"10 µs. 6.00{TIMES} as fast as the default (60 µs).",
            f"config = {best}",
            "Best configurations 24 of the 24",
            "Which parameters mattered",
            "0 of 24 configurations failed",
            "No profile names one",
        ]
        places = [words.index(part) for part in parts]
        assert places == sorted(places)


def test_an_objective_to_maximize_decides_the_winner_and_the_gain(tune, log, page):
    run = tune(aim="area")
    for words in page(run), page(log):
        assert "Winner tile=32" in words
        assert f"area = 1,024, in 36 µs. 64.00{TIMES} as good as the default (area = 16)" in words


def test_an_objective_below_zero_gets_no_ratio(tune, page):
    run = tune(lambda _, config: {"time_us": 1, "score": -64 / config["tile"]}, aim="score")
    assert "score = -2, in 1 µs. The default has score = -16." in page(run)


def test_the_winner_is_the_runs_and_not_the_luckiest(tune, log, page):
    tune(lambda _, config: 100 - config["tile"] / 100)
    assert "Winner tile=4, unroll=1, idle=false 99.96 µs. The default is the winner" in page(log)
    assert "too close to displace the default" in page(log)


def test_a_resumed_log_is_one_run_and_a_killed_one_has_a_best_so_far(tune, log, page):
    tune(strategy="grid", budget=ks.Budget(3))
    assert tune().info.resumed == 3
    (tuning,) = tunings(log)
    assert (len(tuning.trials), tuning.winner["time_us"]) == (24, 10)
    edit(log, lambda lines: lines[:-1])
    assert "Best so far tile=16, unroll=2" in page(log)


def test_a_log_that_was_saved_with_sorted_keys_is_resumed_as_the_same_run(tune, log):
    tune(strategy="grid", budget=ks.Budget(3))
    edit(log, lambda lines: json.loads(json.dumps(lines, sort_keys=True)))
    tune()
    assert [len(tuning.trials) for tuning in tunings(log)] == [24]


def test_the_latest_version_of_a_kernel_comes_first(tune, log, page):
    tune(name="old")
    tune(name="new")
    words = page(log)
    assert words.index("new on") < words.index("old on")


def test_each_problem_has_its_own_winner_or_none(tune, log, page):
    def measure(problem, config):
        return "wrong" if problem["n"] == 3 else time_us(problem, config)

    run = tune(measure, [1, 2, 3])
    for words in page(run), page(log):
        assert f"n=2 20 6.00{TIMES} tile=16, unroll=2" in words
        assert "n=3 no winner" in words


def test_a_default_that_failed_gives_no_gain(tune, log, page):
    run = tune(lambda problem, config: "wrong" if config["tile"] == 4 else time_us(problem, config))
    for words in page(run), page(log):
        assert "The default gave a wrong result, so there is no gain" in words
        assert "6 gave a wrong result" in words
        assert "All of them have tile=4." in words


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("data", "Its output was checked against the answer."),
        ("config", "may be the wrong one: 6 disagreed with it"),
        ("itself", "Not verified: it is the reference"),
        ("none", "Not verified: its output was not checked"),
    ],
)
def test_the_winner_says_what_it_was_checked_against(tune, log, page, reference, said):
    tune(lambda problem, config: "wrong" if config["tile"] == 8 else time_us(problem, config))
    check = {"reference": reference, "reference_text": "the answer"}
    edit(log, lambda lines: [line | check if "phase" in line else line for line in lines])
    assert said in page(log)


def test_the_winners_bottleneck_comes_with_its_advice(tune, log, page):
    best = dict(tune().best.config)
    found = {"bottleneck": "latency", "evidence": "warps wait", "advice": "raise <unroll>"}
    edit(log, lambda lines: [x | found if x.get("config") == best else x for x in lines])
    assert "Bottleneck latency: warps wait Advice: raise <unroll>" in page(log)


def test_parameters_are_ranked_by_their_effect_also_in_a_biased_sample(tune, log):
    tune()
    shares = {effect.parameter: effect.share for effect in tunings(log)[0].effects()}
    assert list(shares) == ["tile", "unroll", "idle"]
    assert (shares["tile"] > 0.9, shares["idle"]) == (True, pytest.approx(0, abs=1e-6))

    def is_kept(config):
        """`idle` goes with the fast tiles, as if the search had found both at once."""
        return config["idle"] == (config["tile"] in (8, 16)) or config["unroll"] == 2

    edit(log, lambda lines: [x for x in lines if "config" not in x or is_kept(x["config"])])
    assert {each.parameter: each.share for each in tunings(log)[0].effects()}["idle"] < 0.05


def test_one_parameter_and_one_trial(tune, page):
    options = {"parameters": {"tile": [4, 8]}, "log": None}
    assert "4: 4 µs 8: 8 µs" in page(tune(lambda _, config: config["tile"], **options))
    assert "It takes two" in page(tune(lambda *_: 1, budget=ks.Budget(1), **options))


def test_a_run_in_which_everything_failed_is_explained(tune, log, page):
    with pytest.raises(ks.NotFoundError):
        tune(lambda _, config: "compile_failed" if config["tile"] == 32 else "wrong")

    def with_messages(lines):
        for number, line in enumerate(lines):
            if line.get("outcome") == "wrong":
                line["failure"] = f"out[{number}] is {-number / 7}, not 1e-0{number % 9}"
            elif "outcome" in line:
                line["failure"] = f"k.cu(1): warning: unused\nptxas error: {number:#x} bytes"
        return lines

    edit(log, with_messages)
    causes = tunings(log)[0].causes()
    assert [(each.message[:4], len(each.trials)) for each in causes] == [("ptxa", 6), ("out[", 18)]
    words = page(log)
    assert "every configuration failed 6 did not compile. Start with the compiler's" in words
    assert "18 gave a wrong result. When no configuration agrees with the reference" in words
    assert "Winner" not in words


def test_kernel_tuners_files_open_whole(write_cache, page, tmp_path, caplog):
    cache = write_cache()
    t4 = tmp_path / "t4.json"
    t4.write_text(ks.export_log(cache, "t4"))
    for words in page(cache), page(t4):
        assert "Winner tile=32, unroll=2 1,000 µs. No default was measured" in words
        assert f"1.75{TIMES} as fast as the median" in words
        assert "-Dtile=32 -Dunroll=2" in words
        assert "1 of 12 configurations failed. 1 did not compile" in words
    assert not caplog.records

    contents = {"objective": "GFLOP/s"} | json.loads(cache.read_text())
    for entry in contents["cache"].values():
        entry["GFLOP/s"] = entry["tile"] * entry["unroll"]
    cache.write_text(json.dumps(contents)[:-2] + ",")  # as an interrupted run leaves it
    assert "Winner tile=64, unroll=4 GFLOP/s = 256" in page(cache)

    for entry in contents["cache"].values():
        entry["time"] = "RuntimeFailedConfig"
    cache.write_text(json.dumps(contents))
    assert "every configuration failed 12 did not launch" in page(cache)


def test_the_compilers_line_keeps_each_value_whole(tune, log, page):
    tune(lambda *_: 1, parameters={"tile": [1], "scale": [2.0], "type": ["unsigned int"]})
    log.write_text(log.read_text().replace('"name":"host"', '"name":"events"'))
    line = re.search("For the compiler (.*?) Copy", page(log))[1]
    assert shlex.split(line) == ["-Dtile=1", "-Dscale=2.0", "-Dtype=unsigned int"]


def test_a_built_in_familys_line_names_a_legal_plan(page):
    words = page(RECORDINGS / "layernorm.jsonl.gz")
    line = re.search(r"ks.Plan\(ks.default_context\(\), (.*?)\) Copy", words)[1]
    problem, config = eval(line)
    assert (
        ks.Config("layernorm", config, problem.default("H100")).why_illegal(problem, "H100") is None
    )
    assert " registers " in words


def test_the_command_hands_over_to_python(tune, log, command, tmp_path):
    tune()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command("report", log, "--out", "a b.html", PATH=path, PYTHONPATH=Path(ks.__file__).parents[1])
    assert "Winner" in (tmp_path / "a b.html").read_text()
    assert "needs python3" in command("report", log, PATH=tmp_path, status=1).stderr


USE_THE_PAGE = """
const link = document.querySelector("a[href$='-1']");
link.click();
const table = document.querySelector(`${link.hash} table`), seen = [];
const button = [...table.querySelectorAll("button")].find(each => each.textContent === "area");
for (const _ of ["ascending", "descending"]) {
    button.focus();
    document.activeElement.click();
    const column = button.parentElement.cellIndex;
    seen.push([...new Set([...table.tBodies[0].rows].map(row => row.cells[column].textContent))]);
}
const root = document.documentElement;
document.body.append(`[${seen.join(";")}] fits: ${root.scrollWidth <= root.clientWidth}`);
"""


def test_in_a_narrow_browser_the_table_sorts_and_names_stay_text(tune, log, tmp_path):
    tune(problems=[1, 2], parameters=PARAMETERS | {"idle": ["a", "b"]})

    def with_markup(lines):
        text = json.dumps(lines).replace('"blur"', json.dumps(MARKUP))
        for name in '"unroll"', '"a"', '"benchmark_seconds"':
            text = text.replace(name, json.dumps(MARKUP + name))
        header, first, *rest = json.loads(text)
        profile = {"phase": "profile", "bottleneck": "latency", "evidence": MARKUP}
        failure = {"outcome": "wrong", "failure": f"{MARKUP}\n{MARKUP * 9}"}
        return [header, first, first | profile, *rest, rest[0] | failure]

    edit(log, with_markup)
    dom = drawn(ks.report(log, out=tmp_path / "report.html"), USE_THE_PAGE, width=500)
    assert "[16,64,256,1,024;1,024,256,64,16] fits: true" in dom
    assert dom.count('aria-sort="descending"') == 1
    assert "<title>kernelselect report</title>" in dom
    assert "<img" not in re.sub(r'="[^"]*"', "", dom)
    assert f"latency</strong>: {MARKUP}" in unescape(dom)
