/* Which tilings the Hopper kernel can run, and what each makes of an SM's resources. */
#include "families/gemm/hopper/hopper.h"

#include "base/numbers.h"

enum {
    WARPGROUP = 128,
    SM_REGISTERS = 65536,
    SM_SHARED_BYTES = 228 << 10,
    RESERVED_SHARED_BYTES = 1 << 10, /* the driver's, in each block */
    LARGEST_CLUSTER = 8,
    WGMMA_OTHER_REGISTERS = 26, /* ptxas wants one instruction's sums and these at the start */
    THREAD_REGISTERS = 256,     /* more than this, a thread cannot address */
    PRODUCER_REGISTERS = 32,
    SLACK_REGISTERS = 8, /* that held pieces leave to ptxas */
    PIECE_REGISTERS = HOPPER_PIECE_BYTES / 4 / WARPGROUP,
};

static int consumers_for(int rows)
{
    return rows == 256 ? 2 : rows / 64; /* four would leave too few registers for each */
}

/* A cluster lies within one group of 8 to 18 SMs, so those of more than two leave SMs over. */
int64_t ksi_hopper_usable_sms(const ks_device_info *device, int cluster_size)
{
    enum { ALL = 132 };
    static const int of_all[] = {[1] = ALL, [2] = ALL, [3] = 117, [4] = 120, [6] = 102, [8] = 120};
    return ksi_max(device->sm_count * of_all[cluster_size] / ALL, 1);
}

static int stage_bytes(const hopper_tiling *tiling)
{
    return (tiling->tile_m + tiling->tile_n) * HOPPER_LINE_BYTES;
}

/* For 1 or 2 blocks. A division would show in the cost of a launch. */
static int shared_limit(int blocks_per_sm)
{
    return (SM_SHARED_BYTES >> (blocks_per_sm - 1)) - RESERVED_SHARED_BYTES - HOPPER_BARRIER_BYTES;
}

int ksi_hopper_deepest_ring(const hopper_tiling *tiling, int blocks_per_sm)
{
    int buffers =
        consumers_for(tiling->swap ? tiling->tile_n : tiling->tile_m) * HOPPER_PIECE_BYTES;
    int stages = (shared_limit(blocks_per_sm) - buffers) / stage_bytes(tiling);
    return stages >= 16 ? 16 : stages >= 12 ? 12 : stages > 6 ? stages & ~1 : stages;
}

static hopper_axis axis(int64_t size, int tile, int blocks, bool k_strided)
{
    /* 32-bit division: this is on the path of every launch. */
    uint32_t clusters = ((uint32_t)size - 1) / (uint32_t)(tile * blocks) + 1;
    return (hopper_axis){size, clusters, tile, blocks, k_strided};
}

/* It takes the place of the piece buffers, and of as many stages as it must. */
static void plan_inbox(const hopper_tiling *tiling, hopper_plan *plan)
{
    int strip_bytes = HOPPER_STRIP * plan->cols.tile * (int)sizeof(float);
    plan->kept_strips = (plan->rows.tile / HOPPER_STRIP - 1) / tiling->split_k + 1;
    plan->inbox_bytes = plan->kept_strips * (tiling->split_k - 1) * strip_bytes;
    int room = shared_limit(plan->blocks_per_sm) - plan->inbox_bytes;
    while (plan->stages * stage_bytes(tiling) > room)
        plan->stages--;
    plan->barrier_offset = plan->stages * stage_bytes(tiling) + plan->inbox_bytes;
}

static void plan_shared_memory(const hopper_tiling *tiling, hopper_plan *plan)
{
    int ring = tiling->stages * stage_bytes(tiling);
    int buffer = plan->consumers * HOPPER_PIECE_BYTES;
    plan->blocks_per_sm = ring + buffer <= shared_limit(2) ? 2 : 1;
    plan->piece_buffers = ring + 2 * buffer <= shared_limit(plan->blocks_per_sm) ? 2 : 1;
    plan->stages = tiling->stages;
    plan->barrier_offset = ring + plan->piece_buffers * buffer;
    if (tiling->split_k > 1)
        plan_inbox(tiling, plan);
    plan->shared_bytes = plan->barrier_offset + HOPPER_BARRIER_BYTES;
}

static int sum_registers(const hopper_plan *plan)
{
    return plan->rows.tile * plan->cols.tile / (plan->consumers * WARPGROUP);
}

/* Beside its sums, for addresses, counters and what the epilogue loads. */
static int working_registers(const gemm_shape *shape)
{
    return 32 + (shape->has_bias || shape->activation ? 8 : 0) + (shape->has_c ? 8 : 0);
}

/* What each thread has at the start, before the producer's warpgroup hands some over. */
static int entry_registers(const hopper_plan *plan)
{
    return SM_REGISTERS / WARPGROUP / plan->blocks_per_sm / (plan->consumers + 1) & ~7;
}

typedef struct register_plan {
    int producer, consumer; /* 0 for the producer: nothing is handed over */
    int held_pieces;
} register_plan;

static register_plan plan_registers(const gemm_shape *shape, const hopper_plan *plan, bool splits)
{
    int even_share = entry_registers(plan);
    register_plan registers = {.consumer = even_share};
    if (even_share < THREAD_REGISTERS) {
        registers.producer = PRODUCER_REGISTERS;
        registers.consumer =
            (even_share * (plan->consumers + 1) - PRODUCER_REGISTERS) / plan->consumers & ~7;
    }

    /* C's loads want the spare registers more than held pieces do. */
    int spare = registers.consumer - sum_registers(plan) - working_registers(shape);
    int pieces =
        plan->rows.tile / 64 / plan->consumers * (int)ksi_ceil_div(plan->cols.tile, HOPPER_PIECE);
    if (!splits && !shape->has_c && spare > SLACK_REGISTERS)
        registers.held_pieces = (int)ksi_min(pieces, (spare - SLACK_REGISTERS) / PIECE_REGISTERS);
    return registers;
}

hopper_plan ksi_hopper_plan(const gemm_shape *shape, const hopper_tiling *tiling)
{
    hopper_axis m = axis(shape->m, tiling->tile_m, tiling->cluster_m, shape->a_transposed);
    hopper_axis n = axis(shape->n, tiling->tile_n, tiling->cluster_n, !shape->b_transposed);
    hopper_plan plan = {
        .rows = tiling->swap ? n : m,
        .cols = tiling->swap ? m : n,
        .jobs = m.clusters * n.clusters * shape->batch,
        .steps = ksi_ceil_div(shape->k, HOPPER_STEP),
        .cluster_size = m.blocks * n.blocks * tiling->split_k,
        .consumers = consumers_for(tiling->swap ? n.tile : m.tile),
    };
    plan_shared_memory(tiling, &plan);
    return plan;
}

static const char *why_not_tile(const gemm_shape *shape, const hopper_tiling *tiling)
{
    if ((tiling->swap ? tiling->tile_n : tiling->tile_m) % 64 != 0)
        return "tile_m, or tile_n with swap, must be a multiple of 64";
    bool cols_k_strided = tiling->swap ? shape->a_transposed : !shape->b_transposed;
    if (cols_k_strided && (tiling->swap ? tiling->tile_m : tiling->tile_n) % 64 != 0)
        return "a tile's side must be a multiple of 64 where it runs along its operand's rows in "
               "memory";
    if (tiling->tile_n % 16 != 0 || tiling->tile_n < 32)
        return "tile_n must be a multiple of 16, and at least 32";
    if (tiling->tile_m >= shape->m + 64 || tiling->tile_n >= shape->n + 64)
        return "the tile overhangs the problem by 64 or more";
    if (tiling->stages < HOPPER_FEWEST_STAGES ||
        (tiling->stages != ksi_hopper_deepest_ring(tiling, 1) &&
         tiling->stages != ksi_hopper_deepest_ring(tiling, 2)))
        return "stages must be the most that fit in an SM's shared memory, or in half of it, and "
               "at least 3";

    hopper_tiling alone = *tiling;
    alone.cluster_m = alone.cluster_n = alone.split_k = 1;
    hopper_plan plan = ksi_hopper_plan(shape, &alone);
    if (sum_registers(&plan) + working_registers(shape) >
            plan_registers(shape, &plan, false).consumer ||
        plan.cols.tile / 2 + WGMMA_OTHER_REGISTERS > entry_registers(&plan))
        return "the tile's sums do not fit in the registers";
    return NULL;
}

static bool runs_at_once(const ks_device_info *device, const hopper_plan *plan)
{
    return plan->jobs * plan->cluster_size <= (int64_t)device->sm_count * plan->blocks_per_sm;
}

bool ksi_hopper_suits_split(int side)
{
    return side == 8 || side == 96 || side == 128 || (side <= 64 && side % 16 == 0);
}

static const char *why_not_split(const ks_device_info *device, const gemm_shape *shape,
                                 const hopper_tiling *tiling, const hopper_plan *plan)
{
    if (shape->batch_invariant)
        return "split_k changes the order of the sums, which batch invariance forbids";
    if (!ksi_hopper_suits_split(plan->rows.tile) || !ksi_hopper_suits_split(plan->cols.tile))
        return "split_k takes tile sides of 8, 16, 32, 48, 64, 96 or 128";
    if (tiling->cluster_m * tiling->cluster_n > 2 || plan->cluster_size > LARGEST_CLUSTER)
        return "with split_k, a cluster has at most 2 tiles and 8 blocks";
    if (plan->steps < 2 * (int64_t)tiling->split_k)
        return "split_k leaves each block less than two steps of k";
    if (!runs_at_once(device, plan))
        return "split_k is for problems whose blocks all run at once";
    if (plan->stages < HOPPER_FEWEST_STAGES)
        return "the partial sums of split_k leave room for fewer than 3 stages";
    return NULL;
}

static const char *why_not_schedule(const ks_device_info *device, const gemm_shape *shape,
                                    const hopper_tiling *tiling)
{
    if ((int64_t)(tiling->cluster_m - 1) * tiling->tile_m >= shape->m ||
        (int64_t)(tiling->cluster_n - 1) * tiling->tile_n >= shape->n)
        return "the cluster has more tiles than the problem";
    hopper_plan plan = ksi_hopper_plan(shape, tiling);
    if (plan.jobs * plan.cluster_size > INT32_MAX / 16)
        return "the tiles are too small for so large a problem";
    if (tiling->band != GEMM_USUAL_BAND && runs_at_once(device, &plan))
        return "band must be 8 where all tiles run at once";
    return tiling->split_k > 1 ? why_not_split(device, shape, tiling, &plan) : NULL;
}

const char *ksi_hopper_why_illegal(const ks_device_info *device, const void *shape,
                                   const void *settings)
{
    const char *reason = why_not_tile(shape, settings);
    return reason ? reason : why_not_schedule(device, shape, settings);
}

void ksi_hopper_build(const ks_device_info *device, const void *problem, const void *settings,
                      ksi_build *build)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    (void)device;
    hopper_plan plan = ksi_hopper_plan(shape, tiling);
    register_plan registers = plan_registers(shape, &plan, tiling->split_k > 1);
    build->architecture_specific = true;
    build->entries[1] = shape->a_aligned && shape->b_aligned ? NULL : "realign";
    ksi_gemm_define_shape(build, shape);
    ksi_build_define(build, "A_ALIGNED", shape->a_aligned);
    ksi_build_define(build, "B_ALIGNED", shape->b_aligned);
    ksi_build_define(build, "TILE_ROWS", plan.rows.tile);
    ksi_build_define(build, "TILE_COLS", plan.cols.tile);
    ksi_build_define(build, "SWAP", tiling->swap);
    ksi_build_define(build, "LEFT_K_STRIDED", plan.rows.k_strided);
    ksi_build_define(build, "RIGHT_K_STRIDED", plan.cols.k_strided);
    ksi_build_define(build, "SPLIT_K", tiling->split_k > 1);
    ksi_build_define(build, "CONSUMERS", plan.consumers);
    ksi_build_define(build, "BLOCKS_PER_SM", plan.blocks_per_sm);
    ksi_build_define(build, "PRODUCER_REGISTERS", registers.producer);
    ksi_build_define(build, "CONSUMER_REGISTERS", registers.consumer);
    ksi_build_define(build, "HELD_PIECES", registers.held_pieces);
}
