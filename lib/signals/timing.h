/* The ways of spacing timed launches, which ks_collector_options.timing names. */
#pragma once

#include "base/status.h"

typedef struct ksi_timing {
    const char *name;
    const char *cold_method, *warm_method; /* stored with each time */
    double apart_share;                    /* the share of launches followed by a plain kernel */
} ksi_timing;

/* NULL, with a message, if there is none of that name. */
const ksi_timing *ksi_timing_named(const char *name);
