/* From a caller's arguments to the problem that they pose. */
#include <math.h>

#include "base/numbers.h"
#include "base/sized.h"
#include "families/layernorm_backward/backward.h"

static const char *const norms[] = {"layer", "rms"};
static const char *const affines[] = {"scale", "none"};
static const char *const gradients[] = {"all",           "dx_dweight", "dx_dbias", "dx",
                                        "dweight_dbias", "dweight",    "dbias"};
static const char *const residuals[] = {"none", "add"};

const ksi_trait ksi_backward_traits[TRAIT_COUNT] = {
    [TRAIT_DTYPE] = {"dtype", KSI_DTYPES(ksi_norm_dtypes), .distance = 0.5},
    [TRAIT_NORM] = {"norm", KSI_VALUES(norms), .quiet = true, .distance = 0.25},
    [TRAIT_AFFINE] = {"affine", KSI_VALUES(affines), .quiet = true, .distance = 0.25},
    [TRAIT_WEIGHTS] = {"weights", KSI_DTYPES(ksi_norm_weight_dtypes), .quiet = true,
                       .distance = 0.25},
    [TRAIT_GRADIENTS] = {"gradients", KSI_VALUES(gradients), .quiet = true, .distance = 1},
    [TRAIT_RESIDUAL] = {"residual", KSI_VALUES(residuals), .quiet = true, .distance = 0.5},
    [TRAIT_UNALIGNED] = {"unaligned", KSI_VALUES(ksi_norm_answers), .quiet = true, .distance = 1},
};

backward_shape ksi_backward_shape(const ks_problem *problem)
{
    const uint8_t *trait = problem->trait;
    ks_dtype dtype = ksi_norm_dtypes[trait[TRAIT_DTYPE]];
    backward_shape shape = {
        .rows = problem->size[SIZE_ROWS],
        .cols = problem->size[SIZE_COLS],
        .dtype = dtype,
        .weight_dtype = trait[TRAIT_WEIGHTS] ? KS_F32 : dtype,
        .width = ksi_norm_width(dtype),
        .rms = trait[TRAIT_NORM],
        .has_weight = !trait[TRAIT_AFFINE],
        .has_dresidual = trait[TRAIT_RESIDUAL],
        .wants_dx = !(trait[TRAIT_GRADIENTS] & WITHOUT_DX),
        .wants_dweight = !(trait[TRAIT_GRADIENTS] & WITHOUT_DWEIGHT),
        .wants_dbias = !(trait[TRAIT_GRADIENTS] & WITHOUT_DBIAS),
    };
    shape.vectors = ksi_max(ksi_ceil_div(shape.cols, shape.width), 1);
    shape.inputs = 1 + (shape.wants_dx || shape.wants_dweight) + shape.has_dresidual;
    shape.sums = shape.wants_dweight + shape.wants_dbias;
    shape.aligned = !trait[TRAIT_UNALIGNED] && shape.cols % shape.width == 0;
    return shape;
}

ks_status ksi_backward_settle_problem(ks_problem *problem)
{
    uint8_t *trait = problem->trait;
    if (trait[TRAIT_GRADIENTS] & WITHOUT_DX) /* nothing else depends on these */
        trait[TRAIT_AFFINE] = trait[TRAIT_RESIDUAL] = 0;
    if (trait[TRAIT_AFFINE] && trait[TRAIT_GRADIENTS] == (WITHOUT_DWEIGHT | WITHOUT_DBIAS))
        trait[TRAIT_WEIGHTS] = 0;
    return ksi_norm_settle_problem(problem, &trait[TRAIT_UNALIGNED], &trait[TRAIT_WEIGHTS]);
}

static ks_status settle_strides(ks_layernorm_backward_args *args)
{
    const norm_grouping rows = {args->rows, args->group_rows};
    int64_t cols = args->cols;
    KSI_TRY(ksi_norm_check_grouping(rows));
    KSI_TRY(ksi_norm_settle_strides("dy", rows, cols, &args->dy_stride, &args->dy_group_stride));
    KSI_TRY(ksi_norm_settle_strides("x", rows, cols, &args->x_stride, &args->x_group_stride));
    KSI_TRY(ksi_norm_settle_strides("dx", rows, cols, &args->dx_stride, &args->dx_group_stride));
    return ksi_norm_settle_strides("dresidual", rows, cols, &args->dresidual_stride,
                                   &args->dresidual_group_stride);
}

static ks_status check_nothing_is_missing(const ks_layernorm_backward_args *args)
{
    if (!args->dx && !args->dweight && !args->dbias)
        return ksi_fail(KS_ERROR_ARGUMENT, "dx, dweight and dbias are all NULL");
    if (!args->dy)
        return ksi_fail(KS_ERROR_ARGUMENT, "dy is NULL");
    if (!args->dx && !args->dweight)
        return KS_OK;
    if (!args->x || !args->rstd)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is NULL", args->x ? "rstd" : "x");
    if (!args->mean && !args->rms)
        return ksi_fail(KS_ERROR_ARGUMENT, "mean is NULL; set rms if this is RMSNorm");
    return KS_OK;
}

static ks_status check_buffers(const ks_layernorm_backward_args *args, bool launching)
{
    if (launching && args->rows > 0)
        KSI_TRY(check_nothing_is_missing(args));
    if ((uintptr_t)args->workspace % 16 != 0 ||
        (launching && args->workspace_bytes > 0 && !args->workspace))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "the workspace must be device memory aligned to 16 bytes");

    enum { DX, DWEIGHT, DBIAS, WORKSPACE, OUTPUTS, DY = OUTPUTS, X, DRESIDUAL, WEIGHT, MEAN, RSTD };
    const norm_grouping rows = {args->rows, args->group_rows};
    int64_t cols = args->cols, row_cols = args->rows > 0 ? cols : 0;
    int64_t weight_bytes = ksi_dtypes[args->weight_dtype].size;
    ksi_operand operands[] = {
        [DX] = ksi_norm_operand("dx", args->dx, args->dtype, row_cols, rows, args->dx_stride,
                                args->dx_group_stride),
        [DWEIGHT] = {"dweight", args->dweight, weight_bytes, .cols = cols},
        [DBIAS] = {"dbias", args->dbias, weight_bytes, .cols = cols},
        [WORKSPACE] = {"workspace", args->workspace, 1,
                       .cols = (int64_t)(args->workspace_bytes < INT64_MAX ? args->workspace_bytes
                                                                           : INT64_MAX)},
        [DY] = ksi_norm_operand("dy", args->dy, args->dtype, row_cols, rows, args->dy_stride,
                                args->dy_group_stride),
        [X] = ksi_norm_operand("x", args->x, args->dtype, row_cols, rows, args->x_stride,
                               args->x_group_stride),
        [DRESIDUAL] = ksi_norm_operand("dresidual", args->dresidual, args->dtype, row_cols, rows,
                                       args->dresidual_stride, args->dresidual_group_stride),
        [WEIGHT] = {"weight", args->weight, weight_bytes, .cols = cols},
        [MEAN] = {"mean", args->rms ? NULL : args->mean, sizeof(float), .cols = args->rows},
        [RSTD] = {"rstd", args->rstd, sizeof(float), .cols = args->rows},
    };
    operands[DX].in_place_of = 1 << DRESIDUAL;
    KSI_TRY(ksi_norm_check_pointers(operands, KSI_COUNT(operands)));
    return launching ? ksi_check_overlap(operands, KSI_COUNT(operands), OUTPUTS) : KS_OK;
}

/* dweight and dbias are written one element at a time, so they do not count. */
static bool rows_are_aligned(const ks_layernorm_backward_args *args)
{
    uintptr_t addresses = (uintptr_t)args->dy | (uintptr_t)args->x | (uintptr_t)args->dx |
                          (uintptr_t)args->dresidual | (uintptr_t)args->weight;
    int64_t strides = args->dy_stride | args->dy_group_stride | args->x_stride |
                      args->x_group_stride | args->dx_stride | args->dx_group_stride |
                      args->dresidual_stride | args->dresidual_group_stride;
    return addresses % NORM_VECTOR_BYTES == 0 && strides % ksi_norm_width(args->dtype) == 0;
}

static void set_traits(const ks_layernorm_backward_args *args, uint8_t *trait)
{
    int unwanted = (args->dx ? 0 : WITHOUT_DX) | (args->dweight ? 0 : WITHOUT_DWEIGHT) |
                   (args->dbias ? 0 : WITHOUT_DBIAS);
    trait[TRAIT_DTYPE] =
        (uint8_t)ksi_dtype_find(ksi_norm_dtypes, KSI_COUNT(ksi_norm_dtypes), args->dtype);
    trait[TRAIT_NORM] = args->rms;
    trait[TRAIT_AFFINE] = !args->weight;
    trait[TRAIT_WEIGHTS] = args->weight_dtype != args->dtype;
    trait[TRAIT_GRADIENTS] = unwanted < (int)KSI_COUNT(gradients) ? (uint8_t)unwanted : 0;
    trait[TRAIT_RESIDUAL] = args->dresidual != NULL;
    trait[TRAIT_UNALIGNED] = !rows_are_aligned(args);
}

ks_status ksi_backward_read_arguments(const ks_layernorm_backward_args *given, bool launching,
                                      ks_layernorm_backward_args *args, ks_problem *problem)
{
    if (!given)
        return ksi_fail(KS_ERROR_ARGUMENT, "the arguments of the backward pass are NULL");
    KSI_TRY(KSI_READ_SIZED(args, given));
    KSI_TRY(ksi_norm_settle_dtypes(args->dtype, &args->weight_dtype));

    /* A sum over no rows is 0, which the kernel for one row writes when it finds none. */
    bool writes_zeros = args->rows == 0 && (args->dweight || args->dbias);
    KSI_TRY(ksi_norm_set_sizes(problem, writes_zeros ? 1 : args->rows, args->cols));
    KSI_TRY(settle_strides(args));
    set_traits(args, problem->trait);
    KSI_TRY(ksi_backward_settle_problem(problem));
    return check_buffers(args, launching && args->cols > 0);
}

void ksi_backward_define_problem(ksi_build *build, const backward_shape *shape)
{
    ksi_build_define(build, "DTYPE", shape->dtype);
    ksi_build_define(build, "WEIGHT_DTYPE", shape->weight_dtype);
    ksi_build_define(build, "RMS", shape->rms);
    ksi_build_define(build, "HAS_WEIGHT", shape->has_weight && shape->wants_dx);
    ksi_build_define(build, "HAS_DRESIDUAL", shape->has_dresidual);
    ksi_build_define(build, "WANTS_DX", shape->wants_dx);
    ksi_build_define(build, "WANTS_DWEIGHT", shape->wants_dweight);
    ksi_build_define(build, "WANTS_DBIAS", shape->wants_dbias);
    ksi_build_define(build, "ALIGNED", shape->aligned);
    ksi_build_define(build, "RAGGED", shape->cols % shape->width != 0);
}

void ksi_backward_describe(const ks_device_info *device, const backward_shape *shape,
                           double estimate_us, float features[BACKWARD_FEATURES])
{
    double bytes = ksi_backward_array_bytes(shape) * (shape->inputs + shape->wants_dx);
    const float described[] = {
        log2f((float)shape->rows),
        log2f((float)shape->vectors),
        (float)shape->width,
        (float)shape->inputs,
        (float)shape->sums,
        shape->rms,
        (float)(shape->weight_dtype != shape->dtype),
        shape->aligned,
        ksi_norm_log_alignment(shape->cols, shape->dtype),
        log2f((float)(bytes / (double)device->l2_bytes)),
        log2f((float)estimate_us),
        1 / (float)estimate_us,
        (float)(1e6 * bytes / device->memory_bytes_per_second / estimate_us),
    };
    _Static_assert(KSI_COUNT(described) == BACKWARD_FEATURES, "each has its place");
    memcpy(features, described, sizeof described);
}
