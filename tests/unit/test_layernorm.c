/* The LayerNorm family with no GPU: arguments, problems, legality and launch geometry. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "cuda/steps.h"
#include "families/builtin.h"
#include "families/layernorm/layernorm.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/space.h"

#define ADDRESS(offset) ((void *)(uintptr_t)(0x100000 + (offset)))

static ks_device *h100, *a100;

static ks_layernorm_args usual_args(void)
{
    return (ks_layernorm_args){KS_LAYERNORM_ARGS_INIT,
                               .dtype = KS_F16,
                               .rows = 8,
                               .cols = 128,
                               .x = ADDRESS(0),
                               .y = ADDRESS(4096),
                               .scale = ADDRESS(8192),
                               .bias = ADDRESS(8192)};
}

static ks_problem parsed(const char *text)
{
    ks_problem problem;
    assert_ok(ksi_problem_parse(ksi_layernorm_family(), text, &problem));
    return problem;
}

static void assert_poses(const ks_layernorm_args *args, const char *expected)
{
    ks_problem *posed, read_back = parsed(expected);
    char *text;
    assert_ok(ks_layernorm_problem(args, &posed));
    assert_ok(ks_problem_text(posed, &text));
    assert_string_equal(text, expected);
    assert_true(ksi_problem_equal(posed, &read_back));
    ks_text_release(text);
    ks_problem_release(posed);
}

TEST(options_become_quiet_traits)
{
    ks_layernorm_args args = usual_args();
    args.mean = args.rstd = ADDRESS(4);
    args.x_stride = 256;
    assert_poses(&args, "rows=8,cols=128,dtype=f16");
    args.bias = NULL;
    args.rms = true;
    args.residual = ADDRESS(16);
    assert_poses(&args, "rows=8,cols=128,dtype=f16,norm=rms,affine=scale,residual=add");
    args.scale = NULL;
    args.sum = ADDRESS(16);
    args.dtype = KS_F32;
    args.batch_invariant = true;
    assert_poses(&args,
                 "rows=8,cols=128,dtype=f32,norm=rms,affine=none,residual=sum,batch_invariant=yes");
}

#define assert_poses_with(field, value, expected)                                                  \
    do {                                                                                           \
        ks_layernorm_args changed = usual_args();                                                  \
        changed.field = value;                                                                     \
        assert_poses(&changed, expected);                                                          \
    } while (0)

TEST(any_unaligned_array_makes_the_problem_unaligned)
{
    const char *unaligned = "rows=8,cols=128,dtype=f16,unaligned=yes";
    assert_poses_with(x, ADDRESS(2), unaligned);
    assert_poses_with(y, ADDRESS(8), unaligned);
    assert_poses_with(scale, ADDRESS(4), unaligned);
    assert_poses_with(bias, ADDRESS(14), unaligned);
    assert_poses_with(x_stride, 132, unaligned);
    assert_poses_with(y_stride, 129, unaligned);
    assert_poses_with(residual, ADDRESS(2), "rows=8,cols=128,dtype=f16,residual=add,unaligned=yes");
    assert_poses_with(residual_stride, 129, "rows=8,cols=128,dtype=f16");
    ks_layernorm_args grouped = usual_args();
    grouped.group_rows = 2;
    grouped.x_group_stride = 260;
    assert_poses(&grouped, unaligned);
    assert_poses_with(cols, 126, "rows=8,cols=126,dtype=f16");
}

static ks_status settle(const ks_layernorm_args *args)
{
    ks_layernorm_args settled;
    ks_problem problem;
    return ksi_layernorm_settle(args, true, &settled, &problem);
}

#define assert_refused(field, value, status, cause)                                                \
    do {                                                                                           \
        ks_layernorm_args changed = usual_args();                                                  \
        changed.field = value;                                                                     \
        assert_fails(settle(&changed), status, cause);                                             \
    } while (0)

TEST(bad_arguments_are_named)
{
    assert_fails(settle(NULL), KS_ERROR_ARGUMENT, "NULL");
    assert_refused(struct_size, 3, KS_ERROR_ARGUMENT, "_INIT");
    assert_refused(dtype, KS_I8, KS_ERROR_ARGUMENT, "dtype is i8");
    assert_refused(rows, -1, KS_ERROR_ARGUMENT, "rows is negative");
    assert_refused(cols, INT64_MAX, KS_ERROR_LIMIT, "cols is");
    assert_refused(epsilon, NAN, KS_ERROR_ARGUMENT, "epsilon");
    assert_refused(epsilon, -1, KS_ERROR_ARGUMENT, "epsilon");
    assert_refused(x, NULL, KS_ERROR_ARGUMENT, "x is NULL");
    assert_refused(y, NULL, KS_ERROR_ARGUMENT, "y is NULL");
    assert_refused(scale, ADDRESS(1), KS_ERROR_ARGUMENT, "scale is not aligned");
    assert_refused(rstd, ADDRESS(2), KS_ERROR_ARGUMENT, "rstd is not aligned");
    assert_refused(sum, ADDRESS(0), KS_ERROR_ARGUMENT, "no residual");
    assert_refused(x_stride, -128, KS_ERROR_ARGUMENT, "x_stride is negative");
    assert_refused(x_stride, INT64_MAX, KS_ERROR_LIMIT, "x_stride");
    assert_refused(weight_dtype, KS_BF16, KS_ERROR_ARGUMENT, "weight_dtype is bf16");
    assert_refused(out_dtype, KS_F32, KS_ERROR_ARGUMENT, "out_dtype is f32");
    assert_refused(out_dtype, KS_E4M3, KS_ERROR_ARGUMENT, "needs an out_scaling");
    assert_refused(out_scale, ADDRESS(16384), KS_ERROR_ARGUMENT, "out_scale needs an out_dtype");
    assert_refused(quantize_only, true, KS_ERROR_ARGUMENT, "quantize_only needs an out_dtype");
    assert_refused(group_rows, 3, KS_ERROR_ARGUMENT, "does not divide 8 rows");
    assert_refused(y_group_stride, 1024, KS_ERROR_ARGUMENT, "group_rows is 0");
}

TEST(outputs_overlap_nothing_unless_they_are_in_place)
{
    assert_refused(y_stride, 127, KS_ERROR_ARGUMENT, "the output y overlap");
    assert_refused(y, ADDRESS(256), KS_ERROR_ARGUMENT, "y overlaps x in part");
    assert_refused(rstd, ADDRESS(8192), KS_ERROR_ARGUMENT, "rstd overlaps scale");

    ks_layernorm_args args = usual_args();
    args.residual = ADDRESS(16384);
    args.sum = args.y;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "y overlaps sum");
    args.sum = ADDRESS(16384);
    assert_ok(settle(&args));
    args.sum_stride = 256;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "in place");

    /* Two heads of each token's four are written over the other two. */
    args = usual_args();
    args.group_rows = 2;
    args.x_group_stride = args.y_group_stride = 512;
    args.y = ADDRESS(512);
    assert_ok(settle(&args));
    args.y_group_stride = 384;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "y overlaps x");
}

static ks_layernorm_args fp8_args(void)
{
    ks_layernorm_args args = usual_args();
    args.cols = 200;
    args.out_dtype = KS_E5M2;
    args.out_scaling = KS_SCALING_BLOCK;
    args.out_scale = ADDRESS(16384);
    return args;
}

TEST(fp8_output_has_traits_and_needs_room_for_its_scales)
{
    ks_layernorm_args args = fp8_args();
    args.weight_dtype = KS_F32;
    assert_poses(&args, "rows=8,cols=200,dtype=f16,weights=f32,out=e5m2,scaling=block");
    args.scale = args.bias = NULL;
    args.cols = 128;
    args.quantize_only = true;
    assert_poses(&args, "rows=8,cols=128,dtype=f16,norm=none,affine=none,out=e5m2");
    args.rms = true;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "takes no rms");

    args = fp8_args();
    args.out_scale_stride = 1;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "the output out_scale overlap");
    args.out_scale_block_stride = 8;
    assert_ok(settle(&args));
    args.y = ADDRESS(0);
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "same type");
    args.out_scale = NULL;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "out_scale is NULL");

    ks_problem problem;
    assert_fails(ksi_problem_parse(ksi_layernorm_family(), "8x256,norm=none", &problem),
                 KS_ERROR_ARGUMENT, "add out=e4m3");
    problem = parsed("8x256,out=e4m3");
    assert_fails(ksi_config_default(a100, &problem, &(ks_config){0}), KS_ERROR_NOT_FOUND, "8.9");
}

TEST(a_row_finds_its_group_without_dividing)
{
    for (int64_t group_rows = 2; group_rows <= INT32_MAX; group_rows += 1 + group_rows / 100) {
        norm_groups groups = ksi_norm_groups(group_rows);
        int64_t last_start = INT32_MAX / group_rows * group_rows;
        const int64_t rows[] = {group_rows - 1, group_rows, last_start - 1, last_start, INT32_MAX};
        for (size_t i = 0; i < KSI_COUNT(rows); i++)
            assert_int_equal((uint64_t)rows[i] * groups.multiplier >> (32 + groups.shift),
                             rows[i] / group_rows);
    }
}

TEST(an_empty_problem_needs_no_buffers)
{
    assert_ok(settle(&(ks_layernorm_args){KS_LAYERNORM_ARGS_INIT, .dtype = KS_F16, .cols = 8}));
    assert_ok(settle(&(ks_layernorm_args){KS_LAYERNORM_ARGS_INIT, .dtype = KS_F16, .rows = 8}));
}

TEST(the_init_function_sets_only_the_defaults)
{
    ks_layernorm_args args = usual_args();
    ks_layernorm_args_init(&args, sizeof args);
    assert_int_equal(args.struct_size, sizeof args);
    assert_true(args.epsilon == 1e-5F && args.rows == 0 && !args.x);
    ks_layernorm_args_init(NULL, sizeof args);
}

static void assert_illegal(const ks_device *device, const char *text, const char *settings,
                           const char *cause)
{
    ks_problem problem = parsed(text);
    ks_config base, config;
    assert_ok(ksi_config_default(device, &problem, &base));
    assert_ok(ksi_config_parse(problem.family, settings, &base, &config));
    assert_fails(ks_config_check(&config, device, &problem), KS_ERROR_ILLEGAL, cause);
}

TEST(illegal_configurations_say_why)
{
    assert_illegal(a100, "64x65536", "cluster=2", "clusters need");
    assert_illegal(a100, "64x1024", "overlap=true", "overlap needs");
    assert_illegal(h100, "64x1024", "cluster=8", "too narrow");
    assert_illegal(h100, "64x16", "vectors=8,preload=false", "too narrow");
    assert_illegal(h100, "64x1024", "look_ahead=true", "input beyond it");
    assert_illegal(h100, "64x1024", "overlap=false", "prefetching is for");
    assert_illegal(h100, "64x4099", "vectors=16,preload=false", "aligned rows");
    assert_illegal(h100, "64x65536", "vectors=1,cluster=1,preload=false", "too wide");
    assert_illegal(h100, "64x4096", "rows_per_block=64", "more than 512 threads");
    assert_illegal(h100, "64x1024,affine=none", "preload=true", "no scale or bias");
    assert_illegal(h100, "64x1024,batch_invariant=yes", "vectors=1", "batch invariance");
}

static ksi_step step_of(const ks_device *device, const ks_problem *problem, const ks_config *config)
{
    ksi_launch launch;
    void *no_buffers[KSI_MAX_ARGUMENTS] = {NULL};
    assert_ok(problem->family->ops->test_launch(device, problem, config, no_buffers, &launch));
    assert_int_equal(launch.step_count, 1);
    return launch.steps[0];
}

static ks_status note_prefetching(void *noted, CUkernel function, CUlaunchConfig *config,
                                  void **arguments)
{
    (void)function, (void)config;
    const unsigned char *bytes = arguments[0]; /* as the driver reads them */
    *(bool *)noted = bytes[offsetof(layernorm_params, may_prefetch)];
    return KS_OK;
}

/* The launch is used twice, as that of a repeated call is. */
static void assert_prefetches_alone(const char *text, bool expected)
{
    const ks_problem problem = parsed(text);
    ks_config config = {.family = problem.family};
    problem.family->ops->default_config(h100, &problem, &config);
    ksi_launch launch;
    void *no_buffers[KSI_MAX_ARGUMENTS] = {NULL};
    assert_ok(problem.family->ops->test_launch(h100, &problem, &config, no_buffers, &launch));
    const ksi_kernel kernel = {.gpu = &(ksi_gpu){.device = h100}};
    bool prefetches = !expected;
    assert_ok(ksi_submit_steps(&kernel, &launch, false, note_prefetching, &prefetches));
    assert_int_equal(prefetches, expected);
    assert_ok(ksi_submit_steps(&kernel, &launch, true, note_prefetching, &prefetches));
    assert_true(prefetches);
}

TEST(only_a_small_problem_prefetches_with_no_kernel_to_overlap)
{
    assert_prefetches_alone("16x4096", true);
    assert_prefetches_alone("2048x4096", false);
}

static void check_space(const ks_device *device, int64_t rows, int64_t cols, const char *traits)
{
    char text[128];
    snprintf(text, sizeof text, "%lldx%lld,%s", (long long)rows, (long long)cols, traits);
    ks_problem problem = parsed(text);
    ks_config config = {.family = problem.family};
    problem.family->ops->default_config(device, &problem, &config);
    if (ks_config_check(&config, device, &problem) != KS_OK)
        fail_test("the default for %s on %s: %s", text, device->name, ks_last_error());

    ks_space *space;
    assert_ok(ks_space_create(device, &problem, &space));
    assert_in_range(space->count, 1, 300);
    assert_int_not_equal(ksi_space_find(space, &config), KSI_ABSENT);
    for (size_t i = 0; i < space->count; i++) {
        config = ksi_space_at(space, i);
        ksi_step step = step_of(device, &problem, &config);
        uint32_t threads = step.block[0] * step.block[1];
        assert_true(threads % 32 == 0 && threads <= NORM_MAX_THREADS);
        assert_true(step.grid[0] <= INT32_MAX && step.grid[0] % step.cluster == 0);
        assert_true((int64_t)step.grid[0] / step.cluster * step.block[1] >= rows);
        if (!strstr(traits, "out="))
            assert_true(cols % 4 == 0 ||
                        step.block[0] >= 6); /* one for each element of the fringe */
        if (strstr(traits, "scaling=block") && cols > 128)
            assert_true(step.block[0] % 16 == 0);
        double estimate = problem.family->ops->estimate_us(device, &problem, &config);
        assert_true(isfinite(estimate) && estimate > 0);
    }
    ks_space_release(space);
}

TEST(every_width_has_a_legal_default_and_a_small_space)
{
    static const char *const traits[] = {"f16",
                                         "f32,residual=sum",
                                         "bf16,unaligned=yes,affine=none",
                                         "f16,batch_invariant=yes",
                                         "bf16,out=e4m3,batch_invariant=yes",
                                         "f32,out=e5m2,scaling=block,residual=add"};
    static const int64_t rows[] = {1, 100, 5000, 1 << 20, 3};
    size_t turn = 0;
    for (int64_t cols = 1; cols <= INT32_MAX; cols += 1 + cols / 13) {
        for (size_t i = 0; i < KSI_COUNT(traits); i++, turn++) {
            char text[64];
            snprintf(text, sizeof text, "dtype=%s", traits[i]);
            check_space(turn % 7 < 4 || strstr(text, "out=") ? h100 : a100,
                        rows[turn % KSI_COUNT(rows)], cols, text);
        }
    }
    check_space(h100, INT32_MAX, 8, "");
}

TEST(batch_invariance_fixes_the_team_whatever_the_rows_and_addresses)
{
    static const char *const batches[] = {"rows=1", "rows=8,unaligned=yes", "rows=4096"};
    for (int cols = 1; cols < 1000000; cols += 1 + cols / 2) {
        ksi_step first = {0};
        int first_vectors = 0;
        for (size_t i = 0; i < KSI_COUNT(batches); i++) {
            char text[128];
            snprintf(text, sizeof text, "cols=%d,%s,batch_invariant=yes", cols, batches[i]);
            ks_problem problem = parsed(text);
            ks_space *space;
            assert_ok(ks_space_create(h100, &problem, &space));
            for (size_t j = 0; j < space->count; j++) {
                ks_config config = ksi_space_at(space, j);
                ksi_step step = step_of(h100, &problem, &config);
                int vectors = (int)ks_config_value(&config, "vectors")->integer;
                if (first_vectors == 0) {
                    first = step;
                    first_vectors = vectors;
                }
                assert_true(step.block[0] == first.block[0] && step.cluster == first.cluster &&
                            vectors == first_vectors);
            }
            ks_space_release(space);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_become_quiet_traits),
        cmocka_unit_test(any_unaligned_array_makes_the_problem_unaligned),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(outputs_overlap_nothing_unless_they_are_in_place),
        cmocka_unit_test(fp8_output_has_traits_and_needs_room_for_its_scales),
        cmocka_unit_test(a_row_finds_its_group_without_dividing),
        cmocka_unit_test(an_empty_problem_needs_no_buffers),
        cmocka_unit_test(the_init_function_sets_only_the_defaults),
        cmocka_unit_test(illegal_configurations_say_why),
        cmocka_unit_test(only_a_small_problem_prefetches_with_no_kernel_to_overlap),
        cmocka_unit_test(every_width_has_a_legal_default_and_a_small_space),
        cmocka_unit_test(batch_invariance_fixes_the_team_whatever_the_rows_and_addresses),
    };
    if (ks_device_from_name("H100", &h100) != KS_OK || ks_device_from_name("A100", &a100) != KS_OK)
        return 1;
    int failed = cmocka_run_group_tests_name("layernorm", tests, NULL, NULL);
    ks_device_release(h100);
    ks_device_release(a100);
    return failed;
}
