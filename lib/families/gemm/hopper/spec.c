/* The Hopper kernel, as the GEMM family sees it. */
#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

#define SIDES                                                                                      \
    8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160, 168,    \
        176, 184, 192, 200, 208, 216, 224, 232, 240, 248, 256

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(hopper_tiling, tile_m), KSI_INTEGERS(SIDES), .default_value = 128},
    {KSI_FIELD(hopper_tiling, tile_n), KSI_INTEGERS(SIDES), .default_value = 128},
    {KSI_FIELD(hopper_tiling, swap), KSI_BOOLEANS, .default_value = false},
    {KSI_FIELD(hopper_tiling, stages), KSI_INTEGERS(3, 4, 5, 6, 8, 10, 12, 16), .default_value = 6},
    {KSI_FIELD(hopper_tiling, cluster_m), KSI_INTEGERS(1, 2), .default_value = 1},
    {KSI_FIELD(hopper_tiling, cluster_n), KSI_INTEGERS(1, 2), .default_value = 1},
    {KSI_FIELD(hopper_tiling, split_k), KSI_INTEGERS(1, 2, 3, 4, 6, 8), .default_value = 1},
    {KSI_FIELD(hopper_tiling, band), KSI_INTEGERS(4, 8, 16), .default_value = GEMM_USUAL_BAND},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, "tile_m", 0},          {KS_BOTTLENECK_COMPUTE, "tile_n", 0},
    {KS_BOTTLENECK_BANDWIDTH, "cluster_m", 1},     {KS_BOTTLENECK_BANDWIDTH, "cluster_n", 1},
    {KS_BOTTLENECK_BANDWIDTH, "band", 0},          {KS_BOTTLENECK_LATENCY, "stages", 1},
    {KS_BOTTLENECK_LATENCY, "split_k", 1},         {KS_BOTTLENECK_OCCUPANCY, "stages", -1},
    {KS_BOTTLENECK_IDLE_SMS, "split_k", 1},        {KS_BOTTLENECK_IDLE_SMS, "tile_m", -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "stages", -1}, {0},
};

static const char *why_not_problem(const ks_device_info *device, const void *problem)
{
    const gemm_shape *shape = problem;
    if (device->capability != 90)
        return "the hopper kernel needs a GPU of capability 9.0";
    if (shape->dtype == KS_F32)
        return "the hopper kernel takes f16 and bf16";
    if (shape->k == 0)
        return "the hopper kernel needs a k of at least 1";
    /* Its coordinates are 32-bit, and run up to a cluster past the edge. */
    if (ksi_max(shape->k, ksi_max(shape->m, shape->n)) > INT32_MAX - 2048 ||
        ksi_hopper_realigned_bytes(shape) >> 36)
        return "the problem is too large for the hopper kernel's coordinates";
    return NULL;
}

/* A middling tile that suits every layout, or a small one for a thin problem. */
static void default_settings(const ks_device_info *device, const void *problem, void *settings)
{
    (void)device;
    const gemm_shape *shape = problem;
    hopper_tiling *tiling = settings;
    tiling->tile_m = shape->m <= 64 ? 64 : 128;
    tiling->tile_n = shape->m <= 64 || shape->n <= 64 ? 64 : 128;
    tiling->stages = ksi_hopper_deepest_ring(tiling, 1);
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    (void)device;
    (void)settings;
    return ksi_hopper_realigned_bytes(shape);
}

const ksi_kernel_spec ksi_gemm_hopper = {
    .name = "hopper",
    .source = "gemm/hopper/gemm.cu",
    .entry = "gemm",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(hopper_tiling),
    .tile_parameter_count = 4,
    .why_not_problem = why_not_problem,
    .why_illegal = ksi_hopper_why_illegal,
    .default_settings = default_settings,
    .suggest = ksi_hopper_suggest,
    .model = &ksi_hopper_model,
    .workspace_bytes = workspace_bytes,
    .build = ksi_hopper_build,
    .launch = ksi_hopper_launch,
};
