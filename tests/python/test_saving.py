"""Whatever ends a run or a write, finished work stays. A save changes only a file's contents."""

import fcntl
import gzip
import json
import os
import resource
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import kernelselect as ks

OWNER, MEMBER, GROUP = 1001, 1002, 2000
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing the user needs root")


def family(measure):
    description = ks.Description("toy")
    description.add_size("n")
    description.add_parameter("a", range(1, 5))
    description.set_host_function(measure)
    return description.family()


def steady(problem, config):
    return config["a"]


def results_text(*sizes):
    common = {"family": "toy", "gpu": "H100", "method": "made-up"}
    leaders = [{"config": {"a": 1}, "time_us": 1}]
    records = [common | {"problem": {"n": n}, "leaders": leaders} for n in sizes]
    return json.dumps({"format": "kernelselect-results", "version": 1, "records": records})


def saved(path, size="n"):
    data = Path(path).read_bytes()
    records = json.loads(gzip.decompress(data) if data.startswith(b"\x1f") else data)["records"]
    return [record["problem"][size] for record in records]


def add(path, size):
    results = ks.Results(path, without_shipped=True)
    with tempfile.NamedTemporaryFile("w") as more:
        more.write(results_text(size))
        more.flush()
        results.merge(more.name)
    results.save()


def in_child(work, user=None):
    """Gives the exit status, or minus the signal that ended it."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        if user:
            os.setgroups([GROUP])
            os.setgid(user)
            os.setuid(user)
        work()
        os._exit(0)
    except BaseException as error:
        print(repr(error), file=sys.stderr, flush=True)
    os._exit(1)


def die_on_first_write():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def team_file():
    """A member of its group may write it, in a folder that other users can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, GROUP)
        os.chmod(folder, 0o775)
        path = Path(folder, "r.json")
        path.write_text(results_text(1))
        os.chown(path, OWNER, GROUP)
        path.chmod(0o660)
        yield path


def identity(path):
    info = os.stat(path)
    return info.st_uid, info.st_gid, info.st_mode, info.st_nlink


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, "exception"])
def test_finished_problems_outlive_whatever_ends_python(ending):
    def measure(problem, config):
        if problem["n"] == 3 and ending == "exception":
            raise RuntimeError("broken")
        if problem["n"] == 3:
            os.kill(os.getpid(), ending)
        return config["a"]

    def tune():
        ks.tune(ks.Collector(family(measure), samples=1), [1, 2, 3, 4], results="r.json")

    assert in_child(tune) != 0
    assert saved("r.json")[:2] == [1, 2]
    assert 4 not in saved("r.json")


def test_results_of_the_callers_own_are_saved_only_on_request():
    results = ks.Results("r.json")
    ks.tune(ks.Collector(family(steady)), 1, results=results)
    assert not os.listdir()
    results.autosave()
    ks.tune(ks.Collector(family(steady)), 2, results=results)
    assert saved("r.json") == [1, 2]


TOO_LARGE = ["8x64", "16x64", "2000000000x65536"]


def test_the_command_keeps_the_problems_before_one_that_fails(command, stand_in):
    line = ["tune", "layernorm", *TOO_LARGE, "--benchmarks", 3, "--results", "r.json"]
    assert "no room" in command(*line, status=1, **stand_in).stderr
    assert saved("r.json", "rows") == [8, 16]


def test_a_context_keeps_them_too_and_checks_its_file_first(stand_in):
    script = f"""if True:
        import kernelselect as ks, pytest
        problems = [ks.Family("layernorm").problem(text) for text in {TOO_LARGE}]
        with pytest.raises(ks.Error, match="no room"):
            ks.Context("r.json").tune(problems, ks.Budget(3))
        trials = []
        with pytest.raises(ks.FileError, match="cannot write"):
            ks.Context("/proc/none/r.json").tune(problems, progress=lambda *a: trials.append(a))
        assert not trials"""
    environment = os.environ | stand_in | {"PYTHONPATH": str(Path(ks.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert saved("r.json", "rows") == [8, 16]


@pytest.mark.parametrize("path", ["/proc/r.json", "/proc/none/r.json", "x" * 250, "folder/"])
def test_an_unwritable_path_is_found_before_the_search(path, caplog):
    calls = []
    collector = ks.Collector(family(lambda problem, config: calls.append(config) or 1))
    with pytest.raises(ks.FileError, match="cannot write"):
        ks.tune(collector, 1, results=path)
    assert not calls
    assert not os.listdir()
    ks.tune(collector, 1, results=ks.Results(path))
    assert "cannot write" in caplog.text


@pytest.mark.parametrize(
    "name, before, is_gzipped",
    [
        ("new.json.gz", None, True),
        ("r.json", gzip.compress, True),
        ("r.json.gz", gzip.compress, True),
        ("r.json", bytes, False),
    ],
)
def test_a_file_keeps_its_compression(name, before, is_gzipped):
    if before:
        Path(name).write_bytes(before(results_text().encode()))
    add(name, 2)
    assert Path(name).read_bytes().startswith(b"\x1f\x8b") == is_gzipped
    assert saved(name) == [2]


def test_a_file_keeps_its_other_names():
    add("r.json", 1)
    os.link("r.json", "other.json")
    add("r.json", 2)
    assert os.path.samefile("r.json", "other.json")
    assert saved("other.json") == [1, 2]
    assert sorted(os.listdir()) == ["other.json", "r.json"]


def test_a_file_keeps_its_access_control_list():
    add("r.json", 1)
    anybody = 0xFFFFFFFF
    entries = [(1, 6, anybody), (2, 6, MEMBER), (4, 0, anybody), (16, 6, anybody), (32, 0, anybody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr("r.json", "system.posix_acl_access", acl)
    except OSError as error:
        pytest.skip(f"the file system has no such lists: {error}")
    add("r.json", 2)
    assert os.getxattr("r.json", "system.posix_acl_access") == acl


@needs_root
@pytest.mark.parametrize("folder_mode", [0o775, 0o2775, 0o1777])
def test_a_file_keeps_its_owner_group_and_mode_whoever_saves(team_file, folder_mode):
    team_file.parent.chmod(folder_mode)
    before = identity(team_file)
    for size, user in (2, None), (3, MEMBER), (4, OWNER):
        assert in_child(lambda size=size: add(team_file, size), user) == 0
        assert identity(team_file) == before
    assert saved(team_file) == [1, 2, 3, 4]
    assert os.listdir(team_file.parent) == ["r.json"]


@needs_root
def test_what_a_killed_user_leaves_shuts_nobody_out(team_file):
    def die_while_saving():
        os.umask(0o077)
        results = ks.Results(team_file)
        die_on_first_write()
        results.save()

    assert in_child(die_while_saving, OWNER) == -signal.SIGXFSZ
    assert len(os.listdir(team_file.parent)) == 3  # its lock and its draft
    assert in_child(lambda: add(team_file, 2), MEMBER) == 0
    assert saved(team_file) == [1, 2]
    assert os.listdir(team_file.parent) == ["r.json"]


@needs_root
def test_a_read_only_file_is_not_replaced(team_file):
    team_file.chmod(0o640)
    assert in_child(lambda: add(team_file, 2), MEMBER) == 1
    assert saved(team_file) == [1]


@pytest.mark.parametrize("on_limit", [signal.SIG_IGN, signal.SIG_DFL], ids=["full", "killed"])
def test_an_export_is_whole_or_not_at_all_and_leaves_no_draft(command, on_limit):
    def limit():
        signal.signal(signal.SIGXFSZ, on_limit)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("t.h").write_text("old")
    line = ["results", "export", "--format", "header", "--output", "t.h"]
    assert subprocess.run([os.environ["KSELECT"], *line], preexec_fn=limit).returncode != 0
    assert Path("t.h").read_text() == "old"
    command(*line)
    assert Path("t.h").read_text() == command(*line[:-2]).stdout
    assert os.listdir() == ["t.h"]


def test_an_export_goes_to_a_stream_or_is_gzipped(command):
    line = ["results", "export", "--family", "layernorm", "--format", "csv"]
    text = command(*line).stdout
    assert command(*line, "--output", "/dev/stdout").stdout == text
    for _ in range(2):
        command(*line, "--output", "t.csv.gz")
        assert gzip.decompress(Path("t.csv.gz").read_bytes()).decode() == text


def test_ctrl_c_ends_a_wait_for_the_lock_and_other_signals_do_not():
    def wait():
        results = ks.Results("r.json")
        ks.tune(ks.Collector(family(steady)), 1, results=results)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        with open("r.json.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            signals = "sleep 0.2; kill -USR1 $PPID; sleep 0.2; kill -INT $PPID"
            with pytest.raises(KeyboardInterrupt), subprocess.Popen(["sh", "-c", signals]):
                results.save()
            assert time.monotonic() > start + 0.4
        results.save()

    start = time.monotonic()
    assert in_child(wait) == 0
    assert saved("r.json") == [1]


def test_a_forked_child_does_not_hold_the_log_of_a_killed_run():
    alive, hold = os.pipe()

    def fork_and_die(problem, config):
        if os.fork() == 0:
            os.close(hold)
            Path("forked").touch()
            os.read(alive, 1)
            os._exit(0)
        while not Path("forked").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    killed = in_child(lambda: ks.tune(ks.Collector(family(fork_and_die)), 1, log="t.jsonl"))
    try:
        assert killed == -signal.SIGKILL
        assert ks.tune(ks.Collector(family(steady)), 1, log="t.jsonl").best.config["a"] == 1
    finally:
        os.close(hold)
        os.close(alive)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "w.csv").write_text("n\n5\n")
    (home / "k.json").write_text('{"name": "k", "parameters": {"a": [1]}}')
    toy = family(steady)
    ks.tune(ks.Collector(toy), ks.Workload(toy, "~/w.csv"), results="~/r.json", log=Path("~/log"))
    assert saved(home / "r.json") == [5]
    ks.Results(read_only=["~/r.json"]).merge("~/r.json")
    ks.Results().import_file("~/log")
    ks.Collector.replay("~/log")
    ks.Selector(["~/log"])
    ks.export_log("~/log")
    ks.Description(path="~/k.json")
    assert os.listdir() == ["home"]


def test_a_record_leaves_out_the_parameters_of_other_kernels(command, stand_in, tmp_path):
    problem = "256x256x256,dtype=bf16"
    tuned = command(
        "tune", "gemm", problem, "--benchmarks=1", "--results=r.json", "--json", **stand_in
    )
    whole = json.loads(tuned.stdout)["problems"][0]["best"]["config"]
    (record,) = json.loads((tmp_path / "r.json").read_text())["records"]
    assert "lt_rank" in whole.keys() - record["leaders"][0]["config"].keys()
    chosen = json.loads(command("select", "gemm", problem, "--results=r.json", "--json").stdout)
    assert (chosen["origin"], chosen["config"]) == ("exact", whole)
