/* The GEMM kernels with no GPU: legality, launch geometry, choices and real compiles. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "check.h"
#include "cuda/compiler.h"
#include "families/builtin.h"
#include "gemm/hopper/params.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/space.h"

static ks_device *h100;

static ks_problem problem_of(const char *text)
{
    ks_problem problem;
    const ks_family *family =
        strstr(text, "groups=") ? ksi_grouped_gemm_family() : ksi_gemm_family();
    assert_ok(ksi_problem_parse(family, text, &problem));
    return problem;
}

/* Settings that are left out take their kernel's defaults. */
static ks_config config_of(const ks_problem *problem, const char *settings)
{
    ks_config config;
    assert_ok(ksi_config_parse(problem->family, settings, NULL, &config));
    return config;
}

static void assert_illegal(const char *problem_text, const char *settings, const char *reason)
{
    const ks_problem problem = problem_of(problem_text);
    const ks_config config = config_of(&problem, settings);
    assert_fails(ks_config_check(&config, h100, &problem), KS_ERROR_ILLEGAL, reason);
}

#define HOPPER "kernel=hopper,"
#define PORTABLE "kernel=portable,"
#define VECTOR "kernel=vector,"

TEST(a_configuration_s_text_leaves_out_what_only_later_kernels_take)
{
    const ks_problem problem = problem_of("1024x1024x1024");
    const ks_config hopper = config_of(&problem, HOPPER "tile_m=64");
    const ks_config vector = config_of(&problem, VECTOR "warps=8");
    char *text;
    assert_ok(ks_config_text(&hopper, &text));
    assert_non_null(strstr(text, ",stream_k=off"));
    assert_null(strstr(text, "warps"));

    ks_config read_back;
    assert_ok(ksi_config_parse(problem.family, text, &vector, &read_back));
    assert_true(ksi_config_equal(&read_back, &hopper));
    ks_text_release(text);
}

TEST(illegal_configurations_say_why)
{
    assert_illegal("1024x1024x1024", HOPPER "tile_m=96", "multiple of 64");
    assert_illegal("1024x1024x1024", HOPPER "tile_n=80", "runs along its operand's rows");
    assert_illegal("1024x1024x1024", HOPPER "stages=16", "shared memory");
    assert_illegal("1024x1024x1024", HOPPER "tile_m=256,tile_n=256,stages=3", "registers");
    assert_illegal("1024x1024x1024,dtype=f32", HOPPER "stages=6", "only as tf32");
    assert_illegal("8192x8192x8192", HOPPER "split_k=2", "all run at once");
    assert_illegal("128x8192x8192", HOPPER "cluster_m=2", "more tiles than the problem");
    assert_illegal("512x512x8192,gated=yes", HOPPER "swap=true", "cannot be swapped");
    assert_illegal("512x512x8192,gated=yes", HOPPER "stream_k=even", "gated or grouped");
    assert_illegal("groups=8,rows=512,n=512,k=8192", HOPPER "split_k=2", "for groups");
    assert_illegal("64x64x64,dtype=e4m3,layout=nt", PORTABLE "stages=3", "only the hopper kernel");
    assert_illegal("512x512x8192", PORTABLE "split_k=2", "too large for this tile");
    assert_illegal("9x4096x4096", VECTOR "warps=4", "at most 8");
}

TEST(batch_invariance_rules_out_every_other_order_of_the_sums)
{
    const char *const reason = "batch invariance", *const text = "4x512x8192,batch_invariant=yes";
    assert_illegal(text, HOPPER "tile_m=64,tile_n=64,stages=12,split_k=2", reason);
    assert_illegal(text, HOPPER "tile_m=64,tile_n=64,stages=12,stream_k=aligned", reason);
    assert_illegal(text, PORTABLE "tile_m=16,tile_n=64,split_k=2", reason);
    assert_illegal(text, PORTABLE "tile_m=16,tile_n=128,stages=4,stream_k=aligned", reason);
    assert_illegal(text, VECTOR "warps=4", reason);
}

TEST(fp8_on_another_gpu_says_what_to_use)
{
    ks_device *a100;
    ks_config config;
    assert_ok(ks_device_from_name("A100", &a100));
    const ks_problem problem = problem_of("64x64x64,dtype=e4m3,layout=nt");
    assert_int_not_equal(ksi_config_default(a100, &problem, &config), KS_OK);
    assert_contains(ks_last_error(), "capability 9.0; on this one use bf16 or f16");
    ks_device_release(a100);
}

/* The limits are those of cuTensorMapEncodeTiled(). */
static void assert_map_fits(const ksi_tensor_map *map)
{
    size_t line_bytes = map->box[0] * ksi_dtype_size((ks_dtype)map->dtype);
    for (size_t i = 0; i < KSI_COUNT(map->stride_bytes); i++)
        assert_true(map->stride_bytes[i] % 16 == 0 && map->stride_bytes[i] < UINT64_C(1) << 40);
    assert_int_equal(line_bytes % 16, 0);
    assert_true(map->swizzle_bytes == 0 || line_bytes <= map->swizzle_bytes);
    assert_in_range(map->box[0], 1, 256);
    assert_in_range(map->box[1], 1, 256);
}

static void assert_launch_fits(const ks_problem *problem, const ks_config *config)
{
    ksi_launch launch;
    assert_ok(problem->family->ops->test_launch(h100, problem, config,
                                                (void *[KSI_MAX_ARGUMENTS]){NULL}, &launch));
    for (const ksi_step *step = launch.steps; step < launch.steps + launch.step_count; step++) {
        assert_in_range(step->shared_bytes, step->entry == 0, h100->info.shared_bytes_per_block);
        assert_in_range(step->grid[0], 1, INT32_MAX);
        assert_in_range(step->grid[1], 1, 65535);
        assert_in_range(step->block[0], 32, 1024);
        assert_true(step->cluster <= 1 ||
                    (step->cluster <= 8 && step->grid[0] % step->cluster == 0));
    }
    for (size_t i = 0; i < launch.map_count; i++)
        assert_map_fits(&launch.maps[i]);
    double estimate = problem->family->ops->estimate_us(h100, problem, config);
    assert_true(estimate > 0 && isfinite(estimate));
}

TEST(every_candidate_keeps_to_the_hardware_s_limits)
{
    const char *const problems[] = {
        "1x1x1",
        "1x6144x4096,layout=nt",
        "1023x1025x1027,layout=tt",
        "300x200x4000,batch=2,layout=tn",
        "8192x8192x8192,layout=nt",
        "100x100x100,unaligned=none",
        "2000000000x8x8",
        "8x8x2000000000",
        "256x256x200000,layout=tn,out=f32",
        "777x1000x520,dtype=f32,math=tf32",
        "3x1000x4096,dtype=e5m2,layout=nt,scaling=row",
        "4096x7168x2048,dtype=e4m3,layout=nt,scaling=block,gated=yes",
        "200x1000x4096,activation=silu,gated=yes",
        "groups=1,rows=1,n=8,k=8",
        "groups=65536,rows=100000,n=1000,k=1001,layout=nn",
        "groups=128,rows=256,n=1536,k=2048,dtype=e4m3,scaling=block,gated=yes"};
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

static size_t workspace_of(const char *problem_text, const char *settings)
{
    const ks_problem problem = problem_of(problem_text);
    const ks_config config = config_of(&problem, settings);
    assert_ok(ks_config_check(&config, h100, &problem));
    return ksi_config_workspace_bytes(h100, &problem, &config);
}

static hopper_params params_of(const char *problem_text, const char *settings)
{
    const ks_problem problem = problem_of(problem_text);
    const ks_config config = config_of(&problem, settings);
    ksi_launch launch;
    hopper_params params;
    assert_ok(ks_config_check(&config, h100, &problem));
    assert_ok(problem.family->ops->test_launch(h100, &problem, &config,
                                               (void *[KSI_MAX_ARGUMENTS]){NULL}, &launch));
    memcpy(&params, launch.params, sizeof params);
    return params;
}

#define SWAPPED HOPPER "tile_m=96,tile_n=128,swap=true,stages=6"

TEST(a_single_wave_of_clusters_has_a_row_of_the_band_for_each_gpc)
{
    const char *one_wave = "280x5120x512,layout=nt", *more = "2800x5120x512,layout=nt";
    assert_int_equal(params_of(one_wave, SWAPPED ",cluster_n=4").schedule.band_rows.value, 8);
    assert_int_equal(params_of(one_wave, SWAPPED ",cluster_n=2").schedule.band_rows.value, 8);
    assert_int_equal(params_of(more, SWAPPED ",cluster_n=2").schedule.band_rows.value, 4);
}

TEST(clusters_get_a_seventh_stage_over_a_long_k_where_it_fits)
{
    const char *long_k = "280x5120x4096,layout=nt", *short_k = "280x5120x512,layout=nt";
    assert_int_equal(params_of(long_k, SWAPPED ",cluster_n=2").stages, 7);
    assert_int_equal(params_of(short_k, SWAPPED ",cluster_n=2").stages, 6);
    assert_int_equal(params_of(long_k, SWAPPED).stages, 6);
    assert_int_equal(params_of(long_k, HOPPER "stages=6,cluster_n=2").stages, 6);
}

#define HALF_AN_SM HOPPER "tile_m=8,tile_n=64,swap=true,stages=10,split_k=2"

TEST(a_single_wave_of_long_jobs_takes_whole_sms)
{
    const char *long_jobs = "1x4096x14336,layout=nt";
    hopper_params half = params_of(long_jobs, HALF_AN_SM);
    hopper_params whole =
        params_of(long_jobs, HOPPER "tile_m=8,tile_n=64,swap=true,stages=16,split_k=2");
    assert_int_equal(half.stages, whole.stages);
    assert_int_equal(half.barrier_offset, whole.barrier_offset);
    assert_true(half.triggers_early);
    assert_int_equal(params_of("1x4096x4096,layout=nt", HALF_AN_SM).stages, 10);
    assert_int_equal(params_of("1x8192x14336,layout=nt", HALF_AN_SM).stages, 10);
}

static double estimate_of(const char *problem_text, const char *settings)
{
    const ks_problem problem = problem_of(problem_text);
    const ks_config config = config_of(&problem, settings);
    assert_ok(ks_config_check(&config, h100, &problem));
    return problem.family->ops->estimate_us(h100, &problem, &config);
}

TEST(the_cost_model_counts_the_epilogue)
{
    const char *tiling = "kernel=hopper,tile_m=128,tile_n=192,stages=5";
    double plain = estimate_of("4096x3072x512,layout=nt", tiling);
    double gelu = estimate_of("4096x3072x512,layout=nt,activation=gelu", tiling);
    assert_true(gelu > plain);
    assert_true(estimate_of("4096x3072x512,layout=nt,activation=gelu_exact", tiling) > gelu);
    assert_true(estimate_of("1x2048x512,layout=nt,adds=bias", "kernel=vector,width=8,warps=4") >
                estimate_of("1x2048x512,layout=nt", "kernel=vector,width=8,warps=4"));
}

TEST(the_workspace_holds_realigned_inputs_and_partial_sums)
{
    const size_t matrix = 256UL * 256 * 2, tile_of_sums = 128UL * 128 * 4;
    assert_int_equal(workspace_of("256x256x256", HOPPER "stages=6"), 0);
    assert_int_equal(workspace_of("256x255x256,layout=nt", HOPPER "stages=6"), 0);
    assert_int_equal(workspace_of("256x256x255", HOPPER "stages=6"), matrix);
    assert_int_equal(workspace_of("256x256x255,layout=nt,batch=3", HOPPER "stages=6"), 6 * matrix);
    assert_int_equal(workspace_of("256x256x255", PORTABLE "tile_m=64,tile_n=64"), 0);

    /* Each of 132 SMs has a slot, and one more is kept free wherever two of the four tiles meet. */
    assert_int_equal(workspace_of("256x256x65536", HOPPER "stream_k=aligned"),
                     (132 + 3) * tile_of_sums);
}

TEST(dividing_by_a_multiplication_is_exact_below_two_to_the_31)
{
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        uint64_t value = 1 + ksi_random(&seed) % (INT32_MAX >> i % 31);
        const gemm_divisor by = gemm_divisor_of((int64_t)value);
        uint64_t last_multiple = INT32_MAX / value * value;
        const uint64_t numbers[] = {value - 1, value, last_multiple - 1, last_multiple, INT32_MAX};
        for (size_t j = 0; j < KSI_COUNT(numbers); j++)
            assert_int_equal(numbers[j] * by.multiplier >> by.shift, numbers[j] / value);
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
        {"256x256x200000,layout=tn,out=f32,adds=c", "stream_k=aligned"},
        {"4096x4096x4096,dtype=f32,math=tf32", "tile_m=208,swap=true,stages=5"},
        {"4096x4096x4096,dtype=e4m3,layout=nt,scaling=row,gated=yes", "stages=6"},
        {"4096x4096x4096,dtype=e4m3,layout=nt,scaling=block", "tile_m=256,stages=4"},
        {"groups=128,rows=8192,n=1536,k=2048,dtype=bf16", "swap=true"},
    };
    int warnings = 0;
    ks_set_log(KS_LOG_WARNING, count_warning, &warnings);
    ksi_compiler *compiler;
    assert_ok(ksi_compiler_create(&(ksi_compiler_options){.cache_dir = ""}, &compiler));
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        char settings[100];
        snprintf(settings, sizeof settings, HOPPER "%s", cases[i][1]);
        const ks_problem problem = problem_of(cases[i][0]);
        const ks_config config = config_of(&problem, settings);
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
        cmocka_unit_test(a_configuration_s_text_leaves_out_what_only_later_kernels_take),
        cmocka_unit_test(illegal_configurations_say_why),
        cmocka_unit_test(batch_invariance_rules_out_every_other_order_of_the_sums),
        cmocka_unit_test(fp8_on_another_gpu_says_what_to_use),
        cmocka_unit_test(every_candidate_keeps_to_the_hardware_s_limits),
        cmocka_unit_test(a_single_wave_of_clusters_has_a_row_of_the_band_for_each_gpc),
        cmocka_unit_test(clusters_get_a_seventh_stage_over_a_long_k_where_it_fits),
        cmocka_unit_test(a_single_wave_of_long_jobs_takes_whole_sms),
        cmocka_unit_test(the_cost_model_counts_the_epilogue),
        cmocka_unit_test(the_workspace_holds_realigned_inputs_and_partial_sums),
        cmocka_unit_test(dividing_by_a_multiplication_is_exact_below_two_to_the_31),
        cmocka_unit_test(the_hopper_kernel_compiles_without_spills_or_remarks),
    };
    if (ks_device_from_name("H100", &h100) != KS_OK)
        return 1;
    int failed = cmocka_run_group_tests_name("gemm", tests, NULL, NULL);
    ks_device_release(h100);
    return failed;
}
