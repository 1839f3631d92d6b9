/* Handicaps: the slowdowns expected from a launch's geometry and from its binary, whatever the
 * kernel computes. Each is the logarithm of a time over that of a launch without the handicap. */
#pragma once

#include "signals/source.h"

double ksi_geometry_handicap(const ks_device_info *gpu, ksi_launch_size size);

/* From a trial's compile facts. Those that it lacks cost nothing. */
double ksi_binary_handicap(const ks_device_info *gpu, const ks_trial *trial);
