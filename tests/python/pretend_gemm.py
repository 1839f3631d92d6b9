"""The GEMM calls as their headers define them, in NumPy, on arguments that point to host memory.

An FP8 element is stood in for by an int8. The library's own check of the arguments still runs.
"""

import ctypes

import numpy
from numpy.lib.stride_tricks import as_strided

import kernelselect as ks
from kernelselect._enums import ARRAY_DTYPES, SCALINGS
from kernelselect._library import lib


def strided(address, dtype, shape, strides):
    name = ARRAY_DTYPES[dtype] if isinstance(dtype, int) else dtype
    dtype = numpy.dtype("int8" if name.startswith("float8") else name)
    if 0 in shape:
        return numpy.zeros(shape, dtype)
    first = numpy.frombuffer((ctypes.c_char * dtype.itemsize).from_address(address), dtype)
    return as_strided(first, shape, [dtype.itemsize * stride for stride in strides])


def factor(address, dtype, batch, steps, shape, leading, transposed):
    strides = (1, leading or shape[0]) if transposed else (leading or shape[1], 1)
    return strided(address, dtype, (*batch, *shape), (*steps, *strides)).astype(float)


def scale_of_each(address, scales, batch, steps, length, k, block):
    """As (*batch, length, k), where `block` rows or columns share a block scale."""
    if not address:
        return numpy.ones((1, 1))
    k_blocks = -(-k // 128)
    if SCALINGS[scales.scaling] != "block":
        stride = (scales.stride or 1) * (SCALINGS[scales.scaling] == "row")
        return strided(address, "float32", (*batch, length, k), (*steps, stride, 0))
    k_stride = scales.k_stride or 1
    strides = *steps, scales.stride or k_blocks * k_stride, k_stride
    blocks = strided(address, "float32", (*batch, -(-length // block), k_blocks), strides)
    return blocks.repeat(block, -2).repeat(128, -1)[..., :length, :k]


def activated(args, x):
    assert args.activation <= 1, "only ReLU is stood in for"
    return numpy.maximum(x, 0) if args.activation else x


def scalar(value, address):
    return strided(address, "float32", (), ()) if address else value


def gemm(_context, passed, _stream):
    args = passed._obj
    m, n, k, batch = args.m, args.n, args.k, (args.outer_batch or 1, args.batch or 1)
    if not m or not n:
        return
    ks.Problem._made_by(lib.ks_gemm_problem, passed)

    def steps(letter):
        return getattr(args, f"outer_stride_{letter}"), getattr(args, f"stride_{letter}")

    def scaled(address, scales, length, block):
        scale_steps = scales.outer_stride, scales.batch_stride
        return scale_of_each(address, scales, batch, scale_steps, length, k, block)

    def product(weights, weight_scales, bias):
        a = factor(args.a, args.dtype, batch, steps("a"), (m, k), args.lda, args.layout & 2)
        b = factor(weights, args.b_dtype, batch, steps("b"), (k, n), args.ldb, args.layout & 1)
        a *= scaled(args.a_scales.data, args.a_scales, m, 1)
        b *= scaled(weight_scales, args.b_scales, n, 128).mT
        along = (1, 0) if args.bias_per_row else (0, 1)
        bias = strided(bias, args.out_dtype, (m, n), along) if bias else 0
        return scalar(args.alpha, args.alpha_on_gpu) * a @ b + bias

    d = product(args.b, args.b_scales.data, args.bias)
    if args.beta or args.beta_on_gpu:
        ldc = 0 if args.c_is_one_row else args.ldc or n
        c = strided(args.c, args.out_dtype, d.shape, (*steps("c"), ldc, 1))
        d += scalar(args.beta, args.beta_on_gpu) * c
    d = activated(args, d) * (product(args.up, args.up_scales, args.up_bias) if args.up else 1)
    strided(args.d, args.out_dtype, d.shape, (*steps("d"), args.ldd or n, 1))[...] = d


def grouped_gemm(_context, passed, _stream):
    args = passed._obj
    groups, rows, n, k = (args.groups,), args.rows, args.n, args.k
    ks.Problem._made_by(lib.ks_grouped_gemm_problem, passed)
    assert groups == (1,) or args.stride_b, "Python leaves no stride to its default"
    assert groups == (1,) or args.b_scales.batch_stride or not args.b_scales.scaling

    def products(weights, weight_scales):
        a = factor(args.a, args.dtype, (), (), (rows, k), args.lda, False)
        b = factor(weights, args.b_dtype, groups, [args.stride_b], (k, n), args.ldb, args.layout)
        a *= scale_of_each(args.a_scales.data, args.a_scales, (), (), rows, k, 1)
        steps = [args.b_scales.batch_stride]
        return a @ (b * scale_of_each(weight_scales, args.b_scales, groups, steps, n, k, 128).mT)

    every = activated(args, products(args.b, args.b_scales.data))
    every *= products(args.up, args.up_scales) if args.up else 1
    d, start = strided(args.d, args.out_dtype, (rows, n), (args.ldd or n, 1)), 0
    for group, end in enumerate(strided(args.ends, "int32", groups, [1])):
        d[start:end], start = every[group, start:end], end
