/* The argument of the vector kernel. Both the host and the kernel include this. */
#pragma once

#include "gemm/params.h"

enum { VECTOR_SUMS_PADDING = 1 }; /* floats between two vectors' sums in shared memory */

typedef struct vector_params {
    gemm_operands op;
    gemm_schedule schedule;
} vector_params;
