/* The Hopper kernel, as the GEMM family sees it. */
#include "families/gemm/hopper/hopper.h"

#define SIDES                                                                                      \
    8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160, 168,    \
        176, 184, 192, 200, 208, 216, 224, 232, 240, 248, 256

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(hopper_tiling, tile_m), KSI_INTEGERS(SIDES), .default_value = 128},
    {KSI_FIELD(hopper_tiling, tile_n), KSI_INTEGERS(SIDES), .default_value = 128},
    {KSI_FIELD(hopper_tiling, swap), KSI_BOOLEANS, .default_value = false},
    {KSI_FIELD(hopper_tiling, stages), KSI_INTEGERS(3, 4, 5, 6, 8, 10, 12, 16), .default_value = 6},
    {KSI_FIELD(hopper_tiling, cluster_m), KSI_INTEGERS(1, 2, 4), .default_value = 1},
    {KSI_FIELD(hopper_tiling, cluster_n), KSI_INTEGERS(1, 2, 4), .default_value = 1},
    {KSI_FIELD(hopper_tiling, split_k), KSI_INTEGERS(1, 2, 3, 4, 6, 8), .default_value = 1},
    {KSI_FIELD(hopper_tiling, band), KSI_INTEGERS(4, 8, 16), .default_value = GEMM_USUAL_BAND},
    {KSI_FIELD(hopper_tiling, stream_k), GEMM_STREAM_K_WORDS, .default_value = GEMM_STREAM_K_OFF},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, "tile_m", 0},
    {KS_BOTTLENECK_COMPUTE, "tile_n", 0},
    {KS_BOTTLENECK_BANDWIDTH, "cluster_m", 1},
    {KS_BOTTLENECK_BANDWIDTH, "cluster_n", 1},
    {KS_BOTTLENECK_BANDWIDTH, "band", 0},
    {KS_BOTTLENECK_LATENCY, "stages", 1},
    {KS_BOTTLENECK_LATENCY, "split_k", 1},
    {KS_BOTTLENECK_OCCUPANCY, "stages", -1},
    {KS_BOTTLENECK_IDLE_SMS, "split_k", 1},
    {KS_BOTTLENECK_IDLE_SMS, "tile_m", -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "stages", -1},
    {KS_BOTTLENECK_IDLE_SMS, "stream_k", 1},
    {0},
};

/* A middling tile that suits every layout, or a small one for a thin problem. */
static void default_settings(const ks_device_info *device, const void *problem, void *settings)
{
    (void)device;
    const gemm_shape *shape = problem;
    hopper_tiling *tiling = settings;
    tiling->tile_m = shape->m <= 64 ? 64 : 128;
    tiling->tile_n = shape->m <= 64 || shape->n <= 64 ? 64 : 128;
    tiling->swap = shape->tf32 && !shape->b_transposed;
    tiling->stages = ksi_hopper_deepest_ring(shape, tiling, 1);
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    const hopper_tiling *tiling = settings;
    size_t bytes = ksi_hopper_realigned_bytes(shape);
    if (tiling->stream_k != GEMM_STREAM_K_OFF) {
        hopper_plan plan;
        ksi_hopper_plan(device, shape, tiling, &plan);
        bytes += ksi_gemm_partial_sums_bytes(shape, &plan.jobs);
    }
    return bytes;
}

static void build(const ks_device_info *device, const void *problem, const void *settings,
                  ksi_build *build)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    hopper_plan plan;
    ksi_hopper_plan(device, shape, tiling, &plan);
    hopper_registers registers = ksi_hopper_registers(shape, tiling, &plan);

    /* Those that the binary has are numbered in the order in which a launch runs them. */
    size_t entries = 1;
    if (!shape->a_aligned || !shape->b_aligned)
        build->entries[entries++] = "realign";
    if (tiling->stream_k != GEMM_STREAM_K_OFF)
        build->entries[entries] = "add_partials";

    build->architecture_specific = true;
    ksi_gemm_define_shape(build, shape);
    ksi_build_define(build, "A_ALIGNED", shape->a_aligned);
    ksi_build_define(build, "B_ALIGNED", shape->b_aligned);
    ksi_build_define(build, "TILE_ROWS", plan.rows.tile);
    ksi_build_define(build, "TILE_COLS", plan.cols.tile);
    ksi_build_define(build, "SWAP", tiling->swap);
    ksi_build_define(build, "LEFT_K_STRIDED", plan.rows.k_strided);
    ksi_build_define(build, "RIGHT_K_STRIDED", plan.cols.k_strided);
    ksi_build_define(build, "SPLIT_K", tiling->split_k > 1);
    ksi_build_define(build, "STREAM_K", tiling->stream_k != GEMM_STREAM_K_OFF);
    ksi_build_define(build, "ROW_UNIT", ksi_hopper_row_unit(shape, tiling));
    ksi_build_define(build, "PROMOTES", hopper_promotes(shape));
    ksi_build_define(build, "CONSUMERS", plan.consumers);
    ksi_build_define(build, "BLOCKS_PER_SM", plan.blocks_per_sm);
    ksi_build_define(build, "PRODUCER_REGISTERS", registers.producer);
    ksi_build_define(build, "CONSUMER_REGISTERS", registers.consumer);
    ksi_build_define(build, "HELD_PIECES", registers.held_pieces);
    ksi_build_define(build, "EARLY_C_PIECES", registers.early_c_pieces);
}

const ksi_kernel_spec ksi_gemm_hopper = {
    .name = "hopper",
    .source = "gemm/hopper/gemm.cu",
    .entry = "gemm",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(hopper_tiling),
    .tile_parameter_count = 4,
    .why_not_problem = ksi_hopper_why_not_problem,
    .why_illegal = ksi_hopper_why_illegal,
    .default_settings = default_settings,
    .suggest = ksi_hopper_suggest,
    .model = &ksi_hopper_model,
    .workspace_bytes = workspace_bytes,
    .build = build,
    .launch = ksi_hopper_launch,
};
