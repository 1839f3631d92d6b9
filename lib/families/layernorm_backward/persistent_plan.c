/* What the persistent kernel's settings make of threads, registers and the grid. */
#include "base/numbers.h"
#include "families/layernorm_backward/persistent.h"

persistent_plan ksi_persistent_plan(const ks_device_info *device, const backward_shape *shape,
                                    const persistent_settings *settings)
{
    persistent_plan plan = {.team = ksi_norm_team(shape->vectors, settings->vectors, 1)};
    plan.block_threads = plan.team.threads * settings->rows_per_block;
    bool lean =
        settings->vectors == 1 && shape->aligned && device->capability < SPILLING_CAPABILITY;
    plan.registers = lean ? 64 : MOST_REGISTERS;

    /* No more blocks than so many turns need, since each adds a row to the partial sums. */
    int64_t block_turns = ksi_max(ksi_ceil_div(shape->rows, settings->rows_per_block), 1);
    plan.turns = ksi_ceil_div(block_turns, (int64_t)device->sm_count * settings->blocks_per_sm);
    plan.blocks = ksi_ceil_div(block_turns, plan.turns);
    plan.partial_bytes = shape->sums * shape->vectors * shape->width * (int64_t)sizeof(float);

    /* The teams' sums replace the ring at the end. A stage also has a mean and an rstd. */
    int64_t stage_bytes =
        (int64_t)(2 + shape->has_dresidual) * settings->vectors * NORM_VECTOR_BYTES +
        2 * (int64_t)sizeof(float);
    plan.shared_bytes = ksi_max(stage_bytes * settings->stages * plan.block_threads,
                                plan.partial_bytes * settings->rows_per_block);
    return plan;
}
