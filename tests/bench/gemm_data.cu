// The kernels with which bench_gemm makes and compares its data, and separates its launches.
#include "common.cuh"

DEVICE u64 first_index()
{
    return u64(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE u64 thread_count()
{
    return u64(gridDim.x) * blockDim.x;
}

DEVICE float load(const void *elements, int dtype, u64 i)
{
    if (dtype == DTYPE_F32)
        return static_cast<const float *>(elements)[i];
    u16 bits = static_cast<const u16 *>(elements)[i];
    return dtype == DTYPE_F16 ? Format<DTYPE_F16>::widen(bits) : Format<DTYPE_BF16>::widen(bits);
}

// Bell-shaped values of deviation 1: the power that a GPU draws, and so its clock, depends on them.
extern "C" __global__ void fill(void *elements, int dtype, u64 count)
{
    for (u64 i = first_index(); i < count; i += thread_count()) {
        u64 bits = (i + 1) * 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        float sum = 0;
        for (int term = 0; term < 4; term++)
            sum += u16(bits >> 16 * term) / 65536.0f - 0.5f;
        float value = sum * sqrtf(3);
        if (dtype == DTYPE_F32)
            static_cast<float *>(elements)[i] = value;
        else
            static_cast<u16 *>(elements)[i] = dtype == DTYPE_F16
                                                  ? Format<DTYPE_F16>::narrow(value)
                                                  : Format<DTYPE_BF16>::narrow(value);
    }
}

// Adds the squares of the differences to sums[0], and those of `right` to sums[1].
extern "C" __global__ void compare(const void *found, const void *right, int dtype, u64 count,
                                   double *sums)
{
    double difference = 0, norm = 0;
    for (u64 i = first_index(); i < count; i += thread_count()) {
        double x = load(found, dtype, i), y = load(right, dtype, i);
        difference += (x - y) * (x - y);
        norm += y * y;
    }
    atomicAdd(&sums[0], difference);
    atomicAdd(&sums[1], norm);
}

extern "C" __global__ void separate(int *words)
{
    words[first_index()] += 1;
}
