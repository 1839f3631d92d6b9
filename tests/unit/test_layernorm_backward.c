/* The family of the norms' backward pass with no GPU: arguments, problems, legality, geometry. */
#include <math.h>
#include <stdio.h>

#include "check.h"
#include "families/builtin.h"
#include "layernorm_backward/params.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/space.h"

/* Arrays of up to 64 KiB, apart from one another. */
#define ARRAY(index) ((void *)(uintptr_t)(0x10000 * ((index) + 1)))
#define AFTER(address, bytes) ((void *)((uintptr_t)(address) + (bytes)))

static ks_layernorm_backward_args usual_args(void)
{
    return (ks_layernorm_backward_args){KS_LAYERNORM_BACKWARD_ARGS_INIT,
                                        .dtype = KS_BF16,
                                        .rows = 8,
                                        .cols = 128,
                                        .dy = ARRAY(0),
                                        .x = ARRAY(1),
                                        .weight = ARRAY(2),
                                        .mean = ARRAY(3),
                                        .rstd = ARRAY(4),
                                        .dx = ARRAY(5),
                                        .dweight = ARRAY(6),
                                        .dbias = ARRAY(7)};
}

static ks_problem parsed(const char *text)
{
    ks_problem problem;
    assert_ok(ksi_problem_parse(ksi_layernorm_backward_family(), text, &problem));
    return problem;
}

static void assert_poses(const ks_layernorm_backward_args *args, const char *traits)
{
    char expected[128], *text;
    snprintf(expected, sizeof expected, "rows=8,cols=128,dtype=bf16%s", traits);
    ks_problem *posed, read_back = parsed(expected);
    assert_ok(ks_layernorm_backward_problem(args, &posed));
    assert_ok(ks_problem_text(posed, &text));
    assert_string_equal(text, expected);
    assert_true(ksi_problem_equal(posed, &read_back));
    ks_text_release(text);
    ks_problem_release(posed);
}

#define assert_poses_with(field, value, traits)                                                    \
    do {                                                                                           \
        ks_layernorm_backward_args changed = usual_args();                                         \
        changed.field = value;                                                                     \
        assert_poses(&changed, traits);                                                            \
    } while (0)

TEST(options_become_quiet_traits)
{
    assert_poses_with(group_rows, 4, "");
    assert_poses_with(rms, true, ",norm=rms");
    assert_poses_with(weight, NULL, ",affine=none");
    assert_poses_with(weight_dtype, KS_F32, ",weights=f32");
    assert_poses_with(dresidual, ARRAY(8), ",residual=add");
    assert_poses_with(dx, NULL, ",gradients=dweight_dbias");
    assert_poses_with(dweight, NULL, ",gradients=dx_dbias");
    assert_poses_with(dbias, NULL, ",gradients=dx_dweight");
    assert_poses_with(dy, AFTER(ARRAY(0), 2), ",unaligned=yes");
    assert_poses_with(weight, AFTER(ARRAY(2), 8), ",unaligned=yes");
    assert_poses_with(dx_stride, 132, ",unaligned=yes");
    assert_poses_with(dbias, AFTER(ARRAY(7), 2), "");
    assert_poses(&(ks_layernorm_backward_args){KS_LAYERNORM_BACKWARD_ARGS_INIT, .dtype = KS_BF16,
                                               .rows = 8, .cols = 128, .weight = ARRAY(2)},
                 "");
}

static ks_status settle(const ks_layernorm_backward_args *args, ks_problem *problem)
{
    ks_layernorm_backward_args settled;
    return ksi_layernorm_backward_settle(args, true, &settled, problem);
}

#define assert_refused(field, value, status, cause)                                                \
    do {                                                                                           \
        ks_layernorm_backward_args changed = usual_args();                                         \
        changed.field = value;                                                                     \
        assert_fails(settle(&changed, &(ks_problem){0}), status, cause);                           \
    } while (0)

TEST(bad_arguments_are_named)
{
    assert_refused(struct_size, 3, KS_ERROR_ARGUMENT, "_INIT");
    assert_refused(dtype, KS_E4M3, KS_ERROR_ARGUMENT, "dtype is e4m3");
    assert_refused(weight_dtype, KS_F16, KS_ERROR_ARGUMENT, "weight_dtype is f16");
    assert_refused(rows, -1, KS_ERROR_ARGUMENT, "rows is negative");
    assert_refused(cols, INT64_MAX, KS_ERROR_LIMIT, "cols is");
    assert_refused(dy, NULL, KS_ERROR_ARGUMENT, "dy is NULL");
    assert_refused(x, NULL, KS_ERROR_ARGUMENT, "x is NULL");
    assert_refused(mean, NULL, KS_ERROR_ARGUMENT, "set rms");
    assert_refused(rstd, NULL, KS_ERROR_ARGUMENT, "rstd is NULL");
    assert_refused(dweight, AFTER(ARRAY(6), 1), KS_ERROR_ARGUMENT, "dweight is not aligned");
    assert_refused(dx, ARRAY(0), KS_ERROR_ARGUMENT, "dx overlaps dy");
    assert_refused(dbias, ARRAY(6), KS_ERROR_ARGUMENT, "dweight overlaps dbias");
    assert_refused(dx_stride, 64, KS_ERROR_ARGUMENT, "the output dx overlap");
    assert_refused(group_rows, 3, KS_ERROR_ARGUMENT, "does not divide");
    assert_refused(workspace, AFTER(ARRAY(9), 8), KS_ERROR_ARGUMENT, "aligned to 16 bytes");
    assert_refused(workspace_bytes, 1024, KS_ERROR_ARGUMENT, "workspace");

    ks_problem problem;
    ks_layernorm_backward_args args = usual_args();
    args.dresidual = args.dx;
    assert_ok(settle(&args, &problem));
    args.workspace = AFTER(ARRAY(0), 1024);
    args.workspace_bytes = 16;
    assert_fails(settle(&args, &problem), KS_ERROR_ARGUMENT, "workspace overlaps dy");
    args = usual_args();
    args.dx = args.dweight = args.dbias = NULL;
    assert_fails(settle(&args, &problem), KS_ERROR_ARGUMENT, "are all NULL");
}

TEST(no_rows_still_make_a_launch_if_sums_are_wanted)
{
    ks_problem problem;
    ks_layernorm_backward_args args = {KS_LAYERNORM_BACKWARD_ARGS_INIT, .dtype = KS_F16, .cols = 8};
    assert_ok(settle(&args, &problem));
    assert_int_equal(ks_problem_size(&problem, "rows"), 0);
    args.dbias = ARRAY(0);
    assert_ok(settle(&args, &problem));
    assert_int_equal(ks_problem_size(&problem, "rows"), 1);
}

static void check_launch(const ks_device *device, const ks_problem *problem,
                         const ks_config *config)
{
    ksi_launch launch;
    layernorm_backward_params params;
    void *no_buffers[KSI_MAX_ARGUMENTS] = {NULL};
    assert_ok(problem->family->ops->test_launch(device, problem, config, no_buffers, &launch));
    memcpy(&params, launch.params, sizeof params);
    const ksi_step *step = &launch.steps[0];
    uint32_t threads = step->block[0] * step->block[1];
    assert_true(threads % 32 == 0 && threads <= NORM_MAX_THREADS);
    assert_in_range(step->grid[0], 1, INT32_MAX);
    assert_true(step->shared_bytes < device->info.shared_bytes_per_block);

    /* Each block of the persistent kernel writes at least one float for each column. */
    size_t workspace = problem->family->ops->workspace_bytes(device, problem, config);
    assert_int_equal(launch.step_count, workspace > 0 ? 2 : 1);
    assert_int_equal(params.partial_rows, workspace > 0 ? step->grid[0] : 0);
    assert_true(workspace >= sizeof(float) * params.partial_rows * params.cols);

    double estimate = problem->family->ops->estimate_us(device, problem, config);
    assert_true(isfinite(estimate) && estimate > 0);
}

static void check_space(const ks_device *device, const char *text)
{
    ks_problem problem = parsed(text);
    ks_config config;
    assert_ok(ksi_config_default(device, &problem, &config));
    ks_space *space;
    assert_ok(ks_space_create(device, &problem, &space));
    assert_in_range(space->count, 1, 400);
    size_t needing_no_workspace = 0;
    for (size_t i = 0; i < space->count; i++) {
        config = ksi_space_at(space, i);
        check_launch(device, &problem, &config);
        needing_no_workspace +=
            problem.family->ops->workspace_bytes(device, &problem, &config) == 0;
    }
    assert_true(needing_no_workspace > 0);
    ks_space_release(space);
}

TEST(every_width_runs_on_every_gpu_and_with_no_workspace)
{
    static const char *const gpus[] = {"H100", "A10", "B200"};
    static const char *const traits[] = {"f16", "f32,residual=add",
                                         "bf16,unaligned=yes,gradients=dx", "f16,gradients=dbias"};
    static const long long rows[] = {1, 100, 5000, 1 << 20, 3};
    size_t turn = 0;
    for (long long cols = 1; cols <= INT32_MAX; cols += 1 + cols / 9) {
        for (size_t i = 0; i < KSI_COUNT(traits); i++, turn++) {
            char text[128];
            snprintf(text, sizeof text, "%lldx%lld,dtype=%s", rows[turn % KSI_COUNT(rows)], cols,
                     traits[i]);
            ks_device *device;
            assert_ok(ks_device_from_name(gpus[turn % KSI_COUNT(gpus)], &device));
            check_space(device, text);
            ks_device_release(device);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_become_quiet_traits),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(no_rows_still_make_a_launch_if_sums_are_wanted),
        cmocka_unit_test(every_width_runs_on_every_gpu_and_with_no_workspace),
    };
    return cmocka_run_group_tests_name("layernorm_backward", tests, NULL, NULL);
}
