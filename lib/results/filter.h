/* Picking stored records by family, GPU and problem. */
#pragma once

#include <kernelselect/results.h>

#include "results/stored_set.h"

/* What a record or a trial is about. */
typedef struct ksi_subject {
    const char *family, *gpu;
    const ks_family *known; /* knows the defaults that `problem` leaves out; may be NULL */
    json_t *problem;
} ksi_subject;

ks_status ksi_filter_matches(const ks_export_options *filter, const ksi_subject *subject,
                             bool *matches);

/* Drops the records that do not match. */
ks_status ksi_stored_set_filter(ksi_stored_set *set, const ks_export_options *filter);
