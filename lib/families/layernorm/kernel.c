/* The LayerNorm kernel: its parameters, and how it is built and launched. */
#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

#define VECTOR_COUNTS 1, 2, 3, 4, 6, 8, 12, 16

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(layernorm_mapping, vectors), KSI_INTEGERS(VECTOR_COUNTS), .default_value = 4},
    {KSI_FIELD(layernorm_mapping, cluster), KSI_INTEGERS(1, 2, 4, 8), .default_value = 1},
    {KSI_FIELD(layernorm_mapping, rows_per_block), NORM_ROWS_PER_BLOCK, .default_value = 1},
    {KSI_FIELD(layernorm_mapping, preload), KSI_BOOLEANS, .default_value = false},
    {KSI_FIELD(layernorm_mapping, overlap), KSI_BOOLEANS, .default_value = false},
    {KSI_FIELD(layernorm_mapping, prefetch_mib),
     KSI_INTEGERS(0, NEAR_PREFETCH_MIB, FAR_PREFETCH_MIB), .default_value = 0},
    {KSI_FIELD(layernorm_mapping, look_ahead), KSI_BOOLEANS, .default_value = false},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, "vectors", 1},
    {KS_BOTTLENECK_BANDWIDTH, "prefetch_mib", 0},
    {KS_BOTTLENECK_BANDWIDTH, "vectors", 0},
    {KS_BOTTLENECK_LATENCY, "vectors", 1},
    {KS_BOTTLENECK_LATENCY, "preload", 1},
    {KS_BOTTLENECK_OCCUPANCY, "preload", -1},
    {KS_BOTTLENECK_OCCUPANCY, "rows_per_block", 0},
    {KS_BOTTLENECK_IDLE_SMS, "rows_per_block", -1},
    {KS_BOTTLENECK_IDLE_SMS, "cluster", 1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "overlap", 1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "vectors", -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "preload", 1},
    {0},
};

static const char *why_illegal(const ks_device_info *device, const void *shape,
                               const void *settings)
{
    const layernorm_mapping mapping = ksi_layernorm_mapping(shape, settings);
    return ksi_layernorm_why_illegal(device, shape, &mapping);
}

static void default_settings(const ks_device_info *device, const void *shape, void *settings)
{
    *(layernorm_mapping *)settings = ksi_layernorm_default(device, shape);
}

static void vary_prefetch(ksi_shortlist *list, const void *settings)
{
    static const int distances[] = {0, NEAR_PREFETCH_MIB, FAR_PREFETCH_MIB};
    layernorm_mapping m = *(const layernorm_mapping *)settings;
    for (size_t i = 0; i < KSI_COUNT(distances); i++) {
        m.prefetch_mib = distances[i];
        m.look_ahead = false;
        ksi_shortlist_consider(list, &m);
        m.look_ahead = true;
        ksi_shortlist_consider(list, &m);
    }
}

/* Every legal block with the default's prefetch, and then the best of them with the others. */
static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    static const int vector_counts[] = {VECTOR_COUNTS};
    layernorm_mapping m = ksi_layernorm_default(device, shape);
    for (size_t i = 0; i < KSI_COUNT(vector_counts); i++) {
        m.vectors = vector_counts[i];
        for (m.cluster = 1; m.cluster <= NORM_MAX_CLUSTER; m.cluster *= 2) {
            for (m.rows_per_block = 1; m.rows_per_block <= MOST_ROWS_PER_BLOCK;
                 m.rows_per_block *= 2) {
                m.preload = false;
                ksi_shortlist_consider(list, &m);
                m.preload = true;
                ksi_shortlist_consider(list, &m);
            }
        }
    }
    ksi_shortlist_refine(list, vary_prefetch);
}

void ksi_layernorm_define_problem(ksi_build *build, const layernorm_shape *shape)
{
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "WEIGHT_DTYPE", shape->weight_dtype);
    ksi_build_define(build, "OUT_DTYPE", shape->out_dtype);
    ksi_build_define(build, "NORM", shape->norm);
    ksi_build_define(build, "SCALING", shape->scaling);
}

static void build(const ks_device_info *device, const void *problem, const void *settings,
                  ksi_build *build)
{
    const layernorm_shape *shape = problem;
    const layernorm_mapping mapping = ksi_layernorm_mapping(shape, settings);
    ksi_layernorm_define_problem(build, shape);
    ksi_build_define(build, "HAS_SCALE", shape->has_scale);
    ksi_build_define(build, "HAS_BIAS", shape->has_bias);
    ksi_build_define(build, "HAS_RESIDUAL", shape->has_residual);
    ksi_build_define(build, "ALIGNED", shape->aligned);
    ksi_build_define(build, "RAGGED", shape->ragged);
    ksi_build_define(build, "PRELOAD", mapping.preload);
    ksi_norm_define_team(build, mapping.team, mapping.vectors, mapping.cluster,
                         ksi_layernorm_registers(device, shape, &mapping));
}

/* Peels to a cache line if the team has a thread for each element of so wide a fringe. Not at all
 * for batch invariance, or the order of a row's sums would follow its address. */
static unsigned peel_mask(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    int spare_bytes = (mapping->team.threads - shape->width) * NORM_VECTOR_BYTES / shape->width;
    int boundary = CACHE_LINE_BYTES;
    while (boundary > spare_bytes && boundary > NORM_VECTOR_BYTES)
        boundary /= 2;
    return shape->batch_invariant ? 0 : (unsigned)boundary - 1;
}

static void launch(const ks_device_info *device, const void *problem, const void *settings,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    (void)workspace;
    const layernorm_shape *shape = problem;
    const layernorm_mapping mapping = ksi_layernorm_mapping(shape, settings);

    /* With no kernel to overlap, prefetching doubles the requests to L2. Only a small problem can
     * afford that, for a head start while the rest of its arguments arrive. */
    bool is_small = ksi_layernorm_input_mib(shape) < 1;
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)ksi_layernorm_blocks(shape, &mapping), 1, 1},
        .block = {(uint32_t)mapping.team.threads, (uint32_t)mapping.rows_per_block, 1},
        .cluster = (uint32_t)mapping.cluster,
        .dependent = mapping.overlap,
        .overlap_flag = is_small ? 0 : offsetof(layernorm_params, may_prefetch),
    };
    layernorm_params *params = (layernorm_params *)launch->params;
    *params = *(const layernorm_params *)operands;
    params->rows_per_block = (unsigned char)mapping.rows_per_block;
    params->may_prefetch = true;
    params->rounds = (int)mapping.team.rounds;
    params->peel_mask = peel_mask(shape, &mapping);

    /* Only blocks that are resident at the start can begin before the previous kernel ends. */
    int64_t prefetched_rows = ksi_ceil_div((int64_t)mapping.prefetch_mib << 20, shape->input_bytes);
    params->prefetching_blocks = (unsigned short)ksi_min(
        ksi_ceil_div(prefetched_rows, mapping.rows_per_block) * mapping.cluster,
        ksi_layernorm_resident_blocks(device, shape, &mapping));
    params->rows_ahead = mapping.look_ahead ? (unsigned)prefetched_rows : 0;
}

const ksi_kernel_spec ksi_layernorm_rows = {
    .name = "rows",
    .source = "layernorm/layernorm.cu",
    .entry = "layernorm",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(layernorm_mapping),
    .tile_parameter_count = 3,
    .why_illegal = why_illegal,
    .default_settings = default_settings,
    .suggest = suggest,
    .model = &ksi_layernorm_model,
    .build = build,
    .launch = launch,
};
