"""The tutorial's Python, run from top to bottom as a reader would."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


@pytest.mark.usefixtures("gpu")
def test_the_model_and_the_kernel(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        exec(code.replace("seconds=20", "seconds=8"), names)
    names["kt"].configure()

    x, y = names["x"], names["y"]
    right = y + 3 * x
    names["axpy"](5000, y, x, 3.0, 5000)
    torch.testing.assert_close(y, right)
    saved = (tmp_path / "tuning.json").read_text()
    assert {"axpy", "gemm"} <= set(re.findall(r'"family":"(\w+)"', saved))
