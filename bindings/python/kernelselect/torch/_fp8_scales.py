"""The shapes that FP8 scales may have, which our kernels and PyTorch's operations must read alike.

A scale has one element, or as many axes as its tensor. One with fewer axes is refused, since on a
square matrix it could lie either way.
"""

import math

from torch import Tensor

BLOCK = 128


def _blocks(size: int) -> int:
    return math.ceil(size / BLOCK)


def _expect(name: str, scale: Tensor | None, *shapes: tuple[int, ...]) -> None:
    if scale is not None and scale.numel() != 1 and scale.shape not in shapes:
        raise ValueError(
            f"expected {name} of one element or of shape {' or '.join(map(str, shapes))}, "
            f"not {tuple(scale.shape)}"
        )


def expect_for_input(name: str, scale: Tensor | None, x: Tensor) -> None:
    *rows, k = x.shape
    _expect(name, scale, (*rows, 1), (*rows, _blocks(k)))


def expect_for_weight(name: str, scale: Tensor | None, weight: Tensor) -> None:
    n, k = weight.shape
    _expect(name, scale, (n, 1), (_blocks(n), _blocks(k)))


def expect_for_groups(name: str, scale: Tensor | None, b: Tensor) -> None:
    groups, k, n = b.shape
    _expect(name, scale, (groups, 1, 1), (groups, 1, n), (groups, _blocks(k), _blocks(n)))


def dequantized(x: Tensor, scale: Tensor | None) -> Tensor:
    if scale is None:
        return x.float()
    if scale.numel() == 1:
        return x.float() * scale.reshape(())
    for axis, size in enumerate(x.shape):
        if scale.shape[axis] not in (1, size):
            scale = scale.repeat_interleave(BLOCK, axis).narrow(axis, 0, size)
    return x.float() * scale
