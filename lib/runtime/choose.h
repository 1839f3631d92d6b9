/* Choosing a configuration from stored results, without timing anything. */
#pragma once

#include "results/results.h"

typedef struct ksi_decision {
    ks_config config;
    ks_origin origin;
    const ksi_record *record; /* NULL, or borrowed from the records */
    double record_time_us;

    /* The smallest and the largest workspace for which this choice holds. */
    size_t workspace_bytes, most_workspace_bytes;
} ksi_decision;

ks_status ksi_choose(const ksi_record_index *records, const ks_device *device,
                     const ks_problem *problem, size_t workspace_bytes, ksi_decision *decision);

/* Retains `records`, which may be NULL if the decision has no record. */
ks_status ksi_choice_create(const ksi_decision *decision, const ksi_record_index *records,
                            int32_t driver_version, int32_t nvrtc_version, ks_choice **choice);
