#include <stdlib.h>

#include "study.h"

static struct {
    const char *workload;
    list results;
    ks_collector_options collector;
    int64_t device;
    format_options format;
} given = {.collector = {KS_COLLECTOR_OPTIONS_INIT}};

static const option options[] = {
    {"workload", "CSV", "the problems; default: the kernel's own", .text = &given.workload},
    {"results", "FILE", "choose from these results instead of the default",
     .texts = &given.results},
    {"warm", NULL, "time with the data in L2", .flag = &given.collector.warm_cache},
    {"samples", "N", "the fewest samples of each; default: 7", .integer = &given.collector.samples,
     .positive = true},
    DEVICE_OPTION(&given.device),
    FORMAT_OPTIONS(given.format),
    {0},
};

static int run(list operands)
{
    ks_format format = chosen_table_format(given.format);
    ks_family *before = open_family(operands.items[0], NULL);
    ks_family *after = open_family(operands.items[1], NULL);
    ks_results *results = given.results.count > 0 ? read_results(given.results, true) : NULL;
    ks_device *device = open_gpu(given.device, "a race");

    const ks_revision_options race = {
        KS_REVISION_OPTIONS_INIT, .workload = given.workload,    .results = results,
        .device = device,         .collector = &given.collector, .progress = show_step,
        .format = format,
    };
    char *text;
    size_t failures;
    print_text(ks_study_race_revisions(before, after, &race, &text, &failures), &text);
    if (failures > 0)
        note("problems on which a revision was wrong or could not run: %zu", failures);
    ks_device_release(device);
    ks_results_release(results);
    ks_family_release(after);
    ks_family_release(before);
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const command race_command = {
    .name = "race",
    .synopsis = "BEFORE AFTER [--workload CSV] [--results FILE]... [--format NAME] [--json]",
    .summary = "race two revisions of a kernel on the GPU, slowest ratio first",
    .details =
        "BEFORE and AFTER are kernel descriptions. On each problem, AFTER is checked against\n"
        "BEFORE's answer, and the two are timed in alternating order. Where their machine\n"
        "code and launch are the same, it is measured once. The exit status is 1 if a\n"
        "revision is wrong or cannot run on any problem.",
    .options = options,
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
