/* FNV-1a. Hashes are stored in files, so this never changes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KSI_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t ksi_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* With its terminator, so that "ab", "c" differs from "a", "bc". */
static inline uint64_t ksi_hash_string(uint64_t hash, const char *string)
{
    return ksi_hash(hash, string, strlen(string) + 1);
}

/* NULL counts as "". */
static inline uint64_t ksi_hash_optional(uint64_t hash, const char *string)
{
    return ksi_hash_string(hash, string ? string : "");
}

/* SplitMix64's finalizer: every bit of the result depends on every bit of `x`. */
static inline uint64_t ksi_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* Eight bytes at a time, for tables in memory. Not for files: this one may change. */
static inline uint64_t ksi_quick_hash(const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = 0, word;
#pragma GCC unroll 8
    for (; size >= sizeof word; next += sizeof word, size -= sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) + word;
    }
    return ksi_mix(ksi_hash(hash, next, size));
}
