#include "runtime/context.h"

#include <stdlib.h>

#include "base/sized.h"
#include "runtime/routing.h"

static ks_status open_results(const ks_context_options *options, ks_results **results)
{
    if (options->store && options->results)
        return ksi_fail(KS_ERROR_ARGUMENT, "give a context either results or a store, not both");
    if (options->store) {
        *results = ksi_results_retain(options->store);
        return KS_OK;
    }
    const char *path = options->results ? options->results : secure_getenv("KS_RESULTS");
    return ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = path && *path ? path : NULL},
        results);
}

static ks_status route_in_background(ks_context *context, const ksi_request *requests, size_t count)
{
    return ksi_route_all(context, requests, count, false);
}

static ks_status fill(ks_context *context, const ks_context_options *options)
{
    if ((unsigned)options->miss > KS_MISS_FAIL)
        return ksi_fail(KS_ERROR_ARGUMENT, "miss is %d, which is no ks_miss", (int)options->miss);
    context->miss = options->miss;
    KSI_TRY(KSI_READ_SIZED(&context->miss_budget, options->miss_budget));
    KSI_TRY(ksi_copy_string(options->cache_dir, &context->cache_dir));
    KSI_TRY(ksi_copy_string(options->read_only_cache_dir, &context->read_only_cache_dir));
    context->cache_limit_bytes = options->cache_limit_bytes;
    KSI_TRY(open_results(options, &context->results));

    context->device = ksi_retain(options->device);
    KSI_TRY(ksi_gpu_open(context->device, &context->gpu));
    const ksi_compiler_options compiler = {.cache_dir = options->cache_dir,
                                           .read_only_cache_dir = options->read_only_cache_dir,
                                           .cache_limit_bytes = options->cache_limit_bytes};
    KSI_TRY(ksi_loader_create(context->device, context->gpu, &compiler, &context->loader));

    context->routes = ksi_routes_create();
    context->repeats = ksi_repeats_create();
    context->misses = ksi_misses_create();
    context->background = ksi_background_create(route_in_background, context);
    bool has_all = context->routes && context->repeats && context->misses && context->background;
    return has_all ? KS_OK : ksi_out_of_memory();
}

/* `options` has its device, which says whether cuBLASLt is allowed. */
static ks_status create(const ks_context_options *options, ks_context **context)
{
    ks_context *created = malloc(sizeof *created);
    if (!created)
        return ksi_out_of_memory();
    *created = (ks_context){
        .refs = 1, .routing = PTHREAD_MUTEX_INITIALIZER, .tuning = PTHREAD_MUTEX_INITIALIZER};
    ks_status status = fill(created, options);
    if (status == KS_OK)
        *context = created;
    else
        ks_context_release(created);
    return status;
}

/* On a copy of `options.device` that allows cuBLASLt or not. */
static ks_status create_on_copy(ks_context_options options, bool allows_cublaslt,
                                ks_context **context)
{
    ks_device *device;
    KSI_TRY(ksi_device_copy(options.device, allows_cublaslt, &device));
    options.device = device;
    ks_status status = create(&options, context);
    ks_device_release(device);
    return status;
}

static ks_status create_with_cublaslt(ks_context_options options, ks_context **context)
{
    ks_context *twin;
    KSI_TRY(create_on_copy(options, false, &twin));
    twin->has_suggested_cublaslt = true;
    twin->miss = twin->miss == KS_MISS_TUNE ? KS_MISS_COMPILE : twin->miss;
    options.results = NULL;
    options.store = twin->results;
    ks_status status = create_on_copy(options, true, context);
    if (status == KS_OK)
        (*context)->without_cublaslt = twin;
    else
        ks_context_release(twin);
    return status;
}

static ks_status read_cublaslt_variable(int64_t *allowed)
{
    const char *value = secure_getenv("KS_CUBLASLT");
    if (value && *value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "KS_CUBLASLT is \"%s\", but must be 0 or 1", value);
    *allowed |= value && *value == '1';
    return KS_OK;
}

ks_status ks_context_create(const ks_context_options *given, ks_context **context)
{
    KSI_REQUIRE_OUT(context);
    ks_context_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    KSI_TRY(read_cublaslt_variable(&options.cublaslt));
    ks_device *current = NULL;
    if (!options.device) {
        KSI_TRY(ks_device_open(KS_CURRENT_DEVICE, &current));
        options.device = current;
    }
    ks_status status = options.cublaslt || options.device->info.allows_cublaslt
                           ? create_with_cublaslt(options, context)
                           : create(&options, context);
    ks_device_release(current);
    return status;
}

const ks_device *ks_context_device(const ks_context *context)
{
    return context ? context->device : NULL;
}

ks_status ks_context_wait(ks_context *context)
{
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    if (context->without_cublaslt)
        KSI_TRY(ks_context_wait(context->without_cublaslt));
    return ksi_background_wait(context->background);
}

ks_status ks_context_reload(ks_context *context)
{
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    KSI_TRY(ks_results_reload(context->results));
    return ksi_route_again(context);
}

ks_status ks_context_export_misses(const ks_context *context, const ks_family *family, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    KSI_REQUIRE(family);
    ksi_record_index *records;
    KSI_TRY(ksi_results_index(context->results, family, context->device, &records));
    ks_status status = ksi_misses_export(context->misses, family, records, context->device, text);
    ksi_index_release(records);
    return status;
}

ks_status ks_context_get_stats(const ks_context *context, ks_context_stats *stats)
{
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    KSI_REQUIRE(stats);
    ks_context_stats counted = {.inexact_problems = ksi_misses_count(context->misses),
                                .substitute_launches = context->substitute_launches};
    ksi_loader_add_counts(context->loader, &counted);
    if (context->without_cublaslt)
        ksi_loader_add_counts(context->without_cublaslt->loader, &counted);
    return ksi_write_sized(stats, &counted, sizeof counted);
}

void ks_context_release(ks_context *context)
{
    if (!context || !ksi_unref(&context->refs))
        return;
    if (context->gpu && ksi_gpu_is_inherited(context->gpu))
        return; /* the parent's threads may have been in the middle of changing it */
    if (context->loader)
        ksi_loader_cancel(context->loader);
    ksi_background_destroy(context->background);
    ksi_misses_destroy(context->misses);
    ks_context_release(context->without_cublaslt);
    free(context->routes);
    ksi_repeats_destroy(context->repeats);
    ksi_loader_destroy(context->loader);
    ksi_gpu_close(context->gpu);
    ks_device_release(context->device);
    ks_results_release(context->results);
    free(context->cache_dir);
    free(context->read_only_cache_dir);
    free(context);
}
