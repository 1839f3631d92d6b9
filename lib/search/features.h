/* Configurations as points for a surrogate. Only values count here, never names. */
#pragma once

#include "model/space.h"
#include "search/surrogate.h"

typedef struct ksi_feature {
    size_t parameter;
    float *of_value;  /* by the value's index */
    double weight;    /* how much it is expected to matter */
    double slope;     /* how a loss is expected to change along it */
    double doublings; /* if it is a size: from its least value to its greatest; or else 0 */
} ksi_feature;

enum { KSI_FEATURES_PER_PARAMETER = 3 };

typedef struct ksi_features {
    ksi_feature list[KSI_FEATURES_PER_PARAMETER * KSI_MAX_PARAMETERS];
    size_t count;
    double least_product, greatest_product; /* of the sizes in the space, as logarithms */
} ksi_features;

/* `features` starts as {0}. Clear it also after a failure. */
ks_status ksi_features_fill(const ks_space *space, ksi_features *features);
void ksi_features_clear(ksi_features *features);

void ksi_features_describe(const ksi_features *features, const ks_config *config, ksi_point *point);

/* The loss that is expected of any GPU kernel: by each value alone, and by its sizes' product. */
double ksi_loss_by_values(const ksi_features *features, const ksi_point *point);
double ksi_loss_by_product(const ksi_features *features, const ksi_point *point);

/* From 0 for the same point to 1 for opposite corners of the space. */
double ksi_features_distance(const ksi_features *features, const ksi_point *a, const ksi_point *b);

/* Begins a surrogate over these features. */
void ksi_features_begin_surrogate(const ksi_features *features, double deviation,
                                  ksi_surrogate *surrogate);
