/* The tuning loop: accounting, limits, the race, records, and resuming. */
#include "base/file.h"
#include "landscape.h"

static const char *const searchers[] = {"selector",  "random", "grid",  "exhaustive",
                                        "annealing", "swarm",  "local", "genetic"};

static double wrong_when_deep(const ks_problem *problem, const ks_config *config)
{
    return ksi_config_int(config, DEPTH) % 3 == 0 ? NAN : bowl(problem, config);
}

static double always_wrong(const ks_problem *problem, const ks_config *config)
{
    (void)problem, (void)config;
    return NAN;
}

static double nearly_flat(const ks_problem *problem, const ks_config *config)
{
    (void)problem;
    return config->index[UNROLL] == 2 ? 99.7 : 100;
}

static ks_config stored_choice(const ks_results *results, const landscape *land, bool *stale)
{
    ks_choice *choice;
    assert_ok(ks_results_choose(results, land->collector->device, &land->problem, 0, &choice));
    assert_int_equal(ks_choice_get_info(choice)->origin, KS_ORIGIN_EXACT);
    ks_config config = *ks_choice_get_info(choice)->config;
    *stale = ks_choice_get_info(choice)->stale != NULL;
    ks_choice_release(choice);
    return config;
}

TEST(each_distinct_configuration_costs_one_benchmark)
{
    for (size_t i = 0; i < KSI_COUNT(searchers); i++) {
        landscape land;
        open_landscape(&land);
        land.time_us = wrong_when_deep;
        ks_run *run = TUNE(&land, searchers[i], .budget = BUDGET(.benchmarks = 50));
        const ks_run_info *info = ks_run_get_info(run);
        assert_int_equal(land.benchmarks, 50);
        assert_int_equal(info->benchmarks, 50);
        assert_int_equal(info->stop, KS_STOP_BENCHMARKS);
        assert_string_equal(ks_trial_reason(ks_run_trial(run, 0)), "the default");

        int64_t failures = 0;
        for (size_t j = 0; j < 50; j++) {
            const ks_trial *trial = ks_run_trial(run, j);
            failures += trial->outcome != KS_OUTCOME_OK;
            assert_true(strlen(ks_trial_reason(trial)) > 0);
            assert_false(trial->time_us < ks_run_best(run, 0)->time_us);
            for (size_t k = 0; k < j; k++)
                assert_false(ksi_config_equal(&trial->config, &ks_run_trial(run, k)->config));
        }
        assert_int_equal(info->failures, failures);
        ks_run_release(run);
        ks_collector_release(land.collector);
    }
}

TEST(every_strategy_can_exhaust_a_space)
{
    for (size_t i = 0; i < KSI_COUNT(searchers); i++) {
        landscape land;
        open_landscape(&land);
        land.parameters[TILE].value_count = 2;
        ks_run *run = TUNE(&land, searchers[i], .budget = BUDGET(.benchmarks = 1000));
        assert_int_equal(ks_run_trial_count(run), LANDSCAPE_SIZE / TILES * 2);
        assert_int_equal(ks_run_get_info(run)->stop, KS_STOP_EXHAUSTED);
        ks_run_release(run);
        ks_collector_release(land.collector);
    }
}

TEST(the_smallest_budgets_give_the_best_so_far_or_say_so)
{
    for (size_t i = 0; i < KSI_COUNT(searchers); i++) {
        landscape land;
        open_landscape(&land);
        land.compile_seconds = 600;
        ks_run *run;
        assert_fails(try_tuning(&land, searchers[i],
                                (ks_tune_options){.budget = BUDGET(.seconds = 0.001)}, &run),
                     KS_ERROR_BUDGET, "seconds ran out");
        assert_null(run);

        land.compile_seconds = 0;
        run = TUNE(&land, searchers[i], .budget = BUDGET(.benchmarks = 1));
        assert_int_equal(land.benchmarks + land.raced, 1);
        assert_true(ks_run_best(run, 0)->time_us == ks_run_default(run, 0)->time_us);
        ks_run_release(run);
        ks_collector_release(land.collector);
    }
}

TEST(an_endless_compile_ends_with_the_seconds)
{
    landscape land;
    open_landscape(&land);
    land.compiled[0] = true;
    land.compile_seconds = 600;
    ks_run *run = TUNE(&land, "exhaustive", .budget = BUDGET(.seconds = 0.5));
    assert_int_equal(ks_run_get_info(run)->stop, KS_STOP_SECONDS);
    assert_in_range(ks_run_trial_count(run), 1, LANDSCAPE_SIZE / TILES);
    assert_non_null(ks_run_best(run, 0));
    ks_run_release(run);
    ks_collector_release(land.collector);
}

static uint64_t path_with_cores(const char *strategy, size_t cores, uint64_t seed, int64_t compiles,
                                int *batches)
{
    landscape land;
    open_landscape(&land);
    land.source.batch = cores;
    ks_run *run = TUNE(&land, strategy, .seed = seed,
                       .budget = BUDGET(.benchmarks = 30, .profiles = 3, .compiles = compiles));
    if (compiles) {
        assert_true(ks_run_get_info(run)->compiles <= compiles);
        assert_true(ks_run_trial_count(run) == 30 ||
                    ks_run_get_info(run)->stop == KS_STOP_COMPILES);
    }
    *batches = land.compile_batches;
    uint64_t path = path_of(run);
    ks_collector_release(land.collector);
    return path;
}

TEST(a_seed_fixes_the_search_whatever_the_cores)
{
    int alone, together;
    for (size_t i = 0; i < KSI_COUNT(searchers); i++)
        for (int64_t compiles = 0; compiles <= 4; compiles += 4)
            assert_true(path_with_cores(searchers[i], 1, 5, compiles, &alone) ==
                        path_with_cores(searchers[i], 16, 5, compiles, &together));
    for (size_t i = 0; i < 2; i++) {
        assert_true(path_with_cores(searchers[i], 1, 5, 0, &alone) !=
                    path_with_cores(searchers[i], 16, 6, 0, &together));
        assert_true(2 * together <= alone);
    }
}

static void spill_or_share(ks_trial *trial)
{
    ks_config launch = trial->config;
    launch.index[MODE] = 0;
    trial->launch_hash = ks_config_id(&launch);
    assert_ok(ks_trial_set_signal(trial, "spill_bytes", launch.index[UNROLL] == 3 ? 4096 : 16));
    assert_ok(ks_trial_set_signal(trial, "occupancy", launch.index[DEPTH] == 5 ? 0 : 0.5));
}

TEST(compile_facts_prune_and_equal_launches_are_timed_once)
{
    landscape land;
    open_landscape(&land);
    land.after_compile = spill_or_share;
    ks_run *run = TUNE(&land, "random", .budget = BUDGET(.benchmarks = KS_UNLIMITED));
    assert_int_equal(ks_run_trial_count(run), LANDSCAPE_SIZE);
    assert_int_equal(land.benchmarks, TILES * 5 * 3);
    assert_true(land.gave_up > land.benchmarks / 2);
    for (size_t i = 0; i < LANDSCAPE_SIZE; i++) {
        const ks_trial *trial = ks_run_trial(run, i);
        bool bad = trial->config.index[UNROLL] == 3 || trial->config.index[DEPTH] == 5;
        assert_int_equal(trial->outcome, bad ? KS_OUTCOME_PRUNED : KS_OUTCOME_OK);
    }
    ks_run_release(run);

    land.benchmarks = 0;
    ks_run_release(TUNE(&land, "exhaustive", 0));
    assert_int_equal(land.benchmarks, TILES * 5 * 4);
    ks_collector_release(land.collector);
}

TEST(the_race_decides_and_not_the_sweep)
{
    landscape land;
    open_landscape(&land);
    land.race_luck = 1000;
    ks_run *run = TUNE(&land, "random", 0);
    assert_true(ksi_config_equal(&ks_run_best(run, 0)->config, &ks_run_trial(run, 0)->config));
    assert_in_range(land.raced, 2, 5);
    ks_run_release(run);
    ks_collector_release(land.collector);
}

TEST(tuning_again_never_makes_things_worse)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    assert_true(best_of(TUNE(&land, "exhaustive", .results = results)) == 100);
    for (int64_t budget = 1; budget < 4; budget++)
        assert_true(best_of(TUNE(&land, "random", .results = results,
                                 .budget = BUDGET(.benchmarks = budget))) == 100);
    bool stale;
    ks_config kept = stored_choice(results, &land, &stale);
    assert_true(bowl(&land.problem, &kept) == 100);
    ksi_record_index *records;
    assert_ok(ksi_results_index(results, land.problem.family, NULL, &records));
    assert_int_equal(ksi_index_at(records, 0)->leader_count, KSI_MAX_LEADERS);
    ksi_index_release(records);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

TEST(the_incumbent_is_the_one_in_use_whatever_timed_it)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    const char *usual = land.collector->method.name;
    assert_true(best_of(TUNE(&land, "default", .results = results)) > 100);
    land.collector->method.name = "warm stand-in";
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    land.collector->method.name = usual;
    assert_true(best_of(TUNE(&land, "random", .results = results,
                             .budget = BUDGET(.benchmarks = 2))) == 100);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

TEST(a_record_is_not_replaced_without_its_leader_being_tried)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    const ksi_method usual = land.collector->method;
    land.collector->method.name = "warm stand-in";
    ks_run_release(TUNE(&land, "default", .results = results));
    land.collector->method = usual;
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    ksi_record_index *records;
    assert_ok(ksi_results_index(results, land.problem.family, NULL, &records));
    ksi_record rival = *ksi_index_at(records, 0);
    rival.method.name = "warm stand-in";
    rival.measured_at += 1000 * INT64_C(1000000);
    rival.leaders += 3;
    rival.leader_count = 1;
    assert_ok(ksi_results_add(results, &rival));
    ksi_index_release(records);

    for (int64_t budget = 1; budget <= 2; budget++)
        assert_int_equal(best_of(TUNE(&land, "random", .results = results,
                                      .budget = BUDGET(.benchmarks = budget))) == 100,
                         budget == 2);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

static bool stop_at_the_twentieth(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user, (void)trial;
    return ks_run_trial_count(run) < 20;
}

/* As if the clock had been slow while the stored best was timed. */
static double slow_for_the_best(const ks_problem *problem, const ks_config *config)
{
    return bowl(problem, config) == 100 ? 108 : 101;
}

TEST(a_run_that_is_cancelled_before_its_race_allows_for_drift)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    land.time_us = slow_for_the_best;
    ks_run_release(TUNE(&land, "random", .results = results, .progress = stop_at_the_twentieth));
    bool stale;
    ks_config kept = stored_choice(results, &land, &stale);
    assert_true(bowl(&land.problem, &kept) == 100);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

static double nearly_flat_reversed(const ks_problem *problem, const ks_config *config)
{
    (void)problem;
    return config->index[UNROLL] == 2 ? 100 : 99.7;
}

TEST(near_ties_keep_the_incumbent)
{
    landscape land;
    open_landscape(&land);
    land.time_us = nearly_flat;
    assert_true(best_of(TUNE(&land, "exhaustive", 0)) == 100);

    ks_results *results = empty_results();
    land.time_us = bowl;
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    bool stale;
    ks_config before = stored_choice(results, &land, &stale);
    land.time_us = nearly_flat_reversed;
    assert_true(best_of(TUNE(&land, "exhaustive", .results = results)) == 100);
    ks_config after = stored_choice(results, &land, &stale);
    assert_true(ksi_config_equal(&before, &after));
    ks_results_release(results);
    ks_collector_release(land.collector);
}

TEST(unlike_methods_are_kept_apart)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    ks_run_release(TUNE(&land, "random", .results = results, .log = "methods.jsonl"));
    land.collector->method.name = "warm stand-in";
    ks_run *run = TUNE(&land, "random", .results = results, .log = "methods.jsonl");
    assert_int_equal(ks_run_get_info(run)->resumed, 0);
    ks_run_release(run);

    char *text;
    assert_ok(ks_results_export(
        results, &(ks_export_options){KS_EXPORT_OPTIONS_INIT, .format = KS_FORMAT_JSON}, &text));
    assert_contains(text, "\"stand-in\"");
    assert_contains(text, "\"warm stand-in\"");
    ks_text_release(text);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

TEST(a_refresh_races_only_stale_leaders)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    land.benchmarks = 0;
    ks_run_release(TUNE(&land, "selector", .results = results, .refresh = true));
    assert_int_equal(land.benchmarks, 0);

    ks_results *reopened = empty_results();
    land.collector->source_hash = 7;
    ks_run_release(TUNE(&land, "exhaustive", .results = reopened));
    bool stale;
    stored_choice(reopened, &land, &stale);
    assert_true(stale);

    land.collector->source_hash = land.family.source_hash;
    land.benchmarks = 0;
    assert_true(best_of(TUNE(&land, "selector", .results = reopened, .refresh = true)) == 100);
    assert_int_equal(land.benchmarks, KSI_MAX_LEADERS);
    stored_choice(reopened, &land, &stale);
    assert_false(stale);
    ks_results_release(reopened);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

/* Only the shallowest need none, and those are slow. */
static size_t workspace_for_depth(const ks_device *device, const ks_problem *problem,
                                  const ks_config *config)
{
    (void)device, (void)problem;
    return 1024 * (size_t)config->index[DEPTH];
}

static void default_with_workspace(const ks_device *device, const ks_problem *problem,
                                   ks_config *config)
{
    (void)device, (void)problem;
    config->index[DEPTH] = 3;
}

TEST(the_best_configuration_without_a_workspace_is_stored_too)
{
    const char *const strategies[] = {"selector", "exhaustive"};
    for (size_t i = 0; i < KSI_COUNT(strategies); i++) {
        landscape land;
        open_landscape(&land);
        land.ops.workspace_bytes = workspace_for_depth;
        land.ops.default_config = default_with_workspace;
        land.ops.estimate_us = partial_model;
        ks_results *results = empty_results();
        ks_run *run = TUNE(&land, strategies[i], .results = results);
        assert_true(ks_trial_config(ks_run_best(run, 0))->index[DEPTH] > 0);
        ks_run_release(run);

        bool stale;
        ks_config bare = stored_choice(results, &land, &stale); /* which offers no workspace */
        assert_int_equal(bare.index[DEPTH], 0);
        assert_int_equal(ksi_config_int(&bare, TILE), 96);
        ks_results_release(results);
        ks_collector_release(land.collector);
    }
}

static bool stop_at_seven(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user;
    assert_ptr_equal(trial, ks_run_trial(run, ks_run_trial_count(run) - 1));
    assert_non_null(ks_run_best(run, 0));
    assert_true(fabs(ks_run_get_info(run)->progress * 20 - (double)ks_run_trial_count(run)) < 1e-9);
    return ks_run_trial_count(run) < 7;
}

TEST(a_killed_run_resumes_along_the_same_path)
{
    for (size_t i = 0; i < KSI_COUNT(searchers); i++) {
        landscape land;
        open_landscape(&land);
        const ks_budget *budget = BUDGET(.benchmarks = 20, .profiles = 2);
        uint64_t unbroken = path_of(TUNE(&land, searchers[i], .budget = budget));

        ks_run *run = TUNE(&land, searchers[i], .budget = budget, .log = searchers[i],
                           .progress = stop_at_seven);
        assert_int_equal(ks_run_get_info(run)->stop, KS_STOP_CANCELLED);
        ks_run_release(run);
        char *text;
        size_t size;
        assert_ok(ksi_read_file(searchers[i], &text, &size));
        const char *seventh = text;
        for (int line = 0; line < 7; line++)
            seventh = strstr(seventh + 1, "\"phase\":\"search\"");
        assert_int_equal(truncate(searchers[i], seventh - text), 0);
        free(text);

        for (int resumed = 6; resumed <= 20; resumed += 14) {
            land.benchmarks = 0;
            memset(land.compiled, 0, sizeof land.compiled);
            run = TUNE(&land, searchers[i], .budget = budget, .log = searchers[i]);
            assert_true(ks_run_get_info(run)->compiles > 0);
            assert_int_equal(ks_run_get_info(run)->resumed, resumed);
            assert_int_equal(land.benchmarks, 20 - resumed);
            assert_true(path_of(run) == unbroken);
        }
        ks_collector_release(land.collector);
    }
}

TEST(after_a_value_is_added_only_it_is_measured)
{
    landscape land;
    open_landscape(&land);
    land.parameters[TILE].value_count--;
    ks_run_release(TUNE(&land, "exhaustive", .log = "grown.jsonl"));
    land.parameters[TILE].value_count++;
    land.benchmarks = 0;
    ks_run_release(TUNE(&land, "exhaustive", .log = "grown.jsonl"));
    assert_int_equal(land.benchmarks, LANDSCAPE_SIZE / TILES);

    land.benchmarks = 0;
    land.collector->source_hash++;
    ks_run_release(TUNE(&land, "random", .log = "grown.jsonl"));
    assert_int_equal(land.benchmarks, 40);
    ks_collector_release(land.collector);
}

TEST(tuning_goes_on_without_counters)
{
    landscape land;
    open_landscape(&land);
    land.denies_counters = true;
    ks_run *run = TUNE(&land, "selector", .budget = BUDGET(.benchmarks = 12, .profiles = 4));
    assert_contains(ks_run_get_info(run)->counters_note, "for root");
    assert_int_equal(ks_run_get_info(run)->profiles, 0);
    assert_int_equal(ks_run_trial_count(run), 12);
    ks_run_release(run);
    ks_collector_release(land.collector);
}

TEST(problems_share_a_budget_by_weight_and_take_turns)
{
    landscape land;
    open_landscape(&land);
    const ks_problem small = {&land.family, .size = {256}};
    const ks_problem *problems[] = {&small, &land.problem, &land.problem};
    ks_run *run = TUNE(&land, "random", .problems = problems, .problem_count = 3,
                       .weights = (double[]){1, 4, 5}, .budget = BUDGET(.benchmarks = 40));
    for (size_t i = 0; i < 40; i++)
        assert_int_equal(ks_run_trial(run, i)->problem.size[0], i < 30 ? 1536 : 256);
    assert_ptr_equal(ks_run_best(run, 1), ks_run_best(run, 2));
    ks_run_release(run);

    run = TUNE(&land, "random", .problems = problems, .problem_count = 2,
               .weights = (double[]){1, 4}, .budget = BUDGET(.benchmarks = 1));
    assert_null(ks_run_best(run, 0));
    assert_non_null(ks_run_best(run, 1));
    ks_run_release(run);
    ks_collector_release(land.collector);
}

TEST(asking_and_telling_takes_the_same_path)
{
    landscape land;
    open_landscape(&land);
    uint64_t measured = path_of(TUNE(&land, "selector", .seed = 3));
    land.benchmarks = land.raced = 0;

    ks_run *run;
    const ks_problem *problem = &land.problem;
    const ks_config *config, *again;
    assert_ok(ks_run_begin(land.collector,
                           &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem,
                                              .problem_count = 1, .seed = 3},
                           &run));
    assert_fails(ks_run_tell(run, KS_OUTCOME_OK, 1), KS_ERROR_ARGUMENT, "must answer");
    for (;;) {
        assert_ok(ks_run_ask(run, &problem, &config));
        if (!config)
            break;
        assert_ok(ks_run_ask(run, NULL, &again));
        assert_ptr_equal(again, config);
        assert_ok(ks_run_tell(run, KS_OUTCOME_OK, bowl(problem, config)));
    }
    assert_ok(ks_run_finish(run));
    assert_fails(ks_run_ask(run, NULL, &config), KS_ERROR_ARGUMENT, "finish");
    assert_int_equal(land.benchmarks + land.raced, 0);
    assert_true(path_of(run) == measured);
    ks_collector_release(land.collector);
}

static ks_status add_margin(void *user, ks_trial *trial)
{
    (void)user;
    return ks_trial_set_signal(trial, "margin", ks_trial_time_us(trial) - 400);
}

TEST(any_signal_of_any_sign_can_be_the_objective)
{
    landscape land;
    open_landscape(&land);
    land.collector->method.objective = "margin";
    ks_run *run;
    assert_fails(try_tuning(&land, "random", (ks_tune_options){0}, &run), KS_ERROR_ARGUMENT,
                 "nothing gives the objective \"margin\"");

    assert_ok(ks_collector_observe(land.collector,
                                   &(ks_observer){KS_OBSERVER_INIT, .after = add_margin}));
    assert_true(best_of(TUNE(&land, "selector", 0)) < 130);
    land.collector->method.maximize = true;
    assert_true(best_of(TUNE(&land, "selector", 0)) > 2000);
    ks_collector_release(land.collector);
}

TEST(bad_input_is_refused_with_its_cause)
{
    landscape land;
    open_landscape(&land);
    ks_run *run;
    ks_baseline *baseline;
    const ks_problem *problem = &land.problem, *missing = NULL;
#define REFUSED(status, cause, ...)                                                                \
    assert_fails(try_tuning(&land, "random", (ks_tune_options){__VA_ARGS__}, &run), status, cause)
    REFUSED(KS_ERROR_ARGUMENT, "-2 benchmarks", .budget = BUDGET(.benchmarks = -2));
    REFUSED(KS_ERROR_ARGUMENT, "seconds", .budget = BUDGET(.seconds = NAN));
    REFUSED(KS_ERROR_ARGUMENT, "family", .problems = &missing, .problem_count = 1);
    REFUSED(KS_ERROR_ARGUMENT, "weight", .problems = &problem, .problem_count = 1,
            .weights = (double[]){-1});
    REFUSED(KS_ERROR_ARGUMENT, "needs results", .refresh = true);
    REFUSED(KS_ERROR_IO, "no/such", .log = "no/such/log");
    write_file("notes.txt", "{precious");
    REFUSED(KS_ERROR_FORMAT, "not a trial log", .log = "notes.txt");
    land.time_us = always_wrong;
    REFUSED(KS_ERROR_BUDGET, "element 7 is off", 0);
    REFUSED(KS_ERROR_NOT_FOUND, "none of the 864", .budget = BUDGET(.benchmarks = KS_UNLIMITED));
    assert_fails(ks_baseline_create("best", &baseline), KS_ERROR_NOT_FOUND, "annealing");
    assert_fails(ks_tune(land.collector, NULL, &run), KS_ERROR_ARGUMENT, "no problems");

    assert_ok(ks_run_begin(land.collector,
                           &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem,
                                              .problem_count = 1, .log = "busy.jsonl"},
                           &run));
    ks_run *writer = run;
    REFUSED(KS_ERROR_IO, "another run", .log = "busy.jsonl");
    ks_run_release(writer);
    ks_collector_release(land.collector);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_distinct_configuration_costs_one_benchmark),
        cmocka_unit_test(every_strategy_can_exhaust_a_space),
        cmocka_unit_test(the_smallest_budgets_give_the_best_so_far_or_say_so),
        cmocka_unit_test(an_endless_compile_ends_with_the_seconds),
        cmocka_unit_test(a_seed_fixes_the_search_whatever_the_cores),
        cmocka_unit_test(compile_facts_prune_and_equal_launches_are_timed_once),
        cmocka_unit_test(the_race_decides_and_not_the_sweep),
        cmocka_unit_test(tuning_again_never_makes_things_worse),
        cmocka_unit_test(the_incumbent_is_the_one_in_use_whatever_timed_it),
        cmocka_unit_test(a_record_is_not_replaced_without_its_leader_being_tried),
        cmocka_unit_test(a_run_that_is_cancelled_before_its_race_allows_for_drift),
        cmocka_unit_test(near_ties_keep_the_incumbent),
        cmocka_unit_test(unlike_methods_are_kept_apart),
        cmocka_unit_test(a_refresh_races_only_stale_leaders),
        cmocka_unit_test(the_best_configuration_without_a_workspace_is_stored_too),
        cmocka_unit_test(a_killed_run_resumes_along_the_same_path),
        cmocka_unit_test(after_a_value_is_added_only_it_is_measured),
        cmocka_unit_test(tuning_goes_on_without_counters),
        cmocka_unit_test(problems_share_a_budget_by_weight_and_take_turns),
        cmocka_unit_test(asking_and_telling_takes_the_same_path),
        cmocka_unit_test(any_signal_of_any_sign_can_be_the_objective),
        cmocka_unit_test(bad_input_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
