/* The ways of spacing timed launches, which ks_collector_options.timing names. */
#pragma once

#include "base/status.h"

typedef struct ksi_timing {
    const char *name;
    const char *cold_method, *warm_method; /* stored with each time */
    size_t launches_per_separator;         /* after so many comes a plain kernel; 0: never */
} ksi_timing;

/* NULL, with a message, if there is none of that name. */
const ksi_timing *ksi_timing_named(const char *name);
