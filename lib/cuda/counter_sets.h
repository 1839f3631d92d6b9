/* The named sets of CUPTI metrics. */
#pragma once

/* The names, ended by NULL; or NULL if there is no such set. */
const char *const *ksi_counter_set(const char *name);

#define KSI_COUNTER_SET_NAMES "units, bottleneck, compute, memory, shared and instructions"
