/* The products of a mixture of experts, in one launch. Since 1.1.
 *
 * The rows of A are sorted by group, and each group has its own B. For the rows from ends[g - 1],
 * or 0, up to ends[g]:
 *
 *     D = activation(A * op(B[g]))                        or, with gating,
 *     D = activation(A * op(B[g])) * (A * op(U[g]))       element by element.
 *
 * A is `rows` by k, op(B[g]) is k by n, and D is `rows` by n. Types, scales and alignment are as
 * for ks_gemm(). D may overlap nothing else. */
#ifndef KERNELSELECT_GROUPED_GEMM_H
#define KERNELSELECT_GROUPED_GEMM_H

#include "gemm.h"

KS_BEGIN_DECLS

typedef struct ks_grouped_gemm_args {
    size_t struct_size;
    int64_t groups, rows, n, k;
    ks_dtype dtype;     /* of A and B: KS_F16, KS_BF16, KS_E4M3 or KS_E5M2 */
    ks_dtype b_dtype;   /* if A and B are of different FP8 types */
    ks_dtype out_dtype; /* as for ks_gemm() */
    ks_layout layout;   /* KS_LAYOUT_NN or KS_LAYOUT_NT */

    /* One for each group, on the GPU. Only the kernel reads them, so a captured graph may be
     * replayed with others. Rows of D past the last end are left as they are. An end below an
     * earlier one makes its group empty, and one past `rows` counts as `rows`. */
    const int32_t *ends;

    const void *a, *b;
    const void *up; /* optional: with the type, layout and strides of B */
    void *d;
    int64_t lda, ldb, ldd; /* elements from one row to the next; default: packed */
    int64_t stride_b;      /* elements from one group's B to the next; default: packed */

    /* For FP8. The batch_stride of B's scales is the stride between groups. By default they are
     * packed, except that all groups share a scale per tensor. */
    ks_scales a_scales, b_scales;
    const float *up_scales; /* laid out like those of B */

    ks_activation activation;
    bool fast_accumulate; /* as for ks_gemm() */
} ks_grouped_gemm_args;
#define KS_GROUPED_GEMM_ARGS_INIT KS_SIZED(ks_grouped_gemm_args)

/* Enqueues the products on `stream`. The buffers stay the caller's, and are in use until the launch
 * has run. If groups, rows or n is 0 it does nothing. There may be up to 65,536 groups. Since
 * 1.1. */
KS_API ks_status ks_grouped_gemm(ks_context *context, const ks_grouped_gemm_args *args,
                                 ks_stream stream);

/* Gives the problem that these arguments describe, to tune or plan for. NULL pointers count as
 * aligned. The caller releases it. Since 1.1. */
KS_API ks_status ks_grouped_gemm_problem(const ks_grouped_gemm_args *args, ks_problem **problem);

/* As ks_grouped_gemm(), with the plan's kernel. The arguments must match the plan's problem. Since
 * 1.1. */
KS_API ks_status ks_plan_grouped_gemm(const ks_plan *plan, const ks_grouped_gemm_args *args,
                                      ks_stream stream);

KS_END_DECLS

#endif
