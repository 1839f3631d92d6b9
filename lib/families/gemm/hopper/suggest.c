/* The few dozen tilings of the Hopper kernel that are worth an estimate. The best tile is nearly
 * always the narrowest with which the problem takes its number of waves. */
#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

enum {
    WIDEST = 256,
    WIDEST_SPLIT = 128,
    WAVE_COUNTS = 2, /* from the least up */
    SHORT_K_STEPS = 4,
    AMPLE_STAGES = 8, /* with fewer, a ring gets the whole of an SM's shared memory */
};

/* Tiles with some number of wgmma's rows, on one side of D. */
typedef struct orientation {
    ksi_shortlist *list;
    bool swap;
    int rows;
    int64_t row_size, col_size;  /* of the problem */
    int unit, narrowest, widest; /* of the columns */
} orientation;

/* Where tf32 passes through registers, a tile of 256 rows can take 1.5 times the model's estimate,
 * so only tuning may pick one. */
static int tallest_rows(const gemm_shape *shape)
{
    return shape->tf32 && (shape->a_transposed || !shape->b_transposed) ? 192 : WIDEST;
}

/* The most columns whose accumulators fit in the registers. */
static int widest_columns(const gemm_shape *shape, int rows)
{
    if (hopper_promotes(shape))
        return rows <= 128 ? 192 : 128;
    return rows <= 128 ? WIDEST : 192;
}

/* With a short k, storing a tile takes longer than computing it. Small tiles with two blocks on an
 * SM then do best, since one block can load while the other stores. */
static bool has_short_k(const gemm_shape *shape)
{
    return shape->k * gemm_element_bytes(shape) <= (int64_t)SHORT_K_STEPS * HOPPER_LINE_BYTES;
}

static hopper_tiling tiling_of(const orientation *o, int cols)
{
    hopper_tiling tiling = {o->swap ? cols : o->rows, o->swap ? o->rows : cols, .swap = o->swap,
                            .cluster_m = 1,           .cluster_n = 1,           .split_k = 1,
                            .band = GEMM_USUAL_BAND};
    tiling.stages = ksi_hopper_deepest_ring(o->list->shape, &tiling, 2);
    if (tiling.stages < (has_short_k(o->list->shape) ? HOPPER_FEWEST_STAGES : AMPLE_STAGES))
        tiling.stages = ksi_hopper_deepest_ring(o->list->shape, &tiling, 1);
    return tiling;
}

/* A cluster: its tiles along wgmma's rows and along its columns, and the parts of each. */
typedef struct cluster {
    int rows, cols, split;
} cluster;

static void consider_waves(const orientation *o, cluster c)
{
    const gemm_shape *shape = o->list->shape;
    int split = c.split, blocks = c.rows * c.cols * split;
    int64_t sms = ksi_hopper_usable_sms(o->list->device, blocks);
    int64_t size = ksi_ceil_div(o->col_size, c.cols);
    int64_t down = ksi_ceil_div(ksi_ceil_div(o->row_size, c.rows), o->rows) * shape->batch * blocks;
    int cols = split > 1 ? WIDEST_SPLIT : o->widest;

    for (int i = 0; i < WAVE_COUNTS && cols >= o->narrowest; i++) {
        int64_t waves = ksi_ceil_div(down * ksi_ceil_div(size, cols), sms);
        if (blocks > 1 && waves > 2)
            return;
        int64_t needed = ksi_ceil_div(size, waves * sms / down);
        cols = (int)ksi_round_up(ksi_max(needed, o->narrowest), o->unit);
        while (split > 1 && !ksi_hopper_suits_split(cols))
            cols += o->unit;

        hopper_tiling tiling = tiling_of(o, cols);
        tiling.cluster_m = o->swap ? c.cols : c.rows;
        tiling.cluster_n = o->swap ? c.rows : c.cols;
        tiling.split_k = split;
        if (split > 1 && waves == 2)
            tiling.stages = ksi_hopper_deepest_ring(shape, &tiling, 2);
        ksi_shortlist_consider(o->list, &tiling);
        do
            cols -= o->unit;
        while (split > 1 && !ksi_hopper_suits_split(cols));
    }
}

/* The narrowest of the widths that stream-K and groups allow which covers `size`. */
static int covering_columns(const orientation *o, int64_t size)
{
    int64_t cols = size <= 16 ? ksi_round_up(size, 8) : ksi_round_up(size, 32);
    return (int)ksi_min(ksi_round_up(ksi_max(cols, o->narrowest), o->unit), o->widest);
}

/* Stream-K fills the SMs whatever the tile is, so its tile need only divide the problem well. */
static void consider_stream_k(const orientation *o)
{
    int previous = 0;
    for (int most = o->widest; most >= 64; most -= 64) {
        int cols = covering_columns(o, ksi_ceil_div(o->col_size, ksi_ceil_div(o->col_size, most)));
        if (cols == previous)
            continue;
        previous = cols;
        hopper_tiling tiling = tiling_of(o, cols);
        for (tiling.stream_k = GEMM_STREAM_K_ALIGNED; tiling.stream_k <= GEMM_STREAM_K_EVEN;
             tiling.stream_k++)
            ksi_shortlist_consider(o->list, &tiling);
    }
}

/* A spread of widths, for when the number of waves is unknown, as with groups, or unimportant. */
static void consider_widths(const orientation *o)
{
    static const int widths[] = {8, 16, 32, 64, 96, 128, 192, 256};
    for (size_t i = 0; i < KSI_COUNT(widths) && widths[i] <= o->widest; i++) {
        hopper_tiling tiling = tiling_of(o, widths[i]);
        ksi_shortlist_consider(o->list, &tiling);
    }
}

static void consider_all(const orientation *o)
{
    static const cluster split[] = {{1, 1, 2}, {1, 1, 3}, {1, 1, 4}, {1, 1, 6},
                                    {1, 1, 8}, {1, 2, 2}, {1, 2, 4}};
    static const cluster unsplit[] = {{1, 1, 1}, {1, 2, 1}, {2, 2, 1}, {4, 1, 1}, {1, 4, 1}};
    for (size_t i = 0; i < KSI_COUNT(unsplit); i++)
        consider_waves(o, unsplit[i]);
    for (size_t i = 0; o->rows <= WIDEST_SPLIT && i < KSI_COUNT(split); i++)
        consider_waves(o, split[i]);
    consider_stream_k(o);
    if (has_short_k(o->list->shape))
        consider_widths(o);
}

static void consider_variants(ksi_shortlist *list, const void *settings)
{
    const hopper_tiling *tiling = settings;
    hopper_tiling other = *tiling;
    int deepest = ksi_hopper_deepest_ring(list->shape, tiling, 1);
    other.stages =
        tiling->stages == deepest ? ksi_hopper_deepest_ring(list->shape, tiling, 2) : deepest;
    ksi_shortlist_consider(list, &other);

    other = *tiling;
    for (other.cluster_m = 1; other.cluster_m <= 4; other.cluster_m *= 2)
        for (other.cluster_n = 1; other.cluster_n <= 4; other.cluster_n *= 2)
            if (other.cluster_m != tiling->cluster_m || other.cluster_n != tiling->cluster_n)
                ksi_shortlist_consider(list, &other);
}

void ksi_hopper_suggest(const ks_device_info *device, const void *problem, ksi_shortlist *list)
{
    (void)device;
    const gemm_shape *shape = problem;
    for (int swap = 0; swap <= !shape->gated; swap++) {
        orientation o = {list,
                         swap,
                         .row_size = swap ? shape->n : shape->m,
                         .col_size = swap ? shape->m : gemm_product_width(shape),
                         .unit = ksi_hopper_column_unit(shape, swap),
                         .narrowest = swap ? 8 : 32};
        for (o.rows = 64; o.rows <= tallest_rows(shape) && o.rows < o.row_size + 64; o.rows += 64) {
            o.widest = widest_columns(shape, o.rows);
            shape->grouped ? consider_widths(&o) : consider_all(&o);
        }
    }
    ksi_shortlist_refine(list, consider_variants);
}
