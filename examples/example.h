/* What the basic examples share, so that each can get to its point: error checks, and bf16
 * matrices that exist both on the host and on the GPU. */
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda_runtime_api.h>
#include <kernelselect/kernelselect.h>

enum { EXIT_NO_GPU = 77 }; /* which test runners take for "skipped" */

static inline void check(ks_status status)
{
    if (status != KS_OK) {
        fprintf(stderr, "%s\n", ks_last_error());
        exit(EXIT_FAILURE);
    }
}

static inline void check_cuda(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static inline void require_gpu(void)
{
    ks_device *device;
    if (ks_device_open(KS_CURRENT_DEVICE, &device) != KS_OK) {
        fprintf(stderr, "%s\n", ks_last_error());
        exit(EXIT_NO_GPU);
    }
    ks_device_release(device);
}

typedef struct matrix {
    int64_t rows, cols;
    uint16_t *host; /* a bf16 is the upper half of a float */
    void *gpu;
} matrix;

static inline size_t matrix_bytes(const matrix *m)
{
    return (size_t)(m->rows * m->cols) * sizeof *m->host;
}

/* Filled with numbers between -1 and 1. */
static inline matrix random_matrix(int64_t rows, int64_t cols)
{
    matrix m = {rows, cols, NULL, NULL};
    m.host = (uint16_t *)calloc(1, matrix_bytes(&m));
    if (!m.host)
        abort();
    for (int64_t i = 0; i < rows * cols; i++) {
        float value = (float)(2 * drand48() - 1);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        m.host[i] = (uint16_t)(bits >> 16);
    }
    check_cuda(cudaMalloc(&m.gpu, matrix_bytes(&m)));
    check_cuda(cudaMemcpy(m.gpu, m.host, matrix_bytes(&m), cudaMemcpyHostToDevice));
    return m;
}

/* Waits for the default stream. */
static inline void download(const matrix *m)
{
    check_cuda(cudaMemcpy(m->host, m->gpu, matrix_bytes(m), cudaMemcpyDeviceToHost));
}

static inline void free_matrix(const matrix *m)
{
    check_cuda(cudaFree(m->gpu));
    free(m->host);
}

static inline double at(const matrix *m, int64_t row, int64_t col)
{
    uint32_t bits = (uint32_t)m->host[row * m->cols + col] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Allows for the rounding to bf16's 8 bits. */
static inline void expect_element(const matrix *m, int64_t row, int64_t col, double right)
{
    if (!(fabs(at(m, row, col) - right) <= (1 + fabs(right)) / 128)) {
        fprintf(stderr, "element (%lld, %lld) is %g, not %g\n", (long long)row, (long long)col,
                at(m, row, col), right);
        exit(EXIT_FAILURE);
    }
}

static inline double dot(const matrix *a, int64_t row_of_a, const matrix *b, int64_t row_of_b)
{
    double sum = 0;
    for (int64_t i = 0; i < a->cols; i++)
        sum += at(a, row_of_a, i) * at(b, row_of_b, i);
    return sum;
}

/* d = a * transpose(b), on one row in 37: the host is slow. */
static inline void expect_product(const matrix *a, const matrix *b, const matrix *d)
{
    for (int64_t row = d->rows - 1; row >= 0; row -= 37)
        for (int64_t col = 0; col < d->cols; col++)
            expect_element(d, row, col, dot(a, row, b, col));
}

static inline void expect_normalized(const matrix *x, const matrix *scale, const matrix *bias,
                                     const matrix *y)
{
    for (int64_t row = 0; row < x->rows; row++) {
        double mean = 0, variance = 0;
        for (int64_t col = 0; col < x->cols; col++)
            mean += at(x, row, col) / (double)x->cols;
        for (int64_t col = 0; col < x->cols; col++)
            variance += pow(at(x, row, col) - mean, 2) / (double)x->cols;
        for (int64_t col = 0; col < x->cols; col++) {
            double normal = (at(x, row, col) - mean) / sqrt(variance + 1e-5);
            expect_element(y, row, col, normal * at(scale, 0, col) + at(bias, 0, col));
        }
    }
}
