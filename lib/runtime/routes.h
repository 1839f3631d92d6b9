/* The table that every launch looks up. Each entry, a route, maps a problem and a range of
 * workspace sizes to a loaded kernel. Its size is fixed, and readers take no lock and write
 * nothing. Writers must take turns. */
#pragma once

#include "model/family.h"

enum { KSI_MAX_ROUTES = 1 << 16 };

typedef struct ksi_route {
    ks_problem problem;

    /* The smallest and the largest workspace for which this choice holds. */
    size_t workspace_bytes, most_workspace_bytes;

    const struct ksi_variant *variant; /* NULL while nothing is loaded for it */
    uint32_t miss;                     /* where its launches are counted, or 0 */
    bool is_substitute;                /* `variant` stands in for the chosen kernel */
    bool wants_retry; /* loading the chosen one failed, and a launch is to try again */
    bool is_prepared; /* it is evicted last */
} ksi_route;

typedef struct ksi_routes ksi_routes;

/* NULL if out of memory. Free it with free(). */
ksi_routes *ksi_routes_create(void);

bool ksi_routes_find(const ksi_routes *routes, const ks_problem *problem, size_t workspace_bytes,
                     ksi_route *route);

/* Replaces the problem's routes whose ranges of workspace overlap the new one's. One that extends
 * above it keeps that upper part. If the table is full there, another route is evicted. */
void ksi_routes_put(ksi_routes *routes, const ksi_route *route);

/* For an index below KSI_MAX_ROUTES. False if that place is empty. */
bool ksi_routes_at(const ksi_routes *routes, size_t index, ksi_route *route);
void ksi_routes_drop(ksi_routes *routes, size_t index);
