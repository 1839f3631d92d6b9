/* How the selector uses geometry, compile facts and counters, and the advice that a run gives. */
#include "landscape.h"
#include "search/handicaps.h"
#include "search/regression.h"

enum { SEEDS = 12 };

static ks_selector *selector_without(uint64_t signals)
{
    ks_selector *selector;
    assert_ok(ks_selector_create(
        &(ks_selector_options){KS_SELECTOR_OPTIONS_INIT, .without_signals = signals}, &selector));
    return selector;
}

TEST(a_flag_that_names_no_signal_is_refused)
{
    ks_selector *selector;
    assert_fails(
        ks_selector_create(&(ks_selector_options){KS_SELECTOR_OPTIONS_INIT, .without_signals = 8},
                           &selector),
        KS_ERROR_ARGUMENT, "without_signals");
}

TEST(each_flaw_of_a_launch_is_a_handicap)
{
    const ks_device_info gpu = {.sm_count = 100, .threads_per_sm = 2048};
    assert_true(ksi_geometry_handicap(&gpu, (ksi_launch_size){256, 8000}) == 0);
    const ksi_launch_size flawed[] = {
        {200, 8000}, {32, 80000}, {1024, 2000}, {256, 200}, {512, 401}};
    for (size_t i = 0; i < KSI_COUNT(flawed); i++)
        assert_true(ksi_geometry_handicap(&gpu, flawed[i]) > 0.05);

    const ks_device_info unknown = {0};
    assert_true(ksi_geometry_handicap(&unknown, (ksi_launch_size){256, 3}) == 0);
}

TEST(occupancy_follows_from_registers_where_it_was_not_recorded)
{
    const ks_device_info gpu = {.threads_per_sm = 2048, .shared_bytes_per_sm = 100000};
    landscape land;
    open_landscape(&land);
    ks_trial *trial;
    assert_ok(ksi_trial_create(&land.problem, &(ks_config){.family = &land.family}, &trial));
    assert_true(ksi_binary_handicap(&gpu, trial) == 0);
    assert_ok(ks_trial_set_signal(trial, "threads", 256));
    assert_ok(ks_trial_set_signal(trial, "registers", 125));
    double derived = ksi_binary_handicap(&gpu, trial);
    assert_ok(ks_trial_set_signal(trial, "occupancy", 0.25));
    assert_true(derived > 0 && ksi_binary_handicap(&gpu, trial) == derived);
    ks_trial_release(trial);
    ks_collector_release(land.collector);
}

/* Tiles of 64 and more cannot be compiled. */
static void fail_large_tiles(ks_trial *trial)
{
    assert_ok(ks_trial_set_signal(trial, "registers", 32));
    if (ksi_config_int(&trial->config, TILE) >= 64)
        assert_ok(ksi_trial_fail(trial, KS_OUTCOME_COMPILE_FAILED, "too much shared memory"));
}

static int64_t count_failures(const ks_selector *selector, int64_t compiles)
{
    int64_t failures = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        landscape land;
        open_landscape(&land);
        land.after_compile = fail_large_tiles;
        ks_run *run = TUNE(&land, "selector", .selector = selector, .seed = seed,
                           .budget = BUDGET(.benchmarks = 20, .compiles = compiles));
        assert_int_equal(ks_run_trial_count(run), 20);
        for (size_t i = 3; i < 20; i++) /* the default and the starts are tried in any case */
            failures += ks_run_trial(run, i)->outcome != KS_OUTCOME_OK;
        ks_run_release(run);
        ks_collector_release(land.collector);
    }
    return failures;
}

TEST(a_bad_binary_costs_no_benchmark_unless_compiles_are_limited)
{
    ks_selector *blind = selector_without(KS_SIGNALS_COMPILE_FACTS);
    assert_true(2 * count_failures(NULL, 0) < count_failures(blind, 0));
    assert_int_equal(count_failures(NULL, TILES), count_failures(blind, TILES));
    ks_selector_release(blind);
}

static void spill_always(ks_trial *trial)
{
    assert_ok(ks_trial_set_signal(trial, "registers", 255));
    assert_ok(ks_trial_set_signal(trial, "spill_bytes", 200));
}

TEST(a_handicap_that_all_share_sets_none_aside)
{
    landscape land;
    open_landscape(&land);
    land.after_compile = spill_always;
    ks_run *run = TUNE(&land, "selector", 0);
    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        assert_null(strstr(ks_trial_reason(ks_run_trial(run, i)), "set aside"));
    ks_run_release(run);
    ks_collector_release(land.collector);
}

static void spill_when_deep(ks_trial *trial)
{
    assert_ok(ks_trial_set_signal(trial, "registers", 32));
    assert_ok(ks_trial_set_signal(trial, "spill_bytes", 64 * (trial->config.index[DEPTH] > 2)));
}

static bool stop_at_nine(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user, (void)trial;
    return ks_run_trial_count(run) < 9;
}

TEST(setting_aside_depends_neither_on_the_cores_nor_on_an_interruption)
{
    landscape land;
    open_landscape(&land);
    land.after_compile = spill_when_deep;
    const ks_budget *budget = BUDGET(.benchmarks = 24, .profiles = 24);
    ks_run *run = TUNE(&land, "selector", .budget = budget);
    size_t after_setting_aside = 0;
    for (size_t i = 0; i < 9; i++)
        after_setting_aside += strstr(ks_trial_reason(ks_run_trial(run, i)), "set aside") != NULL;
    assert_true(after_setting_aside > 0);
    uint64_t path = path_of(run);

    land.source.batch = 16;
    memset(land.compiled, 0, sizeof land.compiled);
    assert_true(path_of(TUNE(&land, "selector", .budget = budget)) == path);

    ks_run_release(
        TUNE(&land, "selector", .budget = budget, .log = "aside.jsonl", .progress = stop_at_nine));
    run = TUNE(&land, "selector", .budget = budget, .log = "aside.jsonl");
    assert_int_equal(ks_run_get_info(run)->resumed, 9);
    assert_true(path_of(run) == path);
    ks_collector_release(land.collector);
}

static bool stop_at_twenty(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user, (void)trial;
    return ks_run_trial_count(run) < 20;
}

static int cycles_within(double seconds, const ks_selector *selector, bool has_model)
{
    landscape land;
    open_landscape(&land);
    land.ops.estimate_us = has_model ? partial_model : NULL;
    ks_run *run = TUNE(&land, "selector", .selector = selector,
                       .budget = BUDGET(.seconds = seconds), .progress = stop_at_twenty);
    assert_int_equal(ks_run_get_info(run)->profiles, land.profiled);
    ks_run_release(run);
    ks_collector_release(land.collector);
    return land.profile_cycles;
}

TEST(with_only_seconds_limited_it_profiles_where_that_pays)
{
    ks_selector *blind = selector_without(KS_SIGNALS_COUNTERS);
    assert_int_equal(cycles_within(600, NULL, false), 4);
    assert_int_equal(cycles_within(15, NULL, false), 0);
    assert_int_equal(cycles_within(600, NULL, true), 0);
    assert_int_equal(cycles_within(600, blind, false), 0);
    ks_selector_release(blind);
}

TEST(scarce_profiles_are_all_spent_and_one_goes_to_the_winner)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        landscape land;
        open_landscape(&land);
        ks_run *run = TUNE(&land, "selector", .seed = seed,
                           .budget = BUDGET(.benchmarks = 30, .profiles = 4));
        assert_int_equal(land.profiled, 4);
        assert_int_equal(ks_trial_bottleneck(ks_run_best(run, 0)), KS_BOTTLENECK_BANDWIDTH);
        ks_run_release(run);
        ks_collector_release(land.collector);
    }
}

/* DRAM's time halves with each doubling of unroll, and is a fifth less with the mode "columns". */
static double dram_bound(const ks_problem *problem, const ks_config *config)
{
    (void)problem;
    return 800.0 / ksi_config_int(config, UNROLL) * (config->index[MODE] == 1 ? 0.8 : 1);
}

static void assert_advice(landscape *land, const char *strategy, int64_t profiles, const char *part)
{
    ks_run *run = TUNE(land, strategy, .budget = BUDGET(.benchmarks = 60, .profiles = profiles));
    assert_contains(ks_trial_advice(ks_run_best(run, 0)), part);
    size_t advised = 0;
    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        advised += *ks_trial_advice(ks_run_trial(run, i)) != '\0';
    assert_int_equal(advised, 1);
    ks_run_release(run);
}

static void keep_dram_half_idle(ks_trial *trial)
{
    assert_ok(ks_trial_set_signal(trial, "dram__throughput.avg.pct_of_peak_sustained_elapsed",
                                  100 * 30 / trial->time_us));
    assert_ok(ks_trial_set_signal(trial, "smsp__issue_active.avg.pct_of_peak_sustained_active", 1));
    assert_ok(ks_trial_set_signal(trial, "sm__warps_active.avg.pct_of_peak_sustained_active", 90));
}

TEST(advice_names_what_moved_the_bottleneck_and_nothing_else)
{
    landscape land;
    open_landscape(&land);
    land.time_us = dram_bound;
    assert_advice(&land, "random", 60,
                  "over 60 profiles, the busy time of DRAM fell by 50% with each doubling of "
                  "unroll, and was 20% lower with mode=columns");
    assert_advice(&land, "random", 2, "the busy time of DRAM was within 1% of this in all 2");
    assert_advice(&land, "random", 1, "the family suggests raising depth");

    land.time_us = bowl;
    ks_run *run = TUNE(&land, "exhaustive", .budget = BUDGET(.benchmarks = 2, .profiles = 2));
    assert_string_equal(ks_trial_advice(ks_run_best(run, 0)),
                        "the busy time of DRAM is 17% lower than with mode=rows");
    ks_run_release(run);

    land.time_us = dram_bound;
    land.after_profile = keep_dram_half_idle;
    assert_advice(&land, "random", 60, "the time that no unit accounts for fell by");
    ks_collector_release(land.collector);
}

TEST(a_regression_finds_a_slope_in_noise_and_seldom_one_that_is_not_there)
{
    enum { TERMS = 5, FITS = 200 };
    uint64_t random = 1;
    int invented = 0;
    for (int fit = 0; fit < FITS; fit++) {
        ksi_regression regression = {.term_count = TERMS};
        for (int i = 0; i < 30; i++) {
            double values[TERMS + 1];
            for (size_t term = 0; term <= TERMS; term++)
                values[term] = ksi_random_real(&random);
            values[TERMS - 1] = 7; /* never varies */
            values[TERMS] = 0.2 * values[TERMS] - 3 * values[1];
            ksi_regression_observe(&regression, values);
        }
        double slopes[TERMS];
        ksi_regression_solve(&regression, slopes);
        assert_true(fabs(slopes[1] + 3) < 0.2 && slopes[TERMS - 1] == 0);
        invented += (slopes[0] != 0) + (slopes[2] != 0) + (slopes[3] != 0);
    }
    assert_true(invented < 3 * FITS / 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flag_that_names_no_signal_is_refused),
        cmocka_unit_test(each_flaw_of_a_launch_is_a_handicap),
        cmocka_unit_test(occupancy_follows_from_registers_where_it_was_not_recorded),
        cmocka_unit_test(a_bad_binary_costs_no_benchmark_unless_compiles_are_limited),
        cmocka_unit_test(a_handicap_that_all_share_sets_none_aside),
        cmocka_unit_test(setting_aside_depends_neither_on_the_cores_nor_on_an_interruption),
        cmocka_unit_test(with_only_seconds_limited_it_profiles_where_that_pays),
        cmocka_unit_test(scarce_profiles_are_all_spent_and_one_goes_to_the_winner),
        cmocka_unit_test(advice_names_what_moved_the_bottleneck_and_nothing_else),
        cmocka_unit_test(a_regression_finds_a_slope_in_noise_and_seldom_one_that_is_not_there),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
