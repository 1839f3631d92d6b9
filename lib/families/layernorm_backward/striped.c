/* The striped kernel: its parameters, its cost model, and how it is built and launched. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm_backward/backward.h"

enum { MOST_VECTORS = 4, NARROWEST_STRIPE = 2, WIDEST_STRIPE = 8 };

typedef struct striped_settings {
    int vectors, rows_per_block, stripe;
    bool overlap;
} striped_settings;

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

/* What follows from the settings for one problem. */
typedef struct striped_plan {
    norm_team team;
    int block_threads, registers;
    int64_t row_blocks, stripes;
} striped_plan;

/* The fewest with which it does not spill. A stripe's block has a batch of rows in flight. */
static int registers_for(const ks_device_info *device, const backward_shape *shape, int vectors,
                         int64_t rounds)
{
    if (!shape->aligned || rounds > 1 || device->capability >= SPILLING_CAPABILITY)
        return MOST_REGISTERS;
    int each = (vectors > BACKWARD_KEPT_VECTORS ? 8 : 12) + 4 * shape->has_dresidual +
               (shape->weight_dtype == shape->dtype ? 0 : 4);
    int for_rows = 32 + vectors * each, for_stripes = shape->sums > 0 ? 64 : 0;
    return (int)ksi_min(ksi_round_up(ksi_max(for_rows, for_stripes), 8), MOST_REGISTERS);
}

static striped_plan plan_of(const ks_device_info *device, const backward_shape *shape,
                            const striped_settings *settings)
{
    striped_plan plan = {.team = ksi_norm_team(shape->vectors, settings->vectors, 1)};
    plan.block_threads = plan.team.threads * settings->rows_per_block;
    plan.registers = registers_for(device, shape, settings->vectors, plan.team.rounds);
    plan.row_blocks = shape->wants_dx ? ksi_ceil_div(shape->rows, settings->rows_per_block) : 0;
    plan.stripes = shape->sums > 0 ? ksi_ceil_div(shape->vectors, settings->stripe) : 0;
    return plan;
}

static const char *why_illegal(const ks_device_info *device, const void *problem,
                               const void *chosen)
{
    const backward_shape *shape = problem;
    const striped_settings *settings = chosen;
    const striped_plan plan = plan_of(device, shape, settings);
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

static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)shape;
    striped_settings s = {.overlap = device->capability >= OVERLAP_CAPABILITY};
    for (s.vectors = 1; s.vectors <= MOST_VECTORS; s.vectors++)
        for (s.rows_per_block = 1; s.rows_per_block <= MOST_ROWS_PER_BLOCK; s.rows_per_block *= 2)
            for (s.stripe = NARROWEST_STRIPE; s.stripe <= WIDEST_STRIPE; s.stripe *= 2)
                ksi_shortlist_consider(list, &s);
}

static struct {
    /* Microseconds. */
    double launch, without_overlap;

    /* Memory's time at its nominal rate is scaled by the first. The others are the shares of dy and
     * x that come from memory again: for the stripes, for narrow ones, and for a streamed row. */
    double memory, reread, reread_narrow, reread_streamed;

    /* Cycles: that a wave of row blocks waits, and that a scheduler spends on a warp of them. */
    double wait_row, wait_vector, wait_exchange, issue_row, issue_vector, issue_unaligned;

    /* Cycles of a stripe's block: once, for each batch of rows, and for each piece of a row. */
    double stripe_end, stripe_batch, stripe_unaligned, stripe_row, stripe_vector;

    /* With overlap, stripes crowd into the SMs that the previous kernel leaves first. This is the
     * share of an SM's spare room that they take. */
    double crowding;

    /* The share of the stripes' time that nothing hides. */
    double exposed;
} fit = {
#include "families/layernorm_backward/striped_fitted.inc"
};

static double memory_us(const ks_device_info *device, const backward_shape *shape,
                        const striped_settings *settings, const striped_plan *plan)
{
    double array_bytes = ksi_backward_array_bytes(shape);
    double beyond_l2 = fmax(1 - (double)device->l2_bytes / (8 * array_bytes), 0);
    double again = fit.reread_streamed * (plan->team.rounds > 1);
    if (plan->stripes > 0)
        again += fit.reread * beyond_l2 * shape->wants_dx + fit.reread_narrow / settings->stripe;
    double arrays = shape->inputs + shape->wants_dx + 2 * again;
    return 1e6 * fit.memory * arrays * array_bytes / device->memory_bytes_per_second;
}

/* Memory, the rows' instructions and latency, and the stripes each hide the others only in part, so
 * they add as squares. */
static double estimate_us(const ks_device_info *device, const void *problem, const void *chosen)
{
    const backward_shape *shape = problem;
    const striped_settings *settings = chosen;
    const striped_plan plan = plan_of(device, shape, settings);
    double room = ksi_norm_blocks_that_fit(device, plan.block_threads, plan.registers);
    double vectors = (double)plan.team.rounds * settings->vectors, unaligned = !shape->aligned;

    double per_sm = ceil((double)(plan.row_blocks + plan.stripes) / device->sm_count);
    double waves = shape->wants_dx * fmax(per_sm / room, 1);
    double wait = waves * (fit.wait_row + fit.wait_vector * vectors +
                           fit.wait_exchange * (plan.team.threads > WARP));
    double issue = shape->wants_dx * ceil(per_sm * plan.block_threads / WARP / SCHEDULERS) *
                   (fit.issue_row + vectors * (fit.issue_vector + fit.issue_unaligned * unaligned));

    double stripes_per_sm = ceil((double)plan.stripes / device->sm_count),
           rows = (double)shape->rows;
    double batches = ceil(rows * settings->stripe / plan.block_threads / BACKWARD_STRIPE_BATCH);
    double crowd = stripes_per_sm + fit.crowding * settings->overlap *
                                        fmax(fmin(room, (double)plan.stripes) - stripes_per_sm, 0);
    double stripes =
        ceil(stripes_per_sm / room) *
            (fit.stripe_end + batches * (fit.stripe_batch + fit.stripe_unaligned * unaligned)) +
        crowd * rows * (fit.stripe_row + fit.stripe_vector * settings->stripe);

    double memory = memory_us(device, shape, settings, &plan) * device->clock_mhz;
    double cycles = fit.exposed * stripes +
                    sqrt(memory * memory + wait * wait + issue * issue + stripes * stripes);
    return fit.launch + fit.without_overlap * !settings->overlap + cycles / device->clock_mhz;
}

static const ksi_cost_model model = {estimate_us, &fit, sizeof fit,
                                     .constants_file =
                                         "families/layernorm_backward/striped_fitted.inc"};

static void build(const ks_device_info *device, const void *shape, const void *chosen,
                  ksi_build *build)
{
    const striped_settings *settings = chosen;
    const striped_plan plan = plan_of(device, shape, settings);
    ksi_backward_define_problem(build, shape);
    ksi_build_define(build, "STRIPE", settings->stripe);
    ksi_norm_define_team(build, plan.team, settings->vectors, 1, plan.registers);
}

static void launch(const ks_device_info *device, const void *shape, const void *chosen,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    (void)workspace;
    const striped_settings *settings = chosen;
    const striped_plan plan = plan_of(device, shape, settings);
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
    .model = &model,
    .build = build,
    .launch = launch,
};
