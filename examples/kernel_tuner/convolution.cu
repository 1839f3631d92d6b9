// The image has a border, so that it is SIDE - 1 wider and higher than the output.
__constant__ float weights[SIDE * SIDE];

__global__ void convolve_naively(float *output, const float *image, int size)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            sum += weights[i * SIDE + j] * image[(y + i) * (size + SIDE - 1) + x + j];
    output[y * size + x] = sum;
}

// A block stages its part of the image in shared memory, and a thread computes `rows` outputs.
__global__ void convolve(float *output, const float *image, int size)
{
    constexpr int width = block_size_x + SIDE - 1, height = block_size_y * rows + SIDE - 1;
    __shared__ float tile[height][width];
    int left = blockIdx.x * block_size_x, top = blockIdx.y * block_size_y * rows;
    for (int y = threadIdx.y; y < height; y += block_size_y)
        for (int x = threadIdx.x; x < width; x += block_size_x)
            tile[y][x] = image[(top + y) * (size + SIDE - 1) + left + x];
    __syncthreads();

    float sums[rows] = {};
    int first = threadIdx.y * rows;
    for (int j = 0; j < SIDE; j++)
#pragma unroll
        for (int i = 0; i < SIDE; i++)
#pragma unroll
            for (int row = 0; row < rows; row++)
                sums[row] += weights[i * SIDE + j] * tile[first + row + i][threadIdx.x + j];
    for (int row = 0; row < rows; row++)
        output[(top + first + row) * size + left + threadIdx.x] = sums[row];
}
