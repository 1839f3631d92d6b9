/* A call of cuBLASLt as plain data, which takes the place of a kernel's argument in a ksi_launch.
 * It is row-major, like ks_gemm_args: D = activation(alpha * op(A) * op(B) + beta * C + bias). */
#pragma once

#include <kernelselect/gemm.h>

#include "model/launch.h"

enum { KSI_MATMUL_A, KSI_MATMUL_B, KSI_MATMUL_C, KSI_MATMUL_D, KSI_MATMUL_MATRICES };
enum { KSI_MATMUL_RANKS = 8 };

/* All that decides which algorithm runs. It is compared as bytes, so it has no padding. */
typedef struct ksi_matmul_form {
    int64_t m, n, k, batch;
    int64_t ld[KSI_MATMUL_MATRICES], batch_stride[KSI_MATMUL_MATRICES]; /* in elements */
    uint64_t workspace_bytes;
    uint16_t alignment[KSI_MATMUL_MATRICES]; /* in bytes; lib/cuda fills it in */
    uint8_t rank;                            /* in cuBLASLt's list for this form, from 0 */
    uint8_t dtype, out_dtype, activation;    /* C and the bias have the type of D */
    bool a_transposed, b_transposed, has_bias, tf32;
} ksi_matmul_form;

typedef struct ksi_matmul {
    ksi_matmul_form form;
    const void *data[KSI_MATMUL_MATRICES], *bias;
    void *workspace;
    float alpha, beta;
    const char *refusal; /* if not NULL, why these operands cannot be given to cuBLASLt */
} ksi_matmul;

_Static_assert(sizeof(ksi_matmul) <= KSI_PARAMS_BYTES, "it fits in ksi_launch.params");
