/* Hosts that change CUDA contexts or fork, each in a process of its own. Built twice, like the
 * stories. */
#include "host.h"
#include "processes.h"

/* out[0] = table[3], from a __constant__ variable. */
static ks_plan *plan_lookup(ks_context *context)
{
    static const int32_t table[] = {11, 22, 33, 44};
    write_file(
        "lookup.json",
        "{\"name\": \"lookup\", \"sizes\": [\"n\"], \"parameters\": {\"block_size_x\": [32]},"
        " \"kernel\": {\"source\": \"__constant__ int table[4];"
        " __global__ void lookup(int *out) { out[0] = table[3]; }\"}, \"arguments\": ["
        "{\"name\": \"out\", \"kind\": \"output\", \"dtype\": \"i32\", \"count\": \"1\"}]}");
    ks_description *description;
    ks_family *family;
    ks_plan *plan;
    assert_ok(ks_description_load("lookup.json", &description));
    assert_ok(ks_description_add_argument(
        description, &(ks_argument){KS_ARGUMENT_INIT, .name = "table", .kind = KS_ARGUMENT_CONSTANT,
                                    .dtype = KS_I32, .data = table, .data_count = 4}));
    assert_ok(ks_family_create(description, &family));
    assert_ok(ks_plan_create(context, &(ks_problem){family, .size = {1}}, NULL, &plan));
    ks_description_release(description);
    ks_family_release(family);
    return plan;
}

/* Launches on the default stream of the current context, and reads the answer on that stream. */
static void assert_looks_up(const ks_plan *plan)
{
    CUcontext current;
    CUdeviceptr out;
    int32_t answer;
    assert_cu(CtxGetCurrent, &current);
    assert_cu(MemAlloc, &out, sizeof answer);
    assert_ok(ks_plan_launch(plan, (void *[]){&out}, 1, NULL));
#ifdef ON_STAND_IN
    assert_ptr_equal(standin_launch_context(), current);
    assert_cu(MemFree, out);
    assert_cu(LibraryGetGlobal, &out, &(size_t){0}, NULL, "table");
    answer = ((const int32_t *)out)[3];
#else
    assert_cu(MemcpyDtoHAsync, &answer, out, sizeof answer, NULL);
    assert_cu(StreamSynchronize, NULL);
    assert_cu(MemFree, out);
#endif
    assert_int_equal(answer, 44);
}

static void launch_in_contexts_that_come_and_go(void)
{
    CUcontext own = push_new_cuda_context(0);
    ks_context *context = open_context(NULL, KS_MISS_COMPILE, NULL);
    ks_plan *plan = plan_lookup(context);
    for (int i = 0; i < 2; i++) {
        assert_looks_up(plan);
        destroy_cuda_context(own);
        assert_looks_up(plan);
        own = push_new_cuda_context(0);
    }
    destroy_cuda_context(own);
    ks_plan_release(plan);
    ks_context_release(context);
}

TEST(a_launch_runs_in_whichever_cuda_context_is_current_with_its_constants)
{
    in_processes(1, launch_in_contexts_that_come_and_go);
}

static void work_without_a_primary_context(void)
{
    CUcontext popped;
    CUstream own_stream;
    CUdeviceptr out;
    host_close();
    CUcontext own = push_new_cuda_context(0);
    ks_context *context = open_context(NULL, KS_MISS_COMPILE, NULL);
    ks_plan *plan = plan_lookup(context);
    assert_looks_up(plan);

    assert_cu(StreamCreate, &own_stream, CU_STREAM_NON_BLOCKING);
    assert_cu(MemAlloc, &out, sizeof(int32_t));
    assert_cu(CtxPopCurrent, &popped);
    assert_fails(ks_plan_launch(plan, (void *[]){&out}, 1, NULL), KS_ERROR_ARGUMENT,
                 "make yours current");
    assert_ok(ks_plan_launch(plan, (void *[]){&out}, 1, own_stream));
    assert_cu(StreamSynchronize, own_stream);

    int is_active;
    assert_cu(DevicePrimaryCtxGetState, 0, &(unsigned){0}, &is_active);
    assert_false(is_active);
    destroy_cuda_context(own);
    ks_plan_release(plan);
    ks_context_release(context);
    open_host_or_skip();
}

TEST(a_host_with_only_its_own_cuda_context_is_given_no_other)
{
    in_processes(1, work_without_a_primary_context);
}

/* The child has ten seconds. */
static void assert_child_succeeds(ks_status (*work)(void *user), void *user)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        _exit(work(user));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static ks_status use_inherited_context(void *context)
{
    const ks_layernorm_args args = norm(24, 512);
    ks_context *fresh;
    assert_fails(ks_layernorm(context, &args, stream), KS_ERROR_UNAVAILABLE, "forked");
    assert_fails(ks_context_wait(context), KS_ERROR_UNAVAILABLE, "forked");
    assert_fails(ks_context_create(NULL, &fresh), KS_ERROR_UNAVAILABLE, "forked");
    ks_context_release(context);
    return KS_OK;
}

static void fork_beside_a_background_thread(void)
{
    const ks_layernorm_args args = norm(24, 512);
    ks_context *context = open_context(NULL, KS_MISS_BACKGROUND, NULL);
    assert_fails(ks_layernorm(context, &args, stream), KS_ERROR_NOT_READY, "being compiled");
    assert_child_succeeds(use_inherited_context, context);
    assert_ok(ks_context_wait(context));
    assert_ok(ks_layernorm(context, &args, stream));
    assert_right_norm(&args);
    ks_context_release(context);
}

TEST(a_forked_child_is_told_that_it_has_no_gpu)
{
    skip_unless_malloc_survives_a_fork();
    in_processes(1, fork_beside_a_background_thread);
}

static ks_status reload_and_choose(void *results)
{
    const ks_problem problem = norm_problem(norm(8, 512));
    ks_device *gpu;
    ks_choice *choice = NULL;
    KSI_TRY(ks_results_reload(results));
    KSI_TRY(ks_device_from_name("H100", &gpu));
    ks_status status = ks_results_choose(results, gpu, &problem, 0, &choice);
    ks_choice_release(choice);
    ks_device_release(gpu);
    return status;
}

static ks_status fork_or_keep_busy(void *results, int lane)
{
    static atomic_bool is_done;
    while (lane == 1 && !is_done)
        KSI_TRY(reload_and_choose(results));
    for (int child = 0; lane == 0 && child < 10; child++)
        assert_child_succeeds(reload_and_choose, results);
    if (lane == 0)
        is_done = true;
    return KS_OK;
}

static void fork_beside_a_thread_that_chooses(void)
{
    ks_results *results;
    assert_ok(ks_results_open(NULL, &results));
    on_every_lane(fork_or_keep_busy, results);
    ks_results_release(results);
}

TEST(a_forked_child_chooses_from_results_that_other_threads_were_using)
{
    skip_unless_malloc_survives_a_fork();
    in_processes(1, fork_beside_a_thread_that_chooses);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launch_runs_in_whichever_cuda_context_is_current_with_its_constants),
        cmocka_unit_test(a_host_with_only_its_own_cuda_context_is_given_no_other),
        cmocka_unit_test(a_forked_child_is_told_that_it_has_no_gpu),
        cmocka_unit_test(a_forked_child_chooses_from_results_that_other_threads_were_using),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
