/* An experiment's problems: from its list, a workload or its recording, and then split. */
#pragma once

#include "study/experiment.h"

/* Fills the plan's problems, and splits them. `recording` is NULL for a live experiment. */
ks_status ksi_experiment_read_problems(ks_experiment *experiment, ks_collector *recording);
