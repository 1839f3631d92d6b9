"""Reading KTT's own output, and what a replay of it may reveal."""

import json

import pytest

import kernelselect as ks

DRAM = "dram__throughput.avg.pct_of_peak_sustained_elapsed"
ISSUE = "smsp__issue_active.avg.pct_of_peak_sustained_active"


def result(block, duration, status="Ok", kernel="scale"):
    launch = {
        "Duration": duration,
        "GlobalSize": {"X": 4096, "Y": 2, "Z": 1},
        "LocalSize": {"X": block, "Y": 2, "Z": 1},
        "CompilationData": {"RegistersCount": 24, "LocalMemorySize": 512, "PrivateMemorySize": 8},
        "ProfilingData": {"Counters": [{"Name": DRAM, "Value": 88}, {"Name": ISSUE, "Value": 9}]},
    }
    return {
        "KernelName": kernel,
        "Status": status,
        "TotalDuration": duration,
        "CompilationOverhead": 250,
        "Configuration": [{"Name": "BLOCK", "Value": block, "ValueType": "UnsignedInt"}],
        "ComputationResults": [{"Duration": 0.001}, launch] if status == "Ok" else [],
    }


@pytest.fixture
def write(tmp_path):
    def written(results, **metadata):
        path = tmp_path / "output.json"
        metadata = {"Device": "NVIDIA GeForce RTX 2080 Ti", "TimeUnit": "Milliseconds"} | metadata
        path.write_text(json.dumps({"Metadata": metadata, "Results": results}))
        return path

    return written


def test_each_call_reveals_only_what_it_pays_for(write):
    recording = ks.Collector.replay(write([result(32, 0.5), result(64, 0.25)]))
    facts = {"registers": 24, "shared_bytes": 512, "spill_bytes": 8, "compile_seconds": 0.25}
    facts |= {"threads": 128, "blocks": 8192}
    assert recording.compile(None, "BLOCK=64").signals == facts
    timed = recording.benchmark(None, "BLOCK=64")
    assert (timed.time_us, timed.signals) == (250, facts)
    profiled = recording.profile(None, "BLOCK=64")
    assert (profiled.signals[DRAM], profiled.bottleneck) == (88, "bandwidth")


def test_an_integer_written_with_a_point_stays_an_integer(write):
    recording = ks.Collector.replay(write([result(32.0, 0.5)]))
    assert str(recording.space()[0]) == "BLOCK=32"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_xml_is_refused_with_the_way_out(tmp_path, encoding):
    (tmp_path / "output.xml").write_text('<?xml version="1.0"?><TuningData/>', encoding)
    with pytest.raises(ks.Error, match="OutputFormat::JSON"):
        ks.Collector.replay(tmp_path / "output.xml")


def test_an_opencl_global_size_counts_threads(write):
    recording = ks.Collector.replay(write([result(64, 1)], GlobalSizeType="OpenCL"))
    assert recording.compile(None, "BLOCK=64").signals["blocks"] == 64


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        ("CompilationFailed", "compile_failed"),
        ("ComputationFailed", "launch_failed"),
        ("DeviceLimitsExceeded", "launch_failed"),
        ("ValidationFailed", "wrong"),
    ],
)
def test_a_failure_never_wins(write, status, outcome):
    path = write([result(32, 0.5), result(64, 0.1, status)])
    recording = ks.Collector.replay(path)
    assert recording.benchmark(None, "BLOCK=64").outcome == outcome
    results = ks.Results(without_shipped=True)
    results.import_file(path)
    exported = results.export("csv")
    assert "scale" in exported and "2080 Ti" in exported and "500" in exported


@pytest.mark.parametrize(
    ("results", "metadata", "message"),
    [
        ([result(32, 1), result(32, 1, kernel="other")], {}, "result 2.*file of its own"),
        ([result(32, 1)], {"TimeUnit": None}, "no TimeUnit"),
        ([result(32, 1)], {"TimeUnit": "Cycles"}, "no unit of time"),
        ([result(32, 1) | {"Configuration": [{"Name": "BLOCK"}]}], {}, "Name or Value"),
        ([result(32, 1) | {"Status": None}], {}, "no Status"),
        ([], {}, "no measurements"),
    ],
)
def test_an_ambiguous_file_is_refused(write, results, metadata, message):
    with pytest.raises(ks.Error, match=message):
        ks.Collector.replay(write(results, **metadata))
