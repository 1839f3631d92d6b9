"""Prints the workload on which a family's cost models are fitted: problems.py FAMILY COUNT SEED.

Its problems are random but the same for a seed, and none has the sizes of one that a benchmark
scores. Most share a few sets of traits, because each set needs binaries of its own.
"""

import csv
import math
import random
import sys
from collections.abc import Callable
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[2] / "tests/bench/workloads"

Sizes = dict[str, int]
Problem = tuple[Sizes, str]

chance = random.Random()


def size(least: int, most: int, multiple: int = 1) -> int:
    """Each doubling is as likely as any other."""
    drawn = math.exp(chance.uniform(math.log(least), math.log(most)))
    return max(round(drawn / multiple), 1) * multiple


def pick(weights: dict[str, int]) -> str:
    return chance.choices(list(weights), list(weights.values()))[0]


def gemm_of(traits: str) -> Problem | None:
    """Mostly a model's layers, in inference and in training."""
    width = chance.choice([64, 128, 256])
    m, n, k, batch = size(1, 16384), size(256, 32768, width), size(256, 16384, width), 1
    if "layout=tn" in traits:  # a weight's gradient
        m, n, k = size(32, 8192, 32), size(64, 8192, width), size(512, 262144, 64)
    elif "e4m3" in traits or "gated" in traits:
        n, k = size(1024, 32768, 128), size(1024, 16384, 128)
    elif chance.random() < 0.12:  # attention, or experts of equal size
        m, n, k, batch = size(1, 2048), size(32, 2048, 16), size(32, 2048, 16), size(2, 1024)
    elif chance.random() < 0.12:
        m, n, k = size(32, 32768), size(8, 1024, 8), size(32, 65536, 32)
    elif chance.random() < 0.5:  # a few waves of tiles, where the choice matters most
        m, n, k = size(96, 3072, 8), size(1024, 16384, width), size(1024, 16384, width)

    # Larger ones take long to time and to check, and behave like these.
    most_products = 1e9 if "f32" in traits and "tf32" not in traits else 1e11
    if batch * m * n * k > most_products or batch * (m * k + n * k + m * n) > 1.5e8:
        return None
    return {"m": m, "n": n, "k": k, "batch": batch}, traits


def hopper_gemm() -> Problem | None:
    """With a few of the kinds that other kernels may win, so that their estimates compare."""
    if chance.random() < 0.25:
        kinds = [thin_gemm, deep_gemm, shallow_gemm, attention_gemm, tiny_gemm, unaligned_gemm]
        return chance.choices(kinds, [4, 3, 3, 3, 2, 1])[0]()
    traits = pick(
        {
            "dtype=bf16,layout=nt": 46,
            "dtype=bf16,layout=nn": 12,
            "dtype=bf16,layout=tn": 14,
            "dtype=bf16,layout=nt,activation=silu,gated=yes": 5,
            "dtype=e4m3,layout=nt,scaling=tensor,fast_accumulate=yes": 8,
            "dtype=e4m3,layout=nt,scaling=row": 8,
            "dtype=e4m3,layout=nt,scaling=block": 8,
            "dtype=f32,layout=nt,math=tf32": 2,
            "dtype=f32,layout=nn,math=tf32": 2,
        }
    )
    return gemm_of(traits)


def fused_gemm() -> Problem | None:
    """A model's layers as PyTorch's accelerate() runs them. The work that follows the product
    favours other tiles, most of all where k is short."""
    traits = pick(
        {
            "layout=nt,adds=c": 6,
            "layout=nt,adds=c+bias": 4,
            "layout=nt,adds=bias": 4,
            "layout=nt,adds=bias,activation=gelu": 5,
            "layout=nt,adds=bias,activation=gelu_exact": 3,
            "layout=nt,activation=silu,gated=yes": 3,
            "layout=nn,out=f32": 2,
            "layout=tn,out=f32": 2,
        }
    )
    m, n, k = size(chance.choice([1, 256]), 16384), size(512, 16384, 128), size(512, 16384, 128)
    if "layout=tn" in traits:  # a weight's gradient
        m, k = size(512, 8192, 128), size(1024, 32768, 128)
    if m * n * k > 6e10 or m * k + n * k + m * n > 1.2e8:
        return None
    return {"m": m, "n": n, "k": k, "batch": 1}, "dtype=bf16," + traits


def hopper_grouped_gemm() -> Problem | None:
    traits = pick({"dtype=bf16": 2, "dtype=e4m3,scaling=row": 1, "dtype=e4m3,scaling=block": 1})
    groups, n, k = size(4, 256), size(512, 8192, 128), size(512, 16384, 128)
    rows = size(chance.choice([1, 64]) * groups, 2048 * groups)
    if rows * n * k > 8e11 or groups * n * k > 6e8 or rows * (n + k) > 3e8:
        return None
    return {"groups": groups, "rows": rows, "n": n, "k": k}, traits


def tiny_gemm() -> Problem:
    sides = {name: size(16, 512, 16) for name in "mnk"}
    batch = chance.choice([1, size(2, int(2e7) // max(sides.values()) ** 2)])
    return {**sides, "batch": batch}, "dtype=bf16,layout=nn"


def deep_gemm() -> Problem | None:
    """Few outputs and a long k, so that many blocks share each tile."""
    m, n, k = size(8, 512, 8), size(8, 512, 8), size(4096, 524288, 64)
    layout = pick({"nt": 1, "nn": 1, "tn": 1})
    sizes = {"m": m, "n": n, "k": k, "batch": 1}
    return (sizes, f"dtype=bf16,layout={layout}") if (m + n) * k < 1e8 else None


def shallow_gemm() -> Problem:
    """So short a k that storing the output takes most of the time."""
    sizes = {"m": size(512, 8192, 8), "n": size(512, 8192, 8), "k": size(16, 256, 16), "batch": 1}
    return sizes, "dtype=bf16,layout=" + pick({"nt": 1, "nn": 1, "tn": 1})


def attention_gemm() -> Problem | None:
    """Queries times keys, or scores times values."""
    tokens, width, batch = size(48, 1024, 8), size(32, 128, 16), size(8, 512)
    n, k, layout = chance.choice([(tokens, width, "nt"), (width, tokens, "nn")])
    sizes = {"m": tokens, "n": n, "k": k, "batch": batch}
    return (sizes, f"dtype=bf16,layout={layout}") if batch * tokens**2 < 6e7 else None


def unaligned_gemm() -> Problem:
    return {**{name: size(16, 3000) | 1 for name in "mnk"}, "batch": 1}, "dtype=bf16,layout=nt"


def portable_gemm() -> Problem | None:
    """With many of the decoding, tiny and unaligned ones that it may win even on Hopper."""
    kind = pick({"usual": 22, "decoding": 12, "thin": 12, "deep": 8, "tiny": 6, "unaligned": 3})
    if kind == "tiny":
        return tiny_gemm()
    if kind == "thin":
        return thin_gemm()
    if kind == "deep":
        return deep_gemm()
    if kind == "unaligned":
        return unaligned_gemm()
    if kind == "decoding":
        m, n, k = size(2, 192), size(768, 32768, 128), size(768, 16384, 128)
        return (
            None
            if n * k > 1.3e8
            else ({"m": m, "n": n, "k": k, "batch": 1}, "dtype=bf16,layout=nt")
        )
    traits = pick(
        {
            "dtype=bf16,layout=nt": 8,
            "dtype=bf16,layout=nn": 3,
            "dtype=bf16,layout=tn": 4,
            "dtype=bf16,layout=nt,activation=silu,gated=yes": 2,
            "dtype=f32,layout=nt,math=tf32": 2,
            "dtype=f32,layout=nn": 8,
        }
    )
    problem = gemm_of(traits)
    return problem if problem and math.prod(problem[0].values()) < 3e10 else None


def portable_grouped_gemm() -> Problem | None:
    groups, n, k = size(4, 128), size(256, 4096, 128), size(256, 4096, 128)
    rows = size(8, 512 * groups)
    if rows * n * k > 2e10 or groups * n * k > 1e8:
        return None
    return {"groups": groups, "rows": rows, "n": n, "k": k}, "dtype=bf16"


def thin_gemm() -> Problem | None:
    """A matrix times a few vectors. Each form, which has binaries of its own, is the thin side, its
    size, the layout, and whether the matrix is aligned."""
    form = pick(
        {
            "m 1 nt aligned": 3,
            "m 1 nn aligned": 4,
            "n 1 nn aligned": 3,
            "m 2 nn aligned": 2,
            "n 3 nn aligned": 2,
            "n 4 tn aligned": 2,
            "m 8 nt aligned": 2,
            "m 8 nn aligned": 2,
            "m 1 nt unaligned": 2,
            "m 1 nn unaligned": 2,
            "n 7 nn unaligned": 1,
            "m 4 nn unaligned": 1,
        }
    )
    thin, vectors, layout, alignment = form.split()
    lines, k = size(8, 131072, 8), size(16, 1048576, 8)
    if alignment == "unaligned":
        lines, k = lines + 1, k + 1
    batch = size(2, 4096) if chance.random() < 0.2 else 1
    elements = batch * lines * k
    if elements > 8e7 or chance.random() > math.sqrt(elements / 1e7):
        return None  # the small ones all take about the time of a launch
    sizes = {"m": lines, "n": lines, thin: int(vectors), "k": k, "batch": batch}
    return sizes, f"dtype=bf16,layout={layout}"


def fused_thin_gemm() -> Problem | None:
    """A model's layers when it decodes a few tokens."""
    m, traits = chance.choice(
        [(1, ""), (1, ",adds=c"), (1, ",adds=bias"), (2, ",adds=c"), (4, ""), (4, ",adds=bias")]
    )
    n, k = size(512, 32768, 128), size(512, 16384, 128)
    sizes = {"m": m, "n": n, "k": k, "batch": 1}
    return (sizes, "dtype=bf16,layout=nt" + traits) if n * k < 1e8 else None


def norm_of(traits: str) -> Problem | None:
    multiple = chance.choice([1, 8, 128, 128, 256, 256, 512, 1024])
    rows, cols = size(1, 262144), size(64, 32768, multiple)

    # Most of the small ones are dropped: they all take about the time of a launch.
    too_small = rows * cols < 3e5 and chance.random() < 0.6
    if too_small or rows * cols > 1.4e8 or (cols % 8 != 0 and traits != "dtype=bf16"):
        return None
    return {"rows": rows, "cols": cols}, traits


def layernorm() -> Problem | None:
    traits = pick(
        {
            "dtype=bf16": 7,
            "dtype=bf16,weights=f32": 1,
            "dtype=f32": 1,
            "dtype=bf16,out=e4m3": 1,
            "dtype=bf16,out=e4m3,scaling=block": 1,
            "dtype=bf16,norm=rms,affine=scale": 3,
            "dtype=bf16,norm=rms,affine=scale,residual=sum": 2,
            "dtype=bf16,norm=rms,affine=scale,out=e4m3": 2,
            "dtype=bf16,norm=rms,affine=scale,out=e4m3,scaling=block": 2,
            "dtype=bf16,norm=none,affine=none,out=e4m3": 1,
            "dtype=bf16,norm=none,affine=none,out=e4m3,scaling=block": 1,
        }
    )
    return norm_of(traits)


def layernorm_backward() -> Problem | None:
    traits = pick(
        {
            "dtype=bf16": 6,
            "dtype=bf16,weights=f32": 2,
            "dtype=f32": 1,
            "dtype=bf16,norm=rms,gradients=dx_dweight": 3,
            "dtype=bf16,norm=rms,gradients=dx_dweight,residual=add": 2,
            "dtype=bf16,norm=rms,gradients=dx": 1,
        }
    )
    problem = norm_of(traits)
    return problem if problem and problem[0]["rows"] >= 16 else None


FAMILIES: dict[str, Callable[[], Problem | None]] = {
    "gemm.hopper": hopper_gemm,
    "gemm.hopper-fused": fused_gemm,
    "gemm.portable": portable_gemm,
    "gemm.vector": thin_gemm,
    "gemm.vector-fused": fused_thin_gemm,
    "grouped_gemm.hopper": hopper_grouped_gemm,
    "grouped_gemm.portable": portable_grouped_gemm,
    "layernorm": layernorm,
    "layernorm_backward": layernorm_backward,
}


def is_scored(sizes: Sizes, scored: list[dict[str, str]]) -> bool:
    return any(
        all(row.get(name) == str(value) for name, value in sizes.items() if name != "batch")
        for row in scored
    )


def main(family: str, count: int, seed: int) -> None:
    chance.seed(seed)
    scored = [
        row
        for path in BENCHMARKS.glob("*.csv")
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    ]
    rows: list[dict[str, int | str]] = []
    while len(rows) < count:
        problem = FAMILIES[family]()
        if problem and not is_scored(problem[0], scored):
            traits = (trait.partition("=") for trait in problem[1].split(","))
            rows.append({**problem[0], **{name: value for name, _, value in traits}})
    columns = dict.fromkeys(name for row in rows for name in row)
    writer = csv.DictWriter(sys.stdout, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
