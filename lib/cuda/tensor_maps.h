/* Tensor maps in the driver's encoding. Private to lib/cuda. */
#pragma once

#include "model/launch.h"

/* Those that were lately encoded for one GPU. Threads share it without a lock. */
typedef struct ksi_map_cache ksi_map_cache;

/* NULL if out of memory. Free it with free(). */
ksi_map_cache *ksi_map_cache_create(void);

/* Into the launch's argument. A context on that GPU must be current. */
ks_status ksi_encode_tensor_maps(ksi_map_cache *cache, ksi_launch *launch);
