/* A context, as the files of this folder share it. */
#pragma once

#include <kernelselect/context.h>

#include "runtime/background.h"
#include "runtime/choose.h"
#include "runtime/launch.h"
#include "runtime/loader.h"
#include "runtime/misses.h"
#include "runtime/repeats.h"
#include "runtime/routes.h"

struct ks_context {
    ksi_refs refs;
    ks_device *device;
    ksi_gpu *gpu;
    ks_results *results;
    ksi_loader *loader;
    ksi_routes *routes;
    ksi_repeats *repeats;
    ksi_misses *misses;
    ksi_background *background;

    /* If cuBLASLt is allowed: a twin in which it is not, for operands that cuBLASLt refuses. */
    ks_context *without_cublaslt;
    atomic_bool has_suggested_cublaslt; /* that warning is given once */

    ks_miss miss;
    ks_budget miss_budget;
    char *cache_dir, *read_only_cache_dir; /* these and the limit are for its collectors */
    int64_t cache_limit_bytes;

    pthread_mutex_t routing;     /* for writing to `routes`, and for changing `generation` */
    _Atomic uint64_t generation; /* of the results: a route chosen from an older one is not kept */
    pthread_mutex_t tuning;      /* two runs on one GPU would spoil each other's times */

    char padding[64]; /* keeps the counter off the cache lines that every launch reads */
    _Atomic int64_t substitute_launches;
};

/* Every call on a context starts with this. In a forked child it has no threads and no GPU. */
static inline ks_status ksi_context_check(const ks_context *context)
{
    return ksi_gpu_check_process(context->gpu);
}
