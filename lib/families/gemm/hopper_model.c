/* The Hopper kernel's time: tiles per SM, times steps of k, times the slowest resource in a step.
 * The constants count cycles of the GPU's top clock. They are a least-squares fit to 6,400 timings
 * of 90 random bf16 shapes on an H200, none of them from the benchmark's workload. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/hopper.h"

static const struct {
    double start_us;      /* from the end of one kernel to the first product of the next */
    double set_up_cycles; /* more, if a block has to wait for the previous kernel's to leave */
    double loaded_clock;  /* of the top clock, with every SM's tensor cores busy */
    double idle_relief;   /* how much of that an idle SM gives back to the others */
    double twin_cost;     /* of sharing an SM with a second block */
    double sm_bytes_per_cycle, l2_bytes_per_cycle;
    double overhang_cycles;          /* per line of a box that lies past the edge */
    double load_cycles, team_cycles; /* to refill a stage; more, if it waits for teammates */
    double step_cycles;              /* the least: wgmma's latency, and the loop around it */
    double memory_share;             /* of the nominal rate */
    double tall_box_cost;            /* in memory time, of reading 256 lines at once */
    double reread_share;             /* of what a wave needs again, once L2 is too small */
    double turn_cycles, store_cycles, reduce_cycles; /* per element of a tile */
    double slice_cycles;                             /* per slice of split_k */
} fit = {
    .start_us = 1.68,
    .set_up_cycles = 531,
    .loaded_clock = 0.848,
    .idle_relief = 0.537,
    .twin_cost = 0.054,
    .sm_bytes_per_cycle = 76.9,
    .l2_bytes_per_cycle = 7990,
    .overhang_cycles = 0.4,
    .load_cycles = 1490,
    .team_cycles = 128,
    .step_cycles = 256,
    .memory_share = 0.849,
    .tall_box_cost = 0.095,
    .reread_share = 0.1,
    .turn_cycles = 0.0824,
    .store_cycles = 0.0656,
    .reduce_cycles = 0.15,
    .slice_cycles = 150,
};

enum { ELEMENT_BYTES = 2, PRODUCTS_PER_CYCLE = 2048 };

/* How the tiles fall on the SMs. */
typedef struct load {
    double blocks, busy_sms;
    double per_sm, at_once;          /* blocks that the busiest SM runs: in all, and side by side */
    double last_blocks, last_per_sm; /* in the last wave */
    double rows, cols;               /* of a tile, within the problem */
} load;

/* A cluster lies within one group of some 16 SMs, so those of more than two leave SMs over. */
static int64_t usable_sms(const ks_device_info *device, int cluster_size)
{
    enum { GROUP = 16 };
    int64_t in_groups = (int64_t)device->sm_count / GROUP * (GROUP - GROUP % cluster_size);
    return cluster_size <= 2 ? device->sm_count : ksi_min(in_groups, device->sm_count * 10 / 11);
}

static load load_of(const ks_device_info *device, const hopper_plan *plan)
{
    int64_t sms = ksi_max(usable_sms(device, plan->cluster_size), 1);
    int64_t blocks = plan->jobs * plan->cluster_size, per_sm = ksi_ceil_div(blocks, sms);
    int64_t at_once = ksi_min(per_sm, plan->blocks_per_sm),
            last_per_sm = (per_sm - 1) % at_once + 1;
    return (load){
        .blocks = (double)blocks,
        .busy_sms = (double)ksi_min(blocks, sms),
        .per_sm = (double)per_sm,
        .at_once = (double)at_once,
        .last_blocks = (double)(blocks - (per_sm - last_per_sm) * sms),
        .last_per_sm = (double)last_per_sm,
        .rows = (double)ksi_min(plan->rows.tile, plan->rows.size),
        .cols = (double)ksi_min(plan->cols.tile, plan->cols.size),
    };
}

/* A little more than the largest: resources that are nearly as busy get in its way. */
static double slowest(const double *cycles, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += cycles[i] * cycles[i] * cycles[i] * cycles[i];
    return sqrt(sqrt(sum));
}

static double overhang(const hopper_axis *axis, double lines)
{
    return (double)(axis->clusters * axis->blocks) * lines - (double)axis->size;
}

static double step_cycles(const ks_device_info *device, const hopper_plan *plan, const load *l)
{
    double rows = plan->rows.tile, cols = plan->cols.tile;
    double idle = 1 - l->blocks / l->per_sm / device->sm_count;
    double lines_from_l2 = l->rows / plan->cols.blocks + l->cols / plan->rows.blocks;
    double outside = fmax(overhang(&plan->rows, l->rows), overhang(&plan->cols, l->cols));
    bool in_team = plan->rows.blocks * plan->cols.blocks > 1;
    const double cycles[] = {
        rows * cols * HOPPER_STEP / PRODUCTS_PER_CYCLE / fit.loaded_clock *
            (1 - fit.idle_relief * idle),
        rows / 64 * (64 + cols), /* shared memory gives a line a cycle */
        (l->rows + l->cols) * HOPPER_LINE_BYTES / fit.sm_bytes_per_cycle +
            fit.overhang_cycles * outside / l->per_sm,
        l->busy_sms * lines_from_l2 * HOPPER_LINE_BYTES / fit.l2_bytes_per_cycle,
        (fit.load_cycles + in_team * fit.team_cycles) / (plan->stages - 1) / l->at_once,
        fit.step_cycles / l->at_once,
    };
    return slowest(cycles, KSI_COUNT(cycles)) * (1 + fit.twin_cost * (l->at_once - 1));
}

static double memory_bytes(const ks_device_info *device, const gemm_shape *shape,
                           const gemm_tiling *tiling, const hopper_plan *plan, const load *l)
{
    double k_bytes = (double)shape->k * ELEMENT_BYTES, batch = (double)shape->batch;
    double inputs = batch * (double)(shape->m + shape->n) * k_bytes;
    double outputs =
        batch * (double)shape->m * (double)shape->n * ELEMENT_BYTES * (1 + shape->has_c);

    double down = (double)(plan->rows.clusters * plan->rows.blocks);
    double across = (double)(plan->cols.clusters * plan->cols.blocks);
    double wave = l->busy_sms * l->at_once;
    double wave_across = fmin(wave / fmin(tiling->band, down), across);
    double wave_down = fmin(wave / wave_across, down);
    double by_waves = (wave_down * plan->rows.tile + wave_across * plan->cols.tile) * k_bytes *
                      l->per_sm / l->at_once;

    /* Each half of L2 keeps its own copy of what both read. */
    double overflow = fmin(fmax(inputs / ((double)device->l2_bytes / 2) - 1, 0), 1);
    return inputs + outputs + fit.reread_share * overflow * fmax(by_waves - inputs, 0);
}

double ksi_hopper_estimate_us(const ks_device_info *device, const gemm_shape *shape,
                              const gemm_tiling *tiling)
{
    const hopper_plan plan = ksi_hopper_plan(shape, tiling);
    const load l = load_of(device, &plan);
    double bytes_per_cycle =
        fit.memory_share * device->memory_bytes_per_second / (1e6 * device->clock_mhz);
    double steps = (double)ksi_ceil_div(plan.steps, tiling->split_k);
    double work = l.per_sm * steps * step_cycles(device, &plan, &l) +
                  (l.per_sm - 1) * fit.turn_cycles * plan.rows.tile * plan.cols.tile;
    double memory = memory_bytes(device, shape, tiling, &plan, &l) / bytes_per_cycle *
                    (1 + fit.tall_box_cost * fmax(l.rows, l.cols) / 256);

    /* A thin last wave takes its full time, however little it asks of memory. */
    const double last_wave[] = {work * l.last_per_sm / l.per_sm, memory * l.last_blocks / l.blocks};
    const double full_waves[] = {work - last_wave[0], memory - last_wave[1]};
    double main_loop = slowest(full_waves, 2) + slowest(last_wave, 2);

    double beginning = plan.blocks_per_sm == 1 ? fit.set_up_cycles : 0;
    double ending = tiling->split_k > 1
                        ? fit.slice_cycles * tiling->split_k + fit.reduce_cycles * l.rows * l.cols
                        : fit.store_cycles * l.rows * l.cols;
    double realigning = 2 * (double)ksi_hopper_workspace_bytes(shape) / bytes_per_cycle;
    return fit.start_us + (realigning + beginning + main_loop + ending) / device->clock_mhz;
}
