/* y = (x - mean) / sqrt(variance + epsilon) * scale + bias along each row, with fp32 statistics.
 *
 * x, y, scale, bias, residual and sum have the same type, unless weight_dtype or out_dtype names
 * another, and need only be aligned to one element. A y of x's type may be x or residual, and so
 * may sum; outputs overlap nothing otherwise. */
#ifndef KERNELSELECT_LAYERNORM_H
#define KERNELSELECT_LAYERNORM_H

#include "context.h"
#include "scales.h"

KS_BEGIN_DECLS

typedef struct ks_layernorm_args {
    size_t struct_size;
    float epsilon;  /* KS_LAYERNORM_ARGS_INIT makes it 1e-5 */
    ks_dtype dtype; /* KS_F16, KS_BF16 or KS_F32 */
    int64_t rows, cols;

    const void *x;
    void *y;
    const void *scale, *bias; /* optional, one element per column */
    float *mean, *rstd;       /* optional outputs, one per row; rstd is 1 / deviation */

    /* Optional: normalizes x + residual, rounded to dtype, and writes that to `sum` if given. */
    const void *residual;
    void *sum;

    /* Elements from one row to the next; default: cols. */
    int64_t x_stride, y_stride, residual_stride, sum_stride;

    bool rms;             /* RMSNorm: the mean is taken to be 0 */
    bool batch_invariant; /* a row of y has the same bits whatever `rows` is */

    /* The rest is since 1.1.
     *
     * A second level of strides, as for the heads in a slice of a fused QKV: rows come in groups of
     * `group_rows`, and row i of group g starts at g * x_group_stride + i * x_stride. The default
     * of a group stride is group_rows times the row stride. mean and rstd stay packed. */
    int64_t group_rows; /* 0 for no groups; otherwise it divides `rows` */
    int64_t x_group_stride, y_group_stride, residual_group_stride, sum_group_stride;

    ks_dtype weight_dtype; /* of scale and bias: dtype by default, or KS_F32 */
    ks_dtype out_dtype;    /* of y: dtype by default, or KS_E4M3 or KS_E5M2 */

    /* An FP8 y is written with its scales: a value is its element times its scale, which is the
     * largest magnitude of the row or block over the largest number of out_dtype, or FLT_MIN if
     * that is more. A NaN or an infinity makes the scale of its row or block a NaN or an infinity.
     */
    float *out_scale;
    int64_t out_scale_stride;       /* from one row to the next; default: the scales in a row */
    int64_t out_scale_block_stride; /* from one block of a row to the next; default: 1 */
    int64_t out_scale_group_stride;
    ks_scaling out_scaling; /* KS_SCALING_ROW, or KS_SCALING_BLOCK for every 128 columns */

    bool quantize_only; /* no norm: the FP8 y holds (x + residual) * scale + bias */
} ks_layernorm_args;

/* Sets every default, for languages without the macros. `size` is the caller's sizeof. */
KS_API void ks_layernorm_args_init(ks_layernorm_args *args, size_t size);

/* Enqueues the normalization on `stream`. The buffers stay the caller's, and are in use until the
 * launch has run. If rows or cols is 0 it does nothing. */
KS_API ks_status ks_layernorm(ks_context *context, const ks_layernorm_args *args, ks_stream stream);

/* Gives the problem that these arguments describe, to tune or plan for; the caller releases it.
 * NULL pointers count as aligned. */
KS_API ks_status ks_layernorm_problem(const ks_layernorm_args *args, ks_problem **problem);

/* As ks_layernorm(), with the plan's kernel. The arguments must match the plan's problem. */
KS_API ks_status ks_plan_layernorm(const ks_plan *plan, const ks_layernorm_args *args,
                                   ks_stream stream);

KS_END_DECLS

/* KS_LAYERNORM_ARGS_EPSILON is there because naming .epsilon after the plain macro, though it
 * works, makes -Wextra warn of an overridden initializer. */
#ifdef __cplusplus
inline ks_layernorm_args ks_layernorm_args_epsilon(float epsilon)
{
    ks_layernorm_args args = KS_SIZED(ks_layernorm_args);
    args.epsilon = epsilon;
    return args;
}
#define KS_LAYERNORM_ARGS_EPSILON(value) ks_layernorm_args_epsilon(value)
#else
#define KS_LAYERNORM_ARGS_EPSILON(value) KS_SIZED(ks_layernorm_args), .epsilon = (value)
#endif
#define KS_LAYERNORM_ARGS_INIT KS_LAYERNORM_ARGS_EPSILON(1e-5F)

#endif
