/* The striped kernel's cost model: a formula, and the features for its network. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm_backward/striped.h"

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
    const striped_plan plan = ksi_striped_plan(device, shape, settings);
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

static ksi_network network = {
#include "families/layernorm_backward/striped_network.inc"
};

static void describe(const ks_device_info *device, const void *problem, const void *chosen,
                     double estimate_us, float *features)
{
    const backward_shape *shape = problem;
    const striped_settings *settings = chosen;
    const striped_plan plan = ksi_striped_plan(device, shape, settings);
    float room = (float)ksi_norm_blocks_that_fit(device, plan.block_threads, plan.registers);
    float per_sm = (float)(plan.row_blocks + plan.stripes) / (float)device->sm_count;
    float stripes_per_sm = (float)plan.stripes / (float)device->sm_count;
    float batches = (float)(shape->rows * settings->stripe) /
                    (float)(plan.block_threads * BACKWARD_STRIPE_BATCH);
    const float described[] = {
        /* The settings, and the teams that they make. */
        (float)settings->vectors,
        (float)(settings->vectors > BACKWARD_KEPT_VECTORS),
        log2f((float)settings->stripe),
        settings->overlap,
        (float)(plan.team.threads > WARP),
        (float)(plan.team.rounds > 1),
        log2f((float)plan.team.threads),
        log2f((float)settings->rows_per_block),
        log2f((float)plan.block_threads),
        (float)shape->vectors / (float)(plan.team.rounds * plan.team.threads * settings->vectors),

        /* How the blocks fill an SM. */
        (float)plan.registers,
        log2f(room),
        room * (float)plan.block_threads,
        log2f(per_sm),
        (float)(per_sm > 1),
        fminf(ceilf(per_sm), 4),
        log2f(per_sm / room),
        (float)(per_sm > room),
        (float)(2 * per_sm > room),

        /* The stripes. */
        log2f(1 + (float)plan.stripes),
        fminf(stripes_per_sm, 2),
        fminf(ceilf(stripes_per_sm), 4),
        fminf(stripes_per_sm / room, 2),
        log2f(ceilf(batches)),
        fminf(batches, 2),
        log2f(ceilf(batches) / (float)estimate_us),
    };
    _Static_assert(BACKWARD_FEATURES + KSI_COUNT(described) <= KSI_FEATURES,
                   "the network has an input for each");
    ksi_backward_describe(device, shape, estimate_us, features);
    memcpy(features + BACKWARD_FEATURES, described, sizeof described);
}

static const ksi_correction correction = {describe, &network,
                                          "families/layernorm_backward/striped_network.inc"};

const ksi_cost_model ksi_striped_model = {
    estimate_us, &fit, sizeof fit, "families/layernorm_backward/striped_fitted.inc", &correction};
