/* A plain value that threads share under a sequence lock, kept as atomic words. Readers write
 * nothing, and nobody waits: whoever meets a writer gives up. The version is odd meanwhile. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* `type` must be a whole number of words. It starts as zeros. */
#define KSI_SEQLOCKED(type)                                                                        \
    struct {                                                                                       \
        _Atomic uint64_t version, words[sizeof(type) / sizeof(uint64_t)];                          \
    }

/* If false, `value` holds rubbish. */
#define KSI_SEQLOCK_READ(from, value)                                                              \
    ksi_seqlock_read(&(from)->version, (from)->words, value, sizeof(from)->words)

/* Whether the value starts with the bytes of `*key`. If so, `*rest` has those that follow. */
#define KSI_SEQLOCK_RECALL(from, key, rest)                                                        \
    ksi_seqlock_recall(&(from)->version, (from)->words, key, sizeof *(key), rest, sizeof *(rest))

/* Does nothing if another thread is writing. */
#define KSI_SEQLOCK_WRITE(to, value)                                                               \
    ksi_seqlock_write(&(to)->version, (to)->words, value, sizeof(to)->words)

static inline bool ksi_seqlock_read(const _Atomic uint64_t *version, const _Atomic uint64_t *words,
                                    void *value, size_t size)
{
    uint64_t before = atomic_load_explicit(version, memory_order_acquire);
#pragma GCC unroll 32
    for (size_t i = 0; i < size / sizeof *words; i++) {
        uint64_t word = atomic_load_explicit(&words[i], memory_order_acquire);
        memcpy((char *)value + i * sizeof word, &word, sizeof word);
    }
    return before % 2 == 0 && before == atomic_load_explicit(version, memory_order_relaxed);
}

static inline bool ksi_seqlock_recall(const _Atomic uint64_t *version,
                                      const _Atomic uint64_t *words, const void *key,
                                      size_t key_size, void *rest, size_t rest_size)
{
    uint64_t before = atomic_load_explicit(version, memory_order_acquire), differences = 0, word;
#pragma GCC unroll 32
    for (size_t offset = 0; offset < key_size; offset += sizeof word) {
        memcpy(&word, (const char *)key + offset, sizeof word);
        differences |= word ^ atomic_load_explicit(words++, memory_order_acquire);
    }
    return !differences && ksi_seqlock_read(version, words, rest, rest_size) &&
           before == atomic_load_explicit(version, memory_order_relaxed);
}

static inline void ksi_seqlock_write(_Atomic uint64_t *version, _Atomic uint64_t *words,
                                     const void *value, size_t size)
{
    uint64_t before = atomic_load_explicit(version, memory_order_relaxed);
    if (before % 2 != 0 || !atomic_compare_exchange_strong(version, &before, before + 1))
        return;
#pragma GCC unroll 32
    for (size_t i = 0; i < size / sizeof *words; i++) {
        uint64_t word;
        memcpy(&word, (const char *)value + i * sizeof word, sizeof word);
        atomic_store_explicit(&words[i], word, memory_order_release);
    }
    atomic_store_explicit(version, before + 2, memory_order_release);
}
