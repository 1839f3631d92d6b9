#include <stdlib.h>

#include "output_file.h"
#include "study.h"

static format_options given;
static const char *output;

static int run(list operands)
{
    char *text;
    must(ks_study_summarize(operands.items[0], chosen_table_format(given), &text));
    write_output(output, (list){0}, text);
    ks_text_release(text);
    return EXIT_SUCCESS;
}

const command summarize_command = {
    .name = "summarize",
    .synopsis = "RUN [--format NAME] [--json] [--output FILE]",
    .summary = "score the strategies of a finished run",
    .details =
        "Per budget, class and strategy: the loss against the optimum, the speed-up over the\n"
        "default and over random search, what was spent per problem, and the bottlenecks.\n"
        "Then how well each signal predicted time.",
    .options = (const option[]){FORMAT_OPTIONS(given), OUTPUT_OPTION(&output), {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
