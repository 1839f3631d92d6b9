"""The manual's snippets are compiled or run, as far as they go with no GPU, and its links followed.

A snippet may use the variables of C_SURROUNDINGS and PYTHON_SURROUNDINGS, and the files of `desk`.
"""

import ast
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import kernelselect as ks

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SNIPPETS = [
    (f"{page.name}:{page.read_text().count(chr(10), 0, found.start()) + 1}", *found.groups())
    for page in PAGES
    for found in FENCE.finditer(page.read_text())
]

C_SURROUNDINGS = """
#include <stdio.h>
#include <kernelselect/kernelselect.h>
extern ks_context *ks, *context; extern ks_family *family; extern ks_device *device;
extern ks_collector *collector; extern ks_results *results; extern ks_run *run;
extern const ks_problem *problem, *problems[]; extern ks_tune_options options;
extern int64_t m, n, k, rows, cols; extern size_t count; extern const char *gpu_name;
extern void *a, *b, *d, *x, *y, *scale, *bias; extern ks_stream stream; extern ks_gemm_args args;
double time_it(const ks_problem *, const ks_config *);
"""
PYTHON_SURROUNDINGS = {
    "ks": "import kernelselect as ks",
    "json": "import json",
    "kernel_tuner": "import kernel_tuner",
    "source": "source = '__global__ void convolution_kernel() {}'",
}


def snippets(*languages):
    chosen = [
        pytest.param(kind, code, id=place) for place, kind, code in SNIPPETS if kind in languages
    ]
    return pytest.mark.parametrize(("language", "code"), chosen)


def shell(script, folder):
    """As on a machine with the package and the command, and no GPU."""
    programs = [Path(os.environ["KSELECT"]).parent, Path(sys.executable).parent, os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, programs)), "CUDA_VISIBLE_DEVICES": ""}
    environment = os.environ | variables | {"PYTHONPATH": str(ROOT / "bindings/python")}
    line = ["bash", "-c", script]
    return subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """Those that the manual names, of a made-up kernel."""
    folder = tmp_path_factory.mktemp("reader") / "desk"
    folder.mkdir()
    description = ks.Description("convolution_kernel")
    for size in "xy":
        description.add_size(size, 512)
    description.add_parameter("block_size_x", [32, 64, 128])
    description.set_host_function(lambda _, config: config["block_size_x"])
    log, results = folder / "trials.jsonl", folder / "tuning.json"
    ks.tune(ks.Collector(description.family()), "512x512", log=log, results=results)

    (scale,) = [code for _, kind, code in SNIPPETS if kind == "json" and "scale.cu" in code]
    contents = {
        "before.json after.json last-week.json rank0.json rank1.json": results.read_text(),
        "cache.json cache.json.gz cache_512.json cache_4096.json.gz other_gpu.json": ks.export_log(
            log, "kernel-tuner"
        ),
        "tuned.h": ks.Results(results, without_shipped=True).export("header"),
        "scale.json kernel.json ../before/kernel.json": scale,
        "scale.cu ../before/scale.cu": "__global__ void scale(float *x, int n) {}",
        "convolution.json": (ROOT / "tests/fuzz/seeds/description/t1.json").read_text(),
        "wisdom.jsonl": (ROOT / "tests/fuzz/seeds/import/wisdom.jsonl").read_text(),
        "misses.csv": "rows,cols\n8,64\n",
        "experiment.json": '{"recording": "trials.jsonl", "strategies": ["grid"], "budgets": [2]}',
    }
    for names, text in contents.items():
        for name in names.split():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
    for run in "first", "second":
        ks.Experiment(folder / "experiment.json").run(folder / "runs" / run)
    for part in "examples", "tests":
        (folder / part).symlink_to(ROOT / part)
    return folder.parent


@pytest.fixture
def desk(readers_files, tmp_path):
    return shutil.copytree(readers_files, tmp_path / "reader", symlinks=True) / "desk"


def test_every_snippet_is_of_a_kind_that_is_checked():
    known = {"c", "cpp", "sh", "python", "json", "csv", "cmake", "meson", "text"}
    assert [place for place, kind, _ in SNIPPETS if kind not in known] == []


@snippets("c", "cpp")
def test_c_compiles(language, code, desk):
    includes = re.compile(r"^#include .*\n", re.MULTILINE)
    if not re.search(r"^\{$", code, re.MULTILINE):  # statements, not a whole program
        head, body = "".join(includes.findall(code)), includes.sub("", code)
        code = f"{C_SURROUNDINGS}{head}void snippet(void) {{\n{body}}}\n"
    (desk / f"snippet.{language}").write_text(code)
    flags = ["-fsyntax-only", "-Wall", "-Werror", "-Wno-unused-variable", f"-I{ROOT}/include"]
    done = shell(shlex.join(["cc", *flags, f"snippet.{language}"]), desk)
    assert done.returncode == 0, done.stderr


def check_without_running(words):
    """The project's files that a command names exist, and its program knows its options."""
    paths = [word for word in words if re.match(r"(\./|examples/|tests/|bindings/)\w", word)]
    assert [path for path in paths if not list(ROOT.glob(path))] == []
    program = ROOT / words[0]
    if words[0].startswith("build/"):
        program = Path(os.environ["KS_BUILD_DIR"], words[0].removeprefix("build/"))
    elif words[0] not in paths:
        return
    own = words[: words.index("--")] if "--" in words else words
    options = [word.partition("=")[0] for word in own if word.startswith("--")]
    if options:
        done = subprocess.run([program, "--help"], capture_output=True, text=True)
        assert set(options) <= set(re.findall(r"--[\w-]+", done.stdout + done.stderr))


@snippets("sh")
def test_commands_run(language, code, desk):
    variables = ""
    for line in filter(None, code.replace("\\\n", "").splitlines()):
        command, _, comment = (part.strip(" &") for part in line.partition(" # "))
        assert shell(f"bash -n -c {shlex.quote(command)}", desk).returncode == 0, line
        if re.fullmatch(r'\w+="[^"]*"', command):
            variables += f"{command}\n"
        elif re.match(r"kselect |python -m kernelselect |awk ", command):
            done = shell(variables + command, desk)
            lacks_gpu = "needs a GPU" in done.stderr  # said after the arguments have been read
            assert done.returncode == int(lacks_gpu or "exit status 1" in comment), done.stderr
            assert not comment.isdigit() or done.stdout.strip() == comment
        elif words := shlex.split(command, comments=True):
            check_without_running(words)


def test_the_tutorial_starts_from_a_size_that_has_no_record(tmp_path):
    first = next(code for place, _, code in SNIPPETS if place.startswith("tutorial.md"))
    done = shell(f"{first.strip()} --json", tmp_path)
    assert json.loads(done.stdout)["origin"] != "exact"


@snippets("python")
def test_python_calls_what_the_package_has(language, code, desk):
    tree = ast.parse(code)
    known = {"ks": ks, "context": ks.Context, "description": ks.Description}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        owner, _, name = ast.unparse(call.func).rpartition(".")
        if owner in known:
            arguments = call.args if owner == "ks" else ["self", *call.args]
            keywords = {keyword.arg: None for keyword in call.keywords}
            inspect.signature(getattr(known[owner], name)).bind(*arguments, **keywords)

    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if not names & {"torch", "cupy"} and "kernelselect.torch" not in code:
        given = [line for name, line in PYTHON_SURROUNDINGS.items() if name in names]
        (desk / "snippet.py").write_text("\n".join([*given, code]))
        done = shell("python snippet.py", desk)
        assert done.returncode == 0 or "UnavailableError: no GPU" in done.stderr, done.stderr


@snippets("json")
def test_json_follows_its_schema_and_loads(language, code, desk):
    value, path = json.loads(code), desk / "snippet.json"
    path.write_text(code)
    kind, load = "description", lambda path: ks.Description(path=path).family()
    if "records" in value:
        kind, load = "results", ks.Results
    elif "strategies" in value:
        kind, load = "experiment", ks.Experiment
    jsonschema.validate(value, json.loads((ROOT / f"docs/schemas/{kind}.schema.json").read_text()))
    load(path)


@snippets("csv")
def test_a_workload_loads(language, code, tmp_path):
    (tmp_path / "snippet.csv").write_text(code)
    workload = ks.Workload("layernorm" if "cols" in code else "gemm", tmp_path / "snippet.csv")
    assert len(workload.problems) == code.count("\n") - 1


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), name
