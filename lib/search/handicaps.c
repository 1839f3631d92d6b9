#include "search/handicaps.h"

#include <math.h>

enum { WARP = 32, REGISTERS_PER_SM = 65536, REGISTER_GRANULE = 8 };

/* An SM holds only so many blocks, so small ones leave it part empty. Large ones wait long at
 * their barriers, and leave it empty as they end. */
static const double small_block = 128, large_block = 512;

/* Kernels that keep tiles in registers are often at their best with a third of an SM's warps. */
static const double enough_occupancy = 0.35;

static const double noticeable_spill_bytes = 16;

/* The power of each ratio that a time is expected to grow by. */
static const double idle_lanes_power = 0.5, small_block_power = 0.1, large_block_power = 0.12;
static const double last_wave_power = 0.8, occupancy_power = 0.3, spill_power = 0.2;

/* The logarithm of a ratio above 1, and otherwise 0, also if the ratio is not known. */
static double excess(double ratio)
{
    return ratio > 1 && isfinite(ratio) ? log(ratio) : 0;
}

static double rounding_up(double count, double multiple)
{
    return ceil(count / multiple) * multiple / count;
}

double ksi_geometry_handicap(const ks_device_info *gpu, ksi_launch_size size)
{
    double most_occupancy = size.threads * size.blocks / gpu->sm_count / gpu->threads_per_sm;
    return idle_lanes_power * excess(rounding_up(size.threads, WARP)) +
           small_block_power * excess(small_block / fmax(size.threads, WARP)) +
           large_block_power * excess(size.threads / large_block) +
           occupancy_power * excess(enough_occupancy / most_occupancy) +
           last_wave_power * excess(rounding_up(size.blocks, gpu->sm_count));
}

/* Other tools record no occupancy, but what it follows from. */
static double occupancy_of(const ks_device_info *gpu, const ks_trial *trial)
{
    double occupancy = ks_trial_signal(trial, "occupancy");
    if (!isnan(occupancy))
        return occupancy;
    double threads = ceil(ks_trial_signal(trial, "threads") / WARP) * WARP;
    double registers =
        ceil(ks_trial_signal(trial, "registers") / REGISTER_GRANULE) * REGISTER_GRANULE;
    double blocks = fmin(gpu->threads_per_sm / threads, REGISTERS_PER_SM / (registers * threads));
    blocks =
        fmin(blocks, (double)gpu->shared_bytes_per_sm / ks_trial_signal(trial, "shared_bytes"));
    return fmax(floor(blocks), 1) * threads / gpu->threads_per_sm;
}

double ksi_binary_handicap(const ks_device_info *gpu, const ks_trial *trial)
{
    double spill_bytes = ks_trial_signal(trial, "spill_bytes");
    return spill_power * excess(1 + spill_bytes / noticeable_spill_bytes) +
           occupancy_power * excess(enough_occupancy / occupancy_of(gpu, trial));
}
