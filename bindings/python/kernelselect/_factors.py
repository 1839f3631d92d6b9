"""The checks of a, b and up, their types and their scales, which gemm and grouped_gemm share."""

from typing import Any, NamedTuple

from ._arrays import Layout, Operand
from ._enums import ACTIVATIONS, dtype_name, dtype_number, number
from ._frameworks import Array, address_of

FP8 = ("float8_e4m3fn", "float8_e5m2")
FP8_ROW_ALIGNMENT = 16


class Recipe(NamedTuple):
    args: bytes  # the C struct, without addresses
    shape: tuple[int, ...]  # of the output
    ordinal: int
    dtype: str | None  # of the output, unless it is that of a


def address_of_up(up: Array | None) -> int | None:
    """An empty array has the address 0, which C would take for a product that is not gated. So it
    gets another aligned one, which is never read."""
    return None if up is None else address_of(up) or 256


def expect_factors(
    a_layout: Layout, b_layout: Layout, up: Layout | None, dtypes: tuple[str, ...]
) -> tuple[Operand, Operand]:
    a = Operand("a", a_layout)
    a.expect(a.ordinal, *FP8, *dtypes)
    b = Operand("b", b_layout).expect(a.ordinal, *(FP8 if a.dtype in FP8 else [a.dtype]))
    if up:
        _expect_twin("up", up, b)
    return a, b


def _expect_twin(name: str, layout: Layout, model: Operand) -> None:
    twin = Operand(name, layout).expect(model.ordinal, model.dtype, shape=model.shape)
    axes = zip(model.shape, model.strides, twin.strides, strict=True)
    if 0 not in model.shape and any(size > 1 and one != other for size, one, other in axes):
        raise twin.bad_strides(f"the strides of {model.name}, {model.strides}")


def expect_scales(
    a: Operand,
    gated: bool,
    a_scale: Layout | None,
    b_scale: Layout | None,
    up_scale: Layout | None,
) -> list[Operand]:
    """Those of a_scale and b_scale that are given."""
    named = {"a_scale": a_scale, "b_scale": b_scale}
    given = [Operand(name, x).expect(a.ordinal, "float32") for name, x in named.items() if x]
    if given and a.dtype not in FP8:
        raise TypeError(f"expected a and b in FP8, since they have scales, not in {a.dtype}")
    if bool(up_scale) != bool(gated and b_scale):
        raise ValueError("expected up_scale if there are both up and b_scale, and only then")
    if up_scale:
        _expect_twin("up_scale", up_scale, given[-1])
    return given


def expect_output(a: Operand, out: Layout | None, dtype: Any, shape: tuple[int, ...]) -> Operand:
    """`out`, or the packed array that will be made in its place."""
    allowed = ["bfloat16", "float16"] if a.dtype in FP8 else [a.dtype]
    allowed += ["float32"] if a.dtype != "float32" else []
    if dtype is not None:
        if dtype_name(dtype) not in allowed:
            raise TypeError(f"expected out_dtype {' or '.join(allowed)}, not {dtype_name(dtype)}")
        allowed = [dtype_name(dtype)]
    packed = out or (shape, Operand.packed_strides(shape), allowed[0], a.ordinal)
    return Operand("out", packed).expect(a.ordinal, *allowed, shape=shape)


def type_fields(a: Operand, b: Operand, out: Operand, activation: str | None) -> dict[str, int]:
    return {
        "dtype": dtype_number(a.dtype),
        "b_dtype": dtype_number(b.dtype),
        "out_dtype": dtype_number(out.dtype),
        "activation": number(activation or "none", ACTIVATIONS, "the activation"),
    }


def leading_dimension(given: Operand, matrix: Operand) -> int:
    """Of `matrix`, which is a view of `given` and may not be transposed."""
    leading = matrix.row_stride()
    if leading is None:
        raise given.bad_strides("rows of adjacent elements that do not overlap")
    return leading


def factor_layout(given: Operand, matrix: Operand) -> tuple[bool, int]:
    """Whether `matrix`, a view of a or b, is stored transposed, and its leading dimension."""
    is_fp8 = matrix.dtype in FP8
    if 0 in matrix.shape:
        return is_fp8 and matrix.name == "b", 0

    # A single row or column can be taken either way. FP8 needs k to be contiguous, and for other
    # types a long row is what kernels are fast on.
    first_choice = matrix.name == "b" if is_fp8 else matrix.shape[1] == 1
    for transposed in first_choice, not first_choice:
        stored = matrix.transposed() if transposed else matrix
        leading = stored.row_stride()
        if is_fp8 and leading == 0:  # a single row, for which any aligned stride will do
            leading = stored.shape[1] + -stored.shape[1] % FP8_ROW_ALIGNMENT
        if leading is not None:
            return transposed, leading
    raise given.bad_strides("rows or columns of adjacent elements that do not overlap")
