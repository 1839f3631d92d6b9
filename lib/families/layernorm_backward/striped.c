/* The striped kernel: its parameters, and how it is built and launched. */
#include "families/layernorm_backward/striped.h"
#include "base/numbers.h"

enum { MOST_VECTORS = 4, NARROWEST_STRIPE = 2, WIDEST_STRIPE = 8 };

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(striped_settings, vectors), KSI_INTEGERS(1, 2, 3, MOST_VECTORS), .default_value = 2},
    {KSI_FIELD(striped_settings, rows_per_block), NORM_ROWS_PER_BLOCK, .default_value = 1},
    {KSI_FIELD(striped_settings, stripe), KSI_INTEGERS(NARROWEST_STRIPE, 4, WIDEST_STRIPE),
     .default_value = NARROWEST_STRIPE},
    {KSI_FIELD(striped_settings, overlap), KSI_BOOLEANS, .default_value = false},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, "vectors", 0},         {KS_BOTTLENECK_BANDWIDTH, "stripe", 1},
    {KS_BOTTLENECK_LATENCY, "rows_per_block", 1},  {KS_BOTTLENECK_IDLE_SMS, "stripe", -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "overlap", 1}, {0},
};

static const char *why_illegal(const ks_device_info *device, const void *problem,
                               const void *chosen)
{
    const backward_shape *shape = problem;
    const striped_settings *settings = chosen;
    const striped_plan plan = ksi_striped_plan(device, shape, settings);
    if (device->capability < 80)
        return "the built-in kernels need a GPU of compute capability 8.0 or later";
    if (plan.team.rounds > 1 && settings->vectors < MOST_VECTORS)
        return "the row is too wide for so few vectors per thread";
    if (ksi_norm_has_idle_vectors(shape->vectors, plan.team.threads, settings->vectors))
        return "the row is too narrow for so many vectors per thread";
    if (settings->stripe > NARROWEST_STRIPE &&
        (shape->sums == 0 || settings->stripe > shape->vectors))
        return "there are no columns to sum for so wide a stripe";
    if (plan.row_blocks + plan.stripes > INT32_MAX)
        return "the grid would have more than 2^31 - 1 blocks";
    if (settings->overlap && device->capability < OVERLAP_CAPABILITY)
        return "overlap needs compute capability 9.0";
    return ksi_norm_why_not_block(plan.team, settings->rows_per_block);
}

static void default_settings(const ks_device_info *device, const void *problem, void *chosen)
{
    const backward_shape *shape = problem;
    striped_settings *settings = chosen;
    int64_t fewest = ksi_min(ksi_ceil_div(shape->vectors, NORM_MAX_THREADS), MOST_VECTORS);
    settings->vectors = (int)ksi_max(fewest, shape->vectors > WARP ? 2 : 1);
    int threads = ksi_norm_team(shape->vectors, settings->vectors, 1).threads;
    settings->rows_per_block = ksi_power_of_two_from(2 * MIN_BLOCK / threads);
    settings->overlap = device->capability >= OVERLAP_CAPABILITY;
}

/* Also without overlap, since stripes that start early crowd into the SMs that are free first. */
static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)device, (void)shape;
    striped_settings s = {0};
    for (s.vectors = 1; s.vectors <= MOST_VECTORS; s.vectors++)
        for (s.rows_per_block = 1; s.rows_per_block <= MOST_ROWS_PER_BLOCK; s.rows_per_block *= 2)
            for (s.stripe = NARROWEST_STRIPE; s.stripe <= WIDEST_STRIPE; s.stripe *= 2) {
                s.overlap = true;
                ksi_shortlist_consider(list, &s);
                s.overlap = false;
                ksi_shortlist_consider(list, &s);
            }
}

static void build(const ks_device_info *device, const void *shape, const void *chosen,
                  ksi_build *build)
{
    const striped_settings *settings = chosen;
    const striped_plan plan = ksi_striped_plan(device, shape, settings);
    ksi_backward_define_problem(build, shape);
    ksi_build_define(build, "STRIPE", settings->stripe);
    ksi_norm_define_team(build, plan.team, settings->vectors, 1, plan.registers);
}

static void launch(const ks_device_info *device, const void *shape, const void *chosen,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    (void)workspace;
    const striped_settings *settings = chosen;
    const striped_plan plan = ksi_striped_plan(device, shape, settings);
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)(plan.stripes + plan.row_blocks), 1, 1},
        .block = {(uint32_t)plan.team.threads, (uint32_t)settings->rows_per_block, 1},
        .dependent = settings->overlap,
    };
    layernorm_backward_params params = *(const layernorm_backward_params *)operands;
    params.rounds = (int)plan.team.rounds;
    params.stripes = (unsigned)plan.stripes;
    memcpy(launch->params, &params, sizeof params);
}

const ksi_kernel_spec ksi_backward_striped = {
    .name = "striped",
    .source = "layernorm_backward/striped.cu",
    .entry = "layernorm_backward",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(striped_settings),
    .tile_parameter_count = 2,
    .why_illegal = why_illegal,
    .default_settings = default_settings,
    .suggest = suggest,
    .model = &ksi_striped_model,
    .build = build,
    .launch = launch,
};
