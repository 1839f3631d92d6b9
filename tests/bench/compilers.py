"""Times the same GEMM configurations as compiled by another NVRTC and by the usual one.

A process opens only one NVRTC, so the other one fills a cache first:

    KS_CUDA_LIBRARY_DIR=.../nvidia/cuda_nvrtc/lib tests/bench/compilers.py --fill CACHE
    tests/bench/compilers.py CACHE
"""

import argparse
import json
from pathlib import Path
from typing import Any

import kernelselect as ks

PROBLEMS = [
    "16x6144x4096,dtype=bf16,layout=nt",
    "32x1024x8192,dtype=bf16,layout=nt",
    "777x6144x4096,dtype=bf16,layout=nt",
    "4096x4096x4096,dtype=bf16,layout=nt",
    "256x256x65536,dtype=bf16,layout=nt",
    "2048x4096x4096,dtype=e4m3,layout=nt,scaling=row",
    "2048x4096x4096,dtype=e4m3,layout=nt,scaling=block",
]


def fill(cache: Path) -> None:
    context = ks.Context(cache_dir=cache)
    plans = {text: ks.Plan(context, ks.Problem("gemm", text)) for text in PROBLEMS}
    configs = {text: str(plan.choice.config) for text, plan in plans.items()}
    (cache / "configs.json").write_text(json.dumps(configs))


def compare(cache: Path) -> None:
    import gemm_operands as operands  # which needs PyTorch, as filling does not
    import timing

    usual, other = ks.Context(), ks.Context(cache_dir="", read_only_cache_dir=cache)

    def contender(plan: ks.Plan) -> Any:
        return lambda ab: ks.gemm(
            ab[0].elements, ab[1].elements.T, **operands.scale_arguments(*ab), plan=plan
        )

    def random_operands(problem: ks.Problem) -> tuple[operands.Factor, operands.Factor]:
        a = operands.random_factor(problem, problem["m"], is_b=False)
        return a, operands.random_factor(problem, problem["n"], is_b=True)

    results = []
    for text, config in json.loads((cache / "configs.json").read_text()).items():
        problem = ks.Problem("gemm", text)
        contenders = {
            name: contender(ks.Plan(context, problem, ks.Config("gemm", config)))
            for name, context in [(timing.OURS, usual), ("other", other)]
        }
        if other.stats.compiles:
            raise SystemExit(f"{cache} lacks {config}: fill it with this build of the library")
        first = random_operands(problem)
        operands.expect_agreement(contenders, first)
        count = timing.set_count(operands.moved_bytes(*first))
        sets = [random_operands(problem) for _ in range(count)]
        contest = operands.product_contest(usual, contenders, sets, *first)
        results.append(timing.Result("", text, "", *timing.time_contest(usual, contest)))
    print(f"{usual.device.name}; a ratio is the other compiler's time over the usual one's")
    timing.print_tables(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--fill", action="store_true")
    options = parser.parse_args()
    (fill if options.fill else compare)(options.cache)
