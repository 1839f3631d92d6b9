#include "model/shortlist.h"

#include "base/ranking.h"

static bool is_legal(const ksi_shortlist *list, const void *settings)
{
    return !list->kernel->why_illegal(list->device, list->shape, settings);
}

static bool needs_workspace(const ksi_shortlist *list, const void *settings)
{
    return list->kernel->workspace_bytes &&
           list->kernel->workspace_bytes(list->device, list->shape, settings) > 0;
}

void ksi_shortlist_add(ksi_shortlist *list, const void *settings)
{
    if (is_legal(list, settings))
        list->take(list->user, settings);
}

void ksi_shortlist_consider(ksi_shortlist *list, const void *settings)
{
    if (!is_legal(list, settings))
        return;
    ksi_ranking *ranking =
        needs_workspace(list, settings) ? &list->with_workspace : &list->without_workspace;
    double time_us =
        ksi_corrected_estimate_us(list->kernel->model, list->device, list->shape, settings);
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->times_us[i] == time_us) /* most likely the same settings again */
            return;
    ksi_settings copy;
    memcpy(&copy, settings, list->kernel->settings_size);
    KSI_RANK(ranking->best, ranking->times_us, ranking->count, KSI_SHORTLIST, copy, time_us);
}

void ksi_shortlist_refine(ksi_shortlist *list, void (*vary)(ksi_shortlist *, const void *settings))
{
    const ksi_ranking so_far[] = {list->without_workspace, list->with_workspace};
    for (size_t i = 0; i < KSI_COUNT(so_far); i++)
        for (size_t j = 0; j < so_far[i].count; j++)
            vary(list, &so_far[i].best[j]);
}

void ksi_shortlist_finish(ksi_shortlist *list)
{
    for (size_t i = 0; i < list->with_workspace.count; i++)
        list->take(list->user, &list->with_workspace.best[i]);
    for (size_t i = 0; i < list->without_workspace.count; i++)
        list->take(list->user, &list->without_workspace.best[i]);
}
