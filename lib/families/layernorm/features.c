/* What the network that corrects the LayerNorm kernel's cost model is told about a launch. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

static ksi_network network = {
#include "families/layernorm/network.inc"
};

static void describe(const ks_device_info *device, const void *problem, const void *settings,
                     double estimate_us, float *features)
{
    const layernorm_shape *shape = problem;
    const layernorm_mapping m = ksi_layernorm_mapping(shape, settings);
    float sms = (float)device->sm_count, us = (float)estimate_us;
    float per_sm = (float)ksi_layernorm_blocks(shape, &m) / sms;
    float room = (float)ksi_layernorm_resident_blocks(device, shape, &m) / sms;
    float at_once = fminf(ceilf(per_sm), room), waves = per_sm / room;
    float block_warps = (float)(m.team.threads * m.rows_per_block) / WARP;
    float share = (float)(m.team.rounds * m.cluster); /* the parts of a row that blocks hold */
    float block_bytes = (float)(shape->input_bytes * m.rows_per_block) / share;
    float input_mib = (float)ksi_layernorm_input_mib(shape);
    float memory_us =
        1e6F * (float)(ksi_layernorm_moved_bytes(shape) / device->memory_bytes_per_second);

    const float described[] = {
        /* The problem. */
        log2f((float)shape->rows),
        log2f((float)shape->vectors),
        log2f(input_mib),
        (float)shape->width,
        (float)(shape->norm == NORM_LAYER),
        (float)(shape->norm == NORM_NONE),
        (float)(shape->scaling == SCALING_ROW),
        (float)(shape->scaling == SCALING_BLOCK),
        (float)(shape->weight_dtype != shape->dtype),
        shape->has_residual,
        shape->aligned,
        ksi_norm_log_alignment(shape->cols, shape->dtype),

        /* The team and its block. */
        log2f((float)m.vectors),
        (float)(m.vectors > 4),
        (float)(m.vectors > 8),
        log2f((float)m.cluster),
        (float)(m.cluster > 1),
        log2f((float)m.team.threads),
        (float)(m.team.threads > WARP),
        (float)(m.team.threads < WARP),
        (float)(m.team.rounds > 1),
        (float)shape->vectors / (share * (float)(m.team.threads * m.vectors)),
        log2f((float)m.rows_per_block),
        log2f(block_warps),
        log2f(block_bytes),

        /* The schedule. */
        m.preload,
        m.overlap,
        m.look_ahead,
        (float)(m.prefetch_mib > 0),
        (float)(m.prefetch_mib > NEAR_PREFETCH_MIB),
        fminf((float)m.prefetch_mib / input_mib, 1),

        /* How the blocks fill an SM. */
        log2f(per_sm),
        fminf(ceilf(per_sm), 4),
        per_sm / ceilf(per_sm),
        log2f(room),
        room * block_warps,
        log2f(at_once * block_warps),
        log2f(at_once * block_bytes),
        log2f(waves),
        fminf(waves, 2),
        (float)(waves > 1),
        (float)(waves > 0.5F),
        waves / ceilf(waves),

        /* How busy the SMs and memory are. */
        log2f(us),
        1 / us,
        log2f(ceilf(per_sm) / us),
        log2f(ceilf(per_sm) * block_warps / us),
        memory_us / us,
    };
    _Static_assert(KSI_COUNT(described) <= KSI_FEATURES, "the network has an input for each");
    memcpy(features, described, sizeof described);
}

const ksi_correction ksi_layernorm_correction = {describe, &network,
                                                 "families/layernorm/network.inc"};
