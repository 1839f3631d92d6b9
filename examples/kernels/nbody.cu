// The acceleration of each of n bodies by the gravity of all. A body is x, y, z and its mass.
// `lanes` adjacent threads split the sum over the sources, for bodies_per_thread bodies at once.
// With `staged`, a block copies the sources to shared memory a block's worth at a time.

constexpr float softening = 0.01f;

extern "C" __global__ void __launch_bounds__(block_size_x)
    nbody(float *accelerations, const float4 *__restrict__ bodies, int n)
{
    const int thread = blockIdx.x * block_size_x + threadIdx.x;
    const int first = thread / lanes * bodies_per_thread, lane = thread % lanes;
    auto body_at = [&](int i) { return i < n ? bodies[i] : float4{}; };

    float4 own[bodies_per_thread];
    float sums[bodies_per_thread][3] = {};
    for (int i = 0; i < bodies_per_thread; i++)
        own[i] = body_at(first + i);

    for (int front = 0; front < n; front += block_size_x) {
#if staged
        __shared__ float4 sources[block_size_x];
        __syncthreads();
        sources[threadIdx.x] = body_at(front + threadIdx.x);
        __syncthreads();
#endif
        constexpr int unroll = unroll_factor;
#pragma unroll unroll
        for (int step = 0; step < block_size_x / lanes; step++) {
#if staged
            const float4 source = sources[step * lanes + lane];
#else
            const float4 source = body_at(front + step * lanes + lane);
#endif
            for (int i = 0; i < bodies_per_thread; i++) {
                float x = source.x - own[i].x, y = source.y - own[i].y, z = source.z - own[i].z;
                float inverse = rsqrtf(softening + x * x + y * y + z * z);
                float pull = source.w * inverse * inverse * inverse;
                sums[i][0] += x * pull;
                sums[i][1] += y * pull;
                sums[i][2] += z * pull;
            }
        }
    }

    for (int i = 0; i < bodies_per_thread; i++) {
        for (int axis = 0; axis < 3; axis++) {
            float sum = sums[i][axis];
            for (int distance = lanes / 2; distance > 0; distance /= 2)
                sum += __shfl_xor_sync(~0u, sum, distance);
            if (lane == 0 && first + i < n)
                accelerations[3 * (first + i) + axis] = sum;
        }
    }
}
