#include "runtime/plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/sized.h"
#include "model/config.h"
#include "runtime/routing.h"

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

void ks_plan_release(ks_plan *plan)
{
    if (!plan)
        return;
    ks_choice_release(plan->choice);
    ks_context_release(plan->context);
    free(plan);
}
