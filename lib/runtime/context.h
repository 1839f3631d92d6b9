/* A context, as the files of this folder share it. */
#pragma once

#include <kernelselect/context.h>

#include "runtime/choose.h"
#include "runtime/launch.h"
#include "runtime/loader.h"
#include "runtime/misses.h"
#include "runtime/routes.h"

typedef struct ksi_background ksi_background;

struct ks_context {
    ksi_refs refs;
    ks_device *device;
    ksi_gpu *gpu;
    ks_results *results;
    ksi_loader *loader;
    ksi_routes *routes;
    ksi_misses *misses;
    ksi_background *background;

    ks_miss miss;
    ks_budget miss_budget;
    char *cache_dir, *read_only_cache_dir; /* this and the next: for its collectors */
    int64_t cache_limit_bytes;

    pthread_mutex_t routing;  /* for writing to `routes`, and for changing `edition` */
    _Atomic uint64_t edition; /* of the results: a route chosen from an older one is not kept */
    pthread_mutex_t tuning;   /* two runs on one GPU would spoil each other's times */

    char apart[64]; /* from the cache lines that every launch reads */
    _Atomic int64_t substitute_launches;
};

/* The cold path of a launch: does what the context's `miss` says. */
ks_status ksi_route_miss(ks_context *context, const ksi_request *request, ks_stream stream,
                         ksi_route *route);

/* Chooses, and remembers the choice, but loads nothing. */
ks_status ksi_route_choose(ks_context *context, const ksi_request *request, ksi_route *route);

/* Compiles in parallel, loads, and routes each request to its kernel. One that fails keeps the
 * route that it had, and gives its status at the end. */
ks_status ksi_route_all(ks_context *context, const ksi_request *requests, size_t count,
                        bool is_prepared);

/* After the results have changed: chooses anew for every route. */
ks_status ksi_route_again(ks_context *context);

/* Tunes into the context's results. The caller holds `tuning`. */
ks_status ksi_context_search(ks_context *context, ks_tune_options options, ks_run **run);

/* Does nothing if the results have no file. */
ks_status ksi_context_save(ks_context *context);

/* One thread, started on first need, that calls ksi_route_all() for requests that cannot wait. */
ksi_background *ksi_background_create(ks_context *context);
ks_status ksi_background_add(ksi_background *background, const ksi_request *request);
ks_status ksi_background_wait(ksi_background *background);
void ksi_background_destroy(ksi_background *background);
