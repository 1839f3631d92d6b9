#include "model/shortlist.h"

#include "base/ranking.h"

/* Multiples of the best time so far. Settings past them almost never end up first, and passing them
 * over makes a choice much quicker. */
static const double worth_correcting = 1.2, worth_varying = 1.1;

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

/* Settings that need a workspace compete with all, and the others only among themselves. */
static bool is_far_behind(const ksi_shortlist *list, const ksi_ranking *ranking, double time_us,
                          double factor)
{
    const ksi_ranking *open_to_all = &list->without_workspace;
    return (ranking->count > 0 && time_us > factor * ranking->times_us[0]) ||
           (open_to_all->count > 0 && time_us > factor * open_to_all->times_us[0]);
}

void ksi_shortlist_consider(ksi_shortlist *list, const void *settings)
{
    if (!is_legal(list, settings))
        return;
    ksi_ranking *ranking =
        needs_workspace(list, settings) ? &list->with_workspace : &list->without_workspace;
    const ksi_cost_model *model = list->kernel->model;
    double time_us = model->estimate_us(list->device, list->shape, settings);
    if (is_far_behind(list, ranking, time_us, worth_correcting))
        return;
    time_us = ksi_correct_estimate(model, list->device, list->shape, settings, time_us);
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
            if (!is_far_behind(list, &so_far[i], so_far[i].times_us[j], worth_varying))
                vary(list, &so_far[i].best[j]);
}

void ksi_shortlist_finish(ksi_shortlist *list)
{
    for (size_t i = 0; i < list->with_workspace.count; i++)
        list->take(list->user, &list->with_workspace.best[i]);
    for (size_t i = 0; i < list->without_workspace.count; i++)
        list->take(list->user, &list->without_workspace.best[i]);
}
