#include "search/regression.h"

#include <math.h>

enum { LEAST_FREEDOM = 3 }; /* observations beyond those that the fitted slopes use up */

static const double no_variance = 1e-9;

/* Welford's update. */
void ksi_regression_observe(ksi_regression *regression, const double *values)
{
    double count = (double)++regression->count, *means = regression->means;
    for (size_t i = 0; i <= regression->term_count; i++)
        for (size_t j = 0; j <= regression->term_count; j++)
            regression->moments[i][j] +=
                (count - 1) / count * (values[i] - means[i]) * (values[j] - means[j]);
    for (size_t i = 0; i <= regression->term_count; i++)
        means[i] += (values[i] - means[i]) / count;
}

/* The sweep operator takes a term into the fit. Its row then has its slope in the last column, and
 * on the diagonal minus its entry of the inverse. The other rows have what is left unexplained. */
static void sweep(ksi_regression *regression, size_t term)
{
    double(*moments)[KSI_MAX_PARAMETERS + 1] = regression->moments;
    double pivot = moments[term][term];
    for (size_t i = 0; i <= regression->term_count; i++)
        for (size_t j = 0; j <= regression->term_count; j++)
            if (i != term && j != term)
                moments[i][j] -= moments[i][term] * moments[term][j] / pivot;
    for (size_t i = 0; i <= regression->term_count; i++)
        moments[i][term] = moments[term][i] = moments[i][term] / pivot;
    moments[term][term] = -1 / pivot;
}

/* Among those not yet in the fit; the number of terms if none explains anything. */
static size_t most_telling(const ksi_regression *regression)
{
    size_t response = regression->term_count, best = response;
    double most = no_variance;
    for (size_t i = 0; i < response; i++) {
        const double *row = regression->moments[i];
        if (row[i] > no_variance && row[response] * row[response] / row[i] > most) {
            most = row[response] * row[response] / row[i];
            best = i;
        }
    }
    return best;
}

/* About the quantile of Student's t that chance exceeds, either way, once in a hundred times. */
static double critical_t(double freedom)
{
    return 2.6 + 5 / freedom + 14 / (freedom * freedom);
}

void ksi_regression_solve(ksi_regression *regression, double *slopes)
{
    size_t response = regression->term_count;
    double freedom = (double)regression->count - 1;
    for (size_t term; freedom > LEAST_FREEDOM && (term = most_telling(regression)) < response;) {
        sweep(regression, term);
        freedom--;
    }
    double noise = fmax(regression->moments[response][response], 0) / freedom;
    for (size_t i = 0; i < response; i++) {
        const double *row = regression->moments[i];
        bool is_clear = row[i] < -no_variance &&
                        fabs(row[response]) > critical_t(freedom) * sqrt(-row[i] * noise);
        slopes[i] = is_clear ? row[response] : 0;
    }
}
