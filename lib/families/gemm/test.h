/* The data on which the candidates of both GEMM families are checked and timed, and the reference.
 */
#pragma once

#include "model/family.h"

ks_status ksi_gemm_test(const ks_problem *, ksi_test *);
ks_status ksi_gemm_test_launch(const ks_device *, const ks_problem *, const ks_config *,
                               void *const *buffers, ksi_launch *);
ks_status ksi_gemm_reference(const ks_problem *, void *const *buffers, ksi_build *, ksi_launch *);
