/* Grouped GEMM on the GPU, against fp64 on the host. An argument picks tests by a pattern. */
#include "gemm_subject.h"

static ks_context *context;

#define CHECK_SCHEDULES(recipes)                                                                   \
    gemm_check_schedules(context, (recipe){.groups = 9, .m = 517, .n = 296, .k = 400}, recipes,    \
                         KSI_COUNT(recipes))

TEST(schedules_of_16_bit_types)
{
    static const recipe recipes[] = {
        {BF16_NT},
        {.routing = SHORT, .placement = PADDED, .activation = KS_ACTIVATION_GELU},
        {BF16_NT, GATED, .routing = IN_ONE_GROUP},
        {GATED, .n = 283, .out_dtype = KS_F32, .placement = PADDED},
        {BF16_NT, .k = 401, .placement = ANYWHERE},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_of_fp8)
{
    static const recipe recipes[] = {
        {FP8_ROWS, .b_dtype = KS_E5M2, .routing = SHORT, .values = SATURATING},
        {FP8_BLOCKS, .transposed_scales = true, .values = ALL_POSITIVE},
        {FP8_ROWS, GATED, .fast_accumulate = true},
        {FP8_BLOCKS, GATED, .placement = PADDED},
        {.dtype = KS_E4M3, .out_dtype = KS_F32},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_with_many_groups)
{
    static const recipe recipes[] = {
        {BF16_NT, .m = 9000},
        {FP8_BLOCKS, .m = 100},
        {.groups = 65536, .m = 3000, .n = 8, .k = 8},
    };
    gemm_check_schedules(context, (recipe){.groups = 1024, .n = 40, .k = 144}, recipes,
                         KSI_COUNT(recipes));
}

/* One capture, with each kind of routing in turn, bad ones too. */
static void check_replays(const planned *item, uint64_t *seed)
{
    subject *s = item->subject;
    ks_stream stream = device_create_stream();
    device_begin_capture(stream);
    assert_ok(gemm_enqueue(s, context, item->config ? item->plan : NULL, stream));
    void *graph = device_end_capture(stream);
    for (int turn = 0; turn < 2 * (BAD_ENDS + 1); turn++) {
        gemm_route(s, (routing)(turn % (BAD_ENDS + 1)), seed);
        subject_upload(gemm_expecting(s));
        device_replay(graph);
        assert_true(subject_is_right(s, item->name));
    }
    device_destroy_graph(graph);
    device_destroy_stream(stream);
}

TEST(a_graph_is_replayed_with_other_routings)
{
    uint64_t seed = 2;
    plans list = {.context = context};
    recipe r = {BF16_NT, .groups = 40, .m = 300, .n = 72, .k = 144};
    gemm_add_schedules(&list, gemm_subject(r, &seed), &seed);
    r = (recipe){FP8_BLOCKS, GATED, .groups = 5, .m = 300, .n = 72, .k = 144};
    if (serves_fp8(context))
        gemm_add_schedules(&list, gemm_subject(r, &seed), &seed);
    plans_compile(&list);
    for (size_t i = 0; i < list.count; i++)
        check_replays(&list.items[i], &seed);
    plans_free(&list);
}

TEST(random_routings_shapes_and_options)
{
    uint64_t seed = 3;
    plans list = {.context = context};
    for (int i = 0; i < 80; i++) {
        recipe r = gemm_random_recipe(context, true, &seed);
        r.groups = random_size(&seed, 200);
        r.m = random_size(&seed, 2000);
        r.n = random_size(&seed, 400);
        r.k = random_one_in(&seed, 25) ? 0 : random_size(&seed, 700);
        r.routing = (routing)random_between(&seed, UNEVEN, BAD_ENDS);
        r.routing = r.routing == NO_ROWS ? UNEVEN : r.routing;
        subject *s = gemm_expecting(gemm_subject(r, &seed));
        if (i % 4 == 0)
            plans_add_chosen(&list, s);
        else
            plans_add_random(&list, s, &seed);
    }
    plans_check(&list);
}

TEST(every_configuration_of_nt)
{
    uint64_t seed = 4;
    plans list = {.context = context};
    recipe r = {BF16_NT, .groups = 7, .m = 901, .n = 296, .k = 1104, .routing = SHORT};
    plans_add_all(&list, gemm_expecting(gemm_subject(r, &seed)));
    plans_check(&list);
}

/* On Hopper, tiles whose height varies then get a block for each job. */
TEST(every_configuration_with_long_k)
{
    uint64_t seed = 5;
    plans list = {.context = context};
    recipe r = {BF16_NT, .groups = 3, .m = 450, .n = 136, .k = 16400};
    plans_add_all(&list, gemm_expecting(gemm_subject(r, &seed)));
    plans_check(&list);
}

/* For compute-sanitizer, in allocations of just the right size. */
TEST(small_cases_with_bad_ends)
{
    static const recipe recipes[] = {
        {BF16_NT, .routing = BAD_ENDS},
        {FP8_BLOCKS, .routing = BAD_ENDS},
        {FP8_ROWS, GATED, .routing = BAD_ENDS},
    };
    int64_t guard_bytes = array_guard_bytes;
    array_guard_bytes = 0;
    gemm_check_schedules(context, (recipe){.groups = 37, .m = 203, .n = 136, .k = 272}, recipes,
                         KSI_COUNT(recipes));
    array_guard_bytes = guard_bytes;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_of_16_bit_types),
        cmocka_unit_test(schedules_of_fp8),
        cmocka_unit_test(schedules_with_many_groups),
        cmocka_unit_test(a_graph_is_replayed_with_other_routings),
        cmocka_unit_test(random_routings_shapes_and_options),
        cmocka_unit_test(small_cases_with_bad_ends),
        cmocka_unit_test(every_configuration_of_nt),
        cmocka_unit_test(every_configuration_with_long_k),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ks_context_release(context);
    return failures;
}
