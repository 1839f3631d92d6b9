"""The structure that docs/architecture.md describes."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIB = ROOT / "lib"
LAYERS = re.findall(r"^\| `lib/(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)


def sources():
    return [path for path in LIB.rglob("*") if path.suffix in (".c", ".h")]


def test_the_page_lists_every_folder():
    assert sorted(LAYERS) == sorted(path.name for path in LIB.iterdir() if path.is_dir())


def test_a_folder_includes_only_those_below_it():
    upward = [
        f"{path.relative_to(LIB)} includes {folder}/{name}"
        for path in sources()
        for folder, name in re.findall(r'^#include "(\w+)/(.+)"', path.read_text(), re.M)
        if folder in LAYERS[LAYERS.index(path.relative_to(LIB).parts[0]) + 1 :]
    ]
    assert upward == []


def test_only_one_folder_includes_the_headers_of_nvidia():
    nvidia = re.compile(r"^#include <(cuda|nvrtc|cupti|nvml|nvperf|cublas)", re.M)
    folders = {
        path.relative_to(LIB).parts[0] for path in sources() if nvidia.search(path.read_text())
    }
    assert folders == {"cuda"}


def test_the_runtime_and_the_harness_name_no_family():
    families = [path.name for path in (LIB / "families").iterdir() if path.is_dir()]
    named = re.compile("|".join(name for name in families if name != "custom"), re.I)
    generic = [*(LIB / "runtime").iterdir(), *(LIB / "signals").iterdir()]
    generic += (ROOT / "kernels").glob("harness.*")
    assert [path.name for path in generic if named.search(path.read_text())] == []


def symbols(path, *options):
    listed = subprocess.run(
        ["nm", "-P", *options, path], capture_output=True, text=True, check=True
    )
    return {line.split()[0] for line in listed.stdout.splitlines()}


def test_no_files_call_each_other_in_a_circle():
    library = Path(os.environ["KS_BUILD_DIR"], "lib/libkernelselect.so.1").resolve()
    folder = Path(f"{library}.p")
    names = [str(path.relative_to(LIB)) for path in LIB.rglob("*.c")]
    objects = {name: folder / f"{name.replace('/', '_')}.o" for name in names}
    homes = {
        symbol: name
        for name, path in objects.items()
        for symbol in symbols(path, "--defined-only", "--extern-only")
    }
    calls = {
        name: {homes[symbol] for symbol in symbols(path, "--undefined-only") if symbol in homes}
        for name, path in objects.items()
    }
    assert len(homes) > len(objects)
    graphlib.TopologicalSorter(calls).prepare()  # its CycleError names the files
