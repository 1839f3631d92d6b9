/* Trains the network that corrects a model, by AdamW on batches of whole sweeps. It minimizes a
 * Huber loss, with the samples weighted as in loss.c. An error that all of a sweep's samples share
 * does not change their order, so it counts only a little. */
#include <math.h>

#include "base/numbers.h"
#include "fitting.h"

enum { EPOCHS = 200, BATCH_SWEEPS = 16, WEIGHTS = sizeof(ksi_weights) / sizeof(float) };

static const float top_rate = 6e-3F, mean_share = 0.15F;
static const float outlier = 0.04F; /* errors past this count linearly */

typedef struct example {
    float features[KSI_FEATURES];
    float target, weight;
    ksi_activations activations;
    float error;
} example;

/* The examples of one sweep. */
typedef struct example_set {
    example *examples;
    size_t count;
} example_set;

typedef struct trainer {
    ksi_network *network;
    ksi_weights gradient;
    float momentum[WEIGHTS], variance[WEIGHTS];
} trainer;

static example_set examples_of(const sweep *s)
{
    example_set set = {allocate(s->count, sizeof(example)), s->count};
    double *weights = allocate(s->count, sizeof(double));
    weigh_samples(s, weights);
    for (size_t i = 0; i < s->count; i++) {
        const sample *timed = &s->samples[i];
        double estimate_us = s->model->estimate_us(s->device, &s->shape, &timed->settings);
        s->model->correction->describe(s->device, &s->shape, &timed->settings, estimate_us,
                                       set.examples[i].features);
        set.examples[i].target = (float)(timed->log_time - log(estimate_us));
        set.examples[i].weight = (float)weights[i];
    }
    free(weights);
    return set;
}

static void initialize(ksi_network *network, const example_set *sets, size_t count,
                       uint64_t *random)
{
    for (size_t i = 0; i < KSI_FEATURES; i++) {
        network->lowest[i] = INFINITY;
        network->highest[i] = -INFINITY;
        for (const example_set *set = sets; set < sets + count; set++) {
            for (const example *e = set->examples; e < set->examples + set->count; e++) {
                network->lowest[i] = fminf(network->lowest[i], e->features[i]);
                network->highest[i] = fmaxf(network->highest[i], e->features[i]);
            }
        }
    }
    float *weights = (float *)&network->weights;
    for (size_t i = 0; i < WEIGHTS; i++)
        weights[i] = (float)(0.2 * (ksi_random_real(random) - 0.5));
    memset(network->weights.output, 0, sizeof network->weights.output);
}

/* Backpropagates through one layer. `slopes` is the loss's gradient with respect to its sums. That
 * of its weights is added to `gradient`, and that of the previous layer's sums goes to `before`,
 * unless it is NULL. */
static inline void propagate(const float *restrict inputs, size_t input_count,
                             const float *restrict matrix, const float *restrict slopes,
                             size_t count, float *restrict gradient, float *restrict before)
{
    for (size_t i = 0; i <= input_count; i++) {
        float input = i < input_count ? inputs[i] : 1;
        for (size_t j = 0; input != 0 && j < count; j++)
            gradient[i * count + j] += input * slopes[j];
    }
    for (size_t i = 0; before && i < input_count; i++) {
        before[i] = 0;
        for (size_t j = 0; inputs[i] > 0 && j < count; j++)
            before[i] += matrix[i * count + j] * slopes[j];
    }
}

static void add_gradient(trainer *t, const ksi_activations *a, float slope)
{
    const ksi_weights *weights = &t->network->weights;
    float second[KSI_SECOND_UNITS], first[KSI_FIRST_UNITS];
    propagate(a->second, KSI_SECOND_UNITS, (const float *)weights->output, &slope, 1,
              (float *)t->gradient.output, second);
    propagate(a->first, KSI_FIRST_UNITS, (const float *)weights->second, second, KSI_SECOND_UNITS,
              (float *)t->gradient.second, first);
    propagate(a->inputs, KSI_FEATURES, (const float *)weights->first, first, KSI_FIRST_UNITS,
              (float *)t->gradient.first, NULL);
}

static float limited(float error)
{
    return fmaxf(-outlier, fminf(error, outlier));
}

static void add_set_gradient(trainer *t, const example_set *set)
{
    example *end = set->examples + set->count;
    float mean = 0, mean_slope = 0;
    for (example *e = set->examples; e < end; e++) {
        e->error = ksi_network_output(t->network, e->features, &e->activations) - e->target;
        mean += e->weight * e->error;
    }
    for (example *e = set->examples; e < end; e++)
        mean_slope += e->weight * limited(e->error - mean);
    for (example *e = set->examples; e < end; e++) {
        float slope = limited(e->error - mean) - mean_slope + mean_share * limited(mean);
        add_gradient(t, &e->activations, e->weight * slope);
    }
}

/* Weight decay prevents overfitting to a few sweeps, but causes underfitting with many. */
static float decay_for(size_t sweeps)
{
    return fminf(0.5F, 250 / (float)sweeps);
}

static void take_step(trainer *t, float rate, float decay)
{
    float *weights = (float *)&t->network->weights, *gradient = (float *)&t->gradient;
    for (size_t i = 0; i < WEIGHTS; i++) {
        t->momentum[i] += 0.1F * (gradient[i] - t->momentum[i]);
        t->variance[i] += 0.01F * (gradient[i] * gradient[i] - t->variance[i]);
        weights[i] -= rate * (t->momentum[i] / sqrtf(t->variance[i] + 1e-12F) + decay * weights[i]);
        gradient[i] = 0;
    }
}

void train_network(const sweep *sweeps, size_t count, ksi_network *network)
{
    example_set *sets = allocate(count, sizeof *sets);
    for (size_t i = 0; i < count; i++)
        sets[i] = examples_of(&sweeps[i]);
    uint64_t random = 0;
    initialize(network, sets, count, &random);

    trainer *t = allocate(1, sizeof *t);
    t->network = network;
    size_t steps = EPOCHS * count / BATCH_SWEEPS;
    for (size_t step = 0; step < steps; step++) {
        for (size_t i = 0; i < BATCH_SWEEPS; i++)
            add_set_gradient(t, &sets[ksi_random(&random) % count]);
        float progress = (float)step / (float)steps;
        take_step(t, top_rate * fminf(10 * progress, 1 - progress), decay_for(count));
    }
    free(t);
    for (size_t i = 0; i < count; i++)
        free(sets[i].examples);
    free(sets);
}
