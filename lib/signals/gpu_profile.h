#pragma once

#include "cuda/counters.h"
#include "signals/gpu_fixture.h"

/* Adds the counters of each candidate's main kernel to its trial. */
ks_status ksi_profile(ksi_harness *harness, const ksi_fixture *fixture,
                      const ksi_candidate *candidates, size_t count, ksi_counters *counters);
