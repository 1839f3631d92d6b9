#include "tune_output.h"

#include <math.h>

static const ks_problem *problem_at(const ks_tune_options *options, const ks_run *run, size_t index)
{
    /* A refresh finds problems of its own. */
    const ks_trial *best = ks_run_best(run, index);
    if (best || options->refresh)
        return ks_trial_problem(best);
    return index < options->problem_count ? options->problems[index] : NULL;
}

static void print_winner(FILE *table, const ks_trial *best, const ks_trial *usual,
                         const char *objective)
{
    double speed_up = ks_trial_time_us(usual) / ks_trial_time_us(best);
    fprintf(table, "\t%.2f us\t%.1f%%\t", ks_trial_time_us(best), 100 * ks_trial_spread(best));
    if (isnan(speed_up))
        fputs("-\t", table);
    else
        fprintf(table, "%.2fx\t", speed_up);
    if (objective)
        fprintf(table, "%.6g\t", ks_trial_signal(best, objective));
    print_config(table, ks_trial_config(best));
    fputc('\n', table);
}

static void print_winners(const ks_tune_options *options, const ks_run *run)
{
    const char *objective = ks_run_get_info(run)->objective;
    FILE *table = begin_table();
    fprintf(table, "problem\ttime\tspread\tover default\t%s%sconfig\n", objective ? objective : "",
            objective ? "\t" : "");
    for (size_t i = 0; i < ks_run_problem_count(run); i++) {
        if (!problem_at(options, run, i))
            continue;
        print_problem(table, problem_at(options, run, i));
        if (ks_run_best(run, i))
            print_winner(table, ks_run_best(run, i), ks_run_default(run, i), objective);
        else
            fputs("\tnothing was timed\n", table);
    }
    end_table(table);
}

/* The selector may take dozens of profiles unasked, and then only those with advice show. */
static void print_profiles(const ks_run *run, bool were_asked_for)
{
    for (size_t i = 0; i < ks_run_trial_count(run); i++) {
        const ks_trial *trial = ks_run_trial(run, i);
        if (!*ks_trial_evidence(trial) || !(were_asked_for || *ks_trial_advice(trial)))
            continue;
        fputs("\nprofile of ", stdout);
        print_config(stdout, ks_trial_config(trial));
        fputs(" on ", stdout);
        print_problem(stdout, ks_trial_problem(trial));
        printf("\n  %s: %s\n", ks_bottleneck_name(ks_trial_bottleneck(trial)),
               ks_trial_evidence(trial));
        if (*ks_trial_advice(trial))
            printf("  advice: %s\n", ks_trial_advice(trial));
    }
}

static void print_spending(const ks_run_info *info)
{
    printf("\n%lld benchmarks (%lld failed), %lld profiles and %lld compiles in %.1f s",
           (long long)info->benchmarks, (long long)info->failures, (long long)info->profiles,
           (long long)info->compiles, info->seconds);
    if (info->resumed > 0)
        printf(", %lld trials resumed from the log", (long long)info->resumed);
    printf("; stop: %s\n", ks_stop_name(info->stop));
}

/* Failures quote the user's source, so they go through a table, which keeps the terminal safe. */
static void print_summary(const ks_run *run)
{
    char *summary;
    must(ks_run_summary(run, &summary));
    FILE *table = begin_table();
    fputs(summary, table);
    end_table(table);
    ks_text_release(summary);
}

static json_t *run_json(const ks_collector *collector, const ks_tune_options *options,
                        const ks_run *run)
{
    json_t *problems = pack("[]"), *trials = pack("[]");
    for (size_t i = 0; i < ks_run_problem_count(run); i++)
        push(problems,
             pack("{so so so}", "problem", problem_json(problem_at(options, run, i)), "best",
                  trial_json(ks_run_best(run, i)), "default", trial_json(ks_run_default(run, i))));
    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        push(trials, trial_json(ks_run_trial(run, i)));

    const ks_run_info *info = ks_run_get_info(run);
    json_t *spent = pack("{sI sI sI sf}", "benchmarks", (json_int_t)info->benchmarks, "profiles",
                         (json_int_t)info->profiles, "compiles", (json_int_t)info->compiles,
                         "seconds", info->seconds);
    return pack("{ss ss so so sI sI ss ss? so}", "family",
                ks_family_name(ks_collector_family(collector)), "gpu",
                ks_device_get_info(ks_collector_device(collector))->name, "problems", problems,
                "spent", spent, "failures", (json_int_t)info->failures, "resumed",
                (json_int_t)info->resumed, "stop", ks_stop_name(info->stop), "counters_note",
                info->counters_note, "trials", trials);
}

void report_run(const ks_collector *collector, const ks_tune_options *options, const ks_run *run,
                bool json)
{
    if (json) {
        print_json(run_json(collector, options, run));
    } else if (ks_run_problem_count(run) == 0) {
        puts("No record is stale.");
    } else {
        print_winners(options, run);
        print_profiles(run, options->budget->profiles != 0);
        print_spending(ks_run_get_info(run));
        print_summary(run);
    }
}

void report_timing(const ks_trial *trial, const ks_trial *profile, json_t *reports)
{
    if (ks_trial_outcome(trial) != KS_OUTCOME_OK)
        note("%s: %s", ks_outcome_name(ks_trial_outcome(trial)), ks_trial_failure(trial));
    if (reports) {
        push(reports, pack("{so so}", "trial", trial_json(trial), "profile", trial_json(profile)));
        return;
    }
    FILE *table = begin_table();
    fputs("problem\t", table);
    print_problem(table, ks_trial_problem(trial));
    fputs("\nconfig\t", table);
    print_config(table, ks_trial_config(trial));
    fprintf(table, "\noutcome\t%s\n", ks_outcome_name(ks_trial_outcome(trial)));
    print_time(table, trial);
    print_findings(table, profile ? profile : trial);
    fputc('\n', table);
    end_table(table);
}
