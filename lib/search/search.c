#include "search/search.h"

#include "base/numbers.h"
#include "model/config.h"
#include "model/vendor.h"

enum { ATTEMPTS_PER_FINALIST = 32 };

size_t ksi_random_untried(const ksi_search *search, uint64_t *random)
{
    size_t index;
    do
        index = ksi_random(random) % search->space->count;
    while (ksi_attempt_at(search, index));
    return index;
}

ks_status ksi_find_default(const ksi_search *search, size_t *index)
{
    ks_config config;
    KSI_TRY(ksi_config_default(search->device, search->problem, &config));
    *index = ksi_space_find(search->space, &config);
    return KS_OK;
}

/* Only the best of cuBLASLt's is ranked, so that a record has kernels for hosts without it too. */
static bool is_redundant(const ks_trial *a, const ks_trial *b)
{
    return (a->launch_hash && a->launch_hash == b->launch_hash) ||
           (ksi_config_is_vendors(&a->config) && ksi_config_is_vendors(&b->config));
}

size_t ksi_rank_attempts(const ksi_search *search, bool unprofiled, size_t *ranked, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < search->attempt_count; i++) {
        const ksi_attempt *attempt = &search->attempts[i];
        size_t place = count;
        while (place > 0 && attempt->cost < search->attempts[ranked[place - 1]].cost)
            place--;
        bool wanted = place < most && isfinite(attempt->cost) && !(unprofiled && attempt->profiled);
        for (size_t j = 0; wanted && j < place; j++)
            wanted = !is_redundant(attempt->trial, search->attempts[ranked[j]].trial);
        if (!wanted)
            continue;
        count += count < most;
        memmove(ranked + place + 1, ranked + place, (count - 1 - place) * sizeof *ranked);
        ranked[place] = i;
    }
    return count;
}

/* The longer the search, the more of its best times are lucky, so the more are raced. */
size_t ksi_finalist_count(const ksi_search *search)
{
    int64_t due = (int64_t)search->attempt_count / ATTEMPTS_PER_FINALIST;
    return (size_t)ksi_max(KSI_MAX_LEADERS, ksi_min(due, KSI_MAX_FINALISTS));
}
