"""Imports and exports, held against the real kernel_tuner package."""

import csv
import gzip
import io
import json
import os
import subprocess
from pathlib import Path

import jsonschema
import kernel_tuner
import numpy
import pytest
from kernel_tuner import file_utils, integration

import kernelselect as ks

ROOT = Path(__file__).parents[2]
SCHEMAS = Path(kernel_tuner.__file__).parent / "schema"
GPU = "NVIDIA RTX A4000"

# For Kernel Tuner's C backend, which takes what the function returns for its time. The best tile
# is a 64th of the size.
SOURCE = """
#include <math.h>
extern "C" float blur(int n) { return 1 + fabs(log2(n / 64.0 / tile)) + 0.25 * unroll; }
"""
PARAMETERS = {"tile": [2, 8, 32], "unroll": [2, 1]}


class Kselect:
    """The command, on the file results.json."""

    def __init__(self, command):
        self.command = command

    def run(self, *arguments, fails=False):
        done = self.command(*arguments, status=int(fails))
        return done.stderr if fails else done.stdout

    def select(self, family, problem, gpu=GPU):
        options = ["--results", "results.json", "--gpu", gpu, "--json"]
        choice = json.loads(self.run("select", family, problem, *options))
        return choice["config"], choice["origin"]

    def import_file(self, path, *options, fails=False):
        return self.run("results", "import", path, "--into", "results.json", *options, fails=fails)

    def export(self, format, *options):
        return self.run("results", "export", "--format", format, *options)


def validate(text, schema):
    document = json.loads(text)
    jsonschema.validate(document, json.loads(schema.read_text()))
    return document


@pytest.fixture
def kselect(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Kselect(command)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Kernel Tuner's own results and cache file, by size."""
    folder = tmp_path_factory.mktemp("kernel_tuner")
    tuned = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for n in (512, 2048):
            cache = folder / f"{n}.json"
            results, _ = kernel_tuner.tune_kernel(
                "blur",
                SOURCE,
                (n, n),
                [numpy.int32(n)],
                PARAMETERS,
                restrictions=["tile > 2 or unroll < 2"],
                metrics={"GFLOP/s": lambda p: p["unroll"] ** 2 / p["time"]},
                lang="C",
                cache=str(cache),
                iterations=2,
                quiet=True,
            )
            tuned[n] = (results, cache)
    return tuned


@pytest.fixture(scope="module")
def transpose(tmp_path_factory):
    """The results and the trial log of the example that tunes CPU code."""
    folder = tmp_path_factory.mktemp("transpose")
    files = [folder / "results.json", folder / "trials.jsonl"]
    subprocess.run([Path(os.environ["KS_BUILD_DIR"], "examples/transpose"), *files], check=True)
    return files


def test_caches_serve_the_nearest_size(kselect, runs):
    for _, cache in runs.values():
        kselect.import_file(cache, "--gpu", GPU)
    assert kselect.select("blur", "512x512") == ({"tile": 8, "unroll": 1}, "exact")
    assert kselect.select("blur", "1500x1500", "NVIDIA_RTX_A4000") == (
        {"tile": 32, "unroll": 1},
        "neighbor",
    )


def test_an_interrupted_cache_gives_way_to_the_finished_one_in_any_order(kselect, runs):
    lines = runs[2048][1].read_text().splitlines()
    last = next(i for i, line in enumerate(lines) if line.startswith('"8,1"'))
    Path("cut.json.gz").write_bytes(gzip.compress("\n".join(lines[: last + 1]).encode()))
    for path, tile in ("cut.json.gz", 8), (runs[2048][1], 32), ("cut.json.gz", 32):
        kselect.import_file(path, "--gpu", GPU)
        assert kselect.select("blur", "2048x2048")[0] == {"tile": tile, "unroll": 1}


@pytest.mark.parametrize("name", ["GFLOP/s", "energy_efficiency", "flops_per_energy"])
def test_a_cache_is_ranked_by_its_objective(kselect, runs, name):
    cache = json.loads(runs[512][1].read_text()) | {"objective": "GFLOP/s"}
    Path("cache.json").write_text(json.dumps(cache).replace("GFLOP/s", name))
    kselect.import_file("cache.json", "--gpu", GPU)
    assert kselect.select("blur", "512x512")[0] == {"tile": 8, "unroll": 2}


@pytest.mark.parametrize("objective", ["ms/step", "energy/sample", "energy/flops"])
def test_a_cost_per_something_is_not_taken_for_a_rate(kselect, write_cache, objective):
    path = write_cache(gpu=GPU)
    cache = json.loads(path.read_text()) | {"objective": objective}
    for entry in cache["cache"].values():
        entry[objective] = entry["time"]
    path.write_text(json.dumps(cache))
    kselect.import_file(path)
    assert kselect.select("blur", "512x512")[0] == {"tile": 32, "unroll": 2}


@pytest.mark.parametrize("objective", ["time", "GFLOP/s"])
def test_store_results_chooses_as_kernel_tuner_does(kselect, runs, objective):
    for n, (results, _) in runs.items():
        environment = {"device_name": "Some New GPU"}
        integration.store_results(
            "stored.json", "blur", SOURCE, PARAMETERS, (n, n), results, environment, 90, objective
        )
    kselect.import_file("stored.json")
    theirs = integration.TuneResults("stored.json")
    for n in runs:
        expected = theirs.get_best_config("Some_New_GPU", (n, n))["tunable_parameters"]
        assert kselect.select("blur", f"{n}x{n}", "some new gpu") == (expected, "exact")
    validate(Path("results.json").read_text(), ROOT / "docs/schemas/results.schema.json")


def test_a_record_without_a_time_shows_none(kselect):
    kselect.import_file(ROOT / "tests/fuzz/seeds/import/stored.json")
    table = kselect.run("select", "k", "4x4", "--results", "results.json", "--gpu", "T4")
    assert "exact" in table
    assert "\ntime" not in table


def test_t4_is_told_what_it_does_not_name(kselect, runs):
    file_utils.store_output_file("t4.json", runs[512][0], PARAMETERS)
    assert "does not name its kernel" in kselect.import_file("t4.json", fails=True)
    assert "does not name its GPU" in kselect.import_file("t4.json", "--family", "blur", fails=True)
    assert not Path("results.json").exists()
    kselect.import_file(
        "t4.json", "--family", "blur", "--gpu", GPU, "--problem", "n=512, dtype=FP32"
    )
    assert kselect.select("blur", "n=512,dtype=f32") == ({"tile": 8, "unroll": 1}, "exact")


def wisdom_lines():
    def record(config, size, time):
        environment = {"device_name": "NVIDIA_RTX_A4000"}
        return {"config": config, "problem_size": size, "time": time, "environment": environment}

    return [
        {"version": "1.0", "key": "add", "objective": "time", "tunable_parameters": ["b", "kind"]},
        record([64, "float"], [100, 1, 1], 0.5),
        record([32, "float"], [100, 1, 1], 0.25),
        record([1, "float"], [100, 1, 1], float("nan")),
        record([256, "float4"], [100000, 1, 1], 3),
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_wisdom_serves_the_nearest_size(kselect, indent):
    text = "".join(json.dumps(line, indent=indent) + "\n" for line in wisdom_lines())
    Path("add.wisdom").write_text(text, encoding="utf-8-sig", newline="\r\n")
    kselect.import_file("add.wisdom")
    assert kselect.select("add", "100") == ({"b": 32, "kind": "float"}, "exact")
    assert kselect.select("add", "50000x1x1") == ({"b": 256, "kind": "float4"}, "neighbor")
    assert "several problems" in kselect.import_file("add.wisdom", "--problem", "7", fails=True)


def test_padded_wisdom_serves_a_description_with_fewer_sizes(kselect):
    Path("add.wisdom").write_text("\n".join(map(json.dumps, wisdom_lines())))
    kselect.import_file("add.wisdom")
    parameters = {"b": [64, 32], "kind": ["float4", "float"]}
    description = {"name": "add", "sizes": ["n"], "parameters": parameters}
    Path("add.json").write_text(json.dumps(description))
    assert kselect.select("add.json", "100") == ({"b": 32, "kind": "float"}, "exact")


def test_a_faulty_record_is_named_and_nothing_is_imported(kselect):
    lines = wisdom_lines()
    lines[4]["config"].pop()
    Path("add.wisdom").write_text("\n".join(map(json.dumps, lines)))
    assert "add.wisdom:5: it needs a value" in kselect.import_file("add.wisdom", fails=True)
    assert not Path("results.json").exists()


def test_imported_records_serve_a_description_that_names_its_sizes(kselect, runs):
    kselect.import_file(runs[2048][1], "--gpu", GPU)
    description = {"name": "blur", "sizes": ["rows", "cols"], "parameters": PARAMETERS}
    Path("blur.json").write_text(json.dumps(description))
    assert kselect.select("blur.json", "rows=2048,cols=2048") == (
        {"tile": 32, "unroll": 1},
        "exact",
    )


def test_sizes_keep_their_order_when_a_tool_sorts_the_keys(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU), "--problem", "rows=64,cols=512,dtype=f32")
    header = kselect.export("header", "results.json")
    path = Path("results.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True, indent=2))
    assert kselect.select("blur", "64x512,dtype=f32")[1] == "exact"
    assert kselect.select("blur", "512x64,dtype=f32")[1] == "neighbor"
    assert kselect.export("header", "results.json") == header


def test_a_record_may_lack_a_parameter_that_has_one_value(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU))
    for values, origin in ([7], "exact"), ([7, 8], "default"):
        parameters = {"tile": [8, 32], "unroll": [1, 2], "halo": values}
        description = {"name": "blur", "sizes": ["w", "h"], "parameters": parameters}
        Path("blur.json").write_text(json.dumps(description))
        assert kselect.select("blur.json", "512x512")[1] == origin


def test_sizes_may_be_listed_as_strings(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU, size=["64", 512]))
    assert kselect.select("blur", "64x512")[1] == "exact"


def test_a_file_that_gives_no_size_serves_any(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU, size="n"))
    assert kselect.select("blur", "512x512") == ({"tile": 32, "unroll": 2}, "neighbor")


def test_imported_and_named_sizes_of_one_kernel_are_the_same_sizes(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU, size=(64, 512)))
    kselect.import_file(write_cache(gpu=GPU), "--problem", "rows=8,cols=16")
    for problem in "64x512", "rows=64,cols=512", "8x16":
        assert kselect.select("blur", problem)[1] == "exact"


def test_a_kernel_selected_by_name_takes_any_type_in_any_spelling(kselect, write_cache):
    kselect.import_file(write_cache(gpu=GPU))
    assert kselect.select("blur", "512x512,dtype=f32")[1] == "neighbor"
    kselect.import_file(write_cache(gpu=GPU), "--problem", "dtype=f32")
    path = Path("results.json")
    path.write_text(path.read_text().replace('"f32"', '"FP32"'))
    assert kselect.select("blur", "512x512,dtype=f32")[1] == "exact"


@pytest.mark.parametrize("option", ["--family", "--gpu", "--problem"])
def test_a_name_in_another_encoding_is_refused_as_that(kselect, write_cache, option):
    name = os.fsdecode("n=café".encode("latin-1"))
    assert "not UTF-8" in kselect.import_file(write_cache(), option, name, fails=True)


def test_wisdom_given_as_results_is_sent_to_import(kselect):
    Path("add.wisdom").write_text("\n".join(map(json.dumps, wisdom_lines())))
    assert "import it" in kselect.run("select", "add", "1", "--results", "add.wisdom", fails=True)


def test_a_log_imports_as_its_final_race(kselect, transpose):
    results, log = transpose
    kselect.import_file(log)

    def raced(path):
        records = json.loads(Path(path).read_text())["records"]
        return [
            (r["problem"], r["source_hash"], min(x["time_us"] for x in r["leaders"]))
            for r in records
        ]

    for ours, imported in zip(raced(results), raced("results.json"), strict=True):
        assert imported == (*ours[:2], pytest.approx(ours[2], rel=1e-4))


def test_a_log_keeps_the_order_of_its_sizes_when_a_tool_sorts_the_keys(kselect):
    description = ks.Description("blur")
    description.add_size("rows")
    description.add_size("cols")
    description.add_parameter("tile", [8, 32])
    description.set_host_function(lambda problem, config: config["tile"])
    ks.tune(ks.Collector(description.family()), (64, 512), log="log.jsonl")
    lines = map(json.loads, Path("log.jsonl").read_text().splitlines())
    Path("log.jsonl").write_text("".join(json.dumps(x, sort_keys=True) + "\n" for x in lines))
    kselect.import_file("log.jsonl", "--gpu", GPU)
    assert kselect.select("blur", "64x512")[1] == "exact"
    assert kselect.select("blur", "512x64")[1] == "neighbor"


def test_t4_exports_pass_the_schemas_and_can_be_read_back(kselect, transpose):
    results, log = transpose
    for source in [results], ["--log", log]:
        chosen = [*source, "--problem", "dtype=f64"]
        validate(kselect.export("t4-metadata", *chosen), SCHEMAS / "T4/1.0.0/metadata-schema.json")
        text = kselect.export("t4", *chosen)
        document = validate(text, SCHEMAS / "T4/1.0.0/results-schema.json")
        best = min(document["results"], key=lambda result: result["measurements"][0]["value"])
        Path("t4.json").write_text(text)
        Path("results.json").unlink(missing_ok=True)
        kselect.import_file("t4.json")
        gpu = document["metadata"]["device_name"]
        assert kselect.select("transpose", "512", gpu) == (best["configuration"], "exact")
    assert "several match" in kselect.run(
        "results", "export", results, "--format", "t4", fails=True
    )


def simulate(path, name, size):
    cache = json.loads(Path(path).read_text())
    names = cache["tune_params_keys"]
    measured = [[entry[key] for key in names] for entry in cache["cache"].values()]
    return kernel_tuner.tune_kernel(
        name,
        f"__global__ void {name}() {{}}",
        size,
        [],
        cache["tune_params"],
        restrictions=[f"[{', '.join(names)}] in {measured}"],
        cache=path,
        simulation_mode=True,
        quiet=True,
    )[0]


def test_kernel_tuner_simulates_on_our_log(kselect, transpose):
    log = transpose[1]
    kselect.export("kernel-tuner", "--log", log, "--problem", "dtype=f32", "--output", "cache.json")
    rows = csv.DictReader(
        io.StringIO(kselect.export("csv", "--log", log, "--problem", "dtype=f32"))
    )
    ours = {
        (int(row["tile_rows"]), int(row["tile_columns"]), row["in_order"]): float(row["time_us"])
        for row in rows
        if row["phase"] == "search"
    }
    theirs = {
        (result["tile_rows"], result["tile_columns"], result["in_order"]): 1e3 * result["time"]
        for result in simulate("cache.json", "transpose", 512)
    }
    assert len(ours) > 10
    assert theirs == pytest.approx(ours, abs=1e-3)


def test_failures_booleans_and_reals_survive_the_way_to_kernel_tuner(kselect):
    results = [
        {
            "configuration": {"on": on, "ratio": ratio},
            "invalidity": "correct" if on else "compile",
            "measurements": [{"name": "time", "value": ratio, "unit": "ms"}],
        }
        for on in (True, False)
        for ratio in (0.1, 2.0)
    ]
    metadata = {"kernel_name": "k", "problem_size": [4, 4]}
    Path("t4.json").write_text(json.dumps({"metadata": metadata, "results": results}))
    kselect.export("kernel-tuner", "--log", "t4.json", "--output", "cache.json")
    times = {(r["on"], r["ratio"]): r["time"] for r in simulate("cache.json", "k", (4, 4))}
    failed = "CompilationFailedConfig"
    assert times == {(True, 0.1): 0.1, (True, 2): 2, (False, 0.1): failed, (False, 2): failed}
    exported = validate(
        kselect.export("t4", "--log", "t4.json"), SCHEMAS / "T4/1.0.0/results-schema.json"
    )
    assert [r["invalidity"] for r in exported["results"]] == 2 * ["correct"] + 2 * ["compile"]


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_the_header_compiles_alone_and_keeps_names_as_text(kselect, compiler):
    awkward = '*/ "\\ ??/ é%s'
    lines = wisdom_lines()
    lines[4]["config"][1] = awkward
    Path("add.wisdom").write_text("\n".join(map(json.dumps, lines)))
    kselect.import_file("add.wisdom", "--problem", "dtype=half")
    kselect.export("header", "results.json", "--output", "tuned.h")
    Path("host.c").write_text("""
        #include <stdio.h>
        #include "tuned.h"
        int main(void) {
            const long long small[] = {150}, large[] = {9000};
            const ks_tuned *a = ks_tuned_find("add", "nvidia rtx-a4000", "dtype=f16", small, 1);
            const ks_tuned *b = ks_tuned_find("add", NULL, NULL, large, 1);
            printf("%g %s", ks_tuned_value(a, "b")->number, ks_tuned_value(b, "kind")->text);
            return ks_tuned_find("add", "NVIDIA RTX A400", NULL, small, 1) ||
                   ks_tuned_find("add", NULL, "dtype=f32", small, 1);
        }""")
    warnings = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([*compiler, *warnings, "host.c", "-o", "host"], check=True)
    assert subprocess.check_output(["./host"], encoding="utf-8") == f"32 {awkward}"


def test_a_t1_space_is_the_one_that_kernel_tuner_builds(kselect):
    parameters = {
        "a": "[1] + [2 * i for i in range(1, 9)]",
        "b": "list(range(32, 257, 32))",
        "c": "[0.5, 1.0, 2.0]",
        "d": "['rows', 'columns']",
    }
    conditions = ["64 <= a * b <= 1024", "b % (a / c) == 0 or d == 'rows'", "min(a, 4) ** 2 != 4"]
    t1 = {
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": name, "Type": kind, "Values": values}
                for (name, values), kind in zip(
                    parameters.items(), ["int", "int", "float", "string"], strict=True
                )
            ],
            "Conditions": [{"Expression": text, "Parameters": []} for text in conditions],
        },
        "KernelSpecification": {
            "Language": "CUDA",
            "KernelName": "k",
            "KernelFile": "absent.cu",
            "GlobalSize": {"X": "1"},
            "LocalSize": {"X": "b"},
        },
    }
    Path("t1.json").write_text(json.dumps(t1))
    validate(json.dumps(t1), SCHEMAS / "T1/1.0.0/input-schema.json")
    values = {name: eval(text) for name, text in parameters.items()}
    theirs = kernel_tuner.searchspace.Searchspace(values, conditions, max_threads=1024)
    assert int(kselect.run("space", "t1.json", "--count")) == theirs.size > 100


def test_a_t1_integer_stays_one_however_it_is_written(kselect):
    parameters = [{"Name": "tile", "Type": "int", "Values": [16.0, 32]}]
    Path("t1.json").write_text(json.dumps({"ConfigurationSpace": {"TuningParameters": parameters}}))
    assert "tile=16\n" in kselect.run("space", "t1.json")


def check_source(kselect, source, fails=False, **kernel):
    kernel["source"] = source
    described = {"name": "k", "parameters": {"tile": [4]}, "kernel": kernel}
    described["arguments"] = [{"name": "x", "kind": "output", "dtype": "f32", "count": 1}]
    Path("k.json").write_text(json.dumps(described))
    return kselect.run("check", "k.json", "--gpu", "H100", fails=fails)


def test_a_kernel_written_for_nvcc_may_include_standard_headers(kselect):
    source = """#include <stdio.h> // for printf
        # include <cstdint>
        #include<math.h>
        #include <float.h>
        #include <limits.h>
        #include <cuda.h>
        __global__ void k(float *x) {
            static_assert(sizeof(std::uint64_t) == 8 && INT_MAX == INT32_MAX && FLT_MAX > 1, "");
            *x = std::fmax(std::sqrt(*x) * (float)M_PI, -INFINITY);
            printf("%d", (int32_t)tile);
        }"""
    assert "registers" in check_source(kselect, source)
    assert "k(10): error" in check_source(kselect, source.replace("tile", "tlie"), fails=True)


def test_standard_constants_are_constant_and_names_are_in_std(kselect):
    names = ["cmath", "cstddef", "cstdint", "cstdio", "cstring"]
    source = "".join(f"#include <{name}>\n" for name in names)
    source += """
        struct Pair { int first, second; };
        __constant__ float lowest = -INFINITY;
        __global__ void k(float *x) {
            std::size_t at = offsetof(Pair, second);
            static_assert(UINT8_MAX == 255 && SIZE_MAX > UINT16_MAX, "");
            std::memcpy(x, &lowest, at);
            std::printf("%d", std::isfinite(std::fmod(*x, NAN)));
        }"""
    assert "registers" in check_source(kselect, source)


def test_the_host_compilers_optimization_level_is_passed_over(kselect):
    source = "__global__ void k(float *x) { *x = ONE; }"
    assert "registers" in check_source(kselect, source, compiler_options=["-O3", "-DONE=1"])
    assert "registers" in check_source(
        kselect, source, compiler_options=["-Xptxas", "-O1", "-DONE=1"]
    )


def test_a_kernels_own_defaults_do_not_replace_the_parameters(kselect):
    source = """#ifndef kernel_tuner
        #define tile 16
        #endif
        __global__ void k(float *x) { static_assert(tile == 4, ""); }"""
    assert "registers" in check_source(kselect, source)


def test_the_example_description_passes_its_schema_and_compiles(kselect):
    example = ROOT / "examples/matmul.json"
    validate(example.read_text(), ROOT / "docs/schemas/description.schema.json")
    assert kselect.run("space", example, "512x512x512", "--count") == "54\n"
    assert "registers" in kselect.run("check", example, "--gpu", "H100")
