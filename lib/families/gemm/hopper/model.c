/* The Hopper kernel's time: tiles per SM, times steps of k, times the slowest resource in a step,
 * plus what a launch spends before and after. kernels/fitting fits the constants, most of which
 * count cycles of the GPU's top clock. */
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

    /* Per byte of a step. Multicast loads a shared operand once per cluster, and TMA boxes that
     * extend past the matrix edge load more slowly. */
    double pair_unshared, pair_outside; /* into two neighbouring SMs */
    double l2_any, l2_unshared, l2_outside;

    /* Fractions of a step's time: for one wave whose clusters fill every SM, for the shallowest
     * ring, for a single consumer, and for each doubling of the waves, over which blocks drift
     * apart in k and stop sharing their operands in L2. */
    double full_cost, shallow_cost, lone_consumer_cost, drift_cost;

    /* Memory's nominal time is scaled by the sum of these: a base, and for boxes of 256 lines,
     * boxes of 64, all SMs idle, and all SMs shared with the next kernel. */
    double memory, tall_box_cost, short_box_cost, idle_cost, guest_cost;
    double readers_cost; /* of each doubling of the clusters that read an operand */

    double tile_cycles;                              /* from one tile to the next */
    double turn_cycles, unheld_cycles, store_cycles; /* per element of a tile */
    double inbox_cycles;                             /* per byte */
    double band_cost; /* a tie-break: other bands than the usual one gain as often as they lose */

    double narrow_box_cost;     /* of loading an operand in lines of 64 bytes */
    double float_cycles;        /* more per element of a tile, if it is stored as fp32 */
    double fp8_heat, tf32_heat; /* their heat_cost, over that of the 16-bit types */

    /* A consumer that promotes, or loads its left operand into registers, waits for each wgmma. */
    double wait_cycles, register_cycles;    /* per block of rows */
    double promote_cycles, scale_cycles;    /* per column; more with block scales and swap */
    double waiting_cost, block_scales_cost; /* fractions of the tensor cores' time */

    /* Stream-K: per element that a block writes, per launch of the second kernel, and per byte
     * that it reads. With even shares, blocks are at different k and so share less in L2. */
    double partial_cycles, adding_cycles, adding_byte_cycles, uneven_cost;
    double adding_slot_cycles; /* for each sum that a thread of the second kernel waits for */

    /* Groups: to find the first job, and the share of a job by which the last block ends late. */
    double routing_cycles, straggler_jobs;
    double heights_cost; /* of a step's time, as persistent blocks with unequal jobs drift apart */
    double block_cycles; /* from one job to the next, if each has a block of its own */

    /* Aligned copies: per launch of their kernel, per line that an SM copies, and per byte over
     * memory's nominal time. */
    double realign_cycles, realign_line_cycles, realign_byte_cost;

    double empty_box_cost; /* of the part of a box that lies beside a narrow, k-strided operand */
    double span_cycles; /* per scale of B in a step; tiles that cut across its blocks need more */

    double cluster_cost;     /* of a step's time: blocks that wait for one another lose a little */
    double multicast_cycles; /* more to refill a stage, which a whole team must release first */
    double split_line_cost;  /* of memory's time, for a box 64 wide whose lines straddle L2's */
    double half_sector_cost; /* and if every other row along k starts in the middle of a sector */

    /* Blocks that read the same lines at about the same time load them faster, even without
     * multicast. Those of a split tile are at different k, and pay this much more for a byte. */
    double split_cost;

    /* The epilogue, per element of D. A bias counts only if it differs between wgmma's columns,
     * since a warp's threads must then pass it to one another. */
    double c_cycles, bias_cycles, activation_cycles, exact_gelu_cycles;
    double spill_cost; /* of the whole time: the largest tiles spill registers while they load C */

    /* Of memory's time, if SMs have room for two blocks and the grid fills only part of it. In a
     * chain of launches, some SMs then get two blocks and others none. */
    double crowding_cost;
} fit = {
#include "families/gemm/hopper/fitted.inc"
};

enum {
    SUMS_PER_CYCLE = 32,        /* of an SM's tensor cores, each over a whole step of any type */
    MOST_HELD_SUMS = 128 * 256, /* a larger tile leaves no registers to hold its rounded sums */
};

/* One estimate's inputs, and how its tiles fall on the SMs. */
typedef struct load {
    const ks_device_info *device;
    const gemm_shape *shape;
    const hopper_tiling *tiling;
    hopper_plan plan;

    double blocks, busy_sms, idle;   /* the last is a share of all SMs' time */
    double per_sm, at_once;          /* blocks that the busiest SM runs: in all, and side by side */
    double last_blocks, last_per_sm; /* in the last wave */
    double rows, cols;               /* of a tile, within the problem */
    double wgmma_cols;
    double b_copies, jobs_along_m; /* the Bs that are read, and the jobs that read each */
} load;

static void spread_blocks(load *l, double jobs)
{
    const hopper_plan *plan = &l->plan;
    double sms = (double)ksi_hopper_usable_sms(l->device, plan->cluster_size);
    l->blocks = jobs * plan->cluster_size;
    l->busy_sms = fmin(l->blocks, sms);
    l->per_sm = ceil(l->blocks / sms);
    l->at_once = fmin(l->per_sm, plan->blocks_per_sm);
    l->last_per_sm = l->at_once == 2 && (int64_t)l->per_sm % 2 == 0 ? 2 : 1;
    l->last_blocks = l->blocks - (l->per_sm - l->last_per_sm) * sms;

    if (plan->jobs.shared > 0) {
        l->last_per_sm = (double)plan->jobs.shared / (double)plan->jobs.sharers;
        l->per_sm = floor(l->blocks / sms) + l->last_per_sm;
        l->last_blocks = (double)(plan->jobs.shared * plan->cluster_size);
        l->busy_sms = l->per_sm > 1 ? sms : (double)(plan->jobs.sharers * plan->cluster_size);
        l->at_once = 1;
    } else if (l->shape->grouped) { /* the waves are not known, so none is the last */
        l->per_sm = fmax(l->blocks / sms + fit.straggler_jobs * l->at_once, 1);
        l->last_per_sm = l->last_blocks = 0;
    }
    l->idle = 1 - l->blocks / (l->per_sm * l->device->sm_count);
}

static load load_of(const ks_device_info *device, const gemm_shape *shape,
                    const hopper_tiling *tiling)
{
    load l = {device, shape, .tiling = tiling};
    ksi_hopper_plan(device, shape, tiling, &l.plan);
    const hopper_plan *plan = &l.plan;
    l.rows = (double)ksi_min(plan->rows.tile, plan->rows.size);
    l.cols = (double)ksi_min(plan->cols.tile, plan->cols.size);
    l.wgmma_cols = plan->cols.tile;
    l.b_copies = (double)shape->batch;
    l.jobs_along_m = (double)plan->jobs.along_m;
    if (shape->grouped) {
        gemm_routing routing = ksi_gemm_expected_routing(shape, plan->jobs.job_m);
        double half_unit = ksi_hopper_row_unit(shape, tiling) / 2.0;
        l.b_copies = routing.busy_groups;
        l.jobs_along_m = routing.jobs_along_m / routing.busy_groups;
        if (tiling->swap && 2 * half_unit < tiling->tile_m)
            l.wgmma_cols =
                fmin(l.wgmma_cols, ((double)shape->m / l.b_copies + half_unit) / l.jobs_along_m);
    }
    spread_blocks(&l, l.b_copies * l.jobs_along_m * (double)plan->jobs.along_n);
    return l;
}

/* A little more than the largest: resources that are nearly as busy get in its way. */
static double slowest(const double *cycles, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += cycles[i] * cycles[i] * (cycles[i] * cycles[i]);
    return sqrt(sqrt(sum));
}

static bool waits_for_each_wgmma(const load *l)
{
    return hopper_promotes(l->shape) || hopper_left_in_registers(l->shape, &l->plan);
}

static double product_cycles(const load *l)
{
    const gemm_shape *shape = l->shape;
    double all_cycles = (double)gemm_output_count(shape) * (double)shape->m *
                        (double)gemm_product_width(shape) * (double)l->plan.jobs.steps /
                        (SUMS_PER_CYCLE * l->device->sm_count);
    double heat = fit.heat_cost * (gemm_is_fp8(shape) ? fit.fp8_heat
                                   : shape->tf32      ? fit.tf32_heat
                                                      : 1);
    double cost = 1 + heat * all_cycles / (all_cycles + fit.heat_cycles) +
                  fit.waiting_cost * waits_for_each_wgmma(l) +
                  fit.block_scales_cost * (shape->scaling == GEMM_BLOCK_SCALES);
    return l->plan.rows.tile * l->wgmma_cols * (fit.product_cycles / SUMS_PER_CYCLE) * cost;
}

/* As SPANS in kernels/gemm/hopper/block_scales.cuh. */
static int spans(int width)
{
    return width / (int)ksi_min(width & -width, GEMM_SCALE_BLOCK);
}

/* What one consumer takes for a step when nothing else holds it up. */
static double consumer_cycles(const load *l)
{
    if (!waits_for_each_wgmma(l))
        return fit.step_cycles;
    bool scales_columns = l->shape->scaling == GEMM_BLOCK_SCALES && l->tiling->swap;
    double own_work = hopper_promotes(l->shape)
                          ? (fit.promote_cycles + fit.scale_cycles * scales_columns) * l->wgmma_cols
                          : fit.register_cycles;
    if (l->shape->scaling == GEMM_BLOCK_SCALES && !l->tiling->swap)
        own_work += fit.span_cycles * spans(l->plan.cols.tile >> l->shape->gated);
    double row_blocks = (double)l->plan.rows.tile / (HOPPER_WGMMA_ROWS * l->plan.consumers);
    return row_blocks *
           (HOPPER_WGMMA_ROWS * l->wgmma_cols / SUMS_PER_CYCLE + fit.wait_cycles + own_work);
}

static double step_slowdown(const load *l)
{
    const hopper_plan *plan = &l->plan;
    double slowdown = 1 + fit.shallow_cost * (plan->stages == HOPPER_FEWEST_STAGES) +
                      fit.lone_consumer_cost * (plan->consumers == 1) +
                      fit.cluster_cost * (plan->cluster_size > 1);
    double roomy = (double)ksi_hopper_usable_sms(l->device, 4);
    if (l->per_sm <= 1 && plan->cluster_size > 1 && l->busy_sms > roomy)
        slowdown += fit.full_cost * (l->busy_sms - roomy) / (l->device->sm_count - roomy);

    /* If a wave's operands do not fit in L2, its blocks share them only while they keep in step. */
    if (l->per_sm > 1 && plan->rows.blocks * plan->cols.blocks > 1) {
        double wave_bytes = ksi_hopper_wave_bytes(l->device, plan) * sqrt(l->at_once);
        slowdown += fit.drift_cost * fmax(1 - (double)l->device->l2_bytes / 2 / wave_bytes, 0) *
                    log2f((float)l->per_sm);
    }
    if (plan->persistent && hopper_heights_vary(l->shape, l->tiling) && l->jobs_along_m > 1)
        slowdown += fit.heights_cost *
                    fmin(ksi_hopper_wave_bytes(l->device, plan) / (double)l->device->l2_bytes, 2);
    return slowdown;
}

/* Lines of the last tile's box that lie past the edge. */
static double overhang(const hopper_axis *axis, double lines)
{
    return fmin((double)(axis->clusters * axis->blocks) * lines - (double)axis->size, lines);
}

/* A box that runs along its operand's rows keeps the tile's width, however narrow those are. */
static double loaded_lines(const hopper_axis *axis, double lines)
{
    return lines + fit.empty_box_cost * axis->k_strided * (axis->tile - lines);
}

static double step_cycles(const load *l)
{
    const hopper_axis *rows = &l->plan.rows, *cols = &l->plan.cols;
    bool narrow_boxes = cols->k_strided && (cols->tile >> l->shape->gated) % HOPPER_PIECE != 0;
    double row_lines = loaded_lines(rows, l->rows);
    double col_lines = loaded_lines(cols, l->cols) * (1 + fit.narrow_box_cost * narrow_boxes);
    double lines = row_lines + col_lines;
    double unshared = (row_lines / cols->blocks + col_lines / rows->blocks) *
                      (1 + fit.split_cost * (l->tiling->split_k > 1));
    double past_rows = overhang(rows, l->rows), past_cols = overhang(cols, l->cols);
    double outside_at_most =
        (past_rows / l->rows + past_cols / l->cols) * lines / fmax(l->per_sm, 1);
    double outside = past_rows / (double)(rows->clusters * rows->blocks) +
                     past_cols / (double)(cols->clusters * cols->blocks);
    double busy_in_pair = 2 * l->busy_sms > l->device->sm_count ? 2 : 1;
    const double cycles[] = {
        product_cycles(l),
        rows->tile / 64.0 * (64 + l->wgmma_cols), /* shared memory gives a line a cycle */
        HOPPER_LINE_BYTES *
            (fit.pair_unshared * busy_in_pair * unshared + fit.pair_outside * outside_at_most),
        HOPPER_LINE_BYTES * l->blocks / l->per_sm *
            (fit.l2_any * lines + fit.l2_unshared * unshared + fit.l2_outside * outside),
        (fit.load_cycles + fit.multicast_cycles * (rows->blocks * cols->blocks > 1)) /
            ((l->plan.stages - 1) * l->at_once),
        consumer_cycles(l) / l->at_once,
    };
    return slowest(cycles, KSI_COUNT(cycles)) * step_slowdown(l);
}

/* How often an operand comes from memory, if that many clusters read it. */
static double reads(const load *l, double readers)
{
    double uneven = l->tiling->stream_k == GEMM_STREAM_K_EVEN ? l->last_per_sm / l->per_sm : 0;
    return 1 + (fit.readers_cost + fit.uneven_cost * uneven) * log2f((float)readers);
}

static double memory_bytes(const load *l)
{
    const gemm_shape *shape = l->shape;
    double rows = (double)gemm_output_count(shape) * (double)shape->m;
    double lines = rows * reads(l, (double)l->plan.jobs.along_n) +
                   l->b_copies * (double)gemm_product_width(shape) * reads(l, l->jobs_along_m);
    double bytes = lines * (double)(shape->k * gemm_element_bytes(shape)) +
                   rows * (double)(shape->n * gemm_output_bytes(shape)) * (1 + shape->has_c);
    double box = fmax(l->rows, l->cols);
    double shared_sms = l->plan.blocks_per_sm > l->at_once ? l->busy_sms / l->device->sm_count : 0;
    double spare_room = l->at_once == 2 ? fmax(2 - l->blocks / l->device->sm_count, 0) : 0;
    bool splits_lines =
        !shape->b_transposed && shape->n * gemm_element_bytes(shape) % HOPPER_LINE_BYTES != 0;
    bool splits_sectors = (shape->b_transposed || !shape->a_transposed) &&
                          shape->k * gemm_element_bytes(shape) % 32 == 16;
    return bytes *
           (fit.memory + fit.tall_box_cost * box / 256 + fit.short_box_cost * 64 / box +
            fit.idle_cost * l->idle + fit.guest_cost * shared_sms + fit.crowding_cost * spare_room +
            fit.split_line_cost * splits_lines * 64 / l->tiling->tile_n +
            fit.half_sector_cost * splits_sectors);
}

/* What an element of D costs beyond rounding and storing it. */
static double epilogue_cycles(const load *l)
{
    const gemm_shape *shape = l->shape;
    return fit.float_cycles * (shape->out_dtype == KS_F32) + fit.c_cycles * shape->has_c +
           fit.bias_cycles * hopper_bias_per_wgmma_column(shape, l->tiling) +
           fit.activation_cycles * hopper_has_smooth_activation(shape) +
           fit.exact_gelu_cycles * (shape->activation == KS_ACTIVATION_GELU_EXACT);
}

static double turn_cycles(const load *l)
{
    int sums = l->plan.rows.tile * l->plan.cols.tile;
    int registers = hopper_promotes(l->shape) ? 2 * sums : sums;
    double each = fit.turn_cycles + fit.unheld_cycles * (registers > MOST_HELD_SUMS);
    double between = l->shape->grouped && !l->plan.persistent ? fit.block_cycles : fit.tile_cycles;
    return between + (sums >> l->shape->gated) * (each + epilogue_cycles(l));
}

static double beginning_cycles(const load *l, double steps)
{
    const hopper_plan *plan = &l->plan;
    double first_bytes = fmin(plan->stages, steps) * (l->rows + l->cols) * HOPPER_LINE_BYTES *
                         l->busy_sms * l->at_once / l->device->sm_count;
    return fit.set_up_cycles * (plan->blocks_per_sm == 1) + fit.fill_cycles * first_bytes +
           (fit.member_cycles + fit.crowd_cycles * (l->at_once - 1)) * (plan->cluster_size - 1) +
           fit.routing_cycles * l->shape->grouped;
}

static double ending_cycles(const load *l)
{
    const hopper_plan *plan = &l->plan;
    double elements = l->rows * l->cols;
    double epilogue = epilogue_cycles(l) * elements / (l->tiling->split_k << l->shape->gated);
    if (l->tiling->split_k > 1)
        return fit.inbox_cycles * plan->inbox_bytes * l->rows / plan->rows.tile + epilogue;
    if (plan->jobs.shared == 0)
        return fit.store_cycles * elements + epilogue;

    double slots_each = l->tiling->stream_k == GEMM_STREAM_K_EVEN ? 1 + l->last_per_sm : 1;
    double bytes = slots_each * (double)(plan->jobs.sharers * plan->cluster_size) * elements * 4;
    return fit.partial_cycles * slots_each * elements + fit.adding_cycles +
           fit.adding_byte_cycles * bytes +
           fit.adding_slot_cycles * ksi_gemm_slots_per_adder(&plan->jobs);
}

static double realigning_cycles(const load *l, double cycles_per_byte)
{
    const gemm_shape *shape = l->shape;
    if (shape->a_aligned && shape->b_aligned)
        return 0;
    int64_t lines = !shape->a_aligned * (shape->a_transposed ? shape->k : shape->m) +
                    !shape->b_aligned * (shape->b_transposed ? shape->n : shape->k);
    return fit.realign_cycles +
           fit.realign_line_cycles * (double)lines * (double)shape->batch / l->device->sm_count +
           fit.realign_byte_cost * (double)ksi_hopper_realigned_bytes(shape) * cycles_per_byte;
}

static double spill_factor(const load *l)
{
    bool spills = l->shape->has_c && l->plan.consumers == 2 &&
                  l->plan.rows.tile * l->plan.cols.tile > MOST_HELD_SUMS;
    return 1 + fit.spill_cost * spills;
}

static double estimate_us(const ks_device_info *device, const void *shape, const void *settings)
{
    const load l = load_of(device, shape, settings);
    double cycles_per_byte = 1e6 * device->clock_mhz / device->memory_bytes_per_second;
    double steps = (double)ksi_ceil_div(l.plan.jobs.steps, l.tiling->split_k);
    double work = l.per_sm * steps * step_cycles(&l) + (ceil(l.per_sm) - 1) * turn_cycles(&l);
    double memory = memory_bytes(&l) * cycles_per_byte;

    /* A thin last wave takes its full time, however little it asks of memory. */
    const double last_wave[] = {work * l.last_per_sm / l.per_sm, memory * l.last_blocks / l.blocks};
    const double full_waves[] = {work - last_wave[0], memory - last_wave[1]};
    double main_loop = slowest(full_waves, 2) + slowest(last_wave, 2);

    double cycles = realigning_cycles(&l, cycles_per_byte) + beginning_cycles(&l, steps) +
                    main_loop + ending_cycles(&l);
    return (fit.start_us + cycles / device->clock_mhz) * spill_factor(&l) *
           (1 + fit.band_cost * (l.tiling->band != GEMM_USUAL_BAND));
}

const ksi_cost_model ksi_hopper_model = {estimate_us, &fit, sizeof fit,
                                         "families/gemm/hopper/fitted.inc", &ksi_hopper_correction};
