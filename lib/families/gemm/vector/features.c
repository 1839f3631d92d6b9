/* What the network that corrects the vector kernel's cost model is told about a launch. */
#include <math.h>
#include <string.h>

#include "families/gemm/vector/vector.h"

static ksi_network network = {
#include "families/gemm/vector/network.inc"
};

static void describe(const ks_device_info *device, const void *problem, const void *given,
                     double estimate_us, float *features)
{
    const gemm_shape *shape = problem;
    const vector_settings *settings = given;
    const vector_plan plan = ksi_vector_plan(device, shape, settings);
    const vector_form *form = &plan.form;
    const gemm_spread spread = gemm_spread_of(device, &plan.jobs, plan.workers, plan.resident);
    float waves = (float)plan.jobs.count / (float)device->sm_count;
    float steps = (float)plan.jobs.steps, cycles = (float)(estimate_us * device->clock_mhz);
    float bytes = (float)shape->batch * (float)(shape->m + shape->n) *
                  (float)(shape->k * gemm_element_bytes(shape));
    float memory_us = bytes * 1e6F / (float)device->memory_bytes_per_second;

    const float described[] = {
        /* The problem. */
        log2f((float)form->vectors),
        log2f((float)form->all_lines),
        log2f((float)shape->k + 1),
        form->k_contiguous,
        (float)(form->grain == 1),
        (float)(shape->has_c || shape->bias),

        /* A block. */
        log2f((float)settings->width),
        log2f((float)settings->warps),
        log2f((float)plan.across),
        log2f((float)plan.step),
        log2f((float)plan.parts),
        log2f(steps + 1),

        /* The schedule. */
        (float)(plan.jobs.shared > 0),
        (float)(settings->stream_k == GEMM_STREAM_K_EVEN),
        log2f(waves),
        waves / ceilf(waves),
        log2f((float)spread.at_once * (float)settings->warps),
        (float)spread.at_once / (float)plan.resident,
        log2f((float)spread.rounds),
        (float)spread.busy,

        /* How busy the SMs and memory are. */
        log2f(cycles),
        waves * steps * (float)(settings->warps * form->vectors) / cycles,
        memory_us / (float)estimate_us,
    };
    _Static_assert(KSI_COUNT(described) <= KSI_FEATURES, "the network has an input for each");
    memcpy(features, described, sizeof described);
}

const ksi_correction ksi_vector_correction = {describe, &network,
                                              "families/gemm/vector/network.inc"};
