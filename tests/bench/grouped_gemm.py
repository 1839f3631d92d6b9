"""Times ks.grouped_gemm() beside torch._grouped_mm, and in FP8 beside our own bf16.

Each group gets a weight from 0.2 to 1.2, and the rows' groups are drawn by weight.
"""

from typing import NamedTuple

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
from timing import OURS, Contenders, Contest, main, set_count
from torch import Tensor

import kernelselect as ks


class Operands(NamedTuple):
    a: Factor
    b: Factor
    in_16_bits: tuple[Tensor, Tensor]
    ends: Tensor


def random_operands(problem: ks.Problem) -> Operands:
    groups, rows = problem["groups"], problem["rows"]
    a = random_factor(problem, rows, is_b=False)
    b = random_factor(problem, groups, problem["n"], is_b=True)
    drawn = torch.multinomial(torch.rand(groups) + 0.2, rows, replacement=True)
    ends = drawn.bincount(minlength=groups).cumsum(0).int().cuda()
    return Operands(a, b, (a.widened(), b.widened().mT), ends)


def prepare(context: ks.Context, problem: ks.Problem) -> Contest:
    def ours(o: Operands, context: ks.Context = context) -> Tensor:
        scales = scale_arguments(o.a, o.b)
        return ks.grouped_gemm(o.a.elements, o.b.elements.mT, o.ends, **scales, context=context)

    first = random_operands(problem)
    a, b, _, ends = first
    posed = ks.grouped_gemm_problem(a.elements, b.elements.mT, ends, **scale_arguments(a, b))
    expect_problem(posed, problem)
    contenders: Contenders = {OURS: ours}
    if a.scales is None:
        contenders["_grouped_mm"] = lambda o: torch._grouped_mm(*o.in_16_bits, offs=o.ends)
    else:
        contenders["bf16"] = lambda o: ks.grouped_gemm(*o.in_16_bits, o.ends, context=context)
    expect_agreement(contenders, first)
    sets = [first, *(random_operands(problem) for _ in range(1, set_count(moved_bytes(a, b))))]
    return product_contest(context, contenders, sets, a, b)


if __name__ == "__main__":
    main("grouped_gemm", __doc__, prepare, by_class=True)
