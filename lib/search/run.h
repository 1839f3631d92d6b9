/* A tuning run: its problems take turns, each with a share of the budget that is left. */
#pragma once

#include "logs/trial_log.h"
#include "search/strategy.h"
#include "search/without_workspace.h"
#include "signals/collector.h"

typedef struct ksi_task {
    ks_problem problem;
    double weight;
    double fraction_due;                 /* of what is left of the budget when its turn comes */
    double fraction_of_whole;            /* the same, if every search before it spends its share */
    struct ksi_task *original;           /* itself, unless the problem is in the list twice */
    const ksi_record *stored, *replaced; /* the record in use, and the one that this run replaces */

    ksi_search search;
    size_t stored_index, replaced_index, default_index; /* in the space; any may be KSI_ABSENT */

    bool decided;
    ks_trial *winner, *default_trial; /* as the race timed them */
} ksi_task;

/* What the problem whose turn it is may spend, and its strategy. */
typedef struct ksi_turn {
    ksi_task *task; /* NULL between turns */
    void *state;
    ksi_lookup logged;
    ksi_favourites without_workspace;
    double deadline;
    double timing_seconds; /* spent benchmarking leaders, to predict the race's length */
    size_t timing_count;

    ks_trial *pending; /* proposed, and not yet measured */
    size_t pending_index;
} ksi_turn;

struct ks_run {
    ks_collector *collector;
    ks_selector *selector;
    ksi_strategy baseline;
    const ksi_strategy *strategy;
    ksi_method method;
    ks_budget budget; /* with INT64_MAX and INFINITY for no limit */
    uint64_t seed;
    bool told; /* the host measures */
    ks_progress_fn *progress;
    void *user;

    ks_results *results;
    ksi_record_index *records;
    ksi_trial_log *log;
    ksi_recording *logged; /* what the log held when the run began */

    ksi_task *tasks;
    size_t task_count;
    ksi_task **queue; /* those to be searched, heaviest first */
    size_t queue_count, turns_begun;
    ksi_turn turn;

    const ks_trial **trials; /* borrowed from the searches */
    size_t trial_count, trial_capacity;

    ksi_hash_map binaries; /* see ksi_search */

    ks_run_info info;
    ks_stop hardest_limit; /* of those that ended a turn */
    char *counters_note;
    double started;
    atomic_bool cancelled;
};

/* Reads the options and queues the problems. With `told`, the host does the measuring. */
ks_status ksi_run_create(ks_collector *collector, const ks_tune_options *given, bool told,
                         ks_run **run);

/* Frees what only a turn needs. */
void ksi_run_clear_turn(ks_run *run);
