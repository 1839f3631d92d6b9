"""kernelselect.kernel_tuner beside the real package, as far as that goes without a GPU."""

import inspect
import itertools
import json
import os
import subprocess
import sys
import textwrap

import kernel_tuner as theirs
import numpy
import pytest
from constraint import MaxProdConstraint
from kernel_tuner.accuracy import Tunable
from kernel_tuner.file_utils import get_t4_results
from kernel_tuner.util import read_cache

import kernelselect as ks
from kernelselect import kernel_tuner as ours

SOURCE = "__global__ void k(float *y) {}"
ARGUMENTS = [numpy.zeros(8, "f")]
PARAMETERS = {"block_size_x": [32, 64, 512], "block_size_y": [1, 4], "type": ["float", "half"]}


@pytest.fixture
def simulate(tmp_path):
    """Tunes over a made-up cache, in which blocks of 32 by 4 do not compile."""
    entries = {}
    for index, values in enumerate(itertools.product(*PARAMETERS.values())):
        entry = dict(zip(PARAMETERS, values, strict=True))
        entry |= {"compile_time": 1000, "verification_time": 0, "benchmark_time": 0}
        failure = {"__error__": "CompilationFailedConfig"}
        timing = {"time": 1 + (index * 7 + 3) % 12 / 10, "times": [1.0]}
        entries[",".join(map(str, values))] = entry | (failure if values[:2] == (32, 4) else timing)
    header = {"device_name": "GPU", "kernel_name": "k", "problem_size": 4096}
    header |= {"tune_params_keys": list(PARAMETERS), "tune_params": PARAMETERS}
    cache = tmp_path / "cache.json"
    cache.write_text(json.dumps(header | {"cache": entries}, indent=0))

    def run(package, **options):
        given = {"kernel_name": "k", "kernel_source": SOURCE, "problem_size": 4096}
        given |= {"arguments": ARGUMENTS, "tune_params": PARAMETERS, "cache": str(cache)}
        return package.tune_kernel(**given | {"simulation_mode": True, "quiet": True} | options)

    return run


def essentials(results, *more):
    keys = [*PARAMETERS, "time", "__error__", *more]
    return sorted(tuple(str(result.get(key)) for key in keys) for result in results)


@pytest.mark.parametrize("name", ["tune_kernel", "run_kernel"])
def test_the_signatures_are_the_same(name):
    def signature(package):
        parameters = inspect.signature(getattr(package, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert signature(ours) == signature(theirs)


def not_half(p):
    return p["type"] != "half"


@pytest.mark.parametrize(
    "restrictions",
    [
        None,
        ["block_size_x * block_size_y >= 64", "type == 'float' or block_size_y == 1"],
        ["block_size_x in {32, 512}"],
        not_half,
    ],
)
def test_both_packages_give_the_same_results(simulate, restrictions):
    metrics = {"rate": lambda p: p["block_size_x"] / p["time"], "twice": "2 * rate"}
    options = {"restrictions": restrictions, "metrics": metrics}
    options |= {"objective": "twice", "objective_higher_is_better": True}
    (our_results, our_env), (their_results, their_env) = (
        simulate(package, **options) for package in (ours, theirs)
    )
    assert essentials(our_results, *metrics) == essentials(their_results, *metrics)
    assert essentials([our_env["best_config"]]) == essentials([their_env["best_config"]])
    assert len(get_t4_results(our_results, PARAMETERS)["results"]) == len(our_results)


@pytest.mark.parametrize(
    "restriction",
    [
        lambda p: p["block_size_x"] == 64,
        lambda block_size_x: block_size_x == 64,
        lambda **p: p["block_size_x"] == 64,
        lambda *values: values[0] == 64,
        "block_size_x.bit_length() == 7",
        lambda p: 64 / (p["block_size_x"] - 32) == 2,
    ],
)
def test_a_restriction_in_any_form(simulate, restriction):
    results, _ = simulate(ours, restrictions=[restriction])
    assert [result["block_size_x"] for result in results] == [64] * 4


@pytest.mark.parametrize(
    ("strategy", "options", "count"),
    [
        ("random_sample", {"fraction": 0.25}, 3),
        ("random_sample", {"max_fevals": 4}, 4),
        ("brute_force", {"time_limit": 2.5}, 3),
        *(
            (name, {"max_fevals": 5}, 5)
            for name in ("bayes_opt", "genetic_algorithm", "pso", "mls")
        ),
    ],
)
def test_a_strategy_keeps_to_its_budget(simulate, strategy, options, count):
    results, _ = simulate(ours, strategy=strategy, strategy_options=options, seed=1)
    assert len(set(essentials(results))) == len(results) == count


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"lang": "OpenCL"}, "OpenCL"),
        ({"texmem_args": {"t": ARGUMENTS[0]}}, "texmem_args"),
        ({"compiler": "g++"}, "compiler"),
        ({"parallel": 4}, "parallel"),
        ({"platform": 1}, "platform"),
        ({"strategy": "basinhopping"}, "basinhopping"),
        ({"strategy": "pso", "strategy_options": {"popsize": 5}}, "popsize"),
        ({"objectives": {"time": False, "energy": False}}, "more than one objective"),
        ({"observers": [object()]}, "observer object"),
        ({"restrictions": [MaxProdConstraint(64)]}, "MaxProdConstraint"),
        ({"tune_params": {"nvml_gr_clock": [900]}}, "nvml_gr_clock"),
        ({"arguments": [Tunable("type", {"float": ARGUMENTS[0]})]}, "Tunable"),
        ({"kernel_source": "__kernel void k(__global float *y) {}"}, "OpenCL"),
        ({"kernel_source": "float k(float *y) { return 0; }"}, "host code"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(simulate, options, name):
    with pytest.raises(ks.UnsupportedError, match=f"{name}.* has no counterpart"):
        simulate(ours, simulation_mode=False, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernel_name": "other"}, "is for the kernel_name k, not other"),
        ({"problem_size": (4096, 2)}, "is for the problem_size 4096"),
        ({"tune_params": {"block_size_x": [32]}}, "is for the tune_params_keys"),
        ({"restrictions": ["block_size_x < 0"]}, "block_size_x < 0"),
        ({"objective": "rate"}, "give objective_higher_is_better"),
        ({"objective": "GB/s"}, "GB/s is no number among"),
    ],
)
def test_a_mistake_is_named(simulate, options, words):
    with pytest.raises(ValueError, match=words):
        simulate(ours, **options)


def test_a_cache_that_another_tool_has_saved_is_read_or_its_fault_is_named(simulate, tmp_path):
    cache, right = tmp_path / "cache.json", essentials(simulate(ours)[0])
    text = cache.read_text()
    cache.write_text("\N{BYTE ORDER MARK}" + json.dumps(json.loads(text, parse_int=float)))
    assert essentials(simulate(ours)[0]) == right
    cache.write_text(json.dumps(json.loads(text, parse_float=str)))
    with pytest.raises(ValueError, match='"32,1,float" has neither an error nor a number'):
        simulate(ours)
    cache.write_text("// notes\n" + text)
    with pytest.raises(ValueError, match="line 1 column 1"):
        simulate(ours)


@pytest.fixture
def script(tmp_path, stand_in):
    """Runs code on the stand-in driver, which compiles for real and launches nothing."""

    def run(code):
        start = "import numpy as np\nfrom kernelselect.kernel_tuner import *\n"
        start += f"y, source = [np.zeros(8, 'f')], {SOURCE!r}\n"
        done = subprocess.run(
            [sys.executable, "-c", start + textwrap.dedent(code)],
            cwd=tmp_path,
            env=os.environ | stand_in | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_the_source_gets_kernel_tuners_macros(script, tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/beside.h").write_text("constexpr int beside = grid_size_y;")
    (tmp_path / "kernels/k.cu").write_text(
        """#include "beside.h"
        #include <cub/block/block_reduce.cuh>
        static_assert(__LINE__ == 3 && kernel_tuner && fast && sizeof(T) == 8, "");
        static_assert(grid_size_x == 8 && beside == 15 && grid_size_z == 1, "");
        static_assert(BLOCK_THREADS == 32 && block_size_y == 1, "");
        template <int Threads> __global__ void k(float *y) {
            #pragma unroll loop_unroll_factor_i
            for (int i = 0; i < Threads; i++) y[i] *= y[i + 1]; }"""
    )
    shown = script("""
        parameters = {"BLOCK_THREADS": np.array([32]), "tile": [3], "fast": [True], "T": ["double"]}
        results, _ = tune_kernel(
            "k<BLOCK_THREADS>", "kernels/k.cu", (700, "tile * 5"), y,
            parameters | {"loop_unroll_factor_i": [0, 2]},
            block_size_names=["BLOCK_THREADS"], grid_div_x=["BLOCK_THREADS", "tile"])
        assert [len(result["times"]) for result in results] == [7, 7], results

        def generate(p):
            return f"const int tile = {p['tile']}; static_assert(A == 4 && B == tile); {source}"
        defines = {"A": "tile + 1", "B": lambda p: p["tile"]}
        tune_kernel("k", generate, 1, y, {"block_size_x": [1], "tile": [3]}, defines=defines)
    """)
    assert "BEST PERFORMING" in shown.stdout
    assert shown.stderr == ""


def test_a_script_for_nvcc_compiles_and_host_code_is_named(script):
    shown = script("""
        code = '''#include <iostream>
            using namespace std;
            constexpr int twice(int x) { return 2 * x; }
            __global__ void k(float *y) {
                static_assert(__LINE__ == 5 && ONE == 1 && CHAR_MIN < 1 && INT_MAX > SHRT_MAX);
                uint i = twice(threadIdx.x);
                y[uint64_t(i)] = i ? M_PI_4 : -INFINITY; }'''
        options = ["-arch=sm_52", "-gencode", "arch=compute_70,code=sm_70", "-Xcompiler", "-Wall"]
        options += ["-Xcompiler=-fPIC", "-O3", "--expt-relaxed-constexpr", "-g", "-DONE=1"]
        run_kernel("k", code, 8, y, {}, compiler_options=options)

        for_nvrtc = "const float M_PI = 3; typedef unsigned long uint64_t; using uint = short;"
        run_kernel("k", for_nvrtc + source, 8, y, {})
        try:
            run_kernel("k", source + "int main() { k<<<1, 1>>>(0); }", 8, y, {})
        except RuntimeError as error:
            print(error)
    """)
    assert "Put host code under #ifndef kernel_tuner" in shown.stdout


def test_a_cache_is_resumed_even_if_cut_and_the_real_package_reads_it(script, tmp_path):
    def measured(sizes, source="source"):
        done = script(f"""
            code = {source} + 'static_assert(block_size_x != 96, "no");'
            results, _ = tune_kernel("k", code, 64, y, {{"block_size_x": {sizes}}}, cache="c")
            assert [result["block_size_x"] for result in results] == {sizes}
        """)
        return done.stdout.partition("BEST")[0].count("time="), done.stderr

    cache = tmp_path / "c.json"
    assert measured([32, 96, 64]) == (2, "")
    cache.write_text(cache.read_text()[:-40])
    assert measured([32, 96, 64, 128]) == (2, "")
    assert measured([32, 96]) == (0, "")
    assert "the kernel has changed" in measured([32], "source + ';'")[1]

    read = read_cache(cache, open_cache=False)
    assert read["tune_params"] == {"block_size_x": [32, 96, 64, 128]}
    assert isinstance(read["cache"]["96"]["__error__"], theirs.util.CompilationFailedConfig)
    assert len(read["cache"]) == 4
    assert (
        "static assertion failed"
        in ks.Collector.replay(cache).benchmark(64, "block_size_x=96").failure
    )


def test_saving_a_cache_changes_only_its_contents(script, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "k.cu").write_text(SOURCE)
    (home / "c.json").touch(0o600)
    (home / "link.json").hardlink_to(home / "c.json")
    (home / "c.json.0123456789abcdef.tmp").write_text("a killed writer's draft")
    script("""tune_kernel("k", "~/k.cu", 64, y, {"block_size_x": [32]}, cache="~/c.json")""")
    assert list(json.loads((home / "link.json").read_text())["cache"]) == ["32"]
    assert (home / "c.json").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in home.glob("*.json*")) == ["c.json", "link.json"]


def test_run_kernel_takes_a_result_as_its_parameters(script):
    script("""
        code, metrics = source + "static_assert(tile == 3);", {"GB/s": lambda p: 1 / p["time"]}
        _, env = tune_kernel("k", code, 8, y, {"block_size_x": [8], "tile": [3]}, metrics=metrics)
        [after] = run_kernel("k", code, 8, y, env["best_config"])
        assert after.shape == (8,)
    """)


def test_a_run_in_which_nothing_compiles_raises_the_compilers_error(script):
    shown = script("""
        try:
            broken = "\\n" + source.replace("{}", "{ oops; }")
            tune_kernel("k", broken, 1, y, {"block_size_x": [1, 2]})
        except RuntimeError as error:
            print(error)
    """)
    assert '(2): error: identifier "oops" is undefined' in shown.stdout
