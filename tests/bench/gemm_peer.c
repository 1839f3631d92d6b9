/* cuBLASLt is column-major, so it computes the transpose of D, from B and A. */
#include <cublasLt.h>

#include "gemm.h"

#define LT(call) MUST(call, "cuBLASLt refused")

struct lt_peer {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulHeuristicResult_t choices[PEER_CHOICES];
    int choice_count;
};

static cublasLtHandle_t library;

static cublasLtMatrixLayout_t layout_of(ks_dtype dtype, int32_t batch, int64_t rows, int64_t cols,
                                        bool transposed)
{
    cudaDataType_t type = dtype == KS_F16    ? CUDA_R_16F
                          : dtype == KS_BF16 ? CUDA_R_16BF
                                             : CUDA_R_32F;
    int64_t width = transposed ? rows : cols, lines = transposed ? cols : rows;
    cublasLtMatrixLayout_t layout;
    LT(cublasLtMatrixLayoutCreate(&layout, type, (uint64_t)width, (uint64_t)lines, width));
    if (batch > 1) {
        int64_t stride = rows * cols;
        LT(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                            sizeof batch));
        LT(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                            &stride, sizeof stride));
    }
    return layout;
}

static void set(const lt_peer *peer, cublasLtMatmulDescAttributes_t attribute, int32_t value)
{
    LT(cublasLtMatmulDescSetAttribute(peer->product, attribute, &value, sizeof value));
}

static void describe(lt_peer *peer, const ks_gemm_args *args)
{
    static const cublasLtEpilogue_t epilogues[][2] = {
        [KS_ACTIVATION_NONE] = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
        [KS_ACTIVATION_RELU] = {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
        [KS_ACTIVATION_GELU] = {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS},
    };
    MUST(args->activation > KS_ACTIVATION_GELU, "cuBLASLt has neither SiLU nor the exact GELU");
    bool a_transposed = args->layout == KS_LAYOUT_TN || args->layout == KS_LAYOUT_TT;
    bool b_transposed = args->layout == KS_LAYOUT_NT || args->layout == KS_LAYOUT_TT;
    LT(cublasLtMatmulDescCreate(&peer->product,
                                args->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                CUDA_R_32F));
    set(peer, CUBLASLT_MATMUL_DESC_TRANSA, b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(peer, CUBLASLT_MATMUL_DESC_TRANSB, a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(peer, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogues[args->activation][args->bias != NULL]);
    if (args->bias)
        LT(cublasLtMatmulDescSetAttribute(peer->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                          &args->bias, sizeof args->bias));
    int32_t batch = (int32_t)args->batch;
    peer->a = layout_of(args->dtype, batch, args->m, args->k, a_transposed);
    peer->b = layout_of(args->dtype, batch, args->k, args->n, b_transposed);
    peer->d = layout_of(args->out_dtype, batch, args->m, args->n, false);
}

lt_peer *peer_create(const ks_gemm_args *args)
{
    if (!library)
        LT(cublasLtCreate(&library));
    lt_peer *created = calloc(1, sizeof *created);
    MUST(!created, "out of memory");
    describe(created, args);

    cublasLtMatmulPreference_t preference;
    LT(cublasLtMatmulPreferenceCreate(&preference));
    LT(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                            &args->workspace_bytes, sizeof args->workspace_bytes));
    LT(cublasLtMatmulAlgoGetHeuristic(library, created->product, created->b, created->a, created->d,
                                      created->d, preference, PEER_CHOICES, created->choices,
                                      &created->choice_count));
    LT(cublasLtMatmulPreferenceDestroy(preference));
    MUST(created->choice_count == 0, "cuBLASLt has no algorithm");
    return created;
}

int peer_choice_count(const lt_peer *peer)
{
    return peer->choice_count;
}

void peer_gemm(const lt_peer *peer, int choice, const ks_gemm_args *args, cudaStream_t stream)
{
    LT(cublasLtMatmul(library, peer->product, &args->alpha, args->b, peer->b, args->a, peer->a,
                      &args->beta, args->c ? args->c : args->d, peer->d, args->d, peer->d,
                      &peer->choices[choice].algo, args->workspace, args->workspace_bytes, stream));
}

void peer_destroy(lt_peer *peer)
{
    LT(cublasLtMatrixLayoutDestroy(peer->a));
    LT(cublasLtMatrixLayoutDestroy(peer->b));
    LT(cublasLtMatrixLayoutDestroy(peer->d));
    LT(cublasLtMatmulDescDestroy(peer->product));
    free(peer);
}
