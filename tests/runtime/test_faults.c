/* What only the stand-in driver can show: faults, a second GPU, and all that a launch calls. */
#include <pthread.h>

#include "allocations.h"
#include "base/numbers.h"
#include "cuda/tensor_maps.h"
#include "host.h"
#include "model/config.h"
#include "model/space.h"
#include "runtime/context.h"
#include "scratch.h"
#include "standin.h"

/* The linker sends the library's calls here. */
static _Thread_local long locks;

// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_pthread_mutex_lock(pthread_mutex_t *), __wrap_pthread_mutex_lock(pthread_mutex_t *);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks++;
    return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier)

static ks_results *results;

static long other_driver_calls(void)
{
    return standin_calls(NULL) - standin_calls("cuLaunchKernelEx") -
           standin_calls("cuTensorMapEncodeTiled") - standin_calls("cuStreamIsCapturing");
}

TEST(a_warm_launch_takes_no_lock_allocates_nothing_and_only_launches)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    const ks_gemm_args exact = product(16, 256, 512), inexact = product(17, 256, 512);
    const ks_layernorm_args normal = norm(24, 512);
    const ks_problem problem = product_problem(exact);
    ks_plan *plan;
    assert_ok(ks_plan_create(context, &problem, NULL, &plan));

    for (int is_warm = 0; is_warm <= 1; is_warm++) {
        long driver_calls = other_driver_calls(), launches = standin_calls("cuLaunchKernelEx");
        size_t bytes;
        allocations = locks = 0;
        assert_ok(ks_gemm(context, &exact, stream));
        assert_ok(ks_gemm(context, &inexact, stream));
        assert_ok(ks_gemm_workspace(context, &exact, &bytes));
        assert_ok(ks_layernorm(context, &normal, stream));
        assert_ok(ks_plan_gemm(plan, &exact, stream));
        assert_int_equal(allocations == 0, is_warm);
        assert_int_equal(locks == 0, is_warm);
        assert_int_equal(other_driver_calls() == driver_calls, is_warm);
        assert_int_equal(standin_calls("cuLaunchKernelEx") - launches, 4);
    }
    ks_plan_release(plan);
    ks_context_release(context);
}

/* The stand-in's maps start with the address and two extents, and end with the address. */
static ks_status encode_many_maps(void *cache, int lane)
{
    uint64_t seed = (uint64_t)lane;
    for (int i = 0; i < 20000; i++) {
        uint64_t address = 16 * (1 + ksi_random(&seed) % 1000), lines = 1 + ksi_random(&seed) % 2;
        ksi_launch launch = {.map_count = 1};
        launch.maps[0] = (ksi_tensor_map){
            .base = (void *)address, .dtype = KS_BF16, .box = {8, 1, 1}, .extent = {8, lines, 1}};
        KSI_TRY(ksi_encode_tensor_maps(cache, &launch));
        const CUtensorMap right = {{address, 8, lines, [15] = address}};
        if (memcmp(launch.params, &right, sizeof right) != 0)
            return ksi_fail(KS_ERROR_CUDA, "the map is of another tensor");
    }
    return KS_OK;
}

TEST(threads_that_crowd_the_cache_of_tensor_maps_each_get_their_own)
{
    ksi_map_cache *cache = ksi_map_cache_create();
    on_every_lane(encode_many_maps, cache);
    free(cache);
}

TEST(only_new_buffers_have_their_tensor_maps_encoded)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    ks_gemm_args args = product(16, 256, 512);
    args.a = args.b = (void *)4096; /* fixed, so that no run has two maps in one slot */
    args.d = (void *)(1 << 20);
    assert_ok(ks_gemm(context, &args, stream));
    long encoded = standin_calls("cuTensorMapEncodeTiled");
    assert_ok(ks_gemm(context, &args, stream));
    assert_int_equal(standin_calls("cuTensorMapEncodeTiled"), encoded);
    args.a = (void *)8192;
    assert_ok(ks_gemm(context, &args, stream));
    assert_int_equal(standin_calls("cuTensorMapEncodeTiled"), encoded + 1);
    ks_context_release(context);
}

TEST(a_flood_of_sizes_does_not_evict_the_prepared_ones)
{
    ks_context *context = open_context(results, KS_MISS_FAIL, NULL);
    const ks_problem problem = product_problem(product(1, 256, 512));
    assert_ok(ks_context_prepare(
        context, &problem,
        &(ks_prepare_options){KS_PREPARE_OPTIONS_INIT, .size = "m", .first = 1, .last = 256}));
    for (int64_t i = 0; i < 2 * (int64_t)KSI_MAX_ROUTES; i++) {
        ks_gemm_args args = product(1 + i % 64, 256 + i / 64 % 64 * 8, 520 + i / 4096 * 8);
        args.dtype = KS_F32; /* which has the fewest configurations to choose from */
        size_t bytes;
        assert_ok(ks_gemm_workspace(context, &args, &bytes));
    }
    locks = 0;
    for (int64_t m = 1; m <= 256; m++) {
        ks_gemm_args args = product(m, 256, 512);
        assert_ok(ks_gemm(context, &args, stream));
    }
    assert_int_equal(locks, 0);
    ks_context_release(context);
}

TEST(misses_past_the_limit_go_uncounted)
{
    ksi_misses *misses = ksi_misses_create();
    ks_problem problem = norm_problem(norm(1, 512));
    for (problem.size[0] = 1; problem.size[0] < KSI_MAX_MISSES + 100; problem.size[0]++)
        assert_int_equal(ksi_misses_note(misses, &problem),
                         problem.size[0] < KSI_MAX_MISSES ? problem.size[0] : 0);
    problem.size[0] = 77;
    assert_int_equal(ksi_misses_note(misses, &problem), 77);
    ksi_misses_destroy(misses);
}

/* On the second GPU, so that contexts have to be retained and switched. */
static ks_status serve_one_request(void)
{
    ks_device *gpu = NULL;
    ks_context *context = NULL;
    ks_plan *plan = NULL;
    char *misses = NULL;
    const ks_gemm_args args = product(17, 256, 512);
    const ks_problem problem = product_problem(args);
    ks_status status = ks_device_open(1, &gpu);
    if (status == KS_OK)
        status = ks_context_create(
            &(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .store = results, .device = gpu},
            &context);
    if (status == KS_OK)
        status = ks_gemm(context, &args, NULL);
    if (status == KS_OK)
        status = ks_plan_create(context, &problem, NULL, &plan);
    if (status == KS_OK)
        status = ks_context_export_misses(context, gemm, &misses);
    standin_fail(NULL, 0, CUDA_SUCCESS);
    ks_text_release(misses);
    ks_plan_release(plan);
    ks_context_release(context);
    ks_device_release(gpu);
    return status;
}

TEST(each_driver_fault_is_named_and_leaves_nothing_behind)
{
    static const char *const functions[] = {
        "cuDeviceGetCount",         "cuDeviceGetName",
        "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent",
        "cuLibraryLoadData",        "cuLibraryGetKernel",
        "cuKernelGetFunction",      "cuKernelGetAttribute",
        "cuKernelSetAttribute",     "cuOccupancyMaxActiveBlocksPerMultiprocessor",
        "cuLaunchKernelEx",         "cuTensorMapEncodeTiled"};
    CUcontext before, after;
    assert_cu(CtxGetCurrent, &before);
    long resources = standin_resources();
    for (size_t i = 0; i < KSI_COUNT(functions); i++) {
        standin_fail(functions[i], 0, CUDA_ERROR_UNKNOWN);
        assert_fails(serve_one_request(), KS_ERROR_CUDA, functions[i]);
        assert_int_equal(standin_resources(), resources);
        assert_cu(CtxGetCurrent, &after);
        assert_ptr_equal(after, before);
    }
    standin_fail("cuLaunchKernelEx", 0, CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_fails(serve_one_request(), KS_ERROR_DEVICE_LOST, "lost the GPU");
}

TEST(each_failed_allocation_gives_an_error)
{
    long resources = standin_resources(), failures = 0;
    for (failing_allocation = 1;; failing_allocation++) {
        allocations = 0;
        ks_status status = serve_one_request();
        if (allocations < failing_allocation)
            break;
        assert_true(status == KS_OK || status == KS_ERROR_MEMORY);
        failures += status != KS_OK;
        assert_int_equal(standin_resources(), resources);
    }
    failing_allocation = 0;
    assert_true(failures > 10);
}

TEST(a_load_that_failed_is_tried_again)
{
    const ks_layernorm_args args = norm(24, 512);
    for (ks_miss miss = KS_MISS_COMPILE; miss <= KS_MISS_BACKGROUND; miss++) {
        ks_context *context = open_context(results, miss, NULL);
        standin_fail("cuLibraryLoadData", 0, CUDA_ERROR_OUT_OF_MEMORY);
        ks_status status = ks_layernorm(context, &args, stream);
        assert_fails(miss == KS_MISS_COMPILE ? status : ks_context_wait(context), KS_ERROR_MEMORY,
                     "cuLibraryLoadData");
        ks_layernorm(context, &args, stream);
        assert_ok(ks_context_wait(context));
        assert_ok(ks_layernorm(context, &args, stream));
        ks_context_release(context);
    }
}

TEST(a_substitute_gives_way_after_a_load_that_failed)
{
    const ks_layernorm_args args = norm(200, 512);
    const ks_problem few = norm_problem(norm(8, 512)), many = norm_problem(args);
    const ks_config rival = rival_config(&many);
    ks_results *own = open_results(NULL);
    add_record(own, &many, &rival);
    ks_context *context = open_context(own, KS_MISS_BACKGROUND, NULL);
    assert_ok(ks_context_prepare(context, &few, NULL));

    standin_fail("cuLibraryLoadData", 0, CUDA_ERROR_OUT_OF_MEMORY);
    for (int launch = 0; launch < 4; launch++) {
        assert_ok(ks_layernorm(context, &args, stream));
        assert_int_equal(ks_context_wait(context), launch == 0 ? KS_ERROR_MEMORY : KS_OK);
    }
    assert_int_equal(stats_of(context).substitute_launches, 2);
    ks_context_release(context);
    ks_results_release(own);
}

TEST(lasting_lack_of_memory_is_not_tried_at_every_launch)
{
    enum { LAUNCHES = 500 };
    const ks_layernorm_args args = norm(200, 512);
    const ks_gemm_args unserved = product(16, 256, 512);
    const ks_problem few = norm_problem(norm(8, 512)), many = norm_problem(args);
    const ks_config rival = rival_config(&many);
    ks_results *own = open_results(NULL);
    add_record(own, &many, &rival);
    for (ks_miss miss = KS_MISS_COMPILE; miss <= KS_MISS_BACKGROUND; miss++) {
        ks_context *context = open_context(own, miss, NULL);
        assert_ok(ks_context_prepare(context, &few, NULL));
        long loads = standin_calls("cuLibraryLoadData");
        standin_keep_failing("cuLibraryLoadData", CUDA_ERROR_OUT_OF_MEMORY);
        for (int launch = 0; launch < LAUNCHES; launch++) {
            assert_ok(ks_layernorm(context, &args, stream));
            assert_int_not_equal(ks_gemm(context, &unserved, stream), KS_OK);
            ks_context_wait(context);
        }
        assert_in_range(standin_calls("cuLibraryLoadData") - loads, 2, LAUNCHES / 10);
        assert_int_equal(stats_of(context).substitute_launches, LAUNCHES);

        standin_fail(NULL, 0, CUDA_SUCCESS);
        for (int64_t before = 0; before < stats_of(context).substitute_launches; usleep(20000)) {
            before = stats_of(context).substitute_launches;
            assert_true(before < 3 * (int64_t)LAUNCHES);
            assert_ok(ks_layernorm(context, &args, stream));
        }
        ks_context_release(context);
    }
    ks_results_release(own);
}

TEST(a_size_below_the_prepared_range_has_a_substitute)
{
    ks_context *context = open_context(results, KS_MISS_BACKGROUND, NULL);
    const ks_gemm_args args = product(40, 4096, 4096);
    const ks_problem problem = product_problem(args);
    const ks_prepare_options range = {KS_PREPARE_OPTIONS_INIT, .size = "m", .first = 2048,
                                      .last = 2048};
    assert_ok(ks_context_prepare(context, &problem, &range));
    assert_ok(ks_gemm(context, &args, stream));
    ks_context_release(context);
}

TEST(a_reload_keeps_every_prepared_offer_of_workspace_warm)
{
    ks_gemm_args bare = product(256, 512, 1001), equipped = bare;
    equipped.workspace = workspace();
    equipped.workspace_bytes = MOST_ELEMENTS;
    const ks_problem problem = product_problem(bare);
    const ks_config portable = rival_config(&problem), hopper = default_config(&problem);
    assert_int_equal(ksi_config_workspace_bytes(test_gpu, &problem, &portable), 0);
    assert_true(ksi_config_workspace_bytes(test_gpu, &problem, &hopper) > 0);

    ks_results *own = open_results(NULL);
    add_record(own, &problem, &portable);
    ks_context *context = open_context(own, KS_MISS_FAIL, NULL);
    assert_ok(ks_context_prepare(context, &problem, NULL));
    assert_ok(ks_gemm(context, &equipped, stream));
    add_record(own, &problem, &hopper);
    standin_fail("cuLibraryLoadData", 1, CUDA_ERROR_OUT_OF_MEMORY);
    assert_fails(ks_context_reload(context), KS_ERROR_MEMORY, "cuLibraryLoadData");
    assert_ok(ks_gemm(context, &equipped, stream));
    assert_ok(ks_context_reload(context));
    assert_ok(ks_gemm(context, &equipped, stream));
    assert_ok(ks_gemm(context, &bare, stream));
    ks_context_release(context);
    ks_results_release(own);
}

TEST(a_reload_keeps_an_offer_warm_that_lies_between_two_others)
{
    ks_gemm_args args = product(256, 256, 8192);
    const ks_problem problem = product_problem(args);
    ks_config by_need[3] = {rival_config(&problem)}; /* of no workspace, of some, and of more */
    size_t needs[3] = {0};
    ks_space *space;
    assert_ok(ks_space_create(test_gpu, &problem, &space));
    for (size_t i = 0, found = 1; found < 3; i++) {
        assert_true(i < space->count);
        by_need[found] = ksi_space_at(space, i);
        needs[found] = ksi_config_workspace_bytes(test_gpu, &problem, &by_need[found]);
        found += needs[found] > needs[found - 1] &&
                 binary_of(&problem, &by_need[found]) != binary_of(&problem, &by_need[found - 1]);
    }
    ks_space_release(space);

    ks_results *own = open_results(NULL);
    add_record(own, &problem, &by_need[0]);
    ks_context *context = open_context(own, KS_MISS_FAIL, NULL);
    assert_ok(ks_context_prepare(context, &problem, NULL));
    const ksi_leader leaders[] = {
        {by_need[2], .time_us = 1}, {by_need[1], .time_us = 2}, {by_need[0], .time_us = 3}};
    add_leaders(own, &problem, leaders, 3);
    assert_ok(ks_context_reload(context));
    args.workspace = workspace();
    args.workspace_bytes = needs[1];
    assert_ok(ks_gemm(context, &args, stream));
    ks_context_release(context);
    ks_results_release(own);
}

TEST(a_run_holds_nothing_of_the_gpu_after_its_context)
{
    long resources = standin_resources();
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    const ks_problem problem = norm_problem(norm(77, 512));
    const ks_tune_options options = {
        KS_TUNE_OPTIONS_INIT, .problems = (const ks_problem *[]){&problem}, .problem_count = 1,
        .budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = 1}};
    ks_run *run;
    assert_ok(ks_context_tune(context, &options, &run));
    ks_context_release(context);
    assert_int_equal(standin_resources(), resources);
    assert_non_null(ks_run_best(run, 0));
    ks_run_release(run);
}

TEST(a_launch_goes_on_when_tuning_it_fails)
{
    static const char *const functions[] = {"cuEventCreate", "cuMemAlloc"};
    const ks_layernorm_args args = norm(24, 512);
    long resources = standin_resources();
    for (size_t i = 0; i < KSI_COUNT(functions); i++) {
        ks_context *context = open_context(results, KS_MISS_TUNE, NULL);
        standin_fail(functions[i], 1, CUDA_ERROR_OUT_OF_MEMORY);
        assert_ok(ks_layernorm(context, &args, stream));
        assert_int_equal(stats_of(context).inexact_problems, 1);
        ks_context_release(context);
        assert_int_equal(standin_resources(), resources);
    }
}

/* The log is where the next process resumes, and that one passes over whatever has faulted. */
TEST(only_the_candidate_that_faults_is_logged_as_faulted)
{
    const ks_problem posed = norm_problem(norm(24, 512)), *problem = &posed;
    const ks_tune_options options = {KS_TUNE_OPTIONS_INIT, .problems = &problem, .problem_count = 1,
                                     .budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = 1},
                                     .log = "faults.jsonl"};
    ks_collector *collector;
    ks_run *run;
    assert_ok(ks_collector_create(layernorm, test_gpu, NULL, &collector));
    standin_fail("cuMemAlloc", 0, CUDA_ERROR_ILLEGAL_ADDRESS); /* before it has been launched */
    assert_fails(ks_tune(collector, &options, &run), KS_ERROR_DEVICE_LOST, "lost the GPU");
    standin_fail("cuEventElapsedTime", 0, CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_fails(ks_tune(collector, &options, &run), KS_ERROR_BUDGET, "cuEventElapsedTime");
    assert_fails(ks_tune(collector, &options, &run), KS_ERROR_BUDGET, "cuEventElapsedTime");
    ks_collector_release(collector);
}

static ks_status launch_or_reload(void *context, int lane)
{
    for (int64_t turn = 0; turn < (lane == 0 ? 4 : 300); turn++) {
        ks_layernorm_args args = norm(1 + (turn * 7 + lane) % 60, 512);
        KSI_TRY(lane == 0 ? ks_context_reload(context) : ks_layernorm(context, &args, stream));
    }
    return KS_OK;
}

TEST(launches_go_on_through_reloads_and_all_are_counted)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    on_every_lane(launch_or_reload, context);
    char *csv;
    assert_ok(ks_context_export_misses(context, layernorm, &csv));
    write_file("misses.csv", csv);
    ks_workload *misses;
    assert_ok(ks_workload_load(layernorm, "misses.csv", &misses));
    double launches = 0;
    for (size_t i = 0; i < ks_workload_count(misses); i++)
        launches += ks_workload_weights(misses)[i];
    assert_int_equal(ks_workload_count(misses), 59); /* 8 rows have a record */
    assert_int_equal(launches, (LANES - 1) * 300 / 60 * 59);
    ks_workload_release(misses);
    ks_text_release(csv);
    ks_context_release(context);
}

/* Each route is written as a whole, so a reader that saw a mixture would see these two differ. */
static ks_status write_or_read_routes(void *routes, int lane)
{
    ksi_route route = {.problem = {layernorm, .size = {1, 2}}}, seen;
    for (uint32_t turn = 0; turn < 20000; turn++) {
        route.most_workspace_bytes = route.miss = turn;
        if (lane == 0)
            ksi_routes_put(routes, &route);
        else if (ksi_routes_find(routes, &route.problem, 0, &seen) &&
                 seen.miss != seen.most_workspace_bytes)
            return ksi_fail(KS_ERROR_FORMAT, "a torn route");
    }
    return KS_OK;
}

TEST(a_route_is_never_seen_half_written)
{
    ksi_routes *routes = ksi_routes_create();
    on_every_lane(write_or_read_routes, routes);
    free(routes);
}

TEST(a_plan_runs_the_named_configuration_on_its_own_problem_only)
{
    ks_context *context = open_context(results, KS_MISS_FAIL, NULL);
    ks_gemm_args args = product(16, 256, 512);
    args.a = (const uint16_t *)args.a + 1;
    const ks_problem problem = product_problem(args), other = norm_problem(norm(8, 512));
    const ks_config config = default_config(&problem);
    const ks_plan_options options = {KS_PLAN_OPTIONS_INIT, .config = &config};
    ks_plan *plan;
    assert_fails(ks_plan_create(context, &other, &options, &plan), KS_ERROR_ARGUMENT, "families");
    assert_ok(ks_plan_create(context, &problem, &options, &plan));
    assert_int_equal(ks_plan_get_choice(plan)->origin, KS_ORIGIN_CALLER);

    assert_fails(ks_plan_gemm(plan, &args, stream), KS_ERROR_ARGUMENT, "needs a workspace");
    args.workspace = workspace();
    args.workspace_bytes = ks_plan_get_choice(plan)->workspace_bytes;
    assert_ok(ks_plan_gemm(plan, &args, stream));
    args.m++;
    assert_fails(ks_plan_gemm(plan, &args, stream), KS_ERROR_ARGUMENT, "pose gemm m=17");
    assert_fails(ks_plan_launch(plan, NULL, 0, stream), KS_ERROR_ARGUMENT, "ks_plan_gemm");
    ks_plan_release(plan);
    ks_context_release(context);
}

TEST(bad_input_is_named)
{
    ks_context *context;
    ks_context_options options = {KS_CONTEXT_OPTIONS_INIT, .miss = (ks_miss)9};
    assert_fails(ks_context_create(&options, &context), KS_ERROR_ARGUMENT, "miss is 9");
    options = (ks_context_options){KS_CONTEXT_OPTIONS_INIT, .results = "a", .store = results};
    assert_fails(ks_context_create(&options, &context), KS_ERROR_ARGUMENT, "not both");
    write_file("damaged.json", "{\"format\": ");
    setenv("KS_RESULTS", "damaged.json", 1);
    assert_fails(ks_context_create(NULL, &context), KS_ERROR_FORMAT, "damaged.json:1");
    unsetenv("KS_RESULTS");
    assert_null(context);

    context = open_context(results, KS_MISS_FAIL, NULL);
    ks_gemm_args args = product(0, 256, 512);
    assert_ok(ks_gemm(context, &args, stream));
    assert_fails(ks_gemm(NULL, &args, stream), KS_ERROR_ARGUMENT, "context is NULL");
    assert_fails(ks_layernorm(context, NULL, stream), KS_ERROR_ARGUMENT, "args is NULL");
    const ks_problem problem = norm_problem(norm(8, 512));
    ks_prepare_options range = {KS_PREPARE_OPTIONS_INIT, .size = "m", .first = 1,
                                .last = INT64_MAX};
    assert_fails(ks_context_prepare(context, &problem, &range), KS_ERROR_ARGUMENT, "no size \"m\"");
    range.size = "rows";
    assert_fails(ks_context_prepare(context, &problem, &range), KS_ERROR_LIMIT, "larger step");
    range.last = 0;
    assert_fails(ks_context_prepare(context, &problem, &range), KS_ERROR_ARGUMENT, "first <= last");
    ks_context_release(context);

    ks_trial *trial;
    assert_fails(ks_collector_race(NULL, &problem, NULL, SIZE_MAX, &trial), KS_ERROR_LIMIT, "4096");
}

int main(void)
{
    open_host_or_skip();
    results = open_results(NULL);
    const ks_problem known[] = {product_problem(product(16, 256, 512)), norm_problem(norm(8, 512))};
    for (size_t i = 0; i < KSI_COUNT(known); i++) {
        ks_config config = default_config(&known[i]);
        add_record(results, &known[i], &config);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warm_launch_takes_no_lock_allocates_nothing_and_only_launches),
        cmocka_unit_test(threads_that_crowd_the_cache_of_tensor_maps_each_get_their_own),
        cmocka_unit_test(only_new_buffers_have_their_tensor_maps_encoded),
        cmocka_unit_test(a_flood_of_sizes_does_not_evict_the_prepared_ones),
        cmocka_unit_test(misses_past_the_limit_go_uncounted),
        cmocka_unit_test(each_driver_fault_is_named_and_leaves_nothing_behind),
        cmocka_unit_test(each_failed_allocation_gives_an_error),
        cmocka_unit_test(a_load_that_failed_is_tried_again),
        cmocka_unit_test(a_substitute_gives_way_after_a_load_that_failed),
        cmocka_unit_test(lasting_lack_of_memory_is_not_tried_at_every_launch),
        cmocka_unit_test(a_size_below_the_prepared_range_has_a_substitute),
        cmocka_unit_test(a_reload_keeps_every_prepared_offer_of_workspace_warm),
        cmocka_unit_test(a_reload_keeps_an_offer_warm_that_lies_between_two_others),
        cmocka_unit_test(a_run_holds_nothing_of_the_gpu_after_its_context),
        cmocka_unit_test(a_launch_goes_on_when_tuning_it_fails),
        cmocka_unit_test(only_the_candidate_that_faults_is_logged_as_faulted),
        cmocka_unit_test(launches_go_on_through_reloads_and_all_are_counted),
        cmocka_unit_test(a_route_is_never_seen_half_written),
        cmocka_unit_test(a_plan_runs_the_named_configuration_on_its_own_problem_only),
        cmocka_unit_test(bad_input_is_named),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_results_release(results);
    host_close();
    return failed;
}
