#include <math.h>
#include <stdlib.h>

#include "inputs.h"
#include "output.h"

static struct {
    list results;
    const char *gpu;
    int64_t workspace;
    bool without_shipped, cublaslt, json;
} given = {.workspace = -1};

static const option options[] = {
    {"results", "FILE", "default: $KS_RESULTS", .texts = &given.results},
    GPU_OPTION(&given.gpu),
    {"workspace", "BYTES", "the most that the kernel may need; default: any",
     .integer = &given.workspace},
    {"without-shipped", NULL, "ignore the results built into the library",
     .flag = &given.without_shipped},
    CUBLASLT_OPTION(&given.cublaslt),
    JSON_OPTION(&given.json),
    {0},
};

static const char *meaning(ks_origin origin)
{
    switch (origin) {
    case KS_ORIGIN_EXACT:
        return "this problem was tuned on this GPU";
    case KS_ORIGIN_NEIGHBOR:
        return "borrowed from nearby problems that were tuned on this GPU";
    case KS_ORIGIN_OTHER_GPU:
        return "borrowed from the records of the most similar GPU";
    case KS_ORIGIN_MODEL:
        return "the family's cost model chose, since no record promises more";
    default:
        return "no record applies, so this is the family's default";
    }
}

static void print_table(const ks_device_info *gpu, const ks_problem *problem,
                        const ks_choice_info *choice)
{
    FILE *table = begin_table();
    fprintf(table, "family\t%s\nproblem\t", ks_family_name(ks_problem_family(problem)));
    print_problem(table, problem);
    fprintf(table, "\ngpu\t%s%s\nconfig\t", gpu->name, gpu->ordinal < 0 ? " (stand-in)" : "");
    print_config(table, choice->config);
    fprintf(table, "\norigin\t%s: %s\n", ks_origin_name(choice->origin), meaning(choice->origin));
    if (choice->workspace_bytes > 0)
        fprintf(table, "workspace\t%zu bytes\n", choice->workspace_bytes);
    if (choice->record_problem) {
        fputs("record\t", table);
        print_problem(table, choice->record_problem);
        fprintf(table, " on %s\n", choice->record_gpu);
        if (!isnan(choice->record_time_us))
            fprintf(table, "time\t%.2f us there (%s)\n", choice->record_time_us,
                    choice->record_method);
        fprintf(table, "source\t%s\nstale\t%s\n", choice->record_source,
                choice->stale ? choice->stale : "no");
    }
    end_table(table);
}

static json_t *choice_json(const ks_device_info *gpu, const ks_problem *problem,
                           const ks_choice_info *choice)
{
    json_t *record = json_null();
    if (choice->record_problem)
        record = pack("{so ss so ss ss}", "problem", problem_json(choice->record_problem), "gpu",
                      choice->record_gpu, "time_us", number_json(choice->record_time_us), "method",
                      choice->record_method, "source", choice->record_source);
    return pack("{so ss ss so ss sb sI so ss?}", "config", config_json(choice->config), "origin",
                ks_origin_name(choice->origin), "family",
                ks_family_name(ks_problem_family(problem)), "problem", problem_json(problem), "gpu",
                gpu->name, "gpu_assumed", !given.gpu && gpu->ordinal < 0, "workspace_bytes",
                (json_int_t)choice->workspace_bytes, "record", record, "stale", choice->stale);
}

static int run(list operands)
{
    ks_results *results = read_results(given.results, given.without_shipped);
    ks_family *family = open_family(operands.items[0], results);
    ks_problem *problem = open_problem(family, operands.count > 1 ? operands.items[1] : "");
    ks_device *device = allow_cublaslt(open_device(given.gpu, true), given.cublaslt);

    ks_choice *choice;
    size_t workspace = given.workspace < 0 ? SIZE_MAX : (size_t)given.workspace;
    must(ks_results_choose(results, device, problem, workspace, &choice));
    if (given.json)
        print_json(choice_json(ks_device_get_info(device), problem, ks_choice_get_info(choice)));
    else
        print_table(ks_device_get_info(device), problem, ks_choice_get_info(choice));

    ks_choice_release(choice);
    ks_device_release(device);
    ks_problem_release(problem);
    ks_family_release(family);
    ks_results_release(results);
    return EXIT_SUCCESS;
}

const command select_command = {
    .name = "select",
    .synopsis = "FAMILY PROBLEM [--results FILE] [--gpu NAME] [--json]",
    .summary = "say which configuration would run, and why",
    .details = "Chooses as a launch would, and names the record behind the choice. It times\n"
               "nothing and needs no GPU. Of several results files, the first is on top.\n"
               "PROBLEM may be left out if each of the family's sizes has a default.",
    .options = options,
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};
