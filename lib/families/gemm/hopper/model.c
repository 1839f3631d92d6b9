/* The Hopper kernel's time: tiles per SM, times steps of k, times the slowest resource in a step.
 *
 * The constants count cycles of the GPU's top clock. They minimize the errors in the logarithm of
 * 39,000 raced times, with most weight on the fastest of each shape, together with the loss from
 * taking the model's favourite. The times are of 495 random shapes on an H100, and of the shipped
 * grid on an H100 and an H200. None is of a problem that a benchmark scores. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

static struct {
    double start_us;      /* from the end of one kernel to the first product of the next */
    double set_up_cycles; /* more, if a block has to wait for the previous kernel's to leave */
    double member_cycles, crowd_cycles; /* per further block of a cluster; more if SMs are shared */
    double fill_cycles;                 /* per byte of an SM's first stages */

    double product_cycles;         /* for each that the tensor cores nominally take */
    double heat_cost, heat_cycles; /* at the power limit; the work that brings half of that */
    double load_cycles;            /* to refill a stage */
    double step_cycles;            /* the least: wgmma's latency, and the loop around it */

    /* Per byte of a step. A team loads a shared one once, and a box is slow past the edge. */
    double pair_unshared, pair_outside; /* into two neighbouring SMs */
    double l2_any, l2_unshared, l2_outside;

    /* In a step's time: of one wave whose clusters leave no SM over, of the shallowest ring, of a
     * lone consumer, and of each doubling of the waves over which teams drift apart in k. */
    double full_cost, shallow_cost, lone_consumer_cost, drift_cost;

    /* Memory's nominal time is scaled by the sum of these: a base, and for boxes of 256 lines,
     * boxes of 64, all SMs idle, and all SMs shared with the next kernel. */
    double memory, tall_box_cost, short_box_cost, idle_cost, guest_cost;
    double readers_cost; /* of each doubling of the clusters that read an operand */

    double tile_cycles;                              /* from one tile to the next */
    double turn_cycles, unheld_cycles, store_cycles; /* per element of a tile */
    double inbox_cycles;                             /* per byte */
    double band_cost; /* a tie-break: other bands than the usual one gain as often as they lose */
} fit = {
#include "families/gemm/hopper/fitted.inc"
};

enum {
    ELEMENT_BYTES = 2,
    PRODUCTS_PER_CYCLE = 2048,
    MOST_HELD_SUMS = 128 * 256, /* a larger tile leaves no registers to hold its rounded sums */
};

/* How the tiles fall on the SMs. */
typedef struct load {
    double blocks, busy_sms, idle;   /* the last is a share of all SMs' time */
    double per_sm, at_once;          /* blocks that the busiest SM runs: in all, and side by side */
    double last_blocks, last_per_sm; /* in the last wave */
    double rows, cols;               /* of a tile, within the problem */
} load;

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

/* Lines of the last tile's box that lie past the edge. */
static double overhang(const hopper_axis *axis, double lines)
{
    return fmin((double)(axis->clusters * axis->blocks) * lines - (double)axis->size, lines);
}

static double product_cycles(const ks_device_info *device, const gemm_shape *shape,
                             const hopper_plan *plan)
{
    double all_cycles = (double)shape->batch * (double)shape->m * (double)shape->n *
                        (double)shape->k / (PRODUCTS_PER_CYCLE * device->sm_count);
    double heat = 1 + fit.heat_cost * all_cycles / (all_cycles + fit.heat_cycles);
    return plan->rows.tile * plan->cols.tile *
           (fit.product_cycles * HOPPER_STEP / PRODUCTS_PER_CYCLE) * heat;
}

static double step_slowdown(const ks_device_info *device, const gemm_shape *shape,
                            const hopper_plan *plan, const load *l)
{
    double slowdown = 1 + fit.shallow_cost * (plan->stages == HOPPER_FEWEST_STAGES) +
                      fit.lone_consumer_cost * (plan->consumers == 1);
    double roomy = (double)ksi_hopper_usable_sms(device, 4);
    if (l->per_sm == 1 && plan->cluster_size > 1 && l->busy_sms > roomy)
        slowdown += fit.full_cost * (l->busy_sms - roomy) / (device->sm_count - roomy);

    /* If a wave's operands do not fit in L2, its blocks share them only while they keep in step. */
    if (l->per_sm > 1 && plan->rows.blocks * plan->cols.blocks > 1) {
        double wave_bytes = sqrt(l->busy_sms * l->at_once) * (plan->rows.tile + plan->cols.tile) *
                            (double)shape->k * ELEMENT_BYTES;
        slowdown += fit.drift_cost * fmax(1 - (double)device->l2_bytes / 2 / wave_bytes, 0) *
                    log2f((float)l->per_sm);
    }
    return slowdown;
}

static double step_cycles(const ks_device_info *device, const gemm_shape *shape,
                          const hopper_plan *plan, const load *l)
{
    const hopper_axis *rows = &plan->rows, *cols = &plan->cols;
    double lines = l->rows + l->cols, unshared = l->rows / cols->blocks + l->cols / rows->blocks;
    double past_rows = overhang(rows, l->rows), past_cols = overhang(cols, l->cols);
    double outside_at_most = (past_rows / l->rows + past_cols / l->cols) * lines / l->per_sm;
    double outside = past_rows / (double)(rows->clusters * rows->blocks) +
                     past_cols / (double)(cols->clusters * cols->blocks);
    double busy_in_pair = 2 * l->busy_sms > device->sm_count ? 2 : 1;
    const double cycles[] = {
        product_cycles(device, shape, plan),
        rows->tile / 64.0 * (64 + cols->tile), /* shared memory gives a line a cycle */
        HOPPER_LINE_BYTES *
            (fit.pair_unshared * busy_in_pair * unshared + fit.pair_outside * outside_at_most),
        HOPPER_LINE_BYTES * l->blocks / l->per_sm *
            (fit.l2_any * lines + fit.l2_unshared * unshared + fit.l2_outside * outside),
        fit.load_cycles / ((plan->stages - 1) * l->at_once),
        fit.step_cycles / l->at_once,
    };
    return slowest(cycles, KSI_COUNT(cycles)) * step_slowdown(device, shape, plan, l);
}

/* In lines of k elements. Each cluster along the other axis reads them. */
static double lines_read(const hopper_axis *axis, const hopper_axis *other)
{
    return (double)axis->size * (1 + fit.readers_cost * log2f((float)other->clusters));
}

static double memory_bytes(const ks_device_info *device, const gemm_shape *shape,
                           const hopper_plan *plan, const load *l)
{
    double lines = lines_read(&plan->rows, &plan->cols) + lines_read(&plan->cols, &plan->rows);
    double outputs = (double)shape->m * (double)shape->n * (1 + shape->has_c);
    double box = fmax(l->rows, l->cols);
    double shared_sms = plan->blocks_per_sm > l->at_once ? l->busy_sms / device->sm_count : 0;
    return (double)shape->batch * (lines * (double)shape->k + outputs) * ELEMENT_BYTES *
           (fit.memory + fit.tall_box_cost * box / 256 + fit.short_box_cost * 64 / box +
            fit.idle_cost * l->idle + fit.guest_cost * shared_sms);
}

static double turn_cycles(const hopper_plan *plan)
{
    int sums = plan->rows.tile * plan->cols.tile;
    return fit.tile_cycles + sums * (fit.turn_cycles + fit.unheld_cycles * (sums > MOST_HELD_SUMS));
}

static double beginning_cycles(const ks_device_info *device, const hopper_plan *plan, const load *l,
                               double steps)
{
    double first_bytes = fmin(plan->stages, steps) * (l->rows + l->cols) * HOPPER_LINE_BYTES *
                         l->busy_sms * l->at_once / device->sm_count;
    return fit.set_up_cycles * (plan->blocks_per_sm == 1) + fit.fill_cycles * first_bytes +
           (fit.member_cycles + fit.crowd_cycles * (l->at_once - 1)) * (plan->cluster_size - 1);
}

static double estimate_us(const ks_device_info *device, const void *problem, const void *settings)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    const hopper_plan plan = ksi_hopper_plan(shape, tiling);
    const load l = load_of(device, &plan);
    double cycles_per_byte = 1e6 * device->clock_mhz / device->memory_bytes_per_second;
    double steps = (double)ksi_ceil_div(plan.steps, tiling->split_k);
    double work = l.per_sm * steps * step_cycles(device, shape, &plan, &l) +
                  (l.per_sm - 1) * turn_cycles(&plan);
    double memory = memory_bytes(device, shape, &plan, &l) * cycles_per_byte;

    /* A thin last wave takes its full time, however little it asks of memory. */
    const double last_wave[] = {work * l.last_per_sm / l.per_sm, memory * l.last_blocks / l.blocks};
    const double full_waves[] = {work - last_wave[0], memory - last_wave[1]};
    double main_loop = slowest(full_waves, 2) + slowest(last_wave, 2);

    double beginning = beginning_cycles(device, &plan, &l, steps);
    double ending = tiling->split_k > 1
                        ? fit.inbox_cycles * plan.inbox_bytes * l.rows / plan.rows.tile
                        : fit.store_cycles * l.rows * l.cols;
    double realigning = 2 * (double)ksi_hopper_realigned_bytes(shape) * cycles_per_byte;
    return (fit.start_us + (realigning + beginning + main_loop + ending) / device->clock_mhz) *
           (1 + fit.band_cost * (tiling->band != GEMM_USUAL_BAND));
}

const ksi_cost_model ksi_hopper_model = {estimate_us, &fit, sizeof fit,
                                         "families/gemm/hopper/fitted.inc"};
