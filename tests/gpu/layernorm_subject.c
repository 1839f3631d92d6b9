#include "layernorm_subject.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { SCALED_COLS = 128 };

recipe random_recipe(uint64_t *seed)
{
    norm_layout layout = norm_random_layout(seed, 300000);
    recipe r = {layout.rows, layout.cols, layout.group_rows, layout.placement,
                .dtype = (ks_dtype)random_between(seed, KS_F16, KS_F32)};
    r.f32_weights = random_one_in(seed, 3);
    r.mean = random_one_in(seed, 4) ? 30 : 0.5;
    r.rms = random_one_in(seed, 3);
    r.no_scale = random_one_in(seed, 4);
    r.no_bias = random_one_in(seed, 3);
    r.residual = random_one_in(seed, 3);
    r.sum = r.residual && !random_one_in(seed, 3);
    r.statistics = random_one_in(seed, 2);
    r.batch_invariant = random_one_in(seed, 6);
    r.y_in_place = random_one_in(seed, 4);
    r.sum_in_place = random_one_in(seed, 2);
    return r;
}

static int64_t scale_span(const ks_layernorm_args *args)
{
    return args->out_scaling == KS_SCALING_BLOCK ? SCALED_COLS : args->cols;
}

static void create_scales(subject *s, const recipe *r, norm_layout layout, uint64_t *seed)
{
    ks_layernorm_args *args = &s->layernorm;
    args->out_scaling = r->block_scales ? KS_SCALING_BLOCK : KS_SCALING_ROW;
    layout.cols = (r->cols + scale_span(args) - 1) / scale_span(args);
    int64_t *stride = &args->out_scale_stride;
    if (r->transposed_scales) {
        layout = (norm_layout){.rows = layout.cols, .cols = r->rows, .placement = PADDED};
        args->out_scale_stride = 1;
        stride = &args->out_scale_block_stride;
    }
    s->arrays[OUT_SCALE] =
        norm_rows("out_scale", KS_F32, layout, stride, &args->out_scale_group_stride, seed);
}

static void create_arrays(subject *s, const recipe *r, uint64_t *seed)
{
    array **a = s->arrays;
    ks_layernorm_args *args = &s->layernorm;
    const norm_layout layout = {r->rows, r->cols, r->group_rows, r->placement};
    a[X] =
        randomized(norm_rows("x", r->dtype, layout, &args->x_stride, &args->x_group_stride, seed),
                   seed, r->mean, 1);
    if (!r->no_scale)
        a[SCALE] =
            randomized(norm_per_column("scale", args->weight_dtype, layout, seed), seed, 1, 0.5);
    if (!r->no_bias)
        a[BIAS] =
            randomized(norm_per_column("bias", args->weight_dtype, layout, seed), seed, 0, 0.5);
    if (r->residual)
        a[RESIDUAL] = randomized(norm_rows("residual", r->dtype, layout, &args->residual_stride,
                                           &args->residual_group_stride, seed),
                                 seed, 0, 1);
    if (r->statistics) {
        a[MEAN] = norm_per_row("mean", layout);
        a[RSTD] = norm_per_row("rstd", layout);
    }
    if (r->out_dtype)
        create_scales(s, r, layout, seed);

    args->y_stride = args->x_stride;
    args->y_group_stride = args->x_group_stride;
    if (!r->y_in_place)
        a[Y] = norm_rows("y", r->out_dtype ? r->out_dtype : r->dtype, layout, &args->y_stride,
                         &args->y_group_stride, seed);
    s->result = r->y_in_place ? a[X] : a[Y];
    if (r->sum && r->sum_in_place) {
        s->second_result = r->y_in_place ? a[RESIDUAL] : a[X];
        args->sum_stride = r->y_in_place ? args->residual_stride : args->x_stride;
        args->sum_group_stride = r->y_in_place ? args->residual_group_stride : args->x_group_stride;
    } else if (r->sum) {
        s->second_result = a[SUM] =
            norm_rows("sum", r->dtype, layout, &args->sum_stride, &args->sum_group_stride, seed);
    }
}

static ks_status launch(const subject *s, ks_context *context, const ks_plan *plan)
{
    return plan ? ks_plan_layernorm(plan, &s->layernorm, NULL)
                : ks_layernorm(context, &s->layernorm, NULL);
}

subject *create_subject(recipe r, uint64_t *seed)
{
    subject *s = subject_create();
    r.dtype = r.dtype ? r.dtype : KS_F16;
    s->layernorm = (ks_layernorm_args){KS_LAYERNORM_ARGS_INIT,
                                       .dtype = r.dtype,
                                       .rows = r.rows,
                                       .cols = r.cols,
                                       .rms = r.rms,
                                       .batch_invariant = r.batch_invariant,
                                       .group_rows = r.group_rows,
                                       .weight_dtype = r.f32_weights ? KS_F32 : r.dtype,
                                       .out_dtype = r.out_dtype,
                                       .quantize_only = r.quantize_only};
    s->launch = launch;
    create_arrays(s, &r, seed);
    s->layernorm.x = array_address(s->arrays[X]);
    s->layernorm.y = array_address(s->result);
    s->layernorm.scale = array_address(s->arrays[SCALE]);
    s->layernorm.bias = array_address(s->arrays[BIAS]);
    s->layernorm.residual = array_address(s->arrays[RESIDUAL]);
    s->layernorm.sum = array_address(s->second_result);
    s->layernorm.mean = array_address(s->arrays[MEAN]);
    s->layernorm.rstd = array_address(s->arrays[RSTD]);
    s->layernorm.out_scale = array_address(s->arrays[OUT_SCALE]);
    assert_ok(ks_layernorm_problem(&s->layernorm, &s->problem));
    return s;
}

static double input(const subject *s, int64_t row, int64_t col)
{
    double x = array_get(s->arrays[X], row, col);
    const array *residual = s->arrays[RESIDUAL];
    return residual ? dtype_round(s->layernorm.dtype, x + array_get(residual, row, col)) : x;
}

/* A right value, and how far fp32 arithmetic may take it. */
typedef struct estimate {
    double value, error;
} estimate;

/* A NaN or an infinity among them makes the scale one too, and every element 0 or NaN. */
static void expect_quantized(subject *s, int64_t row, const estimate *y, int64_t start, int64_t end)
{
    const ks_layernorm_args *args = &s->layernorm;
    estimate largest = {0};
    for (int64_t col = start; col < end; col++) {
        if (isnan(y[col].value) || fabs(y[col].value) > largest.value)
            largest.value = fabs(y[col].value);
        largest.error = fmax(largest.error, y[col].error);
    }
    double range = args->out_dtype == KS_E4M3 ? 448 : 57344;
    double scale = largest.value / range < FLT_MIN ? FLT_MIN : largest.value / range;
    double scale_error = isfinite(scale) ? largest.error / range / scale + 3e-7 : 0;

    int64_t block = start / SCALED_COLS;
    bool transposed = args->out_scale_block_stride != 0;
    array_expect(s->arrays[OUT_SCALE], transposed ? block : row, transposed ? row : block, scale,
                 isfinite(scale) ? scale * scale_error : 0);
    for (int64_t col = start; col < end; col++) {
        double element = y[col].value / scale;
        array_expect(s->result, row, col, element,
                     y[col].error / scale +
                         (fabs(element) + y[col].error / scale) * 2 * scale_error);
    }
}

static void expect_row(subject *s, int64_t row, estimate *y)
{
    const ks_layernorm_args *args = &s->layernorm;
    int64_t cols = args->cols;
    double mean = 0, variance = 0;
    for (int64_t col = 0; col < cols && !args->rms && !args->quantize_only; col++)
        mean += input(s, row, col) / (double)cols;
    for (int64_t col = 0; col < cols; col++)
        variance += pow(input(s, row, col) - mean, 2) / (double)cols;
    double rstd = args->quantize_only ? 1 : 1 / sqrt(variance + args->epsilon);

    /* A few units in the last place of fp32. The mean's error reaches the variance squared. */
    double mean_error = args->quantize_only ? 0 : 3e-7 * (fabs(mean) + sqrt(variance));
    double relative_error = 3e-6 + pow(mean_error * rstd, 2);
    for (int64_t col = 0; col < cols; col++) {
        double scale = s->arrays[SCALE] ? array_get(s->arrays[SCALE], 0, col) : 1;
        double bias = s->arrays[BIAS] ? array_get(s->arrays[BIAS], 0, col) : 0;
        double scaled = (input(s, row, col) - mean) * rstd * scale;
        y[col] = (estimate){scaled + bias, relative_error * (fabs(scaled) + fabs(bias)) +
                                               mean_error * rstd * fabs(scale)};
        if (!args->out_scale)
            array_expect(s->result, row, col, y[col].value, y[col].error);
        if (s->second_result)
            array_expect(s->second_result, row, col, input(s, row, col), 0);
    }
    for (int64_t start = 0; args->out_scale && start < cols; start += scale_span(args))
        expect_quantized(s, row, y, start,
                         start + scale_span(args) < cols ? start + scale_span(args) : cols);
    if (s->arrays[MEAN]) {
        array_expect(s->arrays[MEAN], row, 0, mean, mean_error);
        array_expect(s->arrays[RSTD], row, 0, rstd, relative_error * rstd);
    }
}

subject *with_mixed_means(subject *s)
{
    for (int64_t row = 1; row < s->layernorm.rows; row += 3)
        for (int64_t col = 0; col < s->layernorm.cols; col++)
            array_set(s->arrays[X], row, col, 20 + array_get(s->arrays[X], row, col));
    return s;
}

subject *expecting(subject *s)
{
    estimate *y = calloc((size_t)s->layernorm.cols, sizeof *y);
    if (!y)
        fail_test("out of memory");
    for (int64_t row = 0; row < s->layernorm.rows; row++)
        expect_row(s, row, y);
    free(y);
    return s;
}
