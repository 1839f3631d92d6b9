#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/recorded_family.h"
#include "model/space.h"
#include "model/trial.h"

/* A family with a value of each type, whose tile must not be wider than the problem. */
static const ks_value tiles[] = {KSI_INTEGER(64), KSI_INTEGER(16), KSI_INTEGER(32)};
static const ks_value types[] = {KSI_STRING("float"), KSI_STRING("pair<int,int>")};
static const ks_value flags[] = {KSI_BOOLEAN(false), KSI_BOOLEAN(true)};
static const ks_value rates[] = {{.type = KS_VALUE_REAL, .real = 0.5}};
static const ks_parameter parameters[] = {
    {"tile", tiles, 3}, {"type", types, 2}, {"pad", flags, 2}, {"rate", rates, 1}};
static const ksi_size sizes[] = {
    {"m", KSI_REQUIRED, false}, {"n", KSI_REQUIRED, false}, {"batch", 1, true}};
static const char *const dtypes[] = {"f16", "bf16"};
static const ksi_trait traits[] = {{"dtype", dtypes, 2, .distance = 3}};

static const char *why_illegal(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    (void)device;
    return ksi_config_int(config, 0) > problem->size[1] ? "the tile is wider than n" : NULL;
}

static const ksi_family_ops ops = {.why_illegal = why_illegal};
static const ks_family toy = {.ops = &ops,
                              .name = "toy",
                              .parameters = parameters,
                              .parameter_count = KSI_COUNT(parameters),
                              .sizes = sizes,
                              .size_count = KSI_COUNT(sizes),
                              .traits = traits,
                              .trait_count = KSI_COUNT(traits)};
static const ks_device gpu = {.name = "a GPU"};
static const ks_config first = {.family = &toy};

static ks_problem problem_of(const char *text)
{
    ks_problem problem;
    assert_ok(ksi_problem_parse(&toy, text, &problem));
    return problem;
}

static ks_config config_of(const char *text)
{
    ks_config config;
    assert_ok(ksi_config_parse(&toy, text, &first, &config));
    return config;
}

static json_t *json_of(const char *text)
{
    json_t *json;
    assert_ok(ksi_json_parse(text, strlen(text), "the test", &json));
    return json;
}

static void assert_config(const ks_config *config, const char *expected)
{
    char *text;
    assert_ok(ks_config_text(config, &text));
    assert_string_equal(text, expected);
    ks_text_release(text);
}

TEST(a_problem_has_many_spellings_and_prints_as_one)
{
    const char *spellings[] = {
        "m=512,n=64,dtype=bf16",    " n = 64 , m = 512 , dtype = BF16 ,\r\n",
        "512x64,dtype=bfloat16",    "512 X 64 x 1, DTYPE=bf16",
        "512,dtype=bf16,n=6.4e1",   "M=512.0,N=64,dtype=bf16,batch=1",
        "m=512 n = 64\tdtype=bf16", "512 x 64 dtype=bf16",
    };
    for (size_t i = 0; i < KSI_COUNT(spellings); i++) {
        ks_problem problem = problem_of(spellings[i]);
        char *text;
        assert_ok(ks_problem_text(&problem, &text));
        assert_string_equal(text, spellings[0]);
        ks_text_release(text);
    }
}

TEST(a_bad_problem_is_refused_with_its_cause)
{
    const char *cases[][2] = {
        {NULL, "needs its size m"},          {"m=1", "needs its size n"},
        {"m=-1,n=1", "not negative"},        {"m=1.5,n=1", "not \"1.5\""},
        {"m=,n=1", "whole number"},          {"1x1,k=1", "use m, n, batch, dtype"},
        {"1x1,dtype=f8", "use f16, bf16"},   {"1x1,m=2", "gives m twice"},
        {"1x2x3x4", "too many sizes"},       {"m=4,096,n=1", "separators of thousands"},
        {"99999999999999999999x1", "whole"}, {"1x", "n must be"},
        {"m=4.000,n=1", "ambiguous"},        {"m=4 096,n=1", "whole number"},
    };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        ks_problem *problem = (ks_problem *)&cases;
        assert_fails(ks_problem_parse(&toy, cases[i][0], &problem), KS_ERROR_ARGUMENT, cases[i][1]);
        assert_null(problem);
    }
}

TEST(problems_are_apart_by_doublings_and_traits)
{
    ks_problem a = problem_of("64x64"), b = problem_of("128x16,dtype=bf16");
    assert_true(ksi_problem_distance(&a, &b) == 1 + 2 + 3);
    assert_true(ksi_problem_distance(&b, &b) == 0);
    assert_int_equal(ks_problem_size(&b, "n"), 16);
    assert_int_equal(ks_problem_size(&b, "k"), -1);
    assert_string_equal(ks_problem_trait(&b, "dtype"), "bf16");
}

TEST(a_configuration_has_many_spellings_and_prints_as_one)
{
    const char *spellings[] = {
        "tile=32,type=pair<int,int>,pad=true,rate=0.5",
        " pad = True , tile = 32.0 , type = pair<int,int> , ",
        "type=pair<int,int>,pad=1,rate=.50,tile=32,",
    };
    for (size_t i = 0; i < KSI_COUNT(spellings); i++) {
        ks_config config = config_of(spellings[i]);
        assert_config(&config, spellings[0]);
    }
}

TEST(only_declared_values_of_declared_parameters_are_accepted)
{
    const char *cases[][2] = {
        {"tile=48", "tile must be one of 64, 16, 32"}, {"tile", "tile must be one of"},
        {"type=float; evil()", "type must be one of"}, {"tiles=16", "no parameter \"tiles\""},
        {"tile=16,tile=16", "gives tile twice"},
    };
    ks_config *config;
    for (size_t i = 0; i < KSI_COUNT(cases); i++)
        assert_fails(ks_config_parse(&toy, cases[i][0], &first, &config), KS_ERROR_ARGUMENT,
                     cases[i][1]);
    assert_fails(ks_config_parse(&toy, "tile=16", NULL, &config), KS_ERROR_ARGUMENT, "lacks type");
}

TEST(an_id_depends_on_names_and_values_alone)
{
    json_t *declared = json_of("{\"rate\": [1, 0.5], \"pad\": [0], \"type\": [\"float\"],"
                               " \"tile\": [8, 16.0]}");
    json_t *problems = json_array();
    ks_family *reordered;
    assert_ok(ksi_recorded_family_create("toy", declared, problems, &reordered));
    json_decref(declared);
    json_decref(problems);

    ks_config *same, ours = config_of("tile=16"), other = config_of("tile=32");
    assert_ok(ks_config_parse(reordered, "tile=16,type=float,pad=0,rate=0.5", NULL, &same));
    ks_family_release(reordered); /* the configuration keeps it alive */
    assert_int_equal(ks_config_id(same), ks_config_id(&ours));
    assert_int_not_equal(ks_config_id(same), ks_config_id(&other));
    ks_config_release(same);
}

TEST(a_space_holds_the_legal_configurations_in_order)
{
    ks_problem problem = problem_of("1x32");
    ks_space *space;
    assert_ok(ks_space_create(&gpu, &problem, &space));
    assert_int_equal(ks_space_count(space), 2 * 2 * 2);
    ks_config second = ksi_space_at(space, 1);
    assert_config(&second, "tile=16,type=float,pad=true,rate=0.5");

    size_t index;
    ks_config *config;
    for (size_t i = 0; i < ks_space_count(space); i++) {
        assert_ok(ks_space_config(space, i, &config));
        assert_ok(ks_config_check(config, &gpu, &problem));
        assert_ok(ks_space_find(space, config, &index));
        assert_int_equal(index, i);
        ks_config_release(config);
    }
    assert_fails(ks_space_config(space, 8, &config), KS_ERROR_ARGUMENT, "past");
    assert_fails(ks_space_find(space, &first, &index), KS_ERROR_NOT_FOUND, "not in the space");
    assert_fails(ks_config_check(&first, &gpu, &problem), KS_ERROR_ILLEGAL, "wider than n");
    ks_space_release(space);
}

TEST(a_recorded_space_is_sorted_and_has_no_repeats)
{
    const ks_config configs[] = {config_of("tile=32"), first, config_of("tile=32")};
    ks_space *space;
    assert_ok(ksi_space_from_configs(&toy, configs, KSI_COUNT(configs), &space));
    assert_int_equal(ks_space_count(space), 2);
    assert_int_equal(ksi_space_find(space, &configs[0]), 1);
    ks_space_release(space);
}

TEST(an_illegal_default_gives_way_to_the_first_legal_configuration)
{
    ks_problem narrow = problem_of("1x32"), hopeless = problem_of("1x8");
    ks_config config;
    assert_ok(ksi_config_default(&gpu, &narrow, &config));
    assert_config(&config, "tile=16,type=float,pad=false,rate=0.5");
    assert_fails(ksi_config_default(&gpu, &hopeless, &config), KS_ERROR_NOT_FOUND, "wider than n");
}

TEST(a_trial_survives_json)
{
    ks_problem problem = problem_of("3x64x2,dtype=bf16");
    ks_config config = config_of("type=pair<int,int>,pad=true");
    ks_trial *trial, *back;
    assert_ok(ksi_trial_create(&problem, &config, &trial));
    assert_ok(ks_trial_set_signal(trial, "registers", 40));
    assert_ok(ks_trial_set_signal(trial, "rate", 1));
    assert_ok(ks_trial_set_signal(trial, "rate", INFINITY));
    assert_int_equal(ks_trial_signal_count(trial), 1);
    assert_ok(ksi_trial_set_reference(trial, KS_REFERENCE_KERNEL, "the reference kernel naive"));
    assert_ok(ksi_trial_fail(trial, KS_OUTCOME_COMPILE_FAILED, "caf\xE9 is undefined"));

    json_t *json = ksi_trial_to_json(trial);
    assert_ok(ksi_trial_from_json(&toy, json, &back));
    assert_true(ksi_problem_equal(ks_trial_problem(back), &problem));
    assert_true(ksi_config_equal(ks_trial_config(back), &config));
    assert_int_equal(ks_trial_outcome(back), KS_OUTCOME_COMPILE_FAILED);
    assert_string_equal(ks_trial_failure(back), "caf? is undefined");
    assert_true(ks_trial_signal(back, "registers") == 40);
    assert_int_equal(ks_trial_reference(back), KS_REFERENCE_KERNEL);
    assert_string_equal(ks_trial_reference_text(back), "the reference kernel naive");
    assert_true(isnan(ks_trial_time_us(back)));
    json_decref(json);
    ks_trial_release(back);
    ks_trial_release(trial);
}

TEST(a_gpu_is_known_however_its_name_is_spelled)
{
    const char *names[] = {"H100", "h100 sxm", "H100-SXM5-80GB", "NVIDIA_H100_80GB_HBM3",
                           " H100-80GB-HBM3 "};
    ks_device *device;
    for (size_t i = 0; i < KSI_COUNT(names); i++) {
        assert_ok(ks_device_from_name(names[i], &device));
        assert_string_equal(ks_device_get_info(device)->name, "NVIDIA H100 80GB HBM3");
        assert_int_equal(ks_device_get_info(device)->capability, 90);
        ks_device_release(device);
    }
    assert_ok(ks_device_from_name("MI250X", &device));
    assert_int_equal(ks_device_get_info(device)->capability, 0);
    ks_device_release(device);
    assert_fails(ks_device_from_name("", &device), KS_ERROR_ARGUMENT, "name");
    assert_true(ksi_gpu_name_compare("A10", "A100") < 0);
}

TEST(null_gets_a_status_or_a_neutral_answer)
{
    ks_problem *problem;
    ks_space *space;
    assert_fails(ks_problem_parse(NULL, "1x1", &problem), KS_ERROR_ARGUMENT, "family is NULL");
    assert_fails(ks_problem_parse(&toy, "1x1", NULL), KS_ERROR_ARGUMENT, "problem is NULL");
    assert_fails(ks_space_create(&gpu, NULL, &space), KS_ERROR_ARGUMENT, "problem is NULL");
    assert_null(ks_family_parameter(&toy, KSI_COUNT(parameters)));
    assert_null(ks_config_value(NULL, "tile"));
    assert_int_equal(ks_space_count(NULL), 0);
    assert_true(isnan(ks_trial_signal(NULL, "registers")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_problem_has_many_spellings_and_prints_as_one),
        cmocka_unit_test(a_bad_problem_is_refused_with_its_cause),
        cmocka_unit_test(problems_are_apart_by_doublings_and_traits),
        cmocka_unit_test(a_configuration_has_many_spellings_and_prints_as_one),
        cmocka_unit_test(only_declared_values_of_declared_parameters_are_accepted),
        cmocka_unit_test(an_id_depends_on_names_and_values_alone),
        cmocka_unit_test(a_space_holds_the_legal_configurations_in_order),
        cmocka_unit_test(a_recorded_space_is_sorted_and_has_no_repeats),
        cmocka_unit_test(an_illegal_default_gives_way_to_the_first_legal_configuration),
        cmocka_unit_test(a_trial_survives_json),
        cmocka_unit_test(a_gpu_is_known_however_its_name_is_spelled),
        cmocka_unit_test(null_gets_a_status_or_a_neutral_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
