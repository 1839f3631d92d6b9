#include "cuda/counter_sets.h"

#include <strings.h>

#include "base/status.h"

#define DURATION "gpu__time_duration.sum"
#define OF_ELAPSED(name) name ".avg.pct_of_peak_sustained_elapsed"
#define OF_ACTIVE(name) name ".avg.pct_of_peak_sustained_active"
#define STALLED(reason) "smsp__warp_issue_stalled_" reason "_per_warp_active.pct"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): the macros join strings on purpose

/* The default: how busy each unit is, in counters that an H100 reads in a single pass. Between
 * passes the hardware is programmed again, which takes longer than all the rest of a profile. */
static const char *const units[] = {
    DURATION,
    OF_ELAPSED("sm__cycles_active"),
    OF_ACTIVE("sm__warps_active"),
    OF_ELAPSED("sm__issue_active"),
    OF_ELAPSED("sm__pipe_tensor_cycles_active"),
    OF_ELAPSED("sm__inst_executed_pipe_fp64"),
    OF_ELAPSED("sm__inst_executed_pipe_xu"),
    OF_ELAPSED("l1tex__data_pipe_lsu_wavefronts"),
    "l1tex__data_pipe_lsu_wavefronts.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    OF_ELAPSED("lts__t_sectors"),
    OF_ELAPSED("lts__ltcfabric2lts_cycles_active"),
    OF_ELAPSED("dram__throughput"),
    NULL,
};

/* Finer evidence for a bottleneck class, in four passes. */
static const char *const bottleneck[] = {
    DURATION,
    OF_ELAPSED("sm__cycles_active"),
    OF_ACTIVE("sm__warps_active"),
    OF_ACTIVE("smsp__issue_active"),
    OF_ELAPSED("sm__pipe_tensor_cycles_active"),
    OF_ELAPSED("sm__pipe_fp64_cycles_active"),
    OF_ELAPSED("dram__throughput"),
    OF_ELAPSED("lts__throughput"),
    "lts__t_sector_hit_rate.pct",
    STALLED("long_scoreboard"),
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    OF_ELAPSED("l1tex__data_pipe_lsu_wavefronts_mem_shared"),
    NULL,
};

static const char *const compute[] = {
    DURATION,
    OF_ELAPSED("sm__cycles_active"),
    OF_ACTIVE("sm__warps_active"),
    OF_ACTIVE("smsp__issue_active"),
    OF_ELAPSED("sm__pipe_tensor_cycles_active"),
    OF_ELAPSED("sm__pipe_fp64_cycles_active"),
    OF_ELAPSED("sm__pipe_fma_cycles_active"),
    OF_ELAPSED("sm__pipe_alu_cycles_active"),
    STALLED("math_pipe_throttle"),
    NULL,
};

static const char *const memory[] = {
    DURATION,
    OF_ELAPSED("dram__throughput"),
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "lts__t_bytes.sum",
    "lts__t_sector_hit_rate.pct",
    "l1tex__t_sector_hit_rate.pct",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    STALLED("long_scoreboard"),
    NULL,
};

static const char *const shared[] = {
    DURATION,
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    OF_ELAPSED("l1tex__data_pipe_lsu_wavefronts_mem_shared"),
    STALLED("short_scoreboard"),
    STALLED("barrier"),
    NULL,
};

static const char *const instructions[] = {
    DURATION,
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed_per_inst_executed.ratio",
    "smsp__inst_executed_pipe_alu.sum",
    "smsp__inst_executed_pipe_fma.sum",
    "smsp__inst_executed_pipe_fp64.sum",
    "smsp__inst_executed_pipe_lsu.sum",
    "smsp__inst_executed_pipe_xu.sum",
    "smsp__inst_executed_op_branch.sum",
    NULL,
};

// NOLINTEND(bugprone-suspicious-missing-comma)

const char *const *ksi_counter_set(const char *name)
{
    static const struct {
        const char *name;
        const char *const *metrics;
    } sets[] = {
        {"units", units},   {"bottleneck", bottleneck}, {"compute", compute},
        {"memory", memory}, {"shared", shared},         {"instructions", instructions},
    };
    for (size_t i = 0; i < KSI_COUNT(sets); i++)
        if (strcasecmp(name, sets[i].name) == 0)
            return sets[i].metrics;
    return NULL;
}
