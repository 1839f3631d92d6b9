/* Predicts a configuration's binary handicap before it is compiled, from the candidates that were,
 * whether they were then timed or set aside. */
#pragma once

#include "search/features.h"
#include "search/search.h"

enum { KSI_MOST_LEARNT_BINARIES = 64 };

typedef struct ksi_binary_model {
    const ksi_search *search;
    const ksi_features *features;
    float *handicaps; /* by index in the space; NaN until it has been compiled */
    size_t latest[KSI_MOST_LEARNT_BINARIES], count; /* a ring of the indexes compiled */
    double least;                                   /* of their handicaps */
    ksi_surrogate surrogate;
} ksi_binary_model;

/* Destroy it also after a failure. */
ks_status ksi_binary_model_create(const ksi_search *search, const ksi_features *features,
                                  ksi_binary_model **model);
void ksi_binary_model_destroy(ksi_binary_model *model);

/* Takes in a candidate's compile facts, or its failure. */
void ksi_binary_model_note(ksi_binary_model *model, size_t index, const ks_trial *compiled);

/* Learns from all that has been noted, and from the search's attempts. */
void ksi_binary_model_update(ksi_binary_model *model);

/* The handicap if it is known, and otherwise the least that is plausible: a candidate that turns
 * out worse costs only a compile, but one that is never compiled may have been the best. */
double ksi_binary_model_handicap(const ksi_binary_model *model, size_t index,
                                 const ksi_point *point);
