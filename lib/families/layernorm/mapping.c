/* How rows are mapped to threads: which mappings are legal, and which serves with no tuning. */
#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

enum {
    CLUSTER_CAPABILITY = 90, /* the first with clusters and programmatic dependent launch */
    MIN_BLOCK = 64,          /* with fewer threads, the limit on resident blocks idles half an SM */
    MIN_LANES = 4,           /* so that a team's access fills two sectors of 32 bytes */
    STREAMED_VECTORS = 4,    /* the fewest that keep memory busy between a block's rounds */
    PRELOADED_VECTORS = 4,   /* the most: three arrays of them fill 48 registers */
    PLAIN_VECTORS = 8,       /* more leave no registers for a residual, or for unaligned accesses */
};

static int power_of_two_from(int64_t least)
{
    return least <= 1 ? 1 : 2 << (63 - __builtin_clzll((uint64_t)least - 1));
}

static int threads_for(const layernorm_shape *shape, int64_t wanted)
{
    /* Each element before the first whole vector and after the last needs a thread. A
     * batch-invariant row is not peeled, and has none of them if its width is even enough. */
    bool fringed = shape->batch_invariant ? shape->cols % shape->width != 0 : !shape->aligned;
    wanted =
        ksi_max(wanted, fringed ? 2 * (int64_t)shape->width : ksi_min(shape->vectors, MIN_LANES));
    return wanted < WARP ? power_of_two_from(wanted) : (int)ksi_round_up(wanted, WARP);
}

void ksi_layernorm_fit(const layernorm_shape *shape, layernorm_mapping *mapping)
{
    int64_t wanted = ksi_ceil_div(shape->vectors, (int64_t)mapping->vectors * mapping->cluster);
    mapping->rounds = ksi_ceil_div(wanted, LAYERNORM_MAX_THREADS);
    mapping->threads = threads_for(shape, ksi_ceil_div(wanted, mapping->rounds));
}

int64_t ksi_layernorm_blocks(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    return ksi_ceil_div(shape->rows, mapping->rows_per_block) * mapping->cluster;
}

/* Whether the same threads would hold the row with a quarter fewer. */
static bool has_idle_vectors(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    return (int64_t)mapping->threads * mapping->cluster * (mapping->vectors * 3 / 4) >=
           shape->vectors;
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
    if (shape->vectors > 4 * (int64_t)LAYERNORM_MAX_THREADS)
        mapping.vectors = 8;
    if (mapping.vectors == 8 && device->capability >= CLUSTER_CAPABILITY) {
        int64_t blocks = ksi_ceil_div(shape->vectors, 8 * (int64_t)LAYERNORM_MAX_THREADS / 2);
        mapping.cluster = power_of_two_from(ksi_min(blocks, LAYERNORM_MAX_CLUSTER));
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
    bool small = shape->rows * shape->vectors <= (int64_t)device->sm_count * LAYERNORM_MAX_THREADS;
    if (small && shape->vectors <= LAYERNORM_MAX_THREADS && !shape->batch_invariant) {
        mapping.vectors = 1;
        ksi_layernorm_fit(shape, &mapping);
    }
    mapping.rows_per_block = power_of_two_from(BLOCK / mapping.threads);
    mapping.preload =
        small && mapping.vectors <= PRELOADED_VECTORS && (shape->has_scale || shape->has_bias);
    mapping.overlap = device->capability >= CLUSTER_CAPABILITY;
    mapping.prefetch_mib = mapping.overlap ? NEAR_PREFETCH_MIB : 0;
    mapping.look_ahead = mapping.overlap && ksi_layernorm_input_mib(shape) > NEAR_PREFETCH_MIB;
    return mapping;
}

static const char *why_not_team(const ks_device_info *device, const layernorm_shape *shape,
                                const layernorm_mapping *mapping)
{
    if (mapping->cluster > 1 && device->capability < CLUSTER_CAPABILITY)
        return "clusters need compute capability 9.0";
    if (shape->batch_invariant) {
        layernorm_mapping fixed = mapping_for_width(device, shape);
        bool same = mapping->vectors == fixed.vectors && mapping->cluster == fixed.cluster;
        return same ? NULL : "batch invariance allows one choice of vectors and cluster per width";
    }
    if (mapping->cluster > 1 && mapping->threads < 2 * MIN_BLOCK)
        return "the row is too narrow for so large a cluster";
    if (mapping->rounds > 1 && mapping->vectors < STREAMED_VECTORS)
        return "the row is too wide for so few vectors per thread";
    if (has_idle_vectors(shape, mapping))
        return "the row is too narrow for so many vectors per thread";
    return NULL;
}

static const char *why_not_block(const layernorm_shape *shape, const layernorm_mapping *mapping)
{
    int block = mapping->threads * mapping->rows_per_block;
    if (block > LAYERNORM_MAX_THREADS)
        return "a block of so many rows would have more than 512 threads";
    if (block < MIN_BLOCK)
        return "a block of so few rows would have fewer than 64 threads";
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
    if (mapping->overlap && device->capability < CLUSTER_CAPABILITY)
        return "overlap needs compute capability 9.0";
    if (mapping->prefetch_mib > 0 && !mapping->overlap)
        return "prefetching is for a kernel that overlaps the one before it";
    if (mapping->prefetch_mib > NEAR_PREFETCH_MIB && input_mib <= NEAR_PREFETCH_MIB)
        return "a shorter prefetch covers the whole input";
    if (mapping->look_ahead && (mapping->prefetch_mib == 0 || input_mib <= mapping->prefetch_mib))
        return "look_ahead needs a prefetch, and input beyond it";
    return NULL;
}

const char *ksi_layernorm_why_illegal(const ks_device_info *device, const layernorm_shape *shape,
                                      const layernorm_mapping *mapping)
{
    if (device->capability < 80)
        return "the built-in kernels need a GPU of compute capability 8.0 or later";
    if (mapping->preload && !shape->has_scale && !shape->has_bias)
        return "there is no scale or bias to preload";
    if (mapping->preload && (mapping->rounds > 1 || mapping->vectors > PRELOADED_VECTORS))
        return "scale and bias would not fit in registers beside x";
    if (mapping->vectors > PLAIN_VECTORS &&
        (shape->has_residual || !shape->aligned || mapping->rounds > 1))
        return "more than 8 vectors are for aligned rows that fit in registers, with no residual";
    if (mapping->vectors > PLAIN_VECTORS && device->capability >= SPILLING_CAPABILITY)
        return "more than 8 vectors would spill on this GPU";
    const char *reason = why_not_team(device, shape, mapping);
    if (!reason)
        reason = why_not_block(shape, mapping);
    return reason ? reason : why_not_schedule(device, shape, mapping);
}
