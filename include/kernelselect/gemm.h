/* D = activation(alpha * op(A) * op(B) + beta * C + bias), accumulated in fp32.
 *
 * Matrices are row-major. op(A) is m by k, op(B) is k by n, C and D are m by n, and the bias has
 * n elements. C and the bias have the type of D. All need only be aligned to one element, though
 * rows that start on 16 bytes are faster. C may be D, with the same strides; nothing else may
 * overlap D.
 *
 * FP8 needs a Hopper GPU, the layout NT, and rows of A and B that start on 16 bytes. */
#ifndef KERNELSELECT_GEMM_H
#define KERNELSELECT_GEMM_H

#include "context.h"
#include "scales.h"

KS_BEGIN_DECLS

/* Whether A and B are stored as they are used (N) or transposed (T). */
typedef enum ks_layout {
    KS_LAYOUT_NN = 0,
    KS_LAYOUT_NT = 1, /* B is n by k, as the weight of a linear layer */
    KS_LAYOUT_TN = 2, /* A is k by m */
    KS_LAYOUT_TT = 3
} ks_layout;

typedef enum ks_activation {
    KS_ACTIVATION_NONE = 0,
    KS_ACTIVATION_RELU = 1,
    KS_ACTIVATION_GELU = 2, /* in its tanh form */
    KS_ACTIVATION_SILU = 3,
    KS_ACTIVATION_GELU_EXACT = 4 /* with the error function. Since 1.1 */
} ks_activation;

typedef struct ks_gemm_args {
    size_t struct_size;
    float alpha; /* KS_GEMM_ARGS_INIT makes it 1; if it is 0, A and B are not read */
    float beta;  /* if it is 0, C is not read */
    int64_t m, n, k;
    ks_dtype dtype; /* of A and B: KS_F16, KS_BF16, KS_F32, KS_E4M3 or KS_E5M2 */
    ks_layout layout;

    const void *a, *b, *c;
    const void *bias; /* optional */
    void *d;
    int64_t lda, ldb, ldc, ldd; /* elements from one row to the next; default: packed */

    /* 0 means one product, not none. Strides are in elements, and one of 0 shares an input among
     * all. */
    int64_t batch;
    int64_t stride_a, stride_b, stride_c, stride_d;

    /* Optional, aligned to 16 bytes, and in use until the launch has run. */
    void *workspace;
    size_t workspace_bytes;

    ks_activation activation;
    bool tf32;            /* let f32 inputs be rounded to tf32, for the tensor cores */
    bool batch_invariant; /* a row of D has the same bits whatever m and batch are */

    /* The rest is there since 1.1. */

    /* Gating: D = activation(alpha * op(A) * op(B) + bias) * (alpha * op(A) * op(U) + up_bias),
     * element by element, with no C. U has the type, layout and strides of B, and its scales are
     * laid out like those of B. Not for KS_F32. */
    const void *up;
    const void *up_bias;
    const float *up_scales;

    ks_scales a_scales, b_scales; /* for FP8. Block scales go with block scales only */

    /* In place of alpha and beta, read when the kernel runs. A and B, or C, are then always read,
     * but a beta of 0 still ignores the values of C. */
    const float *alpha_on_gpu, *beta_on_gpu;

    /* A second level of batch: `outer_batch` times `batch` products. 0 means 1. */
    int64_t outer_batch;
    int64_t outer_stride_a, outer_stride_b, outer_stride_c, outer_stride_d;

    ks_dtype b_dtype; /* if A and B are of different FP8 types */

    /* Of D: `dtype` or KS_F32. From FP8: KS_BF16, which is the default, KS_F16 or KS_F32. */
    ks_dtype out_dtype;

    bool bias_per_row; /* the bias has m elements */
    bool c_is_one_row; /* all rows of D share the n elements of C, so ldc stays 0 */

    /* FP8 sums stay in the tensor cores, which keep about 14 bits, instead of being added in fp32
     * after every 128 of k. It makes no difference with block scales. */
    bool fast_accumulate;
} ks_gemm_args;

/* Sets every default, for languages without the macros. `size` is the caller's sizeof. */
KS_API void ks_gemm_args_init(ks_gemm_args *args, size_t size);

/* Enqueues the product on `stream`. The buffers stay the caller's, and are in use until the launch
 * has run. If m or n is 0 it does nothing. Sizes go up to 2^31 - 1. */
KS_API ks_status ks_gemm(ks_context *context, const ks_gemm_args *args, ks_stream stream);

/* Sets `bytes` to the workspace that the fastest choice for these arguments needs, often 0. With
 * less, a slower kernel runs. */
KS_API ks_status ks_gemm_workspace(ks_context *context, const ks_gemm_args *args, size_t *bytes);

/* Gives the problem that these arguments describe, to tune or plan for; the caller releases it.
 * NULL pointers count as aligned. */
KS_API ks_status ks_gemm_problem(const ks_gemm_args *args, ks_problem **problem);

/* As ks_gemm(), with the plan's kernel. The arguments must match the plan's problem. */
KS_API ks_status ks_plan_gemm(const ks_plan *plan, const ks_gemm_args *args, ks_stream stream);

KS_END_DECLS

/* KS_GEMM_ARGS_SCALED is there because naming .alpha after the plain macro, though it works, makes
 * -Wextra warn of an overridden initializer. */
#ifdef __cplusplus
inline ks_gemm_args ks_gemm_args_scaled(float alpha)
{
    ks_gemm_args args = KS_SIZED(ks_gemm_args);
    args.alpha = alpha;
    return args;
}
#define KS_GEMM_ARGS_SCALED(value) ks_gemm_args_scaled(value)
#else
#define KS_GEMM_ARGS_SCALED(value) KS_SIZED(ks_gemm_args), .alpha = (value)
#endif
#define KS_GEMM_ARGS_INIT KS_GEMM_ARGS_SCALED(1.0F)

#endif
