/* What is believed before a search has measured anything. Each of a few experts predicts the
 * logarithm of every configuration's cost: the family's cost model, the nearest recordings or
 * earlier searches of the run, and the stored leaders of nearby problems. */
#pragma once

#include "search/experience.h"
#include "search/features.h"

typedef struct ksi_prior_sources {
    bool model, experience, counters;
    const ksi_recording *recordings;
} ksi_prior_sources;

/* With a cost model, an expert says only by how much that is wrong. */
typedef struct ksi_expert {
    float *value;          /* by index in the space; NaN until it is known */
    ksi_surrogate *filler; /* predicts what it did not measure */
    double trust;          /* its share in the prior's mean */
    double best;           /* its lowest prediction */
} ksi_expert;

enum {
    KSI_MOST_EXPERTS = KSI_MOST_EXPERIENCES + 3, /* with the model, the counters and the leaders */
    KSI_MOST_FAVORITES = 2,
    KSI_SHORTLIST = 2048,
};

typedef struct ksi_prior {
    const ksi_search *search;
    const ksi_features *features;
    bool has_model; /* it is then the first expert */
    ksi_expert experts[KSI_MOST_EXPERTS];
    size_t expert_count;
    double deviation; /* by how much their mean is expected to be wrong */

    /* Indexes in the space: what won on the nearest problems, and what the experts expect most of.
     */
    size_t favorites[KSI_MOST_FAVORITES], favorite_count;
    size_t shortlist[KSI_SHORTLIST], shortlist_count;
} ksi_prior;

/* `prior` starts as {0}. Clear it also after a failure. */
ks_status ksi_prior_fill(const ksi_search *search, const ksi_features *features,
                         const ksi_prior_sources *sources, ksi_prior *prior);
void ksi_prior_clear(ksi_prior *prior);

/* Sets a trend for each expert, in a point that has its features, and gives their trusted sum. */
double ksi_prior_expect(ksi_prior *prior, size_t index, const ks_config *config, ksi_point *point);

/* The scale on which the selector works, from the logarithm of a cost over the best. It squeezes
 * slow candidates together, as how slow they are says little about where the fast ones lie. */
double ksi_squeeze(double log_ratio);
