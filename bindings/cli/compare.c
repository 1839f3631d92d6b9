#include <stdlib.h>

#include "study.h"

static format_options given;

static int run(list runs)
{
    char *text;
    print_text(ks_study_compare(runs.items, runs.count, chosen_table_format(given), &text), &text);
    return EXIT_SUCCESS;
}

const command compare_command = {
    .name = "compare",
    .synopsis = "RUN... [--format NAME] [--json]",
    .summary = "compare later runs with the first, worst regression first",
    .details =
        "Gives each ratio of times with its 95% bootstrap interval, and the share of seeds\n"
        "that agree with it. Runs whose budgets, GPUs or timing methods differ are refused.\n"
        "With one run, it compares each strategy with the first.",
    .options = (const option[]){FORMAT_OPTIONS(given), {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
