/* GEMM beside other work: on several streams at once, in graphs, and straight after the kernel that
 * writes one of its inputs. An argument picks tests by a pattern. */
#include "gemm_subject.h"

enum { NAN_BYTE = 0xff };

static ks_context *context;

/* All of these need a workspace. */
static const char *const stream_k_schedules[] = {
    "kernel=hopper,stream_k=aligned",
    "kernel=hopper,stream_k=even",
    "kernel=portable,stream_k!=off",
    "kernel=vector,stream_k!=off",
};

static void give_workspace(const planned *item)
{
    ks_gemm_args *args = &item->subject->gemm;
    args->workspace_bytes = ks_plan_get_choice(item->plan)->workspace_bytes;
    args->workspace = device_allocate(args->workspace_bytes);
    device_fill(args->workspace, NAN_BYTE, args->workspace_bytes);
}

/* `copies` products of their own for each of those schedules that the GPU has. */
static plans stream_k_plans(int copies)
{
    uint64_t seed = 1;
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    for (size_t i = 0; i < KSI_COUNT(stream_k_schedules) * copies; i++) {
        const recipe r = {BF16_NT, .m = 7, .n = 328, .k = 8200, .scalars_on_gpu = true};
        subject *s = gemm_expecting(gemm_subject(r, &seed));
        if (!plans_add_matching(&list, s, stream_k_schedules[i / copies], &(uint64_t){2}))
            subject_free(s);
    }
    assert_true(list.count > 0);
    plans_compile(&list);
    for (size_t i = 0; i < list.count; i++)
        give_workspace(&list.items[i]);
    return list;
}

static void free_with_workspaces(plans *list)
{
    for (size_t i = 0; i < list->count; i++)
        device_free(list->items[i].subject->gemm.workspace);
    plans_free(list);
}

/* Each wants the whole GPU, so none may count on all its blocks running at once. */
TEST(stream_k_gives_the_same_bits_on_concurrent_streams)
{
    enum { LAUNCHES = 50 };
    plans list = stream_k_plans(2);
    uint64_t alone[2 * KSI_COUNT(stream_k_schedules)];
    ks_stream streams[KSI_COUNT(alone)];
    for (size_t i = 0; i < list.count; i++) {
        const planned *item = &list.items[i];
        subject_upload(item->subject);
        assert_ok(gemm_enqueue(item->subject, context, item->plan, NULL));
        assert_true(subject_is_right(item->subject, item->name));
        alone[i] = array_hash(item->subject->result);
        array_upload(item->subject->result);
        streams[i] = device_create_stream();
    }
    assert_true(device_wait());
    for (size_t turn = 0; turn < LAUNCHES * list.count; turn++) {
        const planned *item = &list.items[turn % list.count];
        assert_ok(gemm_enqueue(item->subject, context, item->plan, streams[turn % list.count]));
    }
    assert_true(device_wait());
    for (size_t i = 0; i < list.count; i++) {
        assert_true(subject_is_right(list.items[i].subject, list.items[i].name));
        assert_int_equal(array_hash(list.items[i].subject->result), alone[i]);
        device_destroy_stream(streams[i]);
    }
    free_with_workspaces(&list);
}

/* Launches that follow each other overlap, and must still take turns in their one workspace. */
TEST(a_graph_of_products_that_share_a_workspace_is_replayed_with_other_inputs)
{
    enum { SHARED_BYTES = 64 << 20, REPLAYS = 3 };
    plans list = stream_k_plans(2);
    void *workspace = device_allocate(SHARED_BYTES);
    ks_stream stream = device_create_stream();
    device_begin_capture(stream);
    for (size_t i = 0; i < list.count; i++) {
        ks_gemm_args args = list.items[i].subject->gemm;
        args.workspace = workspace;
        args.workspace_bytes = SHARED_BYTES;
        assert_ok(ks_plan_gemm(list.items[i].plan, &args, stream));
    }
    void *graph = device_end_capture(stream);

    for (uint64_t replay = 0, seed = 3; replay < REPLAYS; replay++) {
        for (size_t i = 0; i < list.count; i++) {
            subject *s = list.items[i].subject;
            array_randomize(s->arrays[A], &seed, 0, 1);
            array_set(s->arrays[SCALARS], 0, 0, 0.01 * (double)(replay + 1));
            subject_upload(gemm_expecting(s));
        }
        device_replay(graph);
        for (size_t i = 0; i < list.count; i++)
            assert_true(subject_is_right(list.items[i].subject, list.items[i].name));
    }
    device_destroy_graph(graph);
    device_destroy_stream(stream);
    device_free(workspace);
    free_with_workspaces(&list);
}

TEST(a_plan_that_needs_a_workspace_refuses_to_run_without)
{
    plans list = stream_k_plans(1);
    for (size_t i = 0; i < list.count; i++) {
        ks_gemm_args args = list.items[i].subject->gemm;
        args.workspace_bytes--;
        assert_fails(ks_plan_gemm(list.items[i].plan, &args, NULL), KS_ERROR_ARGUMENT, "workspace");
    }
    free_with_workspaces(&list);
}

enum { SLOW_K = 1 << 15, ZERO_BYTES = 64 << 20 };

/* Fills `to` with NaN. Then a slow product of zeros, which lets the next kernel start early, writes
 * the elements of `from` there. */
static void copy_late(const array *from, const array *to, ks_dtype dtype, const void *zeros)
{
    const array_shape *shape = array_shape_of(to);
    device_fill(array_address(to), NAN_BYTE,
                (size_t)(shape->rows * shape->cols) * (dtype == KS_F32 ? 4 : 2));
    const ks_gemm_args args = {
        KS_GEMM_ARGS_INIT, .beta = 1,        .m = shape->rows,         .n = shape->cols,
        .k = SLOW_K,       .dtype = KS_BF16, .out_dtype = dtype,       .layout = KS_LAYOUT_NT,
        .a = zeros,        .b = zeros,       .c = array_address(from), .d = array_address(to)};
    assert_ok(ks_gemm(context, &args, NULL));
}

static void check_late_inputs(recipe r, const void *zeros)
{
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    subject *s = gemm_expecting(gemm_subject(r, &(uint64_t){4}));
    subject *twin = gemm_subject(r, &(uint64_t){4});
    gemm_add_schedules(&list, s, &(uint64_t){5});
    plans_compile(&list);
    subject_upload(twin);
    for (size_t i = 0; i < list.count; i++) {
        give_workspace(&list.items[i]);
        for (int input = A; input <= SCALARS; input++) {
            bool is_factor = input == A || input == B || input == UP;
            if (!s->arrays[input] || (is_factor && is_fp8(r.dtype)))
                continue;
            subject_upload(s);
            copy_late(twin->arrays[input], s->arrays[input], input >= A_SCALES ? KS_F32 : KS_BF16,
                      zeros);
            assert_ok(gemm_enqueue(s, context, list.items[i].plan, NULL));
            array_check(s->result, list.items[i].name);
        }
        device_free(s->gemm.workspace);
    }
    subject_free(twin);
    plans_free(&list);
}

TEST(no_input_is_read_before_the_previous_kernel_has_written_it)
{
    void *zeros = device_allocate(ZERO_BYTES);
    device_fill(zeros, 0, ZERO_BYTES);
    check_late_inputs((recipe){BF16_NT, .m = 8, .n = 64, .k = 1024, .c = true, .bias = true,
                               .scalars_on_gpu = true},
                      zeros);
    check_late_inputs((recipe){BF16_NT, .m = 8, .n = 64, .k = 1024, .c = true, .bias = true,
                               .scalars_on_gpu = true},
                      zeros);
    if (serves_fp8(context))
        check_late_inputs((recipe){FP8_BLOCKS, .m = 8, .n = 64, .k = 1024}, zeros);
    device_free(zeros);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stream_k_gives_the_same_bits_on_concurrent_streams),
        cmocka_unit_test(a_graph_of_products_that_share_a_workspace_is_replayed_with_other_inputs),
        cmocka_unit_test(a_plan_that_needs_a_workspace_refuses_to_run_without),
        cmocka_unit_test(no_input_is_read_before_the_previous_kernel_has_written_it),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ks_context_release(context);
    return failures;
}
