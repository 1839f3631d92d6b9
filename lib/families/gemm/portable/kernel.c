/* Which tilings the portable kernel can run, and how it is built and launched. */
#include <string.h>

#include "families/gemm/portable/portable.h"

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(portable_tiling, tile_m), KSI_INTEGERS(16, 32, 64, 128, 256), .default_value = 128},
    {KSI_FIELD(portable_tiling, tile_n), KSI_INTEGERS(32, 64, 128, 256), .default_value = 128},
    {KSI_FIELD(portable_tiling, stages), KSI_INTEGERS(2, 3, 4, 8), .default_value = 3},
    {KSI_FIELD(portable_tiling, band), KSI_INTEGERS(4, 8, 16), .default_value = GEMM_USUAL_BAND},
    {0},
};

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

static const char *why_not_problem(const ks_device_info *device, const void *problem)
{
    const gemm_shape *shape = problem;
    if (gemm_is_fp8(shape))
        return "FP8 needs a Hopper GPU, of capability 9.0; on this one use bf16 or f16";
    if (shape->gated || shape->grouped)
        return "the portable kernel serves neither gated nor grouped products";
    return device->capability < 80 ? "the built-in kernels need a GPU of capability 8.0 or later"
                                   : NULL;
}

static const char *why_illegal(const ks_device_info *device, const void *problem,
                               const void *settings)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    int area = tiling->tile_m * tiling->tile_n;
    if (!is_offered(tiling->tile_m, tiling->tile_n))
        return "the portable kernel's tiles are 16 by 32, 64 or 128; 32 by 32 or 64; 64 by 32, 64 "
               "or 128; 128 by 64, 128 or 256; and 256 by 128";
    if (area >= 64 * 64 ? tiling->stages > 4 : tiling->stages != 4 && tiling->stages != 8)
        return "the portable kernel has 2, 3 or 4 stages, or 4 or 8 with tiles below 64 by 64";
    if (copies_by_hand(shape) && area >= 128 * 128)
        return "so large a tile leaves no registers to copy unaligned rows through";

    portable_plan plan = ksi_portable_plan(shape, tiling);
    if (plan.shared_bytes > device->shared_bytes_per_block)
        return "the stages do not fit in shared memory";
    if (plan.blocks > INT32_MAX)
        return "the tiles are too small for so large a problem";
    if (tiling->band != GEMM_USUAL_BAND && area < 128 * 128)
        return "the portable kernel takes tiles below 128 by 128 in bands of 8";
    return NULL;
}

/* The largest tile that gives every SM work, within the shared memory of any GPU. */
static void default_settings(const ks_device_info *device, const void *problem, void *settings)
{
    const gemm_shape *shape = problem;
    portable_tiling *tiling = settings;
    if (shape->m <= 32) {
        tiling->tile_m = shape->m <= 16 ? 16 : 32;
        tiling->tile_n = 64;
        tiling->stages = 4;
    } else if (copies_by_hand(shape) || shape->m <= 64 || shape->n <= 64 ||
               ksi_portable_plan(shape, tiling).blocks < device->sm_count) {
        tiling->tile_m = tiling->tile_n = 64;
    }
}

static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)device;
    (void)shape;
    static const int depths[] = {2, 3, 4, 8};
    portable_tiling tiling = {.band = GEMM_USUAL_BAND};
    for (size_t i = 0; i < KSI_COUNT(tiles) * KSI_COUNT(depths); i++) {
        tiling.tile_m = tiles[i / KSI_COUNT(depths)].m;
        tiling.tile_n = tiles[i / KSI_COUNT(depths)].n;
        tiling.stages = depths[i % KSI_COUNT(depths)];
        ksi_shortlist_consider(list, &tiling);
    }
}

static void build(const ks_device_info *device, const void *problem, const void *settings,
                  ksi_build *build)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    (void)device;
    portable_plan plan = ksi_portable_plan(shape, tiling);
    ksi_gemm_define_shape(build, shape);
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

static void launch(const ks_device_info *device, const void *problem, const void *settings,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    (void)device;
    (void)workspace;
    portable_plan plan = ksi_portable_plan(shape, tiling);
    portable_params params = {*(const gemm_operands *)operands, (unsigned)plan.tile_rows,
                              (unsigned)plan.tile_cols, (unsigned)tiling->band};
    params.op.k = (int)shape->k;
    memcpy(launch->params, &params, sizeof params);
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)plan.blocks, 1, 1},
        .block = {(uint32_t)(plan.warps_m * plan.warps_n * WARP), 1, 1},
        .shared_bytes = (uint32_t)plan.shared_bytes,
        .dependent = true,
    };
}

const ksi_kernel_spec ksi_gemm_portable = {
    .name = "portable",
    .source = "gemm/portable/gemm.cu",
    .entry = "gemm",
    .is_fallback = true,
    .parameters = parameters,
    .settings_size = sizeof(portable_tiling),
    .why_not_problem = why_not_problem,
    .why_illegal = why_illegal,
    .default_settings = default_settings,
    .suggest = suggest,
    .model = &ksi_portable_model,
    .build = build,
    .launch = launch,
};
