#include "study/folder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/replace.h"
#include "results/results.h"
#include "results/results_file.h"
#include "study/experiment.h"

#define MANIFEST_FORMAT "kernelselect-run"

const char *ksi_item_text(const json_t *list, size_t index, const char *key)
{
    const char *text = ksi_json_string_at(json_array_get(list, index), key);
    return text ? text : "";
}

size_t ksi_find_by(const json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(ksi_item_text(list, i, key), text) == 0)
            return i;
    return KSI_NOWHERE;
}

static ks_status check_length(int length, const char *folder)
{
    return length < PATH_MAX ? KS_OK : ksi_fail(KS_ERROR_LIMIT, "%.200s... is too long", folder);
}

static ks_status top_path(const char *folder, const char *file, char path[PATH_MAX])
{
    if (!*folder)
        return ksi_fail(KS_ERROR_ARGUMENT, "the run folder's name is empty");
    return check_length(snprintf(path, PATH_MAX, "%s/%s", folder, file), folder);
}

ks_status ksi_round_path(const ksi_folder *folder, size_t round, const char *file,
                         char path[PATH_MAX])
{
    const char *budget = ksi_item_text(folder->budgets, round / folder->seed_count, "label");
    long long seed = json_integer_value(json_array_get(folder->seeds, round % folder->seed_count));
    return check_length(
        snprintf(path, PATH_MAX, "%s/rounds/%s-seed%lld/%s", folder->path, budget, seed, file),
        folder->path);
}

ks_status ksi_log_path(const ksi_folder *folder, size_t round, size_t strategy, char path[PATH_MAX])
{
    char file[32];
    snprintf(file, sizeof file, "%zu.jsonl", strategy);
    return ksi_round_path(folder, round, file, path);
}

bool ksi_round_is_done(const ksi_folder *folder, size_t round)
{
    char path[PATH_MAX];
    return ksi_round_path(folder, round, "decisions.json", path) == KS_OK &&
           access(path, F_OK) == 0;
}

/* The caller holds the lock of the manifest or of the round, so any draft is a killed writer's. */
static ks_status save_text(const char *path, ksi_text *text)
{
    ksi_remove_drafts(path);
    ks_status status =
        text->failed ? ksi_out_of_memory() : ksi_save_file(path, text->data, text->length);
    free(text->data);
    return status;
}

ks_status ksi_save_json(const char *path, json_t *json)
{
    ksi_text text = {0};
    ksi_json_dump(&text, json, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    ksi_text_add(&text, "\n", 1);
    json_decref(json);
    return save_text(path, &text);
}

ks_status ksi_load_versioned(const char *path, const char *format, json_t **json)
{
    KSI_TRY(ksi_json_load(path, json));
    const char *found = ksi_json_string_at(*json, "format");
    if (found && strcmp(found, format) == 0 &&
        ksi_json_integer_at(*json, "version") == KSI_RUN_VERSION)
        return KS_OK;
    json_decref(*json);
    *json = NULL;
    return ksi_fail(KS_ERROR_FORMAT, "%s is not a %s file of version %d", path, format,
                    KSI_RUN_VERSION);
}

static ks_status read_lists(ksi_folder *folder)
{
    folder->problems = json_object_get(folder->manifest, "problems");
    folder->strategies = json_object_get(folder->manifest, "strategies");
    folder->budgets = json_object_get(folder->manifest, "budgets");
    folder->seeds = json_object_get(folder->manifest, "seeds");
    folder->problem_count = json_array_size(folder->problems);
    folder->strategy_count = json_array_size(folder->strategies);
    folder->budget_count = json_array_size(folder->budgets);
    folder->seed_count = json_array_size(folder->seeds);
    folder->round_count = folder->budget_count * folder->seed_count;

    double decisions = (double)folder->round_count * (double)folder->problem_count *
                       (double)folder->strategy_count;
    if (decisions < 1 || decisions > KSI_MAX_DECISIONS ||
        folder->problem_count > KSI_MAX_STUDY_PROBLEMS ||
        ksi_json_integer_at(folder->manifest, "shards") < 1)
        return ksi_fail(KS_ERROR_FORMAT,
                        "the manifest of %s lacks problems, strategies, budgets, seeds or shards, "
                        "or has too many",
                        folder->path);
    return KS_OK;
}

/* Other keys, such as the name, say nothing about what is measured. */
static const char *first_difference(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {
        "library",  "family",          "gpu",         "driver",         "nvrtc",      "method",
        "counters", "shipped_results", "problems",    "recording_hash", "strategies", "budgets",
        "seeds",    "test_hash",       "prior_hashes"};
    for (size_t i = 0; i < KSI_COUNT(keys); i++) {
        const json_t *ours = json_object_get(a, keys[i]), *theirs = json_object_get(b, keys[i]);
        if (ours != theirs && !json_equal(ours, theirs))
            return keys[i];
    }
    return NULL;
}

static ks_status write_manifest(const ksi_folder *folder, const char *path)
{
    char results[PATH_MAX];
    KSI_TRY(top_path(folder->path, "results.json", results));
    json_t *earlier;
    ks_status status = ksi_load_versioned(path, MANIFEST_FORMAT, &earlier);
    if (status == KS_ERROR_NOT_FOUND && access(results, F_OK) == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "a run would write over %s: name another folder",
                        results);
    if (status != KS_OK && status != KS_ERROR_NOT_FOUND)
        return status;

    const char *difference = status == KS_OK ? first_difference(folder->manifest, earlier) : NULL;
    if (status == KS_OK)
        json_decref(earlier);
    if (difference)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "%s holds a run that differs from this one in \"%s\": name another folder",
                        folder->path, difference);
    return ksi_save_json(path, json_incref(folder->manifest));
}

ks_status ksi_folder_claim(const char *path, json_t *manifest, int64_t shard_count,
                           ksi_folder *folder)
{
    *folder = (ksi_folder){
        .path = path,
        .manifest = json_pack("{ss si sI}", "format", MANIFEST_FORMAT, "version", KSI_RUN_VERSION,
                              "shards", (json_int_t)shard_count),
    };
    bool failed = json_object_update(folder->manifest, manifest) != 0;
    json_decref(manifest);
    if (failed)
        return ksi_out_of_memory();
    KSI_TRY(read_lists(folder));

    char file[PATH_MAX];
    ksi_file_lock lock;
    KSI_TRY(top_path(path, "manifest.json", file));
    KSI_TRY(ksi_file_lock_take(file, INFINITY, &lock));
    ks_status status = write_manifest(folder, file);
    ksi_file_lock_drop(&lock);
    return status;
}

static bool is_shard_done(const ksi_folder *folder, size_t shard, size_t shard_count)
{
    for (size_t round = shard; round < folder->round_count; round += shard_count)
        if (!ksi_round_is_done(folder, round))
            return false;
    return true;
}

static ks_status check_finished(const ksi_folder *folder)
{
    enum { MOST_NAMED = 32 };
    size_t shard_count = (size_t)ksi_json_integer_at(folder->manifest, "shards"), missing = 0;
    ksi_set_message("%s is not finished; it lacks", folder->path);
    for (size_t shard = 0; shard < shard_count && shard < folder->round_count; shard++)
        if (!is_shard_done(folder, shard, shard_count) && missing++ < MOST_NAMED)
            ksi_set_message("%s%s shard %zu/%zu", ks_last_error(), missing > 1 ? "," : "", shard,
                            shard_count);
    if (missing == 0)
        return KS_OK;
    if (shard_count == 1)
        return ksi_fail(KS_ERROR_NOT_FOUND, "%s is not finished: run it again to resume",
                        folder->path);
    return ksi_fail(KS_ERROR_NOT_FOUND, "%s%s", ks_last_error(),
                    missing > MOST_NAMED ? " and more" : "");
}

ks_status ksi_folder_open(const char *path, ksi_folder *folder)
{
    *folder = (ksi_folder){.path = path};
    char file[PATH_MAX];
    KSI_TRY(top_path(path, "manifest.json", file));
    ks_status status = ksi_load_versioned(file, MANIFEST_FORMAT, &folder->manifest);
    if (status != KS_OK)
        return ksi_fail_in(status, "%s is not a run folder", path);
    KSI_TRY(read_lists(folder));
    return check_finished(folder);
}

void ksi_folder_close(ksi_folder *folder)
{
    json_decref(folder->manifest);
}

/* The fastest wins, not the newest, so that it does not matter when each shard ran. */
static ks_status keep_fastest(const ksi_folder *folder, size_t round, ksi_stored_set *fastest)
{
    char path[PATH_MAX], *text;
    size_t size;
    ksi_stored_set set = {0};
    KSI_TRY(ksi_round_path(folder, round, "results.json", path));
    KSI_TRY(ksi_read_file(path, &text, &size));
    ks_status status = ksi_results_file_parse(text, size, path, &set, NULL);
    for (size_t i = 0; status == KS_OK && i < set.count; i++) {
        const ksi_stored_record *held = ksi_stored_set_find(fastest, set.items[i]);
        if (!held || set.items[i]->leaders[0].time_us < held->leaders[0].time_us)
            status = ksi_stored_set_put(fastest, set.items[i]);
    }
    ksi_stored_set_clear(&set);
    free(text);
    return status;
}

ks_status ksi_save_records(const char *path, const ksi_stored_set *set)
{
    ksi_text text = {0};
    ksi_results_file_print(&text, set, NULL);
    return save_text(path, &text);
}

/* The file may have been tuned into since it was last gathered. */
static ks_status add_to_results(const char *path, const ksi_stored_set *set)
{
    ks_results *results;
    KSI_TRY(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = path, .without_shipped = true},
        &results));
    ks_status status = ksi_results_merge_set(results, set);
    if (status == KS_OK)
        status = ks_results_save(results);
    ks_results_release(results);
    return status;
}

ks_status ks_study_merge(const char *path)
{
    KSI_REQUIRE(path);
    char file[PATH_MAX];
    KSI_TRY(top_path(path, "results.json", file));
    ksi_folder folder;
    ksi_stored_set fastest = {0};
    ks_status status = ksi_folder_open(path, &folder);
    for (size_t round = 0; status == KS_OK && round < folder.round_count; round++)
        status = keep_fastest(&folder, round, &fastest);
    if (status == KS_OK)
        status = add_to_results(file, &fastest);
    ksi_stored_set_clear(&fastest);
    ksi_folder_close(&folder);
    return status;
}
