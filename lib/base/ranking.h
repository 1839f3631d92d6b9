/* The best few of a stream of candidates. */
#pragma once

#include <string.h>

/* Keeps `items` and `keys` ordered by ascending key, with at most `most` in each. */
static inline void ksi_rank(void *items, double *keys, size_t *count, size_t most, const void *item,
                            size_t size, double key)
{
    if (*count == most && !(key < keys[most - 1]))
        return;
    size_t last = *count < most ? (*count)++ : most - 1, place = last;
    for (; place > 0 && key < keys[place - 1]; place--)
        keys[place] = keys[place - 1];
    keys[place] = key;
    char *slot = (char *)items + place * size;
    memmove(slot + size, slot, (last - place) * size);
    memcpy(slot, item, size);
}
#define KSI_RANK(items, keys, count, most, item, key)                                              \
    ksi_rank(items, keys, &(count), most, &(item), sizeof *(items), key)
