/* What the network that corrects the Hopper kernel's cost model is told about a launch. Sizes go in
 * as logarithms, and work as a share of the estimate, so that what it learns holds at any scale. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

static ksi_network network = {
#include "families/gemm/hopper/network.inc"
};

/* The share of the tiles along an axis that lies past its edge. */
static float overhang(float size, float tiles, int tile)
{
    return 1 - size / (tiles * (float)tile);
}

/* The lines that the SMs of one GPC load in a step, if they load those that they share only once.
 * The GPU gives a GPC neighbouring blocks, but it deals clusters out to the GPCs in turn. */
static float lines_in_gpc(const hopper_tiling *tiling, const hopper_plan *plan, float band_rows)
{
    enum { GPC_SMS = 16 };
    float clusters = (float)GPC_SMS / (float)plan->cluster_size;
    float rows = fminf(band_rows, clusters), cols = clusters;
    if (plan->cluster_size == 1 && plan->jobs.shared < plan->jobs.count)
        cols = clusters / band_rows;
    else if (plan->jobs.shared > 0)
        rows = clusters;
    float row_lines = (float)ksi_min(plan->rows.tile * plan->rows.blocks, plan->rows.size);
    float col_lines = (float)ksi_min(plan->cols.tile * plan->cols.blocks, plan->cols.size);
    return (rows * row_lines + cols * col_lines) * (float)tiling->split_k;
}

static void describe(const ks_device_info *device, const void *problem, const void *settings,
                     double estimate_us, float *features)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    hopper_plan plan;
    ksi_hopper_plan(device, shape, tiling, &plan);

    float products = (float)shape->batch, m = (float)shape->m;
    float tiles_m = (float)(plan.jobs.along_m * tiling->cluster_m);
    if (shape->grouped) {
        gemm_routing routing = ksi_gemm_expected_routing(shape, plan.jobs.job_m);
        products = (float)routing.busy_groups;
        m /= products;
        tiles_m = (float)routing.jobs_along_m / products;
    }
    float n = (float)gemm_product_width(shape);
    float tiles_n = (float)(plan.jobs.along_n * tiling->cluster_n);
    float waves = products * tiles_m * tiles_n * (float)tiling->split_k / (float)device->sm_count;
    float steps = (float)ksi_ceil_div(plan.jobs.steps, tiling->split_k);
    float lines_m = fminf((float)tiling->tile_m, m), lines_n = fminf((float)tiling->tile_n, n);
    float unshared_lines = lines_m / (float)tiling->cluster_n + lines_n / (float)tiling->cluster_m;
    int64_t band_rows = ksi_min(plan.rows.clusters, tiling->band / plan.rows.blocks);
    float gpc_lines = lines_in_gpc(tiling, &plan, (float)band_rows);
    int64_t k_bytes = shape->k * gemm_element_bytes(shape);

    float cycles = (float)(estimate_us * device->clock_mhz);
    float steps_per_cycle = steps * waves / cycles;
    float memory_us =
        products * (m + n) * (float)k_bytes * 1e6F / (float)device->memory_bytes_per_second;

    const float described[] = {
        /* The problem. */
        log2f(m),
        log2f(n),
        log2f(products),
        log2f(m * n / (m + n)),
        (float)gemm_element_bytes(shape),
        shape->a_transposed,
        shape->b_transposed,
        shape->grouped,
        shape->gated,
        hopper_promotes(shape),
        shape->scaling == GEMM_BLOCK_SCALES,
        shape->a_aligned && shape->b_aligned,
        k_bytes % HOPPER_LINE_BYTES != 0,
        shape->n * gemm_element_bytes(shape) % HOPPER_LINE_BYTES != 0,

        /* The tile and its ring. */
        tiling->swap,
        (float)plan.rows.tile,
        (float)plan.cols.tile,
        (float)plan.consumers,
        log2f(lines_m),
        log2f(lines_n),
        plan.cols.tile % 16 != 0,
        plan.cols.tile % HOPPER_PIECE != 0,
        overhang(m, tiles_m, tiling->tile_m),
        overhang(n, tiles_n, tiling->tile_n),
        (float)plan.stages,
        log2f((float)plan.stages * (lines_m + lines_n)),
        (float)plan.blocks_per_sm,

        /* The schedule. */
        (float)tiling->cluster_m,
        (float)tiling->cluster_n,
        log2f((float)tiling->split_k),
        log2f((float)plan.cluster_size),
        plan.cluster_size > 1,
        (float)tiling->band,
        band_rows % 2 == 0,
        plan.rows.clusters % band_rows == 0,
        plan.jobs.shared > 0,
        tiling->stream_k == GEMM_STREAM_K_EVEN,
        plan.persistent,
        log2f(tiles_m),
        log2f(tiles_n),
        log2f(steps),
        log2f(waves),
        fminf(waves, 2),
        waves / ceilf(waves),

        /* How busy the tensor cores, L2 and memory are. */
        log2f(cycles),
        steps_per_cycle * (float)(tiling->tile_m * tiling->tile_n),
        steps_per_cycle * (lines_m + lines_n),
        steps_per_cycle * unshared_lines,
        steps_per_cycle * gpc_lines,
        log2f(gpc_lines / (float)(tiling->tile_m * tiling->tile_n)),
        log2f(steps_per_cycle),
        memory_us / (float)estimate_us,
    };
    _Static_assert(KSI_COUNT(described) <= KSI_FEATURES, "the network has an input for each");
    memcpy(features, described, sizeof described);
}

const ksi_correction ksi_hopper_correction = {describe, &network,
                                              "families/gemm/hopper/network.inc"};
