"""Records every configuration of the kernels in examples/kernels, or of a built-in family.

    python tests/bench/record_spaces.py FOLDER [--other-size] [KERNEL...]
    python tests/bench/record_spaces.py FOLDER gemm|layernorm

Each gets a trial log in FOLDER, and beside it the compact form that is kept in the recordings of
examples/kernels or tests/bench. A run that was interrupted goes on where it stopped.
"""

import argparse
import gzip
import json
from pathlib import Path

import kernelselect as ks

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"

# The recordings of these sizes serve as priors for those of the default sizes.
OTHER_SIZES = {
    "convolution": "width=1280,height=720",
    "sgemm": "m=768,n=1024,k=384",
    "softmax": "rows=8192,columns=500",
    "transpose": "columns=1000,rows=2500",
}

GEMM_SIZES = [
    (560, 3072, 8192),
    (192, 2560, 8192),
    (320, 8192, 2048),
    (384, 384, 384),
    (1024, 1024, 1024),
    (8, 5120, 5120),
    (96, 7168, 3072),
    (1200, 4608, 3584),
]
BUILT_IN = {
    "gemm": [f"m={m},n={n},k={k},dtype=bf16,layout=nt" for m, n, k in GEMM_SIZES],
    "layernorm": ["128x2048", "128x4096", "2048x2048", "2048x4096"],
}


def compact(log: Path) -> None:
    """Keeps the header and one line for each configuration, with five digits of each number."""
    text = log.read_text().splitlines()
    header, *lines = (
        json.loads(line, parse_float=lambda x: float(f"{float(x):.5g}")) for line in text
    )
    latest = {
        str((line["problem"], line["config"])): line
        for line in lines
        if line.get("phase") in ("search", "profile")
    }
    kept = "problem", "config", "outcome", "failure", "time_us", "launch_hash", "signals"
    trials = [
        {key: line[key] for key in kept if key in line} | {"phase": "search"}
        for line in latest.values()
    ]
    packed = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in [header, *trials])
    log.with_suffix(".jsonl.gz").write_bytes(gzip.compress(packed.encode(), mtime=0))


def record(collector: ks.Collector, problems: list[str], profiles: int, log: Path) -> None:
    budget = ks.Budget(profiles=profiles)
    run = ks.tune(collector, problems, strategy="exhaustive", budget=budget, log=log)
    print(log.name, run.info)
    compact(log)


def record_kernel(name: str, problem: str, log: Path) -> None:
    collector = ks.Collector(ks.Description(path=KERNELS / f"{name}.json").family())
    record(collector, [problem], len(collector.space(problem)), log)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*", default=[])
    parser.add_argument("--other-size", action="store_true")
    given = parser.parse_intermixed_args()
    every = OTHER_SIZES if given.other_size else sorted(p.stem for p in KERNELS.glob("*.json"))
    for name in given.kernels or every:
        if name in BUILT_IN:
            record(ks.Collector(name), BUILT_IN[name], 0, given.folder / f"{name}.jsonl")
        elif given.other_size:
            record_kernel(name, OTHER_SIZES[name], given.folder / f"{name}-other-size.jsonl")
        else:
            record_kernel(name, "", given.folder / f"{name}.jsonl")
