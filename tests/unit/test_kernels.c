/* Families made of kernels: defaults, ids and staleness, and files of 1.0 in a family that grew. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "check.h"
#include "families/builtin.h"
#include "logs/trial_log.h"
#include "model/kernel_family.h"
#include "model/problem.h"
#include "model/provenance.h"
#include "model/space.h"

static ks_device *h100;

/* GEMM, after its first kernel has gained the parameter "depth" and the kernel "late" was added;
 * and GEMM, after an edit to the source of its second kernel. */
static ksi_kernel_family grown, edited;

static void assemble_grown(void)
{
    static ksi_kernel_parameter parameters[KSI_MAX_FLAT_PARAMETERS];
    static ksi_kernel_spec first, late;
    static ksi_family_spec spec;
    spec = *ksi_kernel_family_of(ksi_gemm_family())->spec;
    first = *spec.kernels[0];
    size_t count = 0;
    for (; first.parameters[count].name; count++)
        parameters[count] = first.parameters[count];
    static const int depths[] = {1, 2, 4};
    parameters[count] = (ksi_kernel_parameter){"depth",          first.settings_size,
                                               sizeof(int),      .integers = depths,
                                               .value_count = 3, .default_value = 2};
    first.parameters = parameters;
    late = *spec.kernels[1];
    late.name = "late";
    late.source = "gemm/reference.cu";
    spec.kernels[0] = &first;
    spec.kernels[ksi_gemm_family()->kernel_count] = &late;
    ksi_kernel_family_assemble(&spec, &grown);
}

static void assemble_edited(void)
{
    static ksi_kernel_spec second;
    static ksi_family_spec spec;
    spec = *ksi_kernel_family_of(ksi_gemm_family())->spec;
    second = *spec.kernels[1];
    second.source = "gemm/reference.cu";
    spec.kernels[1] = &second;
    ksi_kernel_family_assemble(&spec, &edited);
}

static ks_config config_of(const ks_family *family, const char *text)
{
    ks_config config;
    assert_ok(ksi_config_parse(family, text, NULL, &config));
    return config;
}

static uint64_t id_of(const ks_family *family, const char *text)
{
    ks_config config = config_of(family, text);
    return ks_config_id(&config);
}

static int64_t value_of(const ks_config *config, const char *parameter)
{
    return ks_config_value(config, parameter)->integer;
}

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/%s", getenv("KS_SOURCE_ROOT"), name);
    return path;
}

TEST(a_parameter_that_is_left_out_takes_its_kernel_s_default)
{
    ks_config first = config_of(&grown.family, "tile_n=64");
    assert_string_equal(ks_config_value(&first, "kernel")->string, "hopper");
    assert_int_equal(value_of(&first, "stages"), 6);
    assert_int_equal(value_of(&first, "depth"), 2);
    ks_config second = config_of(&grown.family, "kernel=portable");
    assert_int_equal(value_of(&second, "stages"), 3);
    assert_int_equal(value_of(&second, "depth"), 2);
}

TEST(a_kernel_refuses_the_parameters_and_values_of_others)
{
    ks_problem problem;
    assert_ok(ksi_problem_parse(&grown.family, "512x512x512", &problem));
    ks_config config = config_of(&grown.family, "kernel=late,depth=4");
    assert_fails(ks_config_check(&config, h100, &problem), KS_ERROR_ILLEGAL,
                 "late kernel has no depth");
    config = config_of(&grown.family, "kernel=late,tile_m=24");
    assert_fails(ks_config_check(&config, h100, &problem), KS_ERROR_ILLEGAL, "value of tile_m");

    const ks_config base = config_of(&grown.family, "depth=4,tile_n=64,stages=4");
    assert_ok(ksi_config_parse(&grown.family, "kernel=late", &base, &config));
    assert_ok(ks_config_check(&config, h100, &problem));
    assert_int_equal(value_of(&config, "tile_n"), 64);
}

TEST(ids_are_those_of_1_0)
{
    const char *tiled = "kernel=hopper,tile_m=8,tile_n=64,swap=true,stages=10,cluster_m=1,"
                        "cluster_n=1,split_k=8,band=8";
    assert_int_equal(id_of(ksi_gemm_family(), tiled), 0xefe4f00044b46a50);
    assert_int_equal(id_of(&grown.family, tiled), 0xefe4f00044b46a50);
    assert_int_equal(id_of(ksi_layernorm_family(),
                           "vectors=1,cluster=1,rows_per_block=4,preload=true,overlap=true,"
                           "prefetch_mib=3,look_ahead=false"),
                     0x690679725895d216);
    assert_int_not_equal(id_of(&grown.family, "depth=1"), id_of(&grown.family, "depth=2"));
    assert_int_not_equal(id_of(&grown.family, "kernel=late"),
                         id_of(&grown.family, "kernel=portable"));
}

TEST(results_of_1_0_serve_a_family_that_has_grown)
{
    ks_results *results;
    ks_device *h200;
    ks_choice *choice;
    ks_problem problem;
    const char *path = path_of("compat/1.0/results.json");
    assert_ok(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .read_only = &path,
                                                    .read_only_count = 1, .without_shipped = true},
                              &results));
    assert_ok(ks_device_from_name("H200", &h200));
    assert_ok(ksi_problem_parse(&grown.family, "16x6144x4096,dtype=bf16,layout=nt", &problem));
    assert_ok(ks_results_choose(results, h200, &problem, 0, &choice));
    const ks_choice_info *info = ks_choice_get_info(choice);
    const ks_config winner =
        config_of(&grown.family, "tile_m=64,tile_n=48,stages=6,split_k=2,depth=2");
    assert_int_equal(info->origin, KS_ORIGIN_EXACT);
    assert_true(ksi_config_equal(info->config, &winner));
    ks_choice_release(choice);
    ks_device_release(h200);
    ks_results_release(results);
}

TEST(a_trial_log_of_1_0_is_read_whole_by_a_family_that_has_grown)
{
    char *data;
    size_t size;
    ksi_recording *recording;
    const char *path = path_of("unit/data/gemm-1.0.jsonl");
    assert_ok(ksi_read_file(path, &data, &size));
    assert_ok(ksi_trial_log_read_to_resume(path, data, &size, &grown.family, &recording));
    assert_int_equal(recording->trial_count, 8);
    for (size_t i = 0; i < recording->trial_count; i++) {
        const ks_trial *trial = recording->trials[i].trial;
        assert_int_equal(value_of(&trial->config, "depth"), 2);
        assert_ok(ks_config_check(&trial->config, h100, &trial->problem));
    }
    const json_t *about = json_object_get(recording->header, "family");
    assert_true(ksi_family_had_parameters(&grown.family, json_object_get(about, "parameters")));
    ksi_recording_release(recording);
    free(data);

    ks_collector *replay;
    assert_ok(ks_collector_replay(path, &replay));
    assert_ptr_equal(ks_collector_family(replay), ksi_gemm_family());
    ks_collector_release(replay);
}

TEST(a_user_s_family_with_a_built_in_name_is_told_apart)
{
    json_t *parameters = json_pack("{s[i] s[i]}", "tile_m", 64, "tile_n", 64);
    assert_false(ksi_family_had_parameters(ksi_gemm_family(), parameters));
    json_decref(parameters);
}

/* Stores a record of today's GEMM, and asks whether it is stale in another family. */
static bool turns_stale(const char *text, bool family_wide, const ks_family *later)
{
    const ks_family *today = ksi_gemm_family();
    const ks_config measured = config_of(today, text), read = config_of(later, text);
    return ksi_config_is_stale(&read, family_wide
                                          ? today->source_hash
                                          : ksi_config_source_hash(&measured, today->source_hash));
}

TEST(a_record_turns_stale_only_with_its_own_kernel)
{
    assert_false(turns_stale("kernel=hopper", false, &edited.family));
    assert_true(turns_stale("kernel=portable", false, &edited.family));
    assert_false(turns_stale("kernel=hopper", false, &grown.family));
    assert_false(turns_stale("kernel=portable", false, &grown.family));
}

TEST(a_family_wide_hash_outlives_a_new_kernel_but_no_edit)
{
    assert_false(turns_stale("kernel=hopper", true, &grown.family));
    assert_false(turns_stale("kernel=portable", true, &grown.family));
    assert_true(turns_stale("kernel=hopper", true, &edited.family));
    assert_true(ksi_family_had_hash(&grown.family, ksi_gemm_family()->source_hash));
    assert_false(ksi_family_had_hash(&edited.family, ksi_gemm_family()->source_hash));
}

static size_t count_without_pruning(const ks_family *family, const char *text)
{
    ksi_family_spec spec = *ksi_kernel_family_of(family)->spec;
    ksi_kernel_spec kernels[KSI_MAX_KERNELS];
    for (size_t i = 0; i < family->kernel_count; i++) {
        kernels[i] = *spec.kernels[i];
        kernels[i].tile_parameter_count = 0;
        spec.kernels[i] = &kernels[i];
    }
    static ksi_kernel_family unpruned;
    memset(&unpruned, 0, sizeof unpruned);
    ksi_kernel_family_assemble(&spec, &unpruned);
    ks_problem problem;
    ks_space *space;
    assert_ok(ksi_problem_parse(&unpruned.family, text, &problem));
    assert_ok(ks_space_create(h100, &problem, &space));
    size_t count = space->count;
    ks_space_release(space);
    return count;
}

TEST(skipping_illegal_tiles_loses_no_configuration)
{
    const char *const cases[][2] = {{"gemm", "200x5120x13824,layout=nt"},
                                    {"gemm", "256x256x200000,layout=tn"},
                                    {"layernorm", "4096x4096"},
                                    {"layernorm", "7x100001,residual=sum"}};
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_family *family;
        ks_problem problem;
        ks_space *space;
        assert_ok(ks_family_builtin(cases[i][0], &family));
        assert_ok(ksi_problem_parse(family, cases[i][1], &problem));
        assert_ok(ks_space_create(h100, &problem, &space));
        assert_int_equal(space->count, count_without_pruning(family, cases[i][1]));
        ks_space_release(space);
    }
}

TEST(fp8_values_are_rounded_to_the_nearest_even)
{
    const struct {
        double value;
        uint8_t e4m3, e5m2;
    } cases[] = {{1, 0x38, 0x3c},      {-3.3, 0xc5, 0xc3},   {1.0625, 0x38, 0x3c},
                 {1.1875, 0x3a, 0x3d}, {0x1p-9, 0x01, 0x18}, {0x1p-16, 0, 0x01},
                 {448, 0x7e, 0x5f},    {1e9, 0x7e, 0x7c}};
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        const ks_value value = {KS_VALUE_REAL, .real = cases[i].value};
        uint8_t bits;
        assert_ok(ksi_value_store(&value, ksi_dtype_parse("float8_e4m3fn"), &bits));
        assert_int_equal(bits, cases[i].e4m3);
        assert_ok(ksi_value_store(&value, ksi_dtype_parse("E5M2"), &bits));
        assert_int_equal(bits, cases[i].e5m2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parameter_that_is_left_out_takes_its_kernel_s_default),
        cmocka_unit_test(a_kernel_refuses_the_parameters_and_values_of_others),
        cmocka_unit_test(ids_are_those_of_1_0),
        cmocka_unit_test(results_of_1_0_serve_a_family_that_has_grown),
        cmocka_unit_test(a_trial_log_of_1_0_is_read_whole_by_a_family_that_has_grown),
        cmocka_unit_test(a_user_s_family_with_a_built_in_name_is_told_apart),
        cmocka_unit_test(a_record_turns_stale_only_with_its_own_kernel),
        cmocka_unit_test(a_family_wide_hash_outlives_a_new_kernel_but_no_edit),
        cmocka_unit_test(skipping_illegal_tiles_loses_no_configuration),
        cmocka_unit_test(fp8_values_are_rounded_to_the_nearest_even),
    };
    if (ks_device_from_name("H100", &h100) != KS_OK)
        return 1;
    assemble_grown();
    assemble_edited();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ks_device_release(h100);
    return failed;
}
