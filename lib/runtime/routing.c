#include "runtime/routing.h"

#include <stdlib.h>

#include "base/array.h"
#include "model/problem.h"
#include "model/vendor.h"

void ksi_warn_if_unmeasured(ks_context *context, const ksi_record_index *records,
                            const ks_problem *problem, const ks_config *chosen)
{
    const ks_device *device = context->device;
    if (context->has_suggested_cublaslt || device->info.allows_cublaslt ||
        !ksi_config_is_fallback(chosen))
        return;
    for (size_t gpu = 0; gpu < ksi_index_gpu_count(records); gpu++)
        if (ksi_gpu_dissimilarity(ksi_index_gpu(records, gpu), device) < 1)
            return;
    ks_device allowing = {.info = device->info};
    allowing.info.allows_cublaslt = true;
    ksi_vendor_configs vendors;
    ksi_vendor_configs_list(&allowing, problem, &vendors);
    if (vendors.count > 0 && !atomic_exchange(&context->has_suggested_cublaslt, true))
        ksi_log(KS_LOG_WARNING,
                "%s runs the portable %s kernel and has no measurements, so cuBLASLt may well be "
                "faster. Allow it with the context's option cublaslt, or with KS_CUBLASLT=1",
                device->name, problem->family->name);
}

ks_status ksi_draft_choose(ks_context *context, const ksi_request *request, ksi_draft *draft)
{
    const ks_problem *problem = &request->problem;
    draft->generation = context->generation;
    ksi_record_index *records;
    KSI_TRY(ksi_results_index(context->results, problem->family, context->device, &records));
    ksi_decision decision;
    ks_status status =
        ksi_choose(records, context->device, problem, request->workspace_bytes, &decision);
    draft->has_record = ksi_index_find(records, context->device, problem, NULL);
    if (status == KS_OK)
        ksi_warn_if_unmeasured(context, records, problem, &decision.config);
    ksi_index_release(records);
    KSI_TRY(status);

    draft->config = decision.config;
    draft->offered_bytes = request->workspace_bytes;
    draft->route = (ksi_route){.problem = *problem,
                               .workspace_bytes = decision.workspace_bytes,
                               .most_workspace_bytes = decision.most_workspace_bytes};
    return KS_OK;
}

ks_status ksi_draft_load(ks_context *context, ksi_draft *draft, ksi_effort effort)
{
    return ksi_loader_get(context->loader, &draft->route.problem, &draft->config, effort,
                          &draft->route.variant);
}

void ksi_draft_note_if_inexact(ks_context *context, ksi_draft *draft)
{
    if (!draft->has_record)
        draft->route.miss = ksi_misses_note(context->misses, &draft->route.problem);
}

/* How far along a route is: 0 with no kernel, 1 with a substitute, 2 with the chosen kernel. */
static int rank_of(const ksi_route *route)
{
    return !route->variant ? 0 : route->is_substitute ? 1 : 2;
}

bool ksi_draft_publish(ks_context *context, const ksi_draft *draft)
{
    const ksi_route *route = &draft->route;
    pthread_mutex_lock(&context->routing);
    bool is_current = draft->generation == context->generation;
    ksi_route old;
    if (is_current &&
        !(ksi_routes_find(context->routes, &route->problem, draft->offered_bytes, &old) &&
          rank_of(&old) > rank_of(route)))
        ksi_routes_put(context->routes, route);
    pthread_mutex_unlock(&context->routing);
    return is_current;
}

void ksi_route_retry_later(ks_context *context, const ksi_request *request)
{
    pthread_mutex_lock(&context->routing);
    ksi_route route;
    if (ksi_routes_find(context->routes, &request->problem, request->workspace_bytes, &route) &&
        route.is_substitute) {
        route.wants_retry = true;
        ksi_routes_put(context->routes, &route);
    }
    pthread_mutex_unlock(&context->routing);
}

ks_status ksi_route_choose(ks_context *context, const ksi_request *request, ksi_route *route)
{
    ksi_draft draft;
    KSI_TRY(ksi_draft_choose(context, request, &draft));
    ksi_draft_publish(context, &draft);
    *route = draft.route;
    return KS_OK;
}

static ks_status finish(ks_context *context, const ksi_request *request, ksi_draft *draft,
                        bool is_prepared)
{
    for (;;) {
        KSI_TRY(ksi_draft_load(context, draft, KSI_WAIT));
        ksi_draft_note_if_inexact(context, draft);
        draft->route.is_prepared = is_prepared;
        if (ksi_draft_publish(context, draft))
            return KS_OK;
        KSI_TRY(ksi_draft_choose(context, request, draft));
    }
}

ks_status ksi_fail_for(ks_status status, const ks_problem *problem)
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
    ksi_draft *drafts = calloc(count + 1, sizeof *drafts);
    if (!drafts)
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++) /* whatever fails here fails again below */
        if (ksi_draft_choose(context, &requests[i], &drafts[i]) == KS_OK)
            ksi_draft_load(context, &drafts[i], KSI_START);

    ks_status outcome = KS_OK;
    char *cause = NULL;
    for (size_t i = 0; i < count; i++) {
        ksi_draft *draft = &drafts[i];
        ks_status status =
            draft->config.family ? KS_OK : ksi_draft_choose(context, &requests[i], draft);
        if (status == KS_OK)
            status = finish(context, &requests[i], draft, is_prepared);
        if (status == KS_ERROR_MEMORY)
            ksi_route_retry_later(context, &requests[i]);
        if (status != KS_OK && outcome == KS_OK) {
            outcome = ksi_fail_for(status, &requests[i].problem);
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

typedef struct route_list {
    ksi_route *items;
    size_t count, capacity;
} route_list;

/* The new results may divide a route's range of workspaces among several choices. This adds a
 * request for each choice up to `most` bytes. The smallest comes first: the old route then keeps
 * the larger workspaces until their turn comes. */
static ks_status list_requests(ks_context *context, const ksi_route *route, size_t most,
                               request_list *list)
{
    ksi_request request = {route->problem, most};
    ksi_draft draft;
    if (route->problem.family->ops->workspace_bytes &&
        ksi_draft_choose(context, &request, &draft) == KS_OK && /* routing reports a failure */
        draft.route.workspace_bytes > route->workspace_bytes)
        KSI_TRY(list_requests(context, route, draft.route.workspace_bytes - 1, list));
    KSI_TRY(KSI_RESERVE(list->items, list->capacity, list->count + 1));
    list->items[list->count++] = request;
    return KS_OK;
}

/* Lists the routes that have a kernel, and drops the others. */
static ks_status begin_generation(ks_context *context, route_list *routes)
{
    ks_status status = KS_OK;
    pthread_mutex_lock(&context->routing);
    context->generation++;
    for (size_t i = 0; i < KSI_MAX_ROUTES && status == KS_OK; i++) {
        ksi_route route;
        if (!ksi_routes_at(context->routes, i, &route))
            continue;
        if (!route.variant)
            ksi_routes_drop(context->routes, i);
        else if ((status = KSI_RESERVE(routes->items, routes->capacity, routes->count + 1)) ==
                 KS_OK)
            routes->items[routes->count++] = route;
    }
    pthread_mutex_unlock(&context->routing);
    return status;
}

ks_status ksi_route_again(ks_context *context)
{
    route_list routes = {0};
    request_list served = {0}, substituted = {0};
    ks_status status = begin_generation(context, &routes);
    for (size_t i = 0; i < routes.count && status == KS_OK; i++) {
        const ksi_route *route = &routes.items[i];
        status = list_requests(context, route, route->most_workspace_bytes,
                               route->is_substitute ? &substituted : &served);
    }
    free(routes.items);

    /* If a kernel failed to load before, its failing again does not fail the reload. */
    if (status == KS_OK &&
        ksi_route_all(context, substituted.items, substituted.count, false) != KS_OK)
        ksi_log(KS_LOG_WARNING, "a substitute stays: %s", ks_last_error());
    if (status == KS_OK)
        status = ksi_route_all(context, served.items, served.count, false);
    free(served.items);
    free(substituted.items);
    return status == KS_OK && context->without_cublaslt ? ksi_route_again(context->without_cublaslt)
                                                        : status;
}
