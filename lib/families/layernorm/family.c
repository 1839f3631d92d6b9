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
    return (layernorm_params){
        .x = args->x,
        .residual = args->residual,
        .scale = args->scale,
        .bias = args->bias,
        .y = args->y,
        .sum = args->sum,
        .mean = args->mean,
        .rstd = args->rstd,
        .x_stride = args->x_stride,
        .residual_stride = args->residual_stride,
        .y_stride = args->y_stride,
        .sum_stride = args->sum_stride,
        .rows = (unsigned)args->rows,
        .cols = (unsigned)args->cols,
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

enum { BUFFER_X, BUFFER_Y, BUFFER_SCALE, BUFFER_BIAS, BUFFER_RESIDUAL, BUFFER_SUM, BUFFER_COUNT };

static ks_status describe_test(const ks_problem *problem, ksi_test *test)
{
    layernorm_shape shape = ksi_layernorm_shape(problem);
    int64_t all = shape.rows * shape.cols;
    const struct {
        const char *name;
        ksi_buffer_role role;
        int64_t count;
        double mean, deviation;
    } buffers[BUFFER_COUNT] = {
        [BUFFER_X] = {"x", KSI_BUFFER_INPUT, all, 0.5, 2},
        [BUFFER_Y] = {"y", KSI_BUFFER_OUTPUT, all, 0, 0},
        [BUFFER_SCALE] = {"scale", KSI_BUFFER_INPUT, shape.has_scale ? shape.cols : 0, 1, 0.25},
        [BUFFER_BIAS] = {"bias", KSI_BUFFER_INPUT, shape.has_bias ? shape.cols : 0, 0, 0.5},
        [BUFFER_RESIDUAL] = {"residual", KSI_BUFFER_INPUT, shape.has_residual ? all : 0, 0, 1},
        [BUFFER_SUM] = {"sum", KSI_BUFFER_OUTPUT, shape.has_sum ? all : 0, 0, 0},
    };

    /* One unit in the last place, and room for the mean's rounding where a row barely varies. */
    double relative = shape.dtype == KS_BF16 ? 0x1p-7 : shape.dtype == KS_F16 ? 0x1p-10 : 1e-5;
    double absolute = shape.cols < 8 ? 1e-3 : 2e-5;
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        test->buffers[i] = (ksi_buffer){
            .name = buffers[i].name,
            .role = buffers[i].role,
            .dtype = shape.dtype,
            .count = buffers[i].count,
            .offset = problem->trait[TRAIT_UNALIGNED] && i == BUFFER_X,
            .mean = buffers[i].mean,
            .deviation = buffers[i].deviation,
            .absolute = absolute,
            .relative = relative,
        };
    test->buffer_count = BUFFER_COUNT;
    test->reference = KSI_REFERENCE_KERNEL;
    return KS_OK;
}

static ks_layernorm_args test_arguments(const layernorm_shape *shape, void *const *buffers)
{
    return (ks_layernorm_args){
        KS_LAYERNORM_ARGS_INIT,       .rows = shape->rows,
        .cols = shape->cols,          .x = buffers[BUFFER_X],
        .y = buffers[BUFFER_Y],       .scale = buffers[BUFFER_SCALE],
        .bias = buffers[BUFFER_BIAS], .residual = buffers[BUFFER_RESIDUAL],
        .sum = buffers[BUFFER_SUM],   .x_stride = shape->cols,
        .y_stride = shape->cols,      .residual_stride = shape->cols,
        .sum_stride = shape->cols,    .batch_invariant = shape->batch_invariant,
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
    ksi_build_define(build, "DTYPE", shape.dtype);
    ksi_build_define(build, "RMS", shape.rms);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

static const ksi_family_spec spec = {
    .name = "layernorm",
    .sizes = ksi_layernorm_sizes,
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
