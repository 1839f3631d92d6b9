/* Exports for other tools and for hosts without the library. */
#pragma once

#include <kernelselect/results.h>

#include "results/stored_set.h"

/* What a T4 file or a Kernel Tuner cache holds: trials of one kernel on one GPU and problem. */
typedef struct ksi_sheet {
    const char *family, *gpu;
    const ksi_method *method;
    json_t *problem;
    json_t *trials; /* each as ksi_trial_to_json() gives it */
} ksi_sheet;

bool ksi_is_sheet_format(ks_format format);
ks_status ksi_sheet_export(const ksi_sheet *sheet, ks_format format, char **string);

/* Fails, and says how to narrow the choice down. */
ks_status ksi_fail_several_sheets(void);

/* Each takes the records of a results file. */
ks_status ksi_stored_set_export_sheet(const ksi_stored_set *set, ks_format format, char **text);
ks_status ksi_stored_set_export_header(const ksi_stored_set *set, char **header);

/* Records of one family, GPU and problem, but of unlike methods, follow one another. Gives the
 * one that serves, of the run that starts at *index, and moves that past it. */
const ksi_stored_record *ksi_stored_set_next_subject(const ksi_stored_set *set, size_t *index);
