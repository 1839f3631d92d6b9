/* Tunes each problem of a plan among the configurations that it lists, on this machine's GPU.
 *
 *     store FAMILY SECONDS RESULTS-FILE <plan
 *
 * This is the library's own tuning, with its check, its final race and its records. It is quicker
 * than the selector only because it knows every binary from the start, so that none waits for an
 * outcome before it is compiled. It saves as it goes, and begins no problem after SECONDS. */
#include <kernelselect/tune.h>

#include "base/numbers.h"
#include "model/problem.h"
#include "model/space.h"
#include "plan_file.h"

enum { SAMPLES = 3, PROBLEMS_PER_SAVE = 16 };

static const planned_problem *current;

static ks_status planned_space(ksi_source *source, const ks_problem *problem, ks_space **space)
{
    (void)source;
    return ksi_space_from_configs(problem->family, current->configs, current->count, space);
}

/* Gives how many configurations failed. Every legal one must work, so each of those is a bug. */
static int64_t tune_current(ks_collector *collector, ks_baseline *exhaustive, ks_results *results)
{
    const ks_problem *problem = &current->problem;
    ks_run *run;
    must(ks_tune(collector,
                 &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem, .problem_count = 1,
                                    .baseline = exhaustive, .results = results},
                 &run));
    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        if (ks_trial_outcome(ks_run_trial(run, i)) != KS_OUTCOME_OK)
            report_failure(ks_run_trial(run, i));
    int64_t failures = ks_run_get_info(run)->failures;
    ks_run_release(run);
    return failures;
}

int main(int argc, char **argv)
{
    double seconds, started = ksi_now();
    if (argc != 4 || !ksi_parse_real(argv[2], &seconds))
        DIE("usage: store FAMILY SECONDS RESULTS-FILE <plan");
    ks_results *results;
    ks_baseline *exhaustive;
    must(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = argv[3], .without_shipped = true},
        &results));
    must(ks_baseline_create("exhaustive", &exhaustive));
    plan p;
    open_plan(argv[1], SAMPLES, &p);
    ksi_source_ops within_plan = *p.collector->source->ops;
    within_plan.space = planned_space;
    p.collector->source->ops = &within_plan;

    size_t done = 0;
    int64_t failures = 0;
    while (done < p.count && ksi_now() < started + seconds) {
        current = &p.items[done];
        failures += tune_current(p.collector, exhaustive, results);
        if (++done % PROBLEMS_PER_SAVE == 0)
            must(ks_results_save(results));
    }
    must(ks_results_save(results));
    fprintf(stderr, "%s: %zu of %zu problems in %.1f s; %lld configurations failed\n", argv[1],
            done, p.count, ksi_now() - started, (long long)failures);
    bool is_whole = done == p.count && failures == 0;
    close_plan(&p);
    ks_baseline_release(exhaustive);
    ks_results_release(results);
    return !is_whole;
}
