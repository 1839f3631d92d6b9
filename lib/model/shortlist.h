/* How a kernel makes its suggestions. Illegal settings are passed over. */
#pragma once

#include "model/kernel.h"

enum { KSI_SHORTLIST = 4 };

/* The settings that the cost model expects to be fastest, in order. */
typedef struct ksi_ranking {
    size_t count;
    ksi_settings best[KSI_SHORTLIST];
    double times_us[KSI_SHORTLIST];
} ksi_ranking;

struct ksi_shortlist {
    const ksi_kernel_spec *kernel;
    const ks_device_info *device;
    const void *shape;
    void (*take)(void *user, const void *settings);
    void *user;

    /* Ranked apart, so that a caller who offers no workspace gets good suggestions too. */
    ksi_ranking without_workspace, with_workspace;
};

/* Suggests these settings, whatever the model thinks of them. */
void ksi_shortlist_add(ksi_shortlist *list, const void *settings);

/* Suggests them if they end among the few that the model likes best. */
void ksi_shortlist_consider(ksi_shortlist *list, const void *settings);

/* Calls `vary` with each of the best so far, for it to consider others like them. */
void ksi_shortlist_refine(ksi_shortlist *list, void (*vary)(ksi_shortlist *, const void *settings));

/* For the family: hands the best that were considered to `take`. */
void ksi_shortlist_finish(ksi_shortlist *list);
