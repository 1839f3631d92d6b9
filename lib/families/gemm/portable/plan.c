/* What a tiling of the portable kernel makes of warps, shared memory and the grid. */
#include "families/gemm/portable/portable.h"

enum {
    LARGEST_WARP_SIDE = 64, /* 128 sums a lane, which leaves room for two sets of fragments */
    SMALLEST_WARP_M = 16,
    USUAL_WARP_N = 32, /* narrower only in a narrower tile */
    AMPLE_WARPS = 8,   /* on an SM, to hide one another's waits */
    LINE_BYTES = 128,  /* of k that a warp takes in a step, for tensor cores: a cache line */
    OTHER_REGISTERS = 64,
};

/* Four warps, one for each of an SM's schedulers, if the tile is neither too small nor large. A
 * split of k multiplies them, up to eight. */
static void plan_warps(const portable_tiling *tiling, portable_plan *plan)
{
    int m = tiling->tile_m, n = tiling->tile_n;
    int wanted = (int)ksi_min(SM_SCHEDULERS, AMPLE_WARPS / tiling->split_k);
    int most_n = (int)ksi_max(n / USUAL_WARP_N, 1);
    int least_n = most_n > 1 ? 2 : 1;
    while (least_n * LARGEST_WARP_SIDE < n)
        least_n *= 2;
    int wanted_m = (int)ksi_max(wanted / least_n, 1);
    plan->warps_m =
        (int)ksi_min(m / SMALLEST_WARP_M, ksi_max(ksi_ceil_div(m, LARGEST_WARP_SIDE), wanted_m));
    plan->warps_n = (int)ksi_min(most_n, ksi_max(least_n, wanted / plan->warps_m));
    plan->warps = plan->warps_m * plan->warps_n * tiling->split_k;
}

static void plan_shared_memory(const gemm_shape *shape, const portable_tiling *tiling,
                               portable_plan *plan)
{
    int m = tiling->tile_m, n = tiling->tile_n;
    int stage_bytes = (m + n) * LINE_BYTES * tiling->split_k;
    plan->step = LINE_BYTES / (int)gemm_element_bytes(shape) * tiling->split_k;
    if (uses_ffma(shape)) {
        /* The unrolled step has to stay in the instruction cache. */
        plan->step = (m * n >= 64 * 64 || tiling->split_k > 1 ? 16 : 32) * tiling->split_k;
        stage_bytes = (m + n + 2 * PORTABLE_FFMA_PADDING) * plan->step * (int)sizeof(float);
    }
    int strip_floats = PORTABLE_STRIP_ROWS * (n / plan->warps_n + PORTABLE_STRIP_PADDING);
    int strip_bytes = plan->warps * strip_floats * (int)sizeof(float);
    plan->shared_bytes = (int)ksi_max((int64_t)tiling->stages * stage_bytes, strip_bytes);
}

portable_plan ksi_portable_plan(const ks_device_info *device, const gemm_shape *shape,
                                const portable_tiling *tiling)
{
    portable_plan plan;
    plan_warps(tiling, &plan);
    plan_shared_memory(shape, tiling, &plan);
    int sums = tiling->tile_m * tiling->tile_n / (plan.warps_m * plan.warps_n * WARP);
    plan.resident =
        gemm_resident_blocks(device, plan.warps, OTHER_REGISTERS + 3 * sums / 2, plan.shared_bytes);

    /* Each further worker writes partial sums, so there are no more than keep the SMs busy. */
    plan.workers = device->sm_count * ksi_min(plan.resident, ksi_ceil_div(AMPLE_WARPS, plan.warps));
    plan.jobs = ksi_gemm_jobs(shape, tiling->tile_m, tiling->tile_n >> shape->gated, plan.step);
    plan.jobs.steps = ksi_max(plan.jobs.steps, 1); /* a job with no steps would end a schedule */
    ksi_gemm_share_last_wave(&plan.jobs, tiling->stream_k, plan.workers);
    return plan;
}
