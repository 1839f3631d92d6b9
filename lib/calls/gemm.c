#include "families/builtin.h"
#include "runtime/launch.h"

static ks_status pose(const ks_gemm_args *args, bool launching, ks_gemm_args *settled,
                      ksi_request *request)
{
    KSI_TRY(ksi_gemm_settle(args, launching, settled, &request->problem));
    request->workspace_bytes = settled->workspace_bytes;
    return KS_OK;
}

static bool is_empty(const ks_gemm_args *settled)
{
    return settled->m == 0 || settled->n == 0;
}

ks_status ks_gemm(ks_context *context, const ks_gemm_args *args, ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    ks_gemm_args settled;
    ksi_request request;
    KSI_TRY(pose(args, true, &settled, &request));
    return is_empty(&settled) ? KS_OK : ksi_context_launch(context, &request, &settled, stream);
}

ks_status ks_gemm_workspace(ks_context *context, const ks_gemm_args *args, size_t *bytes)
{
    KSI_REQUIRE(bytes);
    *bytes = 0;
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    ks_gemm_args settled;
    ksi_request request;
    KSI_TRY(pose(args, false, &settled, &request));
    return is_empty(&settled) ? KS_OK : ksi_context_workspace(context, &request.problem, bytes);
}

ks_status ks_plan_gemm(const ks_plan *plan, const ks_gemm_args *args, ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    ks_gemm_args settled;
    ksi_request request;
    KSI_TRY(pose(args, true, &settled, &request));
    return ksi_plan_run(plan, &request, &settled, stream);
}
