/* Encoding a map costs a launch more than anything else that the library does, and hosts launch on
 * the same buffers again and again. A map holds an address and a layout, and no reference to the
 * memory, so it stays right when that is freed and allocated again. */
#include "cuda/tensor_maps.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/seqlock.h"
#include "cuda/driver.h"
#include "model/dtype.h"

enum { SLOTS = 1024 };

typedef struct known_map {
    ksi_tensor_map description;
    unsigned char encoded[sizeof(CUtensorMap)];
} known_map;

typedef KSI_SEQLOCKED(known_map) slot;

/* The cache is direct-mapped: a new map evicts the one in its slot. */
struct ksi_map_cache {
    slot slots[SLOTS];
};

ksi_map_cache *ksi_map_cache_create(void)
{
    return calloc(1, sizeof(ksi_map_cache));
}

/* The type matters only to the rounding to tf32 and to reductions. Other copies move bits. */
static CUtensorMapDataType map_type(const ksi_tensor_map *map)
{
    static const CUtensorMapDataType by_size[] = {[1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                                  [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                                  [4] = CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                                  [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64};
    switch (map->dtype) {
    case KS_F16:
        return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case KS_BF16:
        return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case KS_F32:
        return map->as_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    default:
        return by_size[ksi_dtype_size(map->dtype)];
    }
}

static ks_status encode(const ksi_tensor_map *map, CUtensorMap *encoded)
{
    /* Indexed by swizzle_bytes / 32 and by l2_fetch_bytes / 64. */
    static const CUtensorMapSwizzle swizzles[] = {
        CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
        CU_TENSOR_MAP_SWIZZLE_64B, [4] = CU_TENSOR_MAP_SWIZZLE_128B};
    static const CUtensorMapL2promotion fetches[] = {
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, [4] = CU_TENSOR_MAP_L2_PROMOTION_L2_256B};
    static const cuuint32_t every_element[] = {1, 1, 1, 1};
    const cuuint64_t extent[] = {map->extent[0], map->extent[1], map->extent[2], map->extent[3]};
    const cuuint32_t box[] = {map->box[0], map->box[1], map->box[2], map->box[3]};
    return KSI_CU(TensorMapEncodeTiled, encoded, map_type(map), extent[3] ? 4 : 3,
                  (void *)map->base, extent, map->stride_bytes, box, every_element,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[map->swizzle_bytes / 32],
                  fetches[map->l2_fetch_bytes / 64], CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* Hashes only the fields that usually differ, since hashing all would take a third of a look-up's
 * time. */
static slot *slot_of(ksi_map_cache *cache, const ksi_tensor_map *map)
{
    uint64_t matrix = (uint64_t)map->extent[0] << 32 | map->extent[1];
    uint64_t use = (uint64_t)map->params_offset << 16 | map->box[1];
    return &cache->slots[ksi_mix((uintptr_t)map->base ^ ksi_mix(matrix) ^ use << 38) % SLOTS];
}

static ks_status recall_or_encode(ksi_map_cache *cache, const ksi_tensor_map *map,
                                  CUtensorMap *encoded)
{
    slot *place = slot_of(cache, map);
    if (KSI_SEQLOCK_RECALL(place, map, encoded))
        return KS_OK;
    KSI_TRY(encode(map, encoded));
    known_map known = {.description = *map};
    memcpy(known.encoded, encoded, sizeof known.encoded);
    KSI_SEQLOCK_WRITE(place, &known);
    return KS_OK;
}

ks_status ksi_encode_tensor_maps(ksi_map_cache *cache, ksi_launch *launch)
{
    for (size_t i = 0; i < launch->map_count; i++) {
        const ksi_tensor_map *map = &launch->maps[i];
        KSI_TRY(recall_or_encode(cache, map, (CUtensorMap *)(launch->params + map->params_offset)));
    }
    return KS_OK;
}
