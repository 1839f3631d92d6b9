/* The statistics of a study. Each gives the same figures for the same data. */
#pragma once

#include "base/status.h"

/* What cannot be told from the data is NaN. */
typedef struct ksi_estimate {
    double ratio;     /* the geometric mean */
    double low, high; /* its 95% interval */
    double agreement; /* the share of seeds whose own mean is on the same side of 1, or on it too */
    size_t cases;
} ksi_estimate;

/* `logs` has the logarithms of ratios, a row of seeds for each problem, and NaN where one is
 * unknown. The bootstrap draws both problems and seeds, since a result should hold for other
 * problems and other seeds. */
ks_status ksi_estimate_ratio(const double *logs, size_t problem_count, size_t seed_count,
                             bool with_interval, ksi_estimate *estimate);

typedef struct ksi_pair {
    double x, y;
} ksi_pair;

/* Spearman's, or NaN if either side is constant. It overwrites the pairs. */
double ksi_rank_correlation(ksi_pair *pairs, size_t count);
