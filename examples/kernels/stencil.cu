// The fourth-order Laplacian of a 3D grid of doubles, with periodic boundaries. Each thread walks
// along z through `planes` points. With `sliding` it keeps their z neighbours in registers.

extern "C" __global__ void __launch_bounds__(block_size_x *block_size_y, min_blocks)
    stencil(double *output, const double *__restrict__ input, int nx, int ny, int nz)
{
    const int x = blockIdx.x * block_size_x + threadIdx.x;
    const int y = blockIdx.y * block_size_y + threadIdx.y;
    const int front = blockIdx.z * planes;
    if (x >= nx || y >= ny)
        return;

    auto wrap = [](int i, int n) { return i < 0 ? i + n : i >= n ? i - n : i; };
    auto at = [&](int dx, int dy, int z) {
        return input[(wrap(z, nz) * ny + wrap(y + dy, ny)) * nx + wrap(x + dx, nx)];
    };

    double column[5]; // from z - 2 to z + 2
    for (int i = 1; i < 5; i++)
        column[i] = at(0, 0, front + i - 3);

    constexpr int unroll = unroll_factor;
#pragma unroll unroll
    for (int plane = 0; plane < planes; plane++) {
        const int z = front + plane;
        if (z >= nz)
            break;
        for (int i = 0; i < 4; i++)
            column[i] = sliding ? column[i + 1] : at(0, 0, z + i - 2);
        column[4] = at(0, 0, z + 2);

        double near =
            column[1] + column[3] + at(-1, 0, z) + at(1, 0, z) + at(0, -1, z) + at(0, 1, z);
        double far =
            column[0] + column[4] + at(-2, 0, z) + at(2, 0, z) + at(0, -2, z) + at(0, 2, z);
        output[(z * ny + y) * nx + x] = -7.5 * column[2] + (4.0 / 3) * near - (1.0 / 12) * far;
    }
}
