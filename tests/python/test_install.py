"""Every way of installing, each tried by a program outside the tree. These take a few minutes,
need PyPI, and see only what is committed; leave them out with -k "not install"."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MESON = os.environ.get("MESON", "meson")
QUICKLY = "-Doptimization=0"
PROGRAM = """
#include <stdio.h>
#include <kernelselect/kernelselect.h>
int main(void)
{
    ks_results *results;
    if (ks_results_open(NULL, &results) != KS_OK)
        return 1;
    ks_results_release(results);
    puts(ks_version());
}
"""

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, cwd=None, **variables):
    """In an environment that knows nothing of the build tree."""
    ours = ("KS_", "KSELECT", "PYTHONPATH", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def version():
    return run(os.environ["KSELECT"], "--version").split()[1]


@pytest.fixture(scope="module")
def toolkit():
    return "-Dtoolkit=" + run(sys.executable, ROOT / "lib/cuda/find_toolkit.py").splitlines()[0]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The source as `meson dist` packs it."""
    folder = tmp_path_factory.mktemp("release")
    run(MESON, "setup", folder / "build", ROOT, "-Dtests=disabled", "-Dexamples=disabled")
    run(MESON, "dist", "-C", folder / "build", "--no-tests", "--allow-dirty", "--formats=gztar")
    (archive,) = folder.glob("build/meson-dist/*.tar.gz")
    with tarfile.open(archive) as contents:
        contents.extraction_filter = getattr(tarfile, "data_filter", None)
        contents.extractall(folder / "source")
    (source,) = (folder / "source").iterdir()
    return source


@pytest.fixture(scope="module")
def prefix(release, toolkit, tmp_path_factory):
    prefix, build = tmp_path_factory.mktemp("a prefix"), tmp_path_factory.mktemp("build")
    options = ["-Dtests=disabled", "-Dexamples=disabled", QUICKLY, toolkit]
    run(MESON, "setup", build, release, f"--prefix={prefix}", *options)
    run(MESON, "install", "-C", build)
    shutil.rmtree(build)
    return prefix


def test_the_installed_command_finds_its_library(prefix):
    assert int(run(prefix / "bin/kselect", "space", "layernorm", "64x64", "--count")) > 1


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, version, tmp_path, static):
    (libdir,) = {path.parent for path in prefix.rglob("libkernelselect.*")}
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = "$(pkg-config --cflags --libs kernelselect)"
    if static:
        flags = "-l:libkernelselect.a " + flags.replace("--libs", "--libs --static")
    (tmp_path / "build.sh").write_text(f'eval "cc main.c -Wl,--as-needed {flags}"')
    run("sh", "build.sh", cwd=tmp_path, PKG_CONFIG_PATH=libdir / "pkgconfig")
    assert run(tmp_path / "a.out", LD_LIBRARY_PATH="" if static else libdir) == version
    assert "cuda" not in (libdir / "pkgconfig/kernelselect.pc").read_text()


def test_cmake_from_a_prefix_that_was_moved(prefix, version, tmp_path):
    shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    (tmp_path / "main.cpp").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(host CXX)
        find_package(kernelselect 99 QUIET)
        if(kernelselect_FOUND)
          message(FATAL_ERROR "any version was accepted")
        endif()
        find_package(kernelselect 1.0 REQUIRED)
        add_executable(host main.cpp)
        target_link_libraries(host PRIVATE kernelselect::kernelselect)
    """)
    run("cmake", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={tmp_path}/moved", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/host") == version
    assert "/moved/" in run("ldd", tmp_path / "build/host")


def test_meson_subproject(release, toolkit, version, tmp_path):
    shutil.copytree(release, tmp_path / "subprojects/kernelselect")
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "meson.build").write_text("""project('host', 'c')
        executable('host', 'main.c', dependencies: dependency('kernelselect'))
    """)
    options = ["--force-fallback-for=kernelselect", toolkit.replace("-D", "-Dkernelselect:")]
    run(MESON, "setup", "build", *options, cwd=tmp_path)
    run("ninja", "-C", "build", cwd=tmp_path)
    assert run(tmp_path / "build/host") == version


def pip_install(folder, *arguments):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", *arguments)
    return python


def check_package(python, version, recording):
    script = f"""if True:
        import kernelselect as ks
        assert ks.Results().choose(ks.Problem("gemm", "64x64x64"), "H100").config
        assert ks.tune(ks.Collector.replay({str(recording)!r})).best["tile"] == 32
        print(ks.__version__, ks.__file__)
    """
    found, path = run(python, "-c", script, cwd="/").split(maxsplit=1)
    assert found == version
    line = ["select", "layernorm", "64x64", "--gpu", "H100", "--json"]
    assert json.loads(run(python.with_name("kselect"), *line, cwd="/"))["config"]
    return Path(path).parent


@pytest.mark.parametrize("way", ["directory", "git"])
def test_pip_install(way, release, version, tmp_path, write_cache):
    source = release if way == "directory" else f"git+{ROOT.as_uri()}"
    python = pip_install(tmp_path, source, f"--config-settings=setup-args={QUICKLY}")
    check_package(python, version, write_cache())


def test_a_wheel_from_the_sdist_needs_no_jansson_and_no_toolkit(version, tmp_path, write_cache):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("kernelselect-*-abi3-linux_*.whl")
    python = pip_install(tmp_path, f"{wheel}[cuda]")
    package = check_package(python, version, write_cache())
    assert (package / "py.typed").exists()
    for binary in "kselect", "libkernelselect.so.1":
        assert f"libjansson.so.4 => {package}/" in run("ldd", package / binary)

    script = """if True:
        import kernelselect as ks
        assert ks.Collector("layernorm", "H100", cache_dir="").compile("8x8").outcome == "ok"
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
    """
    assert run(python, "-c", script).startswith(str(package.parent / "nvidia"))
