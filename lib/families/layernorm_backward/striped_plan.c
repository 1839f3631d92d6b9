/* What the striped kernel's settings make of threads, registers and the grid. */
#include "base/numbers.h"
#include "families/layernorm_backward/striped.h"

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

striped_plan ksi_striped_plan(const ks_device_info *device, const backward_shape *shape,
                              const striped_settings *settings)
{
    striped_plan plan = {.team = ksi_norm_team(shape->vectors, settings->vectors, 1)};
    plan.block_threads = plan.team.threads * settings->rows_per_block;
    plan.registers = registers_for(device, shape, settings->vectors, plan.team.rounds);
    plan.row_blocks = shape->wants_dx ? ksi_ceil_div(shape->rows, settings->rows_per_block) : 0;
    plan.stripes = shape->sums > 0 ? ksi_ceil_div(shape->vectors, settings->stripe) : 0;
    return plan;
}
