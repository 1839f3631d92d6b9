/* The part of cuBLASLt's binary interface that is used here, which is the same in CUDA 12 and 13.
 * Declaring it spares the build a 400 MB package for one header. tests/unit/cublaslt_abi.c checks
 * it against cublasLt.h wherever that is installed. Private to lib/cuda. */
#pragma once

#include <kernelselect/base.h>

/* Our name, its value, and NVIDIA's name. */
#define LT_CONSTANTS(X)                                                                            \
    X(LT_SUCCESS, 0, CUBLAS_STATUS_SUCCESS)                                                        \
    X(LT_ALLOC_FAILED, 3, CUBLAS_STATUS_ALLOC_FAILED)                                              \
    X(LT_INVALID_VALUE, 7, CUBLAS_STATUS_INVALID_VALUE)                                            \
    X(LT_ARCH_MISMATCH, 8, CUBLAS_STATUS_ARCH_MISMATCH)                                            \
    X(LT_NOT_SUPPORTED, 15, CUBLAS_STATUS_NOT_SUPPORTED)                                           \
    X(LT_F32, 0, CUDA_R_32F)                                                                       \
    X(LT_F16, 2, CUDA_R_16F)                                                                       \
    X(LT_BF16, 14, CUDA_R_16BF)                                                                    \
    X(LT_COMPUTE_F32, 68, CUBLAS_COMPUTE_32F)                                                      \
    X(LT_COMPUTE_TF32, 77, CUBLAS_COMPUTE_32F_FAST_TF32)                                           \
    X(LT_TRANSPOSED, 1, CUBLAS_OP_T)                                                               \
    X(LT_DESC_TRANSA, 3, CUBLASLT_MATMUL_DESC_TRANSA)                                              \
    X(LT_DESC_TRANSB, 4, CUBLASLT_MATMUL_DESC_TRANSB)                                              \
    X(LT_DESC_EPILOGUE, 7, CUBLASLT_MATMUL_DESC_EPILOGUE)                                          \
    X(LT_DESC_BIAS_POINTER, 8, CUBLASLT_MATMUL_DESC_BIAS_POINTER)                                  \
    X(LT_EPILOGUE_DEFAULT, 1, CUBLASLT_EPILOGUE_DEFAULT)                                           \
    X(LT_EPILOGUE_RELU, 2, CUBLASLT_EPILOGUE_RELU)                                                 \
    X(LT_EPILOGUE_BIAS, 4, CUBLASLT_EPILOGUE_BIAS)                                                 \
    X(LT_EPILOGUE_GELU, 32, CUBLASLT_EPILOGUE_GELU)                                                \
    X(LT_LAYOUT_BATCH_COUNT, 5, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)                                \
    X(LT_LAYOUT_BATCH_STRIDE, 6, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)                      \
    X(LT_PREF_WORKSPACE_BYTES, 1, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)                        \
    X(LT_PREF_REDUCTIONS, 3, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)                           \
    X(LT_PREF_ALIGNMENT_A, 5, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)                          \
    X(LT_PREF_ALIGNMENT_B, 6, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)                          \
    X(LT_PREF_ALIGNMENT_C, 7, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)                          \
    X(LT_PREF_ALIGNMENT_D, 8, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)                          \
    X(LT_REDUCE_IN_COMPUTE_TYPE, 2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)

#define LT_ENUMERATE(name, value, nvidia_name) name = (value),
enum { LT_CONSTANTS(LT_ENUMERATE) };
#undef LT_ENUMERATE

typedef struct lt_handle lt_handle;
typedef struct lt_product lt_product; /* cublasLtMatmulDesc_t */
typedef struct lt_layout lt_layout;
typedef struct lt_preference lt_preference;

typedef struct lt_algorithm {
    uint64_t opaque[8];
} lt_algorithm;

typedef struct lt_heuristic_result {
    lt_algorithm algorithm;
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} lt_heuristic_result;

/* Each name follows "cublasLt", and each gives a status. */
// clang-format off
#define LT_FUNCTIONS(X)                                                                            \
    X(Create, lt_handle **)                                                                        \
    X(Destroy, lt_handle *)                                                                        \
    X(MatmulDescCreate, lt_product **, int compute_type, int scale_type)                           \
    X(MatmulDescSetAttribute, lt_product *, int attribute, const void *value, size_t size)         \
    X(MatmulDescDestroy, lt_product *)                                                             \
    X(MatrixLayoutCreate, lt_layout **, int type, uint64_t rows, uint64_t cols, int64_t ld)        \
    X(MatrixLayoutSetAttribute, lt_layout *, int attribute, const void *value, size_t size)        \
    X(MatrixLayoutDestroy, lt_layout *)                                                            \
    X(MatmulPreferenceCreate, lt_preference **)                                                    \
    X(MatmulPreferenceSetAttribute, lt_preference *, int attribute, const void *value, size_t size)\
    X(MatmulPreferenceDestroy, lt_preference *)                                                    \
    X(MatmulAlgoGetHeuristic, lt_handle *, lt_product *, lt_layout *a, lt_layout *b, lt_layout *c, \
      lt_layout *d, lt_preference *, int most, lt_heuristic_result *results, int *count)           \
    X(Matmul, lt_handle *, lt_product *, const void *alpha, const void *a, lt_layout *,            \
      const void *b, lt_layout *, const void *beta, const void *c, lt_layout *, void *d,           \
      lt_layout *, const lt_algorithm *, void *workspace, size_t workspace_bytes, ks_stream)
// clang-format on
