/* Gathers measurements from other files into records: the best few of each family, GPU and
 * problem. */
#pragma once

#include <kernelselect/results.h>

#include "results/stored_set.h"

typedef struct ksi_importer {
    const char *path;
    ks_import_options options;
    json_t *records;    /* by their key; each as in a results file */
    json_t *overridden; /* what the file said in place of each option */
    size_t unscored;    /* configurations that ran, but have no value of the objective */
    char lacked[64];    /* its name, for messages */
} ksi_importer;

/* What the file does not say is NULL, 0 or NaN. */
typedef struct ksi_measurement {
    const char *family;
    const ks_device_info *gpu;
    json_t *problem, *config;
    ksi_method method;
    uint64_t source_hash;
    int64_t at;
    double time_us, spread, score;
} ksi_measurement;

ks_status ksi_import_add(ksi_importer *importer, const ksi_measurement *found);

ks_status ksi_import_check_objective(const ksi_importer *importer);

/* Gives the method the objective of the options. False if they name none. */
bool ksi_import_given_objective(const ksi_importer *importer, ksi_method *method);

/* For a file that was tuned for `stated`, but is ranked by time. */
void ksi_import_warn_of_objective(const ksi_importer *importer, const char *stated);

/* Makes `name` the method's objective, in the direction that Kernel Tuner's users mean by it. False
 * if it is time, or if that cannot be told. */
bool ksi_import_guess_objective(const char *name, ksi_method *method);
