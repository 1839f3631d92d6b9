/* The persistent kernel's cost model: a formula, and the features for its network. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm_backward/persistent.h"

static struct {
    /* Microseconds: once, for each KiB of sums that an SM writes, and for each MiB of them that the
     * second step reads. */
    double launch, without_overlap, flushed_kib, finished_mib;

    /* Memory's time at its nominal rate is scaled by the first, and the others add fractions. */
    double memory, kib_in_flight;

    /* Cycles of a scheduler for each warp and row. */
    double issue_row, issue_vector, issue_recomputed, issue_unaligned;

    /* Cycles that a turn takes at least. */
    double wait_row, wait_vector, wait_exchange, wait_unaligned, wait_weights, wait_memory;
} fit = {
#include "families/layernorm_backward/persistent_fitted.inc"
};

static bool reloads_weights(const backward_shape *shape, int vectors)
{
    int weight_words = shape->width * ksi_dtypes[shape->weight_dtype].size / 4;
    return shape->has_weight && shape->wants_dx &&
           vectors * (weight_words + shape->sums * shape->width) > BACKWARD_HELD_REGISTERS;
}

/* Memory, instruction issue and the latency of a turn each hide the others only in part, so they
 * add as powers. What the sums cost at the end is hidden by nothing. */
static double estimate_us(const ks_device_info *device, const void *problem, const void *chosen)
{
    const backward_shape *shape = problem;
    const persistent_settings *settings = chosen;
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    double vectors = settings->vectors, turns = (double)plan.turns, unaligned = !shape->aligned;
    double per_sm = ceil((double)plan.blocks / device->sm_count);

    double in_flight_kib = per_sm * plan.block_threads * vectors * shape->inputs *
                           fmin(settings->stages, turns) * NORM_VECTOR_BYTES / 1024;
    double bytes = ksi_backward_array_bytes(shape) * (shape->inputs + shape->wants_dx);
    double memory = 1e6 * bytes / device->memory_bytes_per_second *
                    (fit.memory + fit.kib_in_flight * in_flight_kib);

    double per_vector = fit.issue_vector + fit.issue_unaligned * unaligned +
                        fit.issue_recomputed * (settings->vectors > BACKWARD_KEPT_VECTORS);
    double issue = turns * ceil(per_sm * plan.block_threads / WARP / SCHEDULERS) *
                   (fit.issue_row + vectors * per_vector) / device->clock_mhz;

    double latency = fit.wait_row + vectors * fit.wait_vector +
                     fit.wait_exchange * (plan.team.threads > WARP) +
                     fit.wait_unaligned * unaligned +
                     fit.wait_weights * reloads_weights(shape, settings->vectors) +
                     fit.wait_memory / settings->stages;
    double wait = turns * latency / device->clock_mhz;

    double partial_kib = (double)plan.partial_bytes / 1024;
    double ends = fit.launch + fit.without_overlap * !settings->overlap +
                  fit.flushed_kib * partial_kib * settings->rows_per_block * per_sm +
                  fit.finished_mib * partial_kib * (double)plan.blocks / 1024;
    return ends + cbrt(pow(memory, 3) + pow(issue, 3) + pow(wait, 3));
}

static ksi_network network = {
#include "families/layernorm_backward/persistent_network.inc"
};

static void describe(const ks_device_info *device, const void *problem, const void *chosen,
                     double estimate_us, float *features)
{
    const backward_shape *shape = problem;
    const persistent_settings *settings = chosen;
    const persistent_plan plan = ksi_persistent_plan(device, shape, settings);
    float per_sm = (float)ksi_ceil_div(plan.blocks, device->sm_count);
    float warps = per_sm * (float)plan.block_threads / WARP;
    float turn_vectors =
        per_sm * (float)(settings->rows_per_block * shape->vectors * shape->inputs);
    float partial_bytes = (float)plan.partial_bytes;
    const float described[] = {
        /* The settings, and the teams that they make. */
        (float)settings->vectors,
        (float)(settings->vectors > BACKWARD_KEPT_VECTORS),
        reloads_weights(shape, settings->vectors),
        (float)settings->stages,
        settings->overlap,
        (float)(plan.team.threads > WARP),
        log2f((float)plan.team.threads),
        log2f((float)settings->rows_per_block),
        (float)shape->vectors / (float)(plan.team.threads * settings->vectors),

        /* How the blocks fill an SM. */
        (float)settings->blocks_per_sm,
        per_sm,
        warps,
        ceilf(warps / SCHEDULERS),
        (float)plan.blocks / (per_sm * (float)device->sm_count),

        /* The turns, the ring, and the sums at the end. */
        log2f((float)plan.turns),
        1 / (float)plan.turns,
        log2f(turn_vectors),
        log2f(turn_vectors * (float)(settings->stages - 1)),
        per_sm * (float)plan.shared_bytes / (float)device->shared_bytes_per_sm,
        log2f(partial_bytes * (float)plan.blocks),
        log2f(partial_bytes * (float)settings->rows_per_block * per_sm),
        log2f((float)estimate_us / (float)plan.turns),
    };
    _Static_assert(BACKWARD_FEATURES + KSI_COUNT(described) <= KSI_FEATURES,
                   "the network has an input for each");
    ksi_backward_describe(device, shape, estimate_us, features);
    memcpy(features + BACKWARD_FEATURES, described, sizeof described);
}

static const ksi_correction correction = {describe, &network,
                                          "families/layernorm_backward/persistent_network.inc"};

const ksi_cost_model ksi_persistent_model = {estimate_us, &fit, sizeof fit,
                                             "families/layernorm_backward/persistent_fitted.inc",
                                             &correction};
