"""Live experiments, and races of two revisions of a kernel."""

import json
import shutil
from pathlib import Path

import pytest

import kernelselect as ks

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("gpu")


def test_a_live_run_goes_on_from_its_logs(tmp_path):
    experiment = {
        "family": str(EXAMPLES / "matmul.json"),
        "problems": ["256x256x256", "320x320x320"],
        "split": {"held_out": 0.5},
        "strategies": ["random", "selector"],
        "budgets": [3],
        "timing": {"samples": 1},
    }
    (tmp_path / "e.json").write_text(json.dumps(experiment))
    loaded, folder = ks.Experiment(tmp_path / "e.json"), tmp_path / "run"
    with pytest.raises(ks.CancelledError):
        loaded.run(folder, progress=lambda done, total, task: done < 1)
    loaded.run(folder)
    searches = json.loads((folder / "rounds/3-seed0/decisions.json").read_text())["searches"]
    assert [search["resumed"] for search in searches] == [3, 0]
    for search in searches:
        assert {each["origin"] for each in search["decisions"]} == {"search", "neighbor"}
    assert all(row["vs_default"] > 0 for row in json.loads(ks.summarize_run(folder, "json")))


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("// C = A * B", "// The product", "unchanged"),
        ("slice_depth = 16", "slice_depth = 4", "ok"),
        ("= sums[i][j];", "= 2 * sums[i][j];", "wrong"),
    ],
)
def test_a_revision_is_checked_against_the_old_one(command, tmp_path, old, new, outcome):
    shutil.copy(EXAMPLES / "matmul.json", tmp_path)
    (tmp_path / "matmul.cu").write_text((EXAMPLES / "matmul.cu").read_text().replace(old, new))
    (tmp_path / "w.csv").write_text("m,n,k\n256,256,256\n300,200,100\n")
    line = ["race", EXAMPLES / "matmul.json", "matmul.json", "--workload", "w.csv", "--json"]
    rows = json.loads(command(*line, status=int(outcome == "wrong")).stdout)
    assert [row["outcome"] for row in rows] == [outcome] * 2
    if outcome == "unchanged":
        assert [row["time_ratio"] for row in rows] == [1, 1]
