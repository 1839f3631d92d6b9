/* How busy each unit of the GPU was during a profiled kernel. */
#pragma once

#include "model/trial.h"

typedef enum ksi_unit {
    KSI_UNIT_ISSUE,
    KSI_UNIT_TENSOR,
    KSI_UNIT_FP64,
    KSI_UNIT_SPECIAL,
    KSI_UNIT_L1, /* this and the rest move data */
    KSI_UNIT_L2,
    KSI_UNIT_DRAM,
    KSI_UNIT_COUNT,
} ksi_unit;

const char *ksi_unit_name(ksi_unit unit);

/* The fraction of the kernel's duration in which the average SM had work, or NaN. */
double ksi_sms_active(const ks_trial *trial);

/* Each unit's work as a fraction of what it could have done in the kernel's duration, or NaN if no
 * counter tells. Times the duration, that is the unit's busy time. False if all are NaN. */
bool ksi_unit_shares(const ks_trial *trial, double shares[KSI_UNIT_COUNT]);

/* The unit with the largest share, of which there must be one. */
ksi_unit ksi_busiest_unit(const double shares[KSI_UNIT_COUNT]);
