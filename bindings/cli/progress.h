/* Shows how a tuning run is doing, and lets a signal stop it. */
#pragma once

#include "command.h"

/* As ks_tune(), with a bar if stderr is a terminal and a line per trial with --verbose. SIGINT,
 * SIGTERM and SIGHUP cancel the run, which then gives its best so far. Afterwards they do not end
 * the process, so that it can save. */
ks_status tune_with_progress(ks_collector *collector, ks_tune_options options, ks_run **run);
