#include "search/surrogate.h"

#include <math.h>
#include <string.h>

/* Inner loops run over whole blocks of points, which compilers vectorize even at -O2. */
enum { BLOCK = 8 };

static const double usual_noise = 0.015, smallest_noise = 2e-5; /* a deviation, and a variance */
static const double main_effect_share = 0.25;

/* The covariance of the main effects is a constant minus a distance. That is positive definite only
 * if the constant term, the level, has a very large variance. */
static const double level_variance = 1e5;

static const double variance_freedom = 1.5, noise_freedom = 1.5, weight_freedom = 0.9;
static const double first_step = 0.3, longest_step = 0.7, shortest_step = 0.05;

static ksi_scale scale(double usual, double freedom)
{
    return (ksi_scale){.value = usual, .usual = usual, .freedom = freedom, .step = first_step};
}

void ksi_surrogate_begin(ksi_surrogate *surrogate, double deviation)
{
    double variance = deviation * deviation;
    surrogate->feature_count = surrogate->trend_count = surrogate->count = 0;
    surrogate->level_variance = level_variance;
    surrogate->scales[KSI_INTERACTIONS] = scale(variance, variance_freedom);
    surrogate->scales[KSI_MAIN_EFFECTS] = scale(main_effect_share * variance, variance_freedom);
    surrogate->scales[KSI_NOISE] = scale(usual_noise * usual_noise, noise_freedom);
}

void ksi_surrogate_add_feature(ksi_surrogate *surrogate, double usual_weight)
{
    surrogate->scales[KSI_FIRST_WEIGHT + surrogate->feature_count++] =
        scale(usual_weight, weight_freedom);
}

void ksi_surrogate_add_trend(ksi_surrogate *surrogate, double slope_deviation)
{
    surrogate->slope_variance[surrogate->trend_count++] = slope_deviation * slope_deviation;
}

void ksi_surrogate_observe(ksi_surrogate *surrogate, const ksi_point *point, double target)
{
    size_t i = surrogate->count++;
    for (size_t f = 0; f < surrogate->feature_count; f++)
        surrogate->feature[f][i] = point->feature[f];
    for (size_t t = 0; t < surrogate->trend_count; t++)
        surrogate->trend[t][i] = point->trend[t];
    surrogate->target[i] = target;
}

static float gap(float a, float b)
{
    float square = (a - b) * (a - b);
    return square < 1 ? square : 1;
}

static void measure_distances(const ksi_surrogate *s, const ksi_point *point, size_t count,
                              float *restrict distance)
{
    memset(distance, 0, KSI_MAX_POINTS * sizeof *distance);
    for (size_t f = 0; f < s->feature_count; f++) {
        float weight = (float)s->scales[KSI_FIRST_WEIGHT + f].value, x = point->feature[f];
        for (size_t first = 0; first < count; first += BLOCK)
            for (size_t i = 0; i < BLOCK; i++)
                distance[first + i] += weight * gap(x, s->feature[f][first + i]);
    }
}

/* The rational quadratic kernel: a mixture of length scales, which needs no exp(). */
static float nearness(float distance)
{
    float root = 1 / (1 + distance / 2);
    return root * root;
}

static double nearness_slope(float distance)
{
    return -nearness(distance) / (1 + distance / 2);
}

/* All but the level and the noise. */
static void covariances(const ksi_surrogate *s, const ksi_point *point, size_t count,
                        const float *restrict distance, float *restrict covariance)
{
    float interactions = (float)s->scales[KSI_INTERACTIONS].value;
    float main_effects = (float)s->scales[KSI_MAIN_EFFECTS].value, total = (float)s->total_weight;
    for (size_t first = 0; first < count; first += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            covariance[first + i] = interactions * nearness(distance[first + i]) +
                                    main_effects * (total - distance[first + i]);
    for (size_t t = 0; t < s->trend_count; t++) {
        float factor = (float)s->slope_variance[t] * point->trend[t];
        for (size_t first = 0; first < count; first += BLOCK)
            for (size_t i = 0; i < BLOCK; i++)
                covariance[first + i] += factor * s->trend[t][first + i];
    }
}

static double dot(const double *a, const double *b, size_t count)
{
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[j] += a[i + j] * b[i + j];
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void add_multiple(double *restrict sum, double factor, const double *restrict row,
                         size_t count)
{
    for (size_t first = 0; first < count; first += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            sum[first + i] += factor * row[first + i];
}

static double noise_of(const ksi_surrogate *s)
{
    return s->scales[KSI_NOISE].value + smallest_noise;
}

/* Row i of the inverse Cholesky factor follows from the rows above it. */
static void whiten_row(ksi_surrogate *s, size_t i)
{
    ksi_point point;
    for (size_t f = 0; f < s->feature_count; f++)
        point.feature[f] = s->feature[f][i];
    for (size_t t = 0; t < s->trend_count; t++)
        point.trend[t] = s->trend[t][i];
    float single[KSI_MAX_POINTS];
    double covariance[KSI_MAX_POINTS], *row = s->whitener[i];
    measure_distances(s, &point, i + 1, s->distance[i]);
    covariances(s, &point, i + 1, s->distance[i], single);
    for (size_t j = 0; j <= i; j++)
        covariance[j] = s->level_variance + single[j];

    memset(row, 0, sizeof s->whitener[i]);
    double unexplained = covariance[i] + noise_of(s);
    for (size_t j = 0; j < i; j++) {
        double projection = dot(s->whitener[j], covariance, j + 1);
        unexplained -= projection * projection;
        add_multiple(row, -projection, s->whitener[j], j + 1);
    }
    row[i] = 1;
    double factor = 1 / sqrt(fmax(unexplained, smallest_noise));
    for (size_t j = 0; j <= i; j++)
        row[j] *= factor;
}

static void condition(ksi_surrogate *s)
{
    s->total_weight = 0;
    for (size_t f = 0; f < s->feature_count; f++)
        s->total_weight += s->scales[KSI_FIRST_WEIGHT + f].value;
    memset(s->coefficient, 0, sizeof s->coefficient);
    for (size_t i = 0; i < s->count; i++) {
        whiten_row(s, i);
        add_multiple(s->coefficient, dot(s->whitener[i], s->target, i + 1), s->whitener[i], i + 1);
    }
}

/* The likelihood's gradient is half the sum of (a a' - K^-1) times K's, element by element. This
 * adds row i's part, up to the diagonal. */
static void add_row_gradient(const ksi_surrogate *s, size_t i, double *gradient)
{
    double excess[KSI_MAX_POINTS] = {0};
    add_multiple(excess, s->coefficient[i], s->coefficient, i + 1);
    for (size_t k = i; k < s->count; k++)
        add_multiple(excess, -s->whitener[k][i], s->whitener[k], i + 1);
    excess[i] /= 2;
    gradient[KSI_NOISE] += excess[i];

    float by_distance[KSI_MAX_POINTS] = {0};
    double by_total = 0, main_effects = s->scales[KSI_MAIN_EFFECTS].value;
    for (size_t j = 0; j <= i; j++) {
        float distance = s->distance[i][j];
        gradient[KSI_INTERACTIONS] += excess[j] * nearness(distance);
        gradient[KSI_MAIN_EFFECTS] += excess[j] * (s->total_weight - distance);
        by_total += excess[j] * main_effects;
        by_distance[j] =
            (float)(excess[j] *
                    (s->scales[KSI_INTERACTIONS].value * nearness_slope(distance) - main_effects));
    }
    for (size_t f = 0; f < s->feature_count; f++) {
        float sums[BLOCK] = {0}, x = s->feature[f][i];
        for (size_t first = 0; first < i; first += BLOCK)
            for (size_t j = 0; j < BLOCK; j++)
                sums[j] += by_distance[first + j] * gap(x, s->feature[f][first + j]);
        gradient[KSI_FIRST_WEIGHT + f] += by_total;
        for (size_t j = 0; j < BLOCK; j++)
            gradient[KSI_FIRST_WEIGHT + f] += sums[j];
    }
}

/* Rprop: only the gradient's sign is trusted, and a step grows while that stays the same. */
static void climb(ksi_scale *fitted, double likelihood_gradient)
{
    double gradient = likelihood_gradient * fitted->value -
                      log(fitted->value / fitted->usual) / (fitted->freedom * fitted->freedom);
    fitted->step = gradient * fitted->gradient < 0 ? fmax(fitted->step * 0.5, shortest_step)
                                                   : fmin(fitted->step * 1.3, longest_step);
    fitted->gradient = gradient;
    fitted->value *= exp(copysign(fmin(fitted->step, fabs(gradient)), gradient));
}

void ksi_surrogate_fit(ksi_surrogate *surrogate, int steps)
{
    condition(surrogate);
    for (int step = 0; step < steps; step++) {
        double gradient[KSI_FIRST_WEIGHT + KSI_MAX_FEATURES] = {0};
        for (size_t i = 0; i < surrogate->count; i++)
            add_row_gradient(surrogate, i, gradient);
        for (size_t i = 0; i < KSI_FIRST_WEIGHT + surrogate->feature_count; i++)
            climb(&surrogate->scales[i], gradient[i]);
        condition(surrogate);
    }
}

void ksi_surrogate_predict(const ksi_surrogate *s, const ksi_point *point,
                           ksi_prediction *prediction)
{
    float distance[KSI_MAX_POINTS];
    measure_distances(s, point, s->count, distance);
    covariances(s, point, s->count, distance, prediction->covariance);

    size_t nearest = 0;
    double mean = 0;
    for (size_t i = 0; i < s->count; i++) {
        mean += s->coefficient[i] * (s->level_variance + prediction->covariance[i]);
        nearest = distance[i] < distance[nearest] ? i : nearest;
    }

    /* The bound is the deviation of the difference from the nearest point alone. */
    double interactions = s->scales[KSI_INTERACTIONS].value;
    double main_effects = s->scales[KSI_MAIN_EFFECTS].value;
    double own = s->level_variance + interactions + main_effects * s->total_weight;
    double apart = noise_of(s) + 2 * interactions * (1 - nearness(distance[nearest])) +
                   2 * main_effects * distance[nearest];
    for (size_t t = 0; t < s->trend_count; t++) {
        double x = point->trend[t], difference = x - s->trend[t][nearest];
        own += s->slope_variance[t] * x * x;
        apart += s->slope_variance[t] * difference * difference;
    }
    prediction->mean = mean;
    prediction->prior_variance = own;
    prediction->deviation = sqrt(apart + noise_of(s));
}

void ksi_surrogate_refine(const ksi_surrogate *s, ksi_prediction *prediction)
{
    double covariance[KSI_MAX_POINTS], variance = prediction->prior_variance;
    for (size_t i = 0; i < s->count; i++) {
        covariance[i] = s->level_variance + prediction->covariance[i];
        double projection = dot(s->whitener[i], covariance, i + 1);
        variance -= projection * projection;
    }
    prediction->deviation = sqrt(fmax(variance, 0) + noise_of(s));
}
