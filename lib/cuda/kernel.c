#include "cuda/kernel.h"

#include <stdlib.h>

#include "base/exit.h"
#include "base/numbers.h"
#include "cuda/capture.h"
#include "cuda/constants.h"
#include "cuda/cublaslt.h"
#include "cuda/drain.h"
#include "cuda/steps.h"

enum { WARP = 32, PORTABLE_CLUSTER = 8, MAX_GRID_YZ = 65535, MAX_BLOCK_Z = 64 };

typedef struct entry {
    CUkernel kernel;
    int most_threads, most_dynamic_shared_bytes;
} entry;

struct ksi_module {
    ksi_gpu *gpu;
    CUlibrary library;
    ksi_constants *constants;
    entry entries[KSI_MAX_STEPS];
    int argument_count;
};

/* Asking for its function is what makes a lazy driver load a kernel. The shared-memory limit is
 * raised once and for all, since launches of different sizes may share the kernel. */
static ks_status load_entry(const ksi_module *module, const char *name, entry *loaded)
{
    KSI_TRY(KSI_CU(LibraryGetKernel, &loaded->kernel, module->library, name));
    CUkernel kernel = loaded->kernel;
    CUdevice gpu = module->gpu->handle;
    CUfunction function;
    int static_bytes;
    KSI_TRY(KSI_CU(KernelGetFunction, &function, kernel));
    KSI_TRY(KSI_CU(KernelGetAttribute, &loaded->most_threads,
                   CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel, gpu));
    KSI_TRY(KSI_CU(KernelGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel,
                   gpu));
    loaded->most_dynamic_shared_bytes =
        (int)module->gpu->device->info.shared_bytes_per_block - static_bytes;
    return KSI_CU(KernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  loaded->most_dynamic_shared_bytes, kernel, gpu);
}

uint64_t ksi_constants_hash(const ksi_build *build)
{
    uint64_t hash = KSI_HASH_START;
    for (size_t i = 0; i < build->constant_count; i++) {
        const ksi_constant *constant = &build->constants[i];
        hash = ksi_hash(ksi_hash_string(hash, constant->name), constant->data, constant->size);
    }
    return hash;
}

static ks_status load(ksi_module *module, const ksi_binary *binary, const ksi_build *build)
{
    CUlibrary library;
    ksi_drain(module->gpu);
    KSI_TRY(KSI_CU(LibraryLoadData, &library, binary->image, NULL, NULL, 0, NULL, NULL, 0));
    module->library = library;
    for (size_t i = 0; i < KSI_MAX_STEPS && binary->entries[i]; i++)
        KSI_TRY(load_entry(module, binary->entries[i], &module->entries[i]));
    ksi_prepare_next_drain(module->gpu, binary->image);
    if (build->constant_count == 0)
        return KS_OK;
    KSI_TRY(ksi_constants_create(library, build, &module->constants));
    return ksi_constants_fill(module->constants, NULL);
}

/* Loading may be the work of a background thread, which must not be in the driver at the exit. */
static ks_status begin_loading(ksi_gpu *gpu, ksi_gpu_scope *scope)
{
    KSI_TRY(ksi_delay_exit());
    ks_status status = ksi_gpu_enter_to_load(gpu, scope);
    if (status != KS_OK)
        ksi_allow_exit();
    return status;
}

static void end_loading(const ksi_gpu_scope *scope)
{
    ksi_gpu_leave(scope);
    ksi_allow_exit();
}

ks_status ksi_module_load(ksi_gpu *gpu, const ksi_binary *binary, const ksi_build *build,
                          ksi_module **module)
{
    *module = NULL;
    ksi_module *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return ksi_out_of_memory();
    loaded->gpu = gpu;
    loaded->argument_count = binary->argument_count;

    ksi_gpu_scope scope;
    ks_status status = begin_loading(gpu, &scope);
    if (status == KS_OK) {
        status = load(loaded, binary, build);
        end_loading(&scope);
    }
    if (status != KS_OK) {
        ksi_module_unload(loaded);
        return ksi_fail_in(status, "cannot load %s", binary->entries[0]);
    }
    *module = loaded;
    return KS_OK;
}

void ksi_module_unload(ksi_module *module)
{
    if (!module)
        return;
    if (module->library && !ksi_gpu_is_inherited(module->gpu)) {
        ksi_drain(module->gpu);
        ksi_gpu_scope scope = ksi_gpu_relax_capture();
        ksi_cu.LibraryUnload(module->library);
        ksi_gpu_leave(&scope);
    }
    free(module->constants);
    free(module);
}

int ksi_module_argument_count(const ksi_module *module)
{
    return module->argument_count;
}

static ks_status check_geometry(const ks_device_info *gpu, const entry *kernel,
                                const ksi_step *step)
{
    const uint32_t *grid = step->grid, *block = step->block;
    double threads = (double)block[0] * block[1] * block[2];
    if (threads < 1 || threads > kernel->most_threads || block[2] > MAX_BLOCK_Z)
        return ksi_fail(KS_ERROR_ILLEGAL,
                        "a block of %ux%ux%u threads is not possible: this kernel allows 1 to %d, "
                        "at most %d along z",
                        block[0], block[1], block[2], kernel->most_threads, MAX_BLOCK_Z);
    if (!grid[0] || !grid[1] || !grid[2] || grid[0] > INT32_MAX || grid[1] > MAX_GRID_YZ ||
        grid[2] > MAX_GRID_YZ)
        return ksi_fail(KS_ERROR_ILLEGAL, "a grid of %ux%ux%u blocks is outside CUDA's limits",
                        grid[0], grid[1], grid[2]);
    if (step->shared_bytes > (uint32_t)kernel->most_dynamic_shared_bytes)
        return ksi_fail(KS_ERROR_ILLEGAL,
                        "it needs %u bytes of dynamic shared memory, and this GPU leaves it %d",
                        step->shared_bytes, kernel->most_dynamic_shared_bytes);
    if (step->cluster > 1 && gpu->capability < 90)
        return ksi_fail(KS_ERROR_ILLEGAL, "clusters need sm_90 or later");
    if (step->cluster > 1 && grid[0] % step->cluster != 0)
        return ksi_fail(KS_ERROR_ILLEGAL, "%u blocks do not divide into clusters of %u", grid[0],
                        step->cluster);
    return KS_OK;
}

/* A cluster lies within one group of SMs, so some SMs may be left over. */
static ks_status count_clustered_blocks(CUfunction function, const ksi_step *step, int *blocks)
{
    CUlaunchAttribute attributes[KSI_MAX_ATTRIBUTES];
    CUlaunchConfig config = ksi_configure(step, step->grid[0], false, attributes);
    int clusters = 0;
    CUresult result = ksi_cu.OccupancyMaxActiveClusters(&clusters, function, &config);
    *blocks = clusters * (int)step->cluster;
    return result == CUDA_ERROR_INVALID_CLUSTER_SIZE
               ? KS_OK
               : ksi_driver_check(result, "cuOccupancyMaxActiveClusters");
}

static ks_status bind_step(const ksi_module *module, const ksi_step *step, size_t index,
                           ksi_kernel *kernel)
{
    const ks_device_info *gpu = &module->gpu->device->info;
    const entry *loaded = &module->entries[step->entry];
    KSI_TRY(check_geometry(gpu, loaded, step));
    if (step->cluster > PORTABLE_CLUSTER)
        KSI_TRY(KSI_CU(KernelSetAttribute, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                       loaded->kernel, module->gpu->handle));

    CUfunction function;
    KSI_TRY(KSI_CU(KernelGetFunction, &function, loaded->kernel));
    int threads = (int)(step->block[0] * step->block[1] * step->block[2]), blocks_per_sm;
    KSI_TRY(KSI_CU(OccupancyMaxActiveBlocksPerMultiprocessor, &blocks_per_sm, function, threads,
                   step->shared_bytes));
    int blocks = blocks_per_sm * gpu->sm_count;
    if (step->cluster > 1)
        KSI_TRY(count_clustered_blocks(function, step, &blocks));
    if (blocks == 0)
        return ksi_fail(KS_ERROR_ILLEGAL, "not one %s fits on this GPU",
                        step->cluster > 1 ? "cluster" : "block");

    kernel->functions[index] = loaded->kernel;
    kernel->resident_blocks[index] = (uint32_t)blocks;
    if (index == kernel->main_step)
        kernel->occupancy =
            (double)(blocks_per_sm * ksi_round_up(threads, WARP)) / gpu->threads_per_sm;
    return KS_OK;
}

ks_status ksi_module_bind(ksi_module *module, const ksi_launch *launch, ksi_kernel *kernel)
{
    *kernel = (ksi_kernel){.gpu = module->gpu,
                           .constants = module->constants,
                           .step_count = (uint32_t)launch->step_count,
                           .main_step = (uint32_t)ksi_launch_main_step(launch)};
    ksi_gpu_scope scope;
    KSI_TRY(begin_loading(module->gpu, &scope));
    ks_status status = KS_OK;
    for (size_t i = 0; status == KS_OK && i < launch->step_count; i++)
        status = bind_step(module, &launch->steps[i], i, kernel);
    end_loading(&scope);
    return status;
}

ksi_kernel ksi_cublaslt_kernel(ksi_gpu *gpu)
{
    return (ksi_kernel){gpu, .cublaslt = gpu->cublaslt};
}

static ks_status enqueue(void *stream, CUkernel kernel, CUlaunchConfig *config, void **arguments)
{
    config->hStream = stream;
    return KSI_CU(LaunchKernelEx, config, (CUfunction)kernel, arguments, NULL);
}

static ks_status enqueue_all(const ksi_kernel *kernel, ksi_launch *launch, ks_stream stream)
{
    if (kernel->cublaslt)
        return ksi_cublaslt_launch(kernel->cublaslt, launch, stream);
    if (kernel->constants)
        KSI_TRY(ksi_constants_fill(kernel->constants, stream));
    if (!ksi_ends_in_trigger(launch) || !ksi_capture_is_open(stream))
        return ksi_submit_steps(kernel, launch, true, enqueue, stream);
    KSI_TRY(ksi_submit_steps(kernel, launch, ksi_capture_ends_in_trigger(stream), enqueue, stream));
    ksi_capture_note_trigger(stream);
    return KS_OK;
}

ks_status ksi_kernel_launch(const ksi_kernel *kernel, ksi_launch *launch, ks_stream stream)
{
    bool pushed;
    KSI_TRY(ksi_context_push(kernel->gpu, stream, &pushed));
    ks_status status = enqueue_all(kernel, launch, stream);
    ksi_context_pop(pushed);
    return status;
}
