/* The search for one problem: its space, what is left of its budget, and what has been tried. */
#pragma once

#include <math.h>

#include <kernelselect/tune.h>

#include "base/hash_map.h"
#include "model/space.h"
#include "model/trial.h"
#include "results/results.h"
#include "signals/collector.h"

typedef struct ksi_attempt {
    size_t index; /* in the space */
    double cost;  /* the objective, negated if it is maximized; INFINITY if it failed */
    ks_trial *trial;
    bool profiled;
} ksi_attempt;

typedef struct ksi_search {
    const ks_collector *collector;
    const ks_device *device;
    const ks_problem *problem;
    const ksi_method *method;
    ks_space *space; /* never empty; gone once the search has ended */
    uint64_t random;
    int64_t benchmarks_left, profiles_left, compiles_left; /* INT64_MAX: no limit */
    bool compiles_are_dear;       /* compiles or seconds are limited, and binaries are shared */
    const ksi_hash_map *binaries; /* if so, the run's binaries, by ksi_config_binary() */
    bool may_set_aside;           /* only benchmarks are limited, so extra compiles are free */
    bool is_limited_by_seconds;   /* and not by benchmarks */
    double seconds_due;           /* its share of them, whatever the searches before it took */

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

/* Whether it failed in a way that compiling and loading it would show. */
static inline bool ksi_cannot_launch(const ks_trial *trial)
{
    return trial->outcome == KS_OUTCOME_COMPILE_FAILED ||
           trial->outcome == KS_OUTCOME_LAUNCH_FAILED;
}

/* Uniform over what is untried, of which there must be something. */
size_t ksi_random_untried(const ksi_search *search, uint64_t *random);

/* The family's default, or KSI_ABSENT if the space lacks it. */
ks_status ksi_find_default(const ksi_search *search, size_t *index);

enum { KSI_MAX_FINALISTS = 16 };

/* Fills `ranked` with the positions of the best attempts that worked, best first, leaving out
 * those that are the same launch as a better one. */
size_t ksi_rank_attempts(const ksi_search *search, bool unprofiled, size_t *ranked, size_t most);

size_t ksi_finalist_count(const ksi_search *search);
