// What candidates for the backward pass are checked against: the definition, in fp64, with a warp
// to each row and then one to each column. Its arrays are packed, and it writes them as fp32.
#include "layernorm/reference.cuh"
#include "layernorm_backward/params.h"

using Params = layernorm_backward_params;

DEVICE double dy(const Params &p, i64 row, i64 col)
{
    return element<DTYPE>(p.dy.data, row * p.cols + col);
}

DEVICE double normalized(const Params &p, i64 row, i64 col)
{
    const double x = element<DTYPE>(p.x.data, row * p.cols + col);
    return (x - (RMS ? 0 : p.mean[row])) * p.rstd[row];
}

DEVICE void take_row(const Params &p, i64 row)
{
    const auto n = [&](i64 col) { return normalized(p, row, col); };
    const auto g = [&](i64 col) {
        return dy(p, row, col) * (p.weight ? element<WEIGHT_DTYPE>(p.weight, col) : 1);
    };
    const double average_g = RMS ? 0 : sum_over_warp(p.cols, g) / p.cols;
    const double average_gn =
        sum_over_warp(p.cols, [&](i64 col) { return g(col) * n(col); }) / p.cols;
    for (i64 col = threadIdx.x; col < p.cols; col += WARP) {
        const i64 index = row * p.cols + col;
        const double added = p.dresidual.data ? element<DTYPE>(p.dresidual.data, index) : 0;
        floats(p.dx.data)[index] = p.rstd[row] * (g(col) - average_g - n(col) * average_gn) + added;
    }
}

DEVICE void take_column(const Params &p, i64 col)
{
    const double dbias = sum_over_warp(p.rows, [&](i64 row) { return dy(p, row, col); });
    const double dweight =
        sum_over_warp(p.rows, [&](i64 row) { return dy(p, row, col) * normalized(p, row, col); });
    if (p.dweight && threadIdx.x == 0)
        floats(p.dweight)[col] = dweight;
    if (p.dbias && threadIdx.x == 0)
        floats(p.dbias)[col] = dbias;
}

extern "C" __global__ void layernorm_backward_reference(const Params p)
{
    if (blockIdx.x < p.rows && p.dx.data)
        take_row(p, blockIdx.x);
    if (blockIdx.x < p.cols)
        take_column(p, blockIdx.x);
}
