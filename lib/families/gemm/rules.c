#include "families/gemm/rules.h"

enum { MOST_GROUPS = 1 << 16 };

ks_status ksi_gemm_check_sizes(int64_t m, int64_t n, int64_t k, int64_t batch, bool grouped)
{
    static const char *const names[2][4] = {{"m", "n", "k", "batch"}, {"rows", "n", "k", "groups"}};
    const int64_t sizes[] = {m, n, k, batch};
    for (size_t i = 0; i < KSI_COUNT(sizes); i++)
        if (sizes[i] < 0 || sizes[i] > INT32_MAX)
            return ksi_fail(sizes[i] < 0 ? KS_ERROR_ARGUMENT : KS_ERROR_LIMIT,
                            "%s is %lld, but may be neither negative nor past 2^31 - 1",
                            names[grouped][i], (long long)sizes[i]);
    if (grouped && batch > MOST_GROUPS)
        return ksi_fail(KS_ERROR_LIMIT, "there are %lld groups, but at most %d are allowed",
                        (long long)batch, MOST_GROUPS);

    /* In doubles, as the products may not fit. A batch may share its inputs, so it has more room.
     */
    double outputs = (double)(m * n) * (grouped ? 1 : (double)batch);
    double inputs = (double)(m + n) * (double)k;
    if (outputs > 0x1p40 || inputs > 0x1p40 || inputs * (double)batch > 0x1p54)
        return ksi_fail(KS_ERROR_LIMIT, "the matrices have more than 2^40 elements");
    return KS_OK;
}

static bool is_16_bit(ks_dtype dtype)
{
    return dtype == KS_F16 || dtype == KS_BF16;
}

static bool is_fp8(ks_dtype dtype)
{
    return dtype == KS_E4M3 || dtype == KS_E5M2;
}

ks_status ksi_gemm_check_types(const gemm_shape *shape)
{
    ks_dtype a = shape->dtype, b = shape->b_dtype, out = shape->out_dtype;
    if (!is_16_bit(a) && !is_fp8(a) && (a != KS_F32 || shape->grouped))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "dtype is %s (%d); use KS_F16, KS_BF16, %sKS_E4M3 or KS_E5M2",
                        ks_dtype_name(a), (int)a, shape->grouped ? "" : "KS_F32, ");
    if (b != a && !(is_fp8(a) && is_fp8(b)))
        return ksi_fail(KS_ERROR_ARGUMENT, "A is %s and B is %s, but only FP8 types may be mixed",
                        ks_dtype_name(a), ks_dtype_name(b));
    if (out != KS_F32 && !(is_fp8(a) ? is_16_bit(out) : out == a))
        return ksi_fail(KS_ERROR_ARGUMENT, "a product of %s cannot give %s; it gives %s, or f32",
                        ks_dtype_name(a), ks_dtype_name(out),
                        is_fp8(a) ? "bf16, f16" : "its own type");
    return KS_OK;
}

static ks_status check_fp8(const gemm_shape *shape)
{
    if (shape->a_transposed || !shape->b_transposed)
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "FP8 needs the layout nt: store A as m by k and B as n by k, so that k is "
                        "contiguous in both");
    if (!shape->a_aligned || !shape->b_aligned)
        return ksi_fail(
            KS_ERROR_UNSUPPORTED,
            "FP8 needs each row of %s to start on 16 bytes: align its address, and make "
            "k, or else its strides, a multiple of 16",
            shape->a_aligned ? "B" : "A");
    return KS_OK;
}

ks_status ksi_gemm_settle_shape(gemm_shape *shape)
{
    if (shape->gated && (shape->has_c || shape->bias == GEMM_BIAS_PER_ROW))
        return ksi_fail(KS_ERROR_UNSUPPORTED, "a gated product takes neither C nor a bias per row");
    if (shape->gated && shape->dtype == KS_F32)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "gating is for 16-bit types and FP8; with f32, run "
                                              "the two products one after the other");
    if (shape->scaling != GEMM_UNSCALED && !gemm_is_fp8(shape))
        return ksi_fail(KS_ERROR_ARGUMENT, "scales are for FP8, and the type is %s",
                        ks_dtype_name(shape->dtype));

    if (gemm_is_fp8(shape) && shape->k == 0) { /* nothing is multiplied, so any kernel will do */
        shape->dtype = shape->b_dtype = shape->out_dtype == KS_F32 ? KS_BF16 : shape->out_dtype;
        shape->scaling = GEMM_UNSCALED;
    }
    if (gemm_is_fp8(shape)) {
        KSI_TRY(check_fp8(shape));
        if (shape->scaling == GEMM_UNSCALED)
            shape->scaling = GEMM_TENSOR_SCALES;
    }
    shape->fast_accumulate &= gemm_is_fp8(shape) && shape->scaling != GEMM_BLOCK_SCALES;
    shape->tf32 &= shape->dtype == KS_F32;

    /* TMA stores whole 16 bytes, so the rows of D must also end on them. */
    shape->d_aligned &= shape->n * gemm_output_bytes(shape) % 16 == 0;
    return KS_OK;
}
