/* Descriptions, ours and T1, and what their families tell the compiler and the GPU. */
#include <math.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/replace.h"
#include "described.h"
#include "model/config.h"
#include "model/trial.h"

static ks_device *device;

static void assert_geometry(const ks_problem *problem, const char *changes, const char *expected)
{
    ks_config *config = config_with(device, problem, changes);
    ksi_launch launch;
    assert_ok(problem->family->ops->test_launch(device, problem, config, NULL, &launch));
    const ksi_step *step = &launch.steps[0];
    char found[128];
    snprintf(found, sizeof found, "%ux%ux%u of %ux%ux%u, %u", step->grid[0], step->grid[1],
             step->grid[2], step->block[0], step->block[1], step->block[2], step->shared_bytes);
    assert_string_equal(found, expected);
    ks_config_release(config);
}

static ks_trial *compile(const ks_problem *problem, const char *changes)
{
    ks_collector *collector;
    ks_trial *trial;
    ks_config *config = config_with(device, problem, changes);
    assert_ok(ks_collector_create(problem->family, device, NULL, &collector));
    assert_ok(ks_collector_compile(collector, problem, config, &trial));
    ks_collector_release(collector);
    ks_config_release(config);
    return trial;
}

static double compiled_shared_bytes(const ks_problem *problem, const char *changes)
{
    ks_trial *trial = compile(problem, changes);
    assert_string_equal(ks_trial_failure(trial), "");
    double bytes = ks_trial_signal(trial, "shared_bytes");
    ks_trial_release(trial);
    return bytes;
}

TEST(a_faulty_description_is_refused_with_the_place_and_the_cause)
{
    static const struct {
        const char *members, *message;
    } cases[] = {
        {JSON("restriction": []), "kernel.json: unknown key \"restriction\"; the nearest"},
         {JSON("version": 2), "version 2"},
          {JSON("restrictions": "a > 1"), "restrictions: expected a list"},
           {JSON("restrictions": ["a", "a >"]), "restrictions[1]: column 4"},
            {JSON("restrictions": ["a > tile"]),
                  "kernel.json: column 5 of \"a > tile\": unknown name"},
             {JSON("sizes": ["a"]), "a is both a size and a parameter"},
              {JSON("sizes": ["n", "n"]), "two sizes named n"},
               {JSON("sizes": [{"name": "n", "default": 1.5}]),
                               "sizes[0]: default: expected a whole"},
                {JSON("hints": [{"bottleneck": "speed", "parameter": "a"}]), "needs a bottleneck"},
                 {JSON("hints": [{"bottleneck": "latency", "parameter": "b"}]),
                                 "b, which is no parameter"},
                  {JSON("kernel": {}), "exactly one of source and source_path"},
                   {JSON("kernel": {"source_path": "absent.cu"}), "there is no file absent.cu"},
                    {JSON("kernel": {"source": "", "block": [1, 1, 1, 1]}), "three axes"},
                     {JSON("kernel": {"source": "", "compiler_options": ["-O3\n-G"]}),
                                      "line break"},
                      {JSON("kernel": {"source": ""}, "check": {"reference": "a=3"}),
                                       "a must be one of 1, 2"},
                       {JSON("arguments": [{"name": "x", "kind": "in", "dtype": "f32"}]),
                                           "kind must be"},
                        {JSON("arguments": [{"name": "x", "kind": "input", "dtype": "real"}]),
                                            "no dtype"},
                         {JSON("arguments": [{"name": "x", "kind": "input", "dtype": "f32"}]),
                                             "needs a count"},
                          {JSON("arguments": [{"name": "x", "kind": "scalar", "dtype": "f32"}]),
                                              "one value"},
                           {JSON("arguments": [{"name": "x", "kind": "input", "dtype": "u8",
                                  "data": [1, 256]}]),
                                               "arguments[0]: element 1: 256 does not fit u8"},
                          };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        char json[512];
        ks_family *family;
        snprintf(json, sizeof json,
                 JSON({"name": "k", "parameters": {"a": [1, 2]}, %s}), cases[i].members);
        assert_int_not_equal(load_family(json, &family), KS_OK);
        assert_contains(ks_last_error(), cases[i].message);
    }
}

TEST(only_declared_values_of_well_named_parameters_reach_the_compiler)
{
    ks_family *family;
    assert_fails(load_family(JSON({"name": "k", "parameters": {"a=1 -G": [1]}}), &family),
                                  KS_ERROR_FORMAT, "not an identifier");
    assert_fails(load_family(JSON({"name": "k", "parameters": {"a": ["1\n-G"]}}), &family),
                                  KS_ERROR_FORMAT, "line break");
    assert_fails(load_family(
        JSON({"name": "k", "parameters": {"a": {"values": [1], "default": 2}}}), &family),
             KS_ERROR_FORMAT, "not among the values");

    ks_problem *problem = described_problem(JSON({"name": "k", "kernel": {"source": "",
        "compiler_options": ["--use_fast_math"]},
              "parameters": {"i": [4, 4.0, 8.0], "r": [1, 0.5], "b": [true],
                  "s": ["pair<int, int>"]}}),
                                                      NULL);
    assert_int_equal(ks_family_parameter(problem->family, 0)->value_count, 2);
    ks_config *config = config_with(device, problem, "i=8.0");
    ksi_build build = {0};
    assert_ok(problem->family->ops->build(device, problem, config, &build));
    assert_string_equal(build.options.data, "-Dkernel_tuner=1\n--use_fast_math\n-DKS_PARAMETER_i="
                                            "8\n-DKS_PARAMETER_r=1.0\n-DKS_PARAMETER_"
                                            "b=true\n-DKS_PARAMETER_s=pair<int, int>\n");
    free(build.options.data);
    ks_config_release(config);
    ks_problem_release(problem);
}

TEST(the_grid_follows_from_sizes_divisors_or_expressions)
{
    static const struct {
        const char *kernel, *geometry;
    } cases[] = {
        {JSON("entry": "k"), "4x100x7 of 32x1x1, 0"},
         {JSON("block": [8.0, "tile"], "grid_divisor": [null, "tile * 10", "k"]),
                         "13x5x1 of 8x2x1, 0"},
          {JSON("grid": ["m * n // 1000"], "shared_bytes": "tile * 512"), "10x1x1 of 32x1x1, 1024"},
         };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        char json[512];
        snprintf(json, sizeof json,
                 JSON({"name": "k", "sizes": ["m", "n", "k"], "parameters": {"block_size_x": [32],
                       "tile": [2]},
                       "kernel": {"source": "", %s}}),
                                                cases[i].kernel);
        ks_problem *problem = described_problem(json, "100x100x7");
        assert_geometry(problem, "", cases[i].geometry);
        ks_problem_release(problem);
    }
}

TEST(arguments_come_from_expressions_lists_and_raw_files)
{
    const uint16_t raw[] = {0x8b1f, 0x0008, 3}; /* begins as a gzip file does */
    assert_ok(ksi_replace_file("raw.bin", raw, sizeof raw, 0600));
    static const char json[] = JSON({"name": "k", "sizes": ["n"], "parameters": {"halo": [1, 5]},
        "kernel": {"source": ""},
        "arguments": [{"name": "x", "kind": "input", "dtype": "u16", "count": "n",
            "data": "raw.bin"},
                      {"name": "table", "kind": "constant", "dtype": "f16",
                       "data": [1, -2.5, 65504, 1e-7, 1e9]},
                      {"name": "y", "kind": "inout", "dtype": "FP32", "count": "n + max(halo)",
                       "value": "n / 2"},
                      {"name": "scale", "kind": "scalar", "dtype": "bf16", "value": "-n"}]});
    ks_problem *problem = described_problem(json, "3");
    const ksi_family_ops *ops = problem->family->ops;
    ksi_test test = {0};
    assert_ok(ops->test(problem, &test));
    assert_int_equal(test.reference, KSI_REFERENCE_CONFIG);
    assert_memory_equal(test.buffers[0].data, raw, sizeof raw);
    assert_memory_equal(test.buffers[1].data, ((uint16_t[]){0x3c00, 0xc100, 0x7bff, 2, 0x7c00}),
                        10);
    assert_true(test.buffers[2].count == 8 && test.buffers[2].mean == 1.5 &&
                test.buffers[2].deviation == 0);

    ksi_launch launch;
    ks_config *config = config_with(device, problem, "");
    assert_ok(
        ops->test_launch(device, problem, config, (void *[]){&test, NULL, &launch, NULL}, &launch));
    assert_int_equal(problem->family->argument_count, 3);
    assert_ptr_equal(*(void **)launch.arguments[1], &launch);
    assert_int_equal(*(uint16_t *)launch.arguments[2], 0xc040);
    ks_config_release(config);
    ks_problem_release(problem);

    problem = described_problem(json, "4");
    assert_fails(ops->test(problem, &(ksi_test){0}), KS_ERROR_ARGUMENT,
                 "x: it has 4 elements here, but its data has 3");
    ks_problem_release(problem);
}

TEST(a_template_compiles_with_its_parameters)
{
    write_file("fill.cu", "\xEF\xBB\xBF// caf\xE9\r\n"
                          "template <class T, int count> __global__ void fill(T *out) {\r\n"
                          "    __shared__ T staged[count];\r\n"
                          "    staged[threadIdx.x] = out[0];\r\n"
                          "    __syncthreads();\r\n"
                          "    out[threadIdx.x] = staged[1];\r\n"
                          "}\r\n");
    ks_problem *problem = described_problem(
        JSON({"name": "fill", "parameters": {"element": ["float", "double", "unknown"],
              "length": [64]},
              "kernel": {"source_path": "fill.cu", "entry": "fill<element, length>"},
              "arguments": [{"name": "out", "kind": "inout", "dtype": "f64", "count": 64}]}),
                                         NULL);
    assert_true(compiled_shared_bytes(problem, "") == 256);
    assert_true(compiled_shared_bytes(problem, "element=double") == 512);
    ks_trial *trial = compile(problem, "element=unknown");
    assert_int_equal(ks_trial_outcome(trial), KS_OUTCOME_COMPILE_FAILED);
    assert_contains(ks_trial_failure(trial), "unknown");
    ks_trial_release(trial);
    ks_problem_release(problem);
}

TEST(a_byte_order_mark_in_a_header_is_named_as_the_cause)
{
    write_file("marked.cuh", "\xEF\xBB\xBF#define VALUE 1\r\n");
    write_file("marked.cu", "#include \"marked.cuh\"\n__global__ void marked() {}\n");
    ks_problem *problem = described_problem(
        JSON({"name": "marked", "parameters": {"block_size_x": [32]},
              "kernel": {"source_path": "marked.cu"}}), NULL);
    ks_trial *trial = compile(problem, "");
    assert_contains(ks_trial_failure(trial), "marked.cuh(1)");
    assert_contains(ks_trial_failure(trial), "starts with a byte-order mark");
    ks_trial_release(trial);
    ks_problem_release(problem);
}

static uint64_t source_hash_of(const char *json)
{
    ks_family *family;
    assert_ok(load_family(json, &family));
    uint64_t hash = family->source_hash;
    ks_family_release(family);
    return hash;
}

TEST(an_edit_to_any_header_changes_the_hash_and_the_binary)
{
    static const char json[] = JSON({"name": "k", "parameters": {"a": [1]},
              "kernel": {"source_path": "k.cu", "include_dirs": ["include"]},
              "arguments": [{"name": "out", "kind": "inout", "dtype": "f64", "count": 64}]});
    assert_int_equal(mkdir("include", 0700) | mkdir("include/deep", 0700), 0);
    write_file("k.cu", "#include <deep/outer.h>\n"
                       "__global__ void k(char *out) {\n"
                       "    __shared__ char staged[bytes];\n"
                       "    staged[threadIdx.x] = out[0];\n"
                       "    __syncthreads();\n"
                       "    out[threadIdx.x] = staged[1];\n"
                       "}\n");
    write_file("include/deep/outer.h",
               "#pragma once\n#define INNER \"inner.h\"\n  #  include INNER\n");
    write_file("include/deep/inner.h", "#include \"outer.h\"\nconstexpr int bytes = 64;\n");
    ks_problem *problem = described_problem(json, NULL);
    uint64_t before = problem->family->source_hash;
    assert_true(compiled_shared_bytes(problem, "") == 64);

    write_file("include/deep/inner.h", "#include \"outer.h\"\r\nconstexpr int bytes = 64;\r\n");
    assert_true(source_hash_of(json) == before);
    assert_true(source_hash_of(
        JSON({"name": "k", "parameters": {"a": [1, 2]}, "kernel": {"source_path": "./k.cu",
              "include_dirs": ["./include/"]}})) == before);

    /* Also for a family that was made before the edit, so that the cache holds no lie. */
    write_file("include/deep/inner.h", "constexpr int bytes = 128;\n");
    assert_true(source_hash_of(json) != before);
    assert_true(compiled_shared_bytes(problem, "") == 128);
    ks_problem_release(problem);
}

TEST(a_header_in_the_current_directory_does_not_hide_the_sources_own)
{
    static const char json[] =
        JSON({"name": "k", "parameters": {"a": [1]},
                                     "kernel": {"source_path": "own/k.cu"}});
    assert_int_equal(mkdir("own", 0700), 0);
    write_file("own/k.cu", "#include \"usual.h\"\n__global__ void k() {}\n");
    write_file("own/usual.h", "");
    uint64_t before = source_hash_of(json);
    write_file("usual.h", "#error unrelated\n");
    assert_true(source_hash_of(json) == before);
    ks_problem *problem = described_problem(json, NULL);
    assert_true(compiled_shared_bytes(problem, "") == 0);
    ks_problem_release(problem);
}

static ks_outcome take_a_while(void *user, ks_trial *trial, double *time_us)
{
    ++*(int *)user;
    int64_t a = ks_config_value(ks_trial_config(trial), "a")->integer;
    *time_us = a == 4 ? NAN : 10.0 * (double)a;
    assert_ok(ks_trial_set_signal(trial, "power_w", 5));
    return a == 3 ? KS_OUTCOME_WRONG : KS_OUTCOME_OK;
}

TEST(a_host_function_is_sampled_and_its_metrics_are_derived)
{
    write_file("host.json",
               JSON({"name": "host", "sizes": ["n"], "parameters": {"a": [2, 3, 4]},
        "metrics": {"per_watt": "rate / power_w", "rate": "n * a / time_us", "absent": "energy_j",
            "undefined": "1 / (a - 2)"}}));
    ks_description *description;
    ks_family *family;
    ks_problem *problem;
    ks_collector *collector;
    int calls = 0;
    assert_ok(ks_description_load("host.json", &description));
    assert_ok(ks_description_set_host_function(description, take_a_while, &calls, "1"));
    assert_ok(ks_family_create(description, &family));
    assert_ok(ks_description_add_restriction(description, "False")); /* too late for the family */
    ks_description_release(description);
    assert_ok(ks_problem_parse(family, "100", &problem));
    assert_ok(ks_collector_create(family, device, NULL, &collector));

    ks_trial *trial;
    ks_config config = {.family = family};
    assert_ok(ks_collector_benchmark(collector, problem, &config, &trial));
    assert_true(calls == 7 && ks_trial_time_us(trial) == 20 &&
                ks_trial_signal(trial, "per_watt") == 2);
    assert_true(isnan(ks_trial_signal(trial, "absent")) &&
                isnan(ks_trial_signal(trial, "undefined")));
    ks_trial_release(trial);

    config.index[0] = 1;
    assert_ok(ks_collector_benchmark(collector, problem, &config, &trial));
    assert_true(calls == 8 && ks_trial_outcome(trial) == KS_OUTCOME_WRONG &&
                isnan(ks_trial_time_us(trial)));
    ks_trial_release(trial);

    config.index[0] = 2;
    assert_ok(ks_collector_benchmark(collector, problem, &config, &trial));
    assert_int_equal(ks_trial_outcome(trial), KS_OUTCOME_LAUNCH_FAILED);
    assert_non_null(strstr(ks_trial_failure(trial), "no positive time"));
    ks_trial_release(trial);
    ks_collector_release(collector);
    ks_problem_release(problem);
    ks_family_release(family);
}

static ks_problem *t1_problem(const char *specification)
{
    char json[2048];
    snprintf(
        json, sizeof json,
        JSON({"ConfigurationSpace": {
        "TuningParameters": [
            {"Name": "side", "Type": "int", "Values": "[32 * i for i in range(1, 5)]",
             "Default": [64]},
            {"Name": "x", "Type": "int", "Values": "[1] + list(range(2, 5, 2))", "Default": 7},
            {"Name": "pad", "Type": "bool", "Values": "[False, true]"}],
        "Conditions": [{"Expression": "not pad or side * x <= 64", "Parameters": ["side"]}]},
        "KernelSpecification": {"KernelName": "blur", "LocalSize": {"X": "side"}, %s}}),
                            specification);
    write_file("blur.cu", "");
    return described_problem(json, NULL);
}

TEST(t1_gives_a_kernel_as_kernel_tuner_reads_it)
{
    ks_problem *problem = t1_problem(
        JSON("Language": "CUDA", "KernelFile": "blur.cu", "ProblemSize": [1000, 30],
        "GlobalSize": {"X": "1"}, "GridDivX": ["side", "x"], "SharedMemory": 16, "Stream": null,
        "Arguments": [
            {"Name": "out", "Type": "float2", "MemoryType": "Vector", "AccessType": "WriteOnly",
             "Size": "ProblemSize[1]"},
            {"Name": "taps", "Type": "float", "MemoryType": "Vector", "AccessType": "ReadOnly",
             "MemType": "Constant", "FillType": "Random", "Size": "max(x) + 1"},
            {"Type": "int32", "MemoryType": "Scalar", "FillValue": 9.0}],
        "ReferenceArguments": [{"Name": "right", "TargetName": "out", "FillType": "Constant",
            "FillValue": 3, "ValidationThreshold": 0.25}]));
    assert_string_equal(problem->family->name, "blur");
    assert_int_equal(problem->family->argument_count, 3);
    assert_geometry(problem, "", "16x30x1 of 64x1x1, 16");
    assert_geometry(problem, "x=4", "4x30x1 of 64x1x1, 16");

    ksi_test test = {0};
    assert_ok(problem->family->ops->test(problem, &test));
    assert_true(test.reference == KSI_REFERENCE_DATA && test.buffers[0].absolute == 0.25);
    float expected[60];
    assert_true(test.buffers[0].count == 60 && test.buffers[0].evaluates_expected);
    assert_ok(test.evaluate(problem, 0, true, expected));
    assert_true(expected[0] == 3 && expected[59] == 3);
    assert_true(test.buffers[1].count == 5 && test.buffers[1].data &&
                test.buffers[1].data == test.buffers[2].data);
    assert_int_equal(*(const int32_t *)test.buffers[3].data, 9);
    ks_problem_release(problem);
}

TEST(t1_without_a_problem_size_uses_its_global_size)
{
    ks_problem *problem = t1_problem(
        JSON("Language": "CUDA", "KernelFile": "blur.cu", "GlobalSize": {"X": "1000", "Y": 3}));
    assert_geometry(problem, "", "16x3x1 of 64x1x1, 0");
    ks_problem_release(problem);
    problem = t1_problem(JSON("Language": "CUDA", "KernelFile": "blur.cu",
                               "GlobalSizeType": "CUDA", "GlobalSize": {"X": "1000 // x"}));
    assert_geometry(problem, "x=2", "500x1x1 of 64x1x1, 0");
    ks_problem_release(problem);
}

TEST(t1_keeps_its_space_when_its_kernel_cannot_be_run)
{
    static const struct {
        const char *specification, *cause;
    } cases[] = {
        {JSON("Language": "OpenCL", "KernelFile": "blur.cu"), "CUDA as its Language"},
         {JSON("Language": "CUDA", "KernelFile": "absent.cu"), "no file absent.cu"},
          {JSON("Language": "CUDA", "KernelFile": "blur.cu", "GlobalSize": {"X": "n"}),
                "unknown name"},
           {JSON("Arguments": [{"Type": "float", "FillType": "Script"}]),
                               "\"Script\" is not supported"},
          };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_problem *problem = t1_problem(cases[i].specification);
        ks_space *space;
        assert_ok(ks_space_create(device, problem, &space));
        assert_int_equal(ks_space_count(space), 4 * 3 + 3);
        assert_fails(problem->family->ops->test(problem, &(ksi_test){0}), KS_ERROR_UNSUPPORTED,
                     cases[i].cause);
        ks_space_release(space);
        ks_problem_release(problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_description_is_refused_with_the_place_and_the_cause),
        cmocka_unit_test(only_declared_values_of_well_named_parameters_reach_the_compiler),
        cmocka_unit_test(the_grid_follows_from_sizes_divisors_or_expressions),
        cmocka_unit_test(arguments_come_from_expressions_lists_and_raw_files),
        cmocka_unit_test(a_template_compiles_with_its_parameters),
        cmocka_unit_test(a_byte_order_mark_in_a_header_is_named_as_the_cause),
        cmocka_unit_test(an_edit_to_any_header_changes_the_hash_and_the_binary),
        cmocka_unit_test(a_header_in_the_current_directory_does_not_hide_the_sources_own),
        cmocka_unit_test(a_host_function_is_sampled_and_its_metrics_are_derived),
        cmocka_unit_test(t1_gives_a_kernel_as_kernel_tuner_reads_it),
        cmocka_unit_test(t1_without_a_problem_size_uses_its_global_size),
        cmocka_unit_test(t1_keeps_its_space_when_its_kernel_cannot_be_run),
    };
    if (ks_device_from_name("H100", &device) != KS_OK)
        return 1;
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_device_release(device);
    return failed;
}
