"""The Python package, with no GPU: on host functions, recordings and stand-in devices."""

import copy
import gc
import itertools
import logging
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy
import pandas
import pytest

import kernelselect as ks

SOURCE = """
__constant__ float factor[1];
template <class T> __global__ void scale(T *x, int n)
{
    int i = blockIdx.x * block_size_x + threadIdx.x;
    if (i < n)
        x[i] *= factor[0];
}
"""


def valley(problem, config):
    """Made-up microseconds, least at a = 5 and b = 2."""
    return problem["n"] + (config["a"] - 5) ** 2 + (config["b"] - 2) ** 2


def host_family(measure=valley, is_legal=None):
    description = ks.Description("valley")
    description.add_size("n", 10)
    description.add_parameter("a", range(8))
    description.add_parameter("b", numpy.arange(1, 4))
    description.add_restriction("a != b")
    description.add_metric("rate", "n / time_us")
    description.set_host_function(measure, version="1")
    if is_legal:
        description.set_restriction_callback(is_legal)
    return description.family()


def tune(family, **options):
    return ks.tune(ks.Collector(family, samples=1), 10, **{"strategy": "exhaustive"} | options)


def describe(**options):
    x = numpy.ones(1000, numpy.float32)
    given = {
        "arguments": [x, numpy.int32(1000)],
        "parameters": {"block_size_x": [64, 128, 2048], "flavor": ["a", "b"], "rate": [0.5, True]},
        "entry": "scale<float>",
        "constants": {"factor": numpy.float32([2])},
        "answer": [2 * x, None],
    }
    return ks.describe("scale", SOURCE, 1000, **given | options)


def test_a_problem_can_be_given_in_many_ways():
    gemm = ks.Family("gemm")
    ways = [
        gemm.problem("m=64,n=32,k=16,dtype=bf16"),
        gemm.problem((64, 32, 16), dtype="bfloat16"),
        gemm.problem({"m": 64, "n": 32}, k=numpy.int64(16), dtype="BF16"),
        ks.Problem("gemm", "64x32x16,dtype=bf16"),
    ]
    assert len(set(ways)) == 1
    assert (ways[0]["n"], ways[0]["dtype"]) == (32, "bf16")


def test_a_configuration_keeps_its_strings_in_every_form():
    description = ks.Description("named")
    description.add_parameter("a", [1, "1", True, "True", " p", 'q"', "x,b=2", ""])
    description.add_parameter("b", [1, 2])
    description.set_host_function(lambda _, config: 1.0)
    collector = ks.Collector(description.family(), samples=1)
    for config in collector.space():
        for form in config, dict(config), str(config):
            assert collector.benchmark(None, form).config.id == config.id
    assert ks.Config(collector.family, {"a": 1, "b": "2"})["b"] == 2


def test_statuses_become_exceptions(tmp_path):
    with pytest.raises(ks.ArgumentError, match="not negative") as caught:
        ks.Problem("gemm", "m=-1")
    assert isinstance(caught.value, ValueError)
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(ks.FormatError, match=r"bad\.json"):
        ks.Results(tmp_path / "bad.json")
    with pytest.raises(ks.UnavailableError):
        ks.Context(device="H100")


def test_what_would_crash_in_c_is_refused():
    problem = ks.Problem("layernorm", "8x8")
    with pytest.raises(TypeError, match="expected a Problem, not Family"):
        ks.Space(problem.family, "H100")
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(problem)
    with pytest.raises(ValueError, match="NUL"):
        ks.Family("gemm\0")
    with pytest.raises(ValueError, match="budget of 0"):
        ks.Budget(benchmarks=0)


def test_it_selects_for_a_gpu_that_is_not_here():
    problem = ks.Problem("gemm", "300x5120x1728,dtype=bf16,layout=nt")
    choice = ks.Results(without_shipped=True).choose(problem, "H100")
    assert (choice.origin, choice.record_gpu) == ("model", None)
    assert choice.config.why_illegal(problem, "H100") is None
    assert choice.config in ks.Space(problem, "H100")
    assert ks.Config("gemm", dict(choice.config)).id == choice.config.id


def test_a_described_kernel_has_a_space_and_compiles():
    family = describe(restrictions=["flavor == 'a'", lambda problem, config: config["rate"] == 0.5])
    assert family.parameters["rate"] == [0.5, True]
    space = ks.Space(family.problem(), "A100")
    assert [config["block_size_x"] for config in space] == [64, 128]
    assert space[-1] == {"block_size_x": 128, "flavor": "a", "rate": 0.5}
    assert "1024" in ks.Config(family, "block_size_x=2048", space[0]).why_illegal(1000, "A100")

    trial = ks.Collector(family, "A100").compile(config={"block_size_x": 128})
    assert (trial.outcome, trial["blocks"]) == ("ok", 8)
    broken = ks.Collector(describe(entry="scale<missing>"), "A100").compile()
    assert (broken.outcome, "missing" in broken.failure) == ("compile_failed", True)


def test_a_collector_takes_a_filled_cache_and_a_limit(tmp_path):
    def binaries(folder, **options):
        collector = ks.Collector(describe(), "A100", cache_dir=tmp_path / folder, **options)
        for block in 64, 128:
            assert collector.compile(config={"block_size_x": block}).outcome == "ok"
        return sum(path.stat().st_size for path in (tmp_path / folder).rglob("*"))

    both = binaries("filled")
    assert binaries("own", read_only_cache_dir=tmp_path / "filled") == 0
    assert binaries("small", cache_limit_bytes=both - 1) < both


def test_a_large_array_outlives_its_copy_into_the_library():
    x = numpy.ones((4096, 4096), numpy.float32).T  # so large that freeing it unmaps it
    assert describe(arguments=[x, numpy.int32(1)], answer=[x, None]).name == "scale"


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"arguments": [numpy.ones(4, "f4"), 4], "answer": ()}, TypeError, "numpy.int32"),
        ({"answer": [numpy.ones(1000), None]}, TypeError, "float32, not float64"),
        ({"answer": [numpy.ones(1000, "f4")]}, ValueError, "an answer for each"),
        ({"parameters": {"flavor": "ab"}}, TypeError, "list of values"),
        ({"parameters": {"flavor": 32}}, TypeError, "list of values for flavor"),
        ({"parameters": {"flavor": [2**64]}}, TypeError, "64-bit"),
        ({"restrictions": ["blok_size_x > 1"]}, ks.Error, "blok_size_x"),
        ({"grid_div_x": ["block_size_x"]}, TypeError, "grid_div_x"),
    ],
)
def test_a_bad_description_says_what_was_expected(options, error, cause):
    with pytest.raises(error, match=cause):
        describe(**options)


def test_trials_load_into_pandas_and_results_choose_the_winner(tmp_path):
    def measure(problem, config):
        return "wrong" if config["a"] == 7 else {"time_us": valley(problem, config), "misses": 3}

    family = host_family(measure)
    run = tune(family, results=tmp_path / "r.json", log=tmp_path / "log.jsonl")
    table = pandas.DataFrame(run.trials)
    assert (len(table), run.info.failures, run.info.stop) == (21, 3, "exhausted")
    best = table.loc[table.time_us.idxmin()]
    assert (best.a, best.b, best.rate, best.misses, best.outcome) == (5, 2, 1.0, 3, "ok")
    assert pickle.loads(pickle.dumps(run.best))["a"] == 5
    assert ks.export_log(tmp_path / "log.jsonl").count(",search,") == 21

    results = ks.Results(buffer=(tmp_path / "r.json").read_bytes())
    choice = results.choose(family.problem(12), ks.Device.host())
    assert (choice.config, choice.origin) == (run.best.config, "neighbor")
    assert choice.record_problem["n"] == choice.record_time_us == 10
    assert results.diff(ks.Results(tmp_path / "r.json"))[1] == 0


def test_a_workload_is_tuned_under_one_budget(tmp_path):
    (tmp_path / "w.csv").write_text("class,n,weight\nsmall,10,3\nlarge,20,1\n")
    family = host_family()
    workload = ks.Workload(family, tmp_path / "w.csv")
    assert (workload.weights, workload.classes) == ([3, 1], ["small", "large"])
    run = ks.tune(ks.Collector(family), workload, budget=ks.Budget(benchmarks=9))
    assert [winner.problem["n"] for winner in run.winners] == [10, 20]
    assert (run.info.benchmarks, run.info.stop) == (9, "benchmarks")


def test_an_observer_can_set_the_objective():
    collector = ks.Collector(host_family(), objective="area", maximize=True)
    collector.observe(lambda trial: {"area": trial["a"] * trial["b"]})
    assert ks.tune(collector, 10, strategy="exhaustive").best.config == {"a": 7, "b": 3}
    trials = collector.race(10, ["a=5,b=2", {"a": 0}])
    assert [(trial.time_us, trial["area"]) for trial in trials] == [(10, 10), (36, 0)]


def test_the_host_can_drive_a_run():
    run = ks.Run.begin(ks.Collector(host_family()), 10, budget=ks.Budget(benchmarks=6))
    times = []
    while proposal := run.ask():
        times.append(valley(*proposal))
        run.tell(times[-1])
    run.finish()
    assert (len(times), run.best.time_us) == (6, min(times))


def test_it_replays_and_imports(write_cache):
    recording = ks.Collector.replay(write_cache())
    (problem,) = recording.problems
    run = ks.tune(recording, strategy=ks.Selector([write_cache("other.json", gpu="A100")]))
    assert run.best.time_us == recording.optimum_us(problem) == 1000
    assert (recording.device.name, len(recording.space(problem))) == ("NVIDIA A10", 12)

    results = ks.Results()
    results.import_file(write_cache(), gpu="T4")
    assert results.choose(results.family("blur").problem(problem), "T4").origin == "exact"
    assert "tile=32" in results.export("markdown", family="blur")


def test_handles_free_themselves_in_any_order():
    for order in itertools.permutations(range(4)):
        family = host_family()
        collector = ks.Collector(family, samples=1)
        run = ks.tune(collector, 10, strategy="grid", budget=ks.Budget(benchmarks=2))
        held = [family, collector, run, collector.space()]
        uses = [
            lambda family: len(ks.Space(family.problem(), "cpu")) == 21,
            lambda collector: collector.benchmark().time_us == 36,
            lambda run: run.trials[0].config.family.name == "valley",
            lambda space: space[0] == {"a": 0, "b": 1},
        ]
        alive = [weakref.ref(handle) for handle in held]
        del family, collector, run
        gc.disable()  # no cycle may be what keeps them
        for index in order:
            held[index] = None
            assert all(use(it) for use, it in zip(uses, held, strict=True) if it is not None)
        assert [reference() for reference in alive] == [None] * 4
        gc.enable()


@pytest.mark.parametrize("where", ["measure", "restriction", "observer", "progress"])
def test_an_exception_in_a_callback_stops_tuning_and_surfaces(where, tmp_path, capfd):
    calls = []

    def trip(place, answer):
        def call(*arguments):
            if place == where:
                calls.append(place)
                if len(calls) == 3:
                    raise ZeroDivisionError(place)
            return answer(*arguments)

        return call

    family = host_family(trip("measure", valley), trip("restriction", lambda *_: True))
    collector = ks.Collector(family, samples=1)
    collector.observe(trip("observer", lambda _: None))
    options = {"strategy": "exhaustive", "log": tmp_path / "log.jsonl"}
    with pytest.raises(ZeroDivisionError, match=where):
        ks.tune(collector, 10, progress=trip("progress", lambda *_: None), **options)
    assert len(calls) == 3
    assert capfd.readouterr().err == ""

    resumed = ks.tune(collector, 10, **options)  # the exception left no false failure in the log
    assert (resumed.best.time_us, resumed.info.failures) == (10, 0)


def test_ctrl_c_saves_the_best_so_far_and_surfaces(tmp_path):
    seen = set()

    def measure(problem, config):
        if config not in seen and len(seen) == 4:
            os.kill(os.getpid(), signal.SIGINT)
        seen.add(config)
        return valley(problem, config)

    family = host_family(measure)
    with pytest.raises(KeyboardInterrupt):
        tune(family, results=tmp_path / "r.json")
    assert len(seen) == 5
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    choice = ks.Results(tmp_path / "r.json").choose(family.problem(), ks.Device.host())
    assert choice.record_time_us == min(valley({"n": 10}, config) for config in seen)


def test_progress_can_cancel_and_works_off_the_main_thread():
    runs = []
    progress = {"progress": lambda info, trial: info.benchmarks < 3}
    thread = threading.Thread(target=lambda: runs.append(tune(host_family(), **progress)))
    thread.start()
    thread.join()
    assert (runs[0].info.stop, len(runs[0].trials)) == ("cancelled", 3)
    assert math.isfinite(runs[0].best.time_us)


def test_the_bar_ends_on_what_was_spent(capsys):
    tune(host_family(), progress=True)
    assert "21 tried, 0 failed" in capsys.readouterr().err


def test_warnings_go_to_the_logging_module(tmp_path, caplog):
    (tmp_path / "w.csv").write_text("n,colour\n10,red\n")
    ks.set_log_level(logging.WARNING)
    ks.Workload(host_family(), tmp_path / "w.csv")
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("kernelselect", "WARNING")
    ]
    assert "colour" in caplog.text


def test_one_prior_needs_no_list(write_cache):
    selector = ks.Selector(str(write_cache("other.json", gpu="T4")))
    collector = ks.Collector.replay(write_cache())
    run = ks.tune(collector, strategy=selector, budget=ks.Budget(1))
    assert dict(run.best.config) == {"tile": 32, "unroll": 2}


def test_a_source_may_be_named_by_a_string(tmp_path):
    path = tmp_path / "k.cu"
    path.write_text("__global__ void k(int n) {}")
    family = ks.describe("k", str(path), 64, [numpy.int32(64)], {"block_size_x": [32]})
    assert ks.Collector(family, "H100").compile(64).outcome == "ok"


def test_names_match_in_a_locale_with_another_capital_of_i(tmp_path):
    turkish = ["localedef", "-i", "tr_TR", "-f", "UTF-8", tmp_path / "tr"]
    if not shutil.which("localedef") or subprocess.run(turkish, capture_output=True).returncode:
        pytest.skip("the sources of the Turkish locale are not installed")
    script = """if True:
        import locale, kernelselect as ks
        locale.setlocale(locale.LC_ALL, "")
        print(ks.Device("nvidia h100 pcie").sm_count)
        print(ks.Problem("gemm", "8x8x8,ACTIVATION=SILU")["activation"])"""
    environment = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "tr"}
    environment["PYTHONPATH"] = str(Path(ks.__file__).parents[1])
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["114", "silu"]


def test_sizes_are_taken_whole_or_refused():
    def problem(sizes):
        return str(ks.describe("k", "__global__ void k() {}", sizes, [], {"a": [1]}).problem())

    assert problem(1e6) == "x=1000000"
    for sizes, cause in (0.5, "whole"), (2**64 + 8, "64-bit"), ([2] * 7, "at most 6 sizes"):
        with pytest.raises((ValueError, ks.LimitError), match=cause):
            problem(sizes)


def test_a_number_is_no_budget():
    with pytest.raises(TypeError, match=r"Budget\(benchmarks=12\), not 0"):
        ks.tune(ks.Collector("layernorm", "H100"), "8x8", budget=0)


def test_a_problem_takes_a_frameworks_type_and_a_bool():
    assert ks.Family("gemm").problem("8x8x8", out=numpy.float32)["out"] == "f32"
    problem = ks.Family("gemm").problem("8x8x8", dtype=numpy.float32, batch_invariant=True)
    assert (problem["dtype"], problem["batch_invariant"]) == ("f32", "yes")


def test_a_restriction_may_be_one_function_of_the_configuration():
    arguments, parameters = [numpy.int32(4)], {"tile": [2, 4, 8]}
    family = ks.describe("k", "", 4, arguments, parameters, lambda p: p["tile"] > 2)
    assert [config["tile"] for config in ks.Space(family.problem(), "H100")] == [4, 8]


def test_restrictions_may_be_a_generator():
    rules = (rule for rule in ["tile > 2", lambda p: p["tile"] < 8])
    family = ks.describe("k", "", 4, [], {"tile": [2, 4, 8]}, rules)
    assert [config["tile"] for config in ks.Space(family.problem(), "H100")] == [4]


def test_a_path_may_be_any_path_like(tmp_path):
    (tmp_path / "damaged.json").write_text("{")
    with os.scandir(tmp_path) as entries, pytest.raises(ks.FormatError):
        ks.Results(next(entries))


def test_launching_on_the_stand_in_driver(stand_in):
    environment = os.environ | stand_in | {"PYTHONPATH": os.pathsep.join(sys.path)}
    story = Path(__file__).with_name("standin_story.py")
    subprocess.run([sys.executable, story], env=environment, check=True)
