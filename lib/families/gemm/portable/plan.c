/* What a tiling of the portable kernel makes of warps, shared memory and the grid. */
#include "base/numbers.h"
#include "families/gemm/portable/portable.h"

enum {
    LARGEST_WARP_SIDE = 64, /* 128 sums a lane, which leaves room for two sets of fragments */
    SMALLEST_WARP_M = 16,
    SMALLEST_WARP_N = 32,
    LINE_BYTES = 128, /* of k in a step, for tensor cores: a cache line */
};

portable_plan ksi_portable_plan(const gemm_shape *shape, const portable_tiling *tiling)
{
    int m = tiling->tile_m, n = tiling->tile_n;
    portable_plan plan = {.tile_rows = ksi_ceil_div(shape->m, m),
                          .tile_cols = ksi_ceil_div(shape->n, n)};
    plan.blocks = plan.tile_rows * plan.tile_cols * shape->batch;

    /* Four warps, one for each of an SM's schedulers, if the tile is neither too small nor large.
     */
    int most_n = n / SMALLEST_WARP_N;
    plan.warps_m =
        (int)ksi_min(m / SMALLEST_WARP_M, ksi_max(m / LARGEST_WARP_SIDE, most_n > 1 ? 2 : 4));
    plan.warps_n = (int)ksi_min(most_n, ksi_max(n / LARGEST_WARP_SIDE, 4 / plan.warps_m));

    int stage_bytes = (m + n) * LINE_BYTES;
    plan.step = LINE_BYTES / (int)ksi_dtype_size(shape->dtype);
    if (uses_ffma(shape)) {
        /* The unrolled step has to stay in the instruction cache. */
        plan.step = m * n >= 64 * 64 ? 16 : 32;
        stage_bytes = (m + n + 2 * PORTABLE_FFMA_PADDING) * plan.step * (int)sizeof(float);
    }
    int strip_floats = PORTABLE_STRIP_ROWS * (n / plan.warps_n + PORTABLE_STRIP_PADDING);
    int strip_bytes = plan.warps_m * plan.warps_n * strip_floats * (int)sizeof(float);
    plan.shared_bytes = (int)ksi_max((int64_t)tiling->stages * stage_bytes, strip_bytes);
    return plan;
}
