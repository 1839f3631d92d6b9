/* What the collector of a CUDA kernel does with no GPU: it compiles, and checks metric names. */
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "check.h"
#include "cuda/compiler.h"
#include "cuda/counter_sets.h"
#include "cuda/counters.h"
#include "cuda/libraries.h"
#include "signals/collector.h"

static const char source[] = "extern \"C\" __global__ void scale(float *x\n"
                             "#if factor == 9\n"
                             "    , int n\n"
                             "#endif\n"
                             ") {\n"
                             "    static_assert(factor != 5, \"not five\");\n"
                             "    x[blockIdx.x * blockDim.x + threadIdx.x] *= factor;\n"
                             "}";

static ks_device *device;
static ks_family *family;
static ks_problem *problem;

static int make_family(void **state)
{
    (void)state;
    ks_description *description;
    assert_ok(ks_description_create("scale", &description));
    assert_ok(ks_description_add_size(description, "n", 0));
    assert_ok(ks_description_add_parameter(
        description, "factor",
        (ks_value[]){{.integer = 3}, {.integer = 5}, {.integer = 7}, {.integer = 9}}, 4, NULL));
    assert_ok(ks_description_add_parameter(
        description, "block_size_x", (ks_value[]){{.integer = 128}, {.integer = 256}}, 2, NULL));
    assert_ok(ks_description_add_parameter(description, "unused",
                                           (ks_value[]){{.integer = 0}, {.integer = 1}}, 2, NULL));
    assert_ok(ks_description_set_kernel(
        description,
        &(ks_kernel_options){KS_KERNEL_OPTIONS_INIT, .source = source, .shared_bytes = "512"}));
    assert_ok(ks_description_add_argument(
        description, &(ks_argument){KS_ARGUMENT_INIT, .name = "x", .kind = KS_ARGUMENT_INOUT,
                                    .dtype = KS_F32, .count = "n"}));
    assert_ok(ks_family_create(description, &family));
    ks_description_release(description);
    assert_ok(ks_problem_parse(family, "n=1024", &problem));
    assert_ok(ks_device_from_name("H100", &device));
    return 0;
}

static int release_family(void **state)
{
    (void)state;
    ks_problem_release(problem);
    ks_family_release(family);
    ks_device_release(device);
    return 0;
}

static ks_status open_collector(const char *counters, ks_collector **collector)
{
    ks_collector_options options = {KS_COLLECTOR_OPTIONS_INIT, .cache_dir = "",
                                    .counters = counters};
    return ks_collector_create(family, device, &options, collector);
}

static ks_trial *make_trial(const char *text)
{
    ks_config *base, *config;
    ks_trial *trial;
    assert_ok(ks_config_default(device, problem, &base));
    assert_ok(ks_config_parse(family, text, base, &config));
    assert_ok(ksi_trial_create(problem, config, &trial));
    ks_config_release(config);
    ks_config_release(base);
    return trial;
}

static void assert_compiles(ks_collector *collector, ks_trial **trials, size_t count,
                            ksi_compile_limits limits, size_t done, int64_t compiles)
{
    size_t really_done;
    int64_t really_compiled = 0;
    assert_ok(
        ksi_collector_compile(collector, trials, count, &limits, &really_done, &really_compiled));
    assert_int_equal(really_done, done);
    assert_int_equal(really_compiled, compiles);
}

TEST(a_batch_gives_facts_within_its_limits)
{
    ks_collector *collector;
    assert_ok(open_collector(NULL, &collector));
    ks_trial *trials[] = {
        make_trial("factor=3"), make_trial("factor=3"), make_trial("factor=5"),
        make_trial("unused=1"), make_trial("factor=7"), make_trial("block_size_x=256"),
    };
    size_t count = sizeof trials / sizeof(ks_trial *);
    assert_compiles(collector, trials, count, (ksi_compile_limits){.deadline = INFINITY, .most = 0},
                    0, 0);
    assert_compiles(collector, trials, count, (ksi_compile_limits){.deadline = INFINITY, .most = 1},
                    2, 1);
    assert_compiles(collector, trials, count, (ksi_compile_limits){.deadline = INFINITY, .most = 9},
                    count, 4);
    assert_compiles(collector, trials, 2, (ksi_compile_limits){.deadline = INFINITY, .most = 0}, 2,
                    0);

    assert_true(ks_trial_signal(trials[0], "registers") > 0);
    assert_true(ks_trial_signal(trials[0], "shared_bytes") == 512);
    assert_true(ks_trial_signal(trials[0], "blocks") == 8);
    assert_true(isnan(ks_trial_time_us(trials[0])));
    assert_int_equal(ks_trial_outcome(trials[2]), KS_OUTCOME_COMPILE_FAILED);
    assert_contains(ks_trial_failure(trials[2]), "not five");

    assert_true(trials[0]->launch_hash == trials[3]->launch_hash);
    assert_true(trials[0]->launch_hash != trials[4]->launch_hash);
    assert_true(trials[0]->launch_hash != trials[5]->launch_hash);
    for (size_t i = 0; i < count; i++)
        ks_trial_release(trials[i]);
    ks_collector_release(collector);
}

TEST(an_argument_that_is_not_described_stops_the_launch)
{
    ks_collector *collector;
    assert_ok(open_collector(NULL, &collector));
    ks_trial *trial = make_trial("factor=9");
    assert_compiles(collector, &trial, 1, (ksi_compile_limits){.deadline = INFINITY, .most = 1}, 1,
                    1);
    assert_int_equal(ks_trial_outcome(trial), KS_OUTCOME_LAUNCH_FAILED);
    assert_contains(ks_trial_failure(trial), "takes 2 arguments, but 1");
    ks_trial_release(trial);
    ks_collector_release(collector);
}

TEST(a_stand_in_device_measures_nothing)
{
    ks_collector *collector;
    ks_config *config;
    ks_trial *trial;
    assert_ok(open_collector(NULL, &collector));
    assert_ok(ks_config_default(device, problem, &config));
    assert_fails(ks_collector_benchmark(collector, problem, config, &trial), KS_ERROR_UNAVAILABLE,
                 "stand-in");
    ks_config_release(config);
    ks_collector_release(collector);

    ks_device *unknown;
    assert_ok(ks_device_from_name("Voodoo 2", &unknown));
    assert_fails(ks_collector_create(family, unknown, NULL, &collector), KS_ERROR_UNSUPPORTED,
                 "Voodoo 2");
    ks_device_release(unknown);
}

TEST(the_harness_compiles_for_old_and_new_gpus)
{
    static const int32_t capabilities[] = {75, 120};
    const ksi_embedded_file *file = ksi_embedded("harness.cu");
    ksi_build build = {.name = file->name, .source = file->text, .entries = {"harness"}};
    ksi_compiler *compiler;
    assert_ok(ksi_compiler_create(&(ksi_compiler_options){.cache_dir = ""}, &compiler));
    for (size_t i = 0; i < KSI_COUNT(capabilities); i++) {
        const ksi_binary *binary;
        assert_ok(ksi_compiler_get(compiler, &build, capabilities[i], INFINITY, NULL, &binary));
        assert_true(binary->registers > 0);
    }
    ksi_compiler_destroy(compiler);
}

/* It cannot be loaded under a sanitizer, and that of CUDA 13.5 answers nothing without a driver. */
static void skip_without_cupti(void)
{
    if (dlsym(RTLD_DEFAULT, "__asan_init") || dlsym(RTLD_DEFAULT, "__tsan_init"))
        skip();
    void *cupti;
    int (*name_result)(int result, const char **name);
    assert_ok(ksi_library_open("cupti", &cupti));
    assert_ok(ksi_library_symbol(cupti, "cuptiGetResultString", &name_result));
    if (name_result(0, &(const char *){NULL}) != 0)
        skip();
}

TEST(metric_names_are_checked_at_once)
{
    ks_collector *collector;
    assert_ok(open_collector(" Memory, sm__ctas_launched.sum,", &collector));
    ks_collector_release(collector);
    assert_fails(open_collector("memroy", &collector), KS_ERROR_ARGUMENT, "\"memroy\"");
    assert_fails(open_collector(",", &collector), KS_ERROR_ARGUMENT, "empty");
    skip_without_cupti();
    assert_fails(open_collector("memory,dram__bytes_raed.sum", &collector), KS_ERROR_ARGUMENT,
                 "\"dram__bytes_raed.sum\" for GH100");
    assert_fails(open_collector("dram__bytes_read", &collector), KS_ERROR_ARGUMENT,
                 "give a whole name");
}

/* Spelt out one by one, so that a member which the chip lacks is an error. */
TEST(hopper_has_every_member_of_every_set)
{
    static const char *const sets[] = {"bottleneck", "compute", "memory", "shared", "instructions"};
    skip_without_cupti();
    ksi_text names = {0};
    size_t listed = 0;
    for (size_t i = 0; i < KSI_COUNT(sets); i++)
        for (const char *const *name = ksi_counter_set(sets[i]); *name; name++, listed++)
            ksi_text_printf(&names, "%s,", *name);
    ksi_counters *counters;
    assert_ok(ksi_counters_create(device, names.data, &counters));
    assert_in_range(ksi_counters_count(counters), 30, listed - 1); /* the sets overlap */
    ksi_counters_destroy(counters);
    free(names.data);
}

static void note_passes(void *passes, ks_log_level level, const char *message)
{
    if (level == KS_LOG_DEBUG && strstr(message, " passes read "))
        *(long *)passes = strtol(message, NULL, 10);
}

/* Each pass runs every kernel again. Scheduled one by one, these would take 17. */
TEST(the_metrics_of_a_profile_share_passes)
{
    skip_without_cupti();
    long passes = 0;
    ksi_counters *counters;
    ks_set_log(KS_LOG_DEBUG, note_passes, &passes);
    ks_status status = ksi_counters_create(device, "bottleneck,gpu__time_duration.sum", &counters);
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    assert_ok(status);
    assert_in_range(passes, 1, 6);
    ksi_counters_destroy(counters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_gives_facts_within_its_limits),
        cmocka_unit_test(an_argument_that_is_not_described_stops_the_launch),
        cmocka_unit_test(a_stand_in_device_measures_nothing),
        cmocka_unit_test(the_harness_compiles_for_old_and_new_gpus),
        cmocka_unit_test(metric_names_are_checked_at_once),
        cmocka_unit_test(hopper_has_every_member_of_every_set),
        cmocka_unit_test(the_metrics_of_a_profile_share_passes),
    };
    return cmocka_run_group_tests(tests, make_family, release_family);
}
