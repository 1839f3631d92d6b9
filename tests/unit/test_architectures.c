/* The portable GEMM and the norms on every architecture that they serve: their candidates fit its
 * shared memory, and NVRTC compiles them without spills. */
#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "cuda/compiler.h"
#include "model/config.h"
#include "model/space.h"

static const char *const gpus[] = {"A100", "A10", "L4", "H100", "B200", "RTX 5090"};

typedef struct kernel {
    const char *family, *problem;
    const char *settings; /* that differ from the default */
} kernel;

#define PORTABLE "kernel=portable,swap=false,cluster_m=1,cluster_n=1,split_k=1,band=8,"

/* The hungriest for registers of each kind. */
static const kernel kernels[] = {
    {"gemm", "4096x4096x4096,dtype=bf16,layout=nt", PORTABLE "tile_m=128,tile_n=256,stages=2"},
    {"gemm", "128x28672x4096,layout=nt", PORTABLE "tile_m=128,tile_n=224,stages=2"},
    {"gemm", "1023x1025x1027,layout=tn,adds=c+bias,activation=gelu",
     PORTABLE "tile_m=64,tile_n=64,stages=3"},
    {"gemm", "4096x4096x4096,dtype=f32", PORTABLE "tile_m=128,tile_n=128,stages=3"},
    {"gemm", "4096x4096x4096,dtype=f32,math=tf32", PORTABLE "tile_m=128,tile_n=128,stages=3"},
    {"gemm", "16x256x32768,layout=nt",
     "kernel=portable,tile_m=16,tile_n=32,stages=3,split_k=4,stream_k=aligned"},
    {"gemm", "8x512x32768,dtype=bf16", "kernel=vector,width=128,stream_k=aligned"},
    {"grouped_gemm", "groups=8,rows=4096,n=4096,k=4096,gated=yes", PORTABLE "stages=3"},
    {"layernorm", "4096x4096,dtype=bf16", "vectors=8"},
    {"layernorm", "4096x4099,dtype=bf16,residual=sum", "vectors=4,preload=true"},
    {"layernorm", "64x1000000,dtype=f32,norm=rms,affine=scale", ""},
    {"layernorm_backward", "4096x6144,dtype=bf16,residual=add", "kernel=persistent,vectors=2"},
    {"layernorm_backward", "64x20000,dtype=f16,weights=f32", "kernel=striped"},
    {"layernorm", "4096x4096,dtype=bf16,weights=f32,residual=sum,out=e4m3", "vectors=3"},
    {"layernorm", "4096x4099,dtype=f16,out=e5m2,scaling=block", "vectors=4"},
};

enum { FP8_KERNELS = 2 }; /* the last of them, which need sm_89 */

static ks_problem *problem_for(const char *family_name, const char *text)
{
    ks_family *family;
    ks_problem *problem;
    assert_ok(ks_family_builtin(family_name, &family));
    assert_ok(ks_problem_parse(family, text, &problem));
    ks_family_release(family);
    return problem;
}

static ksi_build build_for(const ks_device *device, const kernel *k)
{
    ks_problem *problem = problem_for(k->family, k->problem);
    ks_config base, config;
    assert_ok(ksi_config_default(device, problem, &base));
    assert_ok(ksi_config_parse(problem->family, k->settings, &base, &config));
    assert_ok(ks_config_check(&config, device, problem));
    ksi_build build = {0};
    assert_ok(problem->family->ops->build(device, problem, &config, &build));
    ks_problem_release(problem);
    return build;
}

static int count_spilling(ksi_compiler *compiler, const ks_device *device)
{
    int32_t capability = device->info.capability;
    int spilling = 0;
    size_t count = KSI_COUNT(kernels) - (capability < 89 ? FP8_KERNELS : 0);
    ksi_build builds[KSI_COUNT(kernels)];
    for (size_t i = 0; i < count; i++) {
        builds[i] = build_for(device, &kernels[i]);
        assert_ok(ksi_compiler_start(compiler, &builds[i], capability));
    }
    for (size_t i = 0; i < count; i++) {
        const ksi_binary *binary;
        assert_ok(ksi_compiler_get(compiler, &builds[i], capability, INFINITY, NULL, &binary));
        assert_true(binary->registers > 0);
        if (binary->spill_bytes > 0)
            print_error("%s %s spills %d bytes on sm_%d\n", kernels[i].family, kernels[i].problem,
                        binary->spill_bytes, capability);
        spilling += binary->spill_bytes > 0;
        free(builds[i].options.data);
    }
    return spilling;
}

TEST(the_kernels_compile_without_spills)
{
    int spilling = 0;
    ksi_compiler *compiler;
    assert_ok(ksi_compiler_create(&(ksi_compiler_options){0}, &compiler));
    for (size_t i = 0; i < KSI_COUNT(gpus); i++) {
        ks_device *device;
        assert_ok(ks_device_from_name(gpus[i], &device));
        spilling += count_spilling(compiler, device);
        ks_device_release(device);
    }
    ksi_compiler_destroy(compiler);
    assert_int_equal(spilling, 0);
}

static void check_gemm_space(const ks_device *device, const char *text)
{
    ks_problem *problem = problem_for("gemm", text);
    const ksi_family_ops *ops = problem->family->ops;
    ks_config config = {.family = problem->family};
    ops->default_config(device, problem, &config);
    assert_ok(ks_config_check(&config, device, problem));

    ks_space *space;
    assert_ok(ks_space_create(device, problem, &space));
    assert_true(space->count >= 10);
    for (size_t i = 0; i < space->count; i++) {
        ksi_launch launch;
        config = ksi_space_at(space, i);
        assert_ok(
            ops->test_launch(device, problem, &config, (void *[KSI_MAX_ARGUMENTS]){NULL}, &launch));
        const ksi_step *step = &launch.steps[ksi_launch_main_step(&launch)];
        assert_in_range(step->shared_bytes, 1, device->info.shared_bytes_per_block);
        assert_true(isfinite(ops->estimate_us(device, problem, &config)));
    }
    ks_space_release(space);
    ks_problem_release(problem);
}

TEST(every_gpu_has_gemm_candidates_that_fit_it)
{
    static const char *const problems[] = {
        "4096x4096x4096,layout=nt", "1x4096x4096,dtype=bf16",
        "1023x1025x1027,layout=tt", "64x64x0",
        "512x512x512,dtype=f32",    "30x8192x511,batch=70000,dtype=f32,math=tf32",
    };
    for (size_t i = 0; i < KSI_COUNT(gpus); i++) {
        ks_device *device;
        assert_ok(ks_device_from_name(gpus[i], &device));
        for (size_t j = 0; j < KSI_COUNT(problems); j++)
            check_gemm_space(device, problems[j]);
        ks_device_release(device);
    }
}

TEST(an_older_gpu_is_told_what_it_lacks)
{
    ks_device *device;
    ks_config config;
    assert_ok(ks_device_from_name("T4", &device));
    for (int i = 0; i < 2; i++) {
        ks_problem *problem =
            i ? problem_for("gemm", "64x64x64") : problem_for("layernorm", "64x64");
        assert_fails(ksi_config_default(device, problem, &config), KS_ERROR_NOT_FOUND, "8.0");
        ks_problem_release(problem);
    }
    ks_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gpu_has_gemm_candidates_that_fit_it),
        cmocka_unit_test(an_older_gpu_is_told_what_it_lacks),
        cmocka_unit_test(the_kernels_compile_without_spills),
    };
    return cmocka_run_group_tests_name("architectures", tests, NULL, NULL);
}
