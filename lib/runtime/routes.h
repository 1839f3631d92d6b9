/* The table behind every launch: from a problem to what runs it. Its size is fixed, and readers
 * take no lock and write nothing. Writers must take turns. */
#pragma once

#include "model/family.h"

enum { KSI_MAX_ROUTES = 1 << 16 };

typedef struct ksi_route {
    ks_problem problem;
    size_t workspace_bytes, most_workspace_bytes; /* it holds for the offers between these */
    const struct ksi_variant *variant;            /* NULL while nothing is loaded for it */
    uint32_t miss;                                /* where its launches are counted, or 0 */
    bool is_substitute;                           /* `variant` stands in for the chosen one */
    bool wants_retry; /* and a launch is to ask for that, once the loader does not pause */
    bool is_prepared; /* others make room first */
} ksi_route;

typedef struct ksi_routes ksi_routes;

/* NULL if out of memory. Free it with free(). */
ksi_routes *ksi_routes_create(void);

bool ksi_routes_find(const ksi_routes *routes, const ks_problem *problem, size_t workspace_bytes,
                     ksi_route *route);

/* In place of those of its problem whose offers overlap its own, and perhaps of some other. One
 * that also serves larger offers goes on serving those. */
void ksi_routes_put(ksi_routes *routes, const ksi_route *route);

/* For an index below KSI_MAX_ROUTES. False if that place is empty. */
bool ksi_routes_at(const ksi_routes *routes, size_t index, ksi_route *route);
void ksi_routes_drop(ksi_routes *routes, size_t index);
