"""examples/slurm on a real Slurm of one node, which lives in a temporary folder and on loopback."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import studied

SUBMIT = Path(__file__).resolve().parents[2] / "examples/slurm/submit.sh"
PATH = f"{os.environ['PATH']}:/usr/sbin"

# Slurm binds to the address of the host's name, so the daemons get a name of their own.
AS_LOCALHOST = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=one NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=3 Gres=gpu:h100:3
NodeName=spare NodeAddr=127.0.0.1 Port={ports[2]} Gres=gpu:h100:3 State=DOWN
PartitionName=idle Nodes=one Default=YES State=DOWN
PartitionName=gpus Nodes=one,spare
"""

# Stands in for kselect, to give shard 1 a mishap on its first start.
UNLUCKY = """#!/bin/bash
if [[ $SLURM_ARRAY_TASK_ID == 1 && ! -e mishap ]]; then
    touch mishap
    {mishap}
fi
exec "{kselect}" "$@"
"""
PREEMPTED = """"{kselect}" "$@" 2>&1 | sed '/\\[10\\//q'
    scontrol requeue "$SLURM_ARRAY_JOB_ID"_1 && sleep 60"""


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture(scope="module")
def slurm():
    """Runs a program that sees this cluster and no other, and gives its output."""
    if not all(shutil.which(name, path=PATH) for name in ("slurmctld", "slurmd", "munged", "ss")):
        pytest.skip("Slurm is not installed: it needs Debian's slurm-wlm, munge and iproute2")
    if os.geteuid() or subprocess.run([*AS_LOCALHOST, "true"]).returncode:
        pytest.skip("starting Slurm on loopback needs root, and a UTS namespace")

    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        ports = free_ports(3)
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, ports=ports))
        (home / "gres.conf").write_text("Name=gpu Type=h100 File=/dev/null,/dev/zero,/dev/full\n")
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        environment |= {"PATH": PATH, "SLURM_CONF": str(home / "slurm.conf")}

        def start(*line):
            daemon = stack.enter_context(subprocess.Popen([*AS_LOCALHOST, *line], env=environment))
            stack.callback(daemon.terminate)

        def call(*line, status=0, **more):
            line = list(map(str, line))
            done = subprocess.run(line, env=environment | more, capture_output=True, text=True)
            assert done.returncode == status, done.stderr
            return done.stderr if status else done.stdout

        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "one")
        wait_for(lambda: "idle" in call("sinfo", "-h", "-n", "one", "-o", "%T"), "the node")
        stack.callback(wait_for, lambda: not call("squeue", "-h"), "the jobs to be cancelled")
        stack.callback(call, "scancel", "--me")
        for port in ports[:2]:
            assert call("ss", "-Hltn", f"sport = {port}").split()[3] == f"127.0.0.1:{port}"
        yield call


@pytest.fixture
def submit(slurm, command, tmp_path):
    """Gives the run folder and the states of the two jobs, once they have ended."""
    studied.record(tmp_path / "valley.jsonl")
    studied.write_experiment(tmp_path / "e.json", seeds=30)
    command("run", "e.json", "--out", "whole")

    def run(mishap, *options):
        wrapper, folder = tmp_path / "unlucky", tmp_path / "a run's 100%j"
        script = UNLUCKY.replace("{mishap}", mishap).format(kselect=os.environ["KSELECT"])
        wrapper.write_text(script)
        wrapper.chmod(0o755)
        line = [SUBMIT, "--shards=3", "--partition", "gpus", *options, tmp_path / "e.json", folder]
        jobs = slurm(*line, KSELECT=str(wrapper)).split()
        wait_for(lambda: not slurm("squeue", "-h"), "the jobs")
        return folder, *(slurm("scontrol", "show", "job", job) for job in jobs)

    return run


def test_a_requeued_shard_resumes_and_the_outcome_is_the_unsharded_one(submit, command, tmp_path):
    folder, array, gather = submit(PREEMPTED, "--gpu-type", "h100", "--nodelist", "one")
    for part in ("Partition=gpus", "gpu:h100:1", "ExcNodeList=spare", "JobState=COMPLETED"):
        assert array.count(part) == 3
    assert "Restarts=1" in array
    assert "JobState=COMPLETED" in gather
    assert (folder / "slurm/shard-1.log").read_text().count("[1/") == 1
    assert studied.contents(folder) == studied.contents(tmp_path / "whole")
    summary = command("summarize", "whole", "--format", "markdown").stdout
    assert (folder / "summary.md").read_text() == summary


def test_a_failed_shard_is_named_and_submitting_again_finishes(submit, tmp_path):
    folder, _, gather = submit("exit 1", "--no-gpu")
    assert "JobState=FAILED" in gather
    assert "lacks shard 1/3\n" in (folder / "slurm/gather.log").read_text()
    submit("exit 1", "--no-gpu")
    assert studied.contents(folder) == studied.contents(tmp_path / "whole")


def test_nothing_is_submitted_for_a_node_or_a_gpu_that_the_cluster_lacks(slurm, tmp_path):
    line = [SUBMIT, __file__, tmp_path / "run", "--partition", "gpus"]
    assert "no node two" in slurm(*line, "--nodelist", "one,two", status=2)
    assert "sbatch: error" in slurm(*line, "--gpu-type", "a100", status=1)
    assert not slurm("squeue", "-h")


@pytest.mark.parametrize(
    "nodes, options, expected",
    [
        ("128 gpu:h100:8(S:0-1)", [], "8"),
        ("256 (null)\n24 gpu:4", [], "6"),
        ("64 gpu:a100:2\n20 gpu:v100:1,gpu:h100:4", ["--gpu-type", "h100"], "5"),
        ("3 gpu:h100:3", [], "2"),
        ("", [], "4"),
        ("24 gpu:4", ["--cpus", "12"], "12"),
        ("24 gpu:4", ["--no-gpu"], None),
        ("24 gpu:4", ["--", "--cpus-per-gpu=3"], None),
    ],
)
def test_shards_ask_for_cores_to_compile_on(tmp_path, nodes, options, expected):
    stand_ins = {"sinfo": f"echo '{nodes}'", "sbatch": f'echo "$*" >>{tmp_path}/calls; echo 7'}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run([SUBMIT, __file__, tmp_path / "run", *options], env=environment, check=True)
    shards, gather = (tmp_path / "calls").read_text().splitlines()
    assert re.findall(r"--cpus-per-task=(\d+)", shards) == ([expected] if expected else [])
    assert "--cpus-per-task" not in gather
