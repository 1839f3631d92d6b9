/* What a mapping takes of an SM, and how long it should run. */
#include <math.h>

#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

enum {
    REGISTERS_PER_SM = 65536,
    BLOCKS_PER_SM = 32,
    SCHEDULERS = 4,
    MOST_REGISTERS = REGISTERS_PER_SM / LAYERNORM_MAX_THREADS
};

int ksi_layernorm_registers(const ks_device_info *device, const layernorm_shape *shape,
                            const layernorm_mapping *mapping)
{
    if (device->capability >= SPILLING_CAPABILITY)
        return MOST_REGISTERS;
    int arrays =
        1 + shape->has_residual + (mapping->preload ? shape->has_scale + shape->has_bias : 0);
    int data = arrays * mapping->vectors * LAYERNORM_VECTOR_BYTES / 4;
    int working = mapping->vectors == 1 ? 28 : mapping->vectors <= 8 ? 32 : 48;
    working += (shape->aligned ? 0 : 8 + 2 * mapping->vectors) + (mapping->rounds > 1 ? 24 : 0);
    return (int)ksi_min(ksi_round_up(data + working, 8), MOST_REGISTERS);
}

int64_t ksi_layernorm_resident_blocks(const ks_device_info *device, const layernorm_shape *shape,
                                      const layernorm_mapping *mapping)
{
    int64_t threads = ksi_min(device->threads_per_sm,
                              REGISTERS_PER_SM / ksi_layernorm_registers(device, shape, mapping));
    int64_t blocks = threads / mapping->threads / mapping->rows_per_block;
    return device->sm_count * ksi_max(ksi_min(blocks, BLOCKS_PER_SM), 1);
}

/* Fitted as the Hopper GEMM's model is, to sweeps of 56 random f16 shapes on an H100. None is a
 * problem that a benchmark scores. */
static const struct {
    /* Microseconds. */
    double launch, without_overlap, without_prefetch;

    /* Memory's time at its nominal rate is scaled by the first, and the others add fractions. */
    double memory, largest_block, vector_held, second_read, far_prefetch, unannounced;

    /* Cycles of a scheduler for each warp. */
    double issue_vector, issue_unaligned, issue_preload, issue_exchange, issue_peer;

    /* Cycles of an SM for each block that it starts, and for each of those that it starts with. */
    double start_block, first_block;

    /* Cycles that a row waits. */
    double wait_vector, wait_unaligned, wait_late_affine, wait_shuffle, wait_warp, wait_cluster;
    double wait_memory;
} fit = {
    .launch = 0.841,
    .without_overlap = 0.649,
    .without_prefetch = 0.227,
    .memory = 0.965,
    .largest_block = 0.0279,
    .vector_held = 0.00679,
    .second_read = 0.0982,
    .far_prefetch = 0.0494,
    .unannounced = 0.0185,
    .issue_vector = 74.8,
    .issue_unaligned = 54.5,
    .issue_preload = 26.6,
    .issue_exchange = 29.3,
    .issue_peer = 17.2,
    .start_block = 69.3,
    .first_block = 36.5,
    .wait_vector = 128,
    .wait_unaligned = 334,
    .wait_late_affine = 102,
    .wait_shuffle = 61.7,
    .wait_warp = 44.2,
    .wait_cluster = 492,
    .wait_memory = 901,
};

/* The share of the input that no prefetch has asked for when its block wants it. */
static double unannounced_share(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    return mapping->look_ahead
               ? 0
               : fmax(1 - mapping->prefetch_mib / ksi_layernorm_input_mib(shape), 0);
}

static double memory_us(const ks_device_info *device, const layernorm_shape *shape,
                        const layernorm_mapping *mapping)
{
    int arrays = 2 + shape->has_residual + shape->has_sum;
    double bytes =
        (double)shape->rows * (double)shape->cols * arrays * (double)ksi_dtype_size(shape->dtype);
    double block = (double)mapping->threads * mapping->rows_per_block / LAYERNORM_MAX_THREADS;
    double slowdown = 1 + fit.largest_block * block + fit.vector_held * mapping->vectors +
                      fit.second_read * (mapping->rounds > 1) +
                      fit.far_prefetch * (mapping->prefetch_mib == FAR_PREFETCH_MIB) +
                      fit.unannounced * unannounced_share(shape, mapping);
    return 1e6 * fit.memory * slowdown * bytes / device->memory_bytes_per_second;
}

static double issue_cycles_per_warp(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    double vectors = (double)mapping->rounds * mapping->vectors;
    return vectors * (fit.issue_vector + fit.issue_unaligned * !shape->aligned +
                      fit.issue_preload * mapping->preload) +
           fit.issue_exchange * (mapping->threads > WARP) + fit.issue_peer * (mapping->cluster - 1);
}

static double wait_cycles_per_row(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    double vectors = (double)mapping->rounds * mapping->vectors;
    bool late_affine = !mapping->preload && (shape->has_scale || shape->has_bias);
    return vectors * (fit.wait_vector + fit.wait_unaligned * !shape->aligned +
                      fit.wait_late_affine * late_affine) +
           fit.wait_shuffle * __builtin_ctz((unsigned)ksi_min(mapping->threads, WARP)) +
           fit.wait_warp * mapping->threads / WARP + fit.wait_cluster * (mapping->cluster > 1);
}

/* Four limits, each of which hides the others only in part: they add as squares. */
double ksi_layernorm_estimate_us(const ks_device_info *device, const layernorm_shape *shape,
                                 const layernorm_mapping *mapping)
{
    int64_t blocks = ksi_layernorm_blocks(shape, mapping);
    int64_t resident = ksi_layernorm_resident_blocks(device, shape, mapping);
    int64_t blocks_per_sm = ksi_ceil_div(blocks, device->sm_count);
    int64_t warps_per_sm = blocks_per_sm * mapping->threads * mapping->rows_per_block / WARP;
    double waves = fmax((double)blocks / (double)resident, 1);

    double memory = memory_us(device, shape, mapping) * device->clock_mhz;
    double issue =
        (double)ksi_ceil_div(warps_per_sm, SCHEDULERS) * issue_cycles_per_warp(shape, mapping);
    double wait = waves * wait_cycles_per_row(shape, mapping) +
                  (waves - 1) * fit.wait_memory * unannounced_share(shape, mapping);
    double start = (double)blocks_per_sm * fit.start_block;
    double ramp =
        fit.first_block * (double)ksi_ceil_div(ksi_min(blocks, resident), device->sm_count);
    double cycles = ramp + sqrt(memory * memory + issue * issue + start * start + wait * wait);
    return fit.launch + fit.without_overlap * !mapping->overlap +
           fit.without_prefetch * (mapping->prefetch_mib == 0) + cycles / device->clock_mhz;
}
