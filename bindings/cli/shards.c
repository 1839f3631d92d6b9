#include <stdlib.h>

#include "command.h"

static int run(list operands)
{
    must(ks_study_merge(operands.items[0]));
    return EXIT_SUCCESS;
}

const command merge_shards_command = {
    .name = "merge",
    .synopsis = "RUN",
    .summary = "gather the winners of a run's shards",
    .details =
        "Writes RUN/results.json, with the fastest choices that any shard measured, or names\n"
        "the shards that are missing. For results files, see `kselect results merge`.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
