/* What a tiling of the Hopper kernel makes of the grid, and of an SM's memory and registers. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

enum {
    SM_REGISTERS = 65536,
    SM_SHARED_BYTES = 228 << 10,
    RESERVED_SHARED_BYTES = 1 << 10, /* the driver's, in each block */

    THREAD_REGISTERS = 256, /* more than this, a thread cannot address */
    PRODUCER_REGISTERS = 32,
    LOOP_REGISTERS = 32,         /* for a consumer's addresses and counters */
    FEATURE_REGISTERS = 8,       /* for each further thing that it keeps through the main loop */
    LEFT_OPERAND_REGISTERS = 16, /* for one step of one block of rows */
    WGMMA_OTHER_REGISTERS = 26,  /* ptxas wants one instruction's accumulators and these at entry */
    PIECE_REGISTERS = HOPPER_PIECE_BYTES / 4 / HOPPER_WARPGROUP,
};

/* A cluster lies within one group of 8 to 18 SMs, so those of more than two leave SMs over. */
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size)
{
    enum { ALL = 132 };
    static const int of_all[] = {[1] = ALL, [2] = ALL, [3] = 117, [4] = 120, [6] = 102, [8] = 120};
    int64_t clusters = device->sm_count * of_all[cluster_size] / ALL / cluster_size;
    return ksi_max(clusters, 1) * cluster_size;
}

static int consumers_for(const hopper_tiling *tiling)
{
    int blocks = (tiling->swap ? tiling->tile_n : tiling->tile_m) / HOPPER_WGMMA_ROWS;
    return blocks == 4 ? 2 : blocks; /* four would leave too few registers for each */
}

static int operand_bytes(const hopper_tiling *tiling)
{
    return (tiling->tile_m + tiling->tile_n) * HOPPER_LINE_BYTES;
}

static int scale_bytes(const gemm_shape *shape, const hopper_tiling *tiling)
{
    int scales = shape->scaling == GEMM_BLOCK_SCALES ? tiling->tile_m + HOPPER_B_SCALES : 0;
    return scales * (int)sizeof(float);
}

static int stage_bytes(const gemm_shape *shape, const hopper_tiling *tiling)
{
    return operand_bytes(tiling) + scale_bytes(shape, tiling);
}

/* One buffer for each consumer. fp32 is stored straight from the registers. */
static int piece_bytes(const gemm_shape *shape, const hopper_tiling *tiling)
{
    return shape->out_dtype == KS_F32 ? 0 : consumers_for(tiling) * HOPPER_PIECE_BYTES;
}

/* For 1 or 2 blocks. A division would show in the cost of a launch. */
static int shared_limit(int blocks_per_sm)
{
    return (SM_SHARED_BYTES >> (blocks_per_sm - 1)) - RESERVED_SHARED_BYTES - HOPPER_BARRIER_BYTES;
}

int ksi_hopper_deepest_ring(const gemm_shape *shape, const hopper_tiling *tiling, int blocks_per_sm)
{
    int room = shared_limit(blocks_per_sm) - piece_bytes(shape, tiling);
    int stages = room / stage_bytes(shape, tiling);
    return stages >= 16 ? 16 : stages >= 12 ? 12 : stages > 6 ? stages & ~1 : stages;
}

/* The inbox takes the place of the piece buffers, and of as many stages as it must. */
static void plan_inbox(const gemm_shape *shape, const hopper_tiling *tiling, hopper_plan *plan)
{
    int strip_bytes = HOPPER_STRIP * plan->cols.tile * (int)sizeof(float);
    plan->kept_strips = (plan->rows.tile / HOPPER_STRIP - 1) / tiling->split_k + 1;
    plan->inbox_bytes = plan->kept_strips * (tiling->split_k - 1) * strip_bytes;
    int room = shared_limit(plan->blocks_per_sm) - plan->inbox_bytes;
    while (plan->stages * stage_bytes(shape, tiling) > room)
        plan->stages--;
}

/* A stage that is filled by multicast is refilled late, since a whole team must release it first.
 * Over a long k, a seventh stage is therefore worth more than a second piece buffer. */
static bool gains_from_seventh_stage(const hopper_tiling *tiling, const hopper_plan *plan)
{
    enum { LONG_K_STEPS = 32 };
    return plan->stages == 6 && tiling->split_k == 1 && plan->cluster_size > 1 &&
           plan->jobs.shared == 0 && plan->jobs.steps >= LONG_K_STEPS;
}

/* While the previous kernel drains, blocks start wherever there is room. Two that each need half an
 * SM may so land on the same one, while other SMs stay idle. Only a short job can afford that. */
static bool needs_whole_sms(const ks_device_info *device, const gemm_shape *shape,
                            const hopper_tiling *tiling, const hopper_plan *plan)
{
    enum { LONG_JOB_STEPS = 64 };
    const gemm_jobs *jobs = &plan->jobs;
    if (jobs->shared > 0)
        return jobs->count * jobs->steps >= LONG_JOB_STEPS * jobs->sharers;
    return !shape->grouped && jobs->steps >= (int64_t)LONG_JOB_STEPS * tiling->split_k &&
           jobs->count * plan->cluster_size <= ksi_hopper_usable_sms(device, plan->cluster_size);
}

/* In order: the stages, the piece buffers or the inbox, the barriers, the block scales. */
static void plan_shared_memory(const ks_device_info *device, const gemm_shape *shape,
                               const hopper_tiling *tiling, hopper_plan *plan)
{
    int stage = stage_bytes(shape, tiling), pieces = piece_bytes(shape, tiling);
    plan->stages = tiling->stages;
    if (plan->stages * stage + pieces <= shared_limit(2) &&
        needs_whole_sms(device, shape, tiling, plan))
        plan->stages = ksi_hopper_deepest_ring(shape, tiling, 1);
    plan->blocks_per_sm = plan->stages * stage + pieces <= shared_limit(2) ? 2 : 1;
    int room = shared_limit(plan->blocks_per_sm) - pieces;
    if (gains_from_seventh_stage(tiling, plan) && (plan->stages + 1) * stage <= room)
        plan->stages++;
    plan->piece_buffers = plan->stages * stage + pieces <= room ? 2 : 1;
    plan->kept_strips = plan->inbox_bytes = 0;
    if (tiling->split_k > 1)
        plan_inbox(shape, tiling, plan);
    plan->barrier_offset = plan->stages * operand_bytes(tiling) +
                           (tiling->split_k > 1 ? plan->inbox_bytes : plan->piece_buffers * pieces);
    plan->shared_bytes =
        plan->barrier_offset + HOPPER_BARRIER_BYTES + plan->stages * scale_bytes(shape, tiling);
}

double ksi_hopper_wave_bytes(const ks_device_info *device, const hopper_plan *plan)
{
    return sqrt(device->sm_count) * (plan->rows.tile + plan->cols.tile) * (double)plan->jobs.steps *
           HOPPER_LINE_BYTES;
}

/* Persistent blocks with jobs of different heights drift apart along k. If a wave's operands crowd
 * L2, each then reads its own from memory. With a block for each job, the GPU starts
 * neighbouring jobs together; but every block has to look through the groups for its job. */
static bool needs_block_per_job(const ks_device_info *device, const gemm_shape *shape,
                                const hopper_tiling *tiling, const hopper_plan *plan)
{
    enum { MOST_GROUPS = 256 };
    return hopper_heights_vary(shape, tiling) && shape->batch <= MOST_GROUPS &&
           2 * shape->m > shape->batch * tiling->tile_m &&
           ksi_hopper_wave_bytes(device, plan) > 0.75 * (double)device->l2_bytes;
}

/* In a single wave, the order of the jobs only decides which of them run in the same GPC. If a band
 * has as many rows as there are GPCs, the clusters in each GPC all read the same left operand. */
static int band_jobs(const ks_device_info *device, const gemm_shape *shape,
                     const hopper_tiling *tiling, const hopper_plan *plan)
{
    if (shape->grouped)
        return tiling->band;
    if (plan->cluster_size > 1 && hopper_runs_at_once(device, plan))
        return HOPPER_GPCS;
    return tiling->band / plan->rows.blocks;
}

void ksi_hopper_plan(const ks_device_info *device, const gemm_shape *shape,
                     const hopper_tiling *tiling, hopper_plan *plan)
{
    int team = tiling->cluster_m * tiling->cluster_n;
    gemm_jobs *jobs = &plan->jobs;
    *jobs = ksi_gemm_jobs(shape, tiling->tile_m * tiling->cluster_m,
                          tiling->tile_n * tiling->cluster_n >> shape->gated,
                          HOPPER_LINE_BYTES / (int)gemm_element_bytes(shape));
    if (tiling->stream_k != GEMM_STREAM_K_OFF)
        ksi_gemm_share_last_wave(jobs, tiling->stream_k,
                                 ksi_hopper_usable_sms(device, team) / team);

    hopper_axis *m = tiling->swap ? &plan->cols : &plan->rows;
    hopper_axis *n = tiling->swap ? &plan->rows : &plan->cols;
    *m = (hopper_axis){shape->m, jobs->along_m, tiling->tile_m, tiling->cluster_m,
                       shape->a_transposed};
    *n = (hopper_axis){gemm_product_width(shape), jobs->along_n, tiling->tile_n, tiling->cluster_n,
                       !shape->b_transposed};
    plan->cluster_size = team * tiling->split_k;
    plan->consumers = consumers_for(tiling);
    plan_shared_memory(device, shape, tiling, plan);
    plan->band = band_jobs(device, shape, tiling, plan);
    plan->persistent = tiling->split_k == 1 && !needs_block_per_job(device, shape, tiling, plan);
}

/* What a consumer thread needs all through the main loop. */
static int needed_registers(const gemm_shape *shape, const hopper_plan *plan)
{
    int sums = plan->rows.tile * plan->cols.tile / (plan->consumers * HOPPER_WARPGROUP);
    int partial_sums = hopper_promotes(shape) ? plan->cols.tile / 2 : 0;
    int left = hopper_left_in_registers(shape, plan) ? LEFT_OPERAND_REGISTERS : 0;
    bool has_terms = shape->bias || shape->activation || shape->scaling == GEMM_ROW_SCALES;
    bool loads_c = shape->has_c && !partial_sums; /* C is loaded once those are free */
    return sums + partial_sums + left + LOOP_REGISTERS + FEATURE_REGISTERS * (has_terms + loads_c);
}

static int pieces_that_fit(const gemm_shape *shape, const hopper_plan *plan, int spare_registers)
{
    if (shape->out_dtype == KS_F32)
        return 0;
    int reserves = 1 + (shape->grouped || plan->jobs.shared > 0) +
                   (shape->bias && shape->scaling == GEMM_ROW_SCALES);
    int64_t pieces = plan->rows.tile / HOPPER_WGMMA_ROWS / plan->consumers *
                     ksi_ceil_div(plan->cols.tile >> shape->gated, HOPPER_PIECE);
    int room = (spare_registers - reserves * FEATURE_REGISTERS) / PIECE_REGISTERS;
    return (int)ksi_max(ksi_min(pieces, room), 0);
}

hopper_registers ksi_hopper_registers(const gemm_shape *shape, const hopper_tiling *tiling,
                                      const hopper_plan *plan)
{
    /* What each thread has at entry, before the producer's warpgroup hands some over. */
    int warpgroups = plan->consumers + 1;
    int at_entry = SM_REGISTERS / HOPPER_WARPGROUP / plan->blocks_per_sm / warpgroups & ~7;
    hopper_registers registers = {.consumer = at_entry};
    if (at_entry < THREAD_REGISTERS) {
        registers.producer = PRODUCER_REGISTERS;
        registers.consumer = (at_entry * warpgroups - PRODUCER_REGISTERS) / plan->consumers & ~7;
    }
    int spare = registers.consumer - needed_registers(shape, plan);
    int left = hopper_left_in_registers(shape, plan) ? LEFT_OPERAND_REGISTERS : 0;
    registers.fit = spare >= 0 && plan->cols.tile / 2 + left + WGMMA_OTHER_REGISTERS <= at_entry;
    if (shape->has_c)
        registers.early_c_pieces = pieces_that_fit(shape, plan, spare);
    else if (tiling->split_k == 1)
        registers.held_pieces = pieces_that_fit(shape, plan, spare);
    return registers;
}

int ksi_hopper_row_unit(const gemm_shape *shape, const hopper_tiling *tiling)
{
    enum { NARROWEST_WGMMA = 32 }; /* of those that a grouped kernel chooses among */
    return shape->grouped && tiling->swap && tiling->tile_m % NARROWEST_WGMMA == 0 ? NARROWEST_WGMMA
                                                                                   : tiling->tile_m;
}
