#include "model/correction.h"

#include <math.h>
#include <string.h>

#include "model/kernel.h"

static float clamp(float x, float lowest, float highest)
{
    return x < lowest ? lowest : x > highest ? highest : x;
}

static inline void multiply(const float *restrict inputs, size_t input_count,
                            const float *restrict matrix, float *restrict sums, size_t count)
{
    memcpy(sums, matrix + input_count * count, count * sizeof *sums);
    for (size_t i = 0; i < input_count; i++) {
#pragma GCC unroll 12 /* of the vectorized loop, so that the sums stay in registers */
        for (size_t j = 0; j < count; j++)
            sums[j] += inputs[i] * matrix[i * count + j];
    }
}

static inline void rectify(float *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = sums[i] > 0 ? sums[i] : 0;
}

float ksi_network_output(const ksi_network *network, const float *features, ksi_activations *a)
{
    for (size_t i = 0; i < KSI_FEATURES; i++) {
        float lowest = network->lowest[i], highest = network->highest[i];
        float above = clamp(features[i], lowest, highest) - lowest;
        a->inputs[i] = highest > lowest ? 4 * above / (highest - lowest) - 2 : 0;
    }
    const ksi_weights *weights = &network->weights;
    multiply(a->inputs, KSI_FEATURES, (const float *)weights->first, a->first, KSI_FIRST_UNITS);
    rectify(a->first, KSI_FIRST_UNITS);
    multiply(a->first, KSI_FIRST_UNITS, (const float *)weights->second, a->second,
             KSI_SECOND_UNITS);
    rectify(a->second, KSI_SECOND_UNITS);
    float output;
    multiply(a->second, KSI_SECOND_UNITS, (const float *)weights->output, &output, 1);
    return output;
}

double ksi_correct_estimate(const ksi_cost_model *model, const ks_device_info *device,
                            const void *shape, const void *settings, double estimate_us)
{
    if (!model->correction)
        return estimate_us;

    /* Slow configurations are rare in the data, so the network may not promote one by much. */
    const float most_gain = 0.2F, most_loss = 0.5F;
    float features[KSI_FEATURES] = {0};
    ksi_activations unused;
    model->correction->describe(device, shape, settings, estimate_us, features);
    float output = ksi_network_output(model->correction->network, features, &unused);
    return estimate_us * expf(clamp(output, -most_gain, most_loss));
}
