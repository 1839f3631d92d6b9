"""kselect, as scripts and people use it, with no GPU. test_tune.py has the tests of `tune`."""

import csv
import gzip
import json
import os
import subprocess

import pytest

COMMANDS = "select space check tune replay run merge summarize compare race".split()
COMMANDS += [f"results {name}" for name in ("show", "import", "merge", "export", "diff")]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def description(tmp_path):
    def write(body="x[blockIdx.x * block_size_x + threadIdx.x] *= 2;"):
        (tmp_path / "k.cu").write_text(f'extern "C" __global__ void twice(float *x) {{ {body} }}')
        described = {
            "name": "twice",
            "sizes": [{"name": "n", "default": 4096}],
            "parameters": {"block_size_x": [32, 64, 128], "note": ['say "hi"', "b"]},
            "restrictions": ["block_size_x <= n"],
            "kernel": {"source_path": "k.cu"},
            "arguments": [{"name": "x", "kind": "inout", "dtype": "f32", "count": "n"}],
        }
        (tmp_path / "k.json").write_text(json.dumps(described))
        return "k.json"

    return write


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_and_has_help(command, name):
    assert f"  {name} " in command("--help").stdout
    text = command(*name.split(), "--help").stdout
    assert text.startswith(f"usage: kselect {name} ")
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "usage: kselect COMMAND"),
        ("selct", 'no command "selct"'),
        ("results", "results merge"),
        ("select", "needs more arguments"),
        ("select gemm", "needs its size m"),
        ("select gemm 1x1x1 2x2x2", '"2x2x2" is one argument too many'),
        ("select gemm 1x1x1 --res a", "no option --res"),
        ("select gemm 1x1x1 -", "no option -"),
        ("select gemm 1x1x1 --gpu", "--gpu needs its NAME"),
        ("select gemm 1x1x1 --gpu --json", "--gpu needs its NAME"),
        ("select gemm 1x1x1 --json=1", "takes no value"),
        ("select gemm m=-1,n=1,k=1", "not negative"),
        ("select gemm 1x1x1,dtype=f8", "use f16, bf16"),
        ("tune gemm 1x1x1", "--results"),
        ("tune gemm --results r", "needs its size m"),
        ("tune gemm 1x1x1 --results r --benchmarks 0", "above 0"),
        ("tune gemm 1x1x1 --results r --seconds nan", "above 0"),
        ("tune gemm 1x1x1 --results r --seed 1.5", "whole number"),
        ("tune gemm 1x1x1 --results r --workload w", "not both"),
        ("tune gemm 1x1x1 --results r --counters memory", "--profiles"),
        ("replay r --strategy magic", "annealing"),
        ("results merge a", "--into"),
        ("results export --format xml", "markdown"),
        ("results export --format csv --json", "not both"),
        ("results diff a b --format t4", "use table, markdown"),
        ("race gemm gemm --device 4294967296", "too large"),
    ],
)
def test_wrong_usage_gives_2_and_the_cause(command, line, cause):
    done = command(*line.split(), status=2)
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("select conv 1x1", '"conv" is neither a built-in family'),
        ("select gemm 1x1x1 --results none.json", "none.json"),
        ("results show none.json", "none.json"),
        ("replay none.json", "none.json"),
        ("tune gemm 64x64x64 --results r.json", "needs a GPU"),
        ("tune gemm --results r.json --workload none.csv", "none.csv"),
    ],
)
def test_a_failure_gives_1_and_the_cause(command, tmp_path, line, cause):
    assert cause in command(*line.split(), status=1, **NO_GPU).stderr
    assert list(tmp_path.iterdir()) == []


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        line = [os.environ["KSELECT"], "space", "layernorm", "8x8", "--gpu=H100"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "cannot write" in done.stderr) == (1, True)


def test_select_says_which_gpu_it_assumed(command):
    done = command("select", "gemm", "m=100, n=200, k=304, dtype=BF16", "--json", **NO_GPU)
    choice = json.loads(done.stdout)
    assert "H100 is assumed" in done.stderr
    assert choice["gpu_assumed"] is True
    assert choice["problem"].startswith("m=100,n=200,k=304,dtype=bf16")

    settings = ",".join(f"{name}={value}" for name, value in choice["config"].items())
    done = command("space", "gemm", choice["problem"], "--gpu", "H100", "--why", settings)
    assert (done.stdout.splitlines()[-1], done.stderr) == ("legal", "")


@pytest.mark.parametrize(
    ("problem", "gpu", "origin"),
    [
        ("512x512", "NVIDIA_A10", "exact"),
        ("600x600", "A10", "neighbor"),
        ("512x512", "RTX 3090", "other_gpu"),
    ],
)
def test_select_explains_a_choice_from_imported_results(command, write_cache, problem, gpu, origin):
    command("results", "import", write_cache(), "--into", "r.json")
    line = ["select", "blur", problem, "--gpu", gpu]
    choice = json.loads(command(*line, "--results", "r.json", "--json").stdout)
    assert (choice["config"], choice["origin"]) == ({"tile": 32, "unroll": 2}, origin)
    assert (choice["record"]["gpu"], choice["record"]["time_us"]) == ("NVIDIA A10", 1000)

    lines = command(*line, KS_RESULTS="r.json").stdout.splitlines()
    table = dict(row.split(maxsplit=1) for row in lines)
    assert table["origin"].startswith(origin)
    assert (table["config"], table["source"], table["stale"]) == (
        "tile=32,unroll=2",
        "r.json",
        "no",
    )


def test_space_counts_lists_and_explains(command, description):
    line = ["space", description(), "n=64"]
    assert command(*line, "--count").stdout == "4\n"
    assert command(*line[:2], "--count").stdout == "6\n"
    assert len(command(*line).stdout.splitlines()) == 1 + 4
    listed = json.loads(command(*line, "--json").stdout)
    assert listed["configs"][2] == {"block_size_x": 64, "note": 'say "hi"'}
    assert json.loads(command(*line[:2], "n=1", "--json").stdout) == {"count": 0, "configs": []}
    assert "block_size_x <= n" in command(*line, "--why", "block_size_x=128", status=1).stdout
    assert "32, 64, 128" in command(*line, "--why", "block_size_x=48", status=2).stderr


def test_only_a_built_in_space_speaks_of_the_gpu_that_is_assumed(command, description):
    assert command("space", description(), "--count", **NO_GPU).stderr == ""
    assert "H100 is assumed" in command("space", "layernorm", "8x8", "--count", **NO_GPU).stderr


def test_select_takes_a_descriptions_default_problem(command, description):
    assert json.loads(command("select", description(), "--json").stdout)["problem"] == "n=4096"


def test_a_race_fails_if_a_revision_does(command, description, tmp_path, stand_in):
    def race(body, status):
        line = ["race", "before/k.json", description(body), "--json"]
        (row,) = json.loads(command(*line, status=status, **stand_in).stdout)
        return row["outcome"]

    description("x[0] = 1;")
    (tmp_path / "before").mkdir()
    for name in "k.json", "k.cu":
        (tmp_path / name).rename(tmp_path / "before" / name)
    assert race("x[0] = 1; /* a comment */", status=0) == "unchanged"
    assert race("x[0] = 2;", status=0) == "ok"
    assert race("x[0] = missing;", status=1) == "compile_failed"


@pytest.mark.parametrize("family", ["gemm", "layernorm"])
def test_a_built_in_family_needs_no_problem(command, family):
    done = command("space", family, "--count", "--gpu", "H100")
    assert int(done.stdout) > 1
    assert "is assumed" in done.stderr
    assert "nothing was launched" in command("check", family, "--gpu", "H100").stdout


def test_check_compiles_a_description_or_shows_the_compilers_log(command, description):
    report = json.loads(command("check", description(), "--gpu", "A100", "--json").stdout)
    assert (report["verified"], report["trial"]["outcome"]) == (False, "ok")
    assert report["trial"]["signals"]["registers"] > 0
    done = command("check", description("x[0] = missing;"), "--gpu", "A100", status=1)
    assert '"missing" is undefined' in done.stderr


def test_a_log_is_not_resumed_after_the_arguments_have_changed(command, tmp_path, stand_in):
    def tune(kind, count):
        described = {"name": "k", "parameters": {"block_size_x": [32, 64]}}
        described["kernel"] = {"source": "__global__ void k(int *x) {}"}
        described["arguments"] = [{"name": "x", "kind": kind, "dtype": "i32", "count": count}]
        (tmp_path / "k.json").write_text(json.dumps(described))
        done = command("tune", "k.json", "--results", "r.json", "--log", "k.jsonl", **stand_in)
        assert ("no output or inout" in done.stderr) == (kind == "input")
        return json.loads((tmp_path / "k.jsonl").read_text().splitlines()[-1])["resumed"]

    assert [tune("input", 8), tune("input", 8), tune("input", 9), tune("inout", 8)] == [0, 2, 0, 0]


@pytest.mark.parametrize("strategy", ["selector", "random", "grid", "genetic"])
def test_replay_scores_the_trials_that_it_lists(command, write_cache, strategy):
    path = write_cache()
    line = ["replay", path, "--strategy", strategy, "--benchmarks", 4, "--seeds", 5, "--json"]
    text = command(*line).stdout
    assert text == command(*line).stdout
    report, cache = json.loads(text), json.loads(path.read_text())["cache"]
    assert [run["seed"] for run in report["runs"]] == [0, 1, 2, 3, 4]
    fractions = []
    for run in report["runs"]:
        keys = {"{tile},{unroll}".format(**trial) for trial in run["trials"]}
        assert len(keys) == len(run["trials"]) == 4
        fractions.append(1 / min(cache[key]["time"] for key in keys - {"8,1"}))
    assert report["fraction_of_optimum"] == pytest.approx(sum(fractions) / 5)


def test_a_replay_in_which_all_fails_scores_0(command, write_cache):
    line = ["replay", write_cache(), "--strategy", "grid", "--benchmarks", 1, "--json"]
    report = json.loads(command(*line).stdout)
    assert report["runs"][0]["trials"] == [{"tile": 8, "unroll": 1}]
    assert report["fraction_of_optimum"] == 0


def test_replay_learns_from_a_prior(command, write_cache):
    prior = write_cache("other.json", gpu="A100", slowness=0.5)
    done = command("replay", write_cache(), "--benchmarks", 2, "--seeds", 3, "--prior", prior)
    assert "fraction of the optimum: 1.000" in done.stdout


@pytest.fixture
def two_results(command, write_cache):
    command("results", "import", write_cache(), "--into", "a.json")
    overrides = ["--gpu", "T4", "--family", "=sharpen", "--problem", "64x64"]
    command("results", "import", write_cache(), "--into", "b.json", *overrides)


def exported(command, *arguments):
    text = command("results", "export", *arguments, "--format", "csv").stdout
    return list(csv.DictReader(text.splitlines()))


def test_merge_gives_one_file_in_any_order_and_can_filter(command, tmp_path, two_results):
    command("results", "merge", "a.json", "b.json", "--into", "ab.json")
    command("results", "merge", "b.json", "a.json", "--into", "ba.json")
    assert (tmp_path / "ab.json").read_bytes() == (tmp_path / "ba.json").read_bytes()
    assert len(command("results", "show", "ab.json").stdout.splitlines()) == 1 + 2

    command("results", "merge", "ab.json", "--into", "only.json", "--gpu", "A10")
    assert (tmp_path / "only.json").read_bytes() == (tmp_path / "a.json").read_bytes()
    assert {row["family"] for row in exported(command, "ab.json", "--gpu", "A10")} == {"blur"}
    command("results", "export", "a.json", "--format", "header", "--output", "best.h")
    assert "unroll" in (tmp_path / "best.h").read_text()


def test_a_full_disk_leaves_the_target_as_it_was(tmp_path, two_results):
    def on_a_small_disk(script):
        mounted = f"mount -t tmpfs -o size=64k none disk && {script}"
        line = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "disk").mkdir()
    if on_a_small_disk("true").returncode != 0:
        pytest.skip("this process may not mount a file system of its own")
    done = on_a_small_disk(
        "cp a.json disk; head -c 1M /dev/zero > disk/filler 2> filling.txt;"
        '"$KSELECT" results merge b.json --into disk/a.json; echo $?; cp -r disk after'
    )
    assert done.stdout.strip() == "1"
    assert "No space left" in done.stderr
    assert (tmp_path / "after/a.json").read_bytes() == (tmp_path / "a.json").read_bytes()
    assert set(os.listdir(tmp_path / "after")) <= {"a.json", "a.json.lock", "filler"}


def test_a_bad_file_leaves_the_target_as_it_was(command, tmp_path, two_results):
    before = (tmp_path / "a.json").read_bytes()
    (tmp_path / "bad.json").write_bytes(before[:-20])
    line = ["results", "merge", "b.json"]
    assert "bad.json" in command(*line, "bad.json", "--into", "a.json", status=1).stderr
    assert "bad.json" in command(*line, "--into", "bad.json", status=1).stderr
    assert (tmp_path / "a.json").read_bytes() == before
    assert (tmp_path / "bad.json").read_bytes() == before[:-20]


def test_import_asks_for_what_a_file_does_not_say(command, write_cache):
    line = ["results", "import", write_cache(gpu=""), "--into", "r.json"]
    assert "--gpu" in command(*line, status=1).stderr


def test_export_does_not_write_over_what_it_reads(command, tmp_path, two_results):
    before = (tmp_path / "a.json").read_bytes()
    command("results", "export", "a.json", "--format", "csv", "--output", "./a.json", status=2)
    assert (tmp_path / "a.json").read_bytes() == before


def test_export_puts_no_other_format_in_place_of_results(command, tmp_path, two_results):
    before = (tmp_path / "b.json").read_bytes()
    line = ["results", "export", "a.json", "--format", "t4", "--output"]
    assert "would be lost" in command(*line, "b.json", status=2).stderr
    assert (tmp_path / "b.json").read_bytes() == before
    for _ in range(2):
        command(*line, "t4.json")


def test_export_replaces_a_results_file_only_if_no_record_is_lost(command, tmp_path, two_results):
    line = ["--format", "json", "--output", "b.json"]
    before = (tmp_path / "b.json").read_bytes()
    assert "would be lost" in command("results", "export", "a.json", *line, status=2).stderr
    assert (tmp_path / "b.json").read_bytes() == before
    (tmp_path / "c.json").write_bytes(before)
    command("results", "export", "a.json", "c.json", *line)
    assert len(json.loads((tmp_path / "b.json").read_text())["records"]) == 2


@pytest.mark.parametrize(
    "held",
    [
        b'{"format":"kernelselect-results","version":2,"records":[]}',
        b'{"format":"kernelselect-results" "version":1',
        b'{"format":"kernelselect-trial-log"}\n',
        gzip.compress(b"{}"),
    ],
)
def test_export_spares_measurements_that_it_cannot_read(command, tmp_path, two_results, held):
    (tmp_path / "held").write_bytes(held)
    command("results", "export", "a.json", "--format", "csv", "--output", "held", status=2)
    assert (tmp_path / "held").read_bytes() == held


def test_the_case_of_a_trait_makes_no_other_record(command, write_cache):
    for layout in "nt", "NT":
        line = ["--into", f"{layout}.json", "--problem", f"layout={layout}"]
        command("results", "import", write_cache(), *line)
    assert "blur" not in command("results", "diff", "nt.json", "NT.json").stdout


def test_diff_fails_on_a_regression_past_the_noise(command, write_cache):
    command("results", "import", write_cache(), "--into", "old.json")
    command("results", "import", write_cache(slowness=1.1), "--into", "new.json")
    assert "blur" in command("results", "diff", "old.json", "new.json", status=1).stdout
    assert "blur" not in command("results", "diff", "old.json", "new.json", "--noise=0.2").stdout
    assert json.loads(command("results", "diff", "new.json", "old.json", "--json").stdout)


def test_a_size_without_a_default_is_assumed_aloud(command, tmp_path):
    described = {"name": "k", "sizes": ["m", "n"], "parameters": {"tile": [64, 4096, 8192]}}
    (tmp_path / "k.json").write_text(json.dumps(described | {"restrictions": ["tile <= n"]}))
    done = command("space", "k.json", "--count")
    assert done.stdout == "2\n"
    assert "4096x4096 is assumed" in done.stderr


def test_an_empty_space_says_why(command):
    done = command("space", "gemm", "64x64x64", "--gpu", "H10O", "--count")
    assert done.stdout == "0\n"
    assert "does not know this GPU" in done.stderr


def test_space_finds_a_kernel_in_the_usual_results(command, write_cache):
    command("results", "import", write_cache(), "--into", "r.json")
    assert int(command("space", "blur", "--count", KS_RESULTS="r.json").stdout) > 0


def test_an_export_never_replaces_the_usual_results(command, write_cache, tmp_path):
    command("results", "import", write_cache(), "--into", "r.json")
    line = "results export --format csv --output r.json"
    assert "being exported" in command(*line.split(), status=2, KS_RESULTS="r.json").stderr
    assert json.loads((tmp_path / "r.json").read_text())["records"]


def test_a_replay_warns_once_for_all_its_seeds(command, write_cache):
    done = command("replay", write_cache(), "--benchmarks", 4, "--profiles", 1, "--seeds", 5)
    assert done.stderr.count("no counters") == 1


def test_a_merge_that_matches_nothing_says_so(command, write_cache):
    command("results", "import", write_cache(), "--into", "a.json")
    line = ["results", "merge", "a.json", "--into", "b.json", "--family"]
    assert "no record of a.json matches" in command(*line, "blurr").stderr
    assert command(*line, "blur").stderr == ""


@pytest.mark.parametrize(("family", "problem"), [("gemm", "512x512x512"), ("layernorm", "8x512")])
def test_an_unlisted_gpu_is_served_by_its_own_records(command, tmp_path, family, problem):
    def select(*options):
        return json.loads(command("select", family, problem, "--json", *options).stdout)

    like = select("--gpu", "H100")
    fields = dict(field.split("=") for field in like["problem"].split(","))
    record = {"family": family, "gpu": "NVIDIA H20", "capability": 90, "sm_count": 78}
    record["problem"] = {name: int(x) if x.isdigit() else x for name, x in fields.items()}
    record |= {"method": "made-up", "leaders": [{"config": like["config"], "time_us": 1}]}
    results = {"format": "kernelselect-results", "version": 1, "records": [record]}
    (tmp_path / "r.json").write_text(json.dumps(results))
    choice = select("--gpu", "H20", "--results", "r.json")
    assert (choice["origin"], choice["config"]) == ("exact", like["config"])


@pytest.mark.parametrize(("level", "warns"), [("", True), ("1", True), ("off", False)])
def test_only_off_silences_a_warning(command, tmp_path, level, warns):
    (tmp_path / "w.csv").write_text("rows,cols,dtyp\n")
    line = "tune", "layernorm", "--workload", "w.csv", "--results", "r.json"
    said = command(*line, KS_LOG=level).stderr
    assert ('passing over the column "dtyp"' in said) == warns
    assert ("KS_LOG must be" in said) == (level == "1")
