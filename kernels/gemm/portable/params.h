/* The argument of the portable GEMM kernel. Both the host and the kernel include this. */
#pragma once

#include "gemm/params.h"

enum {
    PORTABLE_STRIP_ROWS = 16, /* of its sums that a warp passes through shared memory at a time */

    /* Floats between lines in shared memory, so that a warp's accesses fall in different banks. */
    PORTABLE_STRIP_PADDING = 8,
    PORTABLE_FFMA_PADDING = 4
};

typedef struct portable_params {
    gemm_operands op;
    gemm_schedule schedule;
} portable_params;
