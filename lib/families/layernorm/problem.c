/* From a caller's arguments to the problem that they pose. */
#include <math.h>

#include "base/numbers.h"
#include "base/sized.h"
#include "families/layernorm/layernorm.h"

static const char *const norms[] = {
    [NORM_LAYER] = "layer", [NORM_RMS] = "rms", [NORM_NONE] = "none"};
static const char *const affines[] = {"both", "scale", "bias", "none"};
static const char *const residuals[] = {"none", "add", "sum"};
static const ks_dtype out_dtypes[] = {KS_DTYPE_NONE, KS_E4M3, KS_E5M2};
static const char *const scalings[] = {"row", "block"};

const ksi_trait ksi_layernorm_traits[TRAIT_COUNT] = {
    [TRAIT_DTYPE] = {"dtype", KSI_DTYPES(ksi_norm_dtypes), .distance = 0.5},
    [TRAIT_NORM] = {"norm", KSI_VALUES(norms), .quiet = true, .distance = 0.25},
    [TRAIT_AFFINE] = {"affine", KSI_VALUES(affines), .quiet = true, .distance = 0.25},
    [TRAIT_RESIDUAL] = {"residual", KSI_VALUES(residuals), .quiet = true, .distance = 1},
    [TRAIT_UNALIGNED] = {"unaligned", KSI_VALUES(ksi_norm_answers), .quiet = true, .distance = 1},
    [TRAIT_INVARIANT] = {"batch_invariant", KSI_VALUES(ksi_norm_answers), .quiet = true,
                         .distance = 0.1},
    [TRAIT_WEIGHTS] = {"weights", KSI_DTYPES(ksi_norm_weight_dtypes), .quiet = true,
                       .distance = 0.5},
    [TRAIT_OUT] = {"out", KSI_DTYPES(out_dtypes), .quiet = true, .distance = 1.5},
    [TRAIT_SCALING] = {"scaling", KSI_VALUES(scalings), .quiet = true, .distance = 1},
};

layernorm_shape ksi_layernorm_shape(const ks_problem *problem)
{
    const uint8_t *trait = problem->trait;
    ks_dtype dtype = ksi_norm_dtypes[trait[TRAIT_DTYPE]];
    layernorm_shape shape = {
        .rows = problem->size[SIZE_ROWS],
        .cols = problem->size[SIZE_COLS],
        .dtype = dtype,
        .weight_dtype = trait[TRAIT_WEIGHTS] ? KS_F32 : dtype,
        .out_dtype = trait[TRAIT_OUT] ? out_dtypes[trait[TRAIT_OUT]] : dtype,
        .norm = trait[TRAIT_NORM],
        .scaling = trait[TRAIT_OUT] ? SCALING_ROW + trait[TRAIT_SCALING] : SCALING_NONE,
        .width = ksi_norm_width(dtype),
        .has_scale = !(trait[TRAIT_AFFINE] & WITHOUT_SCALE),
        .has_bias = !(trait[TRAIT_AFFINE] & WITHOUT_BIAS),
        .has_residual = trait[TRAIT_RESIDUAL] != RESIDUAL_NONE,
        .has_sum = trait[TRAIT_RESIDUAL] == RESIDUAL_SUM,
        .batch_invariant = trait[TRAIT_INVARIANT],
    };
    bool even = shape.cols % shape.width == 0;
    shape.aligned = even && !trait[TRAIT_UNALIGNED];
    shape.ragged = !even && shape.scaling != SCALING_NONE;
    shape.vectors = ksi_max(shape.cols / shape.width + shape.ragged, 1);
    shape.input_bytes = shape.vectors * NORM_VECTOR_BYTES * (1 + shape.has_residual);
    return shape;
}

static int64_t scale_count(int64_t cols, bool by_blocks)
{
    return by_blocks ? ksi_ceil_div(cols, LAYERNORM_SCALED_COLS) : 1;
}

int64_t ksi_layernorm_scale_count(const layernorm_shape *shape)
{
    return shape->scaling == SCALING_NONE
               ? 0
               : scale_count(shape->cols, shape->scaling == SCALING_BLOCK);
}

ks_status ksi_layernorm_settle_problem(ks_problem *problem)
{
    uint8_t *trait = problem->trait;
    KSI_TRY(ksi_norm_settle_problem(problem, &trait[TRAIT_UNALIGNED], &trait[TRAIT_WEIGHTS]));
    if (!trait[TRAIT_OUT] && (trait[TRAIT_NORM] == NORM_NONE || trait[TRAIT_SCALING]))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is for FP8 output; add out=e4m3 or out=e5m2",
                        trait[TRAIT_SCALING] ? "scaling=block" : "norm=none");

    /* Traits that make no difference have their first value, so that a problem has one spelling. */
    if (trait[TRAIT_AFFINE] == (WITHOUT_SCALE | WITHOUT_BIAS))
        trait[TRAIT_WEIGHTS] = 0;
    if (problem->size[SIZE_COLS] <= LAYERNORM_SCALED_COLS)
        trait[TRAIT_SCALING] = 0;
    if (trait[TRAIT_NORM] == NORM_NONE)
        trait[TRAIT_INVARIANT] = false;
    return KS_OK;
}

static ks_status settle_output_type(ks_layernorm_args *args)
{
    if (args->out_dtype == KS_DTYPE_NONE)
        args->out_dtype = args->dtype;
    if (args->out_dtype == args->dtype) {
        if (args->out_scale || args->quantize_only)
            return ksi_fail(KS_ERROR_ARGUMENT, "%s needs an out_dtype of KS_E4M3 or KS_E5M2",
                            args->out_scale ? "out_scale" : "quantize_only");
        return KS_OK;
    }
    if (args->out_dtype != KS_E4M3 && args->out_dtype != KS_E5M2)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "out_dtype is %s, but must be the rows' %s, KS_E4M3 or KS_E5M2",
                        ks_dtype_name(args->out_dtype), ks_dtype_name(args->dtype));
    if (args->out_scaling != KS_SCALING_ROW && args->out_scaling != KS_SCALING_BLOCK)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "FP8 output needs an out_scaling of KS_SCALING_ROW or KS_SCALING_BLOCK");
    if (args->quantize_only && (args->rms || args->mean || args->rstd))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "quantize_only leaves out the norm, so it takes no rms, mean or rstd");
    return KS_OK;
}

static int64_t scales_in_row(const ks_layernorm_args *args)
{
    return scale_count(args->cols, args->out_scaling == KS_SCALING_BLOCK);
}

/* The rows of an input may overlap, as in a view of sliding windows. */
static ks_status settle_strides(ks_layernorm_args *args)
{
    const norm_grouping rows = {args->rows, args->group_rows};
    int64_t cols = args->cols, scales = scales_in_row(args);
    KSI_TRY(ksi_norm_check_grouping(rows));
    KSI_TRY(ksi_norm_settle_strides("x", rows, cols, &args->x_stride, &args->x_group_stride));
    KSI_TRY(ksi_norm_settle_strides("y", rows, cols, &args->y_stride, &args->y_group_stride));
    KSI_TRY(ksi_norm_settle_strides("residual", rows, cols, &args->residual_stride,
                                    &args->residual_group_stride));
    KSI_TRY(ksi_norm_settle_strides("sum", rows, cols, &args->sum_stride, &args->sum_group_stride));
    KSI_TRY(ksi_norm_settle_strides("out_scale", rows, scales, &args->out_scale_stride,
                                    &args->out_scale_group_stride));
    return ksi_norm_settle_strides("out_scale_block", (norm_grouping){.rows = scales}, 1,
                                   &args->out_scale_block_stride, &(int64_t){0});
}

static inline ksi_operand rows_of(const ks_layernorm_args *args, const char *name, const void *data,
                                  ks_dtype dtype, int64_t stride, int64_t group_stride)
{
    return ksi_norm_operand(name, data, dtype, args->cols,
                            (norm_grouping){args->rows, args->group_rows}, stride, group_stride);
}

/* These two list only the arrays that are given, since most calls have few of them. */
static size_t list_outputs(const ks_layernorm_args *args, ksi_operand *list)
{
    ksi_operand *next = list;
    if (args->y)
        *next++ =
            rows_of(args, "y", args->y, args->out_dtype, args->y_stride, args->y_group_stride);
    if (args->sum)
        *next++ =
            rows_of(args, "sum", args->sum, args->dtype, args->sum_stride, args->sum_group_stride);
    if (args->mean)
        *next++ = (ksi_operand){"mean", args->mean, sizeof(float), .cols = args->rows};
    if (args->rstd)
        *next++ = (ksi_operand){"rstd", args->rstd, sizeof(float), .cols = args->rows};
    if (args->out_scale) {
        *next = rows_of(args, "out_scale", args->out_scale, KS_F32, args->out_scale_stride,
                        args->out_scale_group_stride);
        next->cols = 1;
        next++->levels[2] = (ksi_level){scales_in_row(args), args->out_scale_block_stride};
    }
    return (size_t)(next - list);
}

static size_t list_inputs(const ks_layernorm_args *args, ksi_operand *list)
{
    int64_t weight_bytes = ksi_dtypes[args->weight_dtype].size;
    ksi_operand *next = list;
    if (args->x)
        *next++ = rows_of(args, "x", args->x, args->dtype, args->x_stride, args->x_group_stride);
    if (args->residual)
        *next++ = rows_of(args, "residual", args->residual, args->dtype, args->residual_stride,
                          args->residual_group_stride);
    if (args->scale)
        *next++ = (ksi_operand){"scale", args->scale, weight_bytes, .cols = args->cols};
    if (args->bias)
        *next++ = (ksi_operand){"bias", args->bias, weight_bytes, .cols = args->cols};
    return (size_t)(next - list);
}

static ks_status check_buffers(const ks_layernorm_args *args, bool needed)
{
    if (needed && (!args->x || !args->y))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is NULL", args->x ? "y" : "x");
    if (needed && args->out_dtype != args->dtype && !args->out_scale)
        return ksi_fail(KS_ERROR_ARGUMENT, "out_scale is NULL, but FP8 output needs its scales");
    if (args->sum && !args->residual)
        return ksi_fail(KS_ERROR_ARGUMENT, "sum is given, but no residual to add to x");

    enum { MOST_OPERANDS = 9 };
    ksi_operand operands[MOST_OPERANDS];
    size_t outputs = list_outputs(args, operands);
    size_t count = outputs + list_inputs(args, operands + outputs);

    /* y and sum are the first outputs, and may be written over the first inputs: x and residual. */
    for (int i = 0; needed && i < (args->sum ? 2 : 1); i++)
        operands[i].in_place_of = (args->residual ? 3U : 1U) << outputs;
    KSI_TRY(ksi_norm_check_pointers(operands, count));
    return needed ? ksi_check_overlap(operands, count, outputs) : KS_OK;
}

static bool rows_are_aligned(const ks_layernorm_args *args)
{
    uintptr_t addresses = (uintptr_t)args->x | (uintptr_t)args->y | (uintptr_t)args->scale |
                          (uintptr_t)args->bias | (uintptr_t)args->residual | (uintptr_t)args->sum;
    int64_t strides = args->x_stride | args->x_group_stride | args->y_stride |
                      args->y_group_stride |
                      (args->residual ? args->residual_stride | args->residual_group_stride : 0) |
                      (args->sum ? args->sum_stride | args->sum_group_stride : 0);
    return addresses % NORM_VECTOR_BYTES == 0 && strides % ksi_norm_width(args->dtype) == 0;
}

static void set_traits(const ks_layernorm_args *args, uint8_t *trait)
{
    bool fp8 = args->out_dtype != args->dtype;
    trait[TRAIT_DTYPE] =
        (uint8_t)ksi_dtype_find(ksi_norm_dtypes, KSI_COUNT(ksi_norm_dtypes), args->dtype);
    trait[TRAIT_NORM] = args->quantize_only ? NORM_NONE : args->rms ? NORM_RMS : NORM_LAYER;
    trait[TRAIT_AFFINE] = (args->scale ? 0 : WITHOUT_SCALE) | (args->bias ? 0 : WITHOUT_BIAS);
    trait[TRAIT_RESIDUAL] = args->sum        ? RESIDUAL_SUM
                            : args->residual ? RESIDUAL_ADD
                                             : RESIDUAL_NONE;
    trait[TRAIT_UNALIGNED] = !rows_are_aligned(args);
    trait[TRAIT_INVARIANT] = args->batch_invariant;
    trait[TRAIT_WEIGHTS] = args->weight_dtype != args->dtype;
    trait[TRAIT_OUT] =
        fp8 ? (uint8_t)ksi_dtype_find(out_dtypes, KSI_COUNT(out_dtypes), args->out_dtype) : 0;
    trait[TRAIT_SCALING] = fp8 && args->out_scaling == KS_SCALING_BLOCK;
}

ks_status ksi_layernorm_read_arguments(const ks_layernorm_args *given, bool launching,
                                       ks_layernorm_args *args, ks_problem *problem)
{
    if (!given)
        return ksi_fail(KS_ERROR_ARGUMENT, "the arguments of the LayerNorm are NULL");
    KSI_TRY(KSI_READ_SIZED(args, given));
    KSI_TRY(ksi_norm_settle_dtypes(args->dtype, &args->weight_dtype));
    KSI_TRY(settle_output_type(args));
    if (!isfinite(args->epsilon) || args->epsilon < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "epsilon must be finite and not negative, not %g",
                        args->epsilon);
    KSI_TRY(ksi_norm_set_sizes(problem, args->rows, args->cols));
    KSI_TRY(settle_strides(args));
    set_traits(args, problem->trait);
    KSI_TRY(ksi_layernorm_settle_problem(problem));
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
