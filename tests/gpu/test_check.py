"""The check of a user's kernel: its tolerance, its references and the data that it runs on."""

import json

import numpy
import pytest

import kernelselect as ks

pytestmark = pytest.mark.usefixtures("gpu")

N = 4000
RAMP = numpy.linspace(1, 9, N, dtype="f")


def kernel(parameters, body):
    return f"""__global__ void k({parameters}) {{
        int i = blockIdx.x * block_size_x + threadIdx.x;
        if (i < {N}) {{ {body} }} }}"""


def tune(source, arguments, parameters, **options):
    options = {"isolate": False, "samples": 2, "strategy": "exhaustive"} | options
    parameters = {"block_size_x": [64]} | parameters
    return ks.tune_kernel("k", source, N, arguments, parameters, progress=False, **options)


def outcomes(run, name="flaw"):
    return {trial[name]: trial.outcome for trial in run.trials}


@pytest.mark.parametrize(("terms", "scale"), [(8192, 1.0), (64, 1e-6)])
def test_the_default_tolerance_passes_another_order_but_not_half_a_sum(terms, scale):
    body = f"""float parts[ways] = {{}}, sum = 0;
        for (int t = 0; t < {terms} / (1 + flaw); t += ways)
            for (int w = 0; w < ways; w++) parts[w] += x[(t + w) * {N} + i];
        for (int w = 0; w < ways; w++) sum += parts[w];
        y[i] = sum;"""
    x = numpy.random.default_rng(3).standard_normal((terms, N), "f") * numpy.float32(scale)
    source = kernel("float *y, const float *x", body)
    run = tune(source, [0 * RAMP, x], {"ways": [1, 8], "flaw": [0, 1]})
    assert {(trial["flaw"], trial.outcome) for trial in run.trials} == {(0, "ok"), (1, "wrong")}


def test_a_few_huge_elements_do_not_loosen_the_tolerance():
    source = kernel("float *y", "y[i] = i % 2 ? 3e38f : i * (flaw ? 1.01f : 1.0f);")
    assert outcomes(tune(source, [0 * RAMP], {"flaw": [0, 1]})) == {0: "ok", 1: "wrong"}


@pytest.mark.parametrize("special", [0, -1])
@pytest.mark.parametrize("has_answer", [False, True])
def test_an_infinity_or_nan_that_belongs_there_passes(special, has_answer):
    x = RAMP.copy()
    x[17] = special
    with numpy.errstate(all="ignore"):
        answer = [numpy.log(x), None] if has_answer else None
    source = kernel("float *y, const float *x", "y[i] = flaw && i == 17 ? 1 : logf(x[i]);")
    run = tune(source, [0 * x, x], {"block_size_x": [64, 128], "flaw": [0, 1]}, answer=answer)
    assert {(trial["flaw"], trial.outcome) for trial in run.trials} == {(0, "ok"), (1, "wrong")}


def test_an_element_that_is_not_written_is_no_nan():
    right = numpy.where(numpy.arange(N) == 17, numpy.nan, 1).astype("f")
    source = kernel("float *y", 'if (i != 17) y[i] = 1; else if (!flaw) y[i] = nanf("");')
    run = tune(source, [ks.Argument("output", count=N, expected=right)], {"flaw": [0, 1]})
    assert outcomes(run) == {0: "ok", 1: "wrong"}
    assert "[17] was not written" in run.summary


HALF_OR_ALL = kernel("float *y", "if (!flaw || i % 2) y[i] = i;")
NAIVE = f"__global__ void naive(float *y) {{ for (int i = 0; i < {N}; i++) y[i] = i; }}"


def test_a_wrong_default_is_named_as_the_reference_and_doubted(caplog):
    run = tune(HALF_OR_ALL, [0 * RAMP], {"flaw": [1, 0]})
    assert {trial["flaw"]: trial.reference for trial in run.trials} == {1: "itself", 0: "config"}
    assert "checked against the configuration block_size_x=64,flaw=1" in run.summary
    assert "may itself be the wrong one" in caplog.text


@pytest.mark.parametrize("isolate", [False, True])
def test_a_reference_kernel_finds_a_wrong_default(isolate):
    naive = {"source": NAIVE, "entry": "naive", "block": 1, "grid": 1}
    run = tune(HALF_OR_ALL, [0 * RAMP], {"flaw": [1, 0]}, reference_kernel=naive, isolate=isolate)
    assert outcomes(run) == {1: "wrong", 0: "ok"}
    assert (run.best.reference, run.best.reference_text) == ("kernel", "the reference kernel naive")


def test_the_answer_may_depend_on_a_parameter_or_go_unchecked():
    source = kernel("float *y", "y[i] = steps + flaw;")
    parameters = {"steps": [1, 2, 4], "flaw": [0, 1]}
    run = tune(source, [0 * RAMP], parameters, depends_on="steps")
    assert {(trial["flaw"], trial.outcome) for trial in run.trials} == {(0, "ok"), (1, "wrong")}
    run = tune(source, [0 * RAMP], parameters, check=False)
    assert {(trial.outcome, trial.reference) for trial in run.trials} == {("ok", "none")}
    assert "the check was waived" in run.summary


def test_equal_launches_do_not_share_a_verdict_that_depends_on_the_configuration():
    def verify(_problem, config, _before, after):
        return after[0][0] == config["steps"]

    run = tune(kernel("float *y", "y[i] = 1;"), [0 * RAMP], {"steps": [1, 2]}, verify=verify)
    assert outcomes(run, "steps") == {1: "ok", 2: "wrong"}


def test_a_default_that_faults_or_does_not_compile_costs_only_itself():
    body = 'static_assert(flaw != 1, "no"); if (flaw == 2) __trap(); y[i] = flaw == 3;'
    for flaws in [2, 0, 1, 3], [1, 0, 2, 3]:
        run = tune(kernel("float *y", body), [RAMP], {"flaw": flaws}, isolate=True)
        assert outcomes(run) == {0: "ok", 1: "compile_failed", 2: "faulted", 3: "wrong"}
        assert "failed:\n  1 compile_failed: block_size_x=64,flaw=1" in run.summary


def test_verified_never_means_compared_with_itself(command, tmp_path):
    output = {"name": "y", "kind": "output", "dtype": "f32", "count": N}
    description = {
        "name": "k",
        "sizes": [{"name": "n", "default": N}],
        "parameters": {"block_size_x": [64, 128]},
        "kernel": {"source": kernel("float *y", "y[i] = 2 * i;")},
    }

    def check(*line, **more):
        described = description | {"arguments": [output | more]}
        (tmp_path / "k.json").write_text(json.dumps(described))
        report = json.loads(command("check", "k.json", "--json", *line).stdout)
        return report["verified"], report["trial"]["reference"]

    assert check() == (False, "itself")
    assert check("--config", "block_size_x=128") == (True, "config")
    assert check(expected_value="2 * i") == (True, "data")


def test_a_t1_output_starts_from_its_fill_and_generators_are_evaluated(tmp_path):
    vector = {"Type": "float", "Size": N, "MemoryType": "Vector"}
    generated = {"FillType": "Generator", "DataSource": "i % 7"}
    specification = {
        "Language": "CUDA",
        "KernelName": "k",
        "KernelFile": "k.cu",
        "GlobalSizeType": "CUDA",
        "GlobalSize": {"X": 63},
        "LocalSize": {"X": "block_size_x"},
        "Arguments": [
            vector
            | {"Name": "y", "AccessType": "WriteOnly", "FillType": "Constant", "FillValue": 5},
            vector | generated | {"Name": "x", "AccessType": "ReadOnly"},
        ],
        "ReferenceArguments": [
            generated | {"Name": "right", "TargetName": "y", "DataSource": "5 + 3 * (i % 7)"}
        ],
    }
    parameters = [{"Name": "block_size_x", "Values": "[64]"}, {"Name": "flaw", "Values": "[1, 0]"}]
    t1 = {"ConfigurationSpace": {"TuningParameters": parameters}}
    (tmp_path / "t1.json").write_text(json.dumps(t1 | {"KernelSpecification": specification}))
    (tmp_path / "k.cu").write_text(kernel("float *y, float *x", "y[i] += (3 + flaw) * x[i];"))
    family = ks.Description(path=tmp_path / "t1.json").family()
    assert outcomes(ks.tune(ks.Collector(family), family.problem())) == {1: "wrong", 0: "ok"}


@pytest.mark.parametrize("framework", ["numpy", "cupy", "torch"])
def test_arrays_keep_their_memory_order(framework):
    module = pytest.importorskip(framework)
    columns = numpy.arange(8 * N, dtype="f").reshape(8, N)
    on_gpu = {"device": "cuda"} if framework == "torch" else {}
    a, right = module.asarray(columns, **on_gpu).T, module.asarray(columns.sum(0), **on_gpu)
    body = f"for (int c = 0; c < 8; c++) y[i] += a[flaw ? i * 8 + c : c * {N} + i];"
    source = kernel("float *y, const float *a", body)
    run = tune(source, [0 * right, a], {"flaw": [1, 0]}, answer=[right, None])
    assert outcomes(run) == {1: "wrong", 0: "ok"}


@pytest.mark.parametrize("flaw", [1, 2, 3])
def test_complex_boolean_and_structured_arrays_are_checked_by_member(flaw):
    particle = numpy.dtype([("alive", "u1"), ("mass", "f4")], align=True)
    right = [(RAMP * 1j).astype("F"), RAMP > 5, numpy.zeros(N, particle), None]
    right[2]["alive"], right[2]["mass"] = 1, RAMP
    body = """z[i] = make_float2(0, x[i] + (flaw == 1));
        big[i] = x[i] > 5 || flaw == 2;
        memset(&p[i], 0x5a, sizeof *p); // padding is not compared
        p[i].alive = 1;
        p[i].mass = x[i] * (flaw == 3 ? 1.01f : 1.000001f);"""
    source = "struct P { char alive; float mass; };\n"
    source += kernel("float2 *z, bool *big, P *p, const float *x", body)
    arguments = [*map(numpy.zeros_like, right[:3]), RAMP]
    run = tune(source, arguments, {"flaw": [flaw, 0]}, answer=right)
    assert outcomes(run) == {flaw: "wrong", 0: "ok"}


def test_a_kernel_that_writes_nothing_is_warned_of(caplog):
    source = kernel("float *y, int n", "if (i < n) y[i] = 1;")
    tune(source, [0 * RAMP, numpy.int32(0)], {"block_size_x": [64, 128]})
    assert "a kernel that does nothing passes" in caplog.text


def test_cub_is_tuned_with_a_compiler_option_as_a_parameter():
    source = """#include <type_traits>
    #include <cub/block/block_reduce.cuh>
    __global__ void k(float *y, const float *x) {
        using Reduce = cub::BlockReduce<std::remove_const<const float>::type, BLOCK_THREADS>;
        __shared__ typename Reduce::TempStorage storage;
        float sum = Reduce(storage).Sum(x[threadIdx.x]);
        if (threadIdx.x == 0 && blockIdx.x == 0) *y = sum; }"""
    run = tune(
        source,
        [numpy.zeros(1, "f"), RAMP],
        {"BLOCK_THREADS": [64], "most": [32, 64]},
        compiler_options=["--maxrregcount={most}"],
        answer=[RAMP[:64].sum(keepdims=True), None],
    )
    assert outcomes(run, "most") == {32: "ok", 64: "ok"}
