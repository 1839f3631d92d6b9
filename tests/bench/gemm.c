/* Times our GEMM beside cuBLASLt's first eight choices: same run, same data, interleaved. */
#include <getopt.h>

#include "gemm_choices.h"
#include "gemm_table.h"

static const char usage[] =
    "usage: bench_gemm WORKLOAD.csv [OPTION]...\n"
    "  --results FILE     choose from this file too, not only from the shipped results\n"
    "  --config SETTINGS  change the choice, as in tile_m=64,stages=4\n"
    "  --portable         choose as for a GPU that cannot run the Hopper kernel\n"
    "  --tune N           also time the winners of N benchmarks for each problem\n"
    "  --csv FILE         write the times and configurations\n"
    "  --compile-only     fill the cache of compiled kernels, and time nothing\n";

typedef struct options {
    const char *workload, *results, *config, *csv;
    int64_t benchmarks;
    bool portable, compile_only;
} options;

static bool read_options(int argc, char **argv, options *o)
{
    static const struct option names[] = {{"results", required_argument, NULL, 'r'},
                                          {"config", required_argument, NULL, 'c'},
                                          {"portable", no_argument, NULL, 'p'},
                                          {"tune", required_argument, NULL, 't'},
                                          {"csv", required_argument, NULL, 'o'},
                                          {"compile-only", no_argument, NULL, 'n'},
                                          {0}};
    for (;;) {
        switch (getopt_long(argc, argv, "", names, NULL)) {
        case 'r':
            o->results = optarg;
            break;
        case 'c':
            o->config = optarg;
            break;
        case 'p':
            o->portable = true;
            break;
        case 't':
            o->benchmarks = strtol(optarg, NULL, 10);
            if (o->benchmarks < 1)
                return false;
            break;
        case 'o':
            o->csv = optarg;
            break;
        case 'n':
            o->compile_only = true;
            break;
        case -1:
            o->workload = argv[optind];
            return optind == argc - 1 && !(o->portable && o->benchmarks);
        default:
            return false;
        }
    }
}

/* In memory: tuning never changes the file of --results. */
static ks_results *open_results(const options *o)
{
    ks_results *results;
    KS(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .read_only = &o->results,
                                             .read_only_count = o->results != NULL,
                                             .without_shipped = o->portable},
                       &results));
    return results;
}

static ks_context *open_context(ks_results *results)
{
    ks_context *context;
    KS(ks_context_create(&(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .store = results},
                         &context));
    return context;
}

static ks_context *tuned_context(const options *o, const ks_workload *workload)
{
    ks_results *results = open_results(o);
    ks_context *context = open_context(results);
    ks_results_release(results);
    size_t count = ks_workload_count(workload);
    ks_budget budget = {KS_BUDGET_INIT, .benchmarks = o->benchmarks * (int64_t)count};
    KS(ks_context_tune(context,
                       &(ks_tune_options){KS_TUNE_OPTIONS_INIT,
                                          .problems = ks_workload_problems(workload),
                                          .problem_count = count, .budget = &budget},
                       NULL));
    return context;
}

static row measure(arena *memory, const chooser *choices, ks_context *const contexts[PLANS],
                   const ks_problem *problem)
{
    row result = {0};
    ks_plan *plans[PLANS] = {0};
    ks_config *chosen = choose(choices, problem, &result.origin);
    for (int i = 0; i < PLANS && contexts[i]; i++) {
        ks_plan_options plan = {KS_PLAN_OPTIONS_INIT, .config = i == CHOSEN ? chosen : NULL,
                                .workspace_bytes = WORKSPACE_BYTES};
        KS(ks_plan_create(contexts[i], problem, &plan, &plans[i]));
        KS(ks_config_text(ks_plan_get_choice(plans[i])->config, &result.configs[i]));
    }
    KS(ks_problem_text(problem, &result.problem));
    result.outcome = race_problem(memory, problem, plans);
    for (int i = 0; i < PLANS; i++)
        ks_plan_release(plans[i]);
    ks_config_release(chosen);
    return result;
}

static void run(const options *o, const chooser *choices, ks_context *context,
                const ks_workload *workload)
{
    ks_context *contexts[PLANS] = {context, o->benchmarks ? tuned_context(o, workload) : NULL};
    arena memory = arena_create(ks_device_get_info(choices->device));
    size_t count = ks_workload_count(workload);
    row *rows = calloc(count, sizeof *rows);
    MUST(!rows, "out of memory");
    for (size_t i = 0; i < count; i++) {
        rows[i] = measure(&memory, choices, contexts, ks_workload_problems(workload)[i]);
        rows[i].class = ks_workload_class(workload, i);
    }

    printf("%s, %s\n", memory.gpu->name, o->workload);
    print_table(rows, count);
    if (o->csv)
        write_csv(o->csv, rows, count);
    for (row *r = rows; r < rows + count; r++) {
        ks_text_release(r->problem);
        ks_text_release(r->configs[CHOSEN]);
        ks_text_release(r->configs[TUNED]);
    }
    free(rows);
    ks_context_release(contexts[TUNED]);
}

int main(int argc, char **argv)
{
    options o = {0};
    if (!read_options(argc, argv, &o)) {
        fputs(usage, stderr);
        return 2;
    }
    ks_family *gemm;
    ks_workload *workload;
    KS(ks_family_builtin("gemm", &gemm));
    KS(ks_workload_load(gemm, o.workload, &workload));
    ks_results *results = open_results(&o);
    ks_context *context = open_context(results);

    chooser choices = {ks_context_device(context), results, o.config, o.portable};
    compile_ahead(&choices, workload, o.compile_only ? (size_t)o.benchmarks : 0);
    if (!o.compile_only)
        run(&o, &choices, context, workload);

    ks_context_release(context);
    ks_results_release(results);
    ks_workload_release(workload);
    ks_family_release(gemm);
    return 0;
}
