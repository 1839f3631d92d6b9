// The GEMM for every GPU from sm_80 on, and for every type. A block computes one tile of D. Its
// threads copy A and B into a ring of stages in shared memory, a few steps ahead of their own
// arithmetic. Each sum takes k in ascending order, so its bits do not depend on the tile.
//
// Beside what epilogue.cuh lists, it is compiled with:
//
//   TILE_M, TILE_N     the tile
//   WARPS_M, WARPS_N   the grid of warps that divides it
//   STEP, STAGES       the k of one stage, and how many the ring has
//   FFMA               true fp32 rather than tensor cores
#if FFMA
#include "gemm/portable/ffma.cuh"
#else
#include "gemm/portable/tensor_cores.cuh"
#endif

constexpr int STAGE_BYTES = PanelA::BYTES + PanelB::BYTES;
constexpr int SLICES = STEP / SLICE;

struct Corner {
    int batch;
    u32 row, col;
};

// Blocks go column by column through a band of rows, so that those that run together share their
// operands in L2.
DEVICE Corner corner_of_tile(const portable_params &p)
{
    const u32 tiles = p.tile_rows * p.tile_cols, tile = blockIdx.x % tiles;
    const u32 top = tile / p.tile_cols / p.band * p.band;
    const u32 height = min(p.band, p.tile_rows - top), in_band = tile - top * p.tile_cols;
    return {int(blockIdx.x / tiles), (top + in_band % height) * TILE_M, in_band / height * TILE_N};
}

class Ring
{
    Loader<PanelA, A_ALIGNED> a;
    Loader<PanelB, B_ALIGNED> b;
    const u32 first;
    u32 filling, draining;

    DEVICE u32 after(u32 stage) const
    {
        return stage == first + (STAGES - 1) * STAGE_BYTES ? first : stage + STAGE_BYTES;
    }

  public:
    DEVICE Ring(const gemm_operands &op, const Corner &tile, u32 memory)
        : a(op.a.data, batch_index(op, tile.batch).offset(op.a.batch), op.a.ld, tile.row, op.m,
            op.k),
          b(op.b.data, batch_index(op, tile.batch).offset(op.b.batch), op.b.ld, tile.col, op.n,
            op.k),
          first(memory), filling(memory), draining(memory + (STAGES - 1) * STAGE_BYTES)
    {
    }

    // Steps past the end of k read nothing.
    template <bool AtEdge> DEVICE void fill(int part, int parts)
    {
        a.copy<AtEdge>(filling, part, parts);
        b.copy<AtEdge>(filling + PanelA::BYTES, part, parts);
        if (part == parts - 1) {
            commit_copies();
            a.advance();
            b.advance();
            filling = after(filling);
        }
    }

    // Waits for the next stage. The one before it may be filled from here on.
    DEVICE void await_next()
    {
        await_copies<STAGES - 2>();
        draining = after(draining);
    }

    DEVICE u32 stage() const { return draining; }
};

// While one slice of k is multiplied, the next is on its way into registers.
template <bool AtEdge>
DEVICE void take_step(Ring &ring, Product &product, Fragments (&fragments)[2])
{
    // Copies are spread over the step, or their burst would hold up the reads of fragments. With
    // two stages they are due at its end, and cannot wait.
    constexpr int FILLING_SLICES = STAGES == 2 ? 1 : SLICES - 1;
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        if (slice == SLICES - 1)
            ring.await_next();
        product.read(fragments[(slice + 1) % 2], ring.stage(), (slice + 1) % SLICES * SLICE);
        if (slice < FILLING_SLICES)
            ring.fill<AtEdge>(slice, FILLING_SLICES);
        product.accumulate(fragments[slice % 2]);
    }
}

DEVICE void multiply(const gemm_operands &op, const Corner &tile, Ring &ring, Product &product)
{
#pragma unroll 1
    for (int i = 0; i < STAGES - 1; i++)
        ring.fill<true>(0, 1);
    ring.await_next();
    Fragments fragments[2];
    product.read(fragments[0], ring.stage(), 0);

    // Most steps copy nothing near an edge, and need not check each copy. Only FFMA is short of
    // issue slots for the checks; with tensor cores a second loop would just cost registers.
    const bool inside = FFMA && tile.row + TILE_M <= op.m && tile.col + TILE_N <= op.n;
    int k_left = op.k;
#pragma unroll 1
    for (; inside && k_left >= STAGES * STEP; k_left -= STEP)
        take_step<false>(ring, product, fragments);
#pragma unroll 1
    for (; k_left > 0; k_left -= STEP)
        take_step<true>(ring, product, fragments);
    await_copies<0>();
}

// On the way out a lane takes a run of neighbouring columns, so that a warp writes whole lines.
constexpr int RUN = D_ALIGNED ? 4 : 1;
using Strip = float[PORTABLE_STRIP_ROWS][WARP_N + PORTABLE_STRIP_PADDING];

template <class T> struct alignas(RUN * sizeof(T)) Run {
    T at[RUN];
};

DEVICE void store_run(const gemm_operands &op, const Epilogue &epilogue, u32 row, u32 col,
                      const Run<Output> &run)
{
    if (row >= op.m)
        return;
    Output *d = epilogue.address_in_d(row, col);
    if (col + RUN <= op.n) {
        *reinterpret_cast<Run<Output> *>(d) = run;
        return;
    }
#pragma unroll
    for (int i = 0; i < RUN - 1; i++)
        if (col + i < op.n)
            d[i] = run.at[i];
}

DEVICE void store_strip(const gemm_operands &op, const Corner &corner, const Strip &strip)
{
    constexpr int ACROSS = smaller(WARP_N / RUN, WARP), DOWN = WARP / ACROSS;
    constexpr int GROUP = 4; // rows whose C a lane asks for at once: no load may pass a store
    const int lane = threadIdx.x % WARP;
    const Epilogue epilogue(op, batch_index(op, corner.batch), op.m);

#pragma unroll 1
    for (int x = lane % ACROSS * RUN; x < WARP_N; x += ACROSS * RUN) {
        const u32 col = corner.col + x;
        Terms columns[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            columns[i] = epilogue.load_column(col + i);

#pragma unroll 1
        for (int y = lane / ACROSS; y < PORTABLE_STRIP_ROWS; y += GROUP * DOWN) {
            Run<Output> runs[GROUP];
#pragma unroll
            for (int g = 0; g < GROUP; g++) {
                const Run<float> sums =
                    reinterpret_cast<const Run<float> &>(strip[y + g * DOWN][x]);
                const Terms row = epilogue.load_row(corner.row + y + g * DOWN);
#pragma unroll
                for (int i = 0; i < RUN; i++) {
                    const float c = epilogue.load_c(corner.row + y + g * DOWN, col + i);
                    runs[g].at[i] =
                        OutputNumber::narrow(epilogue.finish(sums.at[i], 0.0f, row, columns[i], c));
                }
            }
#pragma unroll
            for (int g = 0; g < GROUP; g++)
                store_run(op, epilogue, corner.row + y + g * DOWN, col, runs[g]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    gemm(const __grid_constant__ portable_params p)
{
    // The ring, and once that is drained, a strip for each warp.
    extern __shared__ __align__(128) Strip strips[];

    const Corner tile = corner_of_tile(p);
    const int warp = threadIdx.x / WARP;
    const int row = warp / WARPS_N * WARP_M, col = warp % WARPS_N * WARP_N;
    Ring ring(p.op, tile, shared_address(strips));
    Product product(row, col);

    wait_for_previous_kernel();
    multiply(p.op, tile, ring, product);
    let_next_kernel_start();

#pragma unroll
    for (int i = 0; i < WARP_M / PORTABLE_STRIP_ROWS; i++) {
        product.write_strip(strips[warp], i);
        __syncwarp();
        store_strip(p.op, {tile.batch, tile.row + row + i * PORTABLE_STRIP_ROWS, tile.col + col},
                    strips[warp]);
        __syncwarp();
    }
}
