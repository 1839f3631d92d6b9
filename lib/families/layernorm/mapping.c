/* How rows are mapped to threads: which mappings are legal, and which serves with no tuning. */
#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

enum {
    FP8_CAPABILITY = 89,   /* the first that converts to FP8 */
    STREAMED_VECTORS = 4,  /* the fewest that keep memory busy between a block's rounds */
    PRELOADED_VECTORS = 4, /* the most: three arrays of them fill 48 registers */
    PLAIN_VECTORS = 8,     /* more leave no registers for a residual, or for unaligned accesses */
};

static int least_threads(const layernorm_shape *shape)
{
    if (shape->scaling != SCALING_NONE) /* a block of columns lies in one vector of each thread */
        return shape->scaling == SCALING_BLOCK ? LAYERNORM_SCALED_COLS / shape->width : 1;

    /* Each element before the first whole vector and after the last needs a thread. A
     * batch-invariant row is not peeled, and has none of them if its width is even enough. */
    bool fringed = shape->batch_invariant ? shape->cols % shape->width != 0 : !shape->aligned;
    return fringed ? 2 * shape->width : 1;
}

void ksi_layernorm_fit(const layernorm_shape *shape, layernorm_mapping *mapping)
{
    mapping->team = ksi_norm_team(shape->vectors, (int64_t)mapping->vectors * mapping->cluster,
                                  least_threads(shape));
}

int64_t ksi_layernorm_blocks(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    return ksi_ceil_div(shape->rows, mapping->rows_per_block) * mapping->cluster;
}

static bool has_idle_vectors(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    return ksi_norm_has_idle_vectors(
        shape->vectors, (int64_t)mapping->team.threads * mapping->cluster, mapping->vectors);
}

/* Enough bytes in flight for each thread to keep memory busy. The order of a row's sums follows
 * from `vectors` and `cluster`, and this choice of them heeds only the width: it is the one that
 * batch invariance allows. */
static layernorm_mapping mapping_for_width(const ks_device_info *device,
                                           const layernorm_shape *shape)
{
    layernorm_mapping mapping = {.vectors = 1, .cluster = 1};
    if (shape->vectors > 2 * (int64_t)shape->width)
        mapping.vectors = 2;
    if (shape->vectors >= 8 * (int64_t)WARP)
        mapping.vectors = 4;
    bool wide = shape->vectors > 4 * (int64_t)NORM_MAX_THREADS;
    if (wide && shape->scaling == SCALING_NONE)
        mapping.vectors = 8;
    if (wide && device->capability >= OVERLAP_CAPABILITY) {
        int64_t blocks = ksi_ceil_div(shape->vectors, mapping.vectors * NORM_MAX_THREADS / 2);
        mapping.cluster = ksi_power_of_two_from(ksi_min(blocks, NORM_MAX_CLUSTER));
    }
    ksi_layernorm_fit(shape, &mapping);
    if (has_idle_vectors(shape, &mapping))
        mapping.vectors = mapping.vectors * 3 / 4;
    return mapping;
}

layernorm_mapping ksi_layernorm_default(const ks_device_info *device, const layernorm_shape *shape)
{
    enum { BLOCK = 128 };
    layernorm_mapping mapping = mapping_for_width(device, shape);

    /* If the GPU has a thread for every vector, latency is all that counts. */
    bool small = shape->rows * shape->vectors <= (int64_t)device->sm_count * NORM_MAX_THREADS;
    if (small && shape->vectors <= NORM_MAX_THREADS && !shape->batch_invariant) {
        mapping.vectors = 1;
        ksi_layernorm_fit(shape, &mapping);
    }
    mapping.rows_per_block = ksi_power_of_two_from(BLOCK / mapping.team.threads);
    mapping.preload = small && mapping.vectors <= PRELOADED_VECTORS && mapping.team.rounds == 1 &&
                      (shape->has_scale || shape->has_bias);
    mapping.overlap = device->capability >= OVERLAP_CAPABILITY;
    mapping.prefetch_mib = mapping.overlap ? NEAR_PREFETCH_MIB : 0;
    mapping.look_ahead = mapping.overlap && ksi_layernorm_input_mib(shape) > NEAR_PREFETCH_MIB;
    return mapping;
}

static const char *why_not_team(const ks_device_info *device, const layernorm_shape *shape,
                                const layernorm_mapping *mapping)
{
    if (mapping->cluster > 1 && device->capability < OVERLAP_CAPABILITY)
        return "clusters need compute capability 9.0";
    if (shape->batch_invariant) {
        layernorm_mapping fixed = mapping_for_width(device, shape);
        bool same = mapping->vectors == fixed.vectors && mapping->cluster == fixed.cluster;
        return same ? NULL : "batch invariance allows one choice of vectors and cluster per width";
    }
    if (mapping->cluster > 1 && mapping->team.threads < 2 * MIN_BLOCK)
        return "the row is too narrow for so large a cluster";
    if (mapping->team.rounds > 1 && mapping->vectors < STREAMED_VECTORS)
        return "the row is too wide for so few vectors per thread";
    if (has_idle_vectors(shape, mapping))
        return "the row is too narrow for so many vectors per thread";
    return NULL;
}

static const char *why_not_block(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    const char *reason = ksi_norm_why_not_block(mapping->team, mapping->rows_per_block);
    if (reason)
        return reason;
    if (mapping->cluster > 1 && mapping->rows_per_block > 1)
        return "a cluster takes one row at a time";
    if (ksi_layernorm_blocks(shape, mapping) > INT32_MAX)
        return "the grid would have more than 2^31 - 1 blocks";
    return NULL;
}

static const char *why_not_schedule(const ks_device_info *device, const layernorm_shape *shape,
                                    const layernorm_mapping *mapping)
{
    double input_mib = ksi_layernorm_input_mib(shape);
    if (mapping->overlap && device->capability < OVERLAP_CAPABILITY)
        return "overlap needs compute capability 9.0";
    if (mapping->prefetch_mib > 0 && !mapping->overlap)
        return "prefetching is for a kernel that overlaps the one before it";
    if (mapping->prefetch_mib > NEAR_PREFETCH_MIB && input_mib <= NEAR_PREFETCH_MIB)
        return "a shorter prefetch covers the whole input";
    if (mapping->look_ahead && (mapping->prefetch_mib == 0 || input_mib <= mapping->prefetch_mib))
        return "look_ahead needs a prefetch, and input beyond it";
    return NULL;
}

static int most_fp8_vectors(const ks_device_info *device, const layernorm_shape *shape,
                            const layernorm_mapping *mapping)
{
    bool plain =
        shape->aligned && mapping->team.rounds == 1 && device->capability < SPILLING_CAPABILITY;
    return plain ? PLAIN_VECTORS : STREAMED_VECTORS;
}

const char *ksi_layernorm_why_illegal(const ks_device_info *device, const layernorm_shape *shape,
                                      const layernorm_mapping *mapping)
{
    if (device->capability < 80)
        return "the built-in kernels need a GPU of compute capability 8.0 or later";
    if (shape->scaling != SCALING_NONE && device->capability < FP8_CAPABILITY)
        return "FP8 output needs a GPU of compute capability 8.9 or later";
    if (mapping->preload && !shape->has_scale && !shape->has_bias)
        return "there is no scale or bias to preload";
    if (mapping->preload && (mapping->team.rounds > 1 || mapping->vectors > PRELOADED_VECTORS))
        return "scale and bias would not fit in registers beside x";
    if (shape->scaling != SCALING_NONE &&
        mapping->vectors > most_fp8_vectors(device, shape, mapping))
        return "so many vectors leave no registers for quantizing";
    if (mapping->vectors > PLAIN_VECTORS &&
        (shape->has_residual || !shape->aligned || mapping->team.rounds > 1))
        return "more than 8 vectors are for aligned rows that fit in registers, with no residual";
    if (mapping->vectors > PLAIN_VECTORS && device->capability >= SPILLING_CAPABILITY)
        return "more than 8 vectors would spill on this GPU";
    const char *reason = why_not_team(device, shape, mapping);
    if (!reason)
        reason = why_not_block(shape, mapping);
    return reason ? reason : why_not_schedule(device, shape, mapping);
}
