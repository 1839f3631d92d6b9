// What the reference kernels of the two passes share.
#pragma once

#include "common.cuh"

template <int Dtype> DEVICE float element(const void *array, i64 index)
{
    return Format<Dtype>::widen(static_cast<const typename Format<Dtype>::Bits *>(array)[index]);
}

DEVICE float *floats(const void *output)
{
    return static_cast<float *>(const_cast<void *>(output));
}

// term(0) + ... + term(count - 1), in a block of one warp.
template <class Term> DEVICE double sum_over_warp(i64 count, Term term)
{
    double sum = 0;
    for (i64 i = threadIdx.x; i < count; i += WARP)
        sum += term(i);
    for (int distance = 1; distance < WARP; distance *= 2)
        sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}
