#include "runtime/context_search.h"

#include "signals/collector.h"

ks_status ksi_context_search(ks_context *context, ks_tune_options options, ks_run **run)
{
    options.struct_size = sizeof options;
    options.results = context->results;
    const ks_collector_options collecting = {
        KS_COLLECTOR_OPTIONS_INIT,
        .cache_dir = context->cache_dir,
        .read_only_cache_dir = context->read_only_cache_dir,
        .cache_limit_bytes = context->cache_limit_bytes,
    };
    ks_collector *collector;
    KSI_TRY(
        ks_collector_create(options.problems[0]->family, context->device, &collecting, &collector));
    ks_status status = ks_tune(collector, &options, run);
    ksi_collector_close(collector); /* the run keeps it, and must hold nothing of the GPU */
    ks_collector_release(collector);
    return status;
}

ks_status ksi_context_save(ks_context *context)
{
    return ksi_results_have_file(context->results) ? ks_results_save(context->results) : KS_OK;
}
