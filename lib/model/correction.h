/* A small neural network that corrects a cost model. The model's formula has the effects that can
 * be put into words. The network learns, from the same times, what the formula still gets wrong. */
#pragma once

#include <kernelselect/device.h>

enum { KSI_FEATURES = 57, KSI_FIRST_UNITS = 48, KSI_SECOND_UNITS = 24 };

/* Two hidden layers of ReLUs. A matrix has a row for each input, and a last row of biases. */
typedef struct ksi_weights {
    float first[KSI_FEATURES + 1][KSI_FIRST_UNITS];
    float second[KSI_FIRST_UNITS + 1][KSI_SECOND_UNITS];
    float output[KSI_SECOND_UNITS + 1][1];
} ksi_weights;

typedef struct ksi_network {
    /* Each feature's range in the training data. A value beyond it counts as the nearer end, since
     * a network extrapolates badly. */
    float lowest[KSI_FEATURES], highest[KSI_FEATURES];
    ksi_weights weights;
} ksi_network;

typedef struct ksi_correction {
    /* Writes up to KSI_FEATURES numbers about a launch, for which the formula gave `estimate_us`.
     */
    void (*describe)(const ks_device_info *, const void *shape, const void *settings,
                     double estimate_us, float *features);

    /* Only the program of kernels/fitting writes to the network, and to the file under lib/ that
     * initializes it. */
    ksi_network *network;
    const char *file;
} ksi_correction;

typedef struct ksi_activations {
    float inputs[KSI_FEATURES], first[KSI_FIRST_UNITS], second[KSI_SECOND_UNITS];
} ksi_activations;

/* The logarithm of the true time over the formula's. */
float ksi_network_output(const ksi_network *network, const float *features, ksi_activations *);
