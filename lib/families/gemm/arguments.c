#include "families/gemm/arguments.h"

#include <math.h>

#include "base/numbers.h"
#include "base/sized.h"
#include "families/gemm/rules.h"

#define LARGEST_STRIDE (INT64_C(1) << 37) /* in elements; a tensor map's stay below 2^40 bytes */

static bool is_stride(int64_t stride)
{
    return stride >= 0 && stride <= LARGEST_STRIDE;
}

static bool is_aligned(const void *address, int64_t bytes)
{
    return ((uintptr_t)address & (uintptr_t)(bytes - 1)) == 0;
}

/* Fills in the default `ld`. `letter` names the matrix, whose rows have `width` elements. */
static inline ks_status settle_matrix(gemm_matrix *x, char letter, int64_t width,
                                      int64_t element_bytes, bool needed)
{
    if (x->ld == 0)
        x->ld = width;
    if (needed && !x->data)
        return ksi_fail(KS_ERROR_ARGUMENT, "the matrix %c is NULL", letter);
    if (!is_aligned(x->data, element_bytes))
        return ksi_fail(KS_ERROR_ARGUMENT, "the matrix %c is not aligned to its elements", letter);
    if (x->ld < width || x->ld > LARGEST_STRIDE)
        return ksi_fail(KS_ERROR_ARGUMENT, "ld%c is %lld, but must be from %lld, a row, to 2^37",
                        letter, x->ld, (long long)width);
    if (!is_stride(x->batch.inner) || !is_stride(x->batch.outer))
        return ksi_fail(KS_ERROR_ARGUMENT, "%sstride_%c is %lld, but must be from 0 to 2^37",
                        is_stride(x->batch.inner) ? "outer_" : "", letter,
                        is_stride(x->batch.inner) ? x->batch.outer : x->batch.inner);
    return KS_OK;
}

static bool rows_are_aligned(const gemm_matrix *x, int64_t element_bytes)
{
    return is_aligned(x->data, 16) &&
           ((x->ld | x->batch.inner | x->batch.outer) * element_bytes & 15) == 0;
}

/* A level of the batch that has one product has no stride. */
static gemm_batch_strides strides_of(const ks_gemm_args *args, int64_t inner, int64_t outer)
{
    return (gemm_batch_strides){args->batch > 1 ? inner : 0, args->outer_batch > 1 ? outer : 0};
}

static ks_status read_matrices(const ks_gemm_args *args, bool launching, gemm_call *call)
{
    gemm_shape *shape = &call->shape;
    gemm_operands *op = &call->operands;
    op->a =
        (gemm_matrix){args->a, args->lda, strides_of(args, args->stride_a, args->outer_stride_a)};
    op->b =
        (gemm_matrix){args->b, args->ldb, strides_of(args, args->stride_b, args->outer_stride_b)};
    op->c =
        (gemm_matrix){args->c, args->ldc, strides_of(args, args->stride_c, args->outer_stride_c)};
    op->d =
        (gemm_matrix){args->d, args->ldd, strides_of(args, args->stride_d, args->outer_stride_d)};

    int64_t in = gemm_element_bytes(shape), out = gemm_output_bytes(shape);
    bool multiplies = launching && shape->k > 0;
    KSI_TRY(settle_matrix(&op->a, 'a', shape->a_transposed ? args->m : args->k, in, multiplies));
    KSI_TRY(settle_matrix(&op->b, 'b', shape->b_transposed ? args->k : args->n, in, multiplies));
    KSI_TRY(settle_matrix(&op->d, 'd', args->n, out, launching));
    KSI_TRY(settle_matrix(&op->c, 'c', args->n, out, launching && shape->has_c));
    if (args->c_is_one_row) {
        if (args->ldc != 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "ldc must be 0 with c_is_one_row");
        op->c.ld = 0;
    }
    if (!is_aligned(args->up, in))
        return ksi_fail(KS_ERROR_ARGUMENT, "the matrix up is not aligned to its elements");

    shape->a_aligned = rows_are_aligned(&op->a, in);
    shape->b_aligned = rows_are_aligned(&op->b, in) && is_aligned(args->up, 16);
    shape->d_aligned = rows_are_aligned(&op->d, out);
    return KS_OK;
}

static ks_status read_scales(const ks_gemm_args *args, const ks_scales *given, const char *name,
                             gemm_scales *scales)
{
    if ((unsigned)given->scaling > KS_SCALING_BLOCK)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s.scaling is %d, which is no ks_scaling", name,
                        (int)given->scaling);
    if (!is_aligned(given->data, sizeof(float)))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s are not aligned to floats", name);
    if (!is_stride(given->stride) || !is_stride(given->k_stride) ||
        !is_stride(given->batch_stride) || !is_stride(given->outer_stride))
        return ksi_fail(KS_ERROR_ARGUMENT, "the strides of %s must be from 0 to 2^37", name);

    *scales = (gemm_scales){given->data,
                            .batch = strides_of(args, given->batch_stride, given->outer_stride)};
    if (given->scaling == KS_SCALING_ROW)
        scales->stride = given->stride ? given->stride : 1;
    if (given->scaling == KS_SCALING_BLOCK) {
        scales->k_stride = given->k_stride ? given->k_stride : 1;
        scales->stride = given->stride ? given->stride
                                       : ksi_ceil_div(args->k, GEMM_SCALE_BLOCK) * scales->k_stride;
    }
    return KS_OK;
}

static ks_status read_scaling(const ks_gemm_args *args, bool launching, gemm_call *call)
{
    const ks_scales *a = &args->a_scales, *b = &args->b_scales;
    gemm_operands *op = &call->operands;
    if (!a->data && !b->data && !args->up_scales && !a->scaling && !b->scaling)
        return KS_OK;
    KSI_TRY(read_scales(args, a, "a_scales", &op->a_scales));
    KSI_TRY(read_scales(args, b, "b_scales", &op->b_scales));
    if ((a->scaling == KS_SCALING_BLOCK) != (b->scaling == KS_SCALING_BLOCK))
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "only one operand has block scales; give both block scales, or each a "
                        "scale per tensor or per row");
    if (!is_aligned(args->up_scales, sizeof(float)))
        return ksi_fail(KS_ERROR_ARGUMENT, "up_scales are not aligned to floats");
    if (launching && call->shape.k > 0) {
        if ((a->scaling && !a->data) || (b->scaling && !b->data))
            return ksi_fail(KS_ERROR_ARGUMENT, "scales per row or per block are NULL");
        if (args->up && !args->up_scales != !b->data)
            return ksi_fail(KS_ERROR_ARGUMENT, "b_scales and up_scales must be given together");
    }
    call->shape.scaling = a->scaling == KS_SCALING_BLOCK ? GEMM_BLOCK_SCALES
                          : a->scaling || b->scaling     ? GEMM_ROW_SCALES
                                                         : GEMM_TENSOR_SCALES;
    return KS_OK;
}

static ks_status check_options(const ks_gemm_args *args)
{
    if ((unsigned)args->layout > KS_LAYOUT_TT)
        return ksi_fail(KS_ERROR_ARGUMENT, "layout is %d, which is no ks_layout",
                        (int)args->layout);
    if ((unsigned)args->activation > KS_ACTIVATION_GELU_EXACT)
        return ksi_fail(KS_ERROR_ARGUMENT, "activation is %d, which is no ks_activation",
                        (int)args->activation);
    if (!args->up && (args->up_bias || args->up_scales))
        return ksi_fail(KS_ERROR_ARGUMENT, "up_bias and up_scales need the matrix up");
    return KS_OK;
}

static ks_status check_addresses(const ks_gemm_args *args, const gemm_shape *shape, bool launching)
{
    if (!is_aligned(args->bias, gemm_output_bytes(shape)) ||
        !is_aligned(args->up_bias, gemm_output_bytes(shape)))
        return ksi_fail(KS_ERROR_ARGUMENT, "the bias is not aligned to its elements");
    if (!is_aligned(args->alpha_on_gpu, sizeof(float)) ||
        !is_aligned(args->beta_on_gpu, sizeof(float)))
        return ksi_fail(KS_ERROR_ARGUMENT, "alpha_on_gpu or beta_on_gpu is not aligned to a float");
    if (!is_aligned(args->workspace, 16) ||
        (args->workspace_bytes > 0 && !args->workspace && launching))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "the workspace must be device memory aligned to 16 bytes");
    return KS_OK;
}

/* `args` has its batch's two levels filled in. `group_ends` is NULL unless it is grouped. */
static ks_status read_call(const ks_gemm_args *args, bool grouped, const int32_t *group_ends,
                           bool launching, gemm_call *call)
{
    KSI_TRY(check_options(args));
    int64_t batch;
    if (args->outer_batch < 0 || __builtin_mul_overflow(args->batch, args->outer_batch, &batch))
        return ksi_fail(args->outer_batch < 0 ? KS_ERROR_ARGUMENT : KS_ERROR_LIMIT,
                        "outer_batch is %lld, but may not be negative, nor take the batch past "
                        "2^31 - 1",
                        (long long)args->outer_batch);
    KSI_TRY(ksi_gemm_check_sizes(args->m, args->n, args->k, batch, grouped));

    gemm_shape *shape = &call->shape;
    *shape = (gemm_shape){
        args->m,
        args->n,
        args->alpha != 0 || args->alpha_on_gpu ? args->k : 0,
        batch,
        .activation = args->activation,
        .bias = !args->bias && !args->up_bias ? GEMM_NO_BIAS
                : args->bias_per_row          ? GEMM_BIAS_PER_ROW
                                              : GEMM_BIAS_PER_COLUMN,
        .a_transposed = gemm_transposes_a(args->layout),
        .b_transposed = gemm_transposes_b(args->layout),
        .has_c = args->beta != 0 || args->beta_on_gpu,
        .gated = args->up != NULL,
        .grouped = grouped,
        .tf32 = args->tf32,
        .fast_accumulate = args->fast_accumulate,
        .batch_invariant = args->batch_invariant,
    };
    gemm_set_types(shape, args->dtype, args->b_dtype, args->out_dtype);
    KSI_TRY(ksi_gemm_check_types(shape));

    call->operands = (gemm_operands){
        (int)shape->m,
        (int)shape->n,
        (int)shape->k,
        (int)batch,
        .inner_batch = gemm_divisor_of(args->batch),
        .alpha = args->alpha,
        .beta = args->beta,
        .alpha_on_gpu = args->alpha_on_gpu,
        .beta_on_gpu = args->beta_on_gpu,
        .bias = args->bias,
        .up = args->up,
        .up_bias = args->up_bias,
        .group_ends = group_ends,
        .up_scales = args->up_scales,
    };
    call->workspace = args->workspace;
    call->workspace_bytes = args->workspace_bytes;

    launching &= !gemm_is_empty(shape);
    KSI_TRY(read_matrices(args, launching, call));
    KSI_TRY(read_scaling(args, launching, call));
    KSI_TRY(check_addresses(args, shape, launching));
    KSI_TRY(ksi_gemm_settle_shape(shape));
    return launching ? ksi_gemm_check_overlap(call) : KS_OK;
}

ks_status ksi_gemm_read_arguments(const ks_gemm_args *given, bool launching, gemm_call *call)
{
    ks_gemm_args args;
    KSI_TRY(KSI_READ_SIZED(&args, given));
    if (args.batch == 0)
        args.batch = 1;
    if (args.outer_batch == 0)
        args.outer_batch = 1;
    return read_call(&args, false, NULL, launching, call);
}

/* What the scales of one group's B take up, with their padding. */
static int64_t floats_of_a_group(const ks_scales *scales, int64_t n, int64_t k)
{
    double stride = (double)ksi_max(scales->stride, 1);
    double floats = scales->scaling == KS_SCALING_ROW ? (double)n * stride : 0;
    if (scales->scaling == KS_SCALING_BLOCK) {
        double along_k = (double)(ksi_ceil_div(k, GEMM_SCALE_BLOCK) * ksi_max(scales->k_stride, 1));
        double along_n = (double)ksi_ceil_div(n, GEMM_SCALE_BLOCK);
        floats = fmax(along_k, along_n * (scales->stride ? stride : along_k));
    }
    return (int64_t)fmin(floats, 0x1p62);
}

ks_status ksi_grouped_gemm_read_arguments(const ks_grouped_gemm_args *given, bool launching,
                                          gemm_call *call)
{
    ks_grouped_gemm_args args;
    KSI_TRY(KSI_READ_SIZED(&args, given));
    if (args.layout != KS_LAYOUT_NN && args.layout != KS_LAYOUT_NT)
        return ksi_fail(KS_ERROR_ARGUMENT, "layout is %d; use KS_LAYOUT_NN or KS_LAYOUT_NT",
                        (int)args.layout);
    KSI_TRY(ksi_gemm_check_sizes(args.rows, args.n, args.k, args.groups, true));
    if (launching && args.groups > 0 && (!args.ends || !is_aligned(args.ends, sizeof *args.ends)))
        return ksi_fail(KS_ERROR_ARGUMENT, "ends is NULL, or not aligned to its elements");

    bool nt = args.layout == KS_LAYOUT_NT;
    int64_t ldb = args.ldb ? args.ldb : nt ? args.k : args.n;
    if (args.stride_b == 0 && __builtin_mul_overflow(ldb, nt ? args.n : args.k, &args.stride_b))
        return ksi_fail(KS_ERROR_ARGUMENT, "ldb is %lld, which is too large", (long long)ldb);

    /* B's scales follow the groups too, unless the caller says otherwise. */
    if (args.b_scales.batch_stride == 0 && is_stride(args.b_scales.stride) &&
        is_stride(args.b_scales.k_stride))
        args.b_scales.batch_stride = floats_of_a_group(&args.b_scales, args.n, args.k);
    args.a_scales.batch_stride = 0;

    const ks_gemm_args batch = {
        .alpha = 1,
        .m = args.rows,
        .n = args.n,
        .k = args.k,
        .dtype = args.dtype,
        .b_dtype = args.b_dtype,
        .out_dtype = args.out_dtype,
        .layout = args.layout,
        .a = args.a,
        .b = args.b,
        .up = args.up,
        .d = args.d,
        .lda = args.lda,
        .ldb = args.ldb,
        .ldd = args.ldd,
        .batch = args.groups,
        .outer_batch = 1,
        .stride_b = args.stride_b,
        .a_scales = args.a_scales,
        .b_scales = args.b_scales,
        .up_scales = args.up_scales,
        .activation = args.activation,
        .fast_accumulate = args.fast_accumulate,
    };
    return read_call(&batch, true, args.ends, launching, call);
}

void ks_gemm_args_init(ks_gemm_args *args, size_t size)
{
    if (!args || size < sizeof size)
        return;
    args->struct_size = size;
    ksi_write_sized(args, &(ks_gemm_args){KS_GEMM_ARGS_INIT}, sizeof *args);
}
