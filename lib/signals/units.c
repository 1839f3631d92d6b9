#include "signals/units.h"

#include <math.h>

enum { MOST_COUNTERS = 4 };

/* Counter sets and other tools measure a unit by different counters. The busiest of them counts. */
static const struct {
    const char *name, *counters[MOST_COUNTERS];
} units[KSI_UNIT_COUNT] = {
    [KSI_UNIT_ISSUE] = {"issue slots", {"issue_active"}},
    [KSI_UNIT_TENSOR] = {"tensor cores", {"pipe_tensor_cycles_active"}},
    [KSI_UNIT_FP64] = {"fp64 units", {"inst_executed_pipe_fp64", "pipe_fp64_cycles_active"}},
    [KSI_UNIT_SPECIAL] = {"special function units", {"inst_executed_pipe_xu"}},
    [KSI_UNIT_L1] = {"L1 and shared memory",
                     {"l1tex__data_pipe_lsu_wavefronts",
                      "l1tex__data_pipe_lsu_wavefronts_mem_shared",
                      "l1tex__t_requests_pipe_lsu_mem_global_op_ld", "inst_executed_pipe_lsu"}},
    [KSI_UNIT_L2] = {"L2",
                     {"lts__t_sectors", "lts__ltcfabric2lts_cycles_active", "lts__throughput"}},
    [KSI_UNIT_DRAM] = {"DRAM", {"dram__throughput"}},
};

const char *ksi_unit_name(ksi_unit unit)
{
    return units[unit].name;
}

/* What follows the prefix, or NULL if the text does not start with it. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* An SM's counters are the same whether they are averaged by SM or by its four partitions. `span`
 * is "elapsed" for a share of the whole duration, or "active" for one of the SMs' active time. */
static double find_share(const ks_trial *trial, const char *counter, const char *span)
{
    for (size_t i = 0; i < trial->signal_count; i++) {
        const char *name = trial->signals[i].name;
        const char *in_sm = after(name, "sm__") ? after(name, "sm__") : after(name, "smsp__");
        const char *rest =
            after(after(in_sm ? in_sm : name, counter), ".avg.pct_of_peak_sustained_");
        if (rest && strcmp(rest, span) == 0)
            return trial->signals[i].value / 100;
    }
    return NAN;
}

double ksi_sms_active(const ks_trial *trial)
{
    return find_share(trial, "cycles_active", "elapsed");
}

bool ksi_unit_shares(const ks_trial *trial, double shares[KSI_UNIT_COUNT])
{
    double active = fmin(ksi_sms_active(trial), 1);
    bool found = false;
    for (size_t unit = 0; unit < KSI_UNIT_COUNT; unit++) {
        shares[unit] = NAN;
        for (size_t i = 0; i < MOST_COUNTERS && units[unit].counters[i]; i++) {
            const char *counter = units[unit].counters[i];
            shares[unit] = fmax(shares[unit], fmax(find_share(trial, counter, "elapsed"),
                                                   find_share(trial, counter, "active") * active));
        }
        found |= !isnan(shares[unit]);
    }
    return found;
}

ksi_unit ksi_busiest_unit(const double shares[KSI_UNIT_COUNT])
{
    ksi_unit busiest = 0;
    for (ksi_unit unit = 1; unit < KSI_UNIT_COUNT; unit++)
        if (isnan(shares[busiest]) || shares[unit] > shares[busiest])
            busiest = unit;
    return busiest;
}
