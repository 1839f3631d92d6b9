/* Shows how a tuning run is doing, and lets a signal stop it. */
#pragma once

#include "command.h"

/* As ks_tune(), with a bar if stderr is a terminal and a line per trial with --verbose. SIGINT and
 * SIGTERM cancel the run, which then gives its best so far; afterwards they are ignored. */
ks_status tune_with_progress(ks_collector *collector, ks_tune_options options, ks_run **run);

/* In place of the bar, on a terminal. */
void draw_progress_line(const char *line);

/* Clears the way for a message. The next trial draws the bar again. */
void erase_progress_bar(void);
