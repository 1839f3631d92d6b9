"""Times ks.layernorm() beside PyTorch, torch.compile, Triton and an elementwise kernel.

Problems with FP8 output have the second and the last as their peers. Needs a GPU, PyTorch, Triton
and the kernelselect package.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
import triton
import triton.language as tl
from norm_peers import EPSILON, elementwise
from timing import DTYPES, OURS, Contenders, Contest, compiled, main, set_count
from torch import Tensor

import kernelselect as ks

MOST_ELEMENTS_PER_THREAD = 256  # more than there are registers
SCALED_COLS = 128


@dataclass
class Operands:
    x: Tensor
    scale: Tensor | None
    bias: Tensor | None
    y: Tensor
    y_scales: Tensor | None


@triton.jit
def one_row_per_block(x, scale, bias, y, cols, epsilon, BLOCK: tl.constexpr) -> None:
    start = tl.program_id(0).to(tl.int64) * cols
    col = tl.arange(0, BLOCK)
    inside = col < cols
    row = tl.load(x + start + col, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / cols, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / cols + epsilon)
    result = normal * tl.load(scale + col, mask=inside) + tl.load(bias + col, mask=inside)
    tl.store(y + start + col, result, mask=inside)


def with_triton(warps: int, o: Operands) -> Tensor:
    rows, cols = o.x.shape
    block = triton.next_power_of_2(cols)
    one_row_per_block[(rows,)](o.x, o.scale, o.bias, o.y, cols, EPSILON, block, num_warps=warps)
    return o.y


def normalized(norm: str, x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    if norm == "layer":
        return torch.nn.functional.layer_norm(x, x.shape[-1:], scale, bias, EPSILON)
    return torch.nn.functional.rms_norm(x, x.shape[-1:], scale, EPSILON) if norm == "rms" else x


def quantized(norm: str, dtype: torch.dtype, blocks: int, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    y = normalized(norm, *(each if each is None else each.float() for each in inputs))
    y = y.unflatten(1, (blocks, -1))
    scales = y.abs().amax(-1, keepdim=True) / torch.finfo(dtype).max
    return (y / scales).to(dtype).flatten(1), scales.squeeze(-1)


def with_kernelselect(
    norm: str, o: Operands, context: ks.Context
) -> Tensor | tuple[Tensor, Tensor]:
    if norm == "none":
        ks.quantize(o.x, out=o.y, out_scale=o.y_scales, context=context)
    else:
        outputs = {"out": o.y, "out_scale": o.y_scales}
        ks.layernorm(o.x, o.scale, o.bias, EPSILON, rms=norm == "rms", context=context, **outputs)
    return o.y if o.y_scales is None else (o.y, o.y_scales)


def random_operands(problem: ks.Problem) -> Operands:
    rows, cols, dtype = problem["rows"], problem["cols"], DTYPES[problem["dtype"]]
    weight = partial(torch.randn, cols, dtype=DTYPES.get(problem["weights"], dtype), device="cuda")
    blocks = math.ceil(cols / SCALED_COLS) if problem["scaling"] == "block" else 1
    return Operands(
        x=torch.randn(rows, cols, dtype=dtype, device="cuda"),
        scale=weight() if problem["affine"] in ("both", "scale") else None,
        bias=weight() if problem["affine"] in ("both", "bias") else None,
        y=torch.empty(rows, cols, dtype=DTYPES.get(problem["out"], dtype), device="cuda"),
        y_scales=None if problem["out"] == "same" else torch.empty(rows, blocks, device="cuda"),
    )


def check(contenders: Contenders, norm: str, o: Operands) -> None:
    inputs = (each if each is None else each.double() for each in (o.x, o.scale, o.bias))
    right = normalized(norm, *inputs)
    tolerance = torch.finfo(o.y.dtype).eps + 1e-5
    for name, contender in contenders.items():
        o.y.fill_(math.nan)
        found = contender(o)
        if isinstance(found, tuple):
            y, scales = found
            found = (y.float().unflatten(1, (scales.shape[1], -1)) * scales[..., None]).flatten(1)
        if not torch.allclose(found.double(), right, rtol=tolerance, atol=tolerance):
            raise SystemExit(f"{name} is wrong for {tuple(o.x.shape)}")


def peers_for(problem: ks.Problem, o: Operands) -> Contenders:
    norm, cols = problem["norm"], problem["cols"]
    if o.y_scales is not None:
        fused = compiled(partial(quantized, norm, o.y.dtype, o.y_scales.shape[1]))
        return {"torch.compile": lambda o: fused(o.x, o.scale, o.bias)}

    fused = compiled(partial(normalized, norm))
    peers: Contenders = {"torch.compile": lambda o: fused(o.x, o.scale, o.bias)}
    if problem["weights"] == "same":
        peers["PyTorch"] = lambda o: normalized(norm, o.x, o.scale, o.bias)
    if norm == "layer" and problem["affine"] == "both":
        for warps in (1, 2, 4, 8, 16, 32):
            if warps == 32 or cols <= 32 * warps * MOST_ELEMENTS_PER_THREAD:
                peers[f"Triton with {warps} warps"] = partial(with_triton, warps)
    return peers


def prepare(context: ks.Context, problem: ks.Problem) -> Contest:
    plain = {"residual": "none", "unaligned": "no", "batch_invariant": "no"}
    ragged = problem["scaling"] == "block" and problem["cols"] % SCALED_COLS
    if ragged or any(problem[trait] != value for trait, value in plain.items()):
        raise SystemExit(f"{problem}: the peers do not have these options")
    first, norm = random_operands(problem), problem["norm"]
    contenders = {
        OURS: partial(with_kernelselect, norm, context=context),
        **peers_for(problem, first),
    }
    check(contenders, norm, first)
    contenders |= elementwise(lambda o: (o.x, None, o.y), same_types=first.y_scales is None)
    moved = first.x.nbytes + first.y.nbytes
    return Contest(contenders, [random_operands(problem) for _ in range(set_count(moved))], moved)


if __name__ == "__main__":
    main("layernorm", __doc__, prepare)
