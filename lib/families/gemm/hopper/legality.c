/* Which problems and tilings the Hopper kernel runs. Some rules only keep the space small. */
#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

enum { LARGEST_CLUSTER = 8 };

const char *ksi_hopper_why_not_problem(const ks_device_info *device, const void *problem)
{
    const gemm_shape *shape = problem;
    if (device->capability != 90)
        return gemm_is_fp8(shape) ? "FP8 needs a GPU of capability 9.0; on this one use bf16 or f16"
                                  : "the hopper kernel needs a GPU of capability 9.0";
    if (shape->dtype == KS_F32 && !shape->tf32)
        return "the hopper kernel takes f32 only as tf32";
    if (shape->tf32 && shape->a_transposed && !shape->b_transposed)
        return "the hopper kernel needs k to be contiguous in one tf32 operand";
    if (shape->k == 0)
        return "the hopper kernel needs a k of at least 1";
    if (!(shape->a_aligned && shape->b_aligned) && (shape->tf32 || shape->gated || shape->grouped))
        return "the hopper kernel needs aligned rows for tf32, gated and grouped products";
    /* Its coordinates are 32-bit, and run up to a cluster past the edge. */
    if (ksi_max(shape->k, ksi_max(shape->m, shape->n)) > INT32_MAX - 2048 ||
        ksi_hopper_realigned_bytes(shape) >> 36)
        return "the problem is too large for the hopper kernel's coordinates";
    return NULL;
}

static bool cols_are_k_strided(const gemm_shape *shape, bool swap)
{
    return swap ? shape->a_transposed : !shape->b_transposed;
}

int ksi_hopper_column_unit(const gemm_shape *shape, bool swap)
{
    enum { NARROWEST_BOX = 32 };
    if (cols_are_k_strided(shape, swap))
        return shape->gated ? 2 * NARROWEST_BOX : NARROWEST_BOX;
    return swap ? 8 : 16;
}

static const char *why_not_sides(const gemm_shape *shape, const hopper_tiling *tiling)
{
    if (tiling->swap && shape->gated)
        return "a gated product cannot be swapped";
    if (shape->tf32 && cols_are_k_strided(shape, tiling->swap))
        return "tf32 needs swap=true in the layout nn, and swap=false in tt";
    if ((tiling->swap ? tiling->tile_n : tiling->tile_m) % HOPPER_WGMMA_ROWS != 0)
        return "tile_m, or tile_n with swap, must be a multiple of 64";
    if (tiling->tile_n % 16 != 0 || tiling->tile_n < 32)
        return "tile_n must be a multiple of 16, and at least 32";
    if ((tiling->swap ? tiling->tile_m : tiling->tile_n) %
        ksi_hopper_column_unit(shape, tiling->swap))
        return "a tile's side must be a multiple of 32 where it runs along its operand's rows in "
               "memory, or of 64 with gating";
    if (shape->grouped && tiling->tile_m > 32 && tiling->tile_m % 32 != 0)
        return "for groups, a tile_m above 32 must be a multiple of 32";
    if (tiling->tile_m >= shape->m + 64 || tiling->tile_n >= gemm_product_width(shape) + 64)
        return "the tile overhangs the problem by 64 or more";
    return NULL;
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
    if (plan->jobs.steps < 2 * (int64_t)tiling->split_k)
        return "split_k leaves each block less than two steps of k";
    if (!hopper_runs_at_once(device, plan))
        return "split_k is for problems whose blocks all run at once";
    if (plan->stages < HOPPER_FEWEST_STAGES)
        return "the partial sums of split_k leave room for fewer than 3 stages";
    return NULL;
}

static const char *why_not_stream_k(const gemm_shape *shape, const hopper_tiling *tiling,
                                    const hopper_plan *plan)
{
    if (tiling->band != GEMM_USUAL_BAND)
        return "band must be 8 with stream_k";
    if (plan->cols.tile > 16 && plan->cols.tile % 32 != 0)
        return "stream_k takes tile sides of 8, 16 or a multiple of 32";
    return ksi_gemm_why_not_stream_k(shape, &plan->jobs, tiling->stream_k);
}

static const char *why_not_cluster(const gemm_shape *shape, const hopper_tiling *tiling)
{
    int team = tiling->cluster_m * tiling->cluster_n;
    bool splits = tiling->split_k > 1, streams = tiling->stream_k != GEMM_STREAM_K_OFF;
    if ((int64_t)(tiling->cluster_m - 1) * tiling->tile_m >= shape->m ||
        (int64_t)(tiling->cluster_n - 1) * tiling->tile_n >= gemm_product_width(shape))
        return "the cluster has more tiles than the problem";
    if (shape->grouped && (tiling->cluster_m > 1 || splits))
        return "for groups, cluster_m and split_k must be 1";
    if (splits && streams)
        return "split_k and stream_k exclude each other";
    if (team * tiling->split_k > LARGEST_CLUSTER)
        return "a cluster has at most 8 blocks";
    if (splits && team > 2)
        return "with split_k, a cluster has at most 2 tiles";
    if (streams && team > 4)
        return "with stream_k, a cluster has at most 4 tiles";
    return NULL;
}

const char *ksi_hopper_why_illegal(const ks_device_info *device, const void *problem,
                                   const void *settings)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    const char *reason = why_not_sides(shape, tiling);
    if (reason)
        return reason;
    if (tiling->stages < HOPPER_FEWEST_STAGES ||
        (tiling->stages != ksi_hopper_deepest_ring(shape, tiling, 1) &&
         tiling->stages != ksi_hopper_deepest_ring(shape, tiling, 2)))
        return "stages must be the most that fit in an SM's shared memory, or in half of it, and "
               "at least 3";
    reason = why_not_cluster(shape, tiling);
    if (reason)
        return reason;

    hopper_plan plan;
    ksi_hopper_plan(device, shape, tiling, &plan);
    if (!ksi_hopper_registers(shape, tiling, &plan).fit)
        return "the tile's accumulators do not fit in the registers";
    if (plan.jobs.count * plan.cluster_size > INT32_MAX / 16)
        return "the tiles are too small for so large a problem";
    if (ksi_max(tiling->cluster_m, tiling->cluster_n) > 2 &&
        (shape->grouped || plan.jobs.count * plan.cluster_size > 2 * (int64_t)device->sm_count))
        return "a cluster side of 4 leaves SMs unused, so it is for at most two waves, and no "
               "groups";
    if (tiling->band != GEMM_USUAL_BAND && (shape->grouped || hopper_runs_at_once(device, &plan)))
        return "band must be 8 for groups, and where all tiles run at once";
    if (tiling->stream_k != GEMM_STREAM_K_OFF)
        return why_not_stream_k(shape, tiling, &plan);
    return tiling->split_k > 1 ? why_not_split(device, shape, tiling, &plan) : NULL;
}
