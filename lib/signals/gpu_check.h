#pragma once

#include "signals/gpu_answer.h"

/* Runs the candidate once on refreshed data, and compares its output with the answer. A failure
 * goes into its trial. */
ks_status ksi_check_candidate(ksi_answer *answer, ksi_candidate *candidate);
