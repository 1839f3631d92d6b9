/* What the vector kernel's settings make of threads, shared memory and the grid. */
#include "families/gemm/vector/vector.h"

enum {
    PATCH_WORDS = 32, /* the registers that a thread loads the matrix into */
    USUAL_LINES = 4,  /* among which a thread shares what it reads of the vectors */
    OTHER_REGISTERS = 44,
    AMPLE_WARPS = 16, /* on an SM, to keep memory busy */
};

vector_form ksi_vector_form(const gemm_shape *shape)
{
    vector_form form = {.thin_m = shape->m == shape->n ? shape->b_transposed : shape->m < shape->n};
    int count = (int)ksi_min(shape->m, shape->n);
    bool in_chunks = form.thin_m ? gemm_b_in_chunks(shape) : gemm_a_in_chunks(shape);
    form.k_contiguous = form.thin_m ? shape->b_transposed : !shape->a_transposed;
    form.vectors = count == 1 ? 1 : (count + 1) & ~1;
    form.all_lines = ksi_max(shape->m, shape->n);
    form.grain = in_chunks ? CHUNK_BYTES / (int)gemm_element_bytes(shape) : 1;
    form.lines = in_chunks && !form.k_contiguous ? form.grain : USUAL_LINES;
    form.depth = (in_chunks ? PATCH_WORDS / 4 * form.grain : PATCH_WORDS) / form.lines;
    return form;
}

static void plan_block(const vector_settings *settings, vector_plan *plan)
{
    const vector_form *form = &plan->form;
    int threads = settings->warps * WARP;
    plan->across = settings->width / form->lines;
    plan->along = threads / plan->across;
    plan->step = plan->along * form->depth;
    plan->copies = (plan->step + threads - 1) / threads * form->vectors;
    plan->parts = form->k_contiguous ? (plan->along + WARP - 1) / WARP
                                     : (int)ksi_min(plan->along, settings->warps);
    plan->registers =
        OTHER_REGISTERS + PATCH_WORDS + form->vectors * (form->lines + 2) + 2 * plan->copies;

    int stage_floats = form->vectors * plan->step;
    int part_floats = form->vectors * (settings->width + VECTOR_SUMS_PADDING);
    plan->shared_bytes =
        (int)ksi_max(2LL * stage_floats, (int64_t)plan->parts * part_floats) * (int)sizeof(float);
}

vector_plan ksi_vector_plan(const ks_device_info *device, const gemm_shape *shape,
                            const vector_settings *settings)
{
    vector_plan plan = {.form = ksi_vector_form(shape)};
    plan_block(settings, &plan);
    plan.resident =
        gemm_resident_blocks(device, settings->warps, plan.registers, plan.shared_bytes);
    plan.workers = device->sm_count * ksi_min(plan.resident, AMPLE_WARPS / settings->warps);

    /* The rows of stream-K's slots are read in whole runs. */
    int columns = (int)ksi_round_up(plan.form.vectors, GEMM_ADDING_RUN);
    plan.jobs = plan.form.thin_m
                    ? ksi_gemm_jobs(shape, plan.form.vectors, settings->width, plan.step)
                    : ksi_gemm_jobs(shape, settings->width, columns, plan.step);
    ksi_gemm_share_last_wave(&plan.jobs, settings->stream_k, plan.workers);
    return plan;
}
