"""The examples, each of which checks its own answer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(os.environ["KS_BUILD_DIR"], "examples")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SCRIPTS = EXAMPLES / "python"


def run(folder, *command):
    # A script must find the package where this process did.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_choosing_and_compiling_needs_no_gpu(tmp_path):
    shown = run(tmp_path, PROGRAMS / "choose_offline")
    assert shown.count("compiled  with NVRTC for sm_90") == 3
    assert "Nothing was launched" in shown


@pytest.mark.parametrize(
    "name", ["gemm", "gemm_fp8", "gemm_gated", "grouped_gemm", "layernorm", "layernorm_backward"]
)
def test_one_launch(tmp_path, name):
    assert "is right" in run(tmp_path, PROGRAMS / name)


def test_the_manual_s_recipe_for_cublas(tmp_path):
    page = (EXAMPLES.parent / "docs/cublas.md").read_text()
    recipe = page[page.index("static ks_status") : page.rindex("```")]
    assert recipe in (EXAMPLES / "from_cublas.c").read_text()
    if not (PROGRAMS / "from_cublas").exists():
        pytest.skip("built without cuBLAS")
    assert "matches cuBLAS" in run(tmp_path, PROGRAMS / "from_cublas")


def test_other_processes_launch_what_one_has_tuned(tmp_path):
    run(tmp_path, PROGRAMS / "reuse_results", "tune", "r.json")
    shown = run(tmp_path, PROGRAMS / "reuse_results", "run", "r.json")
    assert shown.count("the exact record in r.json") == 2
    pytest.importorskip("torch")
    assert "r.json has" in run(tmp_path, sys.executable, SCRIPTS / "reuse_results.py", "r.json")


def test_a_server_tunes_overnight_what_it_missed(tmp_path):
    shown = run(tmp_path, PROGRAMS / "server", "r.json")
    first_day, second_day = shown.split("second day")[:2]
    assert "m=1500: exact" not in first_day
    assert "m=1500: exact" in second_day
    assert "Every answer was right" in shown


@pytest.mark.usefixtures("gpu")
def test_a_kernel_described_in_c_shares_its_results_with_the_command(tmp_path, command):
    files = EXAMPLES / "matmul.cu", "r.json"
    assert "40 benchmarks" in run(tmp_path, PROGRAMS / "matmul", "search", *files)
    assert "(exact): the product is right" in run(tmp_path, PROGRAMS / "matmul", "launch", *files)
    chosen = command("select", EXAMPLES / "matmul.json", "--results", "r.json", "--json")
    assert json.loads(chosen.stdout)["origin"] == "exact"


@pytest.mark.usefixtures("gpu")
def test_another_library_s_algorithms_are_tuned(tmp_path):
    if not (PROGRAMS / "cublaslt_algorithms").exists():
        pytest.skip("built without cuBLAS")
    run(tmp_path, PROGRAMS / "cublaslt_algorithms", "256", "512", "512", "r.json")
    (record,) = json.loads((tmp_path / "r.json").read_text())["records"]
    assert record["leaders"][0]["time_us"] > 0


@pytest.mark.parametrize(
    ("script", "needs", "words"),
    [
        ("linear_and_norm.py", "torch", "match PyTorch"),
        ("fp8_mlp.py", "torch", "match PyTorch"),
        ("mixture_of_experts.py", "torch", "match PyTorch"),
        ("accelerate_llama.py", "transformers", "fused activation, gating"),
        ("tune_transpose.py", "cupy", "neighbor"),
    ],
)
def test_python(gpu, tmp_path, script, needs, words):
    if "fp8" in script and gpu.capability != 90:
        pytest.skip("FP8 needs Hopper")
    pytest.importorskip(needs)
    assert words in run(tmp_path, sys.executable, SCRIPTS / script)
