// C = A * B for row-major floats, without tensor cores. A block stages slices of A and B that are
// `depth` deep in shared memory, and each thread keeps tile_y by tile_x sums in registers. A
// thread's elements are adjacent if `adjacent` is set, which allows wide loads, and else a block's
// side apart.

constexpr int threads = block_size_x * block_size_y;
constexpr int block_rows = block_size_y * tile_y, block_columns = block_size_x * tile_x;

extern "C" __global__ void __launch_bounds__(threads)
    sgemm(float *c, const float *__restrict__ a, const float *__restrict__ b, int m, int n, int k)
{
    __shared__ __align__(16) float a_slice[depth][block_rows + 4];
    __shared__ __align__(16) float b_slice[depth][block_columns];

    const int thread = threadIdx.y * block_size_x + threadIdx.x;
    const int top = blockIdx.y * block_rows, left = blockIdx.x * block_columns;
    auto own_row = [](int y) {
        return adjacent ? threadIdx.y * tile_y + y : threadIdx.y + y * block_size_y;
    };
    auto own_column = [](int x) {
        return adjacent ? threadIdx.x * tile_x + x : threadIdx.x + x * block_size_x;
    };

    float sums[tile_y][tile_x] = {};
    for (int front = 0; front < k; front += depth) {
        for (int i = thread; i < block_rows * depth; i += threads) {
            int row = i / depth, z = i % depth;
            a_slice[z][row] = top + row < m && front + z < k ? a[(top + row) * k + front + z] : 0;
        }
        for (int i = thread; i < depth * block_columns; i += threads) {
            int z = i / block_columns, column = i % block_columns;
            bool inside = front + z < k && left + column < n;
            b_slice[z][column] = inside ? b[(front + z) * n + left + column] : 0;
        }
        __syncthreads();
#pragma unroll 4
        for (int z = 0; z < depth; z++)
            for (int y = 0; y < tile_y; y++)
                for (int x = 0; x < tile_x; x++)
                    sums[y][x] += a_slice[z][own_row(y)] * b_slice[z][own_column(x)];
        __syncthreads();
    }

    for (int y = 0; y < tile_y; y++) {
        for (int x = 0; x < tile_x; x++) {
            int row = top + own_row(y), column = left + own_column(x);
            if (row < m && column < n)
                c[row * n + column] = sums[y][x];
        }
    }
}
