/* ks_context_prepare(): makes a problem, or a range of its sizes, warm before the first launch. */
#include <stdlib.h>

#include "base/sized.h"
#include "model/config.h"
#include "model/problem.h"
#include "runtime/routing.h"

/* Half of the table of routes. At that load, hardly any of its sets overflows. */
enum { MOST_PREPARED = KSI_MAX_ROUTES / 2 };

static ks_status count_range(const ks_problem *problem, ks_prepare_options *range, size_t *count)
{
    *count = 1;
    if (!range->size)
        return KS_OK;
    if (ks_problem_size(problem, range->size) < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s has no size \"%s\" to vary", problem->family->name,
                        range->size);
    range->step = range->step == 0 ? 1 : range->step;
    if (range->first < 1 || range->last < range->first || range->step < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "a range needs 1 <= first <= last, and a positive step");
    *count = (size_t)((range->last - range->first) / range->step + 1);
    if (*count > MOST_PREPARED)
        return ksi_fail(KS_ERROR_LIMIT, "a range has at most %d sizes, not %zu; use a larger step",
                        MOST_PREPARED, *count);
    return KS_OK;
}

static ks_status list_range(const ks_problem *problem, const ks_prepare_options *range,
                            ksi_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        requests[i] = (ksi_request){*problem, range->workspace_bytes};
        if (range->size)
            requests[i].problem.size[ksi_problem_find_size(problem->family, range->size)] =
                range->first + (int64_t)i * range->step;
        KSI_TRY(ksi_problem_settle(&requests[i].problem));
    }
    return KS_OK;
}

static ks_status load_default(ks_context *context, const ks_problem *problem, ksi_effort effort)
{
    ks_config config;
    const ksi_variant *variant;
    KSI_TRY(ksi_config_default(context->device, problem, &config));
    return ksi_loader_get(context->loader, problem, &config, effort, &variant);
}

/* With KS_MISS_BACKGROUND, a size outside the range runs a loaded kernel at first, and none of the
 * winners may be legal for it. So the default configurations for the largest size and for a size of
 * 1 are loaded too. */
static ks_status prepare(ks_context *context, const ksi_request *requests, size_t count,
                         const char *varied)
{
    ks_problem ends[] = {requests[count - 1].problem, requests[count - 1].problem};
    size_t end_count = context->miss == KS_MISS_BACKGROUND;
    if (end_count > 0 && varied) {
        ends[1].size[ksi_problem_find_size(ends[1].family, varied)] = 1;
        end_count += ksi_problem_settle(&ends[1]) == KS_OK;
    }
    for (size_t i = 0; i < end_count; i++)
        load_default(context, &ends[i], KSI_START);
    KSI_TRY(ksi_route_all(context, requests, count, true));
    for (size_t i = 0; i < end_count; i++)
        if (load_default(context, &ends[i], KSI_WAIT) != KS_OK)
            ksi_log(KS_LOG_WARNING, "no kernel to fall back on: %s", ks_last_error());
    return KS_OK;
}

ks_status ks_context_prepare(ks_context *context, const ks_problem *problem,
                             const ks_prepare_options *options)
{
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    KSI_REQUIRE(problem);
    ks_prepare_options range;
    size_t count;
    KSI_TRY(KSI_READ_SIZED(&range, options));
    KSI_TRY(count_range(problem, &range, &count));
    ksi_request *requests = calloc(count, sizeof *requests);
    if (!requests)
        return ksi_out_of_memory();
    ks_status status = list_range(problem, &range, requests, count);
    if (status == KS_OK)
        status = prepare(context, requests, count, range.size);

    /* cuBLASLt may refuse a launch's strides, and this host would not wait for a compile then. */
    ks_context *twin = context->without_cublaslt;
    if (status == KS_OK && twin && twin->miss != KS_MISS_COMPILE)
        status = prepare(twin, requests, count, range.size);
    free(requests);
    return status;
}
