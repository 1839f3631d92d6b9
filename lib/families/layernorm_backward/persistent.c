/* The persistent kernel: its parameters, and how it is built and launched. */
#include "families/layernorm_backward/persistent.h"
#include "base/numbers.h"

enum {
    MOST_VECTORS = 4, /* whose two sums for each column take 64 registers */
    FEWEST_STAGES = 2,
    MOST_STAGES = 4,
    STATIC_SHARED_BYTES = 768,    /* for the teams' exchanges */
    RESERVED_SHARED_BYTES = 1024, /* by the driver, for each block */
};

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(persistent_settings, vectors), KSI_INTEGERS(1, 2, 3, MOST_VECTORS),
     .default_value = 2},
    {KSI_FIELD(persistent_settings, rows_per_block), NORM_ROWS_PER_BLOCK, .default_value = 1},
    {KSI_FIELD(persistent_settings, stages), KSI_INTEGERS(FEWEST_STAGES, 3, MOST_STAGES),
     .default_value = FEWEST_STAGES},
    {KSI_FIELD(persistent_settings, blocks_per_sm), KSI_INTEGERS(1, 2), .default_value = 1},
    {KSI_FIELD(persistent_settings, overlap), KSI_BOOLEANS, .default_value = false},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_COMPUTE, "vectors", 0},
    {KS_BOTTLENECK_BANDWIDTH, "stages", 0},
    {KS_BOTTLENECK_LATENCY, "stages", 1},
    {KS_BOTTLENECK_OCCUPANCY, "blocks_per_sm", 1},
    {KS_BOTTLENECK_IDLE_SMS, "rows_per_block", -1},
    {KS_BOTTLENECK_LAUNCH_OVERHEAD, "overlap", 1},
    {0},
};

static const char *why_not_problem(const ks_device_info *device, const void *problem)
{
    const backward_shape *shape = problem;
    if (device->capability < 80)
        return "the built-in kernels need a GPU of compute capability 8.0 or later";
    if (shape->sums == 0)
        return "the persistent kernel is for problems with dweight or dbias";
    if (shape->vectors > (int64_t)MOST_VECTORS * NORM_MAX_THREADS)
        return "the persistent kernel holds rows of up to 32 KiB";
    return NULL;
}

static const char *why_illegal(const ks_device_info *device, const void *problem,
                               const void *chosen)
{
    const backward_shape *shape = problem;
    const persistent_settings *settings = chosen;
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    if (plan.team.rounds > 1)
        return "the row is too wide for so few vectors per thread";
    if (ksi_norm_has_idle_vectors(shape->vectors, plan.team.threads, settings->vectors))
        return "the row is too narrow for so many vectors per thread";
    const char *reason = ksi_norm_why_not_block(plan.team, settings->rows_per_block);
    if (reason)
        return reason;
    int64_t shared_bytes = plan.shared_bytes + STATIC_SHARED_BYTES;
    if (shared_bytes > device->shared_bytes_per_block)
        return "so many stages do not fit in shared memory";
    if (settings->blocks_per_sm >
            ksi_norm_blocks_that_fit(device, plan.block_threads, plan.registers) ||
        settings->blocks_per_sm * (shared_bytes + RESERVED_SHARED_BYTES) >
            device->shared_bytes_per_sm)
        return "an SM does not hold so many blocks";
    if (settings->blocks_per_sm > 1 && plan.blocks <= device->sm_count)
        return "one block for each SM covers the rows as well";
    if (settings->overlap && device->capability < OVERLAP_CAPABILITY)
        return "overlap needs compute capability 9.0";
    return NULL;
}

static void default_settings(const ks_device_info *device, const void *problem, void *chosen)
{
    const backward_shape *shape = problem;
    persistent_settings *settings = chosen;
    int64_t fewest = ksi_ceil_div(shape->vectors, NORM_MAX_THREADS);
    settings->vectors = (int)ksi_max(fewest, shape->vectors > WARP ? 2 : 1);
    int threads = ksi_norm_team(shape->vectors, settings->vectors, 1).threads;
    settings->rows_per_block =
        (int)ksi_min(NORM_MAX_THREADS / ksi_power_of_two_from(threads), MOST_ROWS_PER_BLOCK);
    settings->overlap = device->capability >= OVERLAP_CAPABILITY;
}

static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)shape;
    persistent_settings s = {.overlap = device->capability >= OVERLAP_CAPABILITY};
    for (s.vectors = 1; s.vectors <= MOST_VECTORS; s.vectors++)
        for (s.rows_per_block = 1; s.rows_per_block <= MOST_ROWS_PER_BLOCK; s.rows_per_block *= 2)
            for (s.stages = FEWEST_STAGES; s.stages <= MOST_STAGES; s.stages++)
                for (s.blocks_per_sm = 1; s.blocks_per_sm <= 2; s.blocks_per_sm++)
                    ksi_shortlist_consider(list, &s);
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    return (size_t)(plan.blocks * plan.partial_bytes);
}

enum { MAIN_ENTRY, FINISH_ENTRY };

static void build(const ks_device_info *device, const void *shape, const void *chosen,
                  ksi_build *build)
{
    const persistent_settings *settings = chosen;
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    build->entries[FINISH_ENTRY] = "layernorm_backward_finish";
    ksi_backward_define_problem(build, shape);
    ksi_build_define(build, "STAGES", settings->stages);
    ksi_norm_define_team(build, plan.team, settings->vectors, 1, plan.registers);
}

/* Blocks that start while another kernel drains would crowd into the SMs that it leaves first. So
 * each asks for enough shared memory that an SM holds no more than its share of them. */
static int64_t claimed_shared_bytes(const ks_device_info *device,
                                    const persistent_settings *settings,
                                    const persistent_plan *plan)
{
    int64_t excluding = device->shared_bytes_per_sm / (settings->blocks_per_sm + 1);
    return ksi_max(plan->shared_bytes, settings->overlap ? excluding : 0);
}

static void launch(const ks_device_info *device, const void *shape, const void *chosen,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    const persistent_settings *settings = chosen;
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    int64_t partial_cols = plan.partial_bytes / (int64_t)sizeof(float);
    launch->steps[launch->step_count++] = (ksi_step){
        .entry = MAIN_ENTRY,
        .grid = {(uint32_t)plan.blocks, 1, 1},
        .block = {(uint32_t)plan.team.threads, (uint32_t)settings->rows_per_block, 1},
        .shared_bytes = (uint32_t)claimed_shared_bytes(device, settings, &plan),
        .dependent = settings->overlap,
    };
    launch->steps[launch->step_count++] = (ksi_step){
        .entry = FINISH_ENTRY,
        .grid = {(uint32_t)ksi_ceil_div(partial_cols, BACKWARD_FINISH_COLS), 1, 1},
        .block = {BACKWARD_FINISH_THREADS, 1, 1},
        .dependent = device->capability >= OVERLAP_CAPABILITY,
    };
    layernorm_backward_params params = *(const layernorm_backward_params *)operands;
    params.partial_rows = (unsigned)plan.blocks;
    params.partials = workspace;
    memcpy(launch->params, &params, sizeof params);
}

const ksi_kernel_spec ksi_backward_persistent = {
    .name = "persistent",
    .source = "layernorm_backward/persistent.cu",
    .entry = "layernorm_backward",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(persistent_settings),
    .tile_parameter_count = 2,
    .why_not_problem = why_not_problem,
    .why_illegal = why_illegal,
    .default_settings = default_settings,
    .suggest = suggest,
    .model = &ksi_persistent_model,
    .workspace_bytes = workspace_bytes,
    .build = build,
    .launch = launch,
};
