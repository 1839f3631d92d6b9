/* The argument of the backward pass's kernels. Both the host and the kernels include this. */
#pragma once

#include "layernorm/rows.h"

enum {
    /* The persistent kernel's second step: a block adds up so many columns of the partial sums. */
    BACKWARD_FINISH_THREADS = 256,
    BACKWARD_FINISH_COLS = 32,

    BACKWARD_STRIPE_BATCH = 4, /* rows that a thread of a stripe loads before it needs the first */
    BACKWARD_HELD_REGISTERS = 72, /* that a persistent thread can spare for sums and weights */
    BACKWARD_KEPT_VECTORS = 2,    /* with more, a thread has no registers to keep fp32 terms in */
};

typedef struct layernorm_backward_params {
    unsigned rows, cols;
    norm_groups groups;
    norm_array dy, x;
    const void *weight;
    const float *mean, *rstd;
    norm_array dresidual, dx;
    void *dweight, *dbias;
    float inverse_cols;

    /* Of the striped kernel. */
    int rounds;       /* how many times a team's registers go into a row */
    unsigned stripes; /* the first so many blocks take columns, and the others rows */

    /* Of the persistent kernel. Each block has a row of `partials`: its sums for dweight and then
     * those for dbias, if they are wanted, both padded to whole vectors. */
    unsigned partial_rows;
    float *partials;
} layernorm_backward_params;
