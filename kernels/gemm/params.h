/* The arguments that the GEMM kernels share. Both the host and the kernels include this. */
#pragma once

/* n / value is n * multiplier >> shift, for any n below 2^31. A real division takes a GPU a
 * hundred cycles, and these are on the way to a kernel's first load. */
typedef struct gemm_divisor {
    unsigned value, multiplier, shift;
} gemm_divisor;

/* Elements from one product to the next, at each of a batch's two levels. */
typedef struct gemm_batch_strides {
    long long inner, outer;
} gemm_batch_strides;

typedef struct gemm_matrix {
    const void *data;
    long long ld;
    gemm_batch_strides batch;
} gemm_matrix;

/* As ks_scales, but a stride of 0 means what it says. */
typedef struct gemm_scales {
    const float *data;
    long long stride, k_stride;
    gemm_batch_strides batch;
} gemm_scales;

enum { GEMM_SCALE_BLOCK = 128 };

/* As in ks_gemm_args, with every default filled in. A grouped GEMM is a batch whose products have
 * their own B, and each take some of the m rows of one A and one D. */
typedef struct gemm_operands {
    int m, n, k;
    int batch; /* all products, of both levels */
    gemm_divisor inner_batch;
    float alpha, beta;
    const float *alpha_on_gpu, *beta_on_gpu;
    gemm_matrix d, c, a, b;
    const void *bias, *up, *up_bias;
    const int *group_ends;
    gemm_scales a_scales, b_scales;
    const float *up_scales;
} gemm_operands;

/* How D is cut into jobs, and how workers share them. A worker is a block or a cluster, and a step
 * is as much of k as one stage of its pipeline holds. schedule.cuh explains the schedules. */
typedef struct gemm_schedule {
    gemm_divisor product_jobs, band_jobs, band_rows, last_band_rows;
    unsigned rows, cols; /* of one product's jobs. With SWAP, rows run along n */
    gemm_divisor job_m, job_n, job_steps;
    unsigned whole_jobs; /* those that one worker does alone */

    /* Stream-K: the first `sharers` workers divide the steps of the other jobs. */
    gemm_divisor sharers, shared_steps;
    unsigned slot_floats; /* of one worker's partial sums for one job */
    unsigned log_adders;  /* of the threads that add up the same elements */
    float *partial_sums;
} gemm_schedule;

/* The kernel that adds stream-K's partial sums: its block, and the elements that a thread takes. */
enum { GEMM_ADDING_THREADS = 256, GEMM_ADDING_RUN = 4 };

/* A block of the reference kernel: SIDE by SIDE threads for TILE by TILE elements. */
enum { GEMM_REFERENCE_SIDE = 16, GEMM_REFERENCE_TILE = 64 };
