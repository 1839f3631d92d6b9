/* Compiles, times, races and profiles for the loop, and charges the run's budget for it. */
#pragma once

#include "search/run.h"

/* Drops the pending trial if the strategy no longer wants it, given these compile facts. */
bool ksi_run_set_aside(ks_run *run, const ks_trial *compiled);

/* Measures the pending trial, unless it is set aside or a limit that it sets in *stop comes first.
 */
ks_status ksi_run_measure(ks_run *run, ks_stop *stop);

/* Times the trials again, interleaved, unless the budget ends first. */
ks_status ksi_run_race(ks_run *run, ks_trial *const *trials, size_t count, bool *raced);

/* `attempts` are positions in the turn's search. */
ks_status ksi_run_profile(ks_run *run, const size_t *attempts, size_t count);
