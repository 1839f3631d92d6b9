#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inputs.h"
#include "progress.h"
#include "search_options.h"
#include "tune_output.h"

static struct {
    const char *results, *workload, *log;
    list configs;
    search search;
    ks_collector_options collector;
    int64_t device;
    bool refresh, without_shipped, in_process, json;
} given = {.search = {SEARCH_INIT}, .collector = {KS_COLLECTOR_OPTIONS_INIT}};

static const option options[] = {
    {"results", "FILE", "where the winners go; default: $KS_RESULTS", .text = &given.results},
    {"workload", "CSV", "take weighted problems from a file", .text = &given.workload},
    {"refresh", NULL, "only race the leaders of stale records again", .flag = &given.refresh},
    {"config", "CONFIG", "only time this one, and save nothing", .texts = &given.configs},
    {"log", "FILE", "append each trial to this log, and resume from it", .text = &given.log},
    SEARCH_OPTIONS(given.search),
    {"without-shipped", NULL, "ignore the results built into the library",
     .flag = &given.without_shipped},
    {"compiles", "N", "compile at most N kernels", .integer = &given.search.budget.compiles,
     .positive = true},
    {"seconds", "S",
     "stop after S seconds, compiling included; given alone, it\n"
     "lifts the default limits on benchmarks and profiles",
     .real = &given.search.budget.seconds, .positive = true},
    {"counters", "LIST",
     "what a profile reads: units, bottleneck, compute, memory,\n"
     "shared, instructions or CUPTI's metric names",
     .text = &given.collector.counters},
    {"objective", "SIGNAL", "what to minimize; default: time", .text = &given.collector.objective},
    {"maximize", NULL, "maximize it instead", .flag = &given.collector.maximize},
    {"energy", NULL, "also read energy, power, temperature and clocks",
     .flag = &given.collector.energy},
    {"warm", NULL, "time with the data in L2", .flag = &given.collector.warm_cache},
    {"timing", "HOW",
     "chained, apart (another kernel between launches) or mixed;\n"
     "default: mixed for a built-in family, else chained;\n"
     "apart for gemm with --cublaslt",
     .text = &given.collector.timing},
    {"samples", "N", "timed samples per benchmark; default: 7", .integer = &given.collector.samples,
     .positive = true},
    {"jobs", "N", "compiles at a time; default: one per core",
     .integer = &given.collector.compile_threads, .positive = true},
    CUBLASLT_OPTION(&given.collector.cublaslt),
    DEVICE_OPTION(&given.device),
    {"time-limit", "S", "for one benchmark in a worker process; default: 10",
     .real = &given.collector.time_limit_seconds, .positive = true},
    {"in-process", NULL, "do not run a described kernel in a worker process",
     .flag = &given.in_process},
    JSON_OPTION(&given.json),
    {0},
};

static void check_usage(size_t problem_count)
{
    if (!given.results)
        given.results = getenv("KS_RESULTS");
    if (given.configs.count == 0 && (!given.results || !*given.results))
        misuse("name the file for the winners with --results");
    if (given.workload && problem_count > 0)
        misuse("give problems or --workload, not both");
    if (given.configs.count > 0 && given.refresh)
        misuse("give --config or --refresh, not both");
    if (given.collector.counters && given.search.budget.profiles == 0)
        misuse("--counters needs --profiles, which is 0 by default");
    if (given.collector.maximize && !given.collector.objective)
        misuse("--maximize needs --objective");
}

/* Opening a pipe would wait for ever. The library would make a missing folder, but on a command
 * line that is more likely a typing mistake. */
static void check_path(const char *path)
{
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        fail("cannot write %s: it is not a regular file", path);
    char *copy = allocated(strdup(path));
    if (access(dirname(copy), F_OK) != 0)
        fail("cannot write %s: %s", path, strerror(errno));
    free(copy);
}

static void search_and_save(ks_collector *collector, ks_tune_options *tuning)
{
    ks_results_options layers = {KS_RESULTS_OPTIONS_INIT, .path = given.results,
                                 .without_shipped = given.without_shipped};
    check_path(given.results);
    if (given.refresh && access(given.results, F_OK) != 0)
        note("there is no file %s, so there are no records of yours to refresh", given.results);
    must(ks_results_open(&layers, &tuning->results));
    must(ks_results_autosave(tuning->results));
    tuning->log = given.log;
    tuning->refresh = given.refresh;

    ks_run *run;
    char *cause = NULL;
    if (tune_with_progress(collector, *tuning, &run) != KS_OK)
        cause = allocated(strdup(ks_last_error()));
    bool is_saved = ks_results_save(tuning->results) == KS_OK;
    if (!is_saved)
        note("%s", ks_last_error());
    if (cause)
        fail("%s", cause);
    report_run(collector, tuning, run, given.json);
    if (!is_saved)
        fail("these results were not saved");
    ks_run_release(run);
    ks_results_release(tuning->results);
}

/* Gives whether all of them worked. */
static bool time_configs(ks_collector *collector, const ks_problem *problem, json_t *reports)
{
    size_t count = given.configs.count;
    ks_config **configs = allocated(calloc(count, sizeof(ks_config *)));
    ks_trial **trials = allocated(calloc(count, sizeof(ks_trial *)));
    for (size_t i = 0; i < count; i++)
        configs[i] = open_config(ks_collector_device(collector), problem, given.configs.items[i]);
    must(ks_collector_race(collector, problem, (const ks_config *const *)configs, count, trials));

    bool all_worked = true;
    for (size_t i = 0; i < count; i++) {
        bool worked = ks_trial_outcome(trials[i]) == KS_OUTCOME_OK;
        all_worked &= worked;
        ks_trial *profile = NULL;
        if (worked && (int64_t)i < given.search.budget.profiles &&
            ks_collector_profile(collector, problem, configs[i], &profile) != KS_OK)
            note("%s", ks_last_error());
        report_timing(trials[i], profile, reports);
        ks_trial_release(profile);
        ks_trial_release(trials[i]);
        ks_config_release(configs[i]);
    }
    free(trials);
    free(configs);
    return all_worked;
}

static int measure(const ks_family *family, ks_tune_options *tuning)
{
    ks_device *device = open_gpu(given.device, "tuning");
    ks_collector *collector;
    must_accept(ks_collector_create(family, device, &given.collector, &collector));
    ks_device_release(device);

    bool all_worked = true;
    if (given.configs.count == 0) {
        search_and_save(collector, tuning);
    } else {
        json_t *reports = given.json ? pack("[]") : NULL;
        for (size_t i = 0; i < tuning->problem_count; i++)
            all_worked &= time_configs(collector, tuning->problems[i], reports);
        if (reports)
            print_json(pack("{so}", "timings", reports));
    }
    ks_collector_release(collector);
    return all_worked ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(list operands)
{
    size_t count = operands.count - 1;
    check_usage(count);
    ks_family *family = open_family(operands.items[0], NULL);
    given.collector.isolate = !given.in_process && !is_builtin(operands.items[0]);
    ks_tune_options tuning = begin_search(&given.search);

    ks_problem **problems = allocated(calloc(count + 1, sizeof(ks_problem *)));
    for (size_t i = 0; i < count; i++)
        must_accept(ks_problem_parse(family, operands.items[i + 1], &problems[i]));
    if (count == 0 && !given.workload && !given.refresh)
        must_accept(ks_problem_parse(family, NULL, &problems[count++]));
    tuning.problems = (const ks_problem *const *)problems;
    tuning.problem_count = count;

    ks_workload *workload = NULL;
    if (given.workload) {
        must(ks_workload_load(family, given.workload, &workload));
        tuning.problems = ks_workload_problems(workload);
        tuning.weights = ks_workload_weights(workload);
        tuning.problem_count = ks_workload_count(workload);
    }

    int status = EXIT_SUCCESS;
    if (workload && tuning.problem_count == 0)
        note("%s lists no problems, so there is nothing to tune", given.workload);
    else
        status = measure(family, &tuning);

    ks_workload_release(workload);
    for (size_t i = 0; i < count; i++)
        ks_problem_release(problems[i]);
    free(problems);
    end_search(&given.search);
    ks_family_release(family);
    return status;
}

const command tune_command = {
    .name = "tune",
    .synopsis = "FAMILY PROBLEM... --results FILE [--strategy NAME] [--benchmarks N]\n"
                "    [--profiles N] [--seconds S] [--seed N] [--log FILE]",
    .summary = "search for the best configurations on the GPU, and save them",
    .details = "Tunes all the problems under one budget, races the finalists against the default\n"
               "and the stored best, and merges the winners into the results file. Ctrl-C stops\n"
               "the search and saves the best so far.",
    .options = options,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
