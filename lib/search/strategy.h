/* What a strategy sees of the search for one problem. It only proposes: the loop measures, spends
 * the budget and adds the attempts. */
#pragma once

#include <math.h>

#include <kernelselect/tune.h>

#include "model/space.h"
#include "model/trial.h"
#include "results/results.h"

typedef struct ksi_attempt {
    size_t index; /* in the space */
    double cost;  /* the objective, turned so that lower is better; INFINITY if it failed */
    ks_trial *trial;
    uint64_t binary; /* as ksi_config_binary(), if compiles are dear */
    bool profiled;
} ksi_attempt;

typedef struct ksi_search {
    const ks_device *device;
    const ks_problem *problem;
    const ksi_method *method;
    ks_space *space; /* never empty; gone once the search has ended */
    uint64_t random;
    int64_t benchmarks_left, profiles_left, compiles_left; /* INT64_MAX: no limit */
    bool compiles_are_dear; /* they or the seconds are limited, and candidates may share them */

    ksi_attempt *attempts;
    size_t attempt_count, attempt_capacity;
    uint32_t *attempt_number; /* by index in the space: from 1, or 0 if it has not been tried */
    size_t best;              /* among the attempts; KSI_ABSENT until one has worked */

    const ksi_record_index *records;  /* the family's stored results, or NULL */
    const ksi_record *stored;         /* the one of them for this problem, or NULL */
    const struct ksi_search *earlier; /* the run's previous search, or NULL */
} ksi_search;

/* NULL if it has not been tried. */
static inline const ksi_attempt *ksi_attempt_at(const ksi_search *search, size_t index)
{
    uint32_t number = search->attempt_number[index];
    return number ? &search->attempts[number - 1] : NULL;
}

/* The rule by which costs follow from an objective's values. */
static inline double ksi_cost(double score, const ksi_method *method)
{
    return isnan(score) ? INFINITY : method->maximize ? -score : score;
}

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

    /* Optional. The attempt to profile before the next proposal, or KSI_ABSENT. */
    size_t (*choose_profile)(const ksi_search *, const void *state);
};

extern const ksi_strategy ksi_genetic_strategy, ksi_annealing_strategy, ksi_swarm_strategy,
    ksi_local_strategy, ksi_refresh_strategy;

struct ks_baseline {
    ksi_strategy strategy;
};

const ksi_strategy *ksi_selector_strategy(const ks_selector *selector);
ks_selector *ksi_selector_retain(const ks_selector *selector);

/* Uniform over what is untried, of which there must be something. */
size_t ksi_random_untried(const ksi_search *search, uint64_t *random);

/* The family's default, or KSI_ABSENT if the space lacks it. */
ks_status ksi_find_default(const ksi_search *search, size_t *index);
