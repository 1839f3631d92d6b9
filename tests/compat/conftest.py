from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def package_for_the_command(monkeypatch):
    """`kselect report` hands over to the Python package, which is not installed here."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).resolve().parents[2] / "bindings/python"))
