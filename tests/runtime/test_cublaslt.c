/* When cuBLASLt runs and what it is told, on stand-ins. tests/gpu has what it computes. */
#include "cuda/cublaslt_abi.h"
#include "host.h"
#include "model/vendor.h"
#include "scratch.h"
#include "standin_cublaslt.h"

static standin_lt *lt;
static ks_device *allowing;

static ks_context *open_allowing(ks_results *results, const ks_device *gpu, ks_miss miss)
{
    ks_context *context;
    assert_ok(
        ks_context_create(&(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .store = results,
                                                .device = gpu, .miss = miss, .cublaslt = true},
                          &context));
    return context;
}

/* Exactly one of cuBLASLt and our kernels must take the launch. */
static bool runs_cublaslt(ks_context *context, ks_gemm_args args)
{
    long theirs = lt->launches, ours = standin_calls("cuLaunchKernelEx");
    assert_ok(ks_gemm(context, &args, stream));
    assert_true((lt->launches > theirs) != (standin_calls("cuLaunchKernelEx") > ours));
    assert_int_equal(lt->descriptors, 0);
    return lt->launches > theirs;
}

static ks_results *results_that_choose(const char *text, ks_gemm_args args)
{
    const ks_problem problem = product_problem(args);
    ks_config *config;
    assert_ok(ks_config_parse(gemm, text, NULL, &config));
    ks_results *results = open_results(NULL);
    add_record(results, &problem, config);
    ks_config_release(config);
    return results;
}

TEST(without_the_option_it_is_not_opened_and_its_records_are_passed_over)
{
    const ks_gemm_args args = product(16, 256, 512);
    ks_results *results = results_that_choose("kernel=cublaslt", args);
    ks_context *context = open_context(results, KS_MISS_COMPILE, NULL);
    assert_false(runs_cublaslt(context, args));
    assert_int_equal(lt->handles, 0);
    ks_context_release(context);

    setenv("KS_CUBLASLT", "yes", 1);
    assert_fails(ks_context_create(NULL, &context), KS_ERROR_ARGUMENT, "must be 0 or 1");
    setenv("KS_CUBLASLT", "1", 1);
    context = open_context(results, KS_MISS_FAIL, NULL);
    unsetenv("KS_CUBLASLT");
    assert_true(runs_cublaslt(context, args));
    ks_context_release(context);
    assert_int_equal(lt->handles, 0);
    ks_results_release(results);
}

TEST(it_takes_only_problems_that_it_is_known_to_compute)
{
    static const struct {
        const char *traits;
        bool is_taken;
    } cases[] = {
        {"dtype=bf16,layout=tn,adds=c+bias,activation=gelu,batch=3", true},
        {"dtype=f32,math=tf32", true},
        {"dtype=f16,out=f32,unaligned=ab", true},
        {"activation=silu", false},
        {"activation=gelu_exact", false},
        {"adds=row_bias", false},
        {"batch_invariant=yes", false},
        {"gated=yes", false},
        {"dtype=e4m3,layout=nt,scaling=tensor", false},
    };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        char text[128];
        ks_problem *problem;
        ksi_vendor_configs list;
        snprintf(text, sizeof text, "m=64,n=64,k=64,%s", cases[i].traits);
        assert_ok(ks_problem_parse(gemm, text, &problem));
        ksi_vendor_configs_list(allowing, problem, &list);
        if ((list.count > 0) != cases[i].is_taken)
            fail_test("cuBLASLt has %zu configurations for %s", list.count, text);
        ksi_vendor_configs_list(test_gpu, problem, &list);
        assert_int_equal(list.count, 0);
        ks_problem_release(problem);
    }
}

TEST(a_stored_rank_is_looked_up_again_for_each_layout_of_the_operands)
{
    ks_gemm_args args = product(16, 256, 512);
    ks_results *results =
        results_that_choose("kernel=cublaslt,lt_rank=5,lt_workspace_mib=32", args);
    ks_context *context = open_allowing(results, NULL, KS_MISS_COMPILE);
    args.workspace = (void *)(4096 + 16);
    args.workspace_bytes = 32 << 20;
    args.b = (void *)(UINT64_C(1) << 32);
    long questions = lt->questions;
    assert_true(runs_cublaslt(context, args) && runs_cublaslt(context, args));
    assert_int_equal(lt->questions - questions, 1);
    assert_int_equal(lt->rank, 5);
    assert_int_equal(lt->reductions, LT_REDUCE_IN_COMPUTE_TYPE);
    assert_ptr_equal(lt->workspace, (void *)(4096 + 256));
    assert_int_equal(lt->workspace_bytes, (32 << 20) - 240);

    lt->algorithm_count = 3; /* as another version might have */
    args.b = (const char *)args.b + 16;
    assert_true(runs_cublaslt(context, args));
    lt->algorithm_count = 8;
    assert_int_equal(lt->alignment_of_first, 16);
    assert_int_equal(lt->rank, 0);

    ks_gemm_args refused = args;
    refused.ldb = 1000;
    assert_false(runs_cublaslt(context, refused));
    refused = args;
    refused.alpha_on_gpu = (const float *)args.a;
    assert_false(runs_cublaslt(context, refused));
    ks_context_release(context);
    ks_results_release(results);
}

TEST(a_miss_runs_it_until_our_kernel_is_loaded_but_a_capture_waits)
{
    ks_results *results = open_results(NULL);
    ks_gemm_args args = product(16, 256, 512);
    for (ks_miss miss = KS_MISS_COMPILE; miss <= KS_MISS_BACKGROUND; miss++) {
        ks_context *context = open_allowing(results, NULL, miss);
        assert_true(runs_cublaslt(context, args));
        assert_ok(ks_context_wait(context));
        assert_false(runs_cublaslt(context, args));
        assert_int_equal(stats_of(context).substitute_launches, 1);
        ks_context_release(context);
    }
    ks_context *context = open_allowing(results, NULL, KS_MISS_COMPILE);
    begin_capture();
    assert_false(runs_cublaslt(context, args));
    assert_cu(GraphExecDestroy, end_capture());
    ks_context_release(context);
    ks_results_release(results);
}

static void count_advice(void *count, ks_log_level level, const char *message)
{
    *(int *)count += level == KS_LOG_WARNING && strstr(message, "option cublaslt");
}

TEST(a_gpu_with_only_the_portable_kernel_starts_from_it_or_is_told_of_it)
{
    static int warnings;
    ks_device *b200;
    ks_context *context;
    size_t bytes;
    assert_ok(ks_device_from_name("B200", &b200));
    b200->info.ordinal = 0;
    ks_set_log(KS_LOG_WARNING, count_advice, &warnings);
    ks_gemm_args args = product(512, 256, 512);

    context = open_allowing(NULL, b200, KS_MISS_FAIL);
    assert_true(runs_cublaslt(context, args));
    assert_ok(ks_gemm_workspace(context, &args, &bytes));
    assert_int_equal(bytes, 32 << 20);
    ks_context_release(context);

    const ks_device *gpus[] = {test_gpu, b200};
    for (int i = 0; i < 2; i++) {
        assert_ok(ks_context_create(
            &(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .device = gpus[i]}, &context));
        for (args.dtype = KS_F16; args.dtype <= KS_F32; args.dtype++)
            assert_ok(ks_gemm_workspace(context, &args, &bytes));
        assert_int_equal(warnings, i);
        ks_context_release(context);
    }
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    ks_device_release(b200);
}

TEST(tuning_measures_it_and_records_our_kernels_too)
{
    const ks_problem posed = product_problem(product(16, 256, 512)), *problem = &posed;
    ks_results *results = open_results(NULL);
    ks_context *context = open_allowing(results, NULL, KS_MISS_COMPILE);
    ks_run *run;
    assert_ok(ks_context_tune(
        context,
        &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problems = &problem, .problem_count = 1,
                           .budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = 2}},
        &run));
    assert_false(ksi_config_is_vendors(ks_trial_config(ks_run_trial(run, 0))));
    assert_true(ksi_config_is_vendors(ks_trial_config(ks_run_trial(run, 1))));
    assert_int_equal(ks_trial_outcome(ks_run_trial(run, 1)), KS_OUTCOME_OK);

    ks_choice *choice;
    assert_ok(ks_results_choose(results, test_gpu, problem, SIZE_MAX, &choice));
    assert_int_equal(ks_choice_get_info(choice)->origin, KS_ORIGIN_EXACT);
    assert_string_equal(ks_choice_get_info(choice)->record_method, "graph-cold-apart");
    ks_choice_release(choice);
    ks_run_release(run);
    ks_context_release(context);
    ks_results_release(results);
}

int main(void)
{
    open_host_or_skip();
    lt = standin_cublaslt();
    assert_ok(ks_device_allow_cublaslt(test_gpu, &allowing));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_the_option_it_is_not_opened_and_its_records_are_passed_over),
        cmocka_unit_test(it_takes_only_problems_that_it_is_known_to_compute),
        cmocka_unit_test(a_stored_rank_is_looked_up_again_for_each_layout_of_the_operands),
        cmocka_unit_test(a_miss_runs_it_until_our_kernel_is_loaded_but_a_capture_waits),
        cmocka_unit_test(a_gpu_with_only_the_portable_kernel_starts_from_it_or_is_told_of_it),
        cmocka_unit_test(tuning_measures_it_and_records_our_kernels_too),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_device_release(allowing);
    host_close();
    return failed;
}
