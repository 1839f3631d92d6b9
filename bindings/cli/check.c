#include <stdlib.h>

#include "inputs.h"
#include "output.h"

static struct {
    const char *gpu, *config;
    bool in_process, cublaslt, json;
} given;

static const option options[] = {
    GPU_OPTION(&given.gpu),
    {"config", "CONFIG", "check this one instead of the default", .text = &given.config},
    {"in-process", NULL, "do not run a described kernel in a worker process",
     .flag = &given.in_process},
    CUBLASLT_OPTION(&given.cublaslt),
    JSON_OPTION(&given.json),
    {0},
};

static bool is_verified(const ks_trial *trial)
{
    return ks_trial_outcome(trial) == KS_OUTCOME_OK &&
           ks_trial_reference(trial) > KS_REFERENCE_ITSELF;
}

static void print_outcome(FILE *table, const ks_device_info *gpu, const ks_trial *trial)
{
    const char *reference = ks_trial_reference_text(trial);
    if (ks_trial_outcome(trial) != KS_OUTCOME_OK)
        fprintf(table, "outcome\t%s\n", ks_outcome_name(ks_trial_outcome(trial)));
    else if (gpu->ordinal < 0)
        fputs("outcome\tcompiled; nothing was launched, since the GPU is a stand-in\n", table);
    else if (is_verified(trial))
        fputs("outcome\tcompiled, launched and verified\n", table);
    else
        fputs("outcome\tcompiled and launched, but not checked\n", table);
    if (ks_trial_reference(trial) == KS_REFERENCE_ITSELF)
        reference = "itself alone: give expected data, a reference kernel or another --config";
    if (*reference)
        fprintf(table, "checked against\t%s\n", reference);
}

static void report(const ks_device_info *gpu, const ks_trial *trial)
{
    if (given.json) {
        print_json(pack("{ss sb so}", "gpu", gpu->name, "verified", is_verified(trial), "trial",
                        trial_json(trial)));
        return;
    }
    FILE *table = begin_table();
    fputs("problem\t", table);
    print_problem(table, ks_trial_problem(trial));
    fprintf(table, "\ngpu\t%s\nconfig\t", gpu->name);
    print_config(table, ks_trial_config(trial));
    fputc('\n', table);
    print_time(table, trial);
    print_findings(table, trial);
    print_outcome(table, gpu, trial);
    end_table(table);
}

static int run(list operands)
{
    ks_family *family = open_family(operands.items[0], NULL);
    ks_problem *problem = open_problem(family, operands.count > 1 ? operands.items[1] : NULL);
    ks_device *device = allow_cublaslt(open_device(given.gpu, true), given.cublaslt);
    ks_config *config = open_config(device, problem, given.config);

    bool present = ks_device_get_info(device)->ordinal >= 0;
    ks_collector_options settings = {
        KS_COLLECTOR_OPTIONS_INIT,
        .isolate = present && !given.in_process && !is_builtin(operands.items[0]),
    };
    ks_collector *collector;
    ks_trial *trial;
    must(ks_collector_create(family, device, &settings, &collector));
    must(present ? ks_collector_benchmark(collector, problem, config, &trial)
                 : ks_collector_compile(collector, problem, config, &trial));
    report(ks_device_get_info(device), trial);
    bool passed = ks_trial_outcome(trial) == KS_OUTCOME_OK;
    if (!passed)
        note("%s", ks_trial_failure(trial));

    ks_trial_release(trial);
    ks_collector_release(collector);
    ks_config_release(config);
    ks_device_release(device);
    ks_problem_release(problem);
    ks_family_release(family);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command check_command = {
    .name = "check",
    .synopsis = "FAMILY [PROBLEM] [--gpu NAME]",
    .summary = "validate a description, compile its default and verify it",
    .details = "Validates the description and compiles its default configuration. On a GPU it\n"
               "also launches that and compares the output with the reference.",
    .options = options,
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};
