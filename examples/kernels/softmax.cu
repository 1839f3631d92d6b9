// The softmax of each row of a matrix. block_size_x threads share a row, and load `width` floats at
// a time. With `online` they find the row's maximum and sum in one pass, and otherwise in two.

struct alignas(4 * width) Vector {
    float values[width];
};

__device__ float exponential(float x)
{
    return fast_exp ? __expf(x) : expf(x);
}

// Gives every thread of a row the result.
template <typename Operation> __device__ float reduce_row(float value, Operation combine)
{
    constexpr int lanes = block_size_x < 32 ? block_size_x : 32, warps = block_size_x / lanes;
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (warps == 1)
        return value;

    __shared__ float of_warp[block_size_y][warps];
    of_warp[threadIdx.y][threadIdx.x / lanes] = value;
    __syncthreads();
    value = of_warp[threadIdx.y][0];
    for (int warp = 1; warp < warps; warp++)
        value = combine(value, of_warp[threadIdx.y][warp]);
    return value;
}

extern "C" __global__ void __launch_bounds__(block_size_x *block_size_y)
    softmax(float *output, const float *__restrict__ input, int rows, int columns)
{
    // Threads past the last row repeat it, since all must reach the barriers.
    const size_t row = min(blockIdx.x * block_size_y + threadIdx.y, rows - 1);
    const Vector *in = reinterpret_cast<const Vector *>(input + row * columns);
    Vector *out = reinterpret_cast<Vector *>(output + row * columns);
    const int vectors = columns / width;
    constexpr int unroll = unroll_factor;

    float own_maximum = -3e38f, sum = 0;
#pragma unroll unroll
    for (int i = threadIdx.x; i < vectors; i += block_size_x) {
        const Vector loaded = in[i];
        for (float value : loaded.values) {
            float larger = fmaxf(own_maximum, value);
            if (online)
                sum = sum * exponential(own_maximum - larger) + exponential(value - larger);
            own_maximum = larger;
        }
    }
    const float maximum = reduce_row(own_maximum, [](float a, float b) { return fmaxf(a, b); });

    if (online) {
        sum *= exponential(own_maximum - maximum);
    } else {
#pragma unroll unroll
        for (int i = threadIdx.x; i < vectors; i += block_size_x) {
            const Vector loaded = in[i];
            for (float value : loaded.values)
                sum += exponential(value - maximum);
        }
    }
    const float scale = 1 / reduce_row(sum, [](float a, float b) { return a + b; });

#pragma unroll unroll
    for (int i = threadIdx.x; i < vectors; i += block_size_x) {
        Vector vector = in[i];
        for (float &value : vector.values)
            value = exponential(value - maximum) * scale;
        out[i] = vector;
    }
}
