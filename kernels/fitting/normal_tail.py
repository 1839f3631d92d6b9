"""Prints the coefficients of normal_cdf() in kernels/gemm/epilogue.cuh, and its largest error."""

import math

import numpy as np

DEGREE = 5

x = np.linspace(0, 8, 8001)
tail = np.array([math.erfc(each / math.sqrt(2)) / 2 for each in x])

# An error in the logarithm counts in proportion to the tail. Lawson's method then moves the weight
# to where the error is largest.
emphasis = np.ones_like(x)
for _ in range(200):
    coefficients = np.polyfit(x, np.log2(tail), DEGREE, w=tail * np.sqrt(emphasis))
    errors = abs(np.exp2(np.polyval(coefficients.astype(np.float32), x)) - tail)
    emphasis *= errors / np.mean(emphasis * errors)

print(*(f"{each!s}f" for each in coefficients.astype(np.float32)), sep=", ")
print(f"largest error: {errors.max():.1e}")
