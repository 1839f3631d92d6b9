/* Which tilings the portable kernel can run, what they should cost, and how it is launched. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/kernel.h"
#include "gemm/portable/params.h"

enum {
    WARP = 32,
    LARGEST_WARP_SIDE = 64, /* 128 sums a lane, which leaves room for two sets of fragments */
    SMALLEST_WARP_M = 16,
    SMALLEST_WARP_N = 32,
    LINE_BYTES = 128, /* of k in a step, for tensor cores: a cache line */
    SM_REGISTERS = 65536,
    RESERVED_SHARED_BYTES = 1 << 10, /* the driver's, in each block */
};

/* What follows from a tile. */
typedef struct portable_plan {
    int warps_m, warps_n;
    int step; /* the k of a stage */
    int shared_bytes;
    int64_t tile_rows, tile_cols, blocks;
} portable_plan;

static bool uses_ffma(const gemm_shape *shape)
{
    return shape->dtype == KS_F32 && !shape->tf32;
}

/* A chunk that runs past the end of a row may run past the end of the caller's memory. cp.async can
 * be told not to read that part, but compute-sanitizer reports it all the same. */
static bool in_whole_chunks(const gemm_shape *shape, bool aligned, int64_t width)
{
    return aligned && width * (int64_t)ksi_dtype_size(shape->dtype) % 16 == 0;
}

static bool a_in_chunks(const gemm_shape *shape)
{
    return in_whole_chunks(shape, shape->a_aligned, shape->a_transposed ? shape->m : shape->k);
}

static bool b_in_chunks(const gemm_shape *shape)
{
    return in_whole_chunks(shape, shape->b_aligned, shape->b_transposed ? shape->k : shape->n);
}

/* cp.async cannot move single 16-bit elements, so they pass through registers. */
static bool copies_by_hand(const gemm_shape *shape)
{
    return shape->dtype != KS_F32 && !(a_in_chunks(shape) && b_in_chunks(shape));
}

static portable_plan plan_for(const gemm_shape *shape, const gemm_tiling *tiling)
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

static const struct {
    int m, n;
} tiles[] = {{16, 32}, {16, 64},  {16, 128}, {32, 32},   {32, 64},   {64, 32},
             {64, 64}, {64, 128}, {128, 64}, {128, 128}, {128, 256}, {256, 128}};

static bool is_offered(int tile_m, int tile_n)
{
    for (size_t i = 0; i < KSI_COUNT(tiles); i++)
        if (tiles[i].m == tile_m && tiles[i].n == tile_n)
            return true;
    return false;
}

static const char *why_not_tile(const ks_device_info *device, const gemm_shape *shape,
                                const gemm_tiling *tiling)
{
    int area = tiling->tile_m * tiling->tile_n;
    if (device->capability < 80)
        return "the built-in kernels need a GPU of capability 8.0 or later";
    if (tiling->swap)
        return "the portable kernel does not swap its operands";
    if (!is_offered(tiling->tile_m, tiling->tile_n))
        return "the portable kernel's tiles are 16 by 32, 64 or 128; 32 by 32 or 64; 64 by 32, 64 "
               "or 128; 128 by 64, 128 or 256; and 256 by 128";
    if (area >= 64 * 64 ? tiling->stages > 4 : tiling->stages != 4 && tiling->stages != 8)
        return "the portable kernel has 2, 3 or 4 stages, or 4 or 8 with tiles below 64 by 64";
    if (copies_by_hand(shape) && area >= 128 * 128)
        return "so large a tile leaves no registers to copy unaligned rows through";

    portable_plan plan = plan_for(shape, tiling);
    if (plan.shared_bytes > device->shared_bytes_per_block)
        return "the stages do not fit in shared memory";
    if (plan.blocks > INT32_MAX)
        return "the tiles are too small for so large a problem";
    return NULL;
}

static const char *why_not_schedule(const ks_device_info *device, const gemm_shape *shape,
                                    const gemm_tiling *tiling)
{
    (void)device;
    (void)shape;
    if (tiling->cluster_m > 1 || tiling->cluster_n > 1 || tiling->split_k > 1)
        return "the portable kernel has neither clusters nor split_k";
    if (tiling->band != GEMM_USUAL_BAND && tiling->tile_m * tiling->tile_n < 128 * 128)
        return "the portable kernel takes tiles below 128 by 128 in bands of 8";
    return NULL;
}

/* Multiply-adds that an SM does in a cycle. Only data-centre GPUs, x.0, have large tensor cores. */
static double peak_per_cycle(const ks_device_info *device, const gemm_shape *shape)
{
    if (uses_ffma(shape))
        return device->capability == 80 ? 64 : 128;
    double half = device->capability % 10 != 0 ? 512 : device->capability == 80 ? 1024 : 1536;
    return shape->dtype == KS_F32 ? half / 2 : half;
}

/* Fitted on Hopper, where a step's copies add to its arithmetic rather than hide behind it. */
static double step_cycles(const ks_device_info *device, const gemm_shape *shape,
                          const gemm_tiling *tiling, int step)
{
    enum { COPIED_BYTES_PER_CYCLE = 44, BYTES_PER_CYCLE_BY_HAND = 10 };
    const double two_stage_slowdown = 1.2;
    double m = tiling->tile_m, n = tiling->tile_n;
    double bytes = (m + n) * step * (double)ksi_dtype_size(shape->dtype);
    double cycles =
        m * n * step / peak_per_cycle(device, shape) +
        bytes / (copies_by_hand(shape) ? BYTES_PER_CYCLE_BY_HAND : COPIED_BYTES_PER_CYCLE);
    return tiling->stages == 2 && !uses_ffma(shape) ? two_stage_slowdown * cycles : cycles;
}

static double estimate_us(const ks_device_info *device, const gemm_shape *shape,
                          const gemm_tiling *tiling)
{
    /* In cycles: waits that only another block on the SM can fill, and a block's start and end. */
    enum { BARRIER = 160, MEMORY_WAIT = 240, START = 3000, OUTPUTS_PER_CYCLE = 8 };
    portable_plan plan = plan_for(shape, tiling);
    int warps = plan.warps_m * plan.warps_n;
    int64_t registers = 64 + 3 * tiling->tile_m * tiling->tile_n / (2 * warps * WARP);
    int64_t resident =
        ksi_min(device->shared_bytes_per_sm / (plan.shared_bytes + RESERVED_SHARED_BYTES),
                SM_REGISTERS / (registers * warps * WARP));
    int64_t per_sm = ksi_ceil_div(plan.blocks, device->sm_count);
    double waves = (double)ksi_ceil_div(per_sm, ksi_max(resident, 1));

    double busy = step_cycles(device, shape, tiling, plan.step);
    double alone = busy * (warps == 1 ? 2 : 1) + BARRIER + (double)MEMORY_WAIT / tiling->stages;
    double steps = (double)ksi_ceil_div(shape->k, plan.step);
    double cycles = steps * fmax((double)per_sm * busy, waves * alone) +
                    waves * (START + (double)tiling->tile_m * tiling->tile_n / OUTPUTS_PER_CYCLE);

    double elements = (double)shape->batch * ((double)(shape->m + shape->n) * (double)shape->k +
                                              (double)shape->m * (double)shape->n);
    double bytes = elements * (double)ksi_dtype_size(shape->dtype);
    double memory_us =
        (double)START / device->clock_mhz + 1e6 * bytes / (0.88 * device->memory_bytes_per_second);
    return (device->capability >= 90 ? 1.0 : 1.5) + fmax(cycles / device->clock_mhz, memory_us);
}

/* The largest tile that gives every SM work, within the shared memory of any GPU. */
static gemm_tiling default_tiling(const ks_device_info *device, const gemm_shape *shape)
{
    gemm_tiling tiling = {
        .tile_m = 128,
        .tile_n = 128,
        .stages = 3,
        .cluster_m = 1,
        .cluster_n = 1,
        .split_k = 1,
        .band = GEMM_USUAL_BAND,
    };
    if (shape->m <= 32) {
        tiling.tile_m = shape->m <= 16 ? 16 : 32;
        tiling.tile_n = 64;
        tiling.stages = 4;
    } else if (copies_by_hand(shape) || shape->m <= 64 || shape->n <= 64 ||
               plan_for(shape, &tiling).blocks < device->sm_count) {
        tiling.tile_m = tiling.tile_n = 64;
    }
    return tiling;
}

static void suggest(gemm_shortlist *list)
{
    static const int depths[] = {2, 3, 4, 8};
    gemm_tiling tiling = default_tiling(list->device, list->shape);
    for (size_t i = 0; i < KSI_COUNT(tiles) * KSI_COUNT(depths); i++) {
        tiling.tile_m = tiles[i / KSI_COUNT(depths)].m;
        tiling.tile_n = tiles[i / KSI_COUNT(depths)].n;
        tiling.stages = depths[i % KSI_COUNT(depths)];
        ksi_gemm_consider(list, &tiling);
    }
}

static void build(const ks_device_info *device, const gemm_shape *shape, const gemm_tiling *tiling,
                  ksi_build *build)
{
    (void)device;
    portable_plan plan = plan_for(shape, tiling);
    ksi_build_define(build, "A_ALIGNED", a_in_chunks(shape));
    ksi_build_define(build, "B_ALIGNED", b_in_chunks(shape));
    ksi_build_define(build, "TILE_M", tiling->tile_m);
    ksi_build_define(build, "TILE_N", tiling->tile_n);
    ksi_build_define(build, "WARPS_M", plan.warps_m);
    ksi_build_define(build, "WARPS_N", plan.warps_n);
    ksi_build_define(build, "STEP", plan.step);
    ksi_build_define(build, "STAGES", tiling->stages);
    ksi_build_define(build, "FFMA", uses_ffma(shape));
}

static void launch(const ks_device_info *device, const gemm_shape *shape, const gemm_tiling *tiling,
                   const gemm_operands *operands, void *workspace, ksi_launch *launch)
{
    (void)device;
    (void)workspace;
    portable_plan plan = plan_for(shape, tiling);
    portable_params params = {*operands, (unsigned)plan.tile_rows, (unsigned)plan.tile_cols,
                              (unsigned)tiling->band};
    params.op.k = (int)shape->k;
    memcpy(launch->params, &params, sizeof params);
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)plan.blocks, 1, 1},
        .block = {(uint32_t)(plan.warps_m * plan.warps_n * WARP), 1, 1},
        .shared_bytes = (uint32_t)plan.shared_bytes,
        .dependent = true,
    };
}

const gemm_kernel ksi_gemm_portable = {
    .source = "gemm/portable/gemm.cu",
    .why_not_tile = why_not_tile,
    .why_not_schedule = why_not_schedule,
    .default_tiling = default_tiling,
    .estimate_us = estimate_us,
    .suggest = suggest,
    .build = build,
    .launch = launch,
};
