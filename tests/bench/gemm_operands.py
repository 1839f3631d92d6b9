"""What the Python benchmarks of GEMM share: bell-shaped operands, and the check of outputs."""

import math
from typing import Any, NamedTuple

import torch
from timing import DTYPES, OURS, Contenders, Contest
from torch import Tensor

import kernelselect as ks

BLOCK = 128
OPERATIONS_PER_SM_CYCLE = 8192  # on Hopper, divided by the bytes of an element


class Factor(NamedTuple):
    """A or the transpose of B, so with k last. The scales lie as torch._scaled_mm wants them."""

    elements: Tensor
    scales: Tensor | None
    rows_per_scale: int

    def widened(self) -> Tensor:
        """The same values in bfloat16."""
        wide = self.elements.bfloat16()
        if self.scales is None:
            return wide
        scales = self.scales.bfloat16()
        if scales.ndim and scales.shape[-1] > 1:
            scales = scales.repeat_interleave(BLOCK, -1).repeat_interleave(self.rows_per_scale, -2)
        return wide.mul_(scales)


def random_factor(problem: ks.Problem, *shape: int, is_b: bool) -> Factor:
    """`shape` leaves out k."""
    k, dtype, scaling = problem["k"], DTYPES[problem["dtype"]], problem["scaling"]
    drawn = dtype if scaling == "none" else torch.bfloat16
    elements = torch.randn(*shape, k, dtype=drawn, device="cuda").to(dtype)
    if scaling == "none":
        return Factor(elements, None, 1)
    if scaling != "block":
        count = (*shape, 1) if scaling == "row" else ()
        return Factor(elements, torch.rand(count, device="cuda") + 0.5, 1)
    if k % BLOCK or problem["n"] % BLOCK:
        raise SystemExit(f"{problem}: the benchmark takes whole blocks")
    if is_b:
        scales = torch.rand(*shape[:-1], shape[-1] // BLOCK, k // BLOCK, device="cuda")
    else:
        scales = torch.rand(k // BLOCK, *shape, device="cuda").T
    return Factor(elements, scales.add_(0.5), BLOCK if is_b else 1)


def scale_arguments(a: Factor, b: Factor) -> dict[str, Tensor]:
    if a.scales is None or b.scales is None:
        return {}
    return {"a_scale": a.scales, "b_scale": b.scales.mT if b.scales.ndim else b.scales}


def expect_problem(posed: ks.Problem, wanted: ks.Problem) -> None:
    if posed != wanted:
        raise SystemExit(f"{wanted}: the benchmark can only pose {posed}")


def expect_agreement(contenders: Contenders, operands: Any) -> None:
    ours = contenders[OURS](operands)
    for name, contender in contenders.items():
        theirs = contender(operands)
        if not (ours - theirs).norm(dtype=torch.float32) < 0.01 * theirs.norm(dtype=torch.float32):
            raise SystemExit(f"{name} disagrees with us on an output of {tuple(ours.shape)}")


def product_contest(
    context: ks.Context, contenders: Contenders, sets: list[Any], a: Factor, b: Factor
) -> Contest:
    """Each row of a meets one matrix of b."""
    operations = 2 * a.elements.numel() * b.elements.shape[-2]
    per_cycle = OPERATIONS_PER_SM_CYCLE / a.elements.itemsize * context.device.sm_count
    arithmetic_us = operations / per_cycle / context.device.clock_mhz
    return Contest(contenders, sets, moved_bytes(a, b), arithmetic_us)


def moved_bytes(a: Factor, b: Factor) -> int:
    outputs = math.prod(a.elements.shape[:-1]) * b.elements.shape[-2]
    return a.elements.nbytes + b.elements.nbytes + 2 * outputs
