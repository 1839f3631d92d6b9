/* What the selector expects of each configuration. The prior and the signals each predict a loss,
 * and a surrogate learns from the times how far to trust them, and what they all miss. A loss is
 * the logarithm of a time over the best so far, as ksi_squeeze() compresses it. */
#pragma once

#include "search/binary_model.h"
#include "search/prior.h"
#include "search/unit_model.h"

typedef struct ksi_belief {
    const ksi_search *search;
    ksi_features features;
    ksi_prior prior;
    ksi_surrogate surrogate;

    float *geometry;            /* handicaps by index in the space, or NaN; NULL if not used */
    ksi_binary_model *binaries; /* NULL if compile facts are not used */
    bool uses_counters;
    ksi_unit_model units;
    double best_bound;  /* what that model says of the best attempt */
    double bound_slope; /* how closely a loss is expected to follow the model */
} ksi_belief;

/* `belief` starts as {0}. Clear it also after a failure. */
ks_status ksi_belief_begin(ksi_belief *belief, const ksi_search *search,
                           const ks_selector_options *options, const ksi_recording *recordings);
void ksi_belief_clear(ksi_belief *belief);

/* Learns from the attempts so far, of which one must have worked. */
ks_status ksi_belief_update(ksi_belief *belief);

/* Fills in `point`, and gives the loss that the prior and the signals alone expect. */
double ksi_belief_describe(ksi_belief *belief, size_t index, ksi_point *point);

/* A loss against the best attempt. ksi_surrogate_refine() makes the deviation exact. */
void ksi_belief_predict(ksi_belief *belief, size_t index, ksi_prediction *prediction);
