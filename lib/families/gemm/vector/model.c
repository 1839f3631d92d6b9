/* The vector kernel's time: that of memory, of an SM's instructions or of one block's waits for its
 * loads, whichever is longest. Most constants count cycles of the GPU's top clock. */
#include "families/gemm/vector/vector.h"

static struct {
    double start_us; /* from the end of one kernel to the first load of the next */

    /* A warp's step keeps one scheduler busy: per multiply-add, per 16-bit element that it widens,
     * per load of the matrix, per element of the vectors that it copies, and per read of them. */
    double fma_cycles, widen_cycles, load_cycles, copy_cycles, read_cycles;
    double line_cycles;    /* of L1, for each cache line that a load touches */
    double lone_warp_cost; /* the factor on a warp's instructions if no other warp runs */
    double wait_cycles;    /* for a step's loads */

    /* Memory's nominal time is scaled by the sum of these: a base, for an unaligned matrix, and for
     * all SMs idle. A step that reads only one sector of each row costs more if k is contiguous,
     * since no other block wants the rest of the cache line, or if blocks are at different k. */
    double memory, unaligned_cost, idle_cost;
    double short_run_cost, short_k_run_cost, uneven_run_cost;

    double block_cycles, job_cycles;          /* to start a block: the SM's work, and the wait */
    double lone_block_cycles;                 /* between two, if no other keeps memory busy */
    double sum_cycles, output_cycles;         /* per sum that a thread has, and that it stores */
    double adding_cycles, adding_byte_cycles; /* stream-K's second kernel */
    double adding_slot_cycles;                /* for each sum that one of its threads waits for */
    double term_cycles;                       /* to load C or the bias, once the sums are ready */
} fit = {
#include "families/gemm/vector/fitted.inc"
};

enum { SECTOR_BYTES = 32, CACHE_LINE_BYTES = 128 };

static int loads_in_patch(const vector_form *form)
{
    return form->lines * form->depth / form->grain;
}

static double warp_step_cycles(const ks_device_info *device, const gemm_shape *shape,
                               const vector_plan *plan)
{
    const vector_form *form = &plan->form;
    double fma = fit.fma_cycles * SM_SCHEDULERS * WARP / gemm_ffma_lanes(device);
    return form->lines * form->depth *
               (fma * form->vectors + fit.widen_cycles * (shape->dtype != KS_F32)) +
           fit.load_cycles * loads_in_patch(form) + fit.copy_cycles * plan->copies +
           fit.read_cycles * form->vectors * form->depth / 4;
}

/* Of the matrix as it lies in memory, where rows are taken to be packed. */
static double row_bytes(const gemm_shape *shape, const vector_form *form)
{
    return (double)((form->k_contiguous ? shape->k : form->all_lines) * gemm_element_bytes(shape));
}

/* The cache lines that a warp's loads touch in a step. */
static double warp_step_lines(const gemm_shape *shape, const vector_plan *plan)
{
    const vector_form *form = &plan->form;
    double element = (double)gemm_element_bytes(shape);
    double lanes = (double)ksi_min(form->k_contiguous ? plan->along : plan->across, WARP);
    double in_row = fmin(ceil(lanes * form->grain * element / CACHE_LINE_BYTES),
                         row_bytes(shape, form) / CACHE_LINE_BYTES);
    double of_matrix = fmax(WARP / lanes * in_row, 1);
    bool vectors_k_contiguous = form->thin_m ? !shape->a_transposed : shape->b_transposed;
    double of_vectors = vectors_k_contiguous ? 1 : form->vectors * element / 2;
    return loads_in_patch(form) * of_matrix + plan->copies * of_vectors;
}

static double memory_cycles(const ks_device_info *device, const gemm_shape *shape,
                            const vector_settings *settings, const vector_plan *plan, double busy)
{
    double element = (double)gemm_element_bytes(shape);
    double run_bytes = element * (plan->form.k_contiguous ? plan->step : settings->width);
    double run_cost = plan->form.k_contiguous                    ? fit.short_k_run_cost
                      : settings->stream_k == GEMM_STREAM_K_EVEN ? fit.uneven_run_cost
                                                                 : fit.short_run_cost;
    double shortness = SECTOR_BYTES * fmax(1 / run_bytes - 1 / row_bytes(shape, &plan->form), 0);
    double cost = fit.memory + run_cost * shortness + fit.unaligned_cost * (plan->form.grain == 1) +
                  fit.idle_cost * (1 - busy);
    double bytes = (double)(shape->m + shape->n) * (double)shape->k * element +
                   (double)(shape->m * shape->n * gemm_output_bytes(shape)) * (1 + shape->has_c);
    return cost * (double)shape->batch * bytes * 1e6 * device->clock_mhz /
           device->memory_bytes_per_second;
}

static double warp_ending_cycles(const vector_settings *settings, const vector_plan *plan)
{
    double outputs = ceil((double)plan->form.vectors * settings->width / (settings->warps * WARP));
    return fit.sum_cycles * (plan->form.vectors * plan->form.lines + outputs * plan->parts) +
           fit.output_cycles * outputs;
}

static double estimate_us(const ks_device_info *device, const void *problem, const void *given)
{
    const gemm_shape *shape = problem;
    const vector_settings *settings = given;
    const vector_plan plan = ksi_vector_plan(device, shape, settings);
    const gemm_spread spread = gemm_spread_of(device, &plan.jobs, plan.workers, plan.resident);
    double steps = spread.per_sm * (double)plan.jobs.steps; /* of the busiest SM */
    double serial_steps =
        plan.jobs.shared > 0 ? steps / spread.at_once : spread.rounds * (double)plan.jobs.steps;
    double step = warp_step_cycles(device, shape, &plan);
    double ending = warp_ending_cycles(settings, &plan);
    double per_scheduler = (double)settings->warps / SM_SCHEDULERS;

    const double cycles[] = {
        per_scheduler * (steps * step + spread.per_sm * ending) + spread.per_sm * fit.block_cycles,
        steps * settings->warps * fit.line_cycles * warp_step_lines(shape, &plan),
        serial_steps * (fit.wait_cycles + fit.lone_warp_cost * step) +
            (spread.rounds - 1) * (fit.job_cycles + ending),
        memory_cycles(device, shape, settings, &plan, spread.busy),
    };
    double total = gemm_slowest(cycles, KSI_COUNT(cycles)) + ending +
                   (spread.rounds - 1) * fit.lone_block_cycles / spread.at_once +
                   fit.term_cycles * (shape->has_c || shape->bias);
    double gaps_us = gemm_launch_gap_us(device);
    if (plan.jobs.shared > 0) {
        double bytes = (double)ksi_gemm_partial_sums_bytes(shape, &plan.jobs);
        total += fit.adding_cycles + fit.adding_byte_cycles * bytes / device->sm_count +
                 fit.adding_slot_cycles * ksi_gemm_slots_per_adder(&plan.jobs);
        gaps_us *= 2;
    }
    return fit.start_us + gaps_us + total / device->clock_mhz;
}

const ksi_cost_model ksi_vector_model = {estimate_us, &fit, sizeof fit,
                                         "families/gemm/vector/fitted.inc", &ksi_vector_correction};
