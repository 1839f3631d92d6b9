/* A GEMM as a ks_problem, and back as a shape. The grouped family has the same traits, less some.
 */
#pragma once

#include "families/gemm/shape.h"
#include "model/family.h"

enum { GEMM_SIZE_COUNT = 4, GEMM_TRAIT_COUNT = 12, GROUPED_TRAIT_COUNT = 9 };
extern const ksi_size ksi_gemm_sizes[GEMM_SIZE_COUNT], ksi_grouped_gemm_sizes[GEMM_SIZE_COUNT];
extern const ksi_trait ksi_gemm_traits[GEMM_TRAIT_COUNT];
extern const ksi_trait ksi_grouped_gemm_traits[GROUPED_TRAIT_COUNT];

/* For a problem of either family. */
gemm_shape ksi_gemm_shape(const ks_problem *problem);
ks_status ksi_gemm_settle_problem(ks_problem *problem);

/* Fills the sizes and traits of a problem that has its family, from a shape that has been settled.
 */
void ksi_gemm_pose(const gemm_shape *shape, ks_problem *problem);
