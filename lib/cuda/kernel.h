/* Loading binaries and launching them. Loading and binding are safe during a stream capture. */
#pragma once

#include "cuda/compiler.h"
#include "cuda/gpu.h"

typedef struct ksi_module ksi_module;

/* Loads eagerly, and fills the build's constants. The module then serves every CUDA context on the
 * GPU, and each of the others loads it at its first launch. */
ks_status ksi_module_load(ksi_gpu *gpu, const ksi_binary *binary, const ksi_build *build,
                          ksi_module **module);
void ksi_module_unload(ksi_module *module);

/* One binary with other constants is another module. */
uint64_t ksi_constants_hash(const ksi_build *build);

/* A module made ready for launches of one geometry. A plain value that owns nothing. */
typedef struct ksi_kernel {
    ksi_gpu *gpu;
    struct ksi_cublaslt *cublaslt;   /* if not NULL, it runs the launch, and the rest is 0 */
    struct ksi_constants *constants; /* its module's, or NULL if that has none */
    struct CUkern_st *functions[KSI_MAX_STEPS]; /* by step */
    uint32_t resident_blocks[KSI_MAX_STEPS];    /* what the GPU holds at once */
    uint32_t step_count, main_step;
    double occupancy; /* of the main kernel, from 0 to 1 */
} ksi_kernel;

/* KS_ERROR_ILLEGAL, and why, if it could not be launched so. Safe from any thread. */
ks_status ksi_module_bind(ksi_module *module, const ksi_launch *launch, ksi_kernel *kernel);

/* For a build that is_cublaslt, in place of loading and binding. */
ksi_kernel ksi_cublaslt_kernel(ksi_gpu *gpu);

/* The warm path: encodes the tensor maps into `launch` and enqueues its steps. */
ks_status ksi_kernel_launch(const ksi_kernel *kernel, ksi_launch *launch, ks_stream stream);

/* As in its binary. */
int ksi_module_argument_count(const ksi_module *module);

/* The blocks along x that a step is really launched with. */
static inline uint32_t ksi_kernel_grid_x(const ksi_kernel *kernel, const ksi_launch *launch,
                                         size_t step)
{
    uint32_t wanted = launch->steps[step].grid[0], resident = kernel->resident_blocks[step];
    return launch->steps[step].persistent && wanted > resident ? resident : wanted;
}
