/* What `tune` prints. */
#pragma once

#include "output.h"

/* The winners, the bottlenecks and what was spent. */
void report_run(const ks_collector *collector, const ks_tune_options *options, const ks_run *run,
                bool json);

/* One named configuration: appended to the array `reports`, or printed if that is NULL. `profile`
 * may be NULL. */
void report_timing(const ks_trial *trial, const ks_trial *profile, json_t *reports);
