/* Calls that come again with the same arguments, on the stand-in driver. */
#include "families/builtin.h"
#include "host.h"
#include "runtime/repeats.h"
#include "scratch.h"

enum { TIMES = 5, TIMES_CHECKED = 2 };

static ks_results *results;
static int checks;

static ks_status check_and_count(ksi_call *call, const void *args)
{
    ks_layernorm_args settled;
    ksi_request request = {0};
    checks++;
    KSI_TRY(ksi_layernorm_settle(args, true, &settled, &request.problem));
    return ksi_call_enqueue(call, &request, &settled, false);
}

static ks_status refuse(ksi_call *call, const void *args)
{
    (void)call, (void)args;
    return ksi_fail(KS_ERROR_ARGUMENT, "another family's call");
}

TEST(arguments_are_checked_until_they_are_kept_and_again_if_any_differs)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    ks_layernorm_args args = norm(24, 512);
    for (int round = 0; round < 2; round++, args.epsilon += 1) {
        long launches = standin_calls("cuLaunchKernelEx");
        checks = 0;
        for (int i = 0; i < TIMES; i++)
            assert_ok(ksi_context_launch(context, check_and_count, &args, stream));
        assert_int_equal(checks, TIMES_CHECKED);
        assert_int_equal(standin_calls("cuLaunchKernelEx") - launches, TIMES);
    }
    ks_context_release(context);
}

TEST(what_was_refused_is_refused_every_time)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    ks_layernorm_args args = norm(24, 512), overlapping = args, unsized = args;
    overlapping.y = (char *)args.x + 16;
    unsized.struct_size = 0;
    for (int i = 0; i < TIMES; i++)
        assert_ok(ks_layernorm(context, &args, stream));
    for (int i = 0; i < TIMES; i++) {
        assert_fails(ksi_context_launch(context, refuse, &args, stream), KS_ERROR_ARGUMENT,
                     "another family");
        assert_fails(ks_layernorm(context, &overlapping, stream), KS_ERROR_ARGUMENT, "overlaps");
        assert_fails(ks_layernorm(context, &unsized, stream), KS_ERROR_ARGUMENT, "struct_size");
    }
    ks_context_release(context);
}

/* The kernel that all of several launches ran, through the plan if there is one. */
static CUfunction kernel_of_launches(ks_context *context, const ks_plan *plan,
                                     const ks_layernorm_args *args)
{
    CUfunction first = NULL;
    for (int i = 0; i < TIMES; i++) {
        assert_ok(plan ? ks_plan_layernorm(plan, args, stream)
                       : ks_layernorm(context, args, stream));
        first = first ? first : standin_launch_function();
        assert_ptr_equal(standin_launch_function(), first);
    }
    return first;
}

TEST(a_kept_call_follows_its_plan_and_new_results_and_is_counted_once)
{
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    const ks_layernorm_args args = norm(200, 512);
    const ks_problem problem = norm_problem(args), other = norm_problem(norm(8, 512));
    const ks_config rival = rival_config(&problem);
    ks_plan *plan, *others_plan;
    assert_ok(ks_plan_create(context, &problem,
                             &(ks_plan_options){KS_PLAN_OPTIONS_INIT, .config = &rival}, &plan));
    assert_ok(ks_plan_create(context, &other, NULL, &others_plan));

    CUfunction chosen = kernel_of_launches(context, NULL, &args);
    CUfunction planned = kernel_of_launches(context, plan, &args);
    assert_ptr_not_equal(planned, chosen);
    assert_fails(ks_plan_layernorm(others_plan, &args, stream), KS_ERROR_ARGUMENT, "rows=200");
    assert_ptr_equal(kernel_of_launches(context, NULL, &args), chosen);

    char *csv;
    ks_workload *misses;
    assert_ok(ks_context_export_misses(context, layernorm, &csv));
    write_file("misses.csv", csv);
    assert_ok(ks_workload_load(layernorm, "misses.csv", &misses));
    assert_int_equal(ks_workload_weights(misses)[0], 2 * TIMES);

    add_record(results, &problem, &rival);
    assert_ok(ks_context_reload(context));
    assert_ptr_equal(kernel_of_launches(context, NULL, &args), planned);

    ks_workload_release(misses);
    ks_text_release(csv);
    ks_plan_release(others_plan);
    ks_plan_release(plan);
    ks_context_release(context);
}

/* There are more arguments than slots, and all threads want the same ones at about the same time.
 */
static ks_status take_and_mark(void *repeats, int lane)
{
    static const struct ksi_variant *const some_variant = (const void *)&checks;
    for (size_t turn = 0; turn < 20000; turn++) {
        const size_t args[2] = {sizeof args, (turn + (size_t)lane) / 4 % 2000};
        ksi_repeat *repeat = ksi_repeats_take(repeats, refuse, args);
        if (!repeat)
            continue;
        bool is_others = repeat->variant && repeat->request.workspace_bytes != args[1];
        repeat->variant = some_variant;
        repeat->request.workspace_bytes = args[1];
        ksi_repeats_put_back(repeat);
        if (is_others)
            return ksi_fail(KS_ERROR_FORMAT, "the entry of other arguments");
    }
    return KS_OK;
}

TEST(threads_that_crowd_the_table_each_get_their_own_entry)
{
    ksi_repeats *repeats = ksi_repeats_create();
    on_every_lane(take_and_mark, repeats);
    ksi_repeats_destroy(repeats);
}

int main(void)
{
    open_host_or_skip();
    results = open_results(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_are_checked_until_they_are_kept_and_again_if_any_differs),
        cmocka_unit_test(what_was_refused_is_refused_every_time),
        cmocka_unit_test(a_kept_call_follows_its_plan_and_new_results_and_is_counted_once),
        cmocka_unit_test(threads_that_crowd_the_table_each_get_their_own_entry),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_results_release(results);
    host_close();
    return failed;
}
