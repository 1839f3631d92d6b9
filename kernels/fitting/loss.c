/* What a fit minimizes. A model is there to choose, so its errors count most on configurations that
 * are fast, or that it takes to be. In logarithms of times, each sweep adds:
 *
 * - the weighted variance of its errors, which is what misorders configurations;
 * - part of the square of their mean, which matters only between kernels;
 * - the expected loss from taking the model's favourite, if its estimates were a little noisy.
 *
 * A slight pull towards the starting values keeps the constants that the data says nothing about.
 */
#include <math.h>

#include "fitting.h"

static const double mean_share = 0.15, choice_share = 0.4, pull = 3e-3;

static const double weight_scale = 0.2; /* what is this much slower has 1/e of the weight */
static const double least_weight = 0.02;
static const double outlier = 0.08; /* errors past this count linearly */
static const double choice_noise = 0.02;

typedef struct fit {
    const sweep *sweeps;
    size_t count;
    constants *fitted;
    double start[MOST_CONSTANTS];
    double *weights; /* of each sample; those of a sweep add up to about 1 */
} fit;

size_t sample_count(const sweep *sweeps, size_t count)
{
    size_t samples = 0;
    for (size_t i = 0; i < count; i++)
        samples += sweeps[i].count;
    return samples;
}

static void estimate_log_times(const sweep *s, double *log_times)
{
    for (size_t i = 0; i < s->count; i++)
        log_times[i] = log(s->model->estimate_us(s->device, &s->shape, &s->samples[i].settings));
}

static void set_constants(const fit *f, const double *logarithms)
{
    for (size_t i = 0; i < f->fitted->count; i++)
        f->fitted->values[i] = exp(logarithms[i]);
}

static double least(const double *values, size_t count)
{
    double found = INFINITY;
    for (size_t i = 0; i < count; i++)
        found = fmin(found, values[i]);
    return found;
}

static double mean_error(const sweep *s, const double *estimates, const double *weights)
{
    double sum = 0, total = 0;
    for (size_t i = 0; i < s->count; i++) {
        sum += weights[i] * (estimates[i] - s->samples[i].log_time);
        total += weights[i];
    }
    return sum / total;
}

void weigh_samples(const sweep *s, double *weights)
{
    double *estimates = allocate(s->count, sizeof(double)), total = 0;
    estimate_log_times(s, estimates);
    double favourite = least(estimates, s->count);
    for (size_t i = 0; i < s->count; i++) {
        double behind = fmin(s->samples[i].log_time - s->best_log_time, estimates[i] - favourite);
        total += weights[i] = least_weight + exp(-behind / weight_scale);
    }
    for (size_t i = 0; i < s->count; i++)
        weights[i] /= total;
    free(estimates);
}

static void discount_outliers(const sweep *s, double *weights)
{
    double *estimates = allocate(s->count, sizeof(double));
    estimate_log_times(s, estimates);
    double mean = mean_error(s, estimates, weights);
    for (size_t i = 0; i < s->count; i++) {
        double error = fabs(estimates[i] - s->samples[i].log_time - mean);
        weights[i] *= outlier / fmax(error, outlier);
    }
    free(estimates);
}

static void reweigh(void *user, const double *x)
{
    const fit *f = user;
    set_constants(f, x);
    double *weights = f->weights;
    for (const sweep *s = f->sweeps; s < f->sweeps + f->count; weights += s++->count) {
        weigh_samples(s, weights);
        discount_outliers(s, weights);
    }
}

static double expected_loss(const sweep *s, const double *estimates)
{
    double favourite = least(estimates, s->count), sum = 0, total = 0;
    for (size_t i = 0; i < s->count; i++) {
        double chance = exp((favourite - estimates[i]) / choice_noise);
        sum += chance * (s->samples[i].log_time - s->best_log_time);
        total += chance;
    }
    return sum / total;
}

/* One for each sample, two more for each sweep, and one for each constant. */
static void residuals(void *user, const double *x, double *out)
{
    const fit *f = user;
    set_constants(f, x);
    const double *weights = f->weights;
    for (const sweep *s = f->sweeps; s < f->sweeps + f->count; weights += s++->count) {
        estimate_log_times(s, out);
        double mean = mean_error(s, out, weights), loss = expected_loss(s, out);
        for (size_t i = 0; i < s->count; i++, out++)
            *out = sqrt(weights[i]) * (*out - s->samples[i].log_time - mean);
        *out++ = sqrt(mean_share) * mean;
        *out++ = sqrt(choice_share * (loss + choice_noise));
    }
    for (size_t i = 0; i < f->fitted->count; i++)
        *out++ = sqrt(pull) * (x[i] - f->start[i]);
}

void fit_constants(const sweep *sweeps, size_t count, constants *fitted)
{
    size_t samples = sample_count(sweeps, count);
    fit f = {sweeps, count, fitted, .weights = allocate(samples, sizeof(double))};
    double x[MOST_CONSTANTS];
    for (size_t i = 0; i < fitted->count; i++)
        x[i] = f.start[i] = log(fitted->values[i]);
    minimize(&(least_squares){fitted->count, samples + 2 * count + fitted->count, reweigh,
                              residuals, &f},
             x);
    set_constants(&f, x);
    free(f.weights);
}
