// A 9x9 filter over an image. The input has a border, so it is 8 wider and 8 taller than the
// output. Each thread computes tile_x by tile_y pixels, from a copy in shared memory if `staged` is
// set.

constexpr int filter_size = 9, border = filter_size - 1;
constexpr int patch_width = block_size_x * tile_x, patch_height = block_size_y * tile_y;

__constant__ float filter[filter_size * filter_size];

extern "C" __global__ void __launch_bounds__(block_size_x *block_size_y)
    convolution(float *output, const float *__restrict__ input, int width, int height)
{
    const int left = blockIdx.x * patch_width, top = blockIdx.y * patch_height;
    auto input_at = [&](int y, int x) {
        return input[min(top + y, height + border - 1) * (width + border) +
                     min(left + x, width + border - 1)];
    };

#if staged
    __shared__ float patch[patch_height + border][patch_width + border];
    for (int y = threadIdx.y; y < patch_height + border; y += block_size_y)
        for (int x = threadIdx.x; x < patch_width + border; x += block_size_x)
            patch[y][x] = input_at(y, x);
    __syncthreads();
    auto pixel_at = [&](int y, int x) { return patch[y][x]; };
#else
    auto pixel_at = input_at;
#endif

    // A thread's rows are adjacent, so each pixel that it loads serves several of them.
    float sums[tile_y][tile_x] = {};
#pragma unroll 1
    for (int column = 0; column < filter_size; column++) {
#pragma unroll
        for (int row = 0; row < tile_y + border; row++) {
#pragma unroll
            for (int x = 0; x < tile_x; x++) {
                float pixel =
                    pixel_at(threadIdx.y * tile_y + row, threadIdx.x + x * block_size_x + column);
#pragma unroll
                for (int y = 0; y < tile_y; y++)
                    if (row >= y && row - y < filter_size)
                        sums[y][x] += pixel * filter[(row - y) * filter_size + column];
            }
        }
    }

    for (int y = 0; y < tile_y; y++) {
        for (int x = 0; x < tile_x; x++) {
            int row = top + threadIdx.y * tile_y + y;
            int column = left + threadIdx.x + x * block_size_x;
            if (row < height && column < width)
                output[row * width + column] = sums[y][x];
        }
    }
}
