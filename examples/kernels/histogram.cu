// Adds n floats to a histogram of 256 bins from -4 to 4; the outer bins take what lies beyond.
// A block counts in `copies` histograms in shared memory, so that fewer threads meet in one bin.
// Each thread reads `loads` vectors of `width` floats, `batch` of them before it counts any.

constexpr int bins = 256;

struct alignas(4 * width) Vector {
    float values[width];
};

extern "C" __global__ void __launch_bounds__(block_size_x)
    histogram(int *counts, const float *__restrict__ input, int n)
{
    __shared__ int partial[bins][copies];
    for (int i = threadIdx.x; i < bins * copies; i += block_size_x)
        partial[i / copies][i % copies] = 0;
    __syncthreads();

    const Vector *vectors = reinterpret_cast<const Vector *>(input);
    const int first = blockIdx.x * block_size_x * loads + threadIdx.x;
    for (int load = 0; load < loads; load += batch) {
        Vector loaded[batch];
        auto place = [&](int i) { return first + (load + i) * block_size_x; };
        for (int i = 0; i < batch; i++)
            loaded[i] = vectors[min(place(i), n / width - 1)];
        for (int i = 0; i < batch && place(i) < n / width; i++) {
            for (float value : loaded[i].values) {
                int bin = __float2int_rd(value * (bins / 8)) + bins / 2;
                atomicAdd(&partial[min(max(bin, 0), bins - 1)][threadIdx.x % copies], 1);
            }
        }
    }
    __syncthreads();

    for (int bin = threadIdx.x; bin < bins; bin += block_size_x) {
        int sum = 0;
        for (int copy = 0; copy < copies; copy++)
            sum += partial[bin][(copy + bin) % copies];
        if (sum > 0)
            atomicAdd(&counts[bin], sum);
    }
}
