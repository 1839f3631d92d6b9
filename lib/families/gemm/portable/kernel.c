/* Which tilings the portable kernel can run, and how it is built and launched. */
#include "families/gemm/portable/portable.h"

#define STAGE_COUNTS 2, 3, 4, 8

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(portable_tiling, tile_m), KSI_INTEGERS(16, 32, 64, 128, 256), .default_value = 128},
    {KSI_FIELD(portable_tiling, tile_n), KSI_INTEGERS(16, 32, 64, 96, 128, 160, 192, 224, 256),
     .default_value = 128},
    {KSI_FIELD(portable_tiling, stages), KSI_INTEGERS(STAGE_COUNTS), .default_value = 3},
    {KSI_FIELD(portable_tiling, band), KSI_INTEGERS(4, 8, 16), .default_value = GEMM_USUAL_BAND},
    {KSI_FIELD(portable_tiling, split_k), KSI_INTEGERS(1, 2, 4, 8), .default_value = 1},
    {KSI_FIELD(portable_tiling, stream_k), GEMM_STREAM_K_WORDS, .default_value = GEMM_STREAM_K_OFF},
    {0},
};

/* The widths between powers of two let one wave of tiles cover all SMs. A larger split would leave
 * a warp too many sums, or shared memory too few stages. */
static const struct {
    int m, n, most_split;
} tiles[] = {{16, 16, 8},   {16, 32, 8},   {16, 64, 4},   {16, 128, 2},  {32, 16, 8},
             {32, 32, 4},   {32, 64, 4},   {32, 96, 2},   {32, 128, 2},  {64, 32, 4},
             {64, 64, 2},   {64, 96, 2},   {64, 128, 2},  {64, 160, 2},  {64, 192, 2},
             {128, 32, 2},  {128, 64, 2},  {128, 96, 2},  {128, 128, 1}, {128, 160, 1},
             {128, 192, 1}, {128, 224, 1}, {128, 256, 1}, {256, 128, 1}};

/* 0 for a tile that is not offered. */
static int most_split(const portable_tiling *tiling)
{
    for (size_t i = 0; i < KSI_COUNT(tiles); i++)
        if (tiles[i].m == tiling->tile_m && tiles[i].n == tiling->tile_n)
            return tiles[i].most_split;
    return 0;
}

static const char *why_not_problem(const ks_device_info *device, const void *shape)
{
    return gemm_why_not_any_gpu(device, shape);
}

static const char *why_not_tile(const gemm_shape *shape, const portable_tiling *tiling)
{
    int area = tiling->tile_m * tiling->tile_n;
    if (most_split(tiling) == 0)
        return "the portable kernel's tiles are 16 or 32 by 16 to 128; 64 by 32 to 192; 128 by 32 "
               "to 256; and 256 by 128. Those of 16 rows have a power of two as tile_n";
    if ((tiling->tile_n & (tiling->tile_n - 1)) != 0 &&
        (!shape->b_transposed || shape->gated || uses_ffma(shape)))
        return "tile_n must be a power of two unless B is transposed, and for gating and true fp32";
    if (tiling->tile_n == 16 && (shape->gated || uses_ffma(shape)))
        return "tile_n must be at least 32 for gating, and for true fp32";
    if (tiling->split_k > most_split(tiling))
        return "split_k is too large for this tile of the portable kernel";
    if (area >= 64 * 64 && tiling->stages > 4)
        return "the portable kernel has at most 4 stages with tiles as large as 64 by 64";
    if (tiling->stages < (tiling->split_k > 1 ? 3 : area < 64 * 64 ? 4 : 2))
        return "the portable kernel needs 3 stages with split_k, and else 4 with a small tile";
    if (tiling->band != GEMM_USUAL_BAND &&
        (area < 128 * 128 || shape->grouped || tiling->stream_k != GEMM_STREAM_K_OFF))
        return "band must be 8 for tiles below 128 by 128, for groups, and with stream_k";
    if (copies_by_hand(shape) && area >= 128 * 128)
        return "so large a tile leaves no registers to copy unaligned rows through";
    return NULL;
}

static const char *why_illegal(const ks_device_info *device, const void *problem,
                               const void *settings)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    const char *reason = why_not_tile(shape, tiling);
    if (reason)
        return reason;
    if (tiling->split_k > 1 && shape->batch_invariant)
        return "split_k changes the order of the sums, which batch invariance forbids";

    portable_plan plan = ksi_portable_plan(device, shape, tiling);
    if (plan.shared_bytes > device->shared_bytes_per_block)
        return "the stages do not fit in shared memory";
    if (plan.jobs.count > INT32_MAX)
        return "the tiles are too small for so large a problem";
    if (tiling->split_k > 1 && shape->k <= plan.step / 2)
        return "k is too short for that split_k";
    if (tiling->stream_k == GEMM_STREAM_K_OFF)
        return NULL;
    if (plan.warps < SM_SCHEDULERS)
        return "stream_k needs four warps in a block: take a larger tile or split_k";
    return ksi_gemm_why_not_stream_k(shape, &plan.jobs, tiling->stream_k);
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
               ksi_portable_plan(device, shape, tiling).jobs.count < device->sm_count) {
        tiling->tile_m = tiling->tile_n = 64;
    }
}

static void consider_schedules(ksi_shortlist *list, portable_tiling tiling, bool few_tiles)
{
    static const int stage_counts[] = {STAGE_COUNTS};
    for (size_t i = 0; i < KSI_COUNT(stage_counts); i++) {
        tiling.stages = stage_counts[i];
        for (tiling.stream_k = GEMM_STREAM_K_OFF;
             tiling.stream_k <= (few_tiles ? GEMM_STREAM_K_EVEN : GEMM_STREAM_K_OFF);
             tiling.stream_k++)
            ksi_shortlist_consider(list, &tiling);
    }
}

/* The Hopper kernel loses only where it must copy its operands, where its smallest tile is mostly
 * empty, or where the product is so small that the launch takes most of the time. */
static bool hopper_does_better(const ks_device_info *device, const gemm_shape *shape)
{
    enum { LEAST_HOPPER_TILE = 64 * 64, FEW_ELEMENTS = 1 << 20 };
    double elements = (double)shape->batch * (double)(shape->m + shape->n) * (double)shape->k;
    return device->capability == 90 && shape->dtype != KS_F32 && shape->a_aligned &&
           shape->b_aligned && shape->m * shape->n >= LEAST_HOPPER_TILE && elements > FEW_ELEMENTS;
}

static void suggest(const ks_device_info *device, const void *problem, ksi_shortlist *list)
{
    enum { FEW_TILES_PER_SM = 6 }; /* with more, no SM idles for long */
    const gemm_shape *shape = problem;
    if (hopper_does_better(device, shape))
        return;
    for (size_t i = 0; i < KSI_COUNT(tiles); i++) {
        if (tiles[i].m > 16 && tiles[i].m >= 2 * shape->m)
            continue;
        portable_tiling tiling = {tiles[i].m, tiles[i].n, .band = GEMM_USUAL_BAND};
        int64_t count = ksi_gemm_jobs(shape, tiling.tile_m, tiling.tile_n >> shape->gated, 1).count;
        bool few_tiles = count < (int64_t)FEW_TILES_PER_SM * device->sm_count;
        for (tiling.split_k = 1; tiling.split_k <= tiles[i].most_split; tiling.split_k *= 2)
            consider_schedules(list, tiling, few_tiles);
    }
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    const portable_tiling *tiling = settings;
    if (tiling->stream_k == GEMM_STREAM_K_OFF)
        return 0;
    portable_plan plan = ksi_portable_plan(device, shape, tiling);
    return ksi_gemm_partial_sums_bytes(shape, &plan.jobs);
}

static void build(const ks_device_info *device, const void *problem, const void *settings,
                  ksi_build *build)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    portable_plan plan = ksi_portable_plan(device, shape, tiling);
    if (tiling->stream_k != GEMM_STREAM_K_OFF)
        build->entries[1] = "add_partials";
    ksi_gemm_define_shape(build, shape);
    ksi_build_define(build, "A_ALIGNED", gemm_a_in_chunks(shape));
    ksi_build_define(build, "B_ALIGNED", gemm_b_in_chunks(shape));
    ksi_build_define(build, "TILE_M", tiling->tile_m);
    ksi_build_define(build, "TILE_N", tiling->tile_n);
    ksi_build_define(build, "WARPS_M", plan.warps_m);
    ksi_build_define(build, "WARPS_N", plan.warps_n);
    ksi_build_define(build, "SPLIT_K", tiling->split_k);
    ksi_build_define(build, "STEP", plan.step);
    ksi_build_define(build, "STAGES", tiling->stages);
    ksi_build_define(build, "FFMA", uses_ffma(shape));
    ksi_build_define(build, "STREAM_K", tiling->stream_k != GEMM_STREAM_K_OFF);
    ksi_build_define(build, "SWAP", false);
}

static void launch(const ks_device_info *device, const void *problem, const void *settings,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    const portable_plan plan = ksi_portable_plan(device, shape, tiling);
    portable_params *p = (portable_params *)launch->params;
    *p = (portable_params){*(const gemm_operands *)operands,
                           ksi_gemm_schedule(shape, &plan.jobs, false, tiling->band, workspace)};
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)gemm_blocks(&plan.jobs, plan.workers), 1, 1},
        .block = {(uint32_t)plan.warps * WARP, 1, 1},
        .shared_bytes = (uint32_t)plan.shared_bytes,
        .persistent = shape->grouped,
        .dependent = true,
    };
    if (plan.jobs.shared > 0)
        launch->steps[launch->step_count++] = ksi_gemm_adding_step(&p->schedule, &plan.jobs, 1);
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
    .workspace_bytes = workspace_bytes,
    .build = build,
    .launch = launch,
};
