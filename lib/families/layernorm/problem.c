/* From a caller's arguments to the problem that they pose. */
#include <math.h>

#include "base/numbers.h"
#include "base/sized.h"
#include "families/layernorm/layernorm.h"

/* Far past any memory, and small enough that no offset in bytes overflows. */
#define MAX_SPAN (INT64_C(1) << 60)

const ksi_size ksi_layernorm_sizes[SIZE_COUNT] = {
    [SIZE_ROWS] = {.name = "rows", .fallback = KSI_REQUIRED},
    [SIZE_COLS] = {.name = "cols", .fallback = KSI_REQUIRED},
};

static const ks_dtype dtypes[] = {KS_F16, KS_BF16, KS_F32};
static const char *const norms[] = {"layer", "rms"};
static const char *const affines[] = {"both", "scale", "bias", "none"};
static const char *const residuals[] = {"none", "add", "sum"};
static const char *const answers[] = {"no", "yes"};

const ksi_trait ksi_layernorm_traits[TRAIT_COUNT] = {
    [TRAIT_DTYPE] = {"dtype", KSI_DTYPES(dtypes), .distance = 0.5},
    [TRAIT_NORM] = {"norm", KSI_VALUES(norms), .quiet = true, .distance = 0.25},
    [TRAIT_AFFINE] = {"affine", KSI_VALUES(affines), .quiet = true, .distance = 0.25},
    [TRAIT_RESIDUAL] = {"residual", KSI_VALUES(residuals), .quiet = true, .distance = 1},
    [TRAIT_UNALIGNED] = {"unaligned", KSI_VALUES(answers), .quiet = true, .distance = 1},
    [TRAIT_INVARIANT] = {"batch_invariant", KSI_VALUES(answers), .quiet = true, .distance = 0.1},
};

static int vector_width(ks_dtype dtype)
{
    return LAYERNORM_VECTOR_BYTES / ksi_dtypes[dtype].size;
}

layernorm_shape ksi_layernorm_shape(const ks_problem *problem)
{
    const uint8_t *trait = problem->trait;
    layernorm_shape shape = {
        .rows = problem->size[SIZE_ROWS],
        .cols = problem->size[SIZE_COLS],
        .dtype = dtypes[trait[TRAIT_DTYPE]],
        .rms = trait[TRAIT_NORM],
        .has_scale = !(trait[TRAIT_AFFINE] & WITHOUT_SCALE),
        .has_bias = !(trait[TRAIT_AFFINE] & WITHOUT_BIAS),
        .has_residual = trait[TRAIT_RESIDUAL] != RESIDUAL_NONE,
        .has_sum = trait[TRAIT_RESIDUAL] == RESIDUAL_SUM,
        .batch_invariant = trait[TRAIT_INVARIANT],
    };
    shape.width = vector_width(shape.dtype);
    shape.vectors = ksi_max(shape.cols / shape.width, 1);
    shape.input_bytes = shape.vectors * LAYERNORM_VECTOR_BYTES * (1 + shape.has_residual);
    shape.aligned = !trait[TRAIT_UNALIGNED] && shape.cols % shape.width == 0;
    return shape;
}

ks_status ksi_layernorm_settle_problem(ks_problem *problem)
{
    for (size_t i = SIZE_ROWS; i <= SIZE_COLS; i++) {
        const char *name = problem->family->sizes[i].name;
        long long size = problem->size[i];
        if (size < 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "%s is negative: %lld", name, size);
        if (size > INT32_MAX)
            return ksi_fail(KS_ERROR_LIMIT, "%s is %lld, past the limit of 2^31 - 1", name, size);
    }

    /* A width that is no whole number of vectors says it all, so the problem has one spelling. */
    ks_dtype dtype = dtypes[problem->trait[TRAIT_DTYPE]];
    if (problem->size[SIZE_COLS] % vector_width(dtype) != 0)
        problem->trait[TRAIT_UNALIGNED] = false;
    return KS_OK;
}

/* The rows of an input may overlap, as in a view of sliding windows; those of an output may not. */
static ks_status settle_stride(const ks_layernorm_args *args, const char *name, bool is_output,
                               int64_t *stride)
{
    int64_t span;
    if (*stride == 0)
        *stride = args->cols;
    if (*stride < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is negative: %lld", name, (long long)*stride);
    if (is_output && *stride < args->cols && args->rows > 1)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is %lld, so rows of %lld columns would overlap",
                        name, (long long)*stride, (long long)args->cols);
    if (__builtin_mul_overflow(*stride, args->rows, &span) || span > MAX_SPAN)
        return ksi_fail(KS_ERROR_LIMIT, "%s is %lld, so the rows span more than 2^60 elements",
                        name, (long long)*stride);
    return KS_OK;
}

static ks_status settle_strides(ks_layernorm_args *args)
{
    KSI_TRY(settle_stride(args, "x_stride", false, &args->x_stride));
    KSI_TRY(settle_stride(args, "y_stride", true, &args->y_stride));
    KSI_TRY(settle_stride(args, "residual_stride", false, &args->residual_stride));
    KSI_TRY(settle_stride(args, "sum_stride", true, &args->sum_stride));

    bool shifted =
        (args->y == args->x && args->y_stride != args->x_stride) ||
        (args->sum && args->sum == args->x && args->sum_stride != args->x_stride) ||
        (args->sum && args->sum == args->residual && args->sum_stride != args->residual_stride);
    if (shifted && args->x && args->rows > 1)
        return ksi_fail(KS_ERROR_ARGUMENT, "an output in place needs the stride of its input");
    return KS_OK;
}

static ks_status check_pointer(const void *pointer, const char *name, size_t element_bytes)
{
    if ((uintptr_t)pointer & (element_bytes - 1))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is not aligned to its elements of %zu bytes", name,
                        element_bytes);
    return KS_OK;
}

static ks_status check_buffers(const ks_layernorm_args *args, bool needed)
{
    if (needed && (!args->x || !args->y))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is NULL", args->x ? "y" : "x");
    if (args->sum && !args->residual)
        return ksi_fail(KS_ERROR_ARGUMENT, "sum is given, but no residual to add to x");
    if (needed && args->sum == args->y)
        return ksi_fail(KS_ERROR_ARGUMENT, "y and sum are the same buffer");

    size_t bytes = ksi_dtype_size(args->dtype);
    KSI_TRY(check_pointer(args->x, "x", bytes));
    KSI_TRY(check_pointer(args->y, "y", bytes));
    KSI_TRY(check_pointer(args->scale, "scale", bytes));
    KSI_TRY(check_pointer(args->bias, "bias", bytes));
    KSI_TRY(check_pointer(args->residual, "residual", bytes));
    KSI_TRY(check_pointer(args->sum, "sum", bytes));
    KSI_TRY(check_pointer(args->mean, "mean", sizeof(float)));
    return check_pointer(args->rstd, "rstd", sizeof(float));
}

static bool rows_are_aligned(const ks_layernorm_args *args)
{
    uintptr_t addresses = (uintptr_t)args->x | (uintptr_t)args->y | (uintptr_t)args->scale |
                          (uintptr_t)args->bias | (uintptr_t)args->residual | (uintptr_t)args->sum;
    int64_t strides = args->x_stride | args->y_stride |
                      (args->residual ? args->residual_stride : 0) |
                      (args->sum ? args->sum_stride : 0);
    return addresses % LAYERNORM_VECTOR_BYTES == 0 && strides % vector_width(args->dtype) == 0;
}

ks_status ksi_layernorm_read_arguments(const ks_layernorm_args *given, bool launching,
                                       ks_layernorm_args *args, ks_problem *problem)
{
    if (!given)
        return ksi_fail(KS_ERROR_ARGUMENT, "the arguments of the LayerNorm are NULL");
    KSI_TRY(KSI_READ_SIZED(args, given));
    int dtype = ksi_dtype_find(dtypes, KSI_COUNT(dtypes), args->dtype);
    if (dtype < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "dtype is %s; LayerNorm takes KS_F16, KS_BF16 or KS_F32",
                        ks_dtype_name(args->dtype));
    if (!isfinite(args->epsilon) || args->epsilon < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "epsilon must be finite and not negative, not %g",
                        args->epsilon);

    problem->size[SIZE_ROWS] = args->rows;
    problem->size[SIZE_COLS] = args->cols;
    uint8_t *trait = problem->trait;
    trait[TRAIT_DTYPE] = (uint8_t)dtype;
    trait[TRAIT_NORM] = args->rms;
    trait[TRAIT_AFFINE] = (args->scale ? 0 : WITHOUT_SCALE) | (args->bias ? 0 : WITHOUT_BIAS);
    trait[TRAIT_RESIDUAL] = args->sum        ? RESIDUAL_SUM
                            : args->residual ? RESIDUAL_ADD
                                             : RESIDUAL_NONE;
    trait[TRAIT_UNALIGNED] = !rows_are_aligned(args);
    trait[TRAIT_INVARIANT] = args->batch_invariant;
    KSI_TRY(ksi_layernorm_settle_problem(problem));
    KSI_TRY(settle_strides(args));
    return check_buffers(args, launching && args->rows > 0 && args->cols > 0);
}

void ks_layernorm_args_init(ks_layernorm_args *args, size_t size)
{
    const ks_layernorm_args defaults = {KS_LAYERNORM_ARGS_INIT};
    if (!args || size < sizeof size)
        return;
    args->struct_size = size;
    (void)ksi_write_sized(args, &defaults, sizeof defaults); /* a bad size fails at its first use */
}
