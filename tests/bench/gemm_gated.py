"""Times silu(x @ gate) * (x @ up) beside torch.compile, and beside our own product alone.

All three use one fused weight, whose halves are gate and up.
"""

import torch
from gemm_operands import (
    Factor,
    expect_agreement,
    expect_problem,
    moved_bytes,
    product_contest,
    random_factor,
)
from timing import OURS, Contenders, Contest, compiled, main, set_count
from torch import Tensor

import kernelselect as ks

Operands = tuple[Factor, Factor]


def random_operands(problem: ks.Problem) -> Operands:
    x = random_factor(problem, problem["m"], is_b=False)
    weight = random_factor(problem, 2 * problem["n"], is_b=True)
    weight.elements.mul_(problem["k"] ** -0.5)  # so that the sums lie where SiLU bends
    return x, weight


def with_torch(x: Tensor, weight: Tensor) -> Tensor:
    gate, up = (x @ weight.T).chunk(2, dim=1)
    return torch.nn.functional.silu(gate) * up


def prepare(context: ks.Context, problem: ks.Problem) -> Contest:
    def ours(operands: Operands, context: ks.Context = context) -> Tensor:
        gate, up = operands[1].elements.T.chunk(2, dim=1)
        return ks.gemm(operands[0].elements, gate, up=up, activation="silu", context=context)

    x, weight = random_operands(problem)
    gate, up = weight.elements.T.chunk(2, dim=1)
    expect_problem(ks.gemm_problem(x.elements, gate, up=up, activation="silu"), problem)
    fused = compiled(with_torch)
    contenders: Contenders = {
        OURS: ours,
        "torch.compile": lambda o: fused(o[0].elements, o[1].elements),
    }
    expect_agreement(contenders, (x, weight))
    contenders["product"] = lambda o: ks.gemm(o[0].elements, o[1].elements.T, context=context)
    contenders["product"]((x, weight))
    sets = [random_operands(problem) for _ in range(set_count(moved_bytes(x, weight)))]
    return product_contest(context, contenders, sets, x, weight)


if __name__ == "__main__":
    main("gemm", __doc__, prepare, workload="gemm_gated")
