/* What the selector makes of each thing that it can know, and the classes of bottlenecks. */
#include "landscape.h"
#include "signals/bottleneck.h"

enum { SEEDS = 12 };

/* By how much the winner is slower than the optimum, on average. */
static double mean_loss(landscape *land, const char *strategy, const ks_selector *selector,
                        int64_t benchmarks)
{
    double sum = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        sum += best_of(TUNE(land, strategy, .selector = selector, .seed = seed,
                            .budget = BUDGET(.benchmarks = benchmarks)));
    return sum / SEEDS / 100 - 1;
}

TEST(with_nothing_to_go_by_it_beats_the_baselines_which_beat_chance)
{
    landscape land;
    open_landscape(&land);
    double chance = mean_loss(&land, "random", NULL, 60);
    static const char *const learners[] = {"genetic", "annealing", "swarm", "local"};
    for (size_t i = 0; i < KSI_COUNT(learners); i++) {
        assert_true(mean_loss(&land, learners[i], NULL, 60) < chance);
        assert_true(mean_loss(&land, "selector", NULL, 25) <
                    mean_loss(&land, learners[i], NULL, 25) / 2);
    }
    ks_collector_release(land.collector);
}

static double misleading_model(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    (void)device;
    return 1e4 / pow(bowl(problem, config), 0.2);
}

TEST(a_model_helps_and_a_wrong_one_is_unlearnt)
{
    landscape land;
    open_landscape(&land);
    land.ops.estimate_us = partial_model;
    ks_selector *blind;
    assert_ok(ks_selector_create(
        &(ks_selector_options){KS_SELECTOR_OPTIONS_INIT, .without_model = true}, &blind));
    assert_true(mean_loss(&land, "selector", NULL, 10) < mean_loss(&land, "selector", blind, 10));

    ks_run *run = TUNE(&land, "selector", 0);
    assert_int_equal(ksi_config_int(&ks_run_trial(run, 1)->config, TILE), 96);
    assert_contains(ks_trial_reason(ks_run_trial(run, 1)), "cost model");
    ks_run_release(run);

    land.ops.estimate_us = misleading_model;
    assert_true(mean_loss(&land, "selector", NULL, 40) < 0.05);
    ks_selector_release(blind);
    ks_collector_release(land.collector);
}

TEST(a_recording_of_another_size_corrects_the_model)
{
    landscape land;
    open_landscape(&land);
    land.problem.size[0] = 1024;
    ks_run_release(TUNE(&land, "exhaustive", .log = "other-size.jsonl"));
    land.problem.size[0] = 1536;

    ks_selector *informed, *forgetful;
    assert_ok(ks_selector_create(NULL, &informed));
    assert_ok(ks_selector_create(
        &(ks_selector_options){KS_SELECTOR_OPTIONS_INIT, .without_prior = true}, &forgetful));
    assert_ok(ks_selector_add_prior(informed, "other-size.jsonl"));
    assert_ok(ks_selector_add_prior(forgetful, "other-size.jsonl"));
    assert_true(mean_loss(&land, "selector", informed, 10) < 0.04);
    assert_true(mean_loss(&land, "selector", forgetful, 10) ==
                mean_loss(&land, "selector", NULL, 10));
    assert_fails(ks_selector_add_prior(informed, "absent.jsonl"), KS_ERROR_NOT_FOUND, "absent");
    ks_selector_release(informed);
    ks_selector_release(forgetful);
    ks_collector_release(land.collector);
}

TEST(stored_leaders_of_nearby_sizes_are_tried_first)
{
    landscape land;
    open_landscape(&land);
    ks_results *results = empty_results();
    land.problem.size[0] = 1500;
    ks_run_release(TUNE(&land, "exhaustive", .results = results));
    land.problem.size[0] = 1536;
    ks_run *run = TUNE(&land, "selector", .results = results, .budget = BUDGET(.benchmarks = 2));
    assert_contains(ks_trial_reason(ks_run_best(run, 0)), "nearby");
    assert_true(best_of(run) == 100);
    ks_results_release(results);
    ks_collector_release(land.collector);
}

TEST(later_problems_learn_from_earlier_ones)
{
    landscape land;
    open_landscape(&land);
    land.ops.estimate_us = partial_model;
    const ks_problem smaller = {&land.family, .size = {384}};
    const ks_problem *problems[] = {&land.problem, &smaller};
    ks_run *run = TUNE(&land, "selector", .problems = problems, .problem_count = 2,
                       .weights = (double[]){100, 1}, .budget = BUDGET(.benchmarks = 44));
    assert_int_equal(ks_run_trial(run, 39)->problem.size[0], 1536);
    assert_true(ks_run_best(run, 1)->time_us < 103);
    ks_run_release(run);
    ks_collector_release(land.collector);
}

TEST(out_of_compiles_it_goes_on_with_the_binaries_that_it_has)
{
    landscape land;
    open_landscape(&land);
    land.ops.estimate_us = partial_model;
    ks_run *run = TUNE(&land, "selector", .budget = BUDGET(.benchmarks = 30, .compiles = 2));
    assert_int_equal(ks_run_get_info(run)->compiles, 2);
    assert_int_equal(ks_run_trial_count(run), 30);
    assert_true(best_of(run) == 100);
    ks_collector_release(land.collector);
}

TEST(names_mean_nothing_to_it)
{
    landscape land;
    open_landscape(&land);
    ks_run *named = TUNE(&land, "selector", 0);
    static const char *const others[] = {"block_size_x", "q", "tile", "MWG"};
    for (size_t i = 0; i < KSI_COUNT(others); i++)
        land.parameters[i].name = others[i];
    land.family.name = "Xgemm";
    assert_true(path_of(TUNE(&land, "selector", 0)) == path_of(named));
    ks_collector_release(land.collector);
}

typedef struct counters {
    double time_us, blocks, tensor, issue, dram, sms, warps, waiting, conflicts, shared;
} counters;

static void assert_classed(counters read, ks_bottleneck expected, const char *evidence)
{
#define ELAPSED ".avg.pct_of_peak_sustained_elapsed"
    const ksi_signal signals[] = {
        {"blocks", read.blocks ? read.blocks : 132},
        {"sm__pipe_tensor_cycles_active" ELAPSED, read.tensor},
        {"smsp__issue_active.avg.pct_of_peak_sustained_active", read.issue},
        {"dram__throughput" ELAPSED, read.dram},
        {"sm__cycles_active" ELAPSED, read.sms ? read.sms : 95},
        {"sm__warps_active.avg.pct_of_peak_sustained_active", read.warps},
        {"smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct", read.waiting},
        {"l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", read.conflicts},
        {"l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", read.shared ? 100 : 0},
        {"l1tex__data_pipe_lsu_wavefronts_mem_shared" ELAPSED, read.shared},
    };
    landscape land;
    open_landscape(&land);
    ks_trial *trial;
    assert_ok(ksi_trial_create(&land.problem, &(ks_config){.family = &land.family}, &trial));
    trial->time_us = read.time_us ? read.time_us : 50;
    assert_ok(ksi_classify(trial, land.collector->device));
    assert_int_equal(trial->bottleneck, KS_BOTTLENECK_UNKNOWN);

    for (size_t i = 0; i < KSI_COUNT(signals); i++)
        assert_ok(ks_trial_set_signal(trial, signals[i].name, signals[i].value));
    assert_ok(ksi_classify(trial, land.collector->device));
    assert_string_equal(ks_bottleneck_name(trial->bottleneck), ks_bottleneck_name(expected));
    assert_contains(ks_trial_evidence(trial), evidence);
    ks_trial_release(trial);
    ks_collector_release(land.collector);
}

TEST(each_class_has_its_threshold_and_evidence)
{
    assert_classed((counters){.tensor = 91, .dram = 75, .warps = 12}, KS_BOTTLENECK_COMPUTE,
                   "tensor cores at 91% of peak (at least 70%)");
    assert_classed((counters){.issue = 55, .warps = 12}, KS_BOTTLENECK_COMPUTE, "issue slots");
    assert_classed((counters){.dram = 85, .blocks = 64}, KS_BOTTLENECK_BANDWIDTH, "DRAM at 85%");
    assert_classed((counters){.dram = 60, .blocks = 64}, KS_BOTTLENECK_IDLE_SMS,
                   "64 blocks for 132");
    assert_classed((counters){.issue = 90, .sms = 40}, KS_BOTTLENECK_IDLE_SMS, "active for 40%");
    assert_classed((counters){.time_us = 2, .blocks = 1}, KS_BOTTLENECK_LAUNCH_OVERHEAD, "2.0 us");
    assert_classed((counters){.dram = 30, .warps = 12}, KS_BOTTLENECK_OCCUPANCY,
                   "12% of warp slots");
    assert_classed((counters){.dram = 30, .warps = 80, .waiting = 60}, KS_BOTTLENECK_LATENCY,
                   "60% of warps waiting");
    assert_classed((counters){.conflicts = 80, .shared = 90}, KS_BOTTLENECK_BANK_CONFLICTS, "80%");
    assert_classed((counters){.conflicts = 80, .shared = 2, .dram = 88}, KS_BOTTLENECK_BANDWIDTH,
                   "DRAM");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_nothing_to_go_by_it_beats_the_baselines_which_beat_chance),
        cmocka_unit_test(a_model_helps_and_a_wrong_one_is_unlearnt),
        cmocka_unit_test(a_recording_of_another_size_corrects_the_model),
        cmocka_unit_test(stored_leaders_of_nearby_sizes_are_tried_first),
        cmocka_unit_test(later_problems_learn_from_earlier_ones),
        cmocka_unit_test(out_of_compiles_it_goes_on_with_the_binaries_that_it_has),
        cmocka_unit_test(names_mean_nothing_to_it),
        cmocka_unit_test(each_class_has_its_threshold_and_evidence),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
