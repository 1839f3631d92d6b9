/* Least squares by forward selection, for a few observations of many terms. It allocates nothing.
 */
#pragma once

#include "model/family.h"

/* Starts as {0} with its `term_count`. The response is kept as one more term, after those. */
typedef struct ksi_regression {
    size_t term_count, count;
    double means[KSI_MAX_PARAMETERS + 1];
    double moments[KSI_MAX_PARAMETERS + 1][KSI_MAX_PARAMETERS + 1]; /* summed about the means */
} ksi_regression;

/* `values` has the terms and then the response. */
void ksi_regression_observe(ksi_regression *regression, const double *values);

/* Gives each term's slope, or 0 if chance could explain it. It can be called only once. */
void ksi_regression_solve(ksi_regression *regression, double *slopes);
