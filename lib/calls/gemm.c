/* The public calls of the two GEMM families. */
#include "families/builtin.h"
#include "families/gemm/problem.h"
#include "runtime/launch.h"

static ks_status enqueue(ksi_call *call, const gemm_call *settled, ksi_request *request)
{
    request->workspace_bytes = settled->workspace_bytes;
    return ksi_call_enqueue(call, request, settled, gemm_is_empty(&settled->shape));
}

static ks_status launch_gemm(ksi_call *call, const void *args)
{
    gemm_call settled;
    ksi_request request;
    KSI_TRY(ksi_gemm_settle(args, true, &settled, &request.problem));
    return enqueue(call, &settled, &request);
}

static ks_status launch_grouped_gemm(ksi_call *call, const void *args)
{
    gemm_call settled;
    ksi_request request;
    KSI_TRY(ksi_grouped_gemm_settle(args, true, &settled, &request.problem));
    return enqueue(call, &settled, &request);
}

static ks_status copy_problem(ksi_request *request, ks_problem **problem)
{
    KSI_TRY(ksi_gemm_settle_problem(&request->problem)); /* which refuses an empty one */
    return ks_problem_copy(&request->problem, problem);
}

ks_status ks_gemm(ks_context *context, const ks_gemm_args *args, ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    return ksi_context_launch(context, launch_gemm, args, stream);
}

ks_status ks_gemm_workspace(ks_context *context, const ks_gemm_args *args, size_t *bytes)
{
    KSI_REQUIRE(bytes);
    *bytes = 0;
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    gemm_call call;
    ksi_request request;
    KSI_TRY(ksi_gemm_settle(args, false, &call, &request.problem));
    return gemm_is_empty(&call.shape) ? KS_OK
                                      : ksi_context_workspace(context, &request.problem, bytes);
}

ks_status ks_gemm_problem(const ks_gemm_args *args, ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    KSI_REQUIRE(args);
    gemm_call call;
    ksi_request request;
    KSI_TRY(ksi_gemm_settle(args, false, &call, &request.problem));
    return copy_problem(&request, problem);
}

ks_status ks_plan_gemm(const ks_plan *plan, const ks_gemm_args *args, ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    return ksi_plan_launch(plan, launch_gemm, args, stream);
}

ks_status ks_grouped_gemm(ks_context *context, const ks_grouped_gemm_args *args, ks_stream stream)
{
    KSI_REQUIRE(context);
    KSI_REQUIRE(args);
    return ksi_context_launch(context, launch_grouped_gemm, args, stream);
}

ks_status ks_grouped_gemm_problem(const ks_grouped_gemm_args *args, ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    KSI_REQUIRE(args);
    gemm_call call;
    ksi_request request;
    KSI_TRY(ksi_grouped_gemm_settle(args, false, &call, &request.problem));
    return copy_problem(&request, problem);
}

ks_status ks_plan_grouped_gemm(const ks_plan *plan, const ks_grouped_gemm_args *args,
                               ks_stream stream)
{
    KSI_REQUIRE(plan);
    KSI_REQUIRE(args);
    return ksi_plan_launch(plan, launch_grouped_gemm, args, stream);
}
