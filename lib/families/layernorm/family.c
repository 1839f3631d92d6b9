/* The LayerNorm family: its parameters, and how a configuration is compiled, launched and checked.
 */
#include <pthread.h>

#include "base/embedded.h"
#include "base/numbers.h"
#include "families/layernorm/layernorm.h"
#include "model/config.h"

#define KERNEL "layernorm/layernorm.cu"
#define VALUES(array) array, KSI_COUNT(array)

static const ksi_size sizes[] = {
    [SIZE_ROWS] = {.name = "rows", .fallback = KSI_REQUIRED},
    [SIZE_COLS] = {.name = "cols", .fallback = KSI_REQUIRED},
};

static const char *const dtypes[] = {"f16", "bf16", "f32"};
static const char *const norms[] = {"layer", "rms"};
static const char *const affines[] = {"both", "scale", "bias", "none"};
static const char *const residuals[] = {"none", "add", "sum"};
static const char *const answers[] = {"no", "yes"};

static const ksi_trait traits[] = {
    [TRAIT_DTYPE] = {"dtype", VALUES(dtypes), .distance = 0.5},
    [TRAIT_NORM] = {"norm", VALUES(norms), .quiet = true, .distance = 0.25},
    [TRAIT_AFFINE] = {"affine", VALUES(affines), .quiet = true, .distance = 0.25},
    [TRAIT_RESIDUAL] = {"residual", VALUES(residuals), .quiet = true, .distance = 1},
    [TRAIT_UNALIGNED] = {"unaligned", VALUES(answers), .quiet = true, .distance = 1},
    [TRAIT_INVARIANT] = {"batch_invariant", VALUES(answers), .quiet = true, .distance = 0.1},
};

enum {
    VECTORS,
    CLUSTER,
    ROWS_PER_BLOCK,
    PRELOAD,
    OVERLAP,
    PREFETCH_MIB,
    LOOK_AHEAD,
    PARAMETER_COUNT
};

static const ks_value vectors[] = {KSI_INTEGER(1),  KSI_INTEGER(2), KSI_INTEGER(3),
                                   KSI_INTEGER(4),  KSI_INTEGER(6), KSI_INTEGER(8),
                                   KSI_INTEGER(12), KSI_INTEGER(16)};
static const ks_value clusters[] = {KSI_INTEGER(1), KSI_INTEGER(2), KSI_INTEGER(4), KSI_INTEGER(8)};
static const ks_value row_counts[] = {KSI_INTEGER(1),  KSI_INTEGER(2),  KSI_INTEGER(4),
                                      KSI_INTEGER(8),  KSI_INTEGER(16), KSI_INTEGER(32),
                                      KSI_INTEGER(64), KSI_INTEGER(128)};
static const ks_value prefetches[] = {KSI_INTEGER(0), KSI_INTEGER(NEAR_PREFETCH_MIB),
                                      KSI_INTEGER(FAR_PREFETCH_MIB)};
static const ks_value booleans[] = {KSI_BOOLEAN(false), KSI_BOOLEAN(true)};

static const ks_parameter parameters[] = {
    [VECTORS] = {"vectors", VALUES(vectors)},
    [CLUSTER] = {"cluster", VALUES(clusters)},
    [ROWS_PER_BLOCK] = {"rows_per_block", VALUES(row_counts)},
    [PRELOAD] = {"preload", VALUES(booleans)},
    [OVERLAP] = {"overlap", VALUES(booleans)},
    [PREFETCH_MIB] = {"prefetch_mib", VALUES(prefetches)},
    [LOOK_AHEAD] = {"look_ahead", VALUES(booleans)},
};

static const ksi_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, VECTORS, 1},          {KS_BOTTLENECK_BANDWIDTH, PREFETCH_MIB, 0},
    {KS_BOTTLENECK_BANDWIDTH, VECTORS, 0},        {KS_BOTTLENECK_LATENCY, VECTORS, 1},
    {KS_BOTTLENECK_LATENCY, PRELOAD, 1},          {KS_BOTTLENECK_OCCUPANCY, PRELOAD, -1},
    {KS_BOTTLENECK_OCCUPANCY, ROWS_PER_BLOCK, 0}, {KS_BOTTLENECK_IDLE_SMS, ROWS_PER_BLOCK, -1},
    {KS_BOTTLENECK_IDLE_SMS, CLUSTER, 1},         {KS_BOTTLENECK_LAUNCH_OVERHEAD, OVERLAP, 1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, VECTORS, -1}, {KS_BOTTLENECK_LAUNCH_OVERHEAD, PRELOAD, 1},
};

static layernorm_mapping mapping_of(const layernorm_shape *shape, const ks_config *config)
{
    layernorm_mapping mapping = {
        .vectors = ksi_config_int(config, VECTORS),
        .cluster = ksi_config_int(config, CLUSTER),
        .rows_per_block = ksi_config_int(config, ROWS_PER_BLOCK),
        .preload = ksi_config_int(config, PRELOAD),
        .overlap = ksi_config_int(config, OVERLAP),
        .prefetch_mib = ksi_config_int(config, PREFETCH_MIB),
        .look_ahead = ksi_config_int(config, LOOK_AHEAD),
    };
    ksi_layernorm_fit(shape, &mapping);
    return mapping;
}

static void default_config(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_mapping mapping = ksi_layernorm_default(&device->info, &shape);
    ksi_config_set_int(config, VECTORS, mapping.vectors);
    ksi_config_set_int(config, CLUSTER, mapping.cluster);
    ksi_config_set_int(config, ROWS_PER_BLOCK, mapping.rows_per_block);
    ksi_config_set_int(config, PRELOAD, mapping.preload);
    ksi_config_set_int(config, OVERLAP, mapping.overlap);
    ksi_config_set_int(config, PREFETCH_MIB, mapping.prefetch_mib);
    ksi_config_set_int(config, LOOK_AHEAD, mapping.look_ahead);
}

static const char *why_illegal(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_mapping mapping = mapping_of(&shape, config);
    return ksi_layernorm_why_illegal(&device->info, &shape, &mapping);
}

/* Few blocks are legal, and any that is, is so with the first values of the later parameters. */
static ks_status enumerate(const ks_device *device, const ks_problem *problem, ksi_visit_fn *visit,
                           void *user)
{
    ks_config config = {.family = problem->family};
    do {
        if (why_illegal(device, problem, &config))
            continue;
        do {
            if (!why_illegal(device, problem, &config))
                KSI_TRY(visit(user, &config));
        } while (ksi_config_advance(&config, PRELOAD, PARAMETER_COUNT));
    } while (ksi_config_advance(&config, VECTORS, PRELOAD));
    return KS_OK;
}

/* Every legal block, with the schedule that is nearly always best. */
static void suggest(const ks_device *device, const ks_problem *problem, ksi_suggestion_fn *take,
                    void *user)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    ks_config config = {.family = problem->family};
    default_config(device, problem, &config);
    memset(config.index, 0, OVERLAP * sizeof *config.index);
    do {
        layernorm_mapping mapping = mapping_of(&shape, &config);
        if (!ksi_layernorm_why_illegal(&device->info, &shape, &mapping))
            take(user, &config);
    } while (ksi_config_advance(&config, VECTORS, OVERLAP));
}

static double estimate_us(const ks_device *device, const ks_problem *problem,
                          const ks_config *config)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_mapping mapping = mapping_of(&shape, config);
    return ksi_layernorm_estimate_us(&device->info, &shape, &mapping);
}

static void begin_build(const layernorm_shape *shape, const char *file, const char *entry,
                        ksi_build *build)
{
    ksi_builtin_source(file, entry, build);
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "RMS", shape->rms);
}

static ks_status build_kernel(const ks_device *device, const ks_problem *problem,
                              const ks_config *config, ksi_build *build)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_mapping mapping = mapping_of(&shape, config);
    int team = mapping.threads > WARP ? TEAM_WARPS : TEAM_LANES;
    begin_build(&shape, KERNEL, "layernorm", build);
    ksi_build_define(build, "HAS_SCALE", shape.has_scale);
    ksi_build_define(build, "HAS_BIAS", shape.has_bias);
    ksi_build_define(build, "HAS_RESIDUAL", shape.has_residual);
    ksi_build_define(build, "ALIGNED", shape.aligned);
    ksi_build_define(build, "VECTORS", mapping.vectors);
    ksi_build_define(build, "TEAM", mapping.cluster > 1 ? TEAM_CLUSTER : team);
    ksi_build_define(build, "LANES", ksi_min(mapping.threads, WARP));
    ksi_build_define(build, "STREAMED", mapping.rounds > 1);
    ksi_build_define(build, "PRELOAD", mapping.preload);
    ksi_text_printf(&build->options, "--maxrregcount=%d\n",
                    ksi_layernorm_registers(&device->info, &shape, &mapping));
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

static layernorm_params params_of(const ks_layernorm_args *args)
{
    return (layernorm_params){
        .x = args->x,
        .residual = args->residual,
        .scale = args->scale,
        .bias = args->bias,
        .y = args->y,
        .sum = args->sum,
        .mean = args->mean,
        .rstd = args->rstd,
        .x_stride = args->x_stride,
        .residual_stride = args->residual_stride,
        .y_stride = args->y_stride,
        .sum_stride = args->sum_stride,
        .rows = (unsigned)args->rows,
        .cols = (unsigned)args->cols,
        .epsilon = args->epsilon,
        .inverse_cols = 1.0F / (float)ksi_max(args->cols, 1),
    };
}

/* Peels to a cache line if the team has a thread for each element of so wide a fringe. Not at all
 * for batch invariance, or the order of a row's sums would follow its address. */
static unsigned peel_mask(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    enum { LINE_BYTES = 128 };
    int spare_bytes = (mapping->threads - shape->width) * LAYERNORM_VECTOR_BYTES / shape->width;
    int boundary = LINE_BYTES;
    while (boundary > spare_bytes && boundary > LAYERNORM_VECTOR_BYTES)
        boundary /= 2;
    return shape->batch_invariant ? 0 : (unsigned)boundary - 1;
}

static void describe_launch(const layernorm_params *params, ksi_step step, ksi_launch *launch)
{
    memcpy(launch->params, params, sizeof *params);
    launch->arguments = NULL;
    launch->map_count = 0;
    launch->step_count = 1;
    launch->steps[0] = step;
}

static ks_status launch_kernel(const ks_device *device, const ks_problem *problem,
                               const ks_config *config, const void *operands, ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_mapping mapping = mapping_of(&shape, config);
    ksi_step step = {
        .grid = {(uint32_t)ksi_layernorm_blocks(&shape, &mapping), 1, 1},
        .block = {(uint32_t)mapping.threads, (uint32_t)mapping.rows_per_block, 1},
        .cluster = (uint32_t)mapping.cluster,
        .dependent = mapping.overlap,
    };
    layernorm_params params = params_of(operands);
    params.peel_mask = peel_mask(&shape, &mapping);

    /* Only blocks that are resident at the start can begin before the previous kernel ends. */
    int64_t prefetched_rows = ksi_ceil_div((int64_t)mapping.prefetch_mib << 20, shape.input_bytes);
    params.prefetching_blocks =
        (unsigned)ksi_min(ksi_ceil_div(prefetched_rows, mapping.rows_per_block) * mapping.cluster,
                          ksi_layernorm_resident_blocks(&device->info, &shape, &mapping));
    params.rows_ahead = mapping.look_ahead ? (unsigned)prefetched_rows : 0;
    describe_launch(&params, step, launch);
    return KS_OK;
}

enum { BUFFER_X, BUFFER_Y, BUFFER_SCALE, BUFFER_BIAS, BUFFER_RESIDUAL, BUFFER_SUM, BUFFER_COUNT };

static ks_status describe_test(const ks_problem *problem, ksi_test *test)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    int64_t all = shape.rows * shape.cols;
    const struct {
        const char *name;
        ksi_buffer_role role;
        int64_t count;
        double mean, deviation;
    } buffers[BUFFER_COUNT] = {
        [BUFFER_X] = {"x", KSI_BUFFER_INPUT, all, 0.5, 2},
        [BUFFER_Y] = {"y", KSI_BUFFER_OUTPUT, all, 0, 0},
        [BUFFER_SCALE] = {"scale", KSI_BUFFER_INPUT, shape.has_scale ? shape.cols : 0, 1, 0.25},
        [BUFFER_BIAS] = {"bias", KSI_BUFFER_INPUT, shape.has_bias ? shape.cols : 0, 0, 0.5},
        [BUFFER_RESIDUAL] = {"residual", KSI_BUFFER_INPUT, shape.has_residual ? all : 0, 0, 1},
        [BUFFER_SUM] = {"sum", KSI_BUFFER_OUTPUT, shape.has_sum ? all : 0, 0, 0},
    };

    /* One unit in the last place, and room for the mean's rounding where a row barely varies. */
    double relative = shape.dtype == KS_BF16 ? 0x1p-7 : shape.dtype == KS_F16 ? 0x1p-10 : 1e-5;
    double absolute = shape.cols < 8 ? 1e-3 : 2e-5;
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        test->buffers[i] = (ksi_buffer){
            .name = buffers[i].name,
            .role = buffers[i].role,
            .dtype = shape.dtype,
            .count = buffers[i].count,
            .offset = problem->trait[TRAIT_UNALIGNED] && i == BUFFER_X,
            .mean = buffers[i].mean,
            .deviation = buffers[i].deviation,
            .absolute = absolute,
            .relative = relative,
        };
    test->buffer_count = BUFFER_COUNT;
    test->reference = KSI_REFERENCE_KERNEL;
    return KS_OK;
}

static ks_layernorm_args test_arguments(const layernorm_shape *shape, void *const *buffers)
{
    return (ks_layernorm_args){
        KS_LAYERNORM_ARGS_INIT,       .rows = shape->rows,
        .cols = shape->cols,          .x = buffers[BUFFER_X],
        .y = buffers[BUFFER_Y],       .scale = buffers[BUFFER_SCALE],
        .bias = buffers[BUFFER_BIAS], .residual = buffers[BUFFER_RESIDUAL],
        .sum = buffers[BUFFER_SUM],   .x_stride = shape->cols,
        .y_stride = shape->cols,      .residual_stride = shape->cols,
        .sum_stride = shape->cols,    .batch_invariant = shape->batch_invariant,
    };
}

static ks_status launch_test(const ks_device *device, const ks_problem *problem,
                             const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    ks_layernorm_args args = test_arguments(&shape, buffers);
    return launch_kernel(device, problem, config, &args, launch);
}

static ks_status describe_reference(const ks_problem *problem, void *const *buffers,
                                    ksi_build *build, ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    ks_layernorm_args args = test_arguments(&shape, buffers);
    layernorm_params params = params_of(&args);
    describe_launch(&params, (ksi_step){.grid = {params.rows, 1, 1}, .block = {WARP, 1, 1}},
                    launch);
    begin_build(&shape, "layernorm/reference.cu", "layernorm_reference", build);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

static const ksi_family_ops ops = {
    .settle_problem = ksi_layernorm_settle_problem,
    .enumerate = enumerate,
    .suggest = suggest,
    .default_config = default_config,
    .why_illegal = why_illegal,
    .estimate_us = estimate_us,
    .build = build_kernel,
    .launch = launch_kernel,
    .test = describe_test,
    .test_launch = launch_test,
    .reference = describe_reference,
};

static ks_family family = {
    .ops = &ops,
    .name = "layernorm",
    .parameters = parameters,
    .parameter_count = KSI_COUNT(parameters),
    .sizes = sizes,
    .size_count = KSI_COUNT(sizes),
    .traits = traits,
    .trait_count = KSI_COUNT(traits),
    .hints = hints,
    .hint_count = KSI_COUNT(hints),
};

static void read_source_hash(void)
{
    family.source_hash = ksi_embedded(KERNEL)->hash;
}

const ks_family *ksi_layernorm_family(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_source_hash);
    return &family;
}
