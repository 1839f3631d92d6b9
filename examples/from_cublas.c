/* A replacement for cublasGemmStridedBatchedEx(), checked against cuBLAS itself. */
#include <cublas_v2.h>

#include "example.h"

/* cuBLAS's arguments, in its order, for column-major bf16 matrices. */
static ks_status column_major_gemm(ks_context *ks, bool transa, bool transb, int m, int n, int k,
                                   float alpha, const void *a, int lda, int64_t stride_a,
                                   const void *b, int ldb, int64_t stride_b, float beta, void *c,
                                   int ldc, int64_t stride_c, int batch, ks_stream stream)
{
    if (batch == 0)
        return KS_OK;
    const ks_layout layouts[2][2] = {{KS_LAYOUT_NN, KS_LAYOUT_NT}, {KS_LAYOUT_TN, KS_LAYOUT_TT}};
    ks_gemm_args args = {KS_GEMM_ARGS_SCALED(alpha), .beta = beta, .dtype = KS_BF16,
                         .layout = layouts[transb][transa]};
    args.m = n, args.n = m, args.k = k, args.batch = batch;
    args.a = b, args.lda = ldb, args.stride_a = stride_b;
    args.b = a, args.ldb = lda, args.stride_b = stride_a;
    args.c = c, args.ldc = ldc, args.stride_c = stride_c;
    args.d = c, args.ldd = ldc, args.stride_d = stride_c;
    return ks_gemm(ks, &args, stream);
}

static void check_cublas(cublasStatus_t status)
{
    if (status != CUBLAS_STATUS_SUCCESS) {
        fprintf(stderr, "%s\n", cublasGetStatusString(status));
        exit(EXIT_FAILURE);
    }
}

/* No two sizes or strides are equal, so that mixing any up would show. */
enum { M = 72, N = 40, K = 104, LDA = 112, LDB = 120, LDC = 80, COLUMNS = 128, MOST_BATCH = 3 };

static void compare(ks_context *ks, cublasHandle_t cublas, bool transa, bool transb, int batch)
{
    const int64_t columns = (int64_t)MOST_BATCH * COLUMNS;
    const matrix a = random_matrix(columns, LDA), b = random_matrix(columns, LDB);
    const matrix ours = random_matrix(columns, LDC), theirs = random_matrix(columns, LDC);
    check_cuda(cudaMemcpy(theirs.gpu, ours.gpu, matrix_bytes(&ours), cudaMemcpyDeviceToDevice));
    const int64_t stride_a = a.cols * COLUMNS, stride_b = b.cols * COLUMNS,
                  stride_c = ours.cols * COLUMNS;
    const float alpha = 0.5F, beta = -2;

    check(column_major_gemm(ks, transa, transb, M, N, K, alpha, a.gpu, LDA, stride_a, b.gpu, LDB,
                            stride_b, beta, ours.gpu, LDC, stride_c, batch, NULL));
    check_cublas(cublasGemmStridedBatchedEx(
        cublas, transa ? CUBLAS_OP_T : CUBLAS_OP_N, transb ? CUBLAS_OP_T : CUBLAS_OP_N, M, N, K,
        &alpha, a.gpu, CUDA_R_16BF, LDA, stride_a, b.gpu, CUDA_R_16BF, LDB, stride_b, &beta,
        theirs.gpu, CUDA_R_16BF, LDC, stride_c, batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));

    download(&ours);
    download(&theirs);
    for (int64_t i = 0; i < columns * LDC; i++)
        expect_element(&ours, i / LDC, i % LDC, at(&theirs, i / LDC, i % LDC));
    const matrix all[] = {a, b, ours, theirs};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free_matrix(&all[i]);
}

int main(void)
{
    require_gpu();
    ks_context *ks;
    cublasHandle_t cublas;
    check(ks_context_create(NULL, &ks));
    check_cublas(cublasCreate(&cublas));
    for (int batch = 0; batch <= MOST_BATCH; batch++)
        for (int transposes = 0; transposes < 4; transposes++)
            compare(ks, cublas, transposes & 1, transposes & 2, batch);
    puts("Each product is right: it matches cuBLAS.");
    check_cublas(cublasDestroy(cublas));
    ks_context_release(ks);
    return EXIT_SUCCESS;
}
