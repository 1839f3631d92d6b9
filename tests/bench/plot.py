"""Draws the plot of docs/performance.md from a CSV file of bench_gemm."""

import argparse
import csv
import re
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

WIN, LOSS = "#2a7f62", "#c0563f"


def shape_of(problem: str) -> str:
    sizes = dict(re.findall(r"(\w+)=(\w+)", problem))
    batch = f"{sizes['batch']} of " if "batch" in sizes else ""
    return f"{batch}{sizes['m']} x {sizes['n']} x {sizes['k']} {sizes['layout']}"


def ratios(path: Path) -> list[tuple[float, str]]:
    with path.open(newline="") as file:
        return sorted(
            (float(row["first_us"]) / float(row["us"]), shape_of(row["problem"]))
            for row in csv.DictReader(file)
        )


def draw(axes: Axes, rows: list[tuple[float, str]]) -> None:
    values, shapes = zip(*rows, strict=True)
    colors = [WIN if value >= 1 else LOSS for value in values]
    bars = axes.barh(shapes, [value - 1 for value in values], left=1, color=colors)
    axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
    axes.use_sticky_edges = False
    axes.margins(x=0.15, y=0.01)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("times", "picture"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()

    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "fixed"})
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5.5), layout="constrained", sharex=True)
    rows = ratios(paths.times)
    draw(left, rows[: len(rows) // 2])
    draw(right, rows[len(rows) // 2 :])
    figure.supxlabel("The time of cuBLASLt's first choice over ours, apart and untuned")
    figure.savefig(paths.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
