/* The cold path: from a request to a route, by way of a choice and a loaded kernel. */
#include <stdlib.h>

#include "base/array.h"
#include "model/config.h"
#include "model/problem.h"
#include "runtime/context.h"

/* A route in the making. */
typedef struct draft {
    ksi_route route;
    ks_config config; /* its family is NULL until one is chosen */
    size_t offered_bytes;
    uint64_t edition;
    bool has_record;
} draft;

static ks_status choose(ks_context *context, const ksi_request *request, draft *made)
{
    const ks_problem *problem = &request->problem;
    made->edition = context->edition;
    ksi_record_index *records;
    KSI_TRY(ksi_results_index(context->results, problem->family, context->device, &records));
    ksi_decision decision;
    ks_status status =
        ksi_choose(records, context->device, problem, request->workspace_bytes, &decision);
    made->has_record = ksi_index_find(records, context->device, problem, NULL);
    ksi_index_release(records);
    KSI_TRY(status);

    made->config = decision.config;
    made->offered_bytes = request->workspace_bytes;
    made->route = (ksi_route){.problem = *problem,
                              .workspace_bytes = decision.workspace_bytes,
                              .most_workspace_bytes = decision.most_workspace_bytes};
    return KS_OK;
}

static ks_status load(ks_context *context, draft *made, ksi_effort effort)
{
    return ksi_loader_get(context->loader, &made->route.problem, &made->config, effort,
                          &made->route.variant);
}

static void note_if_inexact(ks_context *context, draft *made)
{
    if (!made->has_record)
        made->route.miss = ksi_misses_note(context->misses, &made->route.problem);
}

static int rank_of(const ksi_route *route)
{
    return !route->variant ? 0 : route->is_substitute ? 1 : 2;
}

/* False if the results changed after the choice. Another thread may have got further with the same
 * request, and its route then stays. */
static bool publish(ks_context *context, const draft *made)
{
    const ksi_route *route = &made->route;
    pthread_mutex_lock(&context->routing);
    bool is_current = made->edition == context->edition;
    ksi_route old;
    if (is_current &&
        !(ksi_routes_find(context->routes, &route->problem, made->offered_bytes, &old) &&
          rank_of(&old) > rank_of(route)))
        ksi_routes_put(context->routes, route);
    pthread_mutex_unlock(&context->routing);
    return is_current;
}

/* After a failure that may pass: the next launch is then cold, and asks for its kernel again. */
static void withdraw_substitute(ks_context *context, const ksi_request *request)
{
    pthread_mutex_lock(&context->routing);
    ksi_route route;
    if (ksi_routes_find(context->routes, &request->problem, request->workspace_bytes, &route) &&
        route.is_substitute) {
        route.variant = NULL;
        route.is_substitute = false;
        ksi_routes_put(context->routes, &route);
    }
    pthread_mutex_unlock(&context->routing);
}

ks_status ksi_route_choose(ks_context *context, const ksi_request *request, ksi_route *route)
{
    draft made;
    KSI_TRY(choose(context, request, &made));
    publish(context, &made);
    *route = made.route;
    return KS_OK;
}

static ks_status finish(ks_context *context, const ksi_request *request, draft *made,
                        bool is_prepared)
{
    for (;;) {
        KSI_TRY(load(context, made, KSI_WAIT));
        note_if_inexact(context, made);
        made->route.is_prepared = is_prepared;
        if (publish(context, made))
            return KS_OK;
        KSI_TRY(choose(context, request, made));
    }
}

static ks_status fail_for(ks_status status, const ks_problem *problem)
{
    ksi_text text = {0};
    ksi_problem_print(&text, problem);
    ksi_prefix_message("%s %s", problem->family->name, text.data && !text.failed ? text.data : "");
    free(text.data);
    return status;
}

ks_status ksi_route_all(ks_context *context, const ksi_request *requests, size_t count,
                        bool is_prepared)
{
    draft *drafts = calloc(count + 1, sizeof *drafts);
    if (!drafts)
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++) /* whatever fails here fails again below */
        if (choose(context, &requests[i], &drafts[i]) == KS_OK)
            load(context, &drafts[i], KSI_START);

    ks_status outcome = KS_OK;
    char *cause = NULL;
    for (size_t i = 0; i < count; i++) {
        draft *made = &drafts[i];
        ks_status status = made->config.family ? KS_OK : choose(context, &requests[i], made);
        if (status == KS_OK)
            status = finish(context, &requests[i], made, is_prepared);
        if (status == KS_ERROR_MEMORY)
            withdraw_substitute(context, &requests[i]);
        if (status != KS_OK && outcome == KS_OK) {
            outcome = fail_for(status, &requests[i].problem);
            ksi_copy_string(ks_last_error(), &cause);
        }
    }
    if (cause)
        ksi_set_message("%s", cause);
    free(cause);
    free(drafts);
    return outcome;
}

typedef struct request_list {
    ksi_request *items;
    size_t count, capacity;
} request_list;

/* Both ends of its offers, the least first, since the new results may choose differently for them.
 */
static ks_status list_requests(const ksi_route *route, request_list *list)
{
    KSI_TRY(KSI_RESERVE(list->items, list->capacity, list->count + 2));
    list->items[list->count++] = (ksi_request){route->problem, route->workspace_bytes};
    if (route->problem.family->ops->workspace_bytes)
        list->items[list->count++] = (ksi_request){route->problem, route->most_workspace_bytes};
    return KS_OK;
}

ks_status ksi_route_again(ks_context *context)
{
    request_list served = {0}, substituted = {0};
    ks_status status = KS_OK;

    pthread_mutex_lock(&context->routing);
    context->edition++;
    for (size_t i = 0; i < KSI_MAX_ROUTES && status == KS_OK; i++) {
        ksi_route route;
        if (!ksi_routes_at(context->routes, i, &route))
            continue;
        if (route.variant)
            status = list_requests(&route, route.is_substitute ? &substituted : &served);
        else
            ksi_routes_drop(context->routes, i);
    }
    pthread_mutex_unlock(&context->routing);

    /* A kernel that could not be had before is no failure of the new results. */
    if (status == KS_OK &&
        ksi_route_all(context, substituted.items, substituted.count, false) != KS_OK)
        ksi_log(KS_LOG_WARNING, "a substitute stays: %s", ks_last_error());
    if (status == KS_OK)
        status = ksi_route_all(context, served.items, served.count, false);
    free(served.items);
    free(substituted.items);
    return status;
}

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

/* A host that runs from a filled cache has no compiler for a size that it did not foresee. */
static ks_status wait_for_kernel(ks_context *context, const ksi_request *request, draft *made)
{
    ks_status status = load(context, made, KSI_WAIT);
    if (status != KS_ERROR_UNAVAILABLE && status != KS_ERROR_COMPILE && status != KS_ERROR_ILLEGAL)
        return status;
    char *cause;
    KSI_TRY(ksi_copy_string(ks_last_error(), &cause));
    if (find_substitute(context, request, &made->route)) {
        ksi_log(KS_LOG_WARNING, "running a loaded kernel in place of the chosen one: %s", cause);
        status = KS_OK;
    }
    ksi_set_message("%s", cause);
    free(cause);
    return status;
}

static ks_status substitute_meanwhile(ks_context *context, const ksi_request *request, draft *made)
{
    ks_status status = load(context, made, KSI_START);
    if (status != KS_ERROR_NOT_READY)
        return status;
    bool found = find_substitute(context, request, &made->route);
    if (found) /* first, for the thread to withdraw it if the load fails */
        publish(context, made);
    status = ksi_background_add(context->background, request);
    if (status != KS_OK)
        withdraw_substitute(context, request);
    if (status != KS_OK || found)
        return status;
    return ksi_fail(KS_ERROR_NOT_READY,
                    "no loaded kernel can run it, and its own is being compiled; try again later, "
                    "or call ks_context_wait()");
}

static ks_status refuse_unless_loaded(ks_context *context, draft *made)
{
    ks_status status = load(context, made, KSI_IF_LOADED);
    if (status == KS_ERROR_NOT_READY)
        ksi_set_message("its kernel is not loaded, and the context has KS_MISS_FAIL; call "
                        "ks_context_prepare() first");
    return status;
}

/* The launch goes on whatever comes of it, unless the GPU is lost. */
static ks_status tune_first(ks_context *context, const ksi_request *request, draft *made)
{
    pthread_mutex_lock(&context->tuning);
    ks_status status = choose(context, request, made); /* another thread may have tuned it by now */
    if (status == KS_OK && !made->has_record) {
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
    return status == KS_ERROR_DEVICE_LOST ? status : choose(context, request, made);
}

ks_status ksi_route_miss(ks_context *context, const ksi_request *request, ks_stream stream,
                         ksi_route *route)
{
    draft made;
    KSI_TRY(choose(context, request, &made));

    /* A capture is no time to tune, so that is left to the problem's next launch outside one. */
    bool postponed = false;
    if (context->miss == KS_MISS_TUNE && !made.has_record) {
        KSI_TRY(ksi_gpu_is_capturing(context->gpu, stream, &postponed));
        if (!postponed)
            KSI_TRY(tune_first(context, request, &made));
    }
    note_if_inexact(context, &made);

    ks_status status = context->miss == KS_MISS_FAIL ? refuse_unless_loaded(context, &made)
                       : context->miss == KS_MISS_BACKGROUND
                           ? substitute_meanwhile(context, request, &made)
                           : wait_for_kernel(context, request, &made);
    if (status != KS_OK) {
        ksi_misses_count_launch(context->misses, made.route.miss);
        return fail_for(status, &request->problem);
    }
    bool is_published = context->miss == KS_MISS_BACKGROUND && made.route.is_substitute;
    if (!postponed && !is_published)
        publish(context, &made);
    *route = made.route;
    return KS_OK;
}
