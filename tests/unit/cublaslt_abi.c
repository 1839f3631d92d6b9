/* Compiles only if the library's own declarations of cuBLASLt agree with NVIDIA's header. */
#include <cublasLt.h>

#include "cuda/cublaslt_abi.h"

#define AGREES(name, value, nvidia_name) _Static_assert((int)(name) == (int)(nvidia_name), #name);
LT_CONSTANTS(AGREES)

_Static_assert((LT_EPILOGUE_RELU | LT_EPILOGUE_BIAS) == CUBLASLT_EPILOGUE_RELU_BIAS &&
                   (LT_EPILOGUE_GELU | LT_EPILOGUE_BIAS) == CUBLASLT_EPILOGUE_GELU_BIAS,
               "epilogues combine as bits");
_Static_assert(sizeof(lt_algorithm) == sizeof(cublasLtMatmulAlgo_t), "an algorithm");
_Static_assert(sizeof(lt_heuristic_result) == sizeof(cublasLtMatmulHeuristicResult_t) &&
                   offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0,
               "a result");
