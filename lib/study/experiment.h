/* An experiment's file (docs/schemas/experiment.schema.json), read and checked. */
#pragma once

#include <kernelselect/study.h>

#include "base/members.h"

enum {
    KSI_MAX_STUDY_PROBLEMS = 4096,
    KSI_MAX_STRATEGIES = 64,
    KSI_MAX_BUDGETS = 64,
    KSI_MAX_SEEDS = 10000,
    KSI_MAX_DECISIONS = 1000000, /* the product of the four */
};

typedef struct ksi_contender {
    const char *name, *label;
    ks_selector *selector; /* one of these two */
    ks_baseline *baseline;
    bool without_profiles;
    bool exhaustive; /* ignores the budget, to find the optimum */
} ksi_contender;

struct ks_experiment {
    char *path;
    json_t *file;

    /* What the manifest says of the experiment, with all that the file left to defaults or to
     * other files spelled out. Problems are text: each reading of a recording has its own family.
     */
    json_t *plan;

    ks_family *family; /* one of these two */
    char *recording;
    ks_collector_options collector;

    ksi_contender contenders[KSI_MAX_STRATEGIES];
    ks_budget budgets[KSI_MAX_BUDGETS]; /* per problem */
    size_t contender_count, budget_count;
};

/* `name` as it is, or relative to the experiment's file. */
ks_status ksi_experiment_path(const ks_experiment *experiment, const char *name, char **path);

/* Calls `read` for each item of the file's list `key`, which has from 1 to `most`. */
typedef ks_status ksi_item_fn(void *user, const json_t *item);
ks_status ksi_read_items(const json_t *object, const char *key, size_t most, ksi_item_fn *read,
                         void *user);

/* Appends to one of the plan's lists, and takes over `item`. */
ks_status ksi_plan_add(ks_experiment *experiment, const char *list, json_t *item);
