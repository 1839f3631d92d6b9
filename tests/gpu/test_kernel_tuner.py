"""kernelselect.kernel_tuner on a GPU, and beside the real package where that has a backend."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

from kernelselect import kernel_tuner as ours

pytestmark = pytest.mark.usefixtures("gpu")

SCRIPTS = sorted((Path(__file__).resolve().parents[2] / "examples/kernel_tuner").glob("*.py"))
N = 4000
RAMP = numpy.linspace(1, 9, N, dtype="f")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def theirs(monkeypatch):
    pytest.importorskip("cupy")
    # On some cards CuPy gives the UUID with other than 16 bytes, which Kernel Tuner 1.5 refuses.
    backend = pytest.importorskip("kernel_tuner.backends.cupy")
    monkeypatch.setattr(backend, "uuid", SimpleNamespace(UUID=lambda bytes: bytes.hex()))
    return pytest.importorskip("kernel_tuner")


def kernel(body, element="float"):
    return f"""__global__ void k({element} *y, const {element} *x) {{
        int i = blockIdx.x * block_size_x + threadIdx.x;
        if (i < {N}) {{ {body} }} }}"""


def tune(body, flaws, package=ours, x=RAMP, element="float", **options):
    parameters = {"block_size_x": [64], "flaw": flaws}
    return package.tune_kernel("k", kernel(body, element), N, [0 * x, x], parameters, **options)


def errors(results):
    return {result["flaw"]: str(result.get("__error__", "")) for result in results}


REPORTER = """extern __shared__ char dynamic[];
template <int Tile> __global__ void report(int *out) {
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    int facts[] = {(int)gridDim.x, (int)gridDim.y, (int)gridDim.z, (int)blockDim.x, (int)blockDim.y,
                   (int)blockDim.z, (int)shared, Tile, EXTRA};
    for (int i = 0; i < 9; i++) out[i] = facts[i];
}"""


@pytest.mark.parametrize(
    ("size", "params", "options"),
    [
        (1000, {"block_size_x": 64}, {"compiler_options": ["-DEXTRA=grid_size_x"]}),
        ((100, "tile * 7", 5), {"block_size_y": 2}, {"grid_div_x": ["tile", "tile / 2"]}),
        (lambda p: (p["tile"], 9), {"a": 32, "b": 4}, {"block_size_names": ["a", "b"]}),
        ("tile", {"block_size_x": 32}, {"grid_div_x": [], "smem_args": {"size": "tile * 8"}}),
        (999, {"block_size_x": 32}, {"grid_div_x": lambda p: p["tile"] / 2}),
        (64, {"block_size_x": 32}, {"defines": {"EXTRA": "tile + 1"}}),
        (64, {"block_size_x": 32}, {"defines": {"EXTRA": lambda p: p["tile"] * 3}}),
    ],
)
def test_both_packages_launch_the_same(theirs, size, params, options):
    options = {"compiler_options": [] if "defines" in options else ["-DEXTRA=tile"]} | options
    launches = [
        package.run_kernel(
            "report<tile>",
            REPORTER,
            size,
            [numpy.zeros(9, "i")],
            params | {"tile": 5},
            lang="cupy",
            **options,
        )[0].tolist()
        for package in (ours, theirs)
    ]
    assert launches[0] == launches[1]
    assert launches[0][7] == 5


def test_results_have_their_keys_and_each_package_goes_on_from_the_others_cache(theirs):
    from kernel_tuner.file_utils import get_t4_results
    from kernel_tuner.observers.register import RegisterObserver

    options = {"answer": [RAMP, None], "metrics": {"rate": "1 / time"}, "lang": "cupy"}
    runs = [
        tune("y[i] = x[i];", flaws, package, cache="c", observers=[RegisterObserver()], **options)
        for package, flaws in [(theirs, [0]), (ours, [0, 1]), (theirs, [0, 1, 2]), (ours, [1, 2])]
    ]
    times = [{result["flaw"]: result["time"] for result in results} for results, _ in runs]
    assert times[0].items() < times[1].items() < times[2].items() > times[3].items()
    assert len(json.loads(Path("c.json").read_text())["cache"]) == 3

    their_result, our_result = runs[0][0][0], runs[1][0][1]
    assert set(our_result) == set(their_result)
    assert our_result["num_regs"] == their_result["num_regs"]
    assert len(our_result["times"]) == 7
    assert set(runs[0][1]) - set(runs[1][1]) <= {"uuid", "pci_bus_id"}
    assert runs[0][1]["compute_capability"] == runs[1][1]["compute_capability"]
    assert len(get_t4_results(runs[1][0], {"block_size_x": [64], "flaw": [0, 1]})["results"]) == 2


def test_no_bad_candidate_ends_the_run_and_a_quiet_script_hears_of_a_wrong_one(capsys):
    body = 'static_assert(flaw != 1, "no"); if (flaw == 2) __trap(); y[i] = x[i] + (flaw == 3);'
    results, env = tune(body, [3, 2, 1, 0], answer=[RAMP, None], quiet=True)
    failed = {1: "CompilationFailedConfig", 2: "RuntimeFailedConfig", 3: "RuntimeFailedConfig"}
    assert errors(results) == failed | {0: ""}
    assert env["best_config"]["flaw"] == 0
    shown = capsys.readouterr()
    assert not shown.out
    assert shown.err.index("compile_failed") < shown.err.index("arguments[0][0] is 2")


@pytest.mark.parametrize("element", ["float", "double"])
def test_the_default_tolerance_follows_a_tiny_answer(element):
    x = RAMP.astype(element[0]) * 1e-8
    options = {"x": x, "element": element, "answer": [x.astype("d"), None]}
    results, _ = tune("y[i] = x[i] * (flaw ? 0.5 : 1.000001);", [1, 0], **options)
    assert errors(results) == {1: "RuntimeFailedConfig", 0: ""}


def test_without_an_answer_nothing_is_compared_and_the_output_says_so(capsys):
    assert errors(tune("y[i] = flaw;", [0, 1])[0]) == {0: "", 1: ""}
    assert "checked against nothing" in capsys.readouterr().out


@pytest.mark.parametrize("framework", ["numpy", "cupy", "torch"])
def test_outputs_come_back_as_the_kind_of_array_that_went_in(framework):
    module = pytest.importorskip(framework)
    x = module.asarray(RAMP, **({"device": "cuda"} if framework == "torch" else {}))
    y, same = ours.run_kernel("k", kernel("y[i] += 2 * x[i];"), N, [0 * x, x], {"block_size_x": 64})
    assert type(y) is type(x)
    assert (y.tolist(), same.tolist()) == ((2 * RAMP).tolist(), RAMP.tolist())

    def verify(answer, outputs):
        return outputs[1] is None and bool((answer[0] == outputs[0]).all())

    results, _ = tune("y[i] = x[i] + flaw;", [1, 0], x=x, answer=[x, None], verify=verify)
    assert errors(results) == {1: "RuntimeFailedConfig", 0: ""}


def test_the_nvml_observer_gets_its_energy(theirs):
    nvml = pytest.importorskip("kernel_tuner.observers.nvml")
    observer = nvml.NVMLObserver(["nvml_energy", "nvml_power", "temperature"])
    best = tune("y[i] = x[i];", [0], observers=[observer])[1]["best_config"]
    assert 10 < best["nvml_power"] < 2000
    assert 0 < best["nvml_energy"] < 1
    assert best["temperature"] > 0


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_every_candidate_of_an_example_is_right(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "kernel_tuner", None)  # they must not need it
    results = runpy.run_path(str(script))["results"]
    assert len(results) >= 8
    assert [result["failure"] for result in results if "__error__" in result] == []
