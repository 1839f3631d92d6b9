// What LayerNorm candidates are checked against: the definition, in fp64, with a warp to a row. It
// shares no arithmetic with the tuned kernel. Its arrays are packed, and it writes them as fp32.
#include "layernorm/params.h"
#include "layernorm/reference.cuh"

DEVICE double input(const layernorm_params &p, i64 row, i64 col)
{
    const float x = element<DTYPE>(p.x.data, row * p.cols + col);
    if (!p.residual.data)
        return x;
    const float sum = x + element<DTYPE>(p.residual.data, row * p.cols + col);
    return Format<DTYPE>::widen(Format<DTYPE>::narrow(sum));
}

struct Normalizer {
    const layernorm_params &p;
    i64 row;
    double mean = 0, deviation = 1;

    DEVICE Normalizer(const layernorm_params &p, i64 row) : p(p), row(row)
    {
        const auto square = [&](i64 col) {
            return (input(p, row, col) - mean) * (input(p, row, col) - mean);
        };
        if (NORM == NORM_LAYER)
            mean = sum_over_warp(p.cols, [&](i64 col) { return input(p, row, col); }) / p.cols;
        if (NORM != NORM_NONE)
            deviation = sqrt(sum_over_warp(p.cols, square) / p.cols + p.epsilon);
    }

    DEVICE double operator()(i64 col) const
    {
        const double scale = p.scale ? element<WEIGHT_DTYPE>(p.scale, col) : 1;
        const double bias = p.bias ? element<WEIGHT_DTYPE>(p.bias, col) : 0;
        return (input(p, row, col) - mean) / deviation * scale + bias;
    }
};

DEVICE double fp8_scale(const Normalizer &y, i64 start, i64 end)
{
    double largest = 0;
    for (i64 col = start + threadIdx.x; col < end; col += WARP)
        largest = fmax(largest, fabs(y(col)));
    for (int distance = 1; distance < WARP; distance *= 2)
        largest = fmax(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
    return fmax(largest / (OUT_DTYPE == DTYPE_E4M3 ? 448 : 57344), 0x1p-126);
}

extern "C" __global__ void layernorm_reference(const layernorm_params p)
{
    const i64 row = blockIdx.x, cols = p.cols;
    const Normalizer y(p, row);
    const i64 span = SCALING == SCALING_BLOCK ? LAYERNORM_SCALED_COLS : cols;
    for (i64 start = 0; start < cols; start += span) {
        const i64 end = min(start + span, cols);
        const double scale = SCALING == SCALING_NONE ? 1 : fp8_scale(y, start, end);
        if (SCALING != SCALING_NONE && threadIdx.x == 0)
            floats(p.out_scale.data)[row * p.out_scale.stride + start / span] = scale;
        for (i64 col = start + threadIdx.x; col < end; col += WARP) {
            floats(p.y.data)[row * cols + col] = y(col) / scale;
            if (p.sum.data)
                floats(p.sum.data)[row * cols + col] = input(p, row, col);
        }
    }
}
