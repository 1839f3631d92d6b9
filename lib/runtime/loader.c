#include "runtime/loader.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/config.h"
#include "model/vendor.h"

static const double shortest_pause_seconds = 0.25, longest_pause_seconds = 10;

/* Both lists only grow, at their heads, so that they can be read without a lock. */
typedef struct loaded_variant {
    struct loaded_variant *next;
    ksi_variant variant;
} loaded_variant;

typedef struct loaded_module {
    struct loaded_module *next;
    uint64_t key;
    ksi_module *module;
    int32_t nvrtc_version;
    loaded_variant *_Atomic variants;
} loaded_module;

struct ksi_loader {
    const ks_device *device;
    ksi_gpu *gpu;
    ksi_compiler *compiler;
    atomic_bool cancelled;

    /* For adding to each list. They are separate, so that a variant need not wait for a load. */
    pthread_mutex_t module_lock, variant_lock;
    loaded_module *_Atomic modules;
    loaded_module cublaslt; /* has variants but no code, and is not in that list */

    _Atomic double paused_until, next_pause_seconds; /* after running out of memory */
};

ks_status ksi_loader_create(const ks_device *device, ksi_gpu *gpu,
                            const ksi_compiler_options *options, ksi_loader **loader)
{
    ksi_compiler *compiler;
    KSI_TRY(ksi_compiler_create(options, &compiler));
    *loader = malloc(sizeof **loader);
    if (!*loader) {
        ksi_compiler_destroy(compiler);
        return ksi_out_of_memory();
    }
    **loader = (ksi_loader){device, gpu, compiler, .module_lock = PTHREAD_MUTEX_INITIALIZER,
                            .variant_lock = PTHREAD_MUTEX_INITIALIZER};
    return KS_OK;
}

static void free_variants(const loaded_module *module)
{
    for (loaded_variant *variant = module->variants, *next; variant; variant = next) {
        next = variant->next;
        ks_family_release((ks_family *)variant->variant.config.family);
        free(variant);
    }
}

void ksi_loader_destroy(ksi_loader *loader)
{
    if (!loader)
        return;
    for (loaded_module *module = loader->modules, *next_module; module; module = next_module) {
        free_variants(module);
        next_module = module->next;
        ksi_module_unload(module->module);
        free(module);
    }
    free_variants(&loader->cublaslt);
    ksi_compiler_destroy(loader->compiler);
    free(loader);
}

static loaded_module *find_module(const ksi_loader *loader, uint64_t key)
{
    loaded_module *module = loader->modules;
    while (module && module->key != key)
        module = module->next;
    return module;
}

static ks_status add_module(ksi_loader *loader, uint64_t key, const ksi_binary *binary,
                            const ksi_build *build, loaded_module **added)
{
    loaded_module *module = calloc(1, sizeof *module);
    if (!module)
        return ksi_out_of_memory();
    ks_status status = ksi_module_load(loader->gpu, binary, build, &module->module);
    if (status != KS_OK) {
        free(module);
        return status;
    }
    module->key = key;
    module->nvrtc_version = binary->nvrtc_version;
    module->next = loader->modules;
    loader->modules = *added = module;
    return KS_OK;
}

/* One failure may be a brief peak in memory use, so the pauses start with the second. Then they
 * double. */
static void note_outcome(ksi_loader *loader, ks_status status)
{
    if (status == KS_OK) {
        loader->paused_until = loader->next_pause_seconds = 0;
    } else if (status == KS_ERROR_MEMORY && !ksi_loader_is_pausing(loader)) {
        double pause = loader->next_pause_seconds;
        loader->paused_until = ksi_now() + pause;
        loader->next_pause_seconds =
            fmin(fmax(2 * pause, shortest_pause_seconds), longest_pause_seconds);
    }
}

bool ksi_loader_is_pausing(const ksi_loader *loader)
{
    return ksi_now() < loader->paused_until;
}

static ks_status compile_and_load(ksi_loader *loader, uint64_t key, const ksi_build *build,
                                  loaded_module **module)
{
    const ksi_binary *binary;
    ks_status status = ksi_compiler_get(loader->compiler, build, loader->device->info.capability,
                                        INFINITY, &loader->cancelled, &binary);
    if (status != KS_OK)
        return loader->cancelled ? KS_ERROR_CANCELLED : status;
    pthread_mutex_lock(&loader->module_lock);
    *module = find_module(loader, key);
    status = *module ? KS_OK : add_module(loader, key, binary, build, module);
    pthread_mutex_unlock(&loader->module_lock);
    return status;
}

static ks_status get_module(ksi_loader *loader, const ksi_build *build, ksi_effort effort,
                            loaded_module **module)
{
    *module = &loader->cublaslt;
    if (build->is_cublaslt)
        return KS_OK;
    int32_t capability = loader->device->info.capability;
    uint64_t key = ksi_build_key(build, capability) ^ ksi_constants_hash(build);
    if ((*module = find_module(loader, key)))
        return KS_OK;
    if (effort == KSI_START)
        KSI_TRY(ksi_compiler_start(loader->compiler, build, capability));
    if (effort != KSI_WAIT)
        return ksi_fail(KS_ERROR_NOT_READY, "the kernel is not loaded");
    ks_status status = compile_and_load(loader, key, build, module);
    note_outcome(loader, status);
    return status;
}

static bool is_same(const ksi_variant *a, const ksi_variant *b)
{
    return ksi_config_equal(&a->config, &b->config) &&
           memcmp(&a->kernel, &b->kernel, sizeof a->kernel) == 0;
}

/* Sizes share their variants, so there are only as many as the space has. */
static ks_status share_variant(ksi_loader *loader, loaded_module *module, const ksi_variant *wanted,
                               const ksi_variant **variant)
{
    pthread_mutex_lock(&loader->variant_lock);
    loaded_variant *shared = module->variants;
    while (shared && !is_same(&shared->variant, wanted))
        shared = shared->next;
    if (!shared && (shared = malloc(sizeof *shared))) {
        *shared = (loaded_variant){module->variants, *wanted};
        shared->variant.nvrtc_version = module->nvrtc_version;
        ksi_retain(wanted->config.family);
        module->variants = shared;
    }
    pthread_mutex_unlock(&loader->variant_lock);
    *variant = shared ? &shared->variant : NULL;
    return shared ? KS_OK : ksi_out_of_memory();
}

ks_status ksi_loader_get(ksi_loader *loader, const ks_problem *problem, const ks_config *config,
                         ksi_effort effort, const ksi_variant **variant)
{
    const ksi_family_ops *ops = problem->family->ops;
    if (!ops->build)
        return ksi_fail(
            KS_ERROR_UNSUPPORTED,
            "%s has no CUDA kernel to load; ks_results_choose() gives its configuration",
            problem->family->name);
    ksi_build build = {0};
    loaded_module *module;
    ks_status status = ops->build(loader->device, problem, config, &build);
    if (status == KS_OK)
        status = build.options.failed ? ksi_out_of_memory()
                                      : get_module(loader, &build, effort, &module);
    free(build.options.data);
    KSI_TRY(status);

    static void *const no_buffers[KSI_MAX_ARGUMENTS];
    ksi_launch geometry;
    ksi_variant wanted = {.config = *config};
    if (build.is_cublaslt) {
        wanted.kernel = ksi_cublaslt_kernel(loader->gpu);
        return share_variant(loader, module, &wanted, variant);
    }
    wanted.argument_count = ksi_module_argument_count(module->module);
    KSI_TRY(ops->test_launch(loader->device, problem, config, no_buffers, &geometry));
    KSI_TRY(ksi_module_bind(module->module, &geometry, &wanted.kernel));
    return share_variant(loader, module, &wanted, variant);
}

const ksi_variant *ksi_loader_vendors(ksi_loader *loader, const ks_problem *problem,
                                      size_t workspace_bytes)
{
    ksi_vendor_configs list;
    ksi_vendor_configs_list(loader->device, problem, &list);
    const ksi_variant *variant;
    for (const ks_config *config = list.items; config < list.items + list.count; config++)
        if (ksi_config_workspace_bytes(loader->device, problem, config) <= workspace_bytes &&
            ksi_loader_get(loader, problem, config, KSI_IF_LOADED, &variant) == KS_OK)
            return variant;
    return NULL;
}

const ksi_variant *ksi_loader_substitute(ksi_loader *loader, const ks_problem *problem,
                                         size_t workspace_bytes)
{
    const ksi_family_ops *ops = problem->family->ops;
    const ksi_variant *best = ksi_loader_vendors(loader, problem, workspace_bytes), *variant;
    if (best)
        return best;
    double best_us = INFINITY;
    for (loaded_module *module = loader->modules; module; module = module->next) {
        for (loaded_variant *known = module->variants; known; known = known->next) {
            const ks_config *config = &known->variant.config;
            if (config->family != problem->family ||
                ksi_config_why_illegal(loader->device, problem, config) ||
                ksi_config_workspace_bytes(loader->device, problem, config) > workspace_bytes)
                continue;
            /* For this problem, the configuration may need another binary than it did before. */
            double time_us =
                ops->estimate_us ? ops->estimate_us(loader->device, problem, config) : 0;
            if (time_us < best_us &&
                ksi_loader_get(loader, problem, config, KSI_IF_LOADED, &variant) == KS_OK) {
                best = variant;
                best_us = time_us;
            }
        }
    }
    return best;
}

void ksi_loader_cancel(ksi_loader *loader)
{
    loader->cancelled = true;
}

void ksi_loader_add_counts(const ksi_loader *loader, ks_context_stats *stats)
{
    int64_t compiles, disk_hits;
    ksi_compiler_counts(loader->compiler, &compiles, &disk_hits);
    stats->compiles += compiles;
    stats->disk_cache_hits += disk_hits;
    for (loaded_module *module = loader->modules; module; module = module->next)
        stats->kernels_loaded++;
}
