"""What is said about a user's kernel before it runs, and how a run treats bad candidates."""

import itertools
import json
import math

import numpy
import pytest

import kernelselect as ks

F32 = numpy.zeros(64, "f")
BLOCK = {"block_size_x": [32, 64]}
EMPTY = "__global__ void k(float *y) {}"


def compiled(source, arguments=(F32,), parameters=BLOCK, config=None, **options):
    family = ks.describe("k", source, 64, list(arguments), parameters, **options)
    return ks.Collector(family, "H100").compile(config=config)


PAIR = numpy.dtype([("key", "i4"), ("weight", "f8")], align=True)


@pytest.mark.parametrize(
    ("taken", "given", "words"),
    [
        ("float *", F32.astype("d"), "array of f64, but the kernel takes a pointer to a float"),
        ("const int *__restrict__", F32, "a pointer to an integer of 32 bits"),
        ("int", numpy.float32(1), "scalar of f32, but the kernel takes an integer of 32 bits"),
        ("int", numpy.int64(1), "scalar of i64"),
        ("float", F32, "array of f32, but the kernel takes a float"),
        ("double2 *", F32.astype("F"), "a pointer to a type of 16 bytes"),
        ("Pair *", numpy.zeros(4, [("key", "i4"), ("weight", "f8")]), "12-byte structs"),
        ("Pair *", numpy.zeros(4, PAIR), None),
        ("Pair", numpy.zeros(1, PAIR)[0], None),
        ("float4 *", F32, None),
        ("float2 *", F32.astype("F"), None),
        ("bool *", F32 > 0, None),
        ("void *", F32, None),
        ("float &", F32, None),
        ("Point *", F32, None),
        ("struct Opaque *", F32, None),
        ("size_t", numpy.uint64(1), None),
    ],
)
@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_arguments_are_held_against_the_signature(taken, given, words, linkage, caplog):
    source = "struct Pair { int key; double weight; };\n"
    source += "struct Point { float at[2]; __device__ float x() const { return at[0]; } };\n"
    source += f"{linkage} __global__ void k(float *y, {taken} given) {{}}"
    assert compiled(source, [F32, given]).outcome == "ok"
    assert len(caplog.messages) == bool(words)
    assert not words or ("argument1" in caplog.text and words in caplog.text)


@pytest.mark.parametrize("taken", ["Box<Opaque> *", "const Box<void> &", "Box<Opaque> **"])
def test_a_kernel_compiles_even_if_its_signature_cannot_be_read(taken):
    source = "struct Opaque; template <class T> struct Box { T held; };\n"
    source += f'__global__ void k({taken} y) {{ static_assert(block_size_x == 32, "too wide"); }}'
    assert compiled(source).failure == ""
    assert "too wide" in compiled(source, config={"block_size_x": 64}).failure.splitlines()[0]


def test_a_struct_that_the_launch_would_read_past_is_refused():
    trial = compiled("__global__ void k(float *y, float4 v) {}", [F32, numpy.float32(1)])
    assert "takes a type of 16 bytes" in trial.failure


def test_blocks_of_one_thread_are_warned_of(caplog):
    ks.describe("k", EMPTY, 64, [F32], {"THREADS": [32]})
    assert "blocks of one thread" in caplog.text


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("cub/cub.cuh", "BLOCK_THREADS"),
        ("cooperative_groups.h", "tile_size"),
        ("type_traits", "value"),
    ],
)
def test_a_parameter_may_share_its_name_with_something_in_a_header(header, name):
    source = f'#include <{header}>\nstatic_assert({name} == 7 && __LINE__ == 2, "");\n{EMPTY}'
    assert compiled(source, parameters=BLOCK | {name: [7]}).failure == ""


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ("#ifndef BLOCK_THREADS\n#define BLOCK_THREADS 1\n#endif\n#include <cub/util_type.cuh>", 7),
        ("#if 1\n#define BLOCK_THREADS 1\n#endif\n#include <algorithm>", 1),
        ("#if 0\n#undef BLOCK_THREADS\n#endif\n#include <algorithm>", 7),
    ],
)
def test_the_source_has_the_last_word_on_a_parameters_macro(lines, value):
    source = f'{lines}\nstatic_assert(BLOCK_THREADS == {value} && __LINE__ == 5, "");\n{EMPTY}'
    assert compiled(source, parameters=BLOCK | {"BLOCK_THREADS": [7]}).failure == ""


def test_a_missing_header_or_kernel_is_named_in_the_sources_own_terms():
    assert "k(2): catastrophic error" in compiled(f"\n#include <absent>\n{EMPTY}").failure
    assert compiled(EMPTY, entry="other").failure.startswith(
        'k does not compile: error: identifier "other" is undefined\n  The entry must name'
    )


@pytest.mark.parametrize("options", [["-Iv2"], ["-I", "v2"], ["-Iv{version}"]])
def test_a_users_header_sees_the_parameters_and_makes_results_stale(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "v2").mkdir()
    source = f'#include <mine.h>\nstatic_assert(seen == 2, "");\n{EMPTY}'
    given = {"parameters": BLOCK | {"version": [1, 2]}, "compiler_options": options}
    for value, outcome in ("version", "ok"), ("version + 1", "compile_failed"):
        (tmp_path / "v2/mine.h").write_text(f"constexpr int seen = {value};")
        assert compiled(source, config={"version": 2}, **given).outcome == outcome


def test_a_clash_that_cannot_be_avoided_is_named(tmp_path):
    (tmp_path / "mine.cuh").write_text("#include <cub/block/block_reduce.cuh>\n")
    (tmp_path / "k.cu").write_text(f'#include "mine.cuh"\n{EMPTY}')
    trial = compiled(tmp_path / "k.cu", parameters=BLOCK | {"BLOCK_THREADS": [64]})
    assert "parameter BLOCK_THREADS clashes" in trial.failure


def test_a_compiler_option_may_be_a_parameter():
    source = """__global__ void k(float *y) {
        float kept[64];
        for (int i = 0; i < 64; i++) kept[i] = ((volatile float *)y)[i];
        for (int i = 0; i < 64; i++) ((volatile float *)y)[i] = kept[63 - i]; }"""
    options = {
        "parameters": BLOCK | {"most": [32, 128]},
        "compiler_options": ["-maxrregcount={most}"],
    }
    registers = [compiled(source, config={"most": n}, **options)["registers"] for n in (32, 128)]
    assert registers[0] <= 32 < registers[1]


def test_the_assemblers_error_comes_first():
    source = """__global__ void k(float *y) { int unused; __shared__ float s[1 << 16];
        s[threadIdx.x] = y[0]; __syncthreads(); y[0] = s[(int)y[1]]; }"""
    assert "too much shared" in compiled(source).failure.splitlines()[0]


@pytest.mark.parametrize(
    "rule",
    [
        lambda p, q: p != q,
        lambda q, p, x: p + x != q + 64,
        lambda config: config["p"] != config["q"],
        lambda p: p["p"] != p["q"],
        lambda problem, config: problem["x"] == 64 and config["p"] != config["q"],
        "(p, q) not in [(1, 1), (2, 2)]",
    ],
)
def test_a_restriction_is_bound_by_its_arguments_names(rule):
    family = ks.describe("k", EMPTY, 64, [F32], {"p": [1, 2], "q": [1, 2]}, [rule], block=32)
    assert {(c["p"], c["q"]) for c in ks.Space(family.problem(), "H100")} == {(1, 2), (2, 1)}


def test_an_illegal_default_gives_way_to_the_nearest_that_is_legal(caplog):
    parameters = {"block_size_x": [1, 32, 256], "steps": [1, 2], "unroll": [1, 2]}
    defaults = {"block_size_x": 256, "unroll": 2}
    family = ks.describe(
        "k", EMPTY, 64, [F32], parameters, "steps % unroll == 0", defaults=defaults
    )
    assert dict(family.problem().default("H100")) == defaults | {"steps": 2}
    assert "takes its place" in caplog.text


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"grid_div_x": ["block_size_x"]}, "for grid_div_x, give grid_divisor"),
        ({"cmem_args": {}, "iterations": 3}, "give constants; for iterations, give samples"),
        ({"strategy": "brute_force"}, 'strategy="exhaustive"'),
        ({"sizes": "block_size_x"}, 'give grid="an expression"'),
        ({"verify": lambda right, found, atol=None: True}, r"verify\(problem, config"),
        ({"metrics": {"rate": lambda p: 1}}, "kernel_tuner takes functions"),
    ],
)
def test_a_habit_of_kernel_tuners_gets_its_replacement_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ks.tune_kernel("k", EMPTY, **{"sizes": 64, "arguments": [F32], "parameters": BLOCK} | call)


def host_collector(measure, objective=None):
    description = ks.Description("f")
    description.add_parameter("a", range(1, 7))
    description.set_host_function(lambda _, config: measure(config["a"]))
    if objective:
        description.set_objective(objective)
    return ks.Collector(description.family())


@pytest.mark.parametrize(
    ("route", "junk"),
    [
        *itertools.product(["host function", "told"], [math.nan, math.inf, -1]),
        *itertools.product(["objective"], [math.nan, -math.inf]),
    ],
)
def test_a_time_or_objective_that_is_no_number_fails_only_its_candidate(junk, route):
    def cost(a):
        return a if a > 2 else junk

    if route == "told":
        collector = host_collector(cost)
        run = ks.Run.begin(collector, collector.family.problem())
        while asked := run.ask():
            run.tell(cost(asked[1]["a"]))
        run.finish()
    else:
        measure = cost if route == "host function" else lambda a: {"time_us": 5, "cost": cost(a)}
        collector = host_collector(measure, "cost" if route == "objective" else None)
        run = ks.tune(collector, collector.family.problem())
    assert (run.best["a"], run.info.failures) == (3, 2)


def test_failures_are_listed_by_cause_with_the_compilers_first():
    outcomes = {1: "wrong", 2: "wrong", 3: "compile_failed"}
    collector = host_collector(lambda a: outcomes.get(a, a))
    lines = ks.tune(collector, collector.family.problem(), strategy="exhaustive").summary.split(
        "\n"
    )
    assert lines[0] == "3 of 6 candidates failed:"
    assert (lines[1], lines[3]) == ("  1 compile_failed: a=3", "  2 wrong, such as a=1")

    collector = host_collector(lambda a: outcomes.get(a, "wrong"))
    with pytest.raises(ks.NotFoundError, match=r"(?s)1 compile_failed.*5 wrong"):
        ks.tune(collector, collector.family.problem(), strategy="exhaustive")


def write_description(folder, argument=None, **members):
    array = {"name": "y", "kind": "inout", "dtype": "f32", "count": "n"} | (argument or {})
    described = {"name": "k", "sizes": ["n"], "parameters": BLOCK, "kernel": {"source": EMPTY}}
    (folder / "k.json").write_text(json.dumps(described | {"arguments": [array]} | members))


@pytest.mark.parametrize("key", ["data", "expected"])
def test_data_of_the_wrong_length_is_refused_with_no_gpu(command, tmp_path, key):
    write_description(tmp_path, {key: [1, 2, 3]})
    assert "1000 elements" in command("check", "k.json", 1000, "--gpu", "H100", status=1).stderr


def test_a_metric_that_names_no_signal_is_warned_of(command, tmp_path, stand_in):
    write_description(tmp_path, metrics={"rate": "n / time_ms"})
    done = command("tune", "k.json", 1000, "--results", "r.json", **stand_in)
    assert done.stderr.count("time_ms is no parameter") == 1
    assert "checked against the configuration block_size_x=32" in done.stdout


def test_logged_verdicts_do_not_outlive_an_edit_of_the_reference(command, tmp_path, stand_in):
    def resumed(body):
        kernel = {"entry": "naive", "source": f"__global__ void naive(float *y) {{ {body} }}"}
        write_description(tmp_path, check={"kernel": kernel})
        (tmp_path / "r.json").unlink(missing_ok=True)
        command("tune", "k.json", 64, "--log", "log", "--results", "r.json", **stand_in)
        return json.loads((tmp_path / "log").read_text().splitlines()[-1])["resumed"]

    assert [resumed(body) for body in ("", "", "y[0] = 1;")] == [0, 2, 0]


def test_a_t1_default_may_be_written_as_text(command, tmp_path):
    parameter = {"Name": "a", "Type": "int", "Values": "[1, 16]", "Default": "16"}
    t1 = {"ConfigurationSpace": {"TuningParameters": [parameter]}}
    (tmp_path / "t1.json").write_text(json.dumps(t1))
    assert "a=16" in command("select", "t1.json", "--gpu", "H100").stdout
