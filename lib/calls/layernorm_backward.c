#include "families/builtin.h"
#include "runtime/launch.h"

static ks_status pose(const ks_layernorm_backward_args *args, bool launching,
                      ks_layernorm_backward_args *settled, ksi_request *request)
{
    KSI_TRY(ksi_layernorm_backward_settle(args, launching, settled, &request->problem));
    request->workspace_bytes = settled->workspace_bytes;
    return KS_OK;
}

/* With no rows there are still zeros to write to dweight and dbias. */
static bool is_empty(const ks_layernorm_backward_args *settled)
{
    return settled->cols == 0 || (settled->rows == 0 && !settled->dweight && !settled->dbias);
}

static ks_status launch_layernorm_backward(ksi_call *call, const void *args)
{
    ks_layernorm_backward_args settled;
    ksi_request request;
    KSI_TRY(pose(args, true, &settled, &request));
    return ksi_call_enqueue(call, &request, &settled, is_empty(&settled));
}

ks_status ks_layernorm_backward(ks_context *context, const ks_layernorm_backward_args *args,
                                ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    return ksi_context_launch(context, launch_layernorm_backward, args, stream);
}

ks_status ks_layernorm_backward_workspace(ks_context *context,
                                          const ks_layernorm_backward_args *args, size_t *bytes)
{
    KSI_REQUIRE(bytes);
    *bytes = 0;
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    ks_layernorm_backward_args settled;
    ksi_request request;
    KSI_TRY(pose(args, false, &settled, &request));
    return is_empty(&settled) ? KS_OK : ksi_context_workspace(context, &request.problem, bytes);
}

ks_status ks_plan_layernorm_backward(const ks_plan *plan, const ks_layernorm_backward_args *args,
                                     ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    return ksi_plan_launch(plan, launch_layernorm_backward, args, stream);
}
