/* Plans, and the launches of the built-in families. All but making a plan is the warm path. */
#include <math.h>
#include <stdlib.h>

#include "base/sized.h"
#include "model/config.h"
#include "model/problem.h"
#include "runtime/cold_launch.h"
#include "runtime/routing.h"

struct ks_plan {
    ks_context *context;
    ks_problem problem; /* its family is retained by the choice */
    ks_choice *choice;
    const ksi_variant *variant;
    size_t workspace_bytes;
    uint32_t miss;
};

static ks_status enqueue(const ks_context *context, const ksi_variant *variant,
                         const ksi_request *request, const void *operands, ks_stream stream)
{
    const ks_problem *problem = &request->problem;
    ksi_launch launch;
    KSI_TRY(problem->family->ops->launch(context->device, problem, &variant->config, operands,
                                         &launch));
    ks_status status = ksi_kernel_launch(&variant->kernel, &launch, stream);
    if (status == KS_ERROR_UNSUPPORTED && variant->kernel.cublaslt)
        return ksi_context_launch(context->without_cublaslt, request, operands, stream);
    return status;
}

ks_status ksi_context_launch(ks_context *context, const ksi_request *request, const void *operands,
                             ks_stream stream)
{
    KSI_TRY(ksi_context_check(context));
    ksi_route route;
    if (!ksi_routes_find(context->routes, &request->problem, request->workspace_bytes, &route) ||
        !route.variant || (route.wants_retry && !ksi_loader_is_pausing(context->loader)))
        KSI_TRY(ksi_route_miss(context, request, stream, &route));
    ksi_misses_count_launch(context->misses, route.miss);
    if (route.is_substitute)
        atomic_fetch_add_explicit(&context->substitute_launches, 1, memory_order_relaxed);
    return enqueue(context, route.variant, request, operands, stream);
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

static ks_status take_callers(const ks_plan *plan, const ks_config *config, ksi_decision *decision)
{
    KSI_TRY(ks_config_check(config, plan->context->device, &plan->problem));
    *decision = (ksi_decision){
        .config = *config,
        .origin = KS_ORIGIN_CALLER,
        .record_time_us = NAN,
        .workspace_bytes =
            ksi_config_workspace_bytes(plan->context->device, &plan->problem, config),
    };
    return KS_OK;
}

static ks_status fill(ks_plan *plan, const ks_plan_options *options,
                      const ksi_record_index *records)
{
    ks_context *context = plan->context;
    const ks_problem *problem = &plan->problem;
    ksi_decision decision;
    KSI_TRY(options->config ? take_callers(plan, options->config, &decision)
                            : ksi_choose(records, context->device, problem,
                                         options->workspace_bytes, &decision));
    if (records)
        ksi_warn_if_unmeasured(context, records, problem, &decision.config);
    const ksi_variant *variant;
    KSI_TRY(ksi_loader_get(context->loader, problem, &decision.config, KSI_WAIT, &variant));
    plan->variant = variant;
    plan->workspace_bytes = decision.workspace_bytes;
    if (records && !ksi_index_find(records, context->device, problem, NULL))
        plan->miss = ksi_misses_note(context->misses, problem);
    return ksi_choice_create(&decision, records, context->device->info.driver_version,
                             variant->nvrtc_version, &plan->choice);
}

ks_status ks_plan_create(ks_context *context, const ks_problem *problem,
                         const ks_plan_options *given, ks_plan **plan)
{
    KSI_REQUIRE_OUT(plan);
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    KSI_REQUIRE(problem);
    ks_plan_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    ks_plan *made = malloc(sizeof *made);
    if (!made)
        return ksi_out_of_memory();
    *made = (ks_plan){.context = ksi_retain(context), .problem = *problem};

    ksi_record_index *records = NULL;
    ks_status status = options.config ? KS_OK
                                      : ksi_results_index(context->results, problem->family,
                                                          context->device, &records);
    if (status == KS_OK)
        status = fill(made, &options, records);
    ksi_index_release(records);
    if (status == KS_OK)
        *plan = made;
    else
        ks_plan_release(made);
    return status;
}

const ks_choice_info *ks_plan_get_choice(const ks_plan *plan)
{
    return plan ? ks_choice_get_info(plan->choice) : NULL;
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

ks_status ksi_plan_run(const ks_plan *plan, const ksi_request *request, const void *operands,
                       ks_stream stream)
{
    KSI_TRY(ksi_context_check(plan->context));
    const ks_problem *posed = &request->problem;
    if (!ksi_problem_equal(posed, &plan->problem))
        return fail_other_problem(&plan->problem, posed);
    if (request->workspace_bytes < plan->workspace_bytes)
        return ksi_fail(KS_ERROR_ARGUMENT, "the plan needs a workspace of %zu bytes, not %zu",
                        plan->workspace_bytes, request->workspace_bytes);
    ksi_misses_count_launch(plan->context->misses, plan->miss);
    return enqueue(plan->context, plan->variant, request, operands, stream);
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
    return ksi_plan_run(plan, &(ksi_request){plan->problem, 0}, arguments, stream);
}

void ks_plan_release(ks_plan *plan)
{
    if (!plan)
        return;
    ks_choice_release(plan->choice);
    ks_context_release(plan->context);
    free(plan);
}
