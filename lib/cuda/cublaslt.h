/* Products that cuBLASLt runs. It is opened on first need. */
#pragma once

#include "model/launch.h"

/* cuBLASLt on one GPU. Threads may share it. */
typedef struct ksi_cublaslt ksi_cublaslt;

/* The GPU's primary context must be current. KS_ERROR_UNAVAILABLE, with advice, if there is none.
 */
ks_status ksi_cublaslt_create(ksi_cublaslt **cublaslt);
void ksi_cublaslt_destroy(ksi_cublaslt *cublaslt);

/* Enqueues the ksi_matmul in the launch's params, with a context on the GPU current.
 * KS_ERROR_UNSUPPORTED, with nothing enqueued, if cuBLASLt cannot take these operands. */
ks_status ksi_cublaslt_launch(ksi_cublaslt *cublaslt, const ksi_launch *launch, ks_stream stream);
