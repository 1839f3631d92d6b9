/* The problems that had no exact record, and how often each was launched. */
#pragma once

#include <pthread.h>

#include "results/results.h"

enum {
    KSI_MAX_MISSES = 1 << 16,

    /* Each thread counts launches in one of these stripes, so that threads share no cache line. The
     * number is prime because the addresses that identify threads are evenly spaced. */
    KSI_MISS_STRIPES = 31,
};

typedef struct ksi_misses {
    pthread_mutex_t lock; /* for all but `launches` */
    uint32_t count;
    bool overflowed;
    ks_problem problems[KSI_MAX_MISSES]; /* from 1 on */
    uint16_t by_hash[2 * KSI_MAX_MISSES];
    _Atomic uint64_t launches[KSI_MISS_STRIPES][KSI_MAX_MISSES];
} ksi_misses;

/* NULL if out of memory. */
ksi_misses *ksi_misses_create(void);
void ksi_misses_destroy(ksi_misses *misses);

/* The problem's number, which it gets now if it has none; 0 if there is no room for it. */
uint32_t ksi_misses_note(ksi_misses *misses, const ks_problem *problem);

static inline void ksi_misses_count_launch(ksi_misses *misses, uint32_t miss)
{
    if (miss != 0)
        atomic_fetch_add_explicit(&misses->launches[pthread_self() % KSI_MISS_STRIPES][miss], 1,
                                  memory_order_relaxed);
}

uint32_t ksi_misses_count(ksi_misses *misses);

/* A workload of those that were launched and that `records` still lacks, most frequent first. */
ks_status ksi_misses_export(ksi_misses *misses, const ks_family *family,
                            const ksi_record_index *records, const ks_device *device, char **text);
