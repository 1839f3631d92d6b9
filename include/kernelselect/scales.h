/* The scales of an FP8 matrix. An element stands for its own value times its scale. Since 1.1. */
#ifndef KERNELSELECT_SCALES_H
#define KERNELSELECT_SCALES_H

#include "base.h"

/* Which elements share a scale. */
typedef enum ks_scaling {
    KS_SCALING_TENSOR = 0, /* all of them */
    KS_SCALING_ROW = 1,    /* a row of A, or a column of op(B) */
    KS_SCALING_BLOCK = 2   /* 128 columns of a row of A, or 128 by 128 elements of B */
} ks_scaling;

/* Where a product finds the scales of one operand. This struct never grows. */
typedef struct ks_scales {
    const float *data; /* on the GPU. NULL, for a whole tensor, stands for 1 */
    ks_scaling scaling;

    /* Floats from one scale to the next: along m for A or along n for B, and along k. The default
     * is packed, with the scales along k next to each other. */
    int64_t stride, k_stride;

    /* From one product of a batch to the next, at each level. With 0 they share their scales. */
    int64_t batch_stride, outer_stride;
} ks_scales;

#endif
