/* A map from 64-bit hashes to indexes. It starts as {0}. */
#pragma once

#include "base/status.h"

typedef struct ksi_hash_map {
    struct ksi_hash_slot *slots;
    size_t count, capacity;
} ksi_hash_map;

/* SIZE_MAX if the hash is not there. */
size_t ksi_hash_map_get(const ksi_hash_map *map, uint64_t hash);

ks_status ksi_hash_map_put(ksi_hash_map *map, uint64_t hash, size_t index);
void ksi_hash_map_clear(ksi_hash_map *map);
