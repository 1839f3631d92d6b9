/* What an inference server goes through. Built twice: for the stand-in driver, and for a GPU. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host.h"
#include "model/config.h"
#include "model/space.h"
#include "scratch.h"

enum { FEW_KERNELS = 8 };

static ks_results *results;
static ks_context *context;

static int begin_story(void **state)
{
    results = open_results("results.json");
    (void)state;
    return 0;
}

static int end_story(void **state)
{
    ksi_cu.StreamSynchronize(stream);
    ks_context_release(context);
    ks_results_release(results);
    context = NULL;
    unlink("results.json");
    (void)state;
    return 0;
}

static void reopen(ks_miss miss, const char *cache_dir)
{
    assert_cu(StreamSynchronize, stream);
    ks_context_release(context);
    context = NULL;
    context = open_context(results, miss, cache_dir);
}

static void run_product(ks_gemm_args args)
{
    assert_ok(ks_gemm(context, &args, stream));
    assert_right_product(&args);
}

static void run_norm(ks_layernorm_args args)
{
    assert_ok(ks_layernorm(context, &args, stream));
    assert_right_norm(&args);
}

static void store_default(ks_problem problem)
{
    ks_config config = default_config(&problem);
    add_record(results, &problem, &config);
}

static void store_rival(ks_problem problem)
{
    ks_config config = rival_config(&problem);
    add_record(results, &problem, &config);
}

static void prepare_rows(ks_problem problem, int64_t last)
{
    const ks_prepare_options range = {KS_PREPARE_OPTIONS_INIT, .first = 1, .last = last,
                                      .size = problem.family->sizes[0].name};
    assert_ok(ks_context_prepare(context, &problem, &range));
}

/* Stores a winner that is illegal for `other`, if the space has one. */
static void store_specialist(ks_problem problem, ks_problem other)
{
    ks_space *space;
    assert_ok(ks_space_create(test_gpu, &problem, &space));
    ks_config config = rival_config(&problem);
    for (size_t i = 0; i < space->count && !ksi_config_why_illegal(test_gpu, &other, &config); i++)
        config = ksi_space_at(space, i);
    add_record(results, &problem, &config);
    ks_space_release(space);
}

TEST(every_size_between_and_beside_the_records_gets_a_legal_kernel)
{
    store_default(product_problem(product(16, 256, 512)));
    store_specialist(product_problem(product(32, 256, 512)), product_problem(product(1, 256, 512)));
    reopen(KS_MISS_COMPILE, NULL);
    for (int64_t m = 1; m <= 33; m++) {
        ks_problem problem = product_problem(product(m, 256, 512));
        ks_plan *plan;
        assert_ok(ks_plan_create(context, &problem, NULL, &plan));
        const ks_choice_info *choice = ks_plan_get_choice(plan);
        assert_int_equal(choice->origin == KS_ORIGIN_EXACT, m == 16 || m == 32);
        assert_ok(ks_config_check(choice->config, test_gpu, &problem));
        ks_plan_release(plan);
        run_product(product(m, 256, 512));
    }
    assert_in_range(stats_of(context).kernels_loaded, 1, FEW_KERNELS);
    assert_int_equal(stats_of(context).inexact_problems, 31);
}

TEST(an_odd_width_or_pointer_never_gets_the_aligned_kernel)
{
    store_default(norm_problem(norm(64, 128)));
    reopen(KS_MISS_FAIL, NULL);
    prepare_rows(norm_problem(norm(64, 128)), 64);
    ks_layernorm_args narrow = norm(64, 126), shifted = norm(64, 128);
    shifted.x = (const uint16_t *)shifted.x + 1;
    assert_fails(ks_layernorm(context, &narrow, stream), KS_ERROR_NOT_READY, "cols=126");
    assert_fails(ks_layernorm(context, &shifted, stream), KS_ERROR_NOT_READY, "prepare");

    reopen(KS_MISS_COMPILE, NULL);
    run_norm(norm(64, 128));
    run_norm(narrow);
    run_norm(shifted);
}

TEST(a_caller_may_offer_workspace_now_and_then)
{
    ks_gemm_args unaligned = product(64, 128, 128);
    unaligned.a = (const uint16_t *)unaligned.a + 1;
    store_default(product_problem(product(64, 128, 128)));
    store_default(product_problem(unaligned)); /* which copies A into the workspace */
    reopen(KS_MISS_COMPILE, NULL);
    size_t bytes;
    ks_gemm_args bare = product(64, 128, 128);
    assert_ok(ks_gemm_workspace(context, &bare, &bytes));
    assert_int_equal(bytes, 0);

    bare = unaligned;
    ks_gemm_args equipped = bare;
    assert_ok(ks_gemm_workspace(context, &bare, &equipped.workspace_bytes));
    assert_true(equipped.workspace_bytes > 0);
    assert_int_equal(stats_of(context).kernels_loaded, 0);
    equipped.workspace = workspace();
    ks_gemm_args short_of_it = equipped;
    short_of_it.workspace_bytes--;
    for (int turn = 0; turn < 2; turn++) {
        run_product(equipped);
        run_product(bare);
        run_product(short_of_it);
    }
    assert_int_equal(stats_of(context).kernels_loaded, 2);
}

/* The records pull each batch toward another kernel, as tuning would. */
TEST(with_batch_invariance_a_row_has_the_same_bits_in_any_batch)
{
    enum { WIDTH = 1024 };
    const int64_t batches[] = {1, 8, 4096};
    store_specialist(product_problem(product(1, WIDTH, WIDTH)),
                     product_problem(product(4096, WIDTH, WIDTH)));
    store_rival(product_problem(product(8, WIDTH, WIDTH)));
    store_default(product_problem(product(4096, WIDTH, WIDTH)));
    store_rival(norm_problem(norm(1, WIDTH)));
    store_default(norm_problem(norm(4096, WIDTH)));

    for (int with_records = 1; with_records >= 0; with_records--) {
        reopen(KS_MISS_COMPILE, NULL);
        uint16_t rows[KSI_COUNT(batches)][2][WIDTH];
        for (size_t i = 0; i < KSI_COUNT(batches); i++) {
            ks_gemm_args linear = product(batches[i], WIDTH, WIDTH);
            ks_layernorm_args normal = norm(batches[i], WIDTH);
            linear.batch_invariant = normal.batch_invariant = true;
            assert_ok(ks_gemm(context, &linear, stream));
            download(rows[i][0], linear.d, sizeof rows[i][0]);
            assert_ok(ks_layernorm(context, &normal, stream));
            download(rows[i][1], normal.y, sizeof rows[i][1]);
            if (kernels_run)
                assert_memory_equal(rows[i], rows[0], sizeof rows[0]);
        }
        ks_results_release(results);
        results = open_results(NULL);
    }
}

TEST(a_prepared_range_is_captured_and_replayed_with_nothing_more_loaded)
{
    store_default(product_problem(product(1, 256, 512)));
    store_rival(product_problem(product(256, 256, 512)));
    reopen(KS_MISS_FAIL, NULL);
    prepare_rows(product_problem(product(1, 256, 512)), 256);
    int64_t loaded = stats_of(context).kernels_loaded;
    assert_in_range(loaded, 1, 2 * FEW_KERNELS);
    for (int64_t m = 1; m <= 256; m += 51) {
        ks_gemm_args args = product(m, 256, 512);
        begin_capture();
        assert_ok(ks_gemm(context, &args, stream));
        CUgraphExec graph = end_capture();
        assert_cu(GraphLaunch, graph, stream);
        assert_right_product(&args);
        assert_cu(GraphExecDestroy, graph);
    }
    assert_int_equal(stats_of(context).kernels_loaded, loaded);
}

TEST(a_capture_survives_a_new_size_whatever_a_miss_does)
{
    const ks_layernorm_args args = norm(24, 512);
    for (ks_miss miss = KS_MISS_COMPILE; miss <= KS_MISS_FAIL; miss++) {
        reopen(miss, NULL);
        begin_capture();
        ks_status status = ks_layernorm(context, &args, stream);
        assert_ok(ks_context_wait(context)); /* another thread loads while this one captures */
        CUgraphExec graph = end_capture();
        if (miss != KS_MISS_BACKGROUND || status != KS_ERROR_NOT_READY)
            assert_int_equal(status, miss == KS_MISS_FAIL ? KS_ERROR_NOT_READY : KS_OK);
        assert_cu(GraphLaunch, graph, stream);
        if (status == KS_OK)
            assert_right_norm(&args);
        assert_cu(GraphExecDestroy, graph);
    }
}

/* Captures a launch, and says whether it overlaps the node before it. */
static bool overlaps_when_captured(const ks_plan *plan, const ks_layernorm_args *args)
{
    CUstreamCaptureStatus status;
    const CUgraphNode *ends;
    const CUgraphEdgeData *edges;
    CUgraphNode from;
    CUgraphEdgeData edge = {0};
    size_t count;
    assert_ok(ks_plan_layernorm(plan, args, stream));
    assert_cu(StreamGetCaptureInfo, stream, &status, NULL, NULL, &ends, &edges, &count);
    assert_cu(GraphNodeGetDependencies, ends[0], &from, &edge, &count);
    return edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
}

/* Only this thread's kernels are known as ours, so another's stand for another library's. */
static ks_status launch_on_first_lane(void *plan, int lane)
{
    const ks_layernorm_args args = norm(24, 512);
    return lane == 0 ? ks_plan_layernorm(plan, &args, stream) : KS_OK;
}

TEST(a_captured_launch_overlaps_only_a_kernel_that_overlaps)
{
    const ks_layernorm_args args = norm(24, 512);
    const ks_problem problem = norm_problem(args);
    ks_config config = default_config(&problem);
    const ks_plan_options options = {sizeof options, .config = &config};
    ks_plan *overlapping, *plain;
    reopen(KS_MISS_COMPILE, NULL);
    assert_ok(ks_plan_create(context, &problem, &options, &overlapping));
    const ks_config base = config;
    assert_ok(ksi_config_parse(layernorm, "overlap=false,prefetch_mib=0", &base, &config));
    assert_ok(ks_plan_create(context, &problem, &options, &plain));

    begin_capture();
    assert_false(overlaps_when_captured(overlapping, &args));
    assert_true(overlaps_when_captured(overlapping, &args));
    assert_false(overlaps_when_captured(plain, &args));
    assert_false(overlaps_when_captured(overlapping, &args));
    on_every_lane(launch_on_first_lane, overlapping); /* which takes ours for a plain kernel */
    assert_false(overlaps_when_captured(overlapping, &args));
    assert_true(overlaps_when_captured(overlapping, &args));
    on_every_lane(launch_on_first_lane, overlapping);
    assert_true(overlaps_when_captured(overlapping, &args));
    CUgraphExec graph = end_capture();

    assert_cu(GraphLaunch, graph, stream);
    assert_right_norm(&args);
    assert_cu(GraphExecDestroy, graph);
    ks_plan_release(plain);
    ks_plan_release(overlapping);
}

static ks_status normalize_on_lane(void *rows, int lane)
{
    ks_layernorm_args args = norm(*(int64_t *)rows, 512);
    args.y = lane_output(lane);
    return ks_layernorm(context, &args, stream);
}

static void normalize_on_every_lane(int64_t rows)
{
    on_every_lane(normalize_on_lane, &rows);
    for (int lane = 0; lane < LANES; lane++) {
        ks_layernorm_args args = norm(rows, 512);
        args.y = lane_output(lane);
        assert_right_norm(&args);
    }
}

TEST(sixteen_threads_on_a_cold_kernel_compile_it_once)
{
    reopen(KS_MISS_COMPILE, "");
    normalize_on_every_lane(24);
    assert_int_equal(stats_of(context).compiles, 1);
    assert_int_equal(stats_of(context).kernels_loaded, 1);
}

TEST(a_size_that_cannot_wait_runs_a_loaded_kernel_until_its_own_is_ready)
{
    store_default(norm_problem(norm(8, 512)));
    store_rival(norm_problem(norm(200, 512)));
    reopen(KS_MISS_BACKGROUND, "");
    prepare_rows(norm_problem(norm(8, 512)), 8);
    int64_t loaded = stats_of(context).kernels_loaded;

    normalize_on_every_lane(200);
    int64_t substitutes = stats_of(context).substitute_launches;
    assert_in_range(substitutes, 1, LANES);
    assert_ok(ks_context_wait(context));
    assert_int_equal(stats_of(context).kernels_loaded, loaded + 1);
    normalize_on_every_lane(200);
    assert_int_equal(stats_of(context).substitute_launches, substitutes);
}

TEST(a_context_may_end_while_it_compiles_in_the_background)
{
    reopen(KS_MISS_BACKGROUND, "");
    ks_layernorm_args args = norm(8, 640);
    assert_fails(ks_layernorm(context, &args, stream), KS_ERROR_NOT_READY, "being compiled");
    reopen(KS_MISS_COMPILE, "");
    run_norm(args);
}

static void assert_misses(const ks_family *family, const char *first, double weight, size_t count)
{
    char *csv, *text;
    ks_workload *workload;
    assert_ok(ks_context_export_misses(context, family, &csv));
    write_file("misses.csv", csv);
    assert_ok(ks_workload_load(family, "misses.csv", &workload));
    assert_int_equal(ks_workload_count(workload), count);
    if (count > 0) {
        assert_ok(ks_problem_text(ks_workload_problems(workload)[0], &text));
        assert_string_equal(text, first);
        assert_true(ks_workload_weights(workload)[0] == weight);
        ks_text_release(text);
    }
    ks_workload_release(workload);
    ks_text_release(csv);
}

TEST(missed_sizes_are_tuned_elsewhere_and_reloaded_under_live_plans_and_graphs)
{
    const ks_layernorm_args args = norm(200, 512);
    const ks_problem problem = norm_problem(args);
    store_default(norm_problem(norm(8, 512)));
    assert_ok(ks_results_save(results));
    reopen(KS_MISS_FAIL, NULL);
    prepare_rows(problem, 200);
    run_norm(norm(8, 512));
    run_norm(norm(9, 512));
    normalize_on_every_lane(200);
    assert_misses(layernorm, "rows=200,cols=512,dtype=bf16,affine=none", LANES, 2);
    assert_misses(gemm, NULL, 0, 0);

    ks_plan *old, *new;
    assert_ok(ks_plan_create(context, &problem, NULL, &old));
    begin_capture();
    assert_ok(ks_layernorm(context, &args, stream));
    CUgraphExec graph = end_capture();

    ks_results *overnight = open_results("results.json");
    ks_config winner = rival_config(&problem);
    add_record(overnight, &problem, &winner);
    assert_ok(ks_results_save(overnight));
    ks_results_release(overnight);
    int64_t loaded = stats_of(context).kernels_loaded;
    assert_ok(ks_context_reload(context));
    assert_int_equal(stats_of(context).kernels_loaded, loaded + 1);
    run_norm(args); /* still prepared, though its kernel is another */
    assert_misses(layernorm, "rows=9,cols=512,dtype=bf16,affine=none", 1, 1);

    assert_ok(ks_plan_create(context, &problem, NULL, &new));
    assert_true(ksi_config_equal(ks_plan_get_choice(new)->config, &winner));
    assert_string_equal(ks_plan_get_choice(new)->record_source, "results.json");
    assert_false(ksi_config_equal(ks_plan_get_choice(old)->config, &winner));
    assert_cu(GraphLaunch, graph, stream);
    assert_right_norm(&args);
    assert_cu(GraphExecDestroy, graph);

    ks_context_release(context); /* the plans keep it */
    context = NULL;
    assert_ok(ks_plan_layernorm(old, &args, stream));
    assert_right_norm(&args);
    ks_plan_release(old);
    ks_plan_release(new);
}

TEST(a_miss_may_tune_and_save)
{
    reopen(KS_MISS_TUNE, NULL);
    normalize_on_every_lane(40);
    ks_results *saved = open_results("results.json");
    ks_problem problem = norm_problem(norm(40, 512));
    ks_choice *choice;
    assert_ok(ks_results_choose(saved, test_gpu, &problem, 0, &choice));
    assert_int_equal(ks_choice_get_info(choice)->origin, KS_ORIGIN_EXACT);
    assert_null(ks_choice_get_info(choice)->stale);
    ks_choice_release(choice);
    ks_results_release(saved);
}

TEST(the_same_calls_in_every_step_stay_right)
{
    ks_gemm_args plain = product(16, 256, 512), elsewhere = plain, realigned = plain;
    elsewhere.d = lane_output(1);
    realigned.a = (const uint16_t *)realigned.a + 1;
    realigned.workspace = workspace();
    realigned.workspace_bytes = MOST_ELEMENTS * sizeof(uint16_t);
    reopen(KS_MISS_COMPILE, NULL);
    for (int step = 0; step < 4; step++) {
        run_product(plain);
        run_product(elsewhere);
        run_product(realigned);
        run_norm(norm(16, 512));
    }

    begin_capture();
    assert_ok(ks_gemm(context, &plain, stream));
    CUgraphExec graph = end_capture();
    assert_cu(GraphLaunch, graph, stream);
    assert_right_product(&plain);
    assert_cu(GraphExecDestroy, graph);
}

TEST(later_launches_use_what_the_context_tuned)
{
    reopen(KS_MISS_FAIL, NULL);
    ks_problem problem = product_problem(product(48, 256, 512));
    ks_run *run;
    ks_plan *plan;
    const ks_tune_options options = {
        KS_TUNE_OPTIONS_INIT, .problems = (const ks_problem *[]){&problem}, .problem_count = 1,
        .budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = 3}};
    assert_ok(ks_context_tune(context, &options, &run));
    run_product(product(48, 256, 512));
    assert_ok(ks_plan_create(context, &problem, NULL, &plan));
    assert_true(
        ksi_config_equal(ks_plan_get_choice(plan)->config, ks_trial_config(ks_run_best(run, 0))));
    assert_string_equal(ks_plan_get_choice(plan)->record_source, "results.json");
    ks_plan_release(plan);
    ks_run_release(run);
}

static bool go_on_for_one_trial(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user, (void)run, (void)trial;
    return false;
}

TEST(a_cancelled_tuning_keeps_what_it_found)
{
    reopen(KS_MISS_FAIL, NULL);
    ks_problem first = product_problem(product(40, 256, 512));
    ks_problem second = product_problem(product(56, 256, 512));
    ks_tune_options options = {KS_TUNE_OPTIONS_INIT,
                               .problems = (const ks_problem *[]){&first, &second},
                               .problem_count = 2, .progress = go_on_for_one_trial};
    ks_run *run;
    assert_ok(ks_context_tune(context, &options, &run));
    assert_int_equal(ks_run_get_info(run)->stop, KS_STOP_CANCELLED);
    assert_int_equal(ks_run_trial_count(run), 1);
    assert_null(ks_run_best(run, 1));
    run_product(product(40, 256, 512));
    ks_run_release(run);

    assert_ok(ks_results_open(NULL, &options.results));
    assert_fails(ks_context_tune(context, &options, NULL), KS_ERROR_ARGUMENT, "its own results");
    ks_results_release(options.results);
    assert_fails(ks_context_tune(context, NULL, NULL), KS_ERROR_ARGUMENT, "no problems");
}

static const char filler[] =
    "{\"name\": \"fill\", \"sizes\": [\"n\"], \"parameters\": {\"block_size_x\": [64, 128]},"
    " \"kernel\": {\"source\": \"extern \\\"C\\\" __global__ void fill(int *x, int n) {"
    " int i = blockIdx.x * block_size_x + threadIdx.x; if (i < n) x[i] = block_size_x; }\"},"
    " \"arguments\": [{\"name\": \"x\", \"kind\": \"output\", \"dtype\": \"i32\", \"count\": "
    "\"n\"},"
    " {\"name\": \"n\", \"kind\": \"scalar\", \"dtype\": \"i32\", \"value\": \"n\"}]}";

TEST(a_kernel_of_ones_own_is_launched_with_the_nearest_records_winner)
{
    ks_description *description;
    ks_family *family;
    write_file("fill.json", filler);
    assert_ok(ks_description_load("fill.json", &description));
    assert_ok(ks_family_create(description, &family));
    ks_description_release(description);
    store_rival((ks_problem){family, .size = {4096}});

    reopen(KS_MISS_FAIL, NULL);
    int n = 1000, filled[1000];
    void *x = lane_output(0);
    ks_plan *plan;
    assert_ok(ks_plan_create(context, &(ks_problem){family, .size = {n}}, NULL, &plan));
    assert_fails(ks_plan_launch(plan, (void *[]){&x}, 1, stream), KS_ERROR_ARGUMENT, "takes 2");
    assert_ok(ks_plan_launch(plan, (void *[]){&x, &n}, 2, stream));
    download(filled, x, sizeof filled);
    for (int i = 0; kernels_run && i < n; i++)
        assert_int_equal(filled[i], 128);
    assert_misses(family, "n=1000", 1, 1);
    ks_family_release(family);
    ks_plan_release(plan);
}

static void count_warning(void *count, ks_log_level level, const char *message)
{
    *(int *)count += level == KS_LOG_WARNING && strstr(message, ".kernel");
}

TEST(a_cached_binary_that_is_cut_short_is_built_again)
{
    reopen(KS_MISS_COMPILE, "cache");
    run_norm(norm(24, 512));
    reopen(KS_MISS_COMPILE, "cache");
    run_norm(norm(24, 512));
    assert_int_equal(stats_of(context).disk_cache_hits, 1);

    glob_t files;
    assert_int_equal(glob("cache/*", 0, NULL, &files), 0);
    static int warnings;
    ks_set_log(KS_LOG_WARNING, count_warning, &warnings);
    for (off_t size = 0; size <= 1000; size += 1000) {
        assert_int_equal(truncate(files.gl_pathv[0], size), 0);
        reopen(KS_MISS_COMPILE, "cache");
        run_norm(norm(24, 512));
        assert_int_equal(stats_of(context).compiles, 1);
    }
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    assert_int_equal(warnings, 2);
    globfree(&files);
}

TEST(with_nowhere_to_write_it_still_selects_and_launches)
{
    write_file("blocker", ""); /* nobody can make a directory under a file, not even root */
    store_default(norm_problem(norm(24, 512)));
    reopen(KS_MISS_COMPILE, "blocker/cache");
    run_norm(norm(24, 512));
    run_norm(norm(25, 512));
    assert_int_equal(stats_of(context).compiles, 1);
}

TEST(it_works_in_the_hosts_own_cuda_context_and_leaves_it_current)
{
    CUcontext current;
    CUdeviceptr memory;
    reopen(KS_MISS_COMPILE, NULL);
    CUcontext own = push_new_cuda_context(0);
    assert_cu(MemAlloc, &memory, 1 << 20);

    ks_context *inner = open_context(results, KS_MISS_COMPILE, NULL);
    ks_layernorm_args args = norm(24, 512);
    args.x = args.y = (void *)memory;
    assert_ok(ks_layernorm(inner, &args, NULL));
    assert_cu(StreamSynchronize, NULL);
    args = norm(24, 512);
    assert_ok(ks_layernorm(context, &args, stream)); /* in the stream's, the primary one */
    assert_cu(CtxGetCurrent, &current);
    assert_ptr_equal(current, own);

    ks_context_release(inner);
    assert_cu(MemFree, memory);
    destroy_cuda_context(own);
    assert_right_norm(&args);
}

/* Modules and memory belong to a CUDA context, so on a machine with one GPU a second CUDA context
 * plays the second GPU. */
TEST(two_like_gpus_share_results_and_binaries_but_not_modules)
{
    enum { ROWS = 8, COLS = 512 };
    uint16_t x[ROWS][COLS], y[2][ROWS][COLS];
    ks_layernorm_args here = norm(ROWS, COLS), there = here;
    store_rival(norm_problem(here));
    reopen(KS_MISS_COMPILE, "");
    assert_ok(ks_layernorm(context, &here, stream));
    download(x, here.x, sizeof x);
    download(y[0], here.y, sizeof x);
    assert_right_norm(&here);

    int gpus;
    CUdeviceptr memory;
    assert_cu(DeviceGetCount, &gpus);
    CUcontext other = push_new_cuda_context(gpus - 1);
    assert_cu(MemAlloc, &memory, sizeof x);
    assert_cu(MemcpyHtoDAsync, memory, x, sizeof x, NULL);
    there.x = there.y = (void *)memory;
    ks_context *second = open_context(results, KS_MISS_COMPILE, "");
    ks_problem problem = norm_problem(there);
    assert_ok(ks_context_prepare(second, &problem, NULL));
    assert_int_equal(stats_of(second).inexact_problems, 0);
    assert_int_equal(stats_of(context).compiles + stats_of(second).compiles, 1);

    ks_context_release(context); /* which unloads the first one's module */
    context = NULL;
    assert_ok(ks_layernorm(second, &there, NULL));
    assert_cu(MemcpyDtoHAsync, y[1], memory, sizeof x, NULL);
    assert_cu(StreamSynchronize, NULL);
    if (kernels_run)
        assert_memory_equal(y[1], y[0], sizeof x);
    assert_int_equal(stats_of(second).kernels_loaded, 1);

    ks_context_release(second);
    assert_cu(MemFree, memory);
    destroy_cuda_context(other);
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, begin_story, end_story)

int main(void)
{
    open_host_or_skip();
    const struct CMUnitTest tests[] = {
        STORY(every_size_between_and_beside_the_records_gets_a_legal_kernel),
        STORY(an_odd_width_or_pointer_never_gets_the_aligned_kernel),
        STORY(a_caller_may_offer_workspace_now_and_then),
        STORY(with_batch_invariance_a_row_has_the_same_bits_in_any_batch),
        STORY(a_prepared_range_is_captured_and_replayed_with_nothing_more_loaded),
        STORY(a_capture_survives_a_new_size_whatever_a_miss_does),
        STORY(a_captured_launch_overlaps_only_a_kernel_that_overlaps),
        STORY(sixteen_threads_on_a_cold_kernel_compile_it_once),
        STORY(a_size_that_cannot_wait_runs_a_loaded_kernel_until_its_own_is_ready),
        STORY(a_context_may_end_while_it_compiles_in_the_background),
        STORY(missed_sizes_are_tuned_elsewhere_and_reloaded_under_live_plans_and_graphs),
        STORY(a_miss_may_tune_and_save),
        STORY(the_same_calls_in_every_step_stay_right),
        STORY(later_launches_use_what_the_context_tuned),
        STORY(a_cancelled_tuning_keeps_what_it_found),
        STORY(a_kernel_of_ones_own_is_launched_with_the_nearest_records_winner),
        STORY(a_cached_binary_that_is_cut_short_is_built_again),
        STORY(with_nowhere_to_write_it_still_selects_and_launches),
        STORY(it_works_in_the_hosts_own_cuda_context_and_leaves_it_current),
        STORY(two_like_gpus_share_results_and_binaries_but_not_modules),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    host_close();
    return failed;
}
