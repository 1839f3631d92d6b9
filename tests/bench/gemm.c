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
    "  --cublaslt         with --tune, also those of a second search, with cuBLASLt allowed\n"
    "  --csv FILE         write the times and configurations\n"
    "  --compile-only     fill the cache of compiled kernels, and time nothing\n";

typedef struct options {
    const char *workload, *results, *config, *csv;
    int64_t benchmarks;
    bool portable, cublaslt, compile_only;
} options;

static bool read_options(int argc, char **argv, options *o)
{
    static const struct option names[] = {
        {"results", required_argument, NULL, 'r'}, {"config", required_argument, NULL, 'c'},
        {"portable", no_argument, NULL, 'p'},      {"tune", required_argument, NULL, 't'},
        {"cublaslt", no_argument, NULL, 'l'},      {"csv", required_argument, NULL, 'o'},
        {"compile-only", no_argument, NULL, 'n'},  {0}};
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
        case 'l':
            o->cublaslt = true;
            break;
        case 'o':
            o->csv = optarg;
            break;
        case 'n':
            o->compile_only = true;
            break;
        case -1:
            o->workload = argv[optind];
            return optind == argc - 1 && !(o->benchmarks ? o->portable : o->cublaslt);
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

static ks_context *open_context(ks_results *results, bool cublaslt)
{
    ks_context *context;
    KS(ks_context_create(
        &(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .store = results, .cublaslt = cublaslt},
        &context));
    return context;
}

static void tune(ks_context *context, const ks_problem *problem, int64_t benchmarks)
{
    const ks_budget budget = {KS_BUDGET_INIT, .benchmarks = benchmarks};
    KS(ks_context_tune(context,
                       &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem,
                                          .problem_count = 1, .budget = &budget},
                       NULL));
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

/* Each search has results of its own, so that it learns nothing from the other. */
static void run(const options *o, const chooser *choices, ks_context *context,
                const ks_workload *workload)
{
    int plans = 1 + (o->benchmarks > 0) + o->cublaslt;
    ks_context *contexts[PLANS] = {context};
    for (int i = TUNED; i < plans; i++) {
        ks_results *results = open_results(o);
        contexts[i] = open_context(results, i == TUNED_WITH_LT);
        ks_results_release(results);
    }
    arena memory = arena_create(ks_device_get_info(choices->device));
    printf("%s, %s\n", memory.gpu->name, o->workload);
    table shown = table_begin(plans, o->csv);
    for (size_t p = 0; p < ks_workload_count(workload); p++) {
        const ks_problem *problem = ks_workload_problems(workload)[p];
        for (int i = TUNED; i < plans; i++)
            tune(contexts[i], problem, o->benchmarks);
        row measured = measure(&memory, choices, contexts, problem);
        measured.class = ks_workload_class(workload, p);
        table_add(&shown, &measured);
        ks_text_release(measured.problem);
        for (int i = 0; i < plans; i++)
            ks_text_release(measured.configs[i]);
    }
    table_end(&shown);
    for (int i = TUNED; i < plans; i++)
        ks_context_release(contexts[i]);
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
    ks_context *context = open_context(results, false);

    chooser choices = {ks_context_device(context), results, o.config, o.portable};
    ksi_compiler *ahead = compile_ahead(&choices, workload, (size_t)o.benchmarks);
    if (o.compile_only)
        await_compiles(ahead);
    else
        run(&o, &choices, context, workload);

    ksi_compiler_destroy(ahead);
    ks_context_release(context);
    ks_results_release(results);
    ks_workload_release(workload);
    ks_family_release(gemm);
    return 0;
}
