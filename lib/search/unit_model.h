/* Predicts for how long each unit of the GPU is busy. A kernel takes at least as long as its
 * busiest unit. Its time has a kink wherever that unit changes, but each unit's time counts work,
 * which changes smoothly and with few of the parameters, so it is learnt from fewer trials. */
#pragma once

#include "search/features.h"
#include "search/search.h"
#include "signals/units.h"

typedef struct ksi_unit_model {
    ksi_surrogate *of_unit[KSI_UNIT_COUNT]; /* NULL for a unit that no profile has found busy */
    size_t profile_count;                   /* that it has learnt from */
    double scale_us;                        /* the unit of time in which it has */
} ksi_unit_model;

enum { KSI_MOST_LEARNT_PROFILES = 64 };

/* Learns from the search's profiles, if any are new. `model` starts as {0}. */
ks_status ksi_unit_model_update(ksi_unit_model *model, const ksi_search *search,
                                const ksi_features *features);
void ksi_unit_model_clear(ksi_unit_model *model);

/* The logarithm of the busiest unit's time, in microseconds; 0 until there are profiles. */
double ksi_unit_model_bound(const ksi_unit_model *model, const ksi_point *point);
