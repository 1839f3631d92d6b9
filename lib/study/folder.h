/* A run folder. Its unit of work is a round: every strategy, on one budget and one seed.
 *
 *     manifest.json
 *     rounds/BUDGET-seedN/STRATEGY.jsonl    a trial log, by the strategy's number
 *     rounds/BUDGET-seedN/results.json      the leaders of the round's races
 *     rounds/BUDGET-seedN/decisions.json    written last: the round is done
 *     results.json */
#pragma once

#include <limits.h>

#include <kernelselect/study.h>

#include "base/members.h"
#include "results/stored_set.h"

#define KSI_ROUND_FORMAT "kernelselect-round"
#define KSI_CALIBRATION "calibration"
#define KSI_HELD_OUT "held_out"
#define KSI_ALL_CLASSES "all"
#define KSI_NOWHERE SIZE_MAX

enum { KSI_RUN_VERSION = 1, KSI_BOTTLENECK_COUNT = KS_BOTTLENECK_LAUNCH_OVERHEAD + 1 };

/* Rounds are numbered budget by budget, so that dealing them out in turn balances the shards. */
typedef struct ksi_folder {
    const char *path; /* borrowed */
    json_t *manifest;
    const json_t *problems, *strategies, *budgets, *seeds; /* the manifest's lists */
    size_t problem_count, strategy_count, budget_count, seed_count, round_count;
} ksi_folder;

/* Writes the manifest, or checks that the one there is of the same run. Takes over `manifest`,
 * which lacks only its format, its version and the number of shards. Close it also on failure. */
ks_status ksi_folder_claim(const char *path, json_t *manifest, int64_t shard_count,
                           ksi_folder *folder);

/* Of a run that is finished; if not, the message names the missing shards. Close it also then. */
ks_status ksi_folder_open(const char *path, ksi_folder *folder);

void ksi_folder_close(ksi_folder *folder);

ks_status ksi_round_path(const ksi_folder *folder, size_t round, const char *file,
                         char path[PATH_MAX]);
ks_status ksi_log_path(const ksi_folder *folder, size_t round, size_t strategy,
                       char path[PATH_MAX]);
bool ksi_round_is_done(const ksi_folder *folder, size_t round);

/* Takes over `json`. */
ks_status ksi_save_json(const char *path, json_t *json);
ks_status ksi_save_records(const char *path, const ksi_stored_set *set);

ks_status ksi_load_versioned(const char *path, const char *format, json_t **json);

/* The string under `key` in an item of a list of objects, or "". */
const char *ksi_item_text(const json_t *list, size_t index, const char *key);

/* The first item that has this string under `key`, or KSI_NOWHERE. */
size_t ksi_find_by(const json_t *list, const char *key, const char *text);
