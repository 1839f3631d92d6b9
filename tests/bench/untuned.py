"""How good the choice is for sizes that have no record.

For seeded random sizes it races the configuration chosen with no measurement against the winner of
a long search. The score is the winner's time over the choice's.
"""

import argparse
import itertools
import math
import random
import statistics

import kernelselect as ks

SIZES, SEED, BENCHMARKS = 30, 2026, 60
NORM_SIZES, MOST_NORM_ELEMENTS = 12, 2**26
NORM_TRAITS = {
    "layernorm": [
        "weights=f32",
        "out=e4m3",
        "norm=rms,affine=scale,residual=sum",
        "norm=rms,affine=scale,out=e4m3",
        "norm=rms,affine=scale,out=e4m3,scaling=block",
        "norm=none,affine=none,out=e4m3,scaling=block",
    ],
    "layernorm_backward": [
        "weights=same",
        "weights=f32",
        "norm=rms,gradients=dx_dweight,residual=add",
    ],
}


def random_sizes() -> list[tuple[int, int, int]]:
    draw = random.Random(SEED)
    return [
        (round(2 ** draw.uniform(0, 13)), 64 * draw.randint(1, 256), 64 * draw.randint(1, 256))
        for _ in range(SIZES)
    ]


def random_problems(family: ks.Family) -> list[ks.Problem]:
    if family.name == "gemm":
        return [family.problem(sizes, dtype="bf16", layout="nt") for sizes in random_sizes()]
    draw, problems = random.Random(SEED), []
    for traits in itertools.islice(itertools.cycle(NORM_TRAITS[family.name]), NORM_SIZES):
        cols = 128 * round(2 ** draw.uniform(1, 7))
        rows = round(2 ** draw.uniform(4, math.log2(MOST_NORM_ELEMENTS / cols)))
        problems.append(family.problem(f"rows={rows},cols={cols},dtype=bf16,{traits}"))
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", default="gemm", choices=["gemm", *NORM_TRAITS])
    parser.add_argument("--results", help="to choose from, besides the shipped results")
    options = parser.parse_args()

    family, device = ks.Family(options.family), ks.Device()
    results = ks.Results(options.results)
    collector = ks.Collector(family, device, samples=3)
    lines = []
    for problem in random_problems(family):
        choice = results.choose(problem, device)
        if choice.origin == "exact":
            raise SystemExit(f"{problem} has a record")
        run = ks.tune(collector, problem, budget=ks.Budget(benchmarks=BENCHMARKS))
        chosen, searched = collector.race(problem, [choice.config, run.best.config])
        score = min(searched.time_us / chosen.time_us, 1)
        lines.append((score, f"{problem!s:50} {chosen.time_us:9.2f} us  {choice.origin}"))

    for score, line in sorted(lines):
        print(f"{score:.3f}  {line}")
    scores = [score for score, _ in lines]
    print(f"{device.name}: mean {statistics.mean(scores):.3f}, lowest {min(scores):.3f}")


if __name__ == "__main__":
    main()
