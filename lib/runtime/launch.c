/* The warm path: from a request to its kernel, and onto the stream. */
#include "runtime/launch.h"

#include <stdlib.h>

#include "model/problem.h"
#include "runtime/cold_launch.h"
#include "runtime/plan.h"
#include "runtime/routing.h"

struct ksi_call {
    ks_context *context;
    const ks_plan *plan; /* NULL if the context chooses */
    ks_stream stream;
    ksi_repeat *repeat;         /* where the launch is to be kept, or NULL */
    const ksi_variant *variant; /* NULL until it is found */
};

static ks_status find_contexts_variant(ksi_call *call, const ksi_request *request)
{
    ks_context *context = call->context;
    ksi_route route;
    if (!ksi_routes_find(context->routes, &request->problem, request->workspace_bytes, &route) ||
        !route.variant || (route.wants_retry && !ksi_loader_is_pausing(context->loader)))
        KSI_TRY(ksi_route_miss(context, request, call->stream, &route));
    ksi_misses_count_launch(context->misses, route.miss);
    if (route.is_substitute)
        atomic_fetch_add_explicit(&context->substitute_launches, 1, memory_order_relaxed);
    call->variant = route.variant;
    return KS_OK;
}

static ks_status fail_other_problem(const ks_problem *planned, const ks_problem *posed)
{
    ksi_text text = {0};
    ksi_text_printf(&text, "the plan is for %s ", planned->family->name);
    ksi_problem_print(&text, planned);
    ksi_text_printf(&text, ", but the arguments pose %s ", posed->family->name);
    ksi_problem_print(&text, posed);
    ks_status status =
        text.failed ? ksi_out_of_memory() : ksi_fail(KS_ERROR_ARGUMENT, "%s", text.data);
    free(text.data);
    return status;
}

static ks_status find_plans_variant(ksi_call *call, const ksi_request *request)
{
    const ks_plan *plan = call->plan;
    if (!ksi_problem_equal(&request->problem, &plan->problem))
        return fail_other_problem(&plan->problem, &request->problem);
    if (request->workspace_bytes < plan->workspace_bytes)
        return ksi_fail(KS_ERROR_ARGUMENT, "the plan needs a workspace of %zu bytes, not %zu",
                        plan->workspace_bytes, request->workspace_bytes);
    ksi_misses_count_launch(plan->context->misses, plan->miss);
    call->variant = plan->variant;
    return KS_OK;
}

/* Counts the launch too, so it is called once for each. */
static ks_status find_variant(ksi_call *call, const ksi_request *request)
{
    KSI_TRY(ksi_context_check(call->context));
    return call->plan ? find_plans_variant(call, request) : find_contexts_variant(call, request);
}

static ks_status describe_and_launch(const ksi_call *call, const ks_problem *problem,
                                     const void *operands, ksi_launch *launch)
{
    KSI_TRY(problem->family->ops->launch(call->context->device, problem, &call->variant->config,
                                         operands, launch));
    return ksi_kernel_launch(&call->variant->kernel, launch, call->stream);
}

static ks_status launch_and_keep(const ksi_call *call, const ksi_request *request,
                                 const void *operands)
{
    ksi_repeat *repeat = call->repeat;
    repeat->variant = NULL;
    KSI_TRY(describe_and_launch(call, &request->problem, operands, &repeat->launch));
    repeat->launch.map_count = 0; /* they are in its params now */
    repeat->request = *request;
    repeat->variant = call->variant;
    return KS_OK;
}

ks_status ksi_call_enqueue(ksi_call *call, const ksi_request *request, const void *operands,
                           bool is_empty)
{
    if (is_empty && !call->plan)
        return KS_OK;
    if (!call->variant)
        KSI_TRY(find_variant(call, request));

    /* cuBLASLt may refuse any launch, and our own kernel then needs the operands. */
    bool is_cublaslt = call->variant->kernel.cublaslt;
    if (call->repeat && !is_cublaslt)
        return launch_and_keep(call, request, operands);
    ksi_launch launch;
    ks_status status = describe_and_launch(call, &request->problem, operands, &launch);
    if (status != KS_ERROR_UNSUPPORTED || !is_cublaslt)
        return status;
    ksi_call again = {call->context->without_cublaslt, .stream = call->stream};
    return ksi_call_enqueue(&again, request, operands, false);
}

/* The kernel is looked up every time, since tuning, a reload or another plan may change it. */
static ks_status repeat_if_possible(ksi_call *call, ksi_call_fn *function, const void *args)
{
    ksi_repeat *repeat = call->repeat;
    if (repeat->variant) {
        KSI_TRY(find_variant(call, &repeat->request));
        if (call->variant == repeat->variant)
            return ksi_kernel_launch(&repeat->variant->kernel, &repeat->launch, call->stream);
    }
    return function(call, args);
}

static ks_status carry_out(ksi_call *call, ksi_call_fn *function, const void *args)
{
    call->repeat = ksi_repeats_take(call->context->repeats, function, args);
    if (!call->repeat)
        return function(call, args);
    ks_status status = repeat_if_possible(call, function, args);
    ksi_repeats_put_back(call->repeat);
    return status;
}

ks_status ksi_context_launch(ks_context *context, ksi_call_fn *function, const void *args,
                             ks_stream stream)
{
    return carry_out(&(ksi_call){context, .stream = stream}, function, args);
}

ks_status ksi_plan_launch(const ks_plan *plan, ksi_call_fn *function, const void *args,
                          ks_stream stream)
{
    return carry_out(&(ksi_call){plan->context, plan, .stream = stream}, function, args);
}

ks_status ks_plan_launch(const ks_plan *plan, void **arguments, size_t argument_count,
                         ks_stream stream)
{
    KSI_REQUIRE(plan);
    const ks_family *family = plan->problem.family;
    if (family->kernel_count > 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "launch a plan of %s with ks_plan_%s()", family->name,
                        family->name);
    int32_t declared = plan->variant->argument_count;
    size_t expected = declared >= 0 ? (size_t)declared : family->argument_count;
    if (argument_count != expected)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s takes %zu arguments, not %zu", family->name,
                        expected, argument_count);
    for (size_t i = 0; i < argument_count; i++)
        if (!arguments || !arguments[i])
            return ksi_fail(KS_ERROR_ARGUMENT,
                            "arguments[%zu] is NULL, but must point to the argument's value", i);
    ksi_call call = {plan->context, plan, .stream = stream};
    return ksi_call_enqueue(&call, &(ksi_request){plan->problem, 0}, arguments, false);
}

ks_status ksi_context_workspace(ks_context *context, const ks_problem *problem, size_t *bytes)
{
    KSI_TRY(ksi_context_check(context));
    ksi_route route;
    if (!ksi_routes_find(context->routes, problem, SIZE_MAX, &route))
        KSI_TRY(ksi_route_choose(context, &(ksi_request){*problem, SIZE_MAX}, &route));
    *bytes = route.workspace_bytes;
    return KS_OK;
}
