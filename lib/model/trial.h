#pragma once

#include <kernelselect/trial.h>

#include "model/family.h"

typedef struct ksi_signal {
    char *name;
    double value;
} ksi_signal;

/* Owns its strings and signals, and retains its family. */
struct ks_trial {
    ks_problem problem;
    ks_config config;
    ks_outcome outcome;
    ks_bottleneck bottleneck;
    char *failure, *cause, *reason, *evidence, *advice; /* each may be NULL */
    double time_us, spread;                             /* NaN until timed */
    double *samples_us;
    size_t sample_count;

    ks_reference reference;
    char *reference_text;
    ks_config reference_config; /* what the collector wants it held against, if this has a family */

    /* Of machine code, geometry and arguments: equal trials can share a measurement. 0: unknown. */
    uint64_t launch_hash;

    ksi_signal *signals;
    size_t signal_count, signal_capacity;
    bool lost_a_signal; /* one was left out, since its value was not finite */
};

ks_status ksi_trial_create(const ks_problem *problem, const ks_config *config, ks_trial **trial);
ks_status ksi_trial_copy(const ks_trial *trial, ks_trial **copy);

/* Gives a trial another's outcome, reference and time, and any signals that it lacks. */
ks_status ksi_trial_adopt(ks_trial *trial, const ks_trial *measured);

/* The signals alone. */
ks_status ksi_trial_adopt_signals(ks_trial *trial, const ks_trial *measured);

/* Whether a signal is a hardware counter. CUPTI's names have the form unit__counter.rollup. */
bool ksi_is_counter(const char *signal);
bool ksi_trial_has_counters(const ks_trial *trial);

/* Records why the candidate failed. Gives KS_OK, unless memory ran out. */
ks_status ksi_trial_fail(ks_trial *trial, ks_outcome outcome, const char *failure);

/* Fails the candidate unless `time_us` is positive and finite. */
ks_status ksi_trial_vet_time(ks_trial *trial, double time_us);

/* Sets the time and spread from samples, which it sorts, unless the trial has failed. The trial
 * keeps a copy of them, if there is memory for one. */
void ksi_trial_set_time(ks_trial *trial, double *samples_us, size_t count);

ks_status ksi_trial_set_reference(ks_trial *trial, ks_reference reference, const char *text);

/* As in a trial log and between processes. NULL if out of memory. */
json_t *ksi_trial_to_json(const ks_trial *trial);
ks_status ksi_trial_from_json(const ks_family *family, const json_t *json, ks_trial **trial);

/* The inverse of ks_bottleneck_name(). KS_BOTTLENECK_UNKNOWN for any other name. */
ks_bottleneck ksi_bottleneck_parse(const char *name);
