/* The few dozen tilings of the Hopper kernel that are worth an estimate. The best tile is nearly
 * always the narrowest with which the problem takes its number of waves. */
#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

enum {
    WIDEST = 256,
    WIDEST_SPLIT = 128,
    MOST_SUMS = 256 * 192, /* in a tile whose consumers have registers enough */
    WAVE_COUNTS = 2,       /* from the least up */
    AMPLE_STAGES = 6,
};

/* For clusters of `side` by `side` tiles, each in `split` parts. */
static void consider_waves(ksi_shortlist *list, bool swap, int rows, int side, int split)
{
    const gemm_shape *shape = list->shape;
    int blocks = side * side * split;
    int64_t sms = ksi_hopper_usable_sms(list->device, blocks);
    int64_t size = ksi_ceil_div(swap ? shape->m : shape->n, side);
    int64_t down =
        ksi_ceil_div(ksi_ceil_div(swap ? shape->n : shape->m, side), rows) * shape->batch * blocks;
    bool k_strided = swap ? shape->a_transposed : !shape->b_transposed;
    int step = k_strided ? 64 : swap ? 8 : 16, least = swap ? 8 : 32;
    int cols = split > 1 ? WIDEST_SPLIT : (int)ksi_min(WIDEST, MOST_SUMS / rows);

    for (int i = 0; i < WAVE_COUNTS && cols >= least; i++) {
        int64_t waves = ksi_ceil_div(down * ksi_ceil_div(size, cols), sms);
        if (blocks > 1 && waves > 2)
            return;
        cols = (int)ksi_round_up(ksi_max(ksi_ceil_div(size, waves * sms / down), least), step);
        while (split > 1 && !ksi_hopper_suits_split(cols))
            cols += step;

        hopper_tiling tiling = {swap ? cols : rows,     swap ? rows : cols, .swap = swap,
                                .cluster_m = side,      .cluster_n = side,  .split_k = split,
                                .band = GEMM_USUAL_BAND};
        tiling.stages = ksi_hopper_deepest_ring(&tiling, 2);
        if (tiling.stages < AMPLE_STAGES && !(split > 1 && waves == 2))
            tiling.stages = ksi_hopper_deepest_ring(&tiling, 1);
        ksi_shortlist_consider(list, &tiling);
        do
            cols -= step;
        while (split > 1 && !ksi_hopper_suits_split(cols));
    }
}

static void consider_variants(ksi_shortlist *list, const void *settings)
{
    const hopper_tiling *tiling = settings;
    hopper_tiling other = *tiling;
    int deepest = ksi_hopper_deepest_ring(tiling, 1);
    other.stages = tiling->stages == deepest ? ksi_hopper_deepest_ring(tiling, 2) : deepest;
    ksi_shortlist_consider(list, &other);

    other = *tiling;
    for (int team = 0; team < 4; team++) {
        other.cluster_m = 1 + team % 2;
        other.cluster_n = 1 + team / 2;
        if (other.cluster_m != tiling->cluster_m || other.cluster_n != tiling->cluster_n)
            ksi_shortlist_consider(list, &other);
    }
}

void ksi_hopper_suggest(const ks_device_info *device, const void *problem, ksi_shortlist *list)
{
    (void)device;
    const gemm_shape *shape = problem;
    static const int splits[] = {2, 3, 4, 6, 8};
    for (int swap = 0; swap <= 1; swap++) {
        int64_t size = swap ? shape->n : shape->m;
        for (int rows = 64; rows <= WIDEST && rows < size + 64; rows += 64) {
            for (int side = 1; side <= 2; side++)
                consider_waves(list, swap, rows, side, 1);
            for (size_t i = 0; rows <= WIDEST_SPLIT && i < KSI_COUNT(splits); i++)
                consider_waves(list, swap, rows, 1, splits[i]);
        }
    }
    ksi_shortlist_refine(list, consider_variants);
}
