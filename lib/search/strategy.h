/* A strategy only proposes configurations. The loop measures them, spends the budget and adds the
 * attempts to the search. */
#pragma once

#include "search/search.h"

typedef struct ksi_strategy ksi_strategy;

/* The first member of both ks_selector and ks_baseline. */
struct ksi_strategy {
    const char *name;
    bool exhaustive; /* has no default limit on benchmarks, and nothing is pruned for it */
    bool blind;      /* outcomes change nothing, so what it foresees is what it will propose */

    /* `state` is zeroed memory of this size, for one search. */
    size_t state_size;

    /* Optional, as is `end`, which is called even if this failed. */
    ks_status (*begin)(const ksi_strategy *, ksi_search *, void *state);
    void (*end)(void *state);

    /* Called only while something is untried. Gives one such index, or KSI_ABSENT to stop. */
    ks_status (*propose)(ksi_search *, void *state, size_t *index, ksi_text *reason);

    /* Optional. Guesses its next proposals, likeliest first, to be compiled on idle cores. How
     * often it is called depends on the machine, so it must change nothing about the search. */
    size_t (*foresee)(const ksi_search *, void *state, size_t *indexes, size_t most);

    /* Optional. Sees its proposal once that is compiled, or has failed to be. If it sets that
     * aside, no benchmark is spent, and it is asked for another. */
    bool (*sets_aside)(const ksi_search *, void *state, size_t index, const ks_trial *compiled);

    /* Optional. The attempts to profile before the next proposal, in one cycle. */
    size_t (*choose_profiles)(const ksi_search *, const void *state, size_t *attempts, size_t most);
};

extern const ksi_strategy ksi_genetic_strategy, ksi_annealing_strategy, ksi_swarm_strategy,
    ksi_local_strategy, ksi_refresh_strategy;

struct ks_baseline {
    ksi_strategy strategy;
};

const ksi_strategy *ksi_selector_strategy(const ks_selector *selector);
ks_selector *ksi_selector_retain(const ks_selector *selector);
