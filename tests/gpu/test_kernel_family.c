/* A family that the library has never heard of goes through the collector. It has generated and FP8
 * inputs, outputs of three types, a workspace, and steps before and after its main kernel. */
#include <math.h>

#include "device.h"
#include "model/config.h"
#include "model/kernel_family.h"
#include "model/problem.h"
#include "model/shortlist.h"

enum { X, STEPS, A8, B8, SUM, Y8, Z8, WORKSPACE, BUFFER_COUNT };
enum { COUNT = 64 * 256 };

typedef struct toy_settings {
    enum { NONE, NO_LAST_STEP, OTHER_FORMAT } flaw;
} toy_settings;

static const char source[] =
    "#include \"common.cuh\"\n"
    "struct P { float *x; int *steps; u8 *a, *b; float *sum; u8 *y, *z; float *work; };\n"
    "#define KERNEL(name) extern \"C\" __global__ void name(P p)\n"
    "#define I (blockIdx.x * 256 + threadIdx.x)\n"
    "using E4M3 = Format<DTYPE_E4M3>; using E5M2 = Format<DTYPE_E5M2>;\n"
    "#ifdef FLAW\n"
    "KERNEL(before) { p.work[I] = p.steps[I]; }\n"
    "KERNEL(middle) {\n"
    "    p.work[I] += E4M3::widen(p.a[I]) + 10 * E5M2::widen(p.b[I]);\n"
    "    p.y[I] = FLAW == 2 ? E5M2::narrow(p.x[I]) : E4M3::narrow(p.x[I]);\n"
    "    p.z[I] = E5M2::narrow(p.x[I]);\n"
    "}\n"
    "KERNEL(after) { p.sum[I] = p.work[I]; }\n"
    "#else\n"
    "KERNEL(reference) {\n"
    "    p.sum[I] = 3.0f * I - 3.25f + 10 * 3.5f;\n" /* -3.3 and 3.3, as each type rounds them */
    "    ((float *)p.y)[I] = ((float *)p.z)[I] = p.x[I];\n"
    "}\n"
    "#endif\n";

static const char *why_illegal(const ks_device_info *device, const void *shape,
                               const void *settings)
{
    (void)device, (void)shape, (void)settings;
    return NULL;
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    (void)device, (void)shape, (void)settings;
    return COUNT * sizeof(float);
}

static void build(const ks_device_info *device, const void *shape, const void *settings,
                  ksi_build *build)
{
    (void)device, (void)shape;
    *build = (ksi_build){"toy", source, .entries = {"middle", "before", "after"}};
    ksi_build_define(build, "FLAW", ((const toy_settings *)settings)->flaw);
}

static void add_step(uint32_t entry, void *const *buffers, ksi_launch *launch)
{
    memcpy(launch->params, (const void *)buffers, BUFFER_COUNT * sizeof *buffers);
    launch->steps[launch->step_count++] =
        (ksi_step){entry, {COUNT / 256, 1, 1}, .block = {256, 1, 1}};
}

static void launch(const ks_device_info *device, const void *shape, const void *settings,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    (void)device, (void)shape, (void)workspace;
    add_step(1, operands, launch);
    add_step(0, operands, launch);
    if (((const toy_settings *)settings)->flaw != NO_LAST_STEP)
        add_step(2, operands, launch);
}

static void generate_steps(const ks_problem *problem, void *elements)
{
    (void)problem;
    for (int32_t i = 0; i < COUNT; i++)
        ((int32_t *)elements)[i] = 3 * i;
}

static ksi_buffer rounded(const char *name, ks_dtype dtype)
{
    return (ksi_buffer){name,  KSI_BUFFER_OUTPUT,   dtype,
                        COUNT, .absolute = 0x1p-10, .relative = ksi_dtype_epsilon(dtype) / 2};
}

static ks_status describe_test(const ks_problem *problem, ksi_test *test)
{
    (void)problem;
    ksi_buffer *buffers = test->buffers;
    buffers[X] = (ksi_buffer){"x", KSI_BUFFER_INPUT, KS_F32, COUNT, .deviation = 10};
    buffers[STEPS] =
        (ksi_buffer){"steps", KSI_BUFFER_INPUT, KS_I32, COUNT, .generate = generate_steps};
    buffers[A8] = (ksi_buffer){"a", KSI_BUFFER_INPUT, KS_E4M3, COUNT, .mean = -3.3};
    buffers[B8] = (ksi_buffer){"b", KSI_BUFFER_INPUT, KS_E5M2, COUNT, .mean = 3.3};
    buffers[SUM] = rounded("sum", KS_F32);
    buffers[Y8] = rounded("y", KS_E4M3);
    buffers[Z8] = rounded("z", KS_E5M2);
    buffers[WORKSPACE] = KSI_WORKSPACE_BUFFER;
    test->buffer_count = BUFFER_COUNT;
    return KS_OK;
}

static ks_status launch_test(const ks_device *device, const ks_problem *problem,
                             const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    (void)problem;
    ksi_kernel_describe_launch(device, NULL, config, (const void *)buffers, buffers[WORKSPACE],
                               launch);
    return KS_OK;
}

static ks_status describe_reference(const ks_problem *problem, void *const *buffers,
                                    ksi_build *build, ksi_launch *launch)
{
    (void)problem;
    *build = (ksi_build){"toy", source, .entries = {"reference"}};
    *launch = (ksi_launch){0};
    add_step(0, buffers, launch);
    return KS_OK;
}

static void shape_of(const ks_problem *problem, void *shape)
{
    (void)problem, (void)shape;
}

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(toy_settings, flaw), KSI_WORDS("none", "no_last_step", "other_format")},
    {0},
};

static const ksi_kernel_spec kernel = {.name = "toy",
                                       .parameters = parameters,
                                       .settings_size = sizeof(toy_settings),
                                       .why_illegal = why_illegal,
                                       .workspace_bytes = workspace_bytes,
                                       .build = build,
                                       .launch = launch};

static const ksi_family_spec spec = {
    .name = "toy",
    .kernels = {&kernel},
    .shape_of = shape_of,
    .ops = {.test = describe_test, .test_launch = launch_test, .reference = describe_reference},
};

static ksi_kernel_family toy;
static ks_device *device;

static ks_trial *benchmark(const char *settings, const char *timing)
{
    ks_collector *collector;
    ks_config config;
    ks_trial *trial;
    const ks_problem problem = ksi_problem_begin(&toy.family);
    assert_ok(ksi_config_parse(&toy.family, settings, NULL, &config));
    assert_ok(ks_collector_create(
        &toy.family, device, &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .timing = timing},
        &collector));
    assert_ok(ks_collector_benchmark(collector, &problem, &config, &trial));
    ks_collector_release(collector);
    return trial;
}

TEST(the_right_kernel_is_timed_in_every_way)
{
    const char *const timings[] = {NULL, "chained", "apart", "mixed"};
    for (size_t i = 0; i < KSI_COUNT(timings); i++) {
        ks_trial *trial = benchmark("", timings[i]);
        if (ks_trial_outcome(trial) != KS_OUTCOME_OK)
            fail_test("%s", ks_trial_failure(trial));
        assert_true(ks_trial_time_us(trial) > 0);
        ks_trial_release(trial);
    }
}

TEST(wrong_ones_are_caught)
{
    const char *const cases[][2] = {{"flaw=no_last_step", "sum[0] was not written"},
                                    {"flaw=other_format", "y["}};
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_trial *trial = benchmark(cases[i][0], NULL);
        assert_int_equal(ks_trial_outcome(trial), KS_OUTCOME_WRONG);
        assert_contains(ks_trial_failure(trial), cases[i][1]);
        ks_trial_release(trial);
    }
}

int main(void)
{
    device_open_or_skip();
    if (ks_device_open(KS_CURRENT_DEVICE, &device) != KS_OK)
        return 1;
    if (device->info.capability < 89) /* for the conversions of FP8 */
        return 77;
    ksi_kernel_family_assemble(&spec, &toy);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_right_kernel_is_timed_in_every_way),
        cmocka_unit_test(wrong_ones_are_caught),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ks_device_release(device);
    return failed;
}
