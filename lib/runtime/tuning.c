/* Tuning on a context's GPU. */
#include <stdlib.h>

#include "base/sized.h"
#include "runtime/context_search.h"
#include "runtime/routing.h"

/* Problems that a run did not get to stay as they were. */
static ks_status load_winners(ks_context *context, const ks_run *run)
{
    ksi_request *requests = calloc(ks_run_problem_count(run), sizeof *requests);
    if (!requests)
        return ksi_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < ks_run_problem_count(run); i++) {
        const ks_problem *problem = ks_trial_problem(ks_run_best(run, i));
        if (problem && problem->family->ops->build)
            requests[count++] = (ksi_request){*problem, SIZE_MAX};
    }
    ks_status status = ksi_route_all(context, requests, count, false);
    free(requests);
    return status == KS_OK ? ksi_route_again(context) : status;
}

/* Saves and uses the winners of the problems that a failed run had finished, without changing the
 * thread's error message. */
static void keep_finished_problems(ks_context *context)
{
    char *cause = strdup(ks_last_error());
    if (ksi_context_save(context) != KS_OK)
        ksi_log(KS_LOG_WARNING, "the finished problems are not saved: %s", ks_last_error());
    ksi_route_again(context);
    ksi_set_message("%s", cause ? cause : "out of memory");
    free(cause);
}

ks_status ks_context_tune(ks_context *context, const ks_tune_options *given, ks_run **run)
{
    if (run)
        *run = NULL;
    KSI_REQUIRE(context);
    KSI_TRY(ksi_context_check(context));
    ks_tune_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    if (options.problem_count == 0 || !options.problems || !options.problems[0])
        return ksi_fail(KS_ERROR_ARGUMENT, "there are no problems to tune");
    if (options.results)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "a context tunes into its own results; for others, use ks_tune()");

    bool has_file = ksi_results_have_file(context->results);
    if (has_file)
        KSI_TRY(ks_results_autosave(context->results));
    ks_run *finished = NULL;
    pthread_mutex_lock(&context->tuning);
    ks_status status = ksi_context_search(context, options, &finished);
    pthread_mutex_unlock(&context->tuning);
    if (status == KS_OK) {
        /* If the file cannot be written after all, the winners still serve this process. */
        status = load_winners(context, finished);
        ks_status saved = ksi_context_save(context);
        status = saved != KS_OK ? saved : status;
    } else {
        keep_finished_problems(context);
    }
    if (has_file)
        ksi_results_end_autosave(context->results);

    if (run && status == KS_OK)
        *run = finished;
    else
        ks_run_release(finished);
    return status;
}
