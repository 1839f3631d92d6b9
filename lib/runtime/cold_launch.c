#include "runtime/cold_launch.h"

#include <stdlib.h>

#include "model/config.h"
#include "runtime/context_search.h"
#include "runtime/routing.h"

static bool find_substitute(ks_context *context, const ksi_request *request, ksi_route *route)
{
    route->variant =
        ksi_loader_substitute(context->loader, &request->problem, request->workspace_bytes);
    if (!route->variant)
        return false;
    size_t needed =
        ksi_config_workspace_bytes(context->device, &request->problem, &route->variant->config);
    route->workspace_bytes = needed > route->workspace_bytes ? needed : route->workspace_bytes;
    route->is_substitute = true;
    return true;
}

/* A loaded kernel stands in if the chosen one cannot be had: a host that runs from a filled cache,
 * say, has no compiler for a size that it did not foresee. */
static ks_status wait_for_kernel(ks_context *context, const ksi_request *request, ksi_draft *draft)
{
    ks_status status = ksi_draft_load(context, draft, KSI_WAIT);
    if (status != KS_ERROR_UNAVAILABLE && status != KS_ERROR_COMPILE &&
        status != KS_ERROR_ILLEGAL && status != KS_ERROR_MEMORY)
        return status;
    draft->route.wants_retry = status == KS_ERROR_MEMORY;
    char *cause;
    KSI_TRY(ksi_copy_string(ks_last_error(), &cause));
    if (find_substitute(context, request, &draft->route)) {
        ksi_log(KS_LOG_WARNING, "running a loaded kernel in place of the chosen one: %s", cause);
        status = KS_OK;
    }
    ksi_set_message("%s", cause);
    free(cause);
    return status;
}

static ks_status do_without_loading(ks_context *context, const ksi_request *request,
                                    ksi_draft *draft)
{
    ks_status status = ksi_draft_load(context, draft, KSI_IF_LOADED);
    if (status != KS_ERROR_NOT_READY)
        return status;
    draft->route.wants_retry = true;
    if (find_substitute(context, request, &draft->route))
        return KS_OK;
    return ksi_fail(KS_ERROR_MEMORY, "there was no memory to load a kernel a moment ago; a launch "
                                     "will try again within ten seconds");
}

static ks_status substitute_meanwhile(ks_context *context, const ksi_request *request,
                                      ksi_draft *draft)
{
    ks_status status = ksi_draft_load(context, draft, KSI_START);
    if (status != KS_ERROR_NOT_READY)
        return status;
    bool found = find_substitute(context, request, &draft->route);
    if (found) /* before the thread starts, which marks the route if its load fails */
        ksi_draft_publish(context, draft);
    draft->is_published = found;
    status = ksi_background_add(context->background, request);
    if (status != KS_OK)
        ksi_route_retry_later(context, request);
    if (status != KS_OK || found)
        return status;
    return ksi_fail(KS_ERROR_NOT_READY,
                    "no loaded kernel can run it, and its own is being compiled; try again later, "
                    "or call ks_context_wait()");
}

static ks_status refuse_unless_loaded(ks_context *context, ksi_draft *draft)
{
    ks_status status = ksi_draft_load(context, draft, KSI_IF_LOADED);
    if (status == KS_ERROR_NOT_READY)
        ksi_set_message("its kernel is not loaded, and the context has KS_MISS_FAIL; call "
                        "ks_context_prepare() first");
    return status;
}

/* Whether the launch may run a substitute while its kernel compiles. cuBLASLt is not used for that
 * during a capture, since the graph would keep it for good. */
static bool need_not_wait(ks_context *context, const ksi_request *request, ks_stream stream)
{
    bool is_capturing;
    return context->miss == KS_MISS_BACKGROUND ||
           (context->miss == KS_MISS_COMPILE &&
            ksi_loader_vendors(context->loader, &request->problem, request->workspace_bytes) &&
            ksi_gpu_is_capturing(context->gpu, stream, &is_capturing) == KS_OK && !is_capturing);
}

static ks_status find_kernel(ks_context *context, const ksi_request *request, ks_stream stream,
                             ksi_draft *draft)
{
    if (context->miss == KS_MISS_FAIL)
        return refuse_unless_loaded(context, draft);
    if (ksi_loader_is_pausing(context->loader))
        return do_without_loading(context, request, draft);
    if (need_not_wait(context, request, stream))
        return substitute_meanwhile(context, request, draft);
    return wait_for_kernel(context, request, draft);
}

/* If tuning fails, the launch still goes ahead, unless the GPU is lost. */
static ks_status tune_first(ks_context *context, const ksi_request *request, ksi_draft *draft)
{
    pthread_mutex_lock(&context->tuning);
    /* Another thread may have tuned it by now. */
    ks_status status = ksi_draft_choose(context, request, draft);
    if (status == KS_OK && !draft->has_record) {
        ks_run *run = NULL;
        const ks_problem *problem = &request->problem;
        status = ksi_context_search(context,
                                    (ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem,
                                                      .problem_count = 1,
                                                      .budget = &context->miss_budget},
                                    &run);
        ks_run_release(run);
        if (status == KS_OK)
            status = ksi_context_save(context);
        if (status != KS_OK)
            ksi_log(KS_LOG_WARNING, "tuning on a miss: %s", ks_last_error());
    }
    pthread_mutex_unlock(&context->tuning);
    return status == KS_ERROR_DEVICE_LOST ? status : ksi_draft_choose(context, request, draft);
}

ks_status ksi_route_miss(ks_context *context, const ksi_request *request, ks_stream stream,
                         ksi_route *route)
{
    ksi_draft draft = {0};
    KSI_TRY(ksi_draft_choose(context, request, &draft));

    /* Tuning is put off during a stream capture, until the problem's next launch outside one. */
    bool postponed = false;
    if (context->miss == KS_MISS_TUNE && !draft.has_record) {
        KSI_TRY(ksi_gpu_is_capturing(context->gpu, stream, &postponed));
        if (!postponed)
            KSI_TRY(tune_first(context, request, &draft));
    }
    ksi_draft_note_if_inexact(context, &draft);

    ks_status status = find_kernel(context, request, stream, &draft);
    if (status != KS_OK) {
        ksi_misses_count_launch(context->misses, draft.route.miss);
        return ksi_fail_for(status, &request->problem);
    }
    if (!postponed && !draft.is_published)
        ksi_draft_publish(context, &draft);
    *route = draft.route;
    return KS_OK;
}
