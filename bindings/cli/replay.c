#include <math.h>
#include <stdlib.h>

#include "inputs.h"
#include "output.h"
#include "search_options.h"

static struct {
    search search;
    list problems;
    int64_t seeds;
    bool json;
} given = {.search = {SEARCH_INIT}, .seeds = 1};

static const option options[] = {
    SEARCH_OPTIONS(given.search),
    {"seeds", "N", "search N times, with seeds that count up; default: 1", .integer = &given.seeds,
     .positive = true},
    {"problem", "PROBLEM", "default: each of the recording's", .texts = &given.problems},
    JSON_OPTION(&given.json),
    {0},
};

/* Trials are noted as they come, since a search in which every one fails leaves no run. */
static bool note_trials(void *trials, const ks_run *run, const ks_trial *latest)
{
    (void)latest;
    for (size_t i = json_array_size(trials); i < ks_run_trial_count(run); i++)
        push(trials, config_json(ks_trial_config(ks_run_trial(run, i))));
    return true;
}

/* Gives the fraction of the optimum that one search reached, and adds that search to `runs`. */
static double search_once(ks_collector *recording, const ks_tune_options *tuning, json_t *runs)
{
    ks_tune_options noting = *tuning;
    json_t *trials = pack("[]");
    noting.progress = note_trials;
    noting.user = trials;

    ks_run *run;
    ks_status status = ks_tune(recording, &noting, &run);
    if (json_array_size(trials) == 0 || (status != KS_ERROR_BUDGET && status != KS_ERROR_NOT_FOUND))
        must(status);
    note_trials(trials, run, NULL);

    const ks_trial *best = ks_run_best(run, 0);
    double optimum = ks_collector_optimum_us(recording, tuning->problems[0]);
    double fraction = best ? optimum / ks_trial_time_us(best) : 0;
    push(runs, pack("{sI so so so so so}", "seed", (json_int_t)tuning->seed, "problem",
                    problem_json(tuning->problems[0]), "fraction_of_optimum", number_json(fraction),
                    "best", config_json(ks_trial_config(best)), "time_us",
                    number_json(ks_trial_time_us(best)), "trials", trials));
    ks_run_release(run);
    return fraction;
}

/* Gives the mean over the seeds, and adds a row to the table unless that is NULL. */
static double search_problem(ks_collector *recording, ks_tune_options tuning,
                             const ks_problem *problem, json_t *runs, FILE *table)
{
    tuning.problems = &problem;
    tuning.problem_count = 1;
    double sum = 0, worst = INFINITY, best = 0;
    for (int64_t i = 0; i < given.seeds; i++, tuning.seed++) {
        double fraction = search_once(recording, &tuning, runs);
        sum += fraction;
        worst = fmin(worst, fraction);
        best = fmax(best, fraction);
    }
    double mean = sum / (double)given.seeds;
    if (table) {
        print_problem(table, problem);
        fprintf(table, "\t%.2f us\t%.3f\t%.3f\t%.3f\n", ks_collector_optimum_us(recording, problem),
                mean, worst, best);
    }
    return mean;
}

static int run(list operands)
{
    ks_tune_options tuning = begin_search(&given.search);
    ks_collector *recording;
    must(ks_collector_replay(operands.items[0], &recording));
    const ks_family *family = ks_collector_family(recording);
    size_t count = given.problems.count;
    if (count == 0)
        count = ks_collector_problem_count(recording);

    json_t *runs = pack("[]");
    FILE *table = given.json ? NULL : begin_table();
    if (table)
        fputs("problem\toptimum\tmean\tworst\tbest\n", table);
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        ks_problem *named =
            given.problems.count > 0 ? open_problem(family, given.problems.items[i]) : NULL;
        const ks_problem *problem = named ? named : ks_collector_problem(recording, i);
        mean += search_problem(recording, tuning, problem, runs, table) / (double)count;
        ks_problem_release(named);
    }

    if (table) {
        end_table(table);
        printf("\nfraction of the optimum: %.3f (%s; searches: %zu)\n", mean, given.search.strategy,
               json_array_size(runs));
    } else {
        print_json(pack("{so ss ss ss sO}", "fraction_of_optimum", number_json(mean), "strategy",
                        given.search.strategy, "family", ks_family_name(family), "gpu",
                        ks_device_get_info(ks_collector_device(recording))->name, "runs", runs));
    }
    json_decref(runs);
    ks_collector_release(recording);
    end_search(&given.search);
    return EXIT_SUCCESS;
}

const command replay_command = {
    .name = "replay",
    .synopsis = "RECORDING --strategy NAME --benchmarks N [--profiles N] [--seeds N]\n"
                "    [--prior FILE]... [--json]",
    .summary = "score a strategy on recorded measurements, with no GPU",
    .details =
        "Searches an exhaustive trial log, a Kernel Tuner cache or a T4 or KTT file,\n"
        "gzipped or not. Each problem is searched on its own, with the whole budget. The score\n"
        "is the optimum's time over the chosen one's, or 0 if every trial failed.",
    .options = options,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
