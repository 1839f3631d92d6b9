/* A set-associative cache whose slots are sequence locks. A reader that meets a slot while it is
 * being written gives up on it, which sends that one launch down the cold path. */
#include "runtime/routes.h"

#include <stdlib.h>

#include "base/seqlock.h"
#include "model/problem.h"

enum { WAYS = 16, SETS = KSI_MAX_ROUTES / WAYS };

typedef KSI_SEQLOCKED(ksi_route) slot;

struct ksi_routes {
    _Atomic uint32_t tags[KSI_MAX_ROUTES]; /* part of the problem's hash; 0 if the slot is empty */
    slot slots[KSI_MAX_ROUTES];
    size_t evictions;
};

ksi_routes *ksi_routes_create(void)
{
    return calloc(1, sizeof(ksi_routes)); /* its pages are not touched until they are used */
}

static size_t set_of(uint64_t hash)
{
    return hash % SETS * WAYS;
}

static uint32_t tag_of(uint64_t hash)
{
    return (uint32_t)(hash >> 32) | 1;
}

static bool holds(const ksi_routes *routes, size_t index, uint32_t tag, const ks_problem *problem,
                  ksi_route *route)
{
    return atomic_load_explicit(&routes->tags[index], memory_order_acquire) == tag &&
           KSI_SEQLOCK_READ(&routes->slots[index], route) &&
           ksi_problem_equal(&route->problem, problem);
}

bool ksi_routes_find(const ksi_routes *routes, const ks_problem *problem, size_t workspace_bytes,
                     ksi_route *route)
{
    uint64_t hash = ksi_problem_hash(problem);
    for (size_t i = set_of(hash); i < set_of(hash) + WAYS; i++)
        if (holds(routes, i, tag_of(hash), problem, route) &&
            route->workspace_bytes <= workspace_bytes &&
            workspace_bytes <= route->most_workspace_bytes)
            return true;
    return false;
}

bool ksi_routes_at(const ksi_routes *routes, size_t index, ksi_route *route)
{
    return routes->tags[index] != 0 && KSI_SEQLOCK_READ(&routes->slots[index], route);
}

void ksi_routes_drop(ksi_routes *routes, size_t index)
{
    routes->tags[index] = 0;
}

/* Eviction is round-robin: readers write nothing, so the least recently used is not known. */
static size_t make_room(ksi_routes *routes, size_t set)
{
    for (size_t i = set; i < set + WAYS; i++)
        if (routes->tags[i] == 0)
            return i;
    size_t turn = routes->evictions++;
    for (size_t tried = 0; tried < WAYS; tried++) {
        ksi_route victim;
        size_t index = set + (turn + tried) % WAYS;
        if (ksi_routes_at(routes, index, &victim) && !victim.is_prepared)
            return index;
    }
    return set + turn % WAYS;
}

void ksi_routes_put(ksi_routes *routes, const ksi_route *route)
{
    uint64_t hash = ksi_problem_hash(&route->problem);
    ksi_route fresh = *route, old;
    size_t set = set_of(hash), place = SIZE_MAX;
    for (size_t i = set; i < set + WAYS; i++) {
        if (!holds(routes, i, tag_of(hash), &route->problem, &old) ||
            old.workspace_bytes > route->most_workspace_bytes ||
            old.most_workspace_bytes < route->workspace_bytes)
            continue;
        fresh.is_prepared |= old.is_prepared;
        if (old.most_workspace_bytes > route->most_workspace_bytes) {
            old.workspace_bytes = route->most_workspace_bytes + 1;
            KSI_SEQLOCK_WRITE(&routes->slots[i], &old);
        } else if (place == SIZE_MAX) {
            place = i;
        } else {
            ksi_routes_drop(routes, i);
        }
    }
    if (place == SIZE_MAX)
        place = make_room(routes, set);
    KSI_SEQLOCK_WRITE(&routes->slots[place], &fresh);
    routes->tags[place] = tag_of(hash);
}
