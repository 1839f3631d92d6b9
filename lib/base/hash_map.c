#include "base/hash_map.h"

#include <stdlib.h>

#include "base/hash.h"

typedef struct ksi_hash_slot {
    uint64_t hash;
    size_t number; /* the index plus 1, or 0 in an empty slot */
} slot;

/* Linear probing, in a table that is at most half full. */
static slot *find_slot(const ksi_hash_map *map, uint64_t hash)
{
    size_t place = ksi_mix(hash) % map->capacity;
    while (map->slots[place].number && map->slots[place].hash != hash)
        place = (place + 1) % map->capacity;
    return &map->slots[place];
}

size_t ksi_hash_map_get(const ksi_hash_map *map, uint64_t hash)
{
    return map->count ? find_slot(map, hash)->number - 1 : SIZE_MAX;
}

static ks_status grow(ksi_hash_map *map)
{
    ksi_hash_map grown = {.count = map->count, .capacity = 2 * map->capacity + 16};
    grown.slots = calloc(grown.capacity, sizeof(slot));
    if (!grown.slots)
        return ksi_out_of_memory();
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].number)
            *find_slot(&grown, map->slots[i].hash) = map->slots[i];
    free(map->slots);
    *map = grown;
    return KS_OK;
}

ks_status ksi_hash_map_put(ksi_hash_map *map, uint64_t hash, size_t index)
{
    if (2 * map->count >= map->capacity)
        KSI_TRY(grow(map));
    slot *found = find_slot(map, hash);
    map->count += found->number == 0;
    *found = (slot){hash, index + 1};
    return KS_OK;
}

void ksi_hash_map_clear(ksi_hash_map *map)
{
    free(map->slots);
    *map = (ksi_hash_map){0};
}
