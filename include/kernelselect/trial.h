/* What was learnt about one configuration on one problem. Any number of threads may read a trial
 * that none is changing. */
#ifndef KERNELSELECT_TRIAL_H
#define KERNELSELECT_TRIAL_H

#include "family.h"

KS_BEGIN_DECLS

typedef struct ks_trial ks_trial;

typedef enum ks_outcome {
    KS_OUTCOME_OK = 0,
    KS_OUTCOME_ILLEGAL = 1,
    KS_OUTCOME_COMPILE_FAILED = 2,
    KS_OUTCOME_PRUNED = 3, /* compile facts ruled it out, so it was never launched */
    KS_OUTCOME_LAUNCH_FAILED = 4,
    KS_OUTCOME_WRONG = 5, /* its output did not match the reference */
    KS_OUTCOME_FAULTED = 6,
    KS_OUTCOME_TIMED_OUT = 7
} ks_outcome;

typedef enum ks_bottleneck {
    KS_BOTTLENECK_UNKNOWN = 0, /* not profiled, or the counters do not tell */
    KS_BOTTLENECK_COMPUTE = 1,
    KS_BOTTLENECK_BANDWIDTH = 2,
    KS_BOTTLENECK_LATENCY = 3,
    KS_BOTTLENECK_OCCUPANCY = 4,
    KS_BOTTLENECK_BANK_CONFLICTS = 5,
    KS_BOTTLENECK_IDLE_SMS = 6,
    KS_BOTTLENECK_LAUNCH_OVERHEAD = 7
} ks_bottleneck;

/* What a trial's output was compared with. Since 1.1. */
typedef enum ks_reference {
    KS_REFERENCE_UNKNOWN = 0, /* it was not launched, or a host function or another tool ran it */
    KS_REFERENCE_NONE = 1,    /* the check was waived, or there are no outputs */
    KS_REFERENCE_ITSELF = 2,  /* it is the reference, or the same launch: nothing was verified */
    KS_REFERENCE_CONFIG = 3,  /* another configuration of the same kernel */
    KS_REFERENCE_KERNEL = 4,  /* another kernel */
    KS_REFERENCE_DATA = 5,
    KS_REFERENCE_CALLBACK = 6
} ks_reference;

/* Gives a static string, such as "config". Since 1.1. */
KS_API const char *ks_reference_name(ks_reference reference);

/* Gives a static string, such as "wrong". */
KS_API const char *ks_outcome_name(ks_outcome outcome);

/* Gives a static string, such as "bandwidth". */
KS_API const char *ks_bottleneck_name(ks_bottleneck bottleneck);

/* The problem that was measured, which the trial owns. */
KS_API const ks_problem *ks_trial_problem(const ks_trial *trial);

/* The configuration that was measured, which the trial owns. */
KS_API const ks_config *ks_trial_config(const ks_trial *trial);

/* Whether the candidate passed, or how it failed. */
KS_API ks_outcome ks_trial_outcome(const ks_trial *trial);

/* What went wrong, such as the compiler's log or the first wrong element; "" if nothing did. The
 * trial owns it. */
KS_API const char *ks_trial_failure(const ks_trial *trial);

/* The failure's first line with its numbers blanked, so that trials which failed alike have equal
 * causes; "" if nothing went wrong. The trial owns it. Since 1.1. */
KS_API const char *ks_trial_cause(const ks_trial *trial);

/* What its output was compared with. Since 1.1. */
KS_API ks_reference ks_trial_reference(const ks_trial *trial);

/* The same in words that follow "checked against", or "" if that is unknown. The trial owns it.
 * Since 1.1. */
KS_API const char *ks_trial_reference_text(const ks_trial *trial);

/* Why the strategy proposed it; "" outside a tuning run. The trial owns it. */
KS_API const char *ks_trial_reason(const ks_trial *trial);

/* The median time of one launch, or NaN if it was not timed. */
KS_API double ks_trial_time_us(const ks_trial *trial);

/* The interquartile range of the samples over their median. */
KS_API double ks_trial_spread(const ks_trial *trial);

/* The number of samples behind the time. A trial that comes from a file has none. Since 1.1. */
KS_API size_t ks_trial_sample_count(const ks_trial *trial);

/* The sample at `index`, in the order taken; NaN past the last. Since 1.1. */
KS_API double ks_trial_sample_us(const ks_trial *trial, size_t index);

/* What limits the kernel, if it was profiled. */
KS_API ks_bottleneck ks_trial_bottleneck(const ks_trial *trial);

/* The counters and thresholds behind that class, in words; "" without a profile. The trial owns
 * it. */
KS_API const char *ks_trial_evidence(const ks_trial *trial);

/* Which parameters moved the busiest unit's time in the run, and which way. A run gives it to each
 * problem's best trial with a bottleneck; others have "". The trial owns it. Since 1.1. */
KS_API const char *ks_trial_advice(const ks_trial *trial);

/* The value of the signal `name`, or NaN if the trial lacks it. Signals are compile facts
 * ("registers", "spill_bytes", "shared_bytes", "occupancy", "blocks", "compile_seconds"),
 * "benchmark_seconds", counters under CUPTI's names, what observers add, and the family's derived
 * metrics. */
KS_API double ks_trial_signal(const ks_trial *trial, const char *name);

/* The number of signals that it has. */
KS_API size_t ks_trial_signal_count(const ks_trial *trial);

/* The name of the signal at `index`, which the trial owns. */
KS_API const char *ks_trial_signal_name(const ks_trial *trial, size_t index);

/* Sets a signal, from an observer or a host function. A value that is not finite leaves the trial
 * without the signal, which fails the candidate if that is the objective. */
KS_API ks_status ks_trial_set_signal(ks_trial *trial, const char *name, double value);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_trial_release(ks_trial *trial);

KS_END_DECLS

#endif
