/* Timing candidates that have passed their check. A failure goes into the candidate's trial. */
#pragma once

#include "signals/gpu_fixture.h"
#include "signals/timing.h"

/* Sets the trial's time and spread, from fewer samples if it is clearly slower than `give_up_us`.
 */
ks_status ksi_time_alone(ksi_harness *harness, const ksi_timing *timing, const ksi_fixture *fixture,
                         ksi_candidate *candidate, size_t samples, double give_up_us);

/* As that, but interleaved, with longer and more samples, and only once the clocks have settled. */
ks_status ksi_time_interleaved(ksi_harness *harness, const ksi_timing *timing,
                               const ksi_fixture *fixture, ksi_candidate *candidates, size_t count,
                               size_t samples);
