/* The portable kernel's time: that of the busiest resource over all steps of k, plus the start and
 * the end of each job. Most constants count cycles of the GPU's top clock. They are fitted on
 * Hopper, and carried to other GPUs by their rates, their shared memory and their bandwidth. */
#include "families/gemm/portable/portable.h"

static struct {
    double start_us;    /* from the end of one kernel to the first step of the next */
    double fill_cycles; /* per byte of an SM's first stages */

    /* A block's step keeps its SM busy: for each multiply-add or mma that it issues, for
     * each byte that it copies or fills with zeros, and each that it reads from shared memory. */
    double mma_cycles, ffma_cycles, tf32_cycles;
    double chunk_cycles, word_cycles, by_hand_cycles, zeros_cost;
    double fragment_cycles;
    double two_stage_cost;

    /* Waits: at a step's barrier, of a warp that has its scheduler to itself, and for a stage. */
    double barrier_cycles, lone_warp_cost, load_cycles, by_hand_load_cycles;

    double l2_cycles; /* per byte that all blocks copy, over the SMs */

    /* Memory's nominal time is scaled by the sum of these: a base, for pieces of 128 bytes, and for
     * all SMs idle. */
    double memory, short_run_cost, idle_cost;
    double readers_cost; /* of each doubling of the blocks that read an operand */

    double job_cycles, output_cycles, unaligned_output_cycles; /* per job, and per sum of it */
    double adding_cycles, adding_byte_cycles, uneven_cost;     /* stream-K's second kernel */
    double adding_slot_cycles; /* for each sum that one of its threads waits for */
    double routing_cycles;     /* for groups, to find a job */
} fit = {
#include "families/gemm/portable/fitted.inc"
};

/* One estimate's inputs, and how its jobs fall on the SMs. */
typedef struct load {
    const ks_device_info *device;
    const gemm_shape *shape;
    const portable_tiling *tiling;
    portable_plan plan;
    gemm_spread spread;
    double b_copies, jobs_along_m; /* the Bs that are read, and the jobs that read each */
    double rows, cols;             /* of the average tile, within the problem */
    double line_bytes;             /* of one of those, in a step */
} load;

static load load_of(const ks_device_info *device, const gemm_shape *shape,
                    const portable_tiling *tiling)
{
    load l = {device, shape, tiling, .plan = ksi_portable_plan(device, shape, tiling)};
    gemm_jobs *jobs = &l.plan.jobs;
    l.b_copies = (double)shape->batch;
    l.jobs_along_m = (double)jobs->along_m;
    if (shape->grouped) {
        gemm_routing routing = ksi_gemm_expected_routing(shape, jobs->job_m);
        l.b_copies = routing.busy_groups;
        l.jobs_along_m = routing.jobs_along_m / routing.busy_groups;
        jobs->count = (int64_t)ceil(routing.jobs_along_m) * jobs->along_n;
    }
    l.spread = gemm_spread_of(device, jobs, l.plan.workers, l.plan.resident);
    l.rows = (double)(shape->m * gemm_output_count(shape)) / (l.b_copies * l.jobs_along_m);
    l.cols = (double)gemm_product_width(shape) / (double)jobs->along_n;
    l.line_bytes = (double)(l.plan.step * gemm_element_bytes(shape));
    return l;
}

/* Of one multiply-add on an SM's tensor cores, at their nominal rate, which the fit must not bend
 * to suit Hopper. Only data-centre GPUs, x.0, have large ones. */
static double tensor_cycles(const ks_device_info *device, const gemm_shape *shape)
{
    double rate = device->capability % 10 != 0 ? 512 : device->capability == 80 ? 1024 : 1536;
    return uses_ffma(shape) ? 0 : (shape->tf32 ? 2 : 1) / rate;
}

/* Of issuing one multiply-add. */
static double product_cycles(const ks_device_info *device, const gemm_shape *shape)
{
    enum { PRODUCTS_IN_MMA = 16 * 8 * 16 };
    if (uses_ffma(shape))
        return fit.ffma_cycles / gemm_ffma_lanes(device);
    return (shape->tf32 ? 2 * fit.tf32_cycles : fit.mma_cycles) / PRODUCTS_IN_MMA;
}

/* Of one operand's lines, of which `inside` lie within it. FFMA transposes k as it copies. */
static double copy_cycles(const load *l, bool in_chunks, bool k_contiguous, double lines,
                          double inside)
{
    double each = in_chunks && !(uses_ffma(l->shape) && k_contiguous) ? fit.chunk_cycles
                  : l->shape->dtype == KS_F32                         ? fit.word_cycles
                                                                      : fit.by_hand_cycles;
    return each * l->line_bytes * (inside + fit.zeros_cost * (lines - inside));
}

static double busy_cycles(const load *l)
{
    const gemm_shape *shape = l->shape;
    double m = l->tiling->tile_m, n = l->tiling->tile_n;
    double cycles =
        m * n * l->plan.step * product_cycles(l->device, shape) +
        copy_cycles(l, gemm_a_in_chunks(shape), !shape->a_transposed, m, l->rows) +
        copy_cycles(l, gemm_b_in_chunks(shape), shape->b_transposed, n, l->cols) +
        fit.fragment_cycles * l->line_bytes * (m * l->plan.warps_n + n * l->plan.warps_m);
    return cycles * (1 + fit.two_stage_cost * (l->tiling->stages == 2 && !uses_ffma(shape)));
}

/* How often an operand comes from memory, if that many blocks read it. */
static double reads(const load *l, double readers)
{
    bool uneven = l->tiling->stream_k == GEMM_STREAM_K_EVEN;
    return 1 + (fit.readers_cost + fit.uneven_cost * uneven) * log2f((float)readers);
}

static double memory_cycles(const load *l)
{
    const gemm_shape *shape = l->shape;
    double rows = (double)(gemm_output_count(shape) * shape->m);
    double element = (double)gemm_element_bytes(shape);
    double a_run = shape->a_transposed ? l->tiling->tile_m * element : l->line_bytes;
    double b_run = shape->b_transposed ? l->line_bytes : (double)l->plan.jobs.job_n * element;
    double base = fit.memory + fit.idle_cost * (1 - l->spread.busy);
    double lines =
        rows * reads(l, (double)l->plan.jobs.along_n) * (base + fit.short_run_cost * 128 / a_run) +
        l->b_copies * (double)gemm_product_width(shape) * reads(l, l->jobs_along_m) *
            (base + fit.short_run_cost * 128 / b_run);
    double bytes = lines * (double)shape->k * element +
                   base * rows * (double)(shape->n * gemm_output_bytes(shape)) * (1 + shape->has_c);
    return bytes * 1e6 * l->device->clock_mhz / l->device->memory_bytes_per_second;
}

static double ending_cycles(const load *l)
{
    double sums = (double)l->tiling->tile_m * l->tiling->tile_n;
    return sums * (l->shape->d_aligned ? fit.output_cycles : fit.unaligned_output_cycles);
}

static double adding_cycles(const load *l)
{
    double bytes = (double)ksi_gemm_partial_sums_bytes(l->shape, &l->plan.jobs);
    return fit.adding_cycles + fit.adding_byte_cycles * bytes / l->device->sm_count +
           fit.adding_slot_cycles * ksi_gemm_slots_per_adder(&l->plan.jobs) +
           gemm_launch_gap_us(l->device) * l->device->clock_mhz;
}

static double estimate_us(const ks_device_info *device, const void *shape, const void *settings)
{
    const load l = load_of(device, shape, settings);
    const gemm_spread *spread = &l.spread;
    double steps = spread->per_sm * (double)l.plan.jobs.steps; /* of the busiest SM */
    double busy = busy_cycles(&l), ending = ending_cycles(&l);

    /* With few warps on the SM, some schedulers idle and the others have no warp to switch to. */
    double per_scheduler = spread->at_once * l.plan.warps / SM_SCHEDULERS;
    double issuing =
        steps * busy * (fmax(1 / per_scheduler, 1) + fit.lone_warp_cost / per_scheduler);
    double load_wait =
        copies_by_hand(shape) ? fit.by_hand_load_cycles : fit.load_cycles / (l.tiling->stages - 1);
    double between = fit.job_cycles + ending + fit.routing_cycles * l.shape->grouped;
    double copied = (double)l.plan.jobs.count * (l.rows + l.cols) *
                    (double)(l.shape->k * gemm_element_bytes(shape));

    /* Blocks of a thin last round take as long to wait as those of a full one. */
    double serial_steps = l.plan.jobs.shared > 0 ? steps / spread->at_once
                                                 : spread->rounds * (double)l.plan.jobs.steps;
    const double cycles[] = {
        issuing + serial_steps * fit.barrier_cycles + fmax(spread->per_sm - 1, 0) * ending,
        serial_steps * load_wait + (spread->rounds - 1) * between,
        steps * l.tiling->tile_m * l.tiling->tile_n * l.plan.step * tensor_cycles(device, shape),
        fit.l2_cycles * copied / device->sm_count,
        memory_cycles(&l),
    };
    double first_bytes = spread->at_once * (l.tiling->stages - 1) * l.line_bytes *
                         (l.tiling->tile_m + l.tiling->tile_n);
    double total = fit.fill_cycles * first_bytes + gemm_slowest(cycles, KSI_COUNT(cycles)) +
                   ending + (l.plan.jobs.shared > 0 ? adding_cycles(&l) : 0);
    return fit.start_us + gemm_launch_gap_us(device) + total / device->clock_mhz;
}

const ksi_cost_model ksi_portable_model = {estimate_us, &fit, sizeof fit,
                                           .constants_file = "families/gemm/portable/fitted.inc"};
