"""Times ks.gemm() on FP8 beside torch._scaled_mm in the same mode. Needs a Hopper GPU."""

import torch
from gemm_operands import (
    Factor,
    expect_agreement,
    expect_problem,
    moved_bytes,
    product_contest,
    random_factor,
    scale_arguments,
)
from timing import OURS, Contest, main, set_count
from torch import Tensor

import kernelselect as ks

Operands = tuple[Factor, Factor]


def random_operands(problem: ks.Problem) -> Operands:
    a = random_factor(problem, problem["m"], is_b=False)
    return a, random_factor(problem, problem["n"], is_b=True)


def prepare(context: ks.Context, problem: ks.Problem) -> Contest:
    fast = problem["fast_accumulate"] == "yes"

    def ours(operands: Operands, context: ks.Context = context) -> Tensor:
        a, b = operands
        scales = scale_arguments(a, b)
        return ks.gemm(a.elements, b.elements.T, **scales, fast_accumulate=fast, context=context)

    def theirs(operands: Operands) -> Tensor:
        a, b = operands
        scales = scale_arguments(a, b).values()
        return torch._scaled_mm(
            a.elements, b.elements.T, *scales, out_dtype=torch.bfloat16, use_fast_accum=fast
        )

    a, b = random_operands(problem)
    posed = ks.gemm_problem(a.elements, b.elements.T, **scale_arguments(a, b), fast_accumulate=fast)
    expect_problem(posed, problem)
    contenders = {OURS: ours, "_scaled_mm": theirs}
    expect_agreement(contenders, (a, b))
    sets = [(a, b), *(random_operands(problem) for _ in range(1, set_count(moved_bytes(a, b))))]
    return product_contest(context, contenders, sets, a, b)


if __name__ == "__main__":
    main("gemm", __doc__, prepare, workload="gemm_fp8", by_class=True)
