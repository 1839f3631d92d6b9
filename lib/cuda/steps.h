/* A launch's steps in the driver's terms. Private to lib/cuda. */
#pragma once

#include "cuda/contexts.h"
#include "cuda/kernel.h"
#include "cuda/tensor_maps.h"

enum { KSI_MAX_ATTRIBUTES = 2 };

static inline CUlaunchConfig ksi_configure(const ksi_step *step, uint32_t grid_x, bool overlaps,
                                           CUlaunchAttribute *attributes)
{
    unsigned count = 0;
    if (step->cluster > 1) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attributes[count].value.clusterDim.x = step->cluster;
        attributes[count].value.clusterDim.y = 1;
        attributes[count++].value.clusterDim.z = 1;
    }
    if (overlaps) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    return (CUlaunchConfig){
        .gridDimX = grid_x,
        .gridDimY = step->grid[1],
        .gridDimZ = step->grid[2],
        .blockDimX = step->block[0],
        .blockDimY = step->block[1],
        .blockDimZ = step->block[2],
        .sharedMemBytes = step->shared_bytes,
        .attrs = attributes,
        .numAttrs = count,
    };
}

/* All but the stream. The result points to `attributes`. */
static inline CUlaunchConfig ksi_configure_step(const ksi_kernel *kernel, const ksi_launch *launch,
                                                size_t step, bool may_overlap,
                                                CUlaunchAttribute attributes[KSI_MAX_ATTRIBUTES])
{
    bool overlaps =
        may_overlap && launch->steps[step].dependent && kernel->gpu->device->info.capability >= 90;
    return ksi_configure(&launch->steps[step], ksi_kernel_grid_x(kernel, launch, step), overlaps,
                         attributes);
}

/* Each of our kernels that uses programmatic dependent launch also triggers the next kernel. */
static inline bool ksi_ends_in_trigger(const ksi_launch *launch)
{
    return launch->step_count > 0 && launch->steps[launch->step_count - 1].dependent;
}

/* Gets a step's configuration, all but the stream. */
typedef ks_status ksi_step_fn(void *target, CUkernel function, CUlaunchConfig *config,
                              void **arguments);

/* Encodes the tensor maps into `launch`, and hands its steps over in order. The first overlaps what
 * comes before it only if `follows_trigger`. */
static inline ks_status ksi_submit_steps(const ksi_kernel *kernel, ksi_launch *launch,
                                         bool follows_trigger, ksi_step_fn *submit, void *target)
{
    KSI_TRY(ksi_encode_tensor_maps(kernel->gpu->maps, launch));
    void *params = launch->params;
    void **arguments = launch->arguments ? launch->arguments : &params;
    for (size_t i = 0; i < launch->step_count; i++) {
        CUlaunchAttribute attributes[KSI_MAX_ATTRIBUTES];
        bool may_overlap = i > 0 || follows_trigger;
        CUlaunchConfig config = ksi_configure_step(kernel, launch, i, may_overlap, attributes);
        if (launch->steps[i].overlap_flag)
            launch->params[launch->steps[i].overlap_flag] =
                may_overlap && launch->steps[i].dependent;
        KSI_TRY(submit(target, kernel->functions[i], &config, arguments));
    }
    return KS_OK;
}
