#include "families/builtin.h"
#include "runtime/launch.h"

static ks_status pose(const ks_layernorm_args *args, ks_layernorm_args *settled,
                      ksi_request *request)
{
    request->workspace_bytes = 0;
    return ksi_layernorm_settle(args, true, settled, &request->problem);
}

ks_status ks_layernorm(ks_context *context, const ks_layernorm_args *args, ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    ks_layernorm_args settled;
    ksi_request request;
    KSI_TRY(pose(args, &settled, &request));
    if (settled.rows == 0 || settled.cols == 0)
        return KS_OK;
    return ksi_context_launch(context, &request, &settled, stream);
}

ks_status ks_plan_layernorm(const ks_plan *plan, const ks_layernorm_args *args, ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    ks_layernorm_args settled;
    ksi_request request;
    KSI_TRY(pose(args, &settled, &request));
    return ksi_plan_run(plan, &request, &settled, stream);
}
