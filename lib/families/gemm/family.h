/* Shared by the files of the GEMM family. */
#pragma once

#include "families/gemm/shape.h"
#include "model/kernel_family.h"

enum { GEMM_SIZE_COUNT = 4, GEMM_TRAIT_COUNT = 7 };
extern const ksi_size ksi_gemm_sizes[GEMM_SIZE_COUNT];
extern const ksi_trait ksi_gemm_traits[GEMM_TRAIT_COUNT];

ks_status ksi_gemm_settle_problem(ks_problem *problem);
gemm_shape ksi_gemm_shape(const ks_problem *problem);

/* As ksi_gemm_settle(), for a problem that arrives with its family set. */
ks_status ksi_gemm_read_arguments(const ks_gemm_args *given, bool launching, ks_gemm_args *args,
                                  ks_problem *problem);

ks_status ksi_gemm_test(const ks_problem *, ksi_test *);
ks_status ksi_gemm_test_launch(const ks_device *, const ks_problem *, const ks_config *,
                               void *const *buffers, ksi_launch *);
ks_status ksi_gemm_reference(const ks_problem *, void *const *buffers, ksi_build *, ksi_launch *);
