#include <ctype.h>
#include <stdlib.h>

#include "status_line.h"
#include "study.h"

static struct {
    const char *out, *shard;
    int64_t device;
} given = {.device = KS_CURRENT_DEVICE};

static const option options[] = {
    {"out", "DIR", "the run folder, to create or to resume in", .text = &given.out},
    {"shard", "I/N", "do only part I of N, counting from 0", .text = &given.shard},
    DEVICE_OPTION(&given.device),
    {0},
};

static void read_shard(const char *text, ks_experiment_options *settings)
{
    char *end;
    settings->shard = strtoll(text, &end, 10);
    if (isdigit((unsigned char)*text) && *end == '/')
        settings->shard_count = strtoll(end + 1, &end, 10);
    if (*end || settings->shard < 0 || settings->shard >= settings->shard_count)
        misuse("--shard takes I/N with I from 0 to N - 1, such as 0/4, not \"%s\"", text);
}

static int run(list operands)
{
    ks_experiment_options settings = {KS_EXPERIMENT_OPTIONS_INIT, .progress = show_step};
    if (!given.out)
        misuse("name the run folder with --out");
    if (given.shard)
        read_shard(given.shard, &settings);

    ks_experiment *experiment;
    ks_device *device = NULL;
    must(ks_experiment_load(operands.items[0], &experiment));
    if (given.device != KS_CURRENT_DEVICE)
        device = open_gpu(given.device, "--device");
    settings.device = device;
    must(ks_experiment_run(experiment, given.out, &settings));

    erase_status_line();
    if (settings.shard_count > 1)
        note("shard %s is done; when all are: kselect merge %s", given.shard, given.out);
    else
        note("done; next: kselect summarize %s", given.out);
    ks_device_release(device);
    ks_experiment_release(experiment);
    return EXIT_SUCCESS;
}

const command run_command = {
    .name = "run",
    .synopsis = "EXPERIMENT --out DIR [--shard I/N]",
    .summary = "carry out an experiment, on the GPU or on a recording",
    .details = "Compares the experiment's strategies with each other on equal budgets, and writes\n"
               "a manifest, trial logs, decisions and results into DIR. To resume a run that was\n"
               "stopped, give the same command again. Shards share one DIR.",
    .options = options,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
