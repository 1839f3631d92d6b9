#include "families/builtin.h"
#include "runtime/launch.h"

static ks_status launch_layernorm(ksi_call *call, const void *args)
{
    ks_layernorm_args settled;
    ksi_request request;
    KSI_TRY(ksi_layernorm_settle(args, true, &settled, &request.problem));
    request.workspace_bytes = 0;
    return ksi_call_enqueue(call, &request, &settled, settled.rows == 0 || settled.cols == 0);
}

ks_status ks_layernorm(ks_context *context, const ks_layernorm_args *args, ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    return ksi_context_launch(context, launch_layernorm, args, stream);
}

ks_status ks_plan_layernorm(const ks_plan *plan, const ks_layernorm_args *args, ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    return ksi_plan_launch(plan, launch_layernorm, args, stream);
}
