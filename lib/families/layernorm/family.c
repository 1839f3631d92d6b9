/* The LayerNorm family: its problem, its test and the list of its kernels. */
#include <pthread.h>

#include "base/numbers.h"
#include "families/builtin.h"
#include "families/layernorm/layernorm.h"

static void shape_of(const ks_problem *problem, void *shape)
{
    *(layernorm_shape *)shape = ksi_layernorm_shape(problem);
}

static layernorm_params params_of(const ks_layernorm_args *args)
{
    int64_t group_rows = args->group_rows;
    return (layernorm_params){
        .rows = (unsigned)args->rows,
        .cols = (unsigned)args->cols,
        .groups = ksi_norm_groups(group_rows),
        .x = ksi_norm_array(args->x, group_rows, args->x_stride, args->x_group_stride),
        .y = ksi_norm_array(args->y, group_rows, args->y_stride, args->y_group_stride),
        .residual = ksi_norm_array(args->residual, group_rows, args->residual_stride,
                                   args->residual_group_stride),
        .sum = ksi_norm_array(args->sum, group_rows, args->sum_stride, args->sum_group_stride),
        .out_scale = ksi_norm_array(args->out_scale, group_rows, args->out_scale_stride,
                                    args->out_scale_group_stride),
        .out_scale_block_stride = args->out_scale_block_stride,
        .scale = args->scale,
        .bias = args->bias,
        .mean = args->mean,
        .rstd = args->rstd,
        .epsilon = args->epsilon,
        .inverse_cols = 1.0F / (float)ksi_max(args->cols, 1),
    };
}

static ks_status describe_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, const void *settled_args,
                                 ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    layernorm_params params = params_of(settled_args);
    ksi_kernel_describe_launch(device, &shape, config, &params, NULL, launch);
    return KS_OK;
}

enum { X, Y, SCALE, BIAS, RESIDUAL, SUM, OUT_SCALE, BUFFER_COUNT };

static ks_status describe_test(const ks_problem *problem, ksi_test *test)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    int64_t all = shape.rows * shape.cols;

    /* Room for the mean's rounding where a row barely varies. FP8's scale magnifies that, by as
     * much as a block of few columns happens to lie near 0. */
    double absolute = shape.cols < 8 ? 1e-3 : 2e-5;
    double magnified = shape.out_dtype == KS_E5M2 ? 57344 : shape.out_dtype == KS_E4M3 ? 448 : 1;
    ksi_buffer *buffers = test->buffers;
    buffers[X] = ksi_norm_test_input("x", shape.dtype, all, 0.5, 2);
    buffers[X].offset = problem->trait[TRAIT_UNALIGNED];
    buffers[SCALE] =
        ksi_norm_test_input("scale", shape.weight_dtype, shape.has_scale ? shape.cols : 0, 1, 0.25);
    buffers[BIAS] =
        ksi_norm_test_input("bias", shape.weight_dtype, shape.has_bias ? shape.cols : 0, 0, 0.5);
    buffers[RESIDUAL] =
        ksi_norm_test_input("residual", shape.dtype, shape.has_residual ? all : 0, 0, 1);
    buffers[Y] = ksi_norm_test_output("y", shape.out_dtype, all, absolute * magnified);
    buffers[SUM] = ksi_norm_test_output("sum", shape.dtype, shape.has_sum ? all : 0, absolute);
    buffers[OUT_SCALE] = ksi_norm_test_output(
        "out_scale", KS_F32, shape.rows * ksi_layernorm_scale_count(&shape), absolute / magnified);
    test->buffer_count = BUFFER_COUNT;
    test->reference = KSI_REFERENCE_KERNEL;
    return KS_OK;
}

static ks_layernorm_args test_arguments(const layernorm_shape *shape, void *const *buffers)
{
    return (ks_layernorm_args){
        KS_LAYERNORM_ARGS_INIT,
        .rows = shape->rows,
        .cols = shape->cols,
        .x = buffers[X],
        .y = buffers[Y],
        .scale = buffers[SCALE],
        .bias = buffers[BIAS],
        .residual = buffers[RESIDUAL],
        .sum = buffers[SUM],
        .out_scale = buffers[OUT_SCALE],
        .x_stride = shape->cols,
        .y_stride = shape->cols,
        .residual_stride = shape->cols,
        .sum_stride = shape->cols,
        .out_scale_stride = ksi_layernorm_scale_count(shape),
        .out_scale_block_stride = 1,
    };
}

static ks_status launch_test(const ks_device *device, const ks_problem *problem,
                             const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    ks_layernorm_args args = test_arguments(&shape, buffers);
    return describe_launch(device, problem, config, &args, launch);
}

static ks_status describe_reference(const ks_problem *problem, void *const *buffers,
                                    ksi_build *build, ksi_launch *launch)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    ks_layernorm_args args = test_arguments(&shape, buffers);
    layernorm_params params = params_of(&args);
    *launch = (ksi_launch){.step_count = 1,
                           .steps = {{.grid = {params.rows, 1, 1}, .block = {WARP, 1, 1}}}};
    memcpy(launch->params, &params, sizeof params);
    ksi_build_begin(build, "layernorm/reference.cu", "layernorm_reference");
    ksi_layernorm_define_problem(build, &shape);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

static const ksi_family_spec spec = {
    .name = "layernorm",
    .sizes = ksi_norm_sizes,
    .size_count = SIZE_COUNT,
    .traits = ksi_layernorm_traits,
    .trait_count = TRAIT_COUNT,
    .kernels = {&ksi_layernorm_rows},
    .shape_of = shape_of,
    .ops = {.settle_problem = ksi_layernorm_settle_problem,
            .launch = describe_launch,
            .test = describe_test,
            .test_launch = launch_test,
            .reference = describe_reference},
    .always_in_id = (const char *const[]){"vectors", "cluster", "rows_per_block", "preload",
                                          "overlap", "prefetch_mib", "look_ahead", NULL},
};

static ksi_kernel_family layernorm;

static void assemble(void)
{
    ksi_kernel_family_assemble(&spec, &layernorm);
}

const ks_family *ksi_layernorm_family(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, assemble);
    return &layernorm.family;
}

ks_status ksi_layernorm_settle(const ks_layernorm_args *given, bool launching,
                               ks_layernorm_args *args, ks_problem *problem)
{
    *problem = (ks_problem){.family = ksi_layernorm_family()};
    return ksi_layernorm_read_arguments(given, launching, args, problem);
}

ks_status ks_layernorm_problem(const ks_layernorm_args *args, ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    ks_layernorm_args settled;
    ks_problem posed;
    KSI_TRY(ksi_layernorm_settle(args, false, &settled, &posed));
    return ks_problem_copy(&posed, problem);
}
