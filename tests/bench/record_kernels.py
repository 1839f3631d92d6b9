"""Records every configuration of the kernels in examples/kernels, with its counters.

    python tests/bench/record_kernels.py FOLDER [--other-size] [KERNEL...]

Each kernel gets a trial log in FOLDER. A run that was interrupted goes on where it stopped.
"""

import argparse
from pathlib import Path

import kernelselect as ks

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"

# The recordings of these sizes serve as priors for those of the default sizes.
OTHER_SIZES = {
    "convolution": "width=1280,height=720",
    "nbody": "n=4000",
    "sgemm": "m=768,n=1024,k=384",
    "softmax": "rows=8192,columns=500",
    "stencil": "nx=160,ny=96,nz=128",
    "transpose": "columns=1000,rows=2500",
}


def record(name: str, problem: str, log: Path) -> None:
    collector = ks.Collector(ks.Description(path=KERNELS / f"{name}.json").family())
    budget = ks.Budget(profiles=len(collector.space(problem)))
    run = ks.tune(collector, [problem], strategy="exhaustive", budget=budget, log=log)
    print(log.name, run.info)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*", default=list(OTHER_SIZES))
    parser.add_argument("--other-size", action="store_true")
    given = parser.parse_intermixed_args()
    for name in given.kernels:
        if given.other_size:
            record(name, OTHER_SIZES[name], given.folder / f"{name}-other-size.jsonl")
        else:
            record(name, "", given.folder / f"{name}.jsonl")
