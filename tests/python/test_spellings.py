"""One problem has one key however it is spelled, and no row, unit or metric goes unnoticed."""

import json
import subprocess
from pathlib import Path

import pytest

import kernelselect as ks

GEMM = {"m": 8, "n": 16, "k": 32, "dtype": "f16", "layout": "nn"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(family, problem, gpu="NVIDIA H100 80GB HBM3", tile=1, **more):
    leaders = [{"config": {"tile": tile}, "time_us": 1}]
    return {
        "family": family,
        "gpu": gpu,
        "problem": problem,
        "leaders": leaders,
        "method": "m",
    } | more


def results_of(*records):
    text = json.dumps({"format": "kernelselect-results", "version": 1, "records": records})
    return ks.Results(buffer=text.encode(), without_shipped=True)


def listed(results, **wanted):
    return json.loads(results.export("json", **wanted))["records"]


@pytest.mark.parametrize(
    "family, first, second",
    [
        ("gemm", GEMM, GEMM | {"batch": 1, "activation": "none"}),
        ("gemm", GEMM, {"K": 32.0, "N": "16", "M": 8, "dtype": "Half"}),
        ("gemm", GEMM, {"x": 8, "y": 16, "z": 32}),
        ("toy", {"n": 8, "dtype": "f32"}, {"DType": "FP32", "N": 8.0}),
        ("toy", {"n": 8}, {"n": 8, "dtype": "none"}),
        ("toy", {"x": 8}, {"x": 8, "y": 1, "z": 1}),
    ],
)
def test_two_spellings_are_one_key(family, first, second):
    assert len(listed(results_of(record(family, first), record(family, second)))) == 1
    assert results_of(record(family, first)).diff(results_of(record(family, second)))[1] == 0


@pytest.mark.parametrize(
    "family, first, second",
    [
        ("gemm", GEMM, GEMM | {"batch": 2}),
        ("toy", {"n": 1, "N": 2}, {"n": 2, "N": 1}),
        ("toy", {"x": 8, "y": 1, "z": 2}, {"x": 8, "y": 2, "z": 1}),
    ],
)
def test_two_problems_are_two_keys(family, first, second):
    assert len(listed(results_of(record(family, first), record(family, second)))) == 2


def test_a_users_kernel_called_gemm_does_not_get_the_built_in_defaults():
    sizes = {"m": 8, "n": 8, "k": 8}
    own = [record("gemm", each, source_hash="1") for each in (sizes, sizes | {"dtype": "f16"})]
    assert len(listed(results_of(*own))) == 2


def test_a_filter_knows_the_defaults():
    results = results_of(record("gemm", GEMM), record("gemm", GEMM | {"batch": 2}))
    assert [each["problem"] for each in listed(results, problem="batch=1,activation=none")] == [
        GEMM
    ]


def test_the_header_finds_a_record_by_any_spelling():
    fused = {"activation": "GELU", "dtype": "bfloat16", "k": 32, "layout": "nt", "m": 8, "n": 16}
    results = results_of(
        record("gemm", GEMM | {"batch": 1}, tile=1),
        record("gemm", fused, tile=2),
        record("gemm", fused | {"m": 32, "k": 8}, tile=3),
        record("toy", {"n": 8, "dtype": "FP16"}, "GeForce RTX 3060", tile=4),
        record("toy", {"n": 8}, "GeForce RTX 3060", tile=5),
    )
    Path("tuned.h").write_text(results.export("header"))
    cases = [
        ("gemm", "H100", "", 1),
        ("gemm", "h100 sxm", "layout=NN, activation=none,dtype=half", 1),
        ("gemm", "H100_80GB_HBM3", "dtype=bf16,layout=nt,activation=gelu", 2),
        ("gemm", "H100", "activation = gelu layout=nt DTYPE=BF16", 2),
        ("gemm", "H100", "dtype=bf16,layout=nt", 0),
        ("gemm", "H100", "colour=red", 0),
        ("gemm", "H100 PCIe", "", 0),
        ("toy", "NVIDIA GeForce RTX 3060", "dtype=float16", 4),
        ("toy", "rtx3060", "", 5),
        ("toy", "RTX 3060 Ti", "", 0),
    ]
    calls = "".join(f'show("{family}", "{gpu}", "{traits}");' for family, gpu, traits, _ in cases)
    Path("host.c").write_text(f"""
        #include <stdio.h>
        #include "tuned.h"
        static void show(const char *family, const char *gpu, const char *traits) {{
            const long long sizes[] = {{8, 16, 32}};
            const ks_tuned *found = ks_tuned_find(family, gpu, traits, sizes, 3);
            printf("%g ", found ? ks_tuned_value(found, "tile")->number : 0);
        }}
        int main(void) {{ {calls} }}""")
    subprocess.run(["cc", "host.c", "-o", "host"], check=True)
    assert list(map(int, subprocess.check_output(["./host"]).split())) == [c[-1] for c in cases]


def imported(contents, **options):
    Path("input").write_text(contents if isinstance(contents, str) else json.dumps(contents))
    results = ks.Results(without_shipped=True)
    results.import_file("input", **options)
    [only] = listed(results)
    return only


def t4(name, unit, **top):
    results = [
        {
            "configuration": {"lanes": lanes},
            "objectives": [name],
            "times": {"runtimes": [time]},
            "measurements": [{"name": name, "value": time, "unit": unit}] if name else [],
        }
        for lanes, time in [(32, 80), (64, 41.5)]
    ]
    return {"kernel_name": "k", "results": results} | top


@pytest.mark.parametrize(
    "contents",
    [
        t4("TotalDuration", "Microseconds", device_name="A40"),
        t4("latency", "µs", environment={"device_name": "A40"}),
        t4("time", "", metadata={"device": "A40", "timeunit": "microseconds"}),
        t4(None, "", Metadata={"Device": "A40", "TimeUnit": "Microseconds"}),
        t4("time", "us", metadata={"device": "A40"}, time_unit="s"),
    ],
)
def test_t4_gives_its_unit_and_gpu_in_many_places(contents):
    found = imported(contents)
    assert found["gpu"] == "NVIDIA A40"
    assert found["leaders"][0] == {"config": {"lanes": 64}, "time_us": 41.5}


@pytest.mark.parametrize(
    "contents", [t4("TotalDuration", "cycles"), t4("time", 3), t4(None, "", timeunit="ticks")]
)
def test_an_unknown_unit_is_refused(contents):
    with pytest.raises(ks.FormatError, match="unit of time"):
        imported(contents, gpu="A40")


def test_wisdom_may_have_comments():
    common = {"problem_size": [64], "environment": {"device_name": "A40"}}
    lines = [
        '# a 12" wafer',
        json.dumps({"key": "k", "objective": "time", "tunable_parameters": ["tile"]}),
        "  // " + json.dumps(common | {"config": [8], "time": 0.1}),
        json.dumps(common | {"config": [16], "time": float("nan")}),
        json.dumps(common | {"config": [32], "time": 0.25}),
    ]
    assert imported("\n".join(lines))["leaders"] == [{"config": {"tile": 32}, "time_us": 250}]


@pytest.fixture
def own_metric(write_cache):
    """A cache tuned for `quality`, which grows with the tile. One configuration lacks it."""
    cache = json.loads(write_cache().read_text()) | {"objective": "quality"}
    for entry in list(cache["cache"].values())[:-1]:
        entry["quality"] = entry["tile"] + entry["unroll"]
    Path("cache.json").write_text(json.dumps(cache))


@pytest.mark.parametrize(
    "options, winner, warning",
    [
        ([], (32, 2), "ranking by time"),
        (["--objective", "time"], (32, 2), ""),
        (["--objective", "quality"], (8, 2), "passing over 1 "),
        (["--objective", "quality", "--maximize"], (64, 2), "passing over 1 "),
    ],
)
def test_a_cache_is_ranked_by_the_users_metric(command, own_metric, options, winner, warning):
    said = command("results", "import", "cache.json", "--into", "r.json", *options).stderr
    assert warning in said if warning else not said
    chosen = command("select", "blur", "512x512", "--results", "r.json", "--gpu", "A10").stdout
    assert "tile={},unroll={}".format(*winner) in chosen


def test_an_objective_that_makes_no_sense_is_refused(command, own_metric):
    line = ["results", "import", "cache.json", "--into", "r.json"]
    assert 'no value of "qualty"' in command(*line, "--objective", "qualty", status=1).stderr
    assert "needs --objective" in command(*line, "--maximize", status=2).stderr
    assert "other than time" in command(*line, "--objective=time", "--maximize", status=1).stderr
    assert not Path("r.json").exists()


@pytest.mark.parametrize(
    "text, rows, warned_lines",
    [
        ("#,rows,cols\n1,8,64\n2,9,64\n", [8, 9], []),
        ("# rows,cols\n8,64\n# rows,cols\n9,64\n", [8, 9], []),
        ('class,rows,cols\n"#1 decode",8,64\n#2 prefill,9,64\n', [8], [3]),
        ("rows,cols\n# prose\n#8,64\n9,64\n", [9], [3]),
        ("8,64\nrows,cols\n9,64\n", [9], [1]),
    ],
)
def test_a_workloads_row_is_read_or_named(caplog, text, rows, warned_lines):
    Path("w.csv").write_text(text)
    assert [each["rows"] for each in ks.Workload(ks.Family("layernorm"), "w.csv").problems] == rows
    assert [int(message.split(":")[1]) for message in caplog.messages] == warned_lines
