/* Opens what an experiment measures with, and works through the rounds of one shard. */
#include <math.h>
#include <stdlib.h>

#include "base/lock.h"
#include "base/sized.h"
#include "model/problem.h"
#include "signals/collector.h"
#include "study/round.h"

static ks_status check_gpu(const ks_experiment *experiment, const ks_device *device)
{
    const json_t *wanted = json_object_get(experiment->file, "gpu");
    if (!wanted)
        return KS_OK;
    size_t count = json_is_array(wanted) ? json_array_size(wanted) : 1;
    ksi_set_message("%s must run on", experiment->path);
    for (size_t i = 0; i < count; i++) {
        ks_device *named;
        KSI_TRY(ks_device_from_name(
            json_string_value(json_is_array(wanted) ? json_array_get(wanted, i) : wanted), &named));
        bool matches = ksi_gpu_name_compare(named->name, device->name) == 0;
        ksi_set_message("%s%s %s", ks_last_error(), i ? " or" : "", named->name);
        ks_device_release(named);
        if (matches)
            return KS_OK;
    }
    return ksi_fail(KS_ERROR_UNSUPPORTED, "%s, not on %s", ks_last_error(), device->name);
}

static ks_status open_collector(ksi_campaign *campaign)
{
    const ks_experiment *experiment = campaign->experiment;
    if (experiment->recording) {
        KSI_TRY(ks_collector_replay(experiment->recording, &campaign->collector));
        return check_gpu(experiment, campaign->collector->device);
    }
    ks_device *current = NULL;
    const ks_device *device = campaign->options.device;
    if (!device) {
        ks_status status = ks_device_open(KS_CURRENT_DEVICE, &current);
        if (status != KS_OK)
            return ksi_fail_in(status, "an experiment with no recording needs a GPU");
        device = current;
    }
    ks_collector_options options = experiment->collector;
    options.worker = campaign->options.worker;
    ks_status status = check_gpu(experiment, device);
    if (status == KS_OK)
        status = ks_collector_create(experiment->family, device, &options, &campaign->collector);
    ks_device_release(current);
    return status;
}

static ks_status pose_problems(ksi_campaign *campaign)
{
    const json_t *listed = json_object_get(campaign->experiment->plan, "problems");
    size_t count = json_array_size(listed);
    campaign->problems = calloc(count, sizeof *campaign->problems);
    campaign->calibration = calloc(count + 1, sizeof(ks_problem *));
    if (!campaign->problems || !campaign->calibration)
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        KSI_TRY(ksi_problem_parse(campaign->collector->family, ksi_item_text(listed, i, "problem"),
                                  &campaign->problems[i]));
        if (strcmp(ksi_item_text(listed, i, "set"), KSI_CALIBRATION) == 0)
            campaign->calibration[campaign->calibration_count++] = &campaign->problems[i];
    }
    return KS_OK;
}

/* NULL if out of memory. */
static json_t *describe_run(const ksi_campaign *campaign)
{
    const ks_experiment *experiment = campaign->experiment;
    const ks_collector *collector = campaign->collector;
    const ks_device_info *gpu = &collector->device->info;
    json_t *manifest = json_pack(
        "{ss* ss* ss s{ss so} s{ss si si} si si s{ss sb so}}", "name",
        ksi_json_string_at(experiment->file, "name"), "description",
        ksi_json_string_at(experiment->file, "description"), "library", ks_version(), "family",
        "name", collector->family->name, "source_hash", ksi_json_hash(collector->source_hash),
        "gpu", "name", gpu->name, "capability", gpu->capability, "sm_count", gpu->sm_count,
        "driver", collector->method.driver_version, "nvrtc", collector->method.nvrtc_version,
        "method", "name", collector->method.name, "replayed", collector->replaying, "samples",
        collector->replaying ? json_null() : json_integer(experiment->collector.samples));
    if (collector->family->test_hash)
        ksi_json_put(&manifest, "test_hash", ksi_json_hash(collector->family->test_hash));
    if (json_object_update(manifest, experiment->plan) == 0)
        return manifest;
    json_decref(manifest);
    return NULL;
}

/* A task that was started twice waits here for the first, and then finds the round done. */
static ks_status run_unless_done(ksi_campaign *campaign, size_t round)
{
    const ksi_folder *folder = &campaign->folder;
    char path[PATH_MAX];
    ksi_file_lock lock;
    KSI_TRY(ksi_round_path(folder, round, "decisions.json", path));
    KSI_TRY(ksi_file_lock_take(path, INFINITY, &lock));
    ks_status status = KS_OK;
    if (ksi_round_is_done(folder, round))
        campaign->steps_done += folder->strategy_count + 1;
    else
        status = ksi_round_run(campaign, round);
    ksi_file_lock_drop(&lock);
    return status;
}

static ks_status run_shard(ksi_campaign *campaign, const char *path)
{
    KSI_TRY(open_collector(campaign));
    KSI_TRY(pose_problems(campaign));
    ksi_folder *folder = &campaign->folder;
    KSI_TRY(ksi_folder_claim(path, describe_run(campaign), campaign->options.shard_count, folder));

    size_t first = (size_t)campaign->options.shard, stride = (size_t)campaign->options.shard_count;
    for (size_t round = first; round < folder->round_count; round += stride)
        campaign->step_count += folder->strategy_count + 1;
    for (size_t round = first; round < folder->round_count; round += stride)
        KSI_TRY(run_unless_done(campaign, round));
    return stride == 1 ? ks_study_merge(path) : KS_OK;
}

ks_status ks_experiment_run(const ks_experiment *experiment, const char *folder,
                            const ks_experiment_options *given)
{
    KSI_REQUIRE(experiment);
    KSI_REQUIRE(folder);
    ksi_campaign campaign = {.experiment = experiment};
    ks_experiment_options *options = &campaign.options;
    KSI_TRY(KSI_READ_SIZED(options, given));
    options->shard_count += options->shard_count == 0;
    if (options->shard < 0 || options->shard >= options->shard_count)
        return ksi_fail(KS_ERROR_ARGUMENT, "there is no shard %lld of %lld: they count from 0",
                        (long long)options->shard, (long long)options->shard_count);

    ks_status status = run_shard(&campaign, folder);
    ksi_folder_close(&campaign.folder);
    free(campaign.calibration);
    free(campaign.problems);
    ks_collector_release(campaign.collector);
    return status;
}
