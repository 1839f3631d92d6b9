/* The family of the norms' backward pass: its problem, its test and the list of its kernels. */
#include <pthread.h>

#include "base/numbers.h"
#include "families/builtin.h"
#include "families/layernorm_backward/backward.h"

static void shape_of(const ks_problem *problem, void *shape)
{
    *(backward_shape *)shape = ksi_backward_shape(problem);
}

static layernorm_backward_params params_of(const ks_layernorm_backward_args *args)
{
    int64_t group_rows = args->group_rows;
    return (layernorm_backward_params){
        .rows = (unsigned)args->rows,
        .cols = (unsigned)args->cols,
        .groups = ksi_norm_groups(group_rows),
        .dy = ksi_norm_array(args->dy, group_rows, args->dy_stride, args->dy_group_stride),
        .x = ksi_norm_array(args->x, group_rows, args->x_stride, args->x_group_stride),
        .dresidual = ksi_norm_array(args->dresidual, group_rows, args->dresidual_stride,
                                    args->dresidual_group_stride),
        .dx = ksi_norm_array(args->dx, group_rows, args->dx_stride, args->dx_group_stride),
        .weight = args->weight,
        .mean = args->mean,
        .rstd = args->rstd,
        .dweight = args->dweight,
        .dbias = args->dbias,
        .inverse_cols = 1.0F / (float)ksi_max(args->cols, 1),
    };
}

static ks_status describe_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, const void *settled_args,
                                 ksi_launch *launch)
{
    const ks_layernorm_backward_args *args = settled_args;
    backward_shape shape = ksi_backward_shape(problem);
    layernorm_backward_params params = params_of(args);
    ksi_kernel_describe_launch(device, &shape, config, &params, args->workspace, launch);
    return KS_OK;
}

enum { DY, X, WEIGHT, MEAN, RSTD, DRESIDUAL, DX, DWEIGHT, DBIAS, WORKSPACE, BUFFER_COUNT };

/* The statistics are random too, and not those of x: the formulas hold for any. */
static ks_status describe_test(const ks_problem *problem, ksi_test *test)
{
    backward_shape shape = ksi_backward_shape(problem);
    int64_t all = shape.rows * shape.cols;

    /* Each of a column's additions rounds a sum of about sqrt(rows), and those errors add as a
     * random walk. Even so, one missing row shows in most columns up to a million rows. */
    double sum_error = 1e-4 + 3e-7 * (double)shape.rows;
    ksi_buffer *buffers = test->buffers;
    buffers[DY] = ksi_norm_test_input("dy", shape.dtype, all, 0, 1);
    buffers[DY].offset = problem->trait[TRAIT_UNALIGNED];
    buffers[X] = ksi_norm_test_input("x", shape.dtype, all, 0.5, 2);
    buffers[WEIGHT] = ksi_norm_test_input("weight", shape.weight_dtype,
                                          shape.has_weight ? shape.cols : 0, 1, 0.25);
    buffers[MEAN] = ksi_norm_test_input("mean", KS_F32, shape.rms ? 0 : shape.rows, 0.5, 0.1);
    buffers[RSTD] = ksi_norm_test_input("rstd", KS_F32, shape.rows, 0.5, 0.1);
    buffers[DRESIDUAL] =
        ksi_norm_test_input("dresidual", shape.dtype, shape.has_dresidual ? all : 0, 0, 1);
    buffers[DX] = ksi_norm_test_output("dx", shape.dtype, shape.wants_dx ? all : 0, 2e-5);
    buffers[DWEIGHT] = ksi_norm_test_output("dweight", shape.weight_dtype,
                                            shape.wants_dweight ? shape.cols : 0, sum_error);
    buffers[DBIAS] = ksi_norm_test_output("dbias", shape.weight_dtype,
                                          shape.wants_dbias ? shape.cols : 0, sum_error);
    buffers[WORKSPACE] = KSI_WORKSPACE_BUFFER;
    test->buffer_count = BUFFER_COUNT;
    test->reference = KSI_REFERENCE_KERNEL;
    return KS_OK;
}

static ks_layernorm_backward_args test_arguments(const ks_problem *problem, void *const *buffers)
{
    int64_t cols = problem->size[SIZE_COLS];
    return (ks_layernorm_backward_args){
        KS_LAYERNORM_BACKWARD_ARGS_INIT,
        .rows = problem->size[SIZE_ROWS],
        .cols = cols,
        .dy = buffers[DY],
        .x = buffers[X],
        .weight = buffers[WEIGHT],
        .mean = buffers[MEAN],
        .rstd = buffers[RSTD],
        .dresidual = buffers[DRESIDUAL],
        .dx = buffers[DX],
        .dweight = buffers[DWEIGHT],
        .dbias = buffers[DBIAS],
        .dy_stride = cols,
        .x_stride = cols,
        .dresidual_stride = cols,
        .dx_stride = cols,
        .workspace = buffers[WORKSPACE],
    };
}

static ks_status launch_test(const ks_device *device, const ks_problem *problem,
                             const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    ks_layernorm_backward_args args = test_arguments(problem, buffers);
    return describe_launch(device, problem, config, &args, launch);
}

static ks_status describe_reference(const ks_problem *problem, void *const *buffers,
                                    ksi_build *build, ksi_launch *launch)
{
    backward_shape shape = ksi_backward_shape(problem);
    ks_layernorm_backward_args args = test_arguments(problem, buffers);
    layernorm_backward_params params = params_of(&args);
    uint32_t blocks = (uint32_t)ksi_max(shape.rows, shape.cols);
    *launch =
        (ksi_launch){.step_count = 1, .steps = {{.grid = {blocks, 1, 1}, .block = {WARP, 1, 1}}}};
    memcpy(launch->params, &params, sizeof params);
    ksi_build_begin(build, "layernorm_backward/reference.cu", "layernorm_backward_reference");
    ksi_build_define(build, "DTYPE", shape.dtype);
    ksi_build_define(build, "WEIGHT_DTYPE", shape.weight_dtype);
    ksi_build_define(build, "RMS", shape.rms);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

static const ksi_family_spec spec = {
    .name = "layernorm_backward",
    .sizes = ksi_norm_sizes,
    .size_count = SIZE_COUNT,
    .traits = ksi_backward_traits,
    .trait_count = TRAIT_COUNT,
    .kernels = {&ksi_backward_persistent, &ksi_backward_striped},
    .shape_of = shape_of,
    .ops = {.settle_problem = ksi_backward_settle_problem,
            .launch = describe_launch,
            .test = describe_test,
            .test_launch = launch_test,
            .reference = describe_reference},
};

static ksi_kernel_family backward;

static void assemble(void)
{
    ksi_kernel_family_assemble(&spec, &backward);
}

const ks_family *ksi_layernorm_backward_family(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, assemble);
    return &backward.family;
}

ks_status ksi_layernorm_backward_settle(const ks_layernorm_backward_args *given, bool launching,
                                        ks_layernorm_backward_args *args, ks_problem *problem)
{
    *problem = (ks_problem){.family = ksi_layernorm_backward_family()};
    return ksi_backward_read_arguments(given, launching, args, problem);
}

ks_status ks_layernorm_backward_problem(const ks_layernorm_backward_args *args,
                                        ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    ks_layernorm_backward_args settled;
    ks_problem posed;
    KSI_TRY(ksi_layernorm_backward_settle(args, false, &settled, &posed));
    return ks_problem_copy(&posed, problem);
}
