/* The trial log: JSON Lines, appended as tuning goes. docs/trial-log.md describes it. */
#pragma once

#include <kernelselect/tune.h>

#include "logs/recording.h"

#define KSI_TRIAL_LOG_FORMAT "kernelselect-trial-log"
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

bool ksi_is_trial_log(const char *data, size_t size);

/* How much of the log is whole: all of it, unless its writer died within the last line. */
size_t ksi_trial_log_whole_size(const char *data, size_t size);

/* Runs of `family`'s name and test are read as of that family, leaving out the configurations that
 * it lacks today, and other runs are passed over. With NULL all are read. `path` is for messages.
 */
ks_status ksi_trial_log_read(const char *path, const char *data, size_t size,
                             const ks_family *family, ksi_recording **recording);

/* The same for all families, but runs that tuned for unlike objectives are not joined. */
ks_status ksi_trial_log_read_by_objective(const char *path, const char *data, size_t size,
                                          ksi_recording **recording);
