/* The argument of the LayerNorm kernels. Both the host and the kernels include this. */
#pragma once

#include "layernorm/rows.h"

/* These reach the kernel as -DNORM=. */
#define NORM_LAYER 0
#define NORM_RMS 1
#define NORM_NONE 2

/* What an FP8 output has a scale for. These reach the kernel as -DSCALING=. */
#define SCALING_NONE 0
#define SCALING_ROW 1
#define SCALING_BLOCK 2

enum { LAYERNORM_SCALED_COLS = 128 /* of a block that shares a scale */ };

/* In the order of their use, since each line of the constant cache takes 0.1 us to arrive. The
 * first holds 48 bytes of them, and the others 64. */
typedef struct layernorm_params {
    unsigned rows, cols;
    norm_groups groups;
    norm_array x;
    unsigned short prefetching_blocks; /* prefetch their own rows before they wait */
    unsigned char may_prefetch;        /* if not, only the first does, for the weights' sake */
    unsigned char rows_per_block;      /* blockDim.y, which lies in another line */
    unsigned rows_ahead; /* if not 0, each team prefetches the row so far past its own */

    const void *scale, *bias;
    norm_array y;
    float *mean, *rstd;
    float epsilon, inverse_cols;

    unsigned peel_mask; /* the body of a row starts where y's address has none of these bits */
    int rounds;         /* how many times a team's registers go into a row */
    norm_array residual, sum, out_scale;
    long long out_scale_block_stride;
} layernorm_params;
