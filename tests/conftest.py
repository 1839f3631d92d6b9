"""Points the Python tests at a build: $KS_BUILD_DIR, or build/."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("KS_BUILD_DIR", "build")

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ.pop("KS_RESULTS", None)
os.environ["KS_BUILD_DIR"] = str(BUILD)
os.environ["KSELECT"] = str(ROOT / os.environ.get("KSELECT", BUILD / "bindings/cli/kselect"))
os.environ.setdefault("KS_LIBRARY", str(BUILD / "lib/libkernelselect.so.1"))
os.environ.setdefault("KS_CACHE_DIR", str(BUILD / "kernel-cache"))


@pytest.fixture(scope="session")
def gpu():
    import kernelselect as ks  # only now that KS_LIBRARY is set

    try:
        return ks.Device(0)
    except ks.UnavailableError as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def stand_in():
    """The variables that give a process the stand-in driver: two H100s that run nothing."""
    return {"LD_LIBRARY_PATH": str(BUILD / "tests/runtime")}


@pytest.fixture
def command(tmp_path):
    """Runs kselect in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **environment):
        done = subprocess.run(
            [os.environ["KSELECT"], *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def write_cache(tmp_path):
    """Writes a Kernel Tuner cache of a made-up kernel, whose best has tile 32 and unroll 2."""

    def write(name="cache.json", gpu="NVIDIA A10", size=(512, 512), slowness=1.0):
        parameters = {"tile": [8, 16, 32, 64], "unroll": [1, 2, 4]}
        cache = {}
        for tile in parameters["tile"]:
            for unroll in parameters["unroll"]:
                time = slowness * (1 + abs(tile - 32) / 32 + abs(unroll - 2) / 4)
                time = "CompilationFailedConfig" if (tile, unroll) == (8, 1) else time
                cache[f"{tile},{unroll}"] = {"tile": tile, "unroll": unroll, "time": time}
        header = {"device_name": gpu, "kernel_name": "blur", "problem_size": size}
        header |= {"tune_params_keys": list(parameters), "tune_params": parameters}
        (tmp_path / name).write_text(json.dumps(header | {"cache": cache}))
        return tmp_path / name

    return write
