/* What the subcommands of a study share. */
#pragma once

#include "format_options.h"

/* A ks_study_progress_fn: one line that changes on a terminal, or one per step with --verbose. */
bool show_step(void *user, size_t done, size_t total, const char *task);

/* Prints and frees what the call wrote, or fails. */
void print_text(ks_status status, char **text);
