#include "signals/gpu_loader.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"

enum { MOST_LOADED_CANDIDATES = 1024 };

typedef struct known_build {
    uint64_t key;
    ksi_module *module;
    uint64_t constants_hash; /* of those that `module` was filled with */
    bool counted;            /* among the compiles */
    bool permanent;
} known_build;

struct ksi_gpu_loader {
    const ks_device *device;
    ksi_gpu *gpu;
    ksi_compiler *compiler;
    known_build *builds;
    size_t build_count, build_capacity, loaded_count;
    int64_t threads;
};

static const ksi_compile_limits unlimited = {.deadline = INFINITY, .most = INT64_MAX};

/* The pointer is good until the next call. */
static ks_status look_up(ksi_gpu_loader *loader, const ksi_build *build, known_build **known)
{
    uint64_t key = ksi_build_key(build, loader->device->info.capability);
    for (size_t i = loader->build_count; i-- > 0;) {
        *known = &loader->builds[i];
        if ((*known)->key == key)
            return KS_OK;
    }
    KSI_TRY(KSI_RESERVE(loader->builds, loader->build_capacity, loader->build_count + 1));
    *known = &loader->builds[loader->build_count++];
    **known = (known_build){.key = key};
    return KS_OK;
}

static void unload(ksi_gpu_loader *loader, known_build *known)
{
    loader->loaded_count -= known->module != NULL;
    ksi_module_unload(known->module);
    known->module = NULL;
}

static ks_status load(ksi_gpu_loader *loader, known_build *known, const ksi_binary *binary,
                      const ksi_build *build)
{
    uint64_t constants_hash = ksi_constants_hash(build);
    if (known->module && known->constants_hash == constants_hash)
        return KS_OK;
    unload(loader, known);
    KSI_TRY(ksi_module_load(loader->gpu, binary, build, &known->module));
    known->constants_hash = constants_hash;
    loader->loaded_count++;
    return KS_OK;
}

ks_status ksi_gpu_loader_start(ksi_gpu_loader *loader, const ksi_build *build)
{
    return ksi_compiler_start(loader->compiler, build, loader->device->info.capability);
}

static ks_status wait_for_binary(ksi_gpu_loader *loader, const ksi_build *build,
                                 const ksi_compile_limits *limits, const ksi_binary **binary)
{
    return ksi_compiler_get(loader->compiler, build, loader->device->info.capability,
                            limits->deadline, limits->cancelled, binary);
}

ks_status ksi_gpu_loader_bind(ksi_gpu_loader *loader, const ksi_build *build,
                              const ksi_launch *launch, ksi_kernel *kernel)
{
    const ksi_binary *binary;
    known_build *known;
    KSI_TRY(wait_for_binary(loader, build, &unlimited, &binary));
    KSI_TRY(look_up(loader, build, &known));
    known->permanent = true;
    KSI_TRY(load(loader, known, binary, build));
    return ksi_module_bind(known->module, launch, kernel);
}

ks_status ksi_blame(ks_trial *trial, ks_outcome outcome, ks_status status)
{
    switch (status) {
    case KS_OK:
    case KS_ERROR_MEMORY:
    case KS_ERROR_UNAVAILABLE:
    case KS_ERROR_DEVICE_LOST:
    case KS_ERROR_NOT_READY:
        return status;
    default:
        return ksi_trial_fail(trial, outcome, ks_last_error());
    }
}

/* `launch` was zeroed and made without addresses. */
static uint64_t hash_launch(const ks_trial *trial, const ksi_binary *binary,
                            const ksi_launch *launch)
{
    const ks_problem *problem = &trial->problem;
    uint64_t hash = ksi_hash(binary->code_hash, problem->size, sizeof problem->size);
    hash = ksi_hash(hash, problem->trait, sizeof problem->trait);
    for (size_t i = 0; i < problem->family->parameter_count; i++)
        if (ksi_parameter_is_in(problem->family->answer_depends_on, i))
            hash = ksi_mix(hash + trial->config.index[i]);
    hash = ksi_hash(hash, launch->params, sizeof launch->params);
    for (const ksi_step *step = launch->steps; step < launch->steps + launch->step_count; step++) {
        const uint32_t rest[] = {step->entry, step->cluster, step->shared_bytes, step->persistent,
                                 step->dependent};
        hash = ksi_hash(hash, step->grid, sizeof step->grid);
        hash = ksi_hash(hash, step->block, sizeof step->block);
        hash = ksi_hash(hash, rest, sizeof rest);
    }
    for (const ksi_tensor_map *map = launch->maps; map < launch->maps + launch->map_count; map++) {
        const uint32_t rest[] = {map->swizzle_bytes, map->l2_fetch_bytes, map->as_tf32};
        hash = ksi_hash(hash, map->box, sizeof map->box);
        hash = ksi_hash(hash, map->extent, sizeof map->extent);
        hash = ksi_hash(hash, map->stride_bytes, sizeof map->stride_bytes);
        hash = ksi_hash(hash, rest, sizeof rest);
    }
    return hash;
}

/* The driver would read past the end of too short a list. */
static ks_status check_arguments(const ks_family *family, const ksi_binary *binary)
{
    int taken = binary->argument_count;
    if (taken >= 0 && (size_t)taken != family->argument_count)
        return ksi_fail(KS_ERROR_ARGUMENT, "the kernel takes %d arguments, but %zu are described",
                        taken, family->argument_count);
    const ksi_family_ops *ops = family->ops;
    return ops->check_signature ? ops->check_signature(family, binary->image, binary->size) : KS_OK;
}

static ks_status bind_candidate(ksi_gpu_loader *loader, ks_trial *trial, const ksi_build *build,
                                const ksi_binary *binary, known_build *known, ksi_kernel *kernel)
{
    static void *const no_buffers[KSI_MAX_ARGUMENTS];
    const ks_family *family = trial->problem.family;
    ksi_launch launch;
    memset(&launch, 0, sizeof launch);
    KSI_TRY(family->ops->test_launch(loader->device, &trial->problem, &trial->config, no_buffers,
                                     &launch));
    if (launch.arguments)
        KSI_TRY(check_arguments(family, binary));
    size_t main_step = ksi_launch_main_step(&launch);
    const ksi_step *step = &launch.steps[main_step];
    trial->launch_hash = ksi_mix(hash_launch(trial, binary, &launch) ^ ksi_constants_hash(build));
    KSI_TRY(ks_trial_set_signal(trial, "shared_bytes",
                                (double)binary->static_shared_bytes + step->shared_bytes));

    double blocks_along_x = step->grid[0];
    if (loader->gpu) {
        KSI_TRY(load(loader, known, binary, build));
        KSI_TRY(ksi_module_bind(known->module, &launch, kernel));
        KSI_TRY(ks_trial_set_signal(trial, "occupancy", kernel->occupancy));
        blocks_along_x = ksi_kernel_grid_x(kernel, &launch, main_step);
    }
    double threads = (double)step->block[0] * step->block[1] * step->block[2];
    KSI_TRY(ks_trial_set_signal(trial, "threads", threads));
    return ks_trial_set_signal(trial, "blocks", blocks_along_x * step->grid[1] * step->grid[2]);
}

static ks_status load_build(ksi_gpu_loader *loader, ks_trial *trial, const ksi_build *build,
                            const ksi_compile_limits *limits, ksi_kernel *kernel)
{
    if (build->is_cublaslt) { /* which has no compile facts */
        if (loader->gpu)
            *kernel = ksi_cublaslt_kernel(loader->gpu);
        return KS_OK;
    }
    known_build *known;
    const ksi_binary *binary;
    KSI_TRY(look_up(loader, build, &known));
    known->counted = true;
    const ks_family *family = trial->problem.family;
    ks_status status = wait_for_binary(loader, build, limits, &binary);
    if (status == KS_ERROR_COMPILE && family->ops->explain_compile_error)
        family->ops->explain_compile_error(family);
    KSI_TRY(ksi_blame(trial, KS_OUTCOME_COMPILE_FAILED, status));
    if (!binary)
        return KS_OK;

    KSI_TRY(ks_trial_set_signal(trial, "registers", binary->registers));
    KSI_TRY(ks_trial_set_signal(trial, "spill_bytes", binary->spill_bytes));
    KSI_TRY(ks_trial_set_signal(trial, "code_bytes", (double)ksi_binary_code_bytes(binary)));
    KSI_TRY(ks_trial_set_signal(trial, "compile_seconds", binary->compile_seconds));
    return ksi_blame(trial, KS_OUTCOME_LAUNCH_FAILED,
                     bind_candidate(loader, trial, build, binary, known, kernel));
}

static ks_status describe_build(const ksi_gpu_loader *loader, ks_trial *trial, ksi_build *build)
{
    const ksi_family_ops *ops = trial->problem.family->ops;
    return ksi_blame(trial, KS_OUTCOME_COMPILE_FAILED,
                     ops->build(loader->device, &trial->problem, &trial->config, build));
}

static ks_status load_trial(ksi_gpu_loader *loader, ks_trial *trial,
                            const ksi_compile_limits *limits, ksi_kernel *kernel)
{
    ksi_build build = {0};
    ks_status status = describe_build(loader, trial, &build);
    if (status == KS_OK && trial->outcome == KS_OUTCOME_OK)
        status = load_build(loader, trial, &build, limits, kernel);
    free(build.options.data);
    return status;
}

ks_status ksi_gpu_loader_load(ksi_gpu_loader *loader, ks_trial *trial, ksi_kernel *kernel)
{
    return load_trial(loader, trial, &unlimited, kernel);
}

/* KS_ERROR_NOT_READY if it is a new build, and no more are allowed. */
static ks_status start_within(ksi_gpu_loader *loader, const ksi_build *build, int64_t allowed,
                              int64_t *compiles)
{
    known_build *known;
    KSI_TRY(look_up(loader, build, &known));
    if (known->counted)
        return KS_OK;
    if (*compiles >= allowed)
        return KS_ERROR_NOT_READY;
    ++*compiles;
    known->counted = true;
    return ksi_gpu_loader_start(loader, build);
}

static ks_status start_batch(ksi_gpu_loader *loader, ks_trial *const *trials, size_t count,
                             int64_t allowed, size_t *started, int64_t *compiles)
{
    for (*started = 0; *started < count; ++*started) {
        ksi_build build = {0};
        ks_status status = describe_build(loader, trials[*started], &build);
        if (status == KS_OK && trials[*started]->outcome == KS_OUTCOME_OK && !build.is_cublaslt)
            status = start_within(loader, &build, allowed, compiles);
        free(build.options.data);
        if (status != KS_OK)
            return status == KS_ERROR_NOT_READY ? KS_OK : status;
    }
    return KS_OK;
}

ks_status ksi_gpu_loader_compile(ksi_gpu_loader *loader, ks_trial *const *trials, size_t count,
                                 const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    int64_t allowed = limits->most, fresh = 0;
    if (limits->on_idle_threads)
        allowed = ksi_min(allowed,
                          ksi_max(1, loader->threads - ksi_compiler_unfinished(loader->compiler)));
    size_t started;
    *done = 0;
    KSI_TRY(start_batch(loader, trials, count, allowed, &started, &fresh));
    *compiles += fresh;
    for (; *done < started; ++*done) {
        ksi_kernel kernel;
        ksi_gpu_loader_trim(loader);
        ks_status status = load_trial(loader, trials[*done], limits, &kernel);
        if (status != KS_OK)
            return status == KS_ERROR_NOT_READY ? KS_OK : status;
    }
    return KS_OK;
}

void ksi_gpu_loader_trim(ksi_gpu_loader *loader)
{
    if (loader->loaded_count <= MOST_LOADED_CANDIDATES)
        return;
    for (size_t i = 0; i < loader->build_count; i++)
        if (!loader->builds[i].permanent)
            unload(loader, &loader->builds[i]);
}

ks_status ksi_gpu_loader_create(const ks_device *device, ksi_gpu *gpu,
                                const ks_collector_options *options, ksi_gpu_loader **loader)
{
    *loader = NULL;
    ksi_compiler *compiler;
    const ksi_compiler_options compiling = {.cache_dir = options->cache_dir,
                                            .read_only_cache_dir = options->read_only_cache_dir,
                                            .cache_limit_bytes = options->cache_limit_bytes,
                                            .threads = options->compile_threads};
    KSI_TRY(ksi_compiler_create(&compiling, &compiler));
    *loader = malloc(sizeof **loader);
    if (!*loader) {
        ksi_compiler_destroy(compiler);
        return ksi_out_of_memory();
    }
    **loader = (ksi_gpu_loader){
        .device = device, .gpu = gpu, .compiler = compiler, .threads = options->compile_threads};
    return KS_OK;
}

void ksi_gpu_loader_destroy(ksi_gpu_loader *loader)
{
    if (!loader)
        return;
    for (size_t i = 0; i < loader->build_count; i++)
        unload(loader, &loader->builds[i]);
    ksi_compiler_destroy(loader->compiler);
    free(loader->builds);
    free(loader);
}
