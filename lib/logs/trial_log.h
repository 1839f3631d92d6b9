/* The trial log: JSON Lines, appended as tuning goes. docs/trial-log.md describes it. */
#pragma once

#include <kernelselect/tune.h>

#include "logs/log_lines.h"
#include "logs/recording.h"

enum { KSI_TRIAL_LOG_VERSION = 1 };

typedef struct ksi_trial_log ksi_trial_log;

/* What a run says about itself in its first line. */
typedef struct ksi_run_header {
    const ks_family *family;
    uint64_t source_hash;
    const ks_device *device;
    const ksi_method *method;
    const char *strategy;
    uint64_t seed;
    const ks_budget *budget;
    const ks_problem *problems;
    const double *weights;
    size_t problem_count;
} ksi_run_header;

/* Takes the file for this run alone, and appends the header. *earlier gets the trials of the
 * header's family that are there already and were measured alike, or NULL. */
ks_status ksi_trial_log_open(const char *path, const ksi_run_header *header, ksi_trial_log **log,
                             ksi_recording **earlier);

/* These two do nothing if `log` is NULL. `winners` may hold NULL. */
ks_status ksi_trial_log_append(ksi_trial_log *log, const ks_trial *trial, ksi_phase phase,
                               double elapsed_seconds);
ks_status ksi_trial_log_end(ksi_trial_log *log, const ks_run_info *info, const char *stop,
                            ks_trial *const *winners, size_t count);

void ksi_trial_log_close(ksi_trial_log *log);

/* Reads the runs of all families. `path` is for messages. */
ks_status ksi_trial_log_read(const char *path, const char *data, size_t size,
                             ksi_recording **recording);

/* The same, but runs that tuned for different objectives are not joined. */
ks_status ksi_trial_log_read_by_objective(const char *path, const char *data, size_t size,
                                          ksi_recording **recording);

/* Reads only the runs with `family`'s name and test, as trials of that family, and leaves out the
 * configurations that it lacks today. `*size` is cut to where a crash has damaged the log. */
ks_status ksi_trial_log_read_to_resume(const char *path, const char *data, size_t *size,
                                       const ks_family *family, ksi_recording **recording);
