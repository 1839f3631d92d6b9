/* A tuning run: its problems take turns, each with a share of the budget that is left. */
#pragma once

#include "logs/trial_log.h"
#include "search/strategy.h"
#include "signals/collector.h"

typedef struct ksi_task {
    ks_problem problem;
    double weight;
    double fraction_due;                 /* of what is left of the budget when its turn comes */
    struct ksi_task *original;           /* itself, unless the problem is in the list twice */
    const ksi_record *stored, *replaced; /* the incumbent's, and this method's; mostly the same */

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
    double deadline;
    double timing_seconds; /* spent on the benchmarks of those that led: what a race will take */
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

    ks_run_info info;
    ks_stop hardest_limit; /* of those that ended a turn */
    char *counters_note;
    double started;
    atomic_bool cancelled;
};

/* budget.c */

ks_status ksi_budget_read(const ks_budget *given, size_t problem_count, bool exhaustive,
                          ks_budget *budget);

/* Sets each queued task's fraction_due. */
void ksi_budget_weigh(ks_run *run);

/* Gives the turn that is beginning its share. */
void ksi_budget_share(ks_run *run);

/* When the turn must stop searching. */
double ksi_budget_deadline(const ks_run *run);

/* The limit that ends the turn now, or KS_STOP_RUNNING. */
ks_stop ksi_budget_check(const ks_run *run);

/* Whether the run may still spend seconds on what follows a search. */
bool ksi_budget_has_time(const ks_run *run);

/* Brings the seconds and the progress in the run's info up to date. */
void ksi_budget_account(ks_run *run);

/* loop.c */

/* Sets turn.pending, or leaves it NULL when all is done. */
ks_status ksi_run_propose(ks_run *run);

/* Pays for the pending trial, which has been measured, and passes it on. */
ks_status ksi_run_settle(ks_run *run);

/* The search of this turn is over: profiles what is left to, and decides. */
ks_status ksi_run_end_turn(ks_run *run, ks_stop why);

/* Frees what only a turn needs. */
void ksi_run_clear_turn(ks_run *run);

/* measure.c */

/* Measures the pending trial, unless a limit that it sets in *stop comes first. */
ks_status ksi_run_measure(ks_run *run, ks_stop *stop);

/* Times the trials again, interleaved, unless the budget ends first. */
ks_status ksi_run_race(ks_run *run, ks_trial *const *trials, size_t count, bool *raced);

/* `attempts` are positions in the turn's search. */
ks_status ksi_run_profile(ks_run *run, const size_t *attempts, size_t count);

/* finals.c */

enum { KSI_MAX_FINALISTS = 16 };

/* Fills `ranked` with the positions of the best attempts that worked, best first, leaving out
 * those that are the same launch as a better one. */
size_t ksi_rank_attempts(const ksi_search *search, bool unprofiled, size_t *ranked, size_t most);

size_t ksi_finalist_count(const ksi_search *search);

/* Races the turn's finalists, sets its winner, and adds the record. */
ks_status ksi_run_decide(ks_run *run);
