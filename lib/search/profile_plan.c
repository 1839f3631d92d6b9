#include "search/profile_plan.h"

#include "base/numbers.h"
#include "search/unit_model.h"

/* The first attempts are far from any leader, so scarce profiles are kept until after them. */
enum { FIRST_ATTEMPTS = 3 };

/* What profiles cost on an H200, however many kernels share a cycle. The clock is not asked, so
 * that a seed fixes the search. */
static const double starting_seconds = 0.6, cycle_seconds = 0.045;

/* Counters help about as much as 10% more benchmarks would, so profiles may take 5% of the time. */
static const double worthwhile_share = 0.05;

static const size_t cycles_after_attempts[] = {4, 8, 12, 18, 27, 40, KSI_MOST_LEARNT_PROFILES};

static bool is_cycle_due(const ksi_search *search)
{
    size_t cycles = KSI_COUNT(cycles_after_attempts);
    if (starting_seconds + (double)cycles * cycle_seconds > worthwhile_share * search->seconds_due)
        return false;
    for (size_t i = 0; i < cycles; i++)
        if (cycles_after_attempts[i] == search->attempt_count)
            return true;
    return false;
}

static int64_t count_due(const ksi_search *search)
{
    if (search->is_limited_by_seconds)
        return is_cycle_due(search) ? search->profiles_left : 0;
    if (search->profiles_left > search->benchmarks_left)
        return search->profiles_left - search->benchmarks_left;

    /* The last one is kept for the winner. */
    return search->profiles_left > 1 && search->attempt_count >= FIRST_ATTEMPTS;
}

size_t ksi_plan_profiles(const ksi_search *search, size_t *attempts, size_t most)
{
    size_t due = (size_t)ksi_min(count_due(search), (int64_t)most);
    return due > 0 ? ksi_rank_attempts(search, true, attempts, due) : 0;
}
