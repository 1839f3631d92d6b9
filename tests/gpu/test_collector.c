/* Checking and timing on a real GPU, with a kernel that goes wrong in every way it is told to. */
#include <cuda_runtime_api.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "signals/collector.h"

enum { COUNT = 100000 };
enum { RIGHT, ONE_WRONG, HALF, NOT_A_NUMBER, OVERRUN, UNDERRUN, SLOW, BROKEN, FAULT, FLAW_COUNT };
typedef enum reference { BY_CONFIG, BY_DATA, BY_CALLBACK } reference;

static const char source[] =
    "__constant__ float factor;\n"
    "extern \"C\" __global__ void scale(float *y, float *x, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i >= (flaw == 2 ? n / 2 : flaw == 4 ? n + 1 : n)) return;\n"
    "    if (flaw == 6) for (long long from = clock64(); clock64() - from < 100000;) {}\n"
    "    float value = x[i];\n"
    "    if (i < n) x[i] = 2 * value;\n"
    "    y[i] = factor * value + (flaw == 1 && i == 777);\n"
    "    if (flaw == 3 && i == 5) y[i] = sqrtf(-1 - value * value);\n"
    "    if (flaw == 5 && i == 0) y[-2] = 0;\n"
    "    if (flaw == 8) y[1LL << 40] = 0;\n"
    "    static_assert(flaw != 7, \"broken on purpose\");\n"
    "}";

static ks_device *device;
static float x[COUNT], tripled[COUNT], doubled[COUNT];

typedef struct rig {
    ks_family *family;
    ks_problem *problem;
    ks_collector *collector;
} rig;

static bool verify(void *user, const ks_problem *problem, const ks_config *config,
                   const void *const *before, const void *const *after)
{
    (void)user, (void)problem, (void)config;
    const float *input = before[1], *output = after[0], *changed = after[1];
    for (int i = 0; i < *(const int *)before[2]; i++)
        if (output[i] != 3 * input[i] || changed[i] != 2 * input[i])
            return false;
    return true;
}

static void describe_arguments(ks_description *description, reference kind)
{
    ks_argument arguments[] = {
        {KS_ARGUMENT_INIT, .name = "y", .kind = KS_ARGUMENT_OUTPUT, .dtype = KS_F32, .count = "n"},
        {KS_ARGUMENT_INIT, .name = "x", .kind = KS_ARGUMENT_INOUT, .dtype = KS_F32, .count = "n"},
        {KS_ARGUMENT_INIT, .name = "n", .kind = KS_ARGUMENT_SCALAR, .dtype = KS_I32, .value = "n"},
        {KS_ARGUMENT_INIT, .name = "factor", .kind = KS_ARGUMENT_CONSTANT, .dtype = KS_F32,
         .data = &(float){3}, .data_count = 1},
    };
    if (kind == BY_DATA) {
        for (int i = 0; i < COUNT; i++) {
            x[i] = (float)(i % 1000);
            tripled[i] = 3 * x[i];
            doubled[i] = 2 * x[i];
        }
        arguments[0].expected = tripled;
        arguments[1].expected = doubled;
        arguments[1].data = x;
        arguments[0].expected_count = arguments[1].expected_count = arguments[1].data_count = COUNT;
    }
    for (size_t i = 0; i < sizeof arguments / sizeof *arguments; i++)
        assert_ok(ks_description_add_argument(description, &arguments[i]));
    if (kind == BY_CALLBACK)
        assert_ok(ks_description_set_check(
            description, &(ks_check_options){KS_CHECK_OPTIONS_INIT, .verify = verify}));
}

static rig open_rig(reference kind, const ks_collector_options *options)
{
    ks_value flaws[FLAW_COUNT];
    for (int i = 0; i < FLAW_COUNT; i++)
        flaws[i] = (ks_value){.integer = i};
    ks_description *description;
    assert_ok(ks_description_create("scale", &description));
    assert_ok(ks_description_add_size(description, "n", COUNT));
    assert_ok(ks_description_add_parameter(description, "flaw", flaws, FLAW_COUNT, NULL));
    assert_ok(ks_description_add_parameter(
        description, "block_size_x", (ks_value[]){{.integer = 256}, {.integer = 2048}}, 2, NULL));
    assert_ok(ks_description_set_kernel(
        description, &(ks_kernel_options){KS_KERNEL_OPTIONS_INIT, .source = source}));
    describe_arguments(description, kind);

    rig made;
    assert_ok(ks_family_create(description, &made.family));
    ks_description_release(description);
    assert_ok(ks_problem_parse(made.family, "n=100000", &made.problem));
    assert_ok(ks_collector_create(made.family, device, options, &made.collector));
    return made;
}

static void close_rig(const rig *used)
{
    ks_collector_release(used->collector);
    ks_problem_release(used->problem);
    ks_family_release(used->family);
}

static ks_config *config_with(const rig *on, int flaw)
{
    char text[64];
    ks_config *config;
    snprintf(text, sizeof text, "flaw=%d,block_size_x=256", flaw);
    assert_ok(ks_config_parse(on->family, text, NULL, &config));
    return config;
}

static ks_trial *benchmark(const rig *on, int flaw)
{
    ks_config *config = config_with(on, flaw);
    ks_trial *trial;
    assert_ok(ks_collector_benchmark(on->collector, on->problem, config, &trial));
    ks_config_release(config);
    return trial;
}

static void assert_verdict(const rig *on, int flaw, ks_outcome outcome, const char *failure)
{
    ks_trial *trial = benchmark(on, flaw);
    if (ks_trial_outcome(trial) != outcome)
        fail_test("flaw %d gave %s: %s", flaw, ks_outcome_name(ks_trial_outcome(trial)),
                  ks_trial_failure(trial));
    assert_contains(ks_trial_failure(trial), failure);
    assert_int_equal(isnan(ks_trial_time_us(trial)) != 0, outcome != KS_OUTCOME_OK);
    ks_trial_release(trial);
}

/* The right kernel runs between the others, and doubles x in place every time: it only passes on
 * fresh inputs, and they only fail on poisoned outputs. */
static void assert_flaws_are_found(reference kind)
{
    static const struct {
        int flaw;
        const char *failure;
    } cases[] = {
        {ONE_WRONG, "y[777] is "},
        {HALF, "y[50000] was not written"},
        {NOT_A_NUMBER, "y[5] is "},
        {OVERRUN, "it wrote y[100000], outside"},
        {UNDERRUN, "it wrote y[-2], outside"},
    };
    rig on = open_rig(kind, NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bool called_back = kind == BY_CALLBACK && cases[i].flaw < OVERRUN;
        assert_verdict(&on, RIGHT, KS_OUTCOME_OK, "");
        assert_verdict(&on, cases[i].flaw, KS_OUTCOME_WRONG,
                       called_back ? "callback refused" : cases[i].failure);
    }
    assert_verdict(&on, BROKEN, KS_OUTCOME_COMPILE_FAILED, "broken on purpose");
    close_rig(&on);
}

TEST(flaws_are_found_by_a_reference_configuration)
{
    assert_flaws_are_found(BY_CONFIG);
}

TEST(flaws_are_found_by_expected_data)
{
    assert_flaws_are_found(BY_DATA);
}

TEST(flaws_are_found_by_a_callback)
{
    assert_flaws_are_found(BY_CALLBACK);
}

TEST(a_trial_has_compile_facts)
{
    rig on = open_rig(BY_CONFIG, NULL);
    ks_trial *trial = benchmark(&on, RIGHT);
    assert_in_range(ks_trial_signal(trial, "registers"), 4, 32);
    assert_true(ks_trial_signal(trial, "spill_bytes") == 0);
    assert_true(ks_trial_signal(trial, "occupancy") == 1);
    assert_true(ks_trial_signal(trial, "blocks") == 391);
    ks_trial_release(trial);
    close_rig(&on);
}

TEST(problems_may_alternate)
{
    rig on = open_rig(BY_CONFIG, NULL);
    for (int turn = 0; turn < 80; turn++) {
        char text[32];
        snprintf(text, sizeof text, "n=%d", 1000 + 50021 * (turn % 2 ? turn % 3 : turn));
        ks_problem_release(on.problem);
        assert_ok(ks_problem_parse(on.family, text, &on.problem));
        assert_verdict(&on, RIGHT, KS_OUTCOME_OK, "");
        assert_verdict(&on, ONE_WRONG, KS_OUTCOME_WRONG, "(1 of ");
    }
    close_rig(&on);
}

static ks_status count_call(void *user, ks_trial *trial)
{
    return ks_trial_set_signal(trial, "call", ++*(int *)user);
}

TEST(a_race_times_only_the_right_ones_and_each_as_itself)
{
    rig on = open_rig(BY_CONFIG, &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .samples = 3,
                                                         .warm_cache = true});
    int calls = 0;
    assert_ok(ks_collector_observe(
        on.collector, &(ks_observer){KS_OBSERVER_INIT, .after = count_call, .user = &calls}));
    ks_config *configs[] = {config_with(&on, SLOW), config_with(&on, OVERRUN),
                            config_with(&on, RIGHT)};
    ks_trial *trials[3];
    assert_ok(
        ks_collector_race(on.collector, on.problem, (const ks_config *const *)configs, 3, trials));
    assert_int_equal(ks_trial_outcome(trials[1]), KS_OUTCOME_WRONG);
    assert_int_equal(calls, 2);

    /* The slow one spins for 100,000 cycles, which no clock gets through in 25 us. */
    assert_true(ks_trial_time_us(trials[0]) > 25);
    assert_true(ks_trial_time_us(trials[2]) > 0 && ks_trial_spread(trials[2]) >= 0);
    for (int i = 0; i < 3; i++) {
        ks_trial_release(trials[i]);
        ks_config_release(configs[i]);
    }
    close_rig(&on);
}

/* This one comes before any that loads CUPTI. */
TEST(benchmarks_go_on_without_counters)
{
    rig on = open_rig(BY_CONFIG, NULL);
    ks_config *config = config_with(&on, RIGHT);
    ks_trial *trial;
    setenv("KS_CUDA_LIBRARY_DIR", "/nonexistent", 1);
    assert_fails(ks_collector_profile(on.collector, on.problem, config, &trial),
                 KS_ERROR_UNAVAILABLE, "libcupti");
    unsetenv("KS_CUDA_LIBRARY_DIR");
    assert_verdict(&on, RIGHT, KS_OUTCOME_OK, "");
    ks_config_release(config);
    close_rig(&on);
}

static void skip_if_unavailable(ks_status status)
{
    if (status == KS_ERROR_UNAVAILABLE) {
        print_message("%s\n", ks_last_error());
        skip();
    }
    assert_ok(status);
}

/* Several passes, each of which must find the cache cold, and several kernels in one cycle. */
TEST(counters_belong_to_their_kernels)
{
    enum { TRIALS = 5 };
    const char *counters =
        "bottleneck, compute, memory, shared, instructions, sm__ctas_launched.sum";
    rig on = open_rig(BY_CONFIG,
                      &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .counters = counters});
    ks_trial *trials[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        trials[i] = benchmark(&on, i % 2 ? SLOW : RIGHT);
    double time_us = ks_trial_time_us(trials[0]);
    skip_if_unavailable(ksi_collector_profile(on.collector, trials, TRIALS));
    assert_true(ks_trial_time_us(trials[0]) == time_us);

    double instructions = ks_trial_signal(trials[0], "smsp__inst_executed.sum");
    for (int i = 0; i < TRIALS; i++) {
        double ratio = ks_trial_signal(trials[i], "smsp__inst_executed.sum") / instructions;
        assert_true(i % 2 ? ratio > 2 : ratio == 1);
        assert_true(ks_trial_signal(trials[i], "sm__ctas_launched.sum") == 391);
        assert_true(ks_trial_signal(trials[i], "dram__bytes_read.sum") >= sizeof x);
        assert_int_not_equal(ks_trial_bottleneck(trials[i]), KS_BOTTLENECK_UNKNOWN);
        ks_trial_release(trials[i]);
    }
    assert_verdict(&on, RIGHT, KS_OUTCOME_OK, "");
    close_rig(&on);
}

TEST(energy_is_power_times_time)
{
    rig on = open_rig(BY_CONFIG, NULL);
    ks_collector_release(on.collector);
    skip_if_unavailable(ks_collector_create(
        on.family, device, &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .energy = true},
        &on.collector));
    ks_trial *trial = benchmark(&on, SLOW);
    double watts = ks_trial_signal(trial, "power_w");
    assert_in_range(watts, 5, 2000);
    assert_in_range(ks_trial_signal(trial, "temperature_c"), 1, 120);
    assert_in_range(ks_trial_signal(trial, "sm_clock_mhz"), 100, 4000);
    assert_in_range(ks_trial_signal(trial, "memory_clock_mhz"), 100, 20000);
    assert_true(1e6 * ks_trial_signal(trial, "energy_j") / watts > 25);
    ks_trial_release(trial);
    close_rig(&on);
}

static void *live_a_whole_life(void *finished)
{
    rig on = open_rig(BY_CONFIG, NULL);
    for (int turn = 0; turn < 20; turn++)
        assert_verdict(&on, RIGHT, KS_OUTCOME_OK, "");
    close_rig(&on);
    *(atomic_bool *)finished = true;
    return NULL;
}

TEST(a_capture_of_the_host_survives)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    pthread_t thread;
    atomic_bool finished;
    assert_int_equal(cudaStreamCreate(&stream), cudaSuccess);
    assert_int_equal(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    live_a_whole_life(&finished);
    assert_int_equal(pthread_create(&thread, NULL, live_a_whole_life, &finished), 0);
    pthread_join(thread, NULL);
    assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
}

TEST(the_host_may_synchronize_meanwhile)
{
    pthread_t thread;
    atomic_bool finished = false;
    int failures = 0;
    assert_int_equal(pthread_create(&thread, NULL, live_a_whole_life, &finished), 0);
    while (!finished)
        failures += cudaDeviceSynchronize() != cudaSuccess;
    pthread_join(thread, NULL);
    assert_int_equal(failures, 0);
}

/* This one comes last: the process cannot use the GPU afterwards. */
TEST(a_fault_is_recorded_and_then_the_device_is_lost)
{
    rig on = open_rig(BY_CONFIG, NULL);
    assert_verdict(&on, FAULT, KS_OUTCOME_FAULTED, "illegal memory access");
    ks_config *config = config_with(&on, RIGHT);
    ks_trial *trial;
    assert_fails(ks_collector_benchmark(on.collector, on.problem, config, &trial),
                 KS_ERROR_DEVICE_LOST, "lost the GPU");
    ks_config_release(config);
    close_rig(&on);
}

int main(int argc, char **argv)
{
    if (ks_device_open(KS_CURRENT_DEVICE, &device) != KS_OK) {
        printf("skipped: %s\n", ks_last_error());
        return 77;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flaws_are_found_by_a_reference_configuration),
        cmocka_unit_test(flaws_are_found_by_expected_data),
        cmocka_unit_test(flaws_are_found_by_a_callback),
        cmocka_unit_test(a_trial_has_compile_facts),
        cmocka_unit_test(problems_may_alternate),
        cmocka_unit_test(a_race_times_only_the_right_ones_and_each_as_itself),
        cmocka_unit_test(a_capture_of_the_host_survives),
        cmocka_unit_test(the_host_may_synchronize_meanwhile),
        cmocka_unit_test(benchmarks_go_on_without_counters),
        cmocka_unit_test(counters_belong_to_their_kernels),
        cmocka_unit_test(energy_is_power_times_time),
        cmocka_unit_test(a_fault_is_recorded_and_then_the_device_is_lost),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ks_device_release(device);
    return failed;
}
