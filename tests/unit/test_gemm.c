/* The GEMM family with no GPU: arguments, problems, legality, launch geometry and real compiles. */
#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "cuda/compiler.h"
#include "families/builtin.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/space.h"

#define ADDRESS(offset) ((void *)(uintptr_t)(0x100000 + (offset)))

static ks_device *h100;

static ks_gemm_args plain_args(void)
{
    return (ks_gemm_args){KS_GEMM_ARGS_INIT, .m = 64,         .n = 128,        .k = 256,
                          .dtype = KS_BF16,  .a = ADDRESS(0), .b = ADDRESS(0), .d = ADDRESS(0)};
}

static ks_problem problem_of(const char *text)
{
    ks_problem problem;
    assert_ok(ksi_problem_parse(ksi_gemm_family(), text, &problem));
    return problem;
}

/* Both ways: the text is what the arguments pose, and reads back as the same problem. */
static void assert_poses(const ks_gemm_args *args, const char *expected)
{
    ks_problem *posed, parsed = problem_of(expected);
    char *text;
    assert_ok(ks_gemm_problem(args, &posed));
    assert_ok(ks_problem_text(posed, &text));
    assert_string_equal(text, expected);
    assert_true(ksi_problem_equal(posed, &parsed));
    ks_text_release(text);
    ks_problem_release(posed);
}

TEST(arguments_pose_a_problem)
{
    ks_gemm_args args = plain_args();
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn");
    args.tf32 = true;
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn");
    args.dtype = KS_F32;
    args.layout = KS_LAYOUT_TN;
    args.batch = 3;
    args.beta = 1;
    args.bias = ADDRESS(4);
    args.activation = KS_ACTIVATION_SILU;
    args.batch_invariant = true;
    assert_poses(&args, "m=64,n=128,k=256,batch=3,dtype=f32,layout=tn,adds=c+bias,"
                        "activation=silu,math=tf32,batch_invariant=yes");
    args = plain_args();
    args.alpha = 0;
    assert_poses(&args, "m=64,n=128,k=0,dtype=bf16,layout=nn");
}

TEST(alignment_follows_pointers_and_strides)
{
    ks_gemm_args args = plain_args();
    args.b = ADDRESS(2);
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn,unaligned=b");
    args = plain_args();
    args.ldd = 129;
    args.batch = 2;
    args.stride_a = 4;
    assert_poses(&args, "m=64,n=128,k=256,batch=2,dtype=bf16,layout=nn,unaligned=ad");
    args = plain_args();
    args.k = 257;
    assert_poses(&args, "m=64,n=128,k=257,dtype=bf16,layout=nn");
    args.lda = 264;
    assert_poses(&args, "m=64,n=128,k=257,dtype=bf16,layout=nn,unaligned=none");
}

static ks_status settle(const ks_gemm_args *args)
{
    gemm_call settled;
    ks_problem problem;
    return ksi_gemm_settle(args, true, &settled, &problem);
}

#define assert_refused(field, value, status, cause)                                                \
    do {                                                                                           \
        ks_gemm_args changed = plain_args();                                                       \
        changed.field = value;                                                                     \
        assert_fails(settle(&changed), status, cause);                                             \
    } while (0)

/* A store by the copy engine would run on into the padding. */
TEST(padded_rows_of_d_that_end_off_16_bytes_count_as_unaligned)
{
    ks_gemm_args args = plain_args();
    args.n = 59;
    args.ldb = args.ldd = 64;
    assert_poses(&args, "m=64,n=59,k=256,dtype=bf16,layout=nn,unaligned=d");
}

TEST(bad_arguments_are_named)
{
    assert_refused(m, -1, KS_ERROR_ARGUMENT, "m is -1");
    assert_refused(k, INT64_C(1) << 31, KS_ERROR_LIMIT, "k is 2147483648");
    assert_refused(dtype, KS_I8, KS_ERROR_ARGUMENT, "dtype is i8");
    assert_refused(layout, (ks_layout)4, KS_ERROR_ARGUMENT, "layout is 4");
    assert_refused(activation, (ks_activation)9, KS_ERROR_ARGUMENT, "activation is 9");
    assert_refused(a, NULL, KS_ERROR_ARGUMENT, "matrix a is NULL");
    assert_refused(beta, 1, KS_ERROR_ARGUMENT, "matrix c is NULL");
    assert_refused(d, ADDRESS(1), KS_ERROR_ARGUMENT, "matrix d is not aligned");
    assert_refused(bias, ADDRESS(1), KS_ERROR_ARGUMENT, "bias is not aligned");
    assert_refused(ldb, 127, KS_ERROR_ARGUMENT, "ldb is 127");
    assert_refused(batch, 2, KS_ERROR_ARGUMENT, "outputs of the batch overlap");
    assert_refused(workspace, ADDRESS(8), KS_ERROR_ARGUMENT, "workspace");
    assert_refused(struct_size, 0, KS_ERROR_ARGUMENT, "_INIT macro");
}

TEST(outputs_that_would_race_are_refused)
{
    ks_gemm_args args = plain_args();
    args.batch = 4;
    args.stride_d = args.n;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "overlap");
    args.ldd = args.batch * args.n; /* their rows take turns */
    assert_ok(settle(&args));
    args.stride_d = args.m * args.n;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "overlap");
    args.stride_d = (args.m - 1) * args.ldd + args.n;
    assert_ok(settle(&args));

    args.beta = 1;
    args.c = args.d;
    args.ldc = args.ldd;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "c is d");
    args.stride_c = args.stride_d;
    assert_ok(settle(&args));
    args.ldc = 0;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "c is d");
}

TEST(an_empty_product_needs_no_buffers)
{
    assert_ok(settle(&(ks_gemm_args){KS_GEMM_ARGS_INIT, .n = 8, .k = 8, .dtype = KS_F16}));
}

TEST(the_init_function_gives_the_macro_s_defaults)
{
    ks_gemm_args args;
    memset(&args, 0xff, sizeof args);
    ks_gemm_args_init(&args, sizeof args);
    assert_int_equal(args.struct_size, sizeof args);
    assert_true(args.alpha == 1 && args.beta == 0 && !args.bias && !args.batch_invariant);
}

static void assert_illegal(const char *problem_text, const char *settings, const char *reason)
{
    ks_problem problem = problem_of(problem_text), plain = problem_of("1024x1024x1024");
    ks_config base, config;
    assert_ok(ksi_config_default(h100, &plain, &base));
    assert_ok(ksi_config_parse(problem.family, settings, &base, &config));
    assert_fails(ks_config_check(&config, h100, &problem), KS_ERROR_ILLEGAL, reason);
}

TEST(illegal_configurations_say_why)
{
    assert_illegal("1024x1024x1024", "tile_m=96", "multiple of 64");
    assert_illegal("1024x1024x1024", "tile_n=96", "runs along its operand's rows");
    assert_illegal("1024x1024x1024", "stages=16", "shared memory");
    assert_illegal("1024x1024x1024", "tile_m=256,tile_n=256,stages=3", "registers");
    assert_illegal("1024x1024x1024,dtype=f32", "", "f16 and bf16");
    assert_illegal("512x512x8192,batch_invariant=yes", "split_k=2", "batch invariance");
    assert_illegal("8192x8192x8192", "split_k=2", "all run at once");
    assert_illegal("128x8192x8192", "cluster_m=2", "more tiles than the problem");
}

static void assert_launch_fits(const ks_problem *problem, const ks_config *config)
{
    ksi_launch launch;
    assert_ok(problem->family->ops->test_launch(h100, problem, config, (void *[8]){NULL}, &launch));
    const ksi_step *step = &launch.steps[launch.step_count - 1];
    assert_in_range(step->shared_bytes, 1, h100->info.shared_bytes_per_block);
    assert_in_range(step->grid[0], 1, INT32_MAX);
    assert_true(step->cluster <= 1 || step->grid[0] % step->cluster == 0);
    for (size_t i = 0; i < launch.map_count; i++) {
        const ksi_tensor_map *map = &launch.maps[i];
        assert_int_equal((map->stride_bytes[0] | map->stride_bytes[1] | map->box[0] * 2ULL) % 16,
                         0);
        assert_in_range(map->box[1], 1, 256);
    }
    double estimate = problem->family->ops->estimate_us(h100, problem, config);
    assert_true(estimate > 0 && isfinite(estimate));
}

TEST(every_candidate_keeps_to_the_hardware_s_limits)
{
    const char *const problems[] = {"1x1x1",
                                    "1x6144x4096,layout=nt",
                                    "1023x1025x1027,layout=tt",
                                    "300x200x4000,batch=2,layout=tn",
                                    "8192x8192x8192,layout=nt",
                                    "100x100x100,unaligned=none",
                                    "2000000000x8x8"};
    for (size_t i = 0; i < KSI_COUNT(problems); i++) {
        ks_problem problem = problem_of(problems[i]);
        ks_space *space;
        assert_ok(ks_space_create(h100, &problem, &space));
        assert_true(space->count > 0);
        for (size_t j = 0; j < space->count; j++) {
            ks_config config = ksi_space_at(space, j);
            assert_ok(ks_config_check(&config, h100, &problem));
            assert_launch_fits(&problem, &config);
        }
        ks_space_release(space);
    }
}

TEST(only_unaligned_inputs_need_workspace)
{
    const struct {
        const char *problem;
        size_t bytes;
    } cases[] = {
        {"256x256x256", 0},
        {"256x255x256,layout=nt", 0},
        {"256x256x255", 256UL * 256 * 2},
        {"256x256x255,layout=nt,batch=3", 256UL * 256 * 2 * 2 * 3},
    };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_problem problem = problem_of(cases[i].problem);
        ks_config config;
        assert_ok(ksi_config_default(h100, &problem, &config));
        assert_int_equal(ksi_config_workspace_bytes(h100, &problem, &config), cases[i].bytes);
    }
}

static void count_warning(void *count, ks_log_level level, const char *message)
{
    (void)level;
    print_error("%s\n", message);
    ++*(int *)count;
}

/* A serialized wgmma or an ignored setmaxnreg would come as a warning. */
TEST(the_hopper_kernel_compiles_without_spills_or_remarks)
{
    const char *const cases[][2] = {
        {"4096x4096x4096,dtype=bf16,layout=nt", "tile_n=256,stages=4"},
        {"4096x4096x4096,layout=tn,adds=bias,activation=gelu", "tile_m=192,tile_n=192,stages=4"},
        {"1023x1025x1027,adds=c+bias,activation=silu", "tile_m=80,swap=true,stages=8"},
        {"8x4096x4096,layout=nt", "tile_m=8,tile_n=64,swap=true,stages=10,split_k=2"},
    };
    int warnings = 0;
    ks_set_log(KS_LOG_WARNING, count_warning, &warnings);
    ksi_compiler *compiler;
    assert_ok(ksi_compiler_create(&(ksi_compiler_options){.cache_dir = ""}, &compiler));
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_problem problem = problem_of(cases[i][0]);
        ks_config base, config;
        assert_ok(ksi_config_default(h100, &problem, &base));
        assert_ok(ksi_config_parse(problem.family, cases[i][1], &base, &config));
        assert_ok(ks_config_check(&config, h100, &problem));

        ksi_build build = {0};
        const ksi_binary *binary;
        assert_ok(problem.family->ops->build(h100, &problem, &config, &build));
        assert_ok(ksi_compiler_get(compiler, &build, 90, INFINITY, NULL, &binary));
        assert_int_equal(binary->spill_bytes, 0);
        assert_true(binary->registers > 0);
        free(build.options.data);
    }
    ksi_compiler_destroy(compiler);
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    assert_int_equal(warnings, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_pose_a_problem),
        cmocka_unit_test(alignment_follows_pointers_and_strides),
        cmocka_unit_test(padded_rows_of_d_that_end_off_16_bytes_count_as_unaligned),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(outputs_that_would_race_are_refused),
        cmocka_unit_test(an_empty_product_needs_no_buffers),
        cmocka_unit_test(the_init_function_gives_the_macro_s_defaults),
        cmocka_unit_test(illegal_configurations_say_why),
        cmocka_unit_test(every_candidate_keeps_to_the_hardware_s_limits),
        cmocka_unit_test(only_unaligned_inputs_need_workspace),
        cmocka_unit_test(the_hopper_kernel_compiles_without_spills_or_remarks),
    };
    if (ks_device_from_name("H100", &h100) != KS_OK)
        return 1;
    int failed = cmocka_run_group_tests_name("gemm", tests, NULL, NULL);
    ks_device_release(h100);
    return failed;
}
