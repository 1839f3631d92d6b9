/* The collector as search sees it. These calls fill in trials of legal configurations. */
#pragma once

#include "signals/references.h"
#include "signals/source.h"

struct ks_collector {
    ksi_refs refs;
    ks_family *family;
    ks_device *device;
    ksi_source *source; /* NULL if the family has nothing to run */
    ksi_method method;
    char *objective;
    uint64_t source_hash; /* of the code that is measured */
    bool replaying;
    int64_t recorded_at; /* when the recording began; 0 if it does not say */

    ksi_references references;
    ks_observer *observers;
    size_t observer_count, observer_capacity;
};

/* With no source yet. */
ks_status ksi_collector_create_empty(const ks_family *family, const ks_device *device,
                                     ks_collector **collector);

/* Gives back what it holds of the GPU. It measures nothing after that. */
void ksi_collector_close(ks_collector *collector);

/* As the source's calls of the same names, with observers, derived metrics and classes. */
ks_status ksi_collector_compile(ks_collector *, ks_trial *const *trials, size_t count,
                                const ksi_compile_limits *limits, size_t *done, int64_t *compiles);
ks_status ksi_collector_benchmark(ks_collector *, ks_trial *trial, double give_up_us);
ks_status ksi_collector_race(ks_collector *, ks_trial *const *trials, size_t count);
ks_status ksi_collector_profile(ks_collector *, ks_trial *const *trials, size_t count);
void ksi_collector_release_counters(ks_collector *);

/* Adds derived metrics to a trial that was timed elsewhere, and checks that it has the objective.
 */
ks_status ksi_collector_derive(const ks_collector *, ks_trial *trial);

/* Needs no compile. */
ksi_launch_size ksi_collector_launch_size(const ks_collector *, const ks_problem *problem,
                                          const ks_config *config);

/* Whether a profile could have counters. Only trying one shows if they may be read. */
bool ksi_collector_can_profile(const ks_collector *collector);

/* Fails unless it can measure at least one configuration of the problem. */
ks_status ksi_collector_check_problem(ks_collector *collector, const ks_problem *problem);

/* False for other tools' recordings, which name no default configuration. */
bool ksi_collector_has_default(const ks_collector *collector);

/* Notes in a signal how long a measurement took. A replayed trial keeps what was recorded. */
ks_status ksi_collector_note_seconds(const ks_collector *collector, ks_trial *trial,
                                     const char *signal, double seconds);

/* Adds a record of its measurements. A replayed one does not replace a newer record. */
ks_status ksi_collector_store(const ks_collector *collector, ks_results *results,
                              const ksi_record *record);

/* When its measurements were taken: now, or the date of the recording. */
int64_t ksi_collector_date(const ks_collector *collector);

/* The objective's value, or NaN if the trial failed. */
double ksi_trial_score(const ks_trial *trial, const ksi_method *method);
