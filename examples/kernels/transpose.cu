// Transposes a matrix of floats. A block moves one tile through shared memory, so that both its
// reads and its writes are along rows. `padding` spreads the tile's columns over the banks.

constexpr int threads = block_size_x * block_size_y;

extern "C" __global__ void __launch_bounds__(threads)
    transpose(float *output, const float *__restrict__ input, int columns, int rows)
{
    __shared__ float tile[tile_rows][tile_columns + padding];
    const int left = blockIdx.x * tile_columns, top = blockIdx.y * tile_rows;

    for (int y = threadIdx.y; y < tile_rows; y += block_size_y)
        for (int x = threadIdx.x; x < tile_columns; x += block_size_x)
            if (top + y < rows && left + x < columns)
                tile[y][x] = input[size_t(top + y) * columns + left + x];
    __syncthreads();

    for (int x = threadIdx.y; x < tile_columns; x += block_size_y)
        for (int y = threadIdx.x; y < tile_rows; y += block_size_x)
            if (top + y < rows && left + x < columns)
                output[size_t(left + x) * rows + top + y] = tile[y][x];
}
