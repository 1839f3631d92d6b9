/* From a caller's arguments to a shape and to the operands of a launch. */
#pragma once

#include <kernelselect/grouped_gemm.h>

#include "families/gemm/shape.h"

/* A call that has been checked, with every default filled in. */
typedef struct gemm_call {
    gemm_shape shape;
    gemm_operands operands;
    void *workspace;
    size_t workspace_bytes;
} gemm_call;

static inline bool gemm_is_empty(const gemm_shape *shape)
{
    return shape->m == 0 || shape->n == 0 || shape->batch == 0;
}

/* On the warm path. Missing and overlapping buffers are an error only if `launching`. */
ks_status ksi_gemm_read_arguments(const ks_gemm_args *given, bool launching, gemm_call *call);
ks_status ksi_grouped_gemm_read_arguments(const ks_grouped_gemm_args *given, bool launching,
                                          gemm_call *call);

/* Refuses a call whose D or workspace shares memory with anything else. */
ks_status ksi_gemm_check_overlap(const gemm_call *call);
