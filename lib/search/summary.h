/* What a run says about its check and its failures. */
#pragma once

#include "base/text.h"
#include "model/trial.h"

/* Lists the failures by cause, the compiler's first, each with one example. */
void ksi_print_failures(ksi_text *text, const ks_trial *const *trials, size_t count);

/* Warns if candidates were found wrong by another configuration alone, which may itself be. */
void ksi_warn_of_disagreement(const ks_trial *const *trials, size_t count);
