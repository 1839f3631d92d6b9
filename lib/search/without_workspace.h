/* A launch that offers no workspace cannot run a winner that needs one. So whenever such a
 * configuration leads, the best of those that need none is also looked for, raced and stored. */
#pragma once

#include "search/search.h"

/* The cost model's favourites among the configurations that need no workspace. Starts as {0}. */
typedef struct ksi_favourites {
    bool are_listed;
    size_t count, indexes[KSI_MAX_LEADERS];
} ksi_favourites;

bool ksi_needs_workspace(const ksi_search *search, const ks_trial *trial);

/* The index of one that is due to be tried now, or KSI_ABSENT. */
size_t ksi_propose_without_workspace(const ksi_search *search, ksi_favourites *favourites);

/* The best attempt that needs no workspace, or NULL. */
const ksi_attempt *ksi_best_without_workspace(const ksi_search *search);
