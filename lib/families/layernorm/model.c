/* How long a mapping should run. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

/* fitted.inc says what they were fitted to. */
static struct {
    /* Microseconds: once, and for each MiB. */
    double launch, without_overlap, without_prefetch, with_cluster;
    double unannounced_mib, excess_prefetch_mib, preloading_mib;

    /* Memory's time at its nominal rate is scaled by the first, and the others add fractions. */
    double memory, largest_block, kib_in_flight, second_read, far_look_ahead;

    /* Cycles of a scheduler for each warp. */
    double issue_row, issue_vector, issue_weights, issue_fp8, issue_block_scale;
    double issue_unaligned, issue_exchange, issue_peer, issue_look_ahead;

    /* Cycles that a row waits. */
    double wait_vector, wait_unaligned, wait_shuffle, wait_exchange, wait_warp, wait_cluster;
    double wait_memory, wait_fp8;

    /* Cycles of an SM: for each block that it starts, and at the kernel's two ends. */
    double start_block;
    double first_block, first_preload, late_affine, uneven_kib, short_wave;
} fit = {
#include "families/layernorm/fitted.inc"
};

/* How a launch loads one SM. */
typedef struct load {
    double share, most, room; /* blocks: on average, on the busiest SM, and that fit at once */
    double at_once, waves;
    double block_warps, block_kib, vectors; /* the last for each thread, over all rounds */
    double input_mib, unannounced; /* the share that no prefetch has asked for when it is wanted */
} load;

static load load_of(const ks_device_info *device, const layernorm_shape *shape,
                    const layernorm_mapping *mapping)
{
    load sm = {
        .share = (double)ksi_layernorm_blocks(shape, mapping) / device->sm_count,
        .room = (double)ksi_layernorm_resident_blocks(device, shape, mapping) / device->sm_count,
        .block_warps = (double)mapping->team.threads * mapping->rows_per_block / WARP,
        .block_kib = (double)shape->input_bytes * mapping->rows_per_block / mapping->cluster / 1024,
        .vectors = (double)mapping->team.rounds * mapping->vectors,
        .input_mib = ksi_layernorm_input_mib(shape),
    };
    sm.most = ceil(sm.share);
    sm.at_once = fmin(sm.most, sm.room);
    sm.waves = fmax(sm.share / sm.room, 1);
    sm.unannounced = mapping->look_ahead ? 0 : fmax(1 - mapping->prefetch_mib / sm.input_mib, 0);
    return sm;
}

/* Requests beyond those that keep memory busy only get in one another's way. */
static double memory_us(const ks_device_info *device, const layernorm_shape *shape,
                        const layernorm_mapping *mapping, const load *sm)
{
    bool looks_far = mapping->look_ahead && mapping->prefetch_mib == FAR_PREFETCH_MIB;
    double scale = fit.memory + fit.largest_block * sm->block_warps * WARP / NORM_MAX_THREADS +
                   fit.kib_in_flight * sm->at_once * sm->block_kib / (double)mapping->team.rounds +
                   fit.second_read * (mapping->team.rounds > 1) + fit.far_look_ahead * looks_far;
    return 1e6 * scale * ksi_layernorm_moved_bytes(shape) / device->memory_bytes_per_second;
}

static int exchanges(const layernorm_shape *shape)
{
    return (shape->norm != NORM_NONE) + (shape->scaling == SCALING_ROW);
}

static double issue_cycles(const layernorm_shape *shape, const layernorm_mapping *mapping,
                           const load *sm)
{
    double per_vector = fit.issue_vector + fit.issue_unaligned * !shape->aligned +
                        fit.issue_weights * (shape->has_scale + shape->has_bias) +
                        fit.issue_fp8 * (shape->scaling != SCALING_NONE) +
                        fit.issue_block_scale * (shape->scaling == SCALING_BLOCK);
    double per_exchange = fit.issue_exchange * (mapping->team.threads > WARP) +
                          fit.issue_peer * (mapping->cluster - 1);
    double per_warp = fit.issue_row + fit.issue_look_ahead * mapping->look_ahead +
                      sm->vectors * per_vector + exchanges(shape) * per_exchange;
    return ceil(sm->most * sm->block_warps / SCHEDULERS) * per_warp;
}

static double wait_cycles(const layernorm_shape *shape, const layernorm_mapping *mapping,
                          const load *sm)
{
    double per_vector = fit.wait_vector + fit.wait_unaligned * !shape->aligned +
                        fit.wait_fp8 * (shape->scaling != SCALING_NONE);
    double per_exchange =
        fit.wait_shuffle * __builtin_ctz((unsigned)ksi_min(mapping->team.threads, WARP)) +
        fit.wait_exchange * (mapping->team.threads > WARP) +
        fit.wait_warp * mapping->team.threads / WARP + fit.wait_cluster * (mapping->cluster > 1);
    double per_row = sm->vectors * per_vector + exchanges(shape) * per_exchange;
    return sm->waves * per_row + (sm->waves - 1) * fit.wait_memory * sm->unannounced;
}

/* What nothing hides, as the kernel starts and ends. */
static double end_cycles(const layernorm_shape *shape, const layernorm_mapping *mapping,
                         const load *sm)
{
    double cycles = fit.first_block * fmin(sm->share, sm->room) +
                    fit.short_wave * (ceil(sm->waves) - sm->waves) / sm->waves;
    if (mapping->preload)
        cycles += fit.first_preload * sm->at_once * sm->block_warps * sm->vectors;
    else if (shape->has_scale || shape->has_bias)
        cycles += fit.late_affine * sm->vectors;

    /* Blocks that must wait for the previous kernel's room crowd into the SMs that finish first. */
    if (mapping->overlap && 2 * sm->share > sm->room)
        cycles += fit.uneven_kib * (sm->room - sm->at_once) * sm->block_kib;
    return cycles;
}

static double schedule_us(const layernorm_mapping *mapping, const load *sm)
{
    double prefetched_mib = fmin(sm->input_mib, mapping->prefetch_mib);
    return fit.launch + fit.with_cluster * (mapping->cluster > 1) +
           fit.without_overlap * !mapping->overlap +
           fit.without_prefetch * (mapping->prefetch_mib == 0) +
           fit.unannounced_mib * sm->unannounced * fmin(sm->input_mib, FAR_PREFETCH_MIB) +
           fit.excess_prefetch_mib * fmax(prefetched_mib - (NEAR_PREFETCH_MIB + 1), 0) +
           fit.preloading_mib * mapping->preload * fmin(sm->input_mib, NEAR_PREFETCH_MIB);
}

/* Four limits, each of which hides the others only in part: they add as squares. */
static double estimate_us(const ks_device_info *device, const void *problem, const void *settings)
{
    const layernorm_shape *shape = problem;
    const layernorm_mapping mapping = ksi_layernorm_mapping(shape, settings);
    const load sm = load_of(device, shape, &mapping);
    double memory = memory_us(device, shape, &mapping, &sm) * device->clock_mhz;
    double issue = issue_cycles(shape, &mapping, &sm), wait = wait_cycles(shape, &mapping, &sm);
    double start = sm.most * fit.start_block;
    double cycles = end_cycles(shape, &mapping, &sm) +
                    sqrt(memory * memory + issue * issue + start * start + wait * wait);
    return schedule_us(&mapping, &sm) + cycles / device->clock_mhz;
}

const ksi_cost_model ksi_layernorm_model = {
    estimate_us, &fit, sizeof fit, "families/layernorm/fitted.inc", &ksi_layernorm_correction};
