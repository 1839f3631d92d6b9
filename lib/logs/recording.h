/* Measurements from a file, whichever tool wrote it: a trial log, Kernel Tuner, T4 or KTT. */
#pragma once

#include "base/hash_map.h"
#include "model/space.h"
#include "model/trial.h"
#include "results/record.h"

typedef enum ksi_phase { KSI_PHASE_SEARCH, KSI_PHASE_PROFILE, KSI_PHASE_RACE } ksi_phase;
extern const char *const ksi_phase_names[KSI_PHASE_RACE + 1];

/* Besides the file's own numbers, a trial has the signals "compile_seconds" and
 * "benchmark_seconds" if the file says what it cost. */
typedef struct ksi_recorded_trial {
    ks_trial *trial;
    ksi_phase phase; /* other tools' files have only KSI_PHASE_SEARCH */
    size_t problem;  /* index into the recording's problems */
    int64_t at;      /* microseconds since 1970; 0 if unknown */
    size_t previous; /* the index of that problem's trial before this one, or KSI_ABSENT */
} ksi_recorded_trial;

/* The trials of one family and source, on one GPU, by one method. */
typedef struct ksi_recording {
    /* A log of a built-in family has that family. Others have a recorded one, whose sizes are x, y
     * and z if the file does not name them, and absent if it does not give them. */
    ks_family *family;
    ks_device *device;
    bool family_named, gpu_named; /* if not, they are called "unknown" */
    uint64_t source_hash;
    ksi_method method; /* "kernel-tuner", "t4" and "ktt" for those files */
    json_t *header;    /* holds the method's strings */

    ks_problem *problems;
    size_t problem_count, problem_capacity;
    ksi_recorded_trial *trials; /* in the file's order; a log may repeat a configuration */
    size_t trial_count, trial_capacity;
    ksi_hash_map last_trials; /* of each problem, by its hash */

    struct ksi_recording *next; /* a trial log may hold several: the one begun last is first */
} ksi_recording;

/* Also those that follow it. */
void ksi_recording_release(ksi_recording *recording);

/* One problem's trials by configuration. Of several, the last in the file counts. Other tools keep
 * time and counters in one trial, which is then both timed and profiled. */
typedef struct ksi_lookup {
    ks_space *space;                    /* what was benchmarked, and is legal today */
    const ks_trial **timed, **profiled; /* by index in the space; the latter may hold NULL */
} ksi_lookup;

/* Borrows the trials. Clear it also after a failure. */
ks_status ksi_lookup_fill(const ksi_recording *recording, const ks_problem *problem,
                          ksi_lookup *lookup);
void ksi_lookup_clear(ksi_lookup *lookup);

/* NULL if there is none, or if the lookup is {0}. */
const ks_trial *ksi_lookup_find(const ksi_lookup *lookup, const ks_config *config, ksi_phase phase);

/* For the readers. Takes over the trial, also on failure. */
ks_status ksi_recording_add(ksi_recording *recording, ks_trial *trial, ksi_phase phase, int64_t at);

/* The index of a problem, or the count if it has no such problem. */
size_t ksi_recording_find_problem(const ksi_recording *recording, const ks_problem *problem);
