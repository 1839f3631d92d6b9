#include "signals/bottleneck.h"

#include <math.h>
#include <stdlib.h>

#include "signals/units.h"

/* Shares are percentages of the unit's peak. docs/selector.md gives the reasons for these. */
static const double saturated = 70;      /* a unit this busy sets the pace */
static const double busy = 50;           /* and this busy, if nothing else explains the time */
static const double launch_floor_us = 3; /* an empty kernel in a graph takes about half of this */
static const double ramp_us = 2.5;       /* of a profiled launch, in which the SMs start and stop */
static const double sms_at_work = 70;
static const double conflicted_wavefronts = 25;
static const double shared_pipe_in_use = 30;
static const double few_warps = 25;
static const double waiting_warps = 30;

/* Percentages. Each is NaN if its counter was not read, and then passes no threshold. */
typedef struct readings {
    ksi_unit busiest;
    double busiest_share, sms_active, warps_active, waiting, conflicts, shared_pipe;
} readings;

/* Every launch leaves the SMs idle at its start and end, which in a short kernel says nothing about
 * its configuration. Shares are therefore of the rest, which is this part of the duration. */
static double working_part(const ks_trial *trial)
{
    double duration_us = ks_trial_signal(trial, "gpu__time_duration.sum") / 1e3;
    double idle_us = (1 - ksi_sms_active(trial)) * duration_us;
    return idle_us > 0 && idle_us < duration_us ? 1 - fmin(idle_us, ramp_us) / duration_us : 1;
}

static double conflict_share(const ks_trial *trial)
{
    double wavefronts = ks_trial_signal(trial, "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum");
    if (isnan(wavefronts))
        wavefronts = ks_trial_signal(trial, "l1tex__data_pipe_lsu_wavefronts.sum");
    return ks_trial_signal(trial, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum") /
           wavefronts;
}

static readings read_counters(const ks_trial *trial, const double *shares)
{
    double scale = 100 / working_part(trial);
    ksi_unit busiest = ksi_busiest_unit(shares);
    return (readings){
        .busiest = busiest,
        .busiest_share = scale * shares[busiest],
        .sms_active = scale * ksi_sms_active(trial),
        .warps_active = ks_trial_signal(trial, "sm__warps_active.avg.pct_of_peak_sustained_active"),
        .waiting =
            ks_trial_signal(trial, "smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct"),
        .conflicts = 100 * conflict_share(trial),
        .shared_pipe = scale * shares[KSI_UNIT_L1],
    };
}

static ks_bottleneck busiest_unit(const readings *read, double threshold, ksi_text *evidence)
{
    if (!(read->busiest_share >= threshold))
        return KS_BOTTLENECK_UNKNOWN;
    ksi_text_printf(evidence, "%s at %.0f%% of peak (at least %.0f%%)",
                    ksi_unit_name(read->busiest), fmin(read->busiest_share, 100), threshold);
    return read->busiest < KSI_UNIT_L1 ? KS_BOTTLENECK_COMPUTE : KS_BOTTLENECK_BANDWIDTH;
}

/* Here and below, a reading under its threshold is rounded down, lest it print as the threshold. */
static ks_bottleneck idle_sms(const readings *read, double blocks, int sm_count, ksi_text *evidence)
{
    if (100 * blocks < sms_at_work * sm_count)
        ksi_text_printf(evidence, "%.0f blocks for %d SMs (under %.0f%%)", blocks, sm_count,
                        sms_at_work);
    else if (read->sms_active < sms_at_work)
        ksi_text_printf(evidence, "SMs active for %.0f%% of the time (under %.0f%%)",
                        floor(read->sms_active), sms_at_work);
    else
        return KS_BOTTLENECK_UNKNOWN;
    return KS_BOTTLENECK_IDLE_SMS;
}

/* No unit is busy, though the SMs have work: their warps are too few, or are waiting. */
static ks_bottleneck starved(const readings *read, ksi_text *evidence)
{
    ksi_text_printf(evidence, "the busiest unit, %s, at %.0f%% of peak (under %.0f%%)",
                    ksi_unit_name(read->busiest), floor(read->busiest_share), busy);
    if (read->warps_active < few_warps) {
        ksi_text_printf(evidence, ", with %.0f%% of warp slots in use (under %.0f%%)",
                        floor(read->warps_active), few_warps);
        return KS_BOTTLENECK_OCCUPANCY;
    }
    if (read->waiting >= waiting_warps)
        ksi_text_printf(evidence, ", with %.0f%% of warps waiting for memory (at least %.0f%%)",
                        read->waiting, waiting_warps);
    else if (!isnan(read->warps_active))
        ksi_text_printf(evidence, ", though %.0f%% of warp slots are in use", read->warps_active);
    else
        return KS_BOTTLENECK_UNKNOWN;
    return KS_BOTTLENECK_LATENCY;
}

static ks_bottleneck judge(const ks_trial *trial, const readings *read, int sm_count,
                           ksi_text *evidence)
{
    if (read->conflicts >= conflicted_wavefronts && read->shared_pipe >= shared_pipe_in_use) {
        ksi_text_printf(evidence,
                        "%.0f%% of wavefronts are bank conflicts (at least %.0f%%), with "
                        "shared memory at %.0f%% of peak (at least %.0f%%)",
                        read->conflicts, conflicted_wavefronts, read->shared_pipe,
                        shared_pipe_in_use);
        return KS_BOTTLENECK_BANK_CONFLICTS;
    }
    ks_bottleneck found = busiest_unit(read, saturated, evidence);
    if (!found && trial->time_us < launch_floor_us) {
        ksi_text_printf(evidence, "a launch takes %.1f us (under %.0f us), and saturates nothing",
                        trial->time_us, launch_floor_us);
        return KS_BOTTLENECK_LAUNCH_OVERHEAD;
    }
    if (!found)
        found = idle_sms(read, ks_trial_signal(trial, "blocks"), sm_count, evidence);
    if (!found)
        found = busiest_unit(read, busy, evidence);
    return found ? found : starved(read, evidence);
}

ks_status ksi_classify(ks_trial *trial, const ks_device *device)
{
    double shares[KSI_UNIT_COUNT];
    ksi_unit_shares(trial, shares);
    if (isnan(shares[KSI_UNIT_ISSUE]) || isnan(shares[KSI_UNIT_DRAM]))
        return KS_OK;
    readings read = read_counters(trial, shares);
    ksi_text evidence = {0};
    trial->bottleneck = judge(trial, &read, device->info.sm_count, &evidence);
    free(trial->evidence);
    return ksi_text_finish(&evidence, &trial->evidence);
}
