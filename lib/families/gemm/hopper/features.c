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

/* The lines of A and B that one GPC fetches from L2 in a step. */
static float lines_in_gpc(const hopper_tiling *tiling, const hopper_plan *plan, int64_t band_rows)
{
    enum { GPC_SMS = 16 };
    float clusters = (float)GPC_SMS / (float)plan->cluster_size;
    float rows = fminf((float)band_rows, clusters), cols = clusters;
    if (plan->cluster_size == 1 && plan->jobs.shared < plan->jobs.count) {
        cols = clusters / (float)band_rows;
    } else if (plan->jobs.shared > 0) {
        rows = clusters;
    } else {
        /* A GPC has every eighth job, so it may meet only some of a band's rows. */
        int64_t common_divisor = ksi_min(band_rows & -band_rows, HOPPER_GPCS);
        int64_t rows_met = band_rows / common_divisor;
        cols = fminf(clusters, (float)plan->cols.clusters);
        rows = fmaxf(fminf((float)rows_met, clusters), clusters / cols);
    }
    float row_lines = (float)ksi_min((int64_t)plan->rows.tile * plan->rows.blocks, plan->rows.size);
    float col_lines = (float)ksi_min((int64_t)plan->cols.tile * plan->cols.blocks, plan->cols.size);
    return (rows * row_lines + cols * col_lines) * (float)tiling->split_k;
}

/* The sizes of one product, or of the average busy group, and how its tiles fill the GPU. */
typedef struct extent {
    float products, m, n, tiles_m, tiles_n, waves;
} extent;

static extent extent_of(const ks_device_info *device, const gemm_shape *shape,
                        const hopper_tiling *tiling, const hopper_plan *plan)
{
    extent e = {.products = (float)shape->batch,
                .m = (float)shape->m,
                .n = (float)gemm_product_width(shape),
                .tiles_m = (float)(plan->jobs.along_m * tiling->cluster_m),
                .tiles_n = (float)(plan->jobs.along_n * tiling->cluster_n)};
    if (shape->grouped) {
        gemm_routing routing = ksi_gemm_expected_routing(shape, plan->jobs.job_m);
        e.products = (float)routing.busy_groups;
        e.m /= e.products;
        e.tiles_m = (float)routing.jobs_along_m / e.products;
    }
    e.waves = e.products * e.tiles_m * e.tiles_n * (float)tiling->split_k / (float)device->sm_count;
    return e;
}

enum { PROBLEM_FEATURES = 18 };

static void describe_problem(const gemm_shape *shape, const hopper_tiling *tiling, extent e,
                             float *features)
{
    int64_t k_bytes = shape->k * gemm_element_bytes(shape);
    const float described[PROBLEM_FEATURES] = {
        /* The product. */
        log2f(e.m),
        log2f(e.n),
        log2f(e.products),
        log2f(e.m * e.n / (e.m + e.n)),
        (float)gemm_element_bytes(shape),
        shape->a_transposed,
        shape->b_transposed,
        shape->grouped,
        shape->gated,
        hopper_promotes(shape),
        (float)(shape->scaling == GEMM_BLOCK_SCALES),
        (float)(shape->a_aligned && shape->b_aligned),
        (float)(k_bytes % HOPPER_LINE_BYTES != 0),
        (float)(shape->n * gemm_element_bytes(shape) % HOPPER_LINE_BYTES != 0),

        /* The epilogue. */
        shape->has_c,
        hopper_bias_per_wgmma_column(shape, tiling),
        (float)(hopper_has_smooth_activation(shape) +
                (shape->activation == KS_ACTIVATION_GELU_EXACT)),
        (float)gemm_output_bytes(shape),
    };
    memcpy(features, described, sizeof described);
}

static void describe(const ks_device_info *device, const void *problem, const void *settings,
                     double estimate_us, float *features)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    hopper_plan plan;
    ksi_hopper_plan(device, shape, tiling, &plan);
    const extent e = extent_of(device, shape, tiling, &plan);
    float steps = (float)ksi_ceil_div(plan.jobs.steps, tiling->split_k);
    float lines_m = fminf((float)tiling->tile_m, e.m), lines_n = fminf((float)tiling->tile_n, e.n);
    float unshared_lines = lines_m / (float)tiling->cluster_n + lines_n / (float)tiling->cluster_m;
    int64_t band_rows = ksi_min(plan.rows.clusters, plan.band);
    float gpc_lines = lines_in_gpc(tiling, &plan, band_rows);
    int64_t k_bytes = shape->k * gemm_element_bytes(shape);
    float cycles = (float)(estimate_us * device->clock_mhz);
    float steps_per_cycle = steps * e.waves / cycles;
    float memory_us =
        e.products * (e.m + e.n) * (float)k_bytes * 1e6F / (float)device->memory_bytes_per_second;

    const float described[] = {
        /* The tile and its ring. */
        tiling->swap,
        (float)plan.rows.tile,
        (float)plan.cols.tile,
        (float)plan.consumers,
        log2f(lines_m),
        log2f(lines_n),
        (float)(plan.cols.tile % 16 != 0),
        (float)(plan.cols.tile % HOPPER_PIECE != 0),
        overhang(e.m, e.tiles_m, tiling->tile_m),
        overhang(e.n, e.tiles_n, tiling->tile_n),
        (float)plan.stages,
        log2f((float)plan.stages * (lines_m + lines_n)),
        (float)plan.blocks_per_sm,

        /* The schedule. */
        (float)tiling->cluster_m,
        (float)tiling->cluster_n,
        log2f((float)tiling->split_k),
        log2f((float)plan.cluster_size),
        (float)(plan.cluster_size > 1),
        (float)tiling->band,
        (float)(band_rows % 2 == 0),
        (float)(plan.rows.clusters % band_rows == 0),
        (float)(plan.jobs.shared > 0),
        (float)(tiling->stream_k == GEMM_STREAM_K_EVEN),
        plan.persistent,
        log2f(e.tiles_m),
        log2f(e.tiles_n),
        log2f(steps),
        log2f(e.waves),
        fminf(e.waves, 2),
        e.waves / ceilf(e.waves),
        plan.blocks_per_sm == 2 ? fmaxf(1 - fabsf(e.waves - 1), 0) : 0,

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
    _Static_assert(PROBLEM_FEATURES + KSI_COUNT(described) <= KSI_FEATURES,
                   "the network has an input for each");
    describe_problem(shape, tiling, e, features);
    memcpy(features + PROBLEM_FEATURES, described, sizeof described);
}

const ksi_correction ksi_hopper_correction = {describe, &network,
                                              "families/gemm/hopper/network.inc"};
