/* Choosing from results, for a toy family whose every number can be worked out by hand. */
#include <math.h>

#include "base/numbers.h"
#include "made_up_results.h"
#include "model/config.h"
#include "model/problem.h"
#include "results/results.h"

static const ks_value tiles[] = {KSI_INTEGER(8),  KSI_INTEGER(16), KSI_INTEGER(24),
                                 KSI_INTEGER(32), KSI_INTEGER(48), KSI_INTEGER(64)};
static const ks_parameter parameters[] = {{"tile", tiles, KSI_COUNT(tiles)}};
static const ksi_size sizes[] = {{"n", KSI_REQUIRED, false}, {"depth", 1, .quiet = true}};
static const ksi_trait traits[] = {
    {"dtype", (const char *const[]){"f16", "f32"}, 2, .quiet = true, .distance = 0.5}};

static const char *why_illegal(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    (void)device;
    return ksi_config_int(config, 0) > problem->size[0] ? "the tile is too large" : NULL;
}

/* Whole tiles, each with a small overhead. */
static double estimate_us(const ks_device *device, const ks_problem *problem,
                          const ks_config *config)
{
    (void)device;
    int tile = ksi_config_int(config, 0);
    return (double)(ksi_ceil_div(problem->size[0], tile) * (tile + 1));
}

static size_t workspace_bytes(const ks_device *device, const ks_problem *problem,
                              const ks_config *config)
{
    (void)device;
    (void)problem;
    return ksi_config_int(config, 0) == 64 ? 1000 : 0;
}

static void suggest_32(const ks_device *device, const ks_problem *problem, ksi_suggestion_fn *take,
                       void *user)
{
    (void)device;
    take(user, &(ks_config){problem->family, {3}});
}

#define TOY(...)                                                                                   \
    {                                                                                              \
        .ops = &(const ksi_family_ops){__VA_ARGS__}, .name = "toy", .source_hash = 0xabc,          \
        .parameters = parameters, .parameter_count = 1, .sizes = sizes, .size_count = 2,           \
        .traits = traits, .trait_count = 1                                                         \
    }
static const ks_family plain = TOY(.why_illegal = why_illegal, .workspace_bytes = workspace_bytes);
static const ks_family modelled =
    TOY(.why_illegal = why_illegal, .workspace_bytes = workspace_bytes, .estimate_us = estimate_us);
static const ks_family suggestive = TOY(.estimate_us = estimate_us, .suggest = suggest_32);

static ks_results *results;
static ks_choice *choice;

static void given(const char *text)
{
    ks_results_release(results);
    results = open_text(text);
}

static const ks_choice_info *choose(const ks_family *family, const char *gpu, int64_t n,
                                    size_t workspace)
{
    ks_device *device;
    assert_ok(ks_device_from_name(gpu, &device));
    device->info.driver_version = 13000;
    ks_choice_release(choice);
    assert_ok(
        ks_results_choose(results, device, &(ks_problem){family, {n, 1}, {0}}, workspace, &choice));
    ks_device_release(device);
    return ks_choice_get_info(choice);
}

#define assert_chosen(info, tile, origin_name)                                                     \
    do {                                                                                           \
        const ks_choice_info *info_ = (info);                                                      \
        assert_int_equal(ksi_config_int(info_->config, 0), tile);                                  \
        assert_string_equal(ks_origin_name(info_->origin), origin_name);                           \
    } while (0)

TEST(with_no_records_the_model_chooses_or_else_the_default)
{
    given(RESULTS(""));
    assert_chosen(choose(&modelled, "H100", 128, SIZE_MAX), 64, "model");
    assert_chosen(choose(&modelled, "H100", 128, 999), 32, "model");
    assert_chosen(choose(&plain, "H100", 128, SIZE_MAX), 8, "default");
    assert_null(ks_choice_get_info(choice)->record_problem);
    assert_true(isnan(ks_choice_get_info(choice)->record_time_us));
}

TEST(an_exact_record_gives_its_best_leader_that_fits_the_workspace)
{
    given(RESULTS(RECORD(128, LEADER(64, 1) "," LEADER(24, 2))));
    const ks_choice_info *info = choose(&modelled, "nvidia_h100_80gb_hbm3", 128, 1000);
    assert_chosen(info, 64, "exact");
    assert_int_equal(info->workspace_bytes, 1000);
    assert_string_equal(info->record_source, "buffer");
    info = choose(&modelled, "H100", 128, 0);
    assert_chosen(info, 24, "exact");
    assert_true(info->record_time_us == 2);
}

TEST(without_a_model_the_nearest_legal_record_serves)
{
    given(RESULTS(
        RECORD(16, LEADER(16, 1)) "," RECORD(32, LEADER(32, 1)) "," RECORD(999, LEADER(48, 1))));
    assert_chosen(choose(&plain, "H100", 33, 0), 32, "neighbor");
    assert_chosen(choose(&plain, "H100", 31, 0), 16, "neighbor");
    assert_chosen(choose(&plain, "H100", 1 << 30, 0), 48, "neighbor");
    assert_chosen(choose(&plain, "H100", 15, 0), 8, "default");
}

TEST(the_model_picks_among_the_neighbours_winners)
{
    given(RESULTS(
        RECORD(64, LEADER(32, 66)) "," RECORD(96, LEADER(48, 98)) "," RECORD(72, LEADER(24, 75))));
    const ks_choice_info *info = choose(&modelled, "H100", 128, 0);
    assert_chosen(info, 32, "neighbor"); /* 48, the nearest, would waste a third of a tile */
    assert_int_equal(ks_problem_size(info->record_problem, "n"), 64);
    assert_chosen(choose(&modelled, "H100", 1 << 20, SIZE_MAX), 64, "model"); /* all are too far */
}

TEST(measurements_overrule_the_model)
{
    given(RESULTS(RECORD(96, LEADER(48, 100) "," LEADER(32, 101))));
    assert_chosen(choose(&modelled, "H100", 192, 0), 48, "neighbor");
    given(RESULTS(RECORD(96, LEADER(32, 100) "," LEADER(48, 130))));
    assert_chosen(choose(&modelled, "H100", 192, 0), 32, "neighbor");
}

TEST(a_suggestion_serves_where_the_neighbours_winners_fit_badly)
{
    given(RESULTS(RECORD(96, LEADER(48, 98))));
    assert_chosen(choose(&suggestive, "H100", 192, 0), 48, "neighbor");
    assert_chosen(choose(&suggestive, "H100", 64, 0), 32, "model");
    assert_null(ks_choice_get_info(choice)->record_problem);
    assert_chosen(choose(&suggestive, "H100", 1 << 20, 0), 32, "model"); /* not the space's 64 */
}

TEST(a_suggestion_yields_to_a_near_record_where_it_did_not_win)
{
    given(RESULTS(RECORD(124, LEADER(16, 100))));
    assert_chosen(choose(&suggestive, "H100", 128, 0), 16, "neighbor");
}

#define ON(gpu, n, tile) RECORD_WITH(gpu, n, LEADER(tile, 1), "made-up", "")

TEST(a_gpu_without_records_borrows_from_the_most_similar)
{
    given(RESULTS(ON("NVIDIA H100 80GB HBM3", 96, 48) "," ON("Tesla T4", 100,
                                                             16) "," ON("NVIDIA H200", 96, 24)));
    for (const ks_family *family = &plain; family; family = family == &plain ? &modelled : NULL) {
        const ks_choice_info *info = choose(family, "H100 PCIe", 100, 0);
        assert_chosen(info, 48, "other_gpu");
        assert_string_equal(info->record_gpu, "NVIDIA H100 80GB HBM3");
    }
    assert_chosen(choose(&plain, "A100", 96, 0), 16, "other_gpu");
    assert_chosen(choose(&modelled, "A100", 96, 0), 48, "model");
}

TEST(a_far_record_of_this_gpu_yields_to_a_near_one_of_a_similar_gpu)
{
    given(RESULTS(ON("NVIDIA H200", 16, 16) "," ON("NVIDIA H100 80GB HBM3", 64,
                                                   32) "," ON("NVIDIA H100 80GB HBM3", 960, 48)));
    assert_chosen(choose(&modelled, "H200", 64, 0), 16, "neighbor");
    assert_chosen(choose(&modelled, "H200", 960, 0), 48, "other_gpu");
    assert_chosen(choose(&plain, "H200", 960, 0), 16, "neighbor");
}

TEST(times_of_unlike_methods_are_never_compared)
{
    given(RESULTS(RECORD_WITH("g", 96, LEADER(16, 1), "graph-warm", ON_DAY(01)) "," RECORD_WITH(
        "g", 96, LEADER(32, 9), "graph-cold", ON_DAY(02))));
    const ks_choice_info *info = choose(&plain, "g", 96, 0);
    assert_chosen(info, 32, "exact");
    assert_string_equal(info->record_method, "graph-cold");
}

TEST(a_stale_record_serves_and_says_what_changed)
{
    given(RESULTS(
        RECORD_WITH("g", 32, LEADER(16, 1), "m", ",\"source_hash\":\"abc\",\"driver\":13000") "," RECORD_WITH(
            "g", 48, LEADER(16, 1), "m",
            ",\"source_hash\":\"abd\",\"driver\":13000") "," RECORD_WITH("g", 64, LEADER(16, 1),
                                                                         "m",
                                                                         ",\"source_hash\":\"abc\","
                                                                         "\"driver\":12080")));
    assert_null(choose(&plain, "g", 32, 0)->stale);
    assert_string_equal(choose(&plain, "g", 48, 0)->stale, "the kernel's source has changed");
    assert_string_equal(choose(&plain, "g", 64, 0)->stale, "the driver has changed");
}

static void keep_message(void *messages, ks_log_level level, const char *message)
{
    (void)level;
    ksi_text_printf(messages, "%s\n", message);
}

TEST(a_record_with_unknown_parameters_is_skipped_with_a_reason_and_hides_nothing)
{
    write_file(
        "top.json",
        RESULTS(RECORD(32, "{\"config\":{\"tile\":16,\"warps\":4},\"time_us\":1}") "," RECORD(
            64, LEADER(17, 1) "," LEADER(24, 2))));
    const char lower[] = RESULTS(RECORD(32, LEADER(32, 1)) "," RECORD(64, LEADER(32, 1)));
    ks_results_release(results);
    results = open_options(
        (ks_results_options){.path = "top.json", .buffer = lower, .buffer_size = sizeof lower});
    ksi_text messages = {0};
    ks_set_log(KS_LOG_WARNING, keep_message, &messages);
    assert_chosen(choose(&plain, "H100", 32, 0), 32, "exact");
    assert_chosen(choose(&plain, "H100", 64, 0), 24, "exact");
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    assert_string_equal(messages.data, "top.json: skipping the record of toy {\"n\":32} on NVIDIA "
                                       "H100 80GB HBM3: toy has no parameter \"warps\"\n");
    free(messages.data);
}

TEST(only_declared_values_of_every_parameter_make_a_configuration)
{
    const char *const configs[] = {"{}",
                                   "{\"tile\":\"16\"}",
                                   "{\"tile\":16.5}",
                                   "{\"tile\":null}",
                                   "{\"tile\":[16]}",
                                   "{\"tile\":1.6e1}"};
    for (size_t i = 0; i < KSI_COUNT(configs); i++) {
        char text[512];
        snprintf(text, sizeof text, RESULTS(RECORD(32, "{\"config\":%s,\"time_us\":1}")),
                 configs[i]);
        given(text);
        bool is_last = i + 1 == KSI_COUNT(configs);
        assert_chosen(choose(&plain, "H100", 32, 0), is_last ? 16 : 8,
                      is_last ? "exact" : "default");
    }
}

TEST(records_alone_make_a_family_to_choose_for)
{
    given(RESULTS(RECORD(16, LEADER(7, 1)) "," RECORD(512, LEADER(99, 1))));
    ks_family *family;
    assert_fails(ks_results_family(results, "nothing", &family), KS_ERROR_NOT_FOUND, "nothing");
    assert_ok(ks_results_family(results, "toy", &family));
    ks_device *device;
    ks_problem *problem;
    ks_choice *chosen;
    assert_ok(ks_device_from_name("H100", &device));
    assert_ok(ks_problem_parse(family, "400", &problem));
    assert_ok(ks_results_choose(results, device, problem, 0, &chosen));
    ks_problem_release(problem);
    ks_family_release(family);
    ks_device_release(device);
    given(RESULTS("")); /* the choice keeps all that it needs */
    assert_chosen(ks_choice_get_info(chosen), 99, "neighbor");
    assert_int_equal(ks_problem_size(ks_choice_get_info(chosen)->record_problem, "n"), 512);
    ks_choice_release(chosen);
}

static ks_problem random_problem(uint64_t *seed)
{
    int64_t n = (int64_t)exp2(12 * ksi_random_real(seed));
    int64_t depth = (int64_t)exp2(12 * ksi_random_real(seed));
    return (ks_problem){&plain, {n, depth}, {(uint8_t)(ksi_random(seed) % 2)}};
}

TEST(the_index_finds_what_a_scan_of_all_records_would)
{
    enum { MOST = 8 };
    uint64_t seed = 1;
    given(RESULTS(""));
    const ksi_leader leader = {{.family = &plain}, .time_us = 1};
    for (int i = 0; i < 500; i++)
        assert_ok(ksi_results_add(results, &(ksi_record){random_problem(&seed), .gpu = "g",
                                                         .method = {.name = "m"},
                                                         .leaders = &leader, .leader_count = 1}));
    ksi_record_index *records;
    assert_ok(ksi_results_index(results, &plain, NULL, &records));
    for (int query = 0; query < 200; query++) {
        ks_problem problem = random_problem(&seed);
        ksi_neighbor found[MOST];
        assert_int_equal(ksi_index_nearest(records, 0, &problem, NULL, NULL, found, MOST), MOST);
        for (size_t rank = 0; rank < MOST; rank++) {
            double distance = ksi_problem_distance(&found[rank].record->problem, &problem);
            size_t nearer = 0;
            for (size_t i = 0; i < ksi_index_count(records); i++)
                nearer += ksi_problem_distance(&ksi_index_at(records, i)->problem, &problem) <
                          distance - 1e-4;
            assert_true(nearer <= rank && fabs(distance - found[rank].distance) < 1e-4);
        }
    }
    ksi_index_release(records);
}

TEST(records_describe_a_gpu_that_the_library_does_not_know)
{
    given(RESULTS(RECORD_WITH("NVIDIA H21", 128, LEADER(8, 1), "made-up",
                              ",\"capability\":90,\"sm_count\":78")));
    ksi_record_index *records;
    ks_device *named, *other, room;
    assert_ok(ksi_results_index(results, &plain, NULL, &records));
    assert_ok(ks_device_from_name("h21", &named));
    assert_ok(ks_device_from_name("H22", &other));
    const ks_device_info *info = &ksi_index_describe(records, named, &room)->info;
    assert_string_equal(info->name, "h21");
    assert_int_equal(info->capability, 90);
    assert_int_equal(info->sm_count, 78);
    assert_int_equal(info->shared_bytes_per_sm, 228 << 10);
    assert_ptr_equal(ksi_index_describe(records, other, &room), other);
    assert_string_equal(ks_origin_name(choose(&modelled, "h21", 1 << 20, 0)->origin), "model");
    ks_device_release(named);
    ks_device_release(other);
    ksi_index_release(records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_records_the_model_chooses_or_else_the_default),
        cmocka_unit_test(an_exact_record_gives_its_best_leader_that_fits_the_workspace),
        cmocka_unit_test(without_a_model_the_nearest_legal_record_serves),
        cmocka_unit_test(the_model_picks_among_the_neighbours_winners),
        cmocka_unit_test(measurements_overrule_the_model),
        cmocka_unit_test(a_suggestion_serves_where_the_neighbours_winners_fit_badly),
        cmocka_unit_test(a_suggestion_yields_to_a_near_record_where_it_did_not_win),
        cmocka_unit_test(a_gpu_without_records_borrows_from_the_most_similar),
        cmocka_unit_test(a_far_record_of_this_gpu_yields_to_a_near_one_of_a_similar_gpu),
        cmocka_unit_test(times_of_unlike_methods_are_never_compared),
        cmocka_unit_test(a_stale_record_serves_and_says_what_changed),
        cmocka_unit_test(
            a_record_with_unknown_parameters_is_skipped_with_a_reason_and_hides_nothing),
        cmocka_unit_test(only_declared_values_of_every_parameter_make_a_configuration),
        cmocka_unit_test(records_alone_make_a_family_to_choose_for),
        cmocka_unit_test(the_index_finds_what_a_scan_of_all_records_would),
        cmocka_unit_test(records_describe_a_gpu_that_the_library_does_not_know),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_choice_release(choice);
    ks_results_release(results);
    return failed;
}
