/* Which products the GEMM families compute, whether a call's arguments or a text describes them. */
#pragma once

#include "families/gemm/shape.h"

static inline bool gemm_transposes_a(ks_layout layout)
{
    return layout == KS_LAYOUT_TN || layout == KS_LAYOUT_TT;
}

static inline bool gemm_transposes_b(ks_layout layout)
{
    return layout == KS_LAYOUT_NT || layout == KS_LAYOUT_TT;
}

static inline ks_dtype gemm_usual_output(ks_dtype dtype)
{
    return ksi_dtype_size(dtype) == 1 ? KS_BF16 : dtype;
}

/* KS_DTYPE_NONE asks for the default. */
static inline void gemm_set_types(gemm_shape *shape, ks_dtype a, ks_dtype b, ks_dtype out)
{
    shape->dtype = a;
    shape->b_dtype = b ? b : a;
    shape->out_dtype = out ? out : gemm_usual_output(a);
}

ks_status ksi_gemm_check_sizes(int64_t m, int64_t n, int64_t k, int64_t batch, bool grouped);
ks_status ksi_gemm_check_types(const gemm_shape *shape);

/* For a shape that passed both checks: refuses what does not go together, and drops what makes no
 * difference, so that equal problems have one spelling. */
ks_status ksi_gemm_settle_shape(gemm_shape *shape);
