/* The two origins of a binary: NVRTC and the disk cache. Private to lib/cuda. */
#pragma once

#include "cuda/compiler.h"

/* A copy of `model` in one block with its image and names, to be freed with free(). */
ks_status ksi_binary_copy(const ksi_binary *model, ksi_binary **binary);

/* Gives up with KS_ERROR_CANCELLED when NVRTC next looks, once *abandoned is set. */
ks_status ksi_nvrtc_compile(const ksi_build *build, int32_t capability,
                            const atomic_bool *abandoned, ksi_binary **binary);

/* Either directory may be NULL. */
typedef struct ksi_disk_cache {
    char *directory, *read_only_directory;
    int64_t limit_bytes;
} ksi_disk_cache;

/* Fills in the defaults. Touches no file. */
ks_status ksi_disk_cache_init(ksi_disk_cache *cache, const ksi_compiler_options *options);
void ksi_disk_cache_free(ksi_disk_cache *cache);

/* A cache only saves time, so its troubles are warnings. NULL on a miss. */
ksi_binary *ksi_disk_cache_find(const ksi_disk_cache *cache, uint64_t key, int32_t capability);
void ksi_disk_cache_add(const ksi_disk_cache *cache, uint64_t key, const ksi_binary *binary);
