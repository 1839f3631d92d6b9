"""Times ks.layernorm_backward() beside PyTorch, torch.compile and an elementwise kernel.

Each contender computes all three gradients of LayerNorm from saved statistics. Needs a GPU,
PyTorch, Triton and the kernelselect package.
"""

from functools import partial
from typing import NamedTuple

import torch
from norm_peers import EPSILON, elementwise
from timing import DTYPES, OURS, Contenders, Contest, compiled, main, set_count
from torch import Tensor

import kernelselect as ks


class Operands(NamedTuple):
    dy: Tensor
    x: Tensor
    weight: Tensor
    mean: Tensor
    rstd: Tensor
    dx: Tensor


def with_torch(dy: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor) -> list[Tensor]:
    bias, wanted = weight, [True] * 3  # only the bias's type and shape matter
    backward = torch.ops.aten.native_layer_norm_backward
    return list(backward(dy, x, weight.shape, mean, rstd, weight, bias, wanted))


def random_operands(problem: ks.Problem) -> Operands:
    random = partial(torch.randn, dtype=DTYPES[problem["dtype"]], device="cuda")
    rows, cols = problem["rows"], problem["cols"]
    x = random(rows, cols)
    dx, mean, rstd = torch.native_layer_norm(x, (cols,), None, None, EPSILON)
    return Operands(random(rows, cols), x, random(cols), mean, rstd, dx)


def check(contenders: Contenders, o: Operands) -> None:
    rights = with_torch(*(each.double() for each in o[:-1]))
    for name, contender in contenders.items():
        for found, right in zip(contender(o), rights, strict=True):
            if not (found - right).norm() <= (torch.finfo(o.x.dtype).eps + 1e-5) * right.norm():
                raise SystemExit(f"{name} is wrong for {tuple(o.x.shape)}")


def prepare(context: ks.Context, problem: ks.Problem) -> Contest:
    first = random_operands(problem)
    if ks.layernorm_backward_problem(*first[:-1]) != problem:
        raise SystemExit(f"{problem}: the peers have only plain LayerNorm, with all its gradients")
    fused = compiled(with_torch)
    contenders: Contenders = {
        OURS: lambda o, context=context: ks.layernorm_backward(*o[:-1], context=context),
        "PyTorch": lambda o: with_torch(*o[:-1]),
        "torch.compile": lambda o: fused(*o[:-1]),
    }
    check(contenders, first)
    contenders |= elementwise(lambda o: (o.dy, o.x, o.dx), same_types=True)
    moved = 3 * first.x.nbytes
    return Contest(contenders, [random_operands(problem) for _ in range(set_count(moved))], moved)


if __name__ == "__main__":
    main("layernorm_backward", __doc__, prepare)
