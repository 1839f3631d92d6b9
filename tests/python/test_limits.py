"""Input past each limit of docs/limits.md is refused, under a cap on memory and processor time."""

import gzip
import json
import os
import resource
import subprocess

import pytest

MIB = 1 << 20
SELECT = ["select", "gemm", "64x64x64,dtype=f16", "--gpu", "H200", "--results"]
READERS = {
    "results": [*SELECT, "input"],
    "import": ["results", "import", "input", "--into", "out.json"],
    "replay": ["replay", "input"],
    "description": ["space", "./input", "--count"],
    "experiment": ["run", "input", "--out", "run"],
    "workload": ["tune", "gemm", "--workload", "input", "--results", "out.json"],
}


@pytest.fixture
def refusal(tmp_path, stand_in):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1200 * MIB, 1200 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    def run(reader, contents):
        (tmp_path / "input").write_bytes(contents.encode() if type(contents) is str else contents)
        done = subprocess.run(
            [os.environ["KSELECT"], *READERS[reader]],
            cwd=tmp_path,
            env=os.environ | stand_in,
            preexec_fn=cap,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1, done.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["input"]
        return done.stderr

    return run


@pytest.mark.parametrize("reader", READERS)
def test_a_small_gzip_file_of_ten_gibibytes(refusal, reader):
    assert "limit of 512 MiB" in refusal(reader, gzip.compress(b" " * MIB) * 10240)


@pytest.mark.parametrize("reader", ["results", "import", "replay", "description", "experiment"])
def test_json_nested_a_million_deep(refusal, reader):
    assert "depth" in refusal(reader, '{"a":' + "[" * 10**6 + "]" * 10**6 + "}")


def test_a_workload_too_long_or_too_wide(refusal):
    rows = "".join(f"{m + 1},1,1,f16\n" for m in range(10**6 + 1))
    assert "1000000 problems" in refusal("workload", "m,n,k,dtype\n" + rows)
    assert "256 columns" in refusal("workload", "m,n,k,dtype" + ",x" * 300 + "\n1,1,1,f16\n")


def parameters(count, values):
    return {f"p{i}": list(range(values)) for i in range(count)}


DESCRIPTIONS = {
    "60 parameters": {"parameters": parameters(61, 1)},
    "65535 values": {"parameters": parameters(1, 65536)},
    "2^64 combinations": {"parameters": parameters(20, 10)},
    "10000000": {"parameters": parameters(9, 10)},
    "6 sizes": {"sizes": list("abcdefg")},
    "1000 restrictions": {"restrictions": [f"p0 < {i + 1}" for i in range(1001)]},
    "32 metrics": {"metrics": {f"m{i}": "time_us" for i in range(33)}},
    "100000 bytes": {"restrictions": ["p0" + " + 1" * 30000]},
    "limit of 64": {"restrictions": ["(" * 1000 + "p0" + ")" * 1000]},
    "steps": {"parameters": {"p0": {"values": "[a for a in range(10**12) if a < 0]"}}},
}


@pytest.mark.parametrize("limit", DESCRIPTIONS)
def test_a_description_past_a_limit(refusal, limit):
    description = {"name": "toy", "parameters": parameters(1, 2)} | DESCRIPTIONS[limit]
    assert limit in refusal("description", json.dumps(description))
