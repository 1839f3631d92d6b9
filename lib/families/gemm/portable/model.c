/* The portable kernel's time: waves of blocks, times steps of k, or else the time of memory. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/portable/portable.h"

enum {
    SM_REGISTERS = 65536,
    RESERVED_SHARED_BYTES = 1 << 10, /* the driver's, in each block */
};

static struct {
    double launch_us;
    double copied_bytes_per_cycle, bytes_per_cycle_by_hand;
    double two_stage_slowdown;
    double barrier_cycles,
        memory_wait_cycles;                 /* waits that only another block on the SM can fill */
    double start_cycles, outputs_per_cycle; /* a block's start and end */
    double memory_share;                    /* of its nominal bandwidth */
} fit = {
#include "families/gemm/portable/fitted.inc"
};

/* Multiply-adds that an SM does in a cycle. Only data-centre GPUs, x.0, have large tensor cores. */
static double peak_per_cycle(const ks_device_info *device, const gemm_shape *shape)
{
    if (uses_ffma(shape))
        return device->capability == 80 ? 64 : 128;
    double half = device->capability % 10 != 0 ? 512 : device->capability == 80 ? 1024 : 1536;
    return shape->dtype == KS_F32 ? half / 2 : half;
}

/* Fitted on Hopper, where a step's copies add to its arithmetic rather than hide behind it. */
static double step_cycles(const ks_device_info *device, const gemm_shape *shape,
                          const portable_tiling *tiling, int step)
{
    double m = tiling->tile_m, n = tiling->tile_n;
    double bytes = (m + n) * step * (double)ksi_dtype_size(shape->dtype);
    double cycles =
        m * n * step / peak_per_cycle(device, shape) +
        bytes / (copies_by_hand(shape) ? fit.bytes_per_cycle_by_hand : fit.copied_bytes_per_cycle);
    return tiling->stages == 2 && !uses_ffma(shape) ? fit.two_stage_slowdown * cycles : cycles;
}

static double estimate_us(const ks_device_info *device, const void *problem, const void *settings)
{
    const gemm_shape *shape = problem;
    const portable_tiling *tiling = settings;
    portable_plan plan = ksi_portable_plan(shape, tiling);
    int warps = plan.warps_m * plan.warps_n;
    int64_t registers = 64 + 3 * tiling->tile_m * tiling->tile_n / (2 * warps * WARP);
    int64_t resident =
        ksi_min(device->shared_bytes_per_sm / (plan.shared_bytes + RESERVED_SHARED_BYTES),
                SM_REGISTERS / (registers * warps * WARP));
    int64_t per_sm = ksi_ceil_div(plan.blocks, device->sm_count);
    double waves = (double)ksi_ceil_div(per_sm, ksi_max(resident, 1));

    double busy = step_cycles(device, shape, tiling, plan.step);
    double alone =
        busy * (warps == 1 ? 2 : 1) + fit.barrier_cycles + fit.memory_wait_cycles / tiling->stages;
    double steps = (double)ksi_ceil_div(shape->k, plan.step);
    double cycles = steps * fmax((double)per_sm * busy, waves * alone) +
                    waves * (fit.start_cycles +
                             (double)tiling->tile_m * tiling->tile_n / fit.outputs_per_cycle);

    double elements = (double)shape->batch * ((double)(shape->m + shape->n) * (double)shape->k +
                                              (double)shape->m * (double)shape->n);
    double bytes = elements * (double)ksi_dtype_size(shape->dtype);
    double memory_us = fit.start_cycles / device->clock_mhz +
                       1e6 * bytes / (fit.memory_share * device->memory_bytes_per_second);
    return fit.launch_us + (device->capability >= 90 ? 0 : 0.5) +
           fmax(cycles / device->clock_mhz, memory_us);
}

const ksi_cost_model ksi_portable_model = {estimate_us, &fit, sizeof fit,
                                           "families/gemm/portable/fitted.inc"};
