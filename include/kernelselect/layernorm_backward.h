/* The gradients of LayerNorm and RMSNorm, from the statistics that ks_layernorm() saved. With
 * n = (x - mean) * rstd and g = dy * weight:
 *
 *     dx      = rstd * (g - average(g) - n * average(g * n)) + dresidual    along each row
 *     dweight = the sum of dy * n over all rows
 *     dbias   = the sum of dy over all rows
 *
 * RMSNorm has no mean and no average(g). Sums are in fp32 and in a fixed order. Arrays need only be
 * aligned to one element. dx may be dresidual; outputs overlap nothing otherwise.
 *
 * All of this header is since 1.1. */
#ifndef KERNELSELECT_LAYERNORM_BACKWARD_H
#define KERNELSELECT_LAYERNORM_BACKWARD_H

#include "context.h"

KS_BEGIN_DECLS

typedef struct ks_layernorm_backward_args {
    size_t struct_size;
    ks_dtype dtype;        /* of dy, x, dresidual and dx: KS_F16, KS_BF16 or KS_F32 */
    ks_dtype weight_dtype; /* of weight, dweight and dbias: dtype by default, or KS_F32 */
    int64_t rows, cols;

    const void *dy;
    const void *x;      /* what was normalized: the forward pass's `sum`, if it had a residual */
    const void *weight; /* optional: the forward pass's `scale` */
    const float *mean, *rstd; /* one per row; RMSNorm does not read `mean` */
    const void *dresidual;    /* optional: the gradient of `sum`, which is added to dx */

    /* The outputs, which are overwritten. Each is optional, but one must be given. */
    void *dx, *dweight, *dbias;

    /* Elements from one row to the next, and from one group of rows to the next, with the meanings
     * and defaults that they have in ks_layernorm_args. */
    int64_t dy_stride, x_stride, dresidual_stride, dx_stride;
    int64_t group_rows;
    int64_t dy_group_stride, x_group_stride, dresidual_group_stride, dx_group_stride;

    /* Optional, aligned to 16 bytes, and in use until the launch has run. */
    void *workspace;
    size_t workspace_bytes;

    bool rms;
} ks_layernorm_backward_args;

#define KS_LAYERNORM_BACKWARD_ARGS_INIT KS_SIZED(ks_layernorm_backward_args)

/* Enqueues the backward pass on `stream`. The caller owns every buffer. If cols is 0 it does
 * nothing, and if rows is 0 it writes zeros to dweight and dbias. Since 1.1. */
KS_API ks_status ks_layernorm_backward(ks_context *context, const ks_layernorm_backward_args *args,
                                       ks_stream stream);

/* Sets `bytes` to the workspace that the fastest choice for these arguments needs, a few megabytes
 * at most for usual widths. With less, a slower kernel runs. Since 1.1. */
KS_API ks_status ks_layernorm_backward_workspace(ks_context *context,
                                                 const ks_layernorm_backward_args *args,
                                                 size_t *bytes);

/* Gives the problem that these arguments describe, to tune or plan for; the caller releases it.
 * NULL pointers count as aligned, and if no output is given, all three are meant. Since 1.1. */
KS_API ks_status ks_layernorm_backward_problem(const ks_layernorm_backward_args *args,
                                               ks_problem **problem);

/* Enqueues the plan's kernel. The arguments must match the plan's problem, and offer the workspace
 * that its choice names. Since 1.1. */
KS_API ks_status ks_plan_layernorm_backward(const ks_plan *plan,
                                            const ks_layernorm_backward_args *args,
                                            ks_stream stream);

KS_END_DECLS

#endif
