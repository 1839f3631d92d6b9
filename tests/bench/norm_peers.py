"""What the benchmarks of the norms' two passes share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from timing import Contenders

EPSILON = 1e-5


@triton.jit
def convert_or_add(a, b, out, count, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(a + index, mask=index < count).to(tl.float32)
    if b is not None:
        value += tl.load(b + index, mask=index < count)
    tl.store(out + index, value, mask=index < count)


def elementwise(arrays: Callable[[Any], tuple[Any, Any, Any]], same_types: bool) -> Contenders:
    """Kernels that only move the bytes. `arrays` gives an input, another or None, and out."""

    def with_triton(block: int, operands: Any) -> None:
        a, b, out = arrays(operands)
        convert_or_add[(triton.cdiv(a.numel(), block),)](a, b, out, a.numel(), block)

    def with_torch(operands: Any) -> Any:
        a, b, out = arrays(operands)
        return torch.neg(a, out=out) if b is None else torch.add(a, b, out=out)

    peers: Contenders = {f"elementwise {size}": partial(with_triton, size) for size in (1024, 2048)}
    return peers | ({"elementwise PyTorch": with_torch} if same_types else {})
