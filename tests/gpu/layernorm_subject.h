/* Calls of ks_layernorm() to test, and what they should write, worked out in fp64 on the host. */
#pragma once

#include "norm_arrays.h"
#include "plans.h"

/* Left out, it is plain f16 LayerNorm with scale and bias. */
typedef struct recipe {
    int64_t rows, cols, group_rows;
    placement placement;
    ks_dtype dtype, out_dtype;
    double mean; /* of x, in deviations */
    bool rms, no_scale, no_bias, residual, sum, statistics, batch_invariant, f32_weights;
    bool y_in_place, sum_in_place;
    bool quantize_only, block_scales, transposed_scales;
} recipe;

enum { X, Y, SCALE, BIAS, RESIDUAL, SUM, MEAN, RSTD, OUT_SCALE };

/* With any options but those of FP8. */
recipe random_recipe(uint64_t *seed);

subject *create_subject(recipe r, uint64_t *seed);

/* A row that lies far from 0 is summed twice, though its neighbours in a warp or block are not. */
subject *with_mixed_means(subject *s);

/* Comes last, once the inputs are set. */
subject *expecting(subject *s);
