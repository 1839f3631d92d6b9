/* What the GEMM family gives its kernels: a gemm_shape, and at a launch gemm_operands. */
#pragma once

#include <kernelselect/gemm.h>

#include "gemm/params.h"
#include "model/dtype.h"
#include "model/shortlist.h"

/* A problem, unpacked. k is 0 if A and B are not to be read. */
typedef struct gemm_shape {
    int64_t m, n, k, batch;
    ks_dtype dtype;
    ks_activation activation;
    bool a_transposed, b_transposed;
    bool a_aligned, b_aligned, d_aligned; /* all rows start on 16 bytes, and D's end on them */
    bool has_c, has_bias, tf32, batch_invariant;
} gemm_shape;

_Static_assert(sizeof(gemm_shape) <= KSI_SHAPE_BYTES, "the shape fits");

/* Tiles are taken column by column, in bands of this many rows unless tuning finds better. */
enum { GEMM_USUAL_BAND = 8 };

/* Adds the defines that kernels/gemm/epilogue.cuh lists. */
static inline void ksi_gemm_define_shape(ksi_build *build, const gemm_shape *shape)
{
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "A_TRANSPOSED", shape->a_transposed);
    ksi_build_define(build, "B_TRANSPOSED", shape->b_transposed);
    ksi_build_define(build, "D_ALIGNED", shape->d_aligned);
    ksi_build_define(build, "HAS_C", shape->has_c);
    ksi_build_define(build, "HAS_BIAS", shape->has_bias);
    ksi_build_define(build, "ACTIVATION", shape->activation);
}
