#include "search/without_workspace.h"

#include "base/ranking.h"

/* The first favourite is due at once, and one more after each so many attempts. */
enum { ATTEMPTS_PER_FAVOURITE = 16 };

bool ksi_needs_workspace(const ksi_search *search, const ks_trial *trial)
{
    return ksi_config_workspace_bytes(search->device, search->problem, &trial->config) > 0;
}

static void list_favourites(const ksi_search *search, ksi_favourites *favourites)
{
    const ksi_family_ops *ops = search->problem->family->ops;
    double times_us[KSI_MAX_LEADERS] = {0};
    for (size_t i = 0; i < search->space->count; i++) {
        ks_config config = ksi_space_at(search->space, i);
        if (ksi_config_workspace_bytes(search->device, search->problem, &config) > 0)
            continue;
        double time_us =
            ops->estimate_us ? ops->estimate_us(search->device, search->problem, &config) : 0;
        KSI_RANK(favourites->indexes, times_us, favourites->count, KSI_MAX_LEADERS, i, time_us);
    }
    favourites->are_listed = true;
}

size_t ksi_propose_without_workspace(const ksi_search *search, ksi_favourites *favourites)
{
    if (search->best == KSI_ABSENT ||
        !ksi_needs_workspace(search, search->attempts[search->best].trial))
        return KSI_ABSENT;
    if (!favourites->are_listed)
        list_favourites(search, favourites);
    size_t due = 1 + search->attempt_count / ATTEMPTS_PER_FAVOURITE;
    for (size_t i = 0; i < due && i < favourites->count; i++)
        if (!ksi_attempt_at(search, favourites->indexes[i]))
            return favourites->indexes[i];
    return KSI_ABSENT;
}

const ksi_attempt *ksi_best_without_workspace(const ksi_search *search)
{
    const ksi_attempt *best = NULL;
    for (size_t i = 0; i < search->attempt_count; i++) {
        const ksi_attempt *attempt = &search->attempts[i];
        if (attempt->cost < (best ? best->cost : INFINITY) &&
            !ksi_needs_workspace(search, attempt->trial))
            best = attempt;
    }
    return best;
}
