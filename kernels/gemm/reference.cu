// What the GEMM kernels are checked against: fp64 throughout, and none of their code. A batch has
// one level here, and D is written as f32.
#include "common.cuh"
#include "gemm/params.h"

constexpr int SIDE = GEMM_REFERENCE_SIDE, TILE = GEMM_REFERENCE_TILE, PER_THREAD = TILE / SIDE;
constexpr int DEPTH = 16;
constexpr bool BIAS_PER_ROW = BIAS == 2, BLOCK_SCALES = SCALING == 3;

using Slab = double[DEPTH][TILE + 1];
using Sums = double[PER_THREAD][PER_THREAD];

template <int Dtype> DEVICE double element(const void *data, i64 index)
{
    return Format<Dtype>::widen(static_cast<const typename Format<Dtype>::Bits *>(data)[index]);
}

// One operand of one product: `size` along m or n, by k.
template <int Dtype, bool KOuter, int ScaleSpan> struct Factor {
    const void *data;
    const gemm_matrix &layout;
    const float *scales;
    const gemm_scales &scale_layout;
    i64 product, size, k;

    DEVICE double at(i64 x, i64 z) const
    {
        const double value = element<Dtype>(
            data, product * layout.batch.inner + (KOuter ? z * layout.ld + x : x * layout.ld + z));
        if (!SCALING)
            return value;
        return value *
               scales[product * scale_layout.batch.inner + x / ScaleSpan * scale_layout.stride +
                      z / GEMM_SCALE_BLOCK * scale_layout.k_stride];
    }

    DEVICE void read(Slab &slab, i64 first, i64 first_k) const
    {
        for (int i = threadIdx.y * SIDE + threadIdx.x; i < DEPTH * TILE; i += SIDE * SIDE) {
            const int depth = KOuter ? i / TILE : i % DEPTH, side = KOuter ? i % TILE : i / DEPTH;
            const i64 x = first + side, z = first_k + depth;
            slab[depth][side] = x < size && z < k ? at(x, z) : 0;
        }
    }
};

// A times B, or times U.
DEVICE void multiply(const gemm_operands &op, const void *right, const float *right_scales,
                     i64 product, i64 top, i64 left, Sums &sums)
{
    __shared__ Slab a_slab, b_slab;
    const Factor<DTYPE, A_TRANSPOSED, 1> a{op.a.data, op.a, op.a_scales.data, op.a_scales, product,
                                           op.m,      op.k};
    const Factor<B_DTYPE, !B_TRANSPOSED, BLOCK_SCALES ? GEMM_SCALE_BLOCK : 1> b{
        right, op.b, right_scales, op.b_scales, product, op.n, op.k};
    for (i64 first_k = 0; first_k < op.k; first_k += DEPTH) {
        a.read(a_slab, top, first_k);
        b.read(b_slab, left, first_k);
        __syncthreads();
        for (int depth = 0; depth < DEPTH; depth++)
            for (int i = 0; i < PER_THREAD; i++)
                for (int j = 0; j < PER_THREAD; j++)
                    sums[i][j] += a_slab[depth][threadIdx.y + i * SIDE] *
                                  b_slab[depth][threadIdx.x + j * SIDE];
        __syncthreads();
    }
}

__device__ __noinline__ double activation(double x)
{
    const double values[] = {
        x,
        x > 0 ? x : 0,
        x / 2 * (1 + tanh(sqrt(2 / 3.141592653589793) * (x + 0.044715 * x * x * x))),
        x / (1 + exp(-x)),
        x / 2 * erfc(-x / sqrt(2.0)),
    };
    return values[ACTIVATION];
}

// Writes those of the tile's rows that lie from `first_row` up to `end_row`.
DEVICE void compute_tile(const gemm_operands &op, i64 product, i64 top, i64 left, i64 first_row,
                         i64 end_row)
{
    Sums sums = {}, up_sums = {};
    multiply(op, op.b.data, op.b_scales.data, product, top, left, sums);
    if (GATED)
        multiply(op, op.up, op.up_scales, product, top, left, up_sums);

#pragma unroll
    for (int i = 0; i < PER_THREAD * PER_THREAD; i++) {
        const int y = i / PER_THREAD, x = i % PER_THREAD;
        const i64 row = top + threadIdx.y + y * SIDE, col = left + threadIdx.x + x * SIDE;
        if (row < first_row || row >= end_row || col >= op.n)
            continue;
        const i64 index = product * op.d.batch.inner + row * op.d.ld + col; // C lies like D
        double value = op.alpha * sums[y][x];
        value += HAS_C ? op.beta * element<OUT_DTYPE>(op.c.data, index) : 0;
        value += BIAS ? element<OUT_DTYPE>(op.bias, BIAS_PER_ROW ? row : col) : 0;
        value = activation(value);
        if (GATED)
            value *= op.alpha * up_sums[y][x] + (BIAS ? element<OUT_DTYPE>(op.up_bias, col) : 0);
        static_cast<float *>(const_cast<void *>(op.d.data))[index] = value;
    }
}

extern "C" __global__ void reference(const __grid_constant__ gemm_operands op)
{
    const i64 across = (op.n + i64(TILE) - 1) / TILE, down = (op.m + i64(TILE) - 1) / TILE;
    const i64 top = blockIdx.x / across % down * TILE, left = blockIdx.x % across * TILE;
    if (!GROUPED)
        return compute_tile(op, blockIdx.x / across / down, top, left, 0, op.m);

    for (i64 group = 0, start = 0; group < op.batch; start = op.group_ends[group++]) {
        const i64 end = op.group_ends[group];
        if (max(start, top) < min(end, top + TILE))
            compute_tile(op, group, top, left, start, end);
    }
}
