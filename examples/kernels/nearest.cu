// The squared distance from each of n points to the nearest of k centres, as k-means needs it.
// Both have 16 coordinates. `lanes` adjacent threads split the centres, for points_per_thread
// points at once. A block keeps `staged` centres at a time in shared memory, or none.

constexpr int quads = 16 / 4;

__device__ float add_squares(float sum, float4 a, float4 b)
{
    float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z, w = a.w - b.w;
    return sum + x * x + y * y + z * z + w * w;
}

extern "C" __global__ void __launch_bounds__(block_size_x)
    nearest(float *distances, const float4 *__restrict__ points, const float4 *__restrict__ centres,
            int n, int k)
{
    const int thread = blockIdx.x * block_size_x + threadIdx.x;
    const int first = thread / lanes * points_per_thread, lane = thread % lanes;

    float4 own[points_per_thread][quads];
    float least[points_per_thread];
    for (int i = 0; i < points_per_thread; i++) {
        least[i] = 3e38f;
        for (int quad = 0; quad < quads; quad++)
            own[i][quad] = points[min(first + i, n - 1) * quads + quad];
    }

    const int step = staged ? staged : k;
    for (int front = 0; front < k; front += step) {
        const int count = min(step, k - front);
#if staged
        __shared__ float4 at_hand[staged * quads];
        __syncthreads();
        for (int i = threadIdx.x; i < count * quads; i += block_size_x)
            at_hand[i] = centres[front * quads + i];
        __syncthreads();
#else
        const float4 *at_hand = centres;
#endif
        constexpr int unroll = unroll_factor;
#pragma unroll unroll
        for (int centre = lane; centre < count; centre += lanes) {
            for (int i = 0; i < points_per_thread; i++) {
                float sum = 0;
                for (int quad = 0; quad < quads; quad++)
                    sum = add_squares(sum, own[i][quad], at_hand[centre * quads + quad]);
                least[i] = fminf(least[i], sum);
            }
        }
    }

    for (int i = 0; i < points_per_thread; i++) {
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            least[i] = fminf(least[i], __shfl_xor_sync(~0u, least[i], distance));
        if (lane == 0 && first + i < n)
            distances[first + i] = least[i];
    }
}
