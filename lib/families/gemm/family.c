/* The GEMM family: its parameters, and the way from a configuration to one of its kernels. */
#include "families/gemm/family.h"

#include <pthread.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "model/config.h"

/* Those before CLUSTER_M make the tile, and the rest the schedule. */
enum { KERNEL, TILE_M, TILE_N, SWAP, STAGES, CLUSTER_M, CLUSTER_N, SPLIT_K, BAND, PARAMETER_COUNT };

#define I KSI_INTEGER
static const ks_value kernel_names[] = {KSI_STRING("hopper"), KSI_STRING("portable")};
static const ks_value sides[] = {
    I(8),   I(16),  I(24),  I(32),  I(40),  I(48),  I(56),  I(64),  I(72),  I(80),  I(88),
    I(96),  I(104), I(112), I(120), I(128), I(136), I(144), I(152), I(160), I(168), I(176),
    I(184), I(192), I(200), I(208), I(216), I(224), I(232), I(240), I(248), I(256),
};
static const ks_value booleans[] = {KSI_BOOLEAN(false), KSI_BOOLEAN(true)};
static const ks_value depths[] = {I(2), I(3), I(4), I(5), I(6), I(8), I(10), I(12), I(16)};
static const ks_value cluster_sides[] = {I(1), I(2)};
static const ks_value splits[] = {I(1), I(2), I(3), I(4), I(6), I(8)};
static const ks_value bands[] = {I(4), I(8), I(16)};
#undef I

#define VALUES(array) array, KSI_COUNT(array)
static const ks_parameter parameters[PARAMETER_COUNT] = {
    [KERNEL] = {"kernel", VALUES(kernel_names)},
    [TILE_M] = {"tile_m", VALUES(sides)},
    [TILE_N] = {"tile_n", VALUES(sides)},
    [SWAP] = {"swap", VALUES(booleans)},
    [STAGES] = {"stages", VALUES(depths)},
    [CLUSTER_M] = {"cluster_m", VALUES(cluster_sides)},
    [CLUSTER_N] = {"cluster_n", VALUES(cluster_sides)},
    [SPLIT_K] = {"split_k", VALUES(splits)},
    [BAND] = {"band", VALUES(bands)},
};

static const ksi_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, TILE_M, 0},          {KS_BOTTLENECK_COMPUTE, TILE_N, 0},
    {KS_BOTTLENECK_BANDWIDTH, CLUSTER_M, 1},     {KS_BOTTLENECK_BANDWIDTH, CLUSTER_N, 1},
    {KS_BOTTLENECK_BANDWIDTH, BAND, 0},          {KS_BOTTLENECK_LATENCY, STAGES, 1},
    {KS_BOTTLENECK_LATENCY, SPLIT_K, 1},         {KS_BOTTLENECK_OCCUPANCY, STAGES, -1},
    {KS_BOTTLENECK_IDLE_SMS, SPLIT_K, 1},        {KS_BOTTLENECK_IDLE_SMS, TILE_M, -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, STAGES, -1},
};

/* As kernel_names: the faster first. */
static const gemm_kernel *const kernels[] = {&ksi_gemm_hopper, &ksi_gemm_portable};

static const gemm_kernel *kernel_of(const ks_config *config)
{
    return kernels[config->index[KERNEL]];
}

static gemm_tiling tiling_of(const ks_config *config)
{
    return (gemm_tiling){
        .tile_m = ksi_config_int(config, TILE_M),
        .tile_n = ksi_config_int(config, TILE_N),
        .stages = ksi_config_int(config, STAGES),
        .swap = ksi_config_int(config, SWAP),
        .cluster_m = ksi_config_int(config, CLUSTER_M),
        .cluster_n = ksi_config_int(config, CLUSTER_N),
        .split_k = ksi_config_int(config, SPLIT_K),
        .band = ksi_config_int(config, BAND),
    };
}

static void set_tiling(ks_config *config, size_t kernel, const gemm_tiling *tiling)
{
    config->index[KERNEL] = (uint16_t)kernel;
    ksi_config_set_int(config, TILE_M, tiling->tile_m);
    ksi_config_set_int(config, TILE_N, tiling->tile_n);
    ksi_config_set_int(config, SWAP, tiling->swap);
    ksi_config_set_int(config, STAGES, tiling->stages);
    ksi_config_set_int(config, CLUSTER_M, tiling->cluster_m);
    ksi_config_set_int(config, CLUSTER_N, tiling->cluster_n);
    ksi_config_set_int(config, SPLIT_K, tiling->split_k);
    ksi_config_set_int(config, BAND, tiling->band);
}

static const char *why_illegal(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    if (device->info.capability == 0)
        return KSI_UNKNOWN_GPU;
    gemm_shape shape = ksi_gemm_shape(problem);
    gemm_tiling tiling = tiling_of(config);
    return ksi_gemm_why_not(kernel_of(config), &device->info, &shape, &tiling);
}

/* Few tiles are legal, so only they get their schedules tried. */
static ks_status enumerate(const ks_device *device, const ks_problem *problem, ksi_visit_fn *visit,
                           void *user)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    ks_config config = {.family = problem->family};
    do {
        const gemm_kernel *kernel = kernel_of(&config);
        gemm_tiling tiling = tiling_of(&config);
        if (kernel->why_not_tile(&device->info, &shape, &tiling))
            continue;
        do {
            tiling = tiling_of(&config);
            if (!kernel->why_not_schedule(&device->info, &shape, &tiling))
                KSI_TRY(visit(user, &config));
        } while (ksi_config_advance(&config, CLUSTER_M, PARAMETER_COUNT));
    } while (ksi_config_advance(&config, KERNEL, CLUSTER_M));
    return KS_OK;
}

static void default_config(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    for (size_t i = 0; i < KSI_COUNT(kernels); i++) {
        gemm_tiling tiling = kernels[i]->default_tiling(&device->info, &shape);
        set_tiling(config, i, &tiling);
        if (!ksi_gemm_why_not(kernels[i], &device->info, &shape, &tiling))
            break;
    }
}

/* A slower kernel is asked only if the faster cannot run, or not without a workspace. */
static void suggest(const ks_device *device, const ks_problem *problem, ksi_suggestion_fn *take,
                    void *user)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    ks_config config = {.family = problem->family};
    for (size_t i = 0; i < KSI_COUNT(kernels); i++) {
        gemm_shortlist list = {kernels[i], &device->info, &shape, .count = 0};
        kernels[i]->suggest(&list);
        for (size_t j = 0; j < list.count; j++) {
            set_tiling(&config, i, &list.best[j]);
            take(user, &config);
        }
        if (list.count > 0 && ksi_gemm_most_workspace(&shape) == 0)
            break;
    }
}

static double estimate_us(const ks_device *device, const ks_problem *problem,
                          const ks_config *config)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    gemm_tiling tiling = tiling_of(config);
    return kernel_of(config)->estimate_us(&device->info, &shape, &tiling);
}

static size_t workspace_bytes(const ks_problem *problem, const ks_config *config)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    const gemm_kernel *kernel = kernel_of(config);
    return kernel->workspace_bytes ? kernel->workspace_bytes(&shape) : 0;
}

size_t ksi_gemm_most_workspace(const gemm_shape *shape)
{
    return ksi_gemm_hopper.workspace_bytes(shape);
}

void ksi_gemm_begin_build(const char *file, const char *entry, const gemm_shape *shape,
                          ksi_build *build)
{
    ksi_builtin_source(file, entry, build);
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "A_TRANSPOSED", shape->a_transposed);
    ksi_build_define(build, "B_TRANSPOSED", shape->b_transposed);
    ksi_build_define(build, "D_ALIGNED", shape->d_aligned);
    ksi_build_define(build, "HAS_C", shape->has_c);
    ksi_build_define(build, "HAS_BIAS", shape->has_bias);
    ksi_build_define(build, "ACTIVATION", shape->activation);
}

static ks_status describe_build(const ks_device *device, const ks_problem *problem,
                                const ks_config *config, ksi_build *build)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    gemm_tiling tiling = tiling_of(config);
    ksi_gemm_begin_build(kernel_of(config)->source, "gemm", &shape, build);
    kernel_of(config)->build(&device->info, &shape, &tiling, build);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

void ksi_gemm_launch(const ks_device *device, const gemm_shape *shape, const ks_config *config,
                     const gemm_operands *operands, void *workspace, ksi_launch *launch)
{
    gemm_tiling tiling = tiling_of(config);
    launch->arguments = NULL;
    launch->step_count = launch->map_count = 0;
    kernel_of(config)->launch(&device->info, shape, &tiling, operands, workspace, launch);
}

static ks_status describe_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, const void *settled_args,
                                 ksi_launch *launch)
{
    const ks_gemm_args *args = settled_args;
    const gemm_operands operands = {
        .a = args->a,
        .b = args->b,
        .c = args->c,
        .bias = args->bias,
        .d = args->d,
        .lda = args->lda,
        .ldb = args->ldb,
        .ldc = args->ldc,
        .ldd = args->ldd,
        .stride_a = args->stride_a,
        .stride_b = args->stride_b,
        .stride_c = args->stride_c,
        .stride_d = args->stride_d,
        .m = (int)args->m,
        .n = (int)args->n,
        .k = (int)args->k,
        .batch = (int)args->batch,
        .alpha = args->alpha,
        .beta = args->beta,
    };
    gemm_shape shape = ksi_gemm_shape(problem);
    ksi_gemm_launch(device, &shape, config, &operands, args->workspace, launch);
    return KS_OK;
}

static const ksi_family_ops ops = {
    .settle_problem = ksi_gemm_settle_problem,
    .enumerate = enumerate,
    .suggest = suggest,
    .default_config = default_config,
    .why_illegal = why_illegal,
    .estimate_us = estimate_us,
    .workspace_bytes = workspace_bytes,
    .build = describe_build,
    .launch = describe_launch,
    .test = ksi_gemm_test,
    .test_launch = ksi_gemm_test_launch,
    .reference = ksi_gemm_reference,
};

static ks_family family = {
    .ops = &ops,
    .name = "gemm",
    .parameters = parameters,
    .parameter_count = PARAMETER_COUNT,
    .sizes = ksi_gemm_sizes,
    .size_count = GEMM_SIZE_COUNT,
    .traits = ksi_gemm_traits,
    .trait_count = GEMM_TRAIT_COUNT,
    .hints = hints,
    .hint_count = KSI_COUNT(hints),
};

static void hash_sources(void)
{
    for (size_t i = 0; i < KSI_COUNT(kernels); i++)
        family.source_hash = ksi_mix(family.source_hash + ksi_embedded(kernels[i]->source)->hash);
}

const ks_family *ksi_gemm_family(void)
{
    static pthread_once_t hashed = PTHREAD_ONCE_INIT;
    pthread_once(&hashed, hash_sources);
    return &family;
}
