/* Tuning into a context's results, for ks_context_tune() and for a launch that tunes first. */
#pragma once

#include "runtime/context.h"

/* The caller holds `tuning`. */
ks_status ksi_context_search(ks_context *context, ks_tune_options options, ks_run **run);

/* Does nothing if the results have no file. */
ks_status ksi_context_save(ks_context *context);
