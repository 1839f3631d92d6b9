/* Scores the selector, its ablations and the baselines on recordings of whole spaces.
 *
 *     bench_search [--benchmarks 10,20,40,100 | --seconds 30,100] [--profiles N] [--seeds N]
 * FILE...
 *
 * A score is the optimum's time over the chosen one's. Each problem of each file is one space. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kernelselect/kernelselect.h>

enum { MOST_FILES = 64, MOST_BUDGETS = 8, MOST_CASES = 4096, MOST_SEEDS = 1000 };

/* On an H200. Recordings share a cycle among many kernels, so lack these. */
static const double first_cycle_seconds = 0.6, cycle_seconds = 0.045;

typedef enum knowledge { NOTHING, ANOTHER_FILE, STORED_RESULTS, WHOLE_LIST } knowledge;

typedef struct contender {
    const char *label, *baseline;
    knowledge knows;
    bool without_profiles, without_model, without_prior;
} contender;

static const contender contenders[] = {
    {"default", .baseline = "default"},
    {"random", .baseline = "random"},
    {"grid", .baseline = "grid"},
    {"local", .baseline = "local"},
    {"annealing", .baseline = "annealing"},
    {"genetic", .baseline = "genetic"},
    {"swarm", .baseline = "swarm"},
    {.label = "selector"},
    {"selector, without profiles", .without_profiles = true},
    {"selector, without the model", .without_model = true},
    {"selector, without either", .without_profiles = true, .without_model = true},
    {"selector, one other file as prior", .knows = ANOTHER_FILE},
    {"selector, every other problem stored", .knows = STORED_RESULTS},
    {"selector, all problems in one run", .knows = WHOLE_LIST},
    {"the same, without the prior", .knows = WHOLE_LIST, .without_prior = true},
};

static struct {
    char **paths;
    ks_collector *collectors[MOST_FILES];
    int file_count;
    double budgets[MOST_BUDGETS];
    int budget_count, profiles, seeds;
    bool by_seconds;
} bench = {.budgets = {10, 20, 40, 100}, .budget_count = 4, .seeds = 20};

/* Sums of one budget's scores. */
typedef struct tally {
    double of_case[MOST_CASES], of_seed[MOST_SEEDS];
    int cases;
} tally;

static void check(ks_status status)
{
    if (status != KS_OK) {
        fprintf(stderr, "%s\n", ks_last_error());
        exit(1);
    }
}

/* The clock of a live run that compiles on one core: recorded costs, and the strategy's own. */
typedef struct stopwatch {
    double limit, recorded, best_us;
    int64_t compiles, profiles;
} stopwatch;

static bool watch_seconds(void *user, const ks_run *run, const ks_trial *trial)
{
    stopwatch *watch = user;
    const ks_run_info *info = ks_run_get_info(run);
    if (info->compiles > watch->compiles)
        watch->recorded += fmax(ks_trial_signal(trial, "compile_seconds"), 0);
    watch->compiles = info->compiles;
    watch->recorded += fmax(ks_trial_signal(trial, "benchmark_seconds"), 0);
    if (info->profiles > watch->profiles)
        watch->recorded += watch->profiles ? cycle_seconds : first_cycle_seconds;
    watch->profiles = info->profiles;
    if (watch->recorded + info->seconds > watch->limit)
        return false;
    watch->best_us = fmin(watch->best_us, ks_trial_time_us(trial));
    return true;
}

static bool found_nothing(ks_status status)
{
    return status == KS_ERROR_BUDGET || status == KS_ERROR_CANCELLED ||
           status == KS_ERROR_NOT_FOUND;
}

/* `stored` is a results file's text, or NULL. A search that finds nothing scores 0. */
static void add_scores(ks_collector *collector, ks_tune_options options, const char *stored,
                       int profiles, double budget, tally *sums)
{
    int count = (int)options.problem_count;
    if (sums->cases + count > MOST_CASES) {
        fprintf(stderr, "more than %d spaces or pairs of them\n", MOST_CASES);
        exit(1);
    }
    stopwatch watch;
    int64_t benchmarks = bench.by_seconds ? KS_UNLIMITED : count * (int64_t)budget;
    options.budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = benchmarks,
                                  .profiles = (int64_t)count * profiles,
                                  .seconds = bench.by_seconds ? budget : 0};
    options.progress = bench.by_seconds ? watch_seconds : NULL;
    options.user = &watch;
    for (int seed = 0; seed < bench.seeds; seed++) {
        if (stored)
            check(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .buffer = stored,
                                                        .buffer_size = strlen(stored),
                                                        .without_shipped = true},
                                  &options.results));
        watch = (stopwatch){.limit = budget, .best_us = NAN};
        options.seed = (uint64_t)seed * MOST_CASES + (uint64_t)sums->cases;
        ks_run *run;
        ks_status status = ks_tune(collector, &options, &run);
        check(found_nothing(status) ? KS_OK : status);
        for (int i = 0; i < count; i++) {
            double optimum = ks_collector_optimum_us(collector, options.problems[i]);
            double chosen =
                bench.by_seconds ? watch.best_us : ks_trial_time_us(ks_run_best(run, (size_t)i));
            sums->of_case[sums->cases + i] += fmax(optimum / chosen, 0);
            sums->of_seed[seed] += fmax(optimum / chosen, 0);
        }
        ks_run_release(run);
        ks_results_release(options.results);
    }
    sums->cases += count;
}

/* The results of an exhaustive search of every second problem, from `first` on. */
static char *store_half(ks_collector *collector, size_t first)
{
    ks_results *results;
    ks_baseline *exhaustive;
    check(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .without_shipped = true},
                          &results));
    check(ks_baseline_create("exhaustive", &exhaustive));
    for (size_t i = first; i < ks_collector_problem_count(collector); i += 2) {
        const ks_problem *problem = ks_collector_problem(collector, i);
        ks_run *run;
        check(ks_tune(collector,
                      &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem,
                                         .problem_count = 1, .baseline = exhaustive,
                                         .results = results},
                      &run));
        ks_run_release(run);
    }
    char *text;
    check(ks_results_export(
        results, &(ks_export_options){KS_EXPORT_OPTIONS_INIT, .format = KS_FORMAT_JSON}, &text));
    ks_baseline_release(exhaustive);
    ks_results_release(results);
    return text;
}

static void score_file(const contender *who, ks_collector *collector, ks_tune_options options,
                       tally *tallies)
{
    static const ks_problem *problems[MOST_CASES];
    size_t count = 0;
    while (count < MOST_CASES && (problems[count] = ks_collector_problem(collector, count)))
        count++;
    if (who->knows >= STORED_RESULTS && count < 2)
        return;

    char *halves[2] = {NULL, NULL};
    for (size_t i = 0; who->knows == STORED_RESULTS && i < 2; i++)
        halves[i] = store_half(collector, i);
    options.problem_count = who->knows == WHOLE_LIST ? count : 1;
    for (size_t i = 0; i < count; i += options.problem_count) {
        options.problems = &problems[i];
        for (int b = 0; b < bench.budget_count; b++)
            add_scores(collector, options, halves[(i + 1) % 2],
                       who->without_profiles || who->baseline ? 0 : bench.profiles,
                       bench.budgets[b], &tallies[b]);
    }
    ks_text_release(halves[0]);
    ks_text_release(halves[1]);
}

static const char *family_of(int file)
{
    return ks_family_name(ks_collector_family(bench.collectors[file]));
}

/* `prior` is the file to learn from, or -1. */
static void score_files(const contender *who, int prior, tally *tallies)
{
    ks_baseline *baseline = NULL;
    ks_selector *selector = NULL;
    if (who->baseline)
        check(ks_baseline_create(who->baseline, &baseline));
    else
        check(ks_selector_create(&(ks_selector_options){KS_SELECTOR_OPTIONS_INIT,
                                                        .without_model = who->without_model,
                                                        .without_prior = who->without_prior},
                                 &selector));
    bool loaded = false;
    for (int file = 0; file < bench.file_count; file++) {
        if (prior >= 0 && (file == prior || strcmp(family_of(file), family_of(prior)) != 0))
            continue;
        if (prior >= 0 && !loaded)
            check(ks_selector_add_prior(selector, bench.paths[prior]));
        loaded = true;
        score_file(
            who, bench.collectors[file],
            (ks_tune_options){KS_TUNE_OPTIONS_INIT, .selector = selector, .baseline = baseline},
            tallies);
    }
    ks_baseline_release(baseline);
    ks_selector_release(selector);
}

/* Half the width of the 95% interval of the mean of `sums` over `divisor`, by Student's t. */
static double margin(const double *sums, int count, double divisor)
{
    double mean = 0, squares = 0, freedom = count - 1;
    for (int i = 0; i < count; i++)
        mean += sums[i] / count;
    for (int i = 0; i < count; i++)
        squares += (sums[i] - mean) * (sums[i] - mean);
    double t = 1.96 + 2.37 / freedom + 2.82 / pow(freedom, 2) + 5.56 / pow(freedom, 4);
    return t * sqrt(squares / freedom / count) / divisor;
}

static void print_row(const contender *who, const tally *tallies)
{
    printf("| %-38s |", who->label);
    for (const tally *sums = tallies; sums < tallies + bench.budget_count; sums++) {
        double total = 0;
        for (int seed = 0; seed < bench.seeds; seed++)
            total += sums->of_seed[seed];
        printf(" %.3f ±%.3f (±%.3f) |", total / bench.seeds / sums->cases,
               margin(sums->of_seed, bench.seeds, sums->cases),
               margin(sums->of_case, sums->cases, bench.seeds));
    }
    printf(" %d |\n", tallies->cases);
    fflush(stdout);
}

static void read_budgets(char *list)
{
    bench.budget_count = 0;
    for (char *item; bench.budget_count < MOST_BUDGETS && (item = strsep(&list, ","));)
        bench.budgets[bench.budget_count++] = strtod(item, NULL);
}

static bool read_arguments(int argc, char **argv)
{
    static const struct option flags[] = {{"benchmarks", required_argument, NULL, 'b'},
                                          {"seconds", required_argument, NULL, 't'},
                                          {"profiles", required_argument, NULL, 'p'},
                                          {"seeds", required_argument, NULL, 's'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == '?')
            return false;
        if (flag == 'b' || flag == 't') {
            bench.by_seconds = flag == 't';
            read_budgets(optarg);
        } else {
            *(flag == 'p' ? &bench.profiles : &bench.seeds) = (int)strtol(optarg, NULL, 10);
        }
    }
    bench.paths = argv + optind;
    bench.file_count = argc - optind;
    for (int b = 0; b < bench.budget_count; b++)
        if (!(bench.budgets[b] >= (bench.by_seconds ? 1e-3 : 1)))
            return false;
    return bench.file_count > 0 && bench.file_count <= MOST_FILES && bench.seeds > 1 &&
           bench.seeds <= MOST_SEEDS;
}

/* An ablation is left out where there is nothing to take away, and a comparison at equal seconds
 * where other problems' seconds would have to be counted too. */
static bool applies(const contender *who)
{
    if (bench.by_seconds && (who->knows == ANOTHER_FILE || who->knows == WHOLE_LIST))
        return false;
    ks_family *builtin;
    bool has_model = ks_family_builtin(family_of(0), &builtin) == KS_OK;
    ks_family_release(builtin);
    return (has_model || !who->without_model) && (bench.profiles || !who->without_profiles);
}

int main(int argc, char **argv)
{
    if (!read_arguments(argc, argv)) {
        fprintf(stderr,
                "usage: %s [--benchmarks LIST | --seconds LIST] [--profiles N] [--seeds N] "
                "RECORDING...\n",
                argv[0]);
        return 2;
    }
    for (int file = 0; file < bench.file_count; file++)
        check(ks_collector_replay(bench.paths[file], &bench.collectors[file]));

    printf("Mean score, with its 95%% interval over %d seeds (and over the spaces)\n\n| %-38s |",
           bench.seeds, "Strategy");
    for (int b = 0; b < bench.budget_count; b++)
        printf(" %g %s |", bench.budgets[b], bench.by_seconds ? "seconds" : "benchmarks");
    printf(" Spaces |\n|---|---|");
    for (int b = 0; b < bench.budget_count; b++)
        printf("---|");
    printf("\n");

    for (size_t i = 0; i < sizeof contenders / sizeof *contenders; i++) {
        static tally tallies[MOST_BUDGETS];
        memset(tallies, 0, sizeof tallies);
        const contender *who = &contenders[i];
        if (!applies(who))
            continue;
        for (int prior = 0; who->knows == ANOTHER_FILE && prior < bench.file_count; prior++)
            score_files(who, prior, tallies);
        if (who->knows != ANOTHER_FILE)
            score_files(who, -1, tallies);
        if (tallies->cases > 0)
            print_row(who, tallies);
    }
    for (int file = 0; file < bench.file_count; file++)
        ks_collector_release(bench.collectors[file]);
    return 0;
}
