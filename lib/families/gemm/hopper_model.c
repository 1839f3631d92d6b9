/* The Hopper kernel's time: tiles per SM, times steps of k, times the slowest resource in a step.
 *
 * The constants count cycles of the GPU's top clock. They minimize the errors in the logarithm of
 * 13,500 raced times, with most weight on the fastest of each shape, together with the loss from
 * taking the model's favourite. The times are of 170 random shapes on an H100, and of the shipped
 * grid on an H100 and an H200. None is of a problem that a benchmark scores. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/hopper.h"

static const struct {
    double start_us;      /* from the end of one kernel to the first product of the next */
    double set_up_cycles; /* more, if a block has to wait for the previous kernel's to leave */
    double crowd_cycles;  /* per further block of a cluster, where blocks share SMs */
    double loaded_clock;  /* of the top clock, with every SM's tensor cores busy */
    double idle_relief;   /* how much of that an idle SM gives back to the others */
    double heat_cost, heat_cycles; /* at the power limit; the work that brings half of that */
    double twin_cost;              /* of sharing an SM with a second block */
    double pair_bytes_per_cycle;   /* into two neighbouring SMs together */
    double l2_bytes_per_cycle;
    double overhang_cycles; /* per line of a box that lies past the edge */
    double load_cycles;     /* to refill a stage */
    double step_cycles;     /* the least: wgmma's latency, and the loop around it */

    /* In memory time: of reading 256 lines at once, of leaving all SMs idle, and of each doubling
     * of the clusters that read an operand. */
    double tall_box_cost, idle_cost, readers_cost;

    double turn_cycles, store_cycles; /* per element of a tile */
    double inbox_cycles;              /* per byte */
    double band_cost; /* a tie-break: other bands than the usual one gain as often as they lose */
} fit = {
    .start_us = 1.51,
    .set_up_cycles = 612,
    .crowd_cycles = 120,
    .loaded_clock = 0.874,
    .idle_relief = 0.215,
    .heat_cost = 0.276,
    .heat_cycles = 200000,
    .twin_cost = 0.0708,
    .pair_bytes_per_cycle = 182,
    .l2_bytes_per_cycle = 8160,
    .overhang_cycles = 1.07,
    .load_cycles = 1630,
    .step_cycles = 202,
    .tall_box_cost = 0.0816,
    .idle_cost = 0.094,
    .readers_cost = 0.288,
    .turn_cycles = 0.104,
    .store_cycles = 0.0752,
    .inbox_cycles = 0.0505,
    .band_cost = 0.005,
};

enum { ELEMENT_BYTES = 2, PRODUCTS_PER_CYCLE = 2048 };

/* How the tiles fall on the SMs. */
typedef struct load {
    double blocks, busy_sms, idle;   /* the last is a share of all SMs' time */
    double per_sm, at_once;          /* blocks that the busiest SM runs: in all, and side by side */
    double last_blocks, last_per_sm; /* in the last wave */
    double rows, cols;               /* of a tile, within the problem */
} load;

/* A cluster lies within one group of 8 to 18 SMs, so those of more than two leave SMs over. */
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size)
{
    enum { ALL = 132 };
    static const int of_all[] = {[1] = ALL, [2] = ALL, [3] = 117, [4] = 120, [6] = 102, [8] = 120};
    return ksi_max(device->sm_count * of_all[cluster_size] / ALL, 1);
}

static load load_of(const ks_device_info *device, const hopper_plan *plan)
{
    int64_t sms = ksi_hopper_usable_sms(device, plan->cluster_size);
    int64_t blocks = plan->jobs * plan->cluster_size, per_sm = ksi_ceil_div(blocks, sms);
    int64_t at_once = ksi_min(per_sm, plan->blocks_per_sm);
    int64_t last_per_sm = at_once == 2 && per_sm % 2 == 0 ? 2 : 1;
    return (load){
        .blocks = (double)blocks,
        .busy_sms = (double)ksi_min(blocks, sms),
        .idle = 1 - (double)blocks / (double)(per_sm * device->sm_count),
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
        sum += cycles[i] * cycles[i] * (cycles[i] * cycles[i]);
    return sqrt(sqrt(sum));
}

static double overhang(const hopper_axis *axis, double lines)
{
    return (double)(axis->clusters * axis->blocks) * lines - (double)axis->size;
}

static double product_cycles(const ks_device_info *device, const gemm_shape *shape,
                             const hopper_plan *plan, const load *l)
{
    double all_cycles = (double)shape->batch * (double)shape->m * (double)shape->n *
                        (double)shape->k / (PRODUCTS_PER_CYCLE * device->sm_count);
    double heat = 1 + fit.heat_cost * all_cycles / (all_cycles + fit.heat_cycles);
    return plan->rows.tile * plan->cols.tile *
           (HOPPER_STEP / fit.loaded_clock / PRODUCTS_PER_CYCLE) * (1 - fit.idle_relief * l->idle) *
           heat;
}

static double step_cycles(const ks_device_info *device, const gemm_shape *shape,
                          const hopper_plan *plan, const load *l)
{
    double bytes = (l->rows + l->cols) * HOPPER_LINE_BYTES;
    double busy_in_pair = 2 * l->busy_sms > device->sm_count ? 2 : 1;
    double outside = fmax(overhang(&plan->rows, l->rows), overhang(&plan->cols, l->cols));
    const double cycles[] = {
        product_cycles(device, shape, plan, l),
        plan->rows.tile / 64.0 * (64 + plan->cols.tile), /* shared memory gives a line a cycle */
        busy_in_pair * bytes / fit.pair_bytes_per_cycle + fit.overhang_cycles * outside / l->per_sm,
        l->blocks * bytes / (l->per_sm * fit.l2_bytes_per_cycle),
        fit.load_cycles / ((plan->stages - 1) * l->at_once),
        fit.step_cycles / l->at_once,
    };
    return slowest(cycles, KSI_COUNT(cycles)) * (1 + fit.twin_cost * (l->at_once - 1));
}

/* In lines of k elements. Each cluster along the other axis reads them. */
static double lines_read(const hopper_axis *axis, const hopper_axis *other)
{
    return (double)axis->size * (1 + fit.readers_cost * log2f((float)other->clusters));
}

static double memory_bytes(const gemm_shape *shape, const hopper_plan *plan, const load *l)
{
    double lines = lines_read(&plan->rows, &plan->cols) + lines_read(&plan->cols, &plan->rows);
    double outputs = (double)shape->m * (double)shape->n * (1 + shape->has_c);
    return (double)shape->batch * (lines * (double)shape->k + outputs) * ELEMENT_BYTES *
           (1 + fit.tall_box_cost / 256 * fmax(l->rows, l->cols)) * (1 + fit.idle_cost * l->idle);
}

double ksi_hopper_estimate_us(const ks_device_info *device, const gemm_shape *shape,
                              const gemm_tiling *tiling)
{
    const hopper_plan plan = ksi_hopper_plan(shape, tiling);
    const load l = load_of(device, &plan);
    double cycles_per_byte = 1e6 * device->clock_mhz / device->memory_bytes_per_second;
    double steps = (double)ksi_ceil_div(plan.steps, tiling->split_k);
    double work = l.per_sm * steps * step_cycles(device, shape, &plan, &l) +
                  (l.per_sm - 1) * fit.turn_cycles * plan.rows.tile * plan.cols.tile;
    double memory = memory_bytes(shape, &plan, &l) * cycles_per_byte;

    /* A thin last wave takes its full time, however little it asks of memory. */
    const double last_wave[] = {work * l.last_per_sm / l.per_sm, memory * l.last_blocks / l.blocks};
    const double full_waves[] = {work - last_wave[0], memory - last_wave[1]};
    double main_loop = slowest(full_waves, 2) + slowest(last_wave, 2);

    double beginning = plan.blocks_per_sm == 1
                           ? fit.set_up_cycles
                           : fit.crowd_cycles * (l.at_once - 1) * (plan.cluster_size - 1);
    double ending = tiling->split_k > 1
                        ? fit.inbox_cycles * plan.inbox_bytes * l.rows / plan.rows.tile
                        : fit.store_cycles * l.rows * l.cols;
    double realigning = 2 * (double)ksi_hopper_workspace_bytes(shape) * cycles_per_byte;
    return (fit.start_us + (realigning + beginning + main_loop + ending) / device->clock_mhz) *
           (1 + fit.band_cost * (tiling->band != GEMM_USUAL_BAND));
}
