/* A Gaussian process, small enough to be fitted again after every benchmark. Its covariance is
 *
 *     level + trends + main effects + interactions + noise,
 *
 * where the trends are linear in what the priors and the signals predict, and the next two both
 * fall with one weighted distance between the points' features. It allocates nothing. */
#pragma once

#include <stddef.h>

enum { KSI_MAX_POINTS = 128, KSI_MAX_FEATURES = 184, KSI_MAX_TRENDS = 10 };

typedef struct ksi_point {
    float feature[KSI_MAX_FEATURES]; /* a difference counts up to 1 */
    float trend[KSI_MAX_TRENDS];
} ksi_point;

/* A positive number that is fitted, by its logarithm, under a log-normal prior. */
typedef struct ksi_scale {
    double value, usual, freedom; /* the prior's median, and the deviation of its logarithm */
    double gradient, step;        /* the latest of each */
} ksi_scale;

enum { KSI_INTERACTIONS, KSI_MAIN_EFFECTS, KSI_NOISE, KSI_FIRST_WEIGHT };

typedef struct ksi_surrogate {
    size_t feature_count, trend_count, count;
    ksi_scale scales[KSI_FIRST_WEIGHT + KSI_MAX_FEATURES]; /* three variances, then the weights */
    double slope_variance[KSI_MAX_TRENDS];
    double level_variance;

    /* By feature, then by point, so that loops over the points are vectorized. */
    float feature[KSI_MAX_FEATURES][KSI_MAX_POINTS], trend[KSI_MAX_TRENDS][KSI_MAX_POINTS];
    double target[KSI_MAX_POINTS];

    float distance[KSI_MAX_POINTS][KSI_MAX_POINTS];
    double whitener[KSI_MAX_POINTS][KSI_MAX_POINTS]; /* the inverse of the Cholesky factor */
    double coefficient[KSI_MAX_POINTS];              /* the inverse covariance times the targets */
    double total_weight;
} ksi_surrogate;

/* `deviation` is how much the targets are expected to vary, apart from the trends. */
void ksi_surrogate_begin(ksi_surrogate *surrogate, double deviation);
void ksi_surrogate_add_feature(ksi_surrogate *surrogate, double usual_weight);
void ksi_surrogate_add_trend(ksi_surrogate *surrogate, double slope_deviation);

/* Set `count` to 0 to forget the points and keep the scales. */
void ksi_surrogate_observe(ksi_surrogate *surrogate, const ksi_point *point, double target);

/* Moves the scales that many steps toward their most probable values, and prepares to predict. */
void ksi_surrogate_fit(ksi_surrogate *surrogate, int steps);

typedef struct ksi_prediction {
    double mean;
    double deviation; /* an upper bound, until it is refined */
    float covariance[KSI_MAX_POINTS];
    double prior_variance;
} ksi_prediction;

void ksi_surrogate_predict(const ksi_surrogate *, const ksi_point *point, ksi_prediction *);

/* Makes the deviation exact, at a cost of the square of the points. */
void ksi_surrogate_refine(const ksi_surrogate *surrogate, ksi_prediction *prediction);
