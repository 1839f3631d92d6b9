/* GEMM on the GPU, through the public API, against fp64 on the host. An argument picks tests by a
 * pattern, such as "small_*". */
#include <math.h>

#include "gemm_subject.h"

static ks_context *context;

/* Several tiles each way with ragged edges, and enough of k to split and to wrap any ring. */
#define CHECK_SCHEDULES(recipes)                                                                   \
    gemm_check_schedules(context, (recipe){.m = 168, .n = 296, .k = 1136}, recipes,                \
                         KSI_COUNT(recipes))

TEST(schedules_in_each_layout)
{
    static const recipe recipes[] = {
        {BF16_NT, .m = 173},
        {.layout = KS_LAYOUT_NN, .bias = true, .activation = KS_ACTIVATION_GELU},
        {.layout = KS_LAYOUT_TN, .m = 173, .placement = PADDED, .c = true, .c_in_place = true},
        {.layout = KS_LAYOUT_TT,
         .m = 173,
         .n = 283,
         .k = 1101,
         .placement = ANYWHERE,
         .c = true,
         .bias = true},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_with_each_epilogue)
{
    static const recipe recipes[] = {
        {.layout = KS_LAYOUT_TN,
         .out_dtype = KS_F32,
         .c = true,
         .c_in_place = true,
         .bias = true,
         .scalars_on_gpu = true},
        {BF16_NT, .m = 77, .n = 136, .batch = 2, .outer_batch = 3, .c = true, .c_is_one_row = true,
         .bias = true, .bias_per_row = true, .activation = KS_ACTIVATION_GELU_EXACT},
        {BF16_NT, .n = 283, .out_dtype = KS_F32, .c = true, .scalars_on_gpu = true,
         .zero_beta = true},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_with_gating)
{
    static const recipe recipes[] = {
        {BF16_NT, GATED},
        {GATED, .m = 19, .bias = true, .batch = 2, .outer_batch = 2, .placement = PADDED},
        {GATED, .layout = KS_LAYOUT_TN, .n = 283, .out_dtype = KS_F32, .placement = PADDED},
        {GATED, .layout = KS_LAYOUT_TT, .n = 83, .placement = ANYWHERE},
        {FP8_ROWS, GATED, .bias = true},
        {FP8_BLOCKS, GATED},
        {.dtype = KS_E4M3, GATED, .fast_accumulate = true},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_of_fp8)
{
    static const recipe recipes[] = {
        {.dtype = KS_E4M3, .b_dtype = KS_E5M2, .out_dtype = KS_F16, .c = true},
        {.dtype = KS_E5M2, .b_dtype = KS_E4M3, .fast_accumulate = true, .no_scales = true},
        {FP8_ROWS, .m = 173, .bias = true, .activation = KS_ACTIVATION_GELU},
        {FP8_ROWS, .m = 77, .n = 131, .batch = 2, .outer_batch = 2, .out_dtype = KS_F32,
         .placement = PADDED},
        {FP8_BLOCKS, .m = 173, .transposed_scales = true},
        {FP8_BLOCKS, .m = 77, .n = 283, .k = 1101, .batch = 2, .out_dtype = KS_F32, .bias = true,
         .placement = ANYWHERE},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_of_f32)
{
    static const recipe recipes[] = {
        {TF32, .layout = KS_LAYOUT_NT, .m = 173, .bias = true},
        {TF32, .layout = KS_LAYOUT_NN, .c = true},
        {TF32, .layout = KS_LAYOUT_TT, .k = 1100, .batch = 2},
        {TF32, .layout = KS_LAYOUT_TN, .placement = ANYWHERE},
        {.dtype = KS_F32, .activation = KS_ACTIVATION_SILU},
    };
    CHECK_SCHEDULES(recipes);
}

TEST(schedules_of_thin_products)
{
    static const recipe recipes[] = {
        {BF16_NT, .m = 1, .k = 8200, .bias = true},
        {.m = 301, .n = 1, .k = 8200, .c = true},
        {.m = 5, .k = 8200, .batch = 2, .out_dtype = KS_F32},
        {.dtype = KS_F32, .layout = KS_LAYOUT_TN, .n = 3, .k = 8201, .placement = ANYWHERE},
        {FP8_BLOCKS, .m = 3, .k = 8208},
    };
    CHECK_SCHEDULES(recipes);
}

/* Without promotion, FP8's sums would be some percent too small. */
TEST(schedules_with_long_positive_sums)
{
    static const recipe recipes[] = {
        {.layout = KS_LAYOUT_TN, .out_dtype = KS_F32, .k = 100000, .values = ALL_POSITIVE},
        {.dtype = KS_E4M3, .out_dtype = KS_F32, .values = ALL_POSITIVE},
        {FP8_BLOCKS, .out_dtype = KS_F32, .values = ALL_POSITIVE},
    };
    gemm_check_schedules(context, (recipe){.m = 24, .n = 40, .k = 32768}, recipes,
                         KSI_COUNT(recipes));
}

TEST(schedules_with_saturating_values)
{
    static const recipe recipes[] = {
        {.values = SATURATING, .activation = KS_ACTIVATION_GELU},
        {FP8_ROWS, .b_dtype = KS_E5M2, .out_dtype = KS_F16, .values = SATURATING},
        {FP8_BLOCKS, GATED, .values = SATURATING},
    };
    CHECK_SCHEDULES(recipes);
}

/* Each block has several tiles, so buffers and barriers are used again, and stream-K has whole
 * tiles before its shared ones. */
TEST(schedules_with_many_waves)
{
    static const recipe recipes[] = {
        {BF16_NT, .batch = 300, .bias = true}, {FP8_BLOCKS, .batch = 150, .k = 1040},
        {TF32, .batch = 150, .k = 264},        {FP8_ROWS, GATED, .m = 2100, .n = 1304, .k = 16},
        {.m = 2100, .n = 2312, .k = 24},
    };
    gemm_check_schedules(context, (recipe){.m = 33, .n = 40, .k = 520}, recipes,
                         KSI_COUNT(recipes));
}

static recipe random_recipe(uint64_t *seed)
{
    recipe r = gemm_random_recipe(context, false, seed);
    r.m = random_size(seed, 700);
    r.n = random_size(seed, 700);
    r.k = random_one_in(seed, 25) ? 0 : random_size(seed, 3000);
    r.batch = random_one_in(seed, 4) ? random_between(seed, 2, 4) : 1;
    r.outer_batch = random_one_in(seed, 8) ? 2 : 1;
    r.c = random_one_in(seed, 3) && !r.gated;
    r.c_in_place = random_one_in(seed, 2);
    r.c_is_one_row = random_one_in(seed, 4);
    r.bias = random_one_in(seed, 3);
    r.bias_per_row = random_one_in(seed, 3) && !r.gated;
    r.shared_b = random_one_in(seed, 3);
    r.no_alpha = random_one_in(seed, 25);
    r.scalars_on_gpu = random_one_in(seed, 4) && !r.no_alpha;
    r.tf32 = random_one_in(seed, 2);
    r.batch_invariant = random_one_in(seed, 8);
    return r;
}

static void check_random_cases(uint64_t seed, int count, bool with_workspace)
{
    plans list = {.context = context, .workspace_bytes = with_workspace ? GEMM_ANY_WORKSPACE : 0};
    for (int i = 0; i < count; i++) {
        recipe r = random_recipe(&seed);
        r.no_workspace = !with_workspace;
        subject *s = gemm_expecting(gemm_subject(r, &seed));
        if (!with_workspace || i % 4 == 0)
            plans_add_chosen(&list, s);
        else
            plans_add_random(&list, s, &seed);
    }
    plans_check(&list);
}

TEST(random_shapes_and_options)
{
    check_random_cases(1, 240, true);
}

TEST(random_shapes_without_a_workspace)
{
    check_random_cases(2, 40, false);
}

/* Several tiles each way with ragged edges, and a ring that wraps. */
static void check_every_configuration(recipe r)
{
    uint64_t seed = 3;
    r.m = r.m ? r.m : 301;
    r.n = r.placement == PADDED ? 296 : 283; /* with and without stores by TMA */
    r.k = r.k ? r.k : 1100;
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    subject *s = gemm_expecting(gemm_subject(r, &seed));
    plans_add_all(&list, s);
    plans_check(&list);
}

TEST(every_configuration_of_nn)
{
    check_every_configuration((recipe){.placement = PADDED});
}

/* With a k so long that clusters get a seventh stage. */
TEST(every_configuration_of_nt)
{
    check_every_configuration(
        (recipe){.dtype = KS_BF16, .layout = KS_LAYOUT_NT, .k = 2100, .placement = PADDED});
}

TEST(every_configuration_of_tn_fused)
{
    check_every_configuration((recipe){.dtype = KS_BF16,
                                       .layout = KS_LAYOUT_TN,
                                       .placement = PADDED,
                                       .c = true,
                                       .bias = true,
                                       .activation = KS_ACTIVATION_GELU});
}

TEST(every_configuration_of_tt_unaligned)
{
    check_every_configuration((recipe){.layout = KS_LAYOUT_TT});
}

/* Between them, these two have each operand each way. */
TEST(every_configuration_of_f32)
{
    for (int tf32 = 0; tf32 <= 1; tf32++) {
        check_every_configuration((recipe){.dtype = KS_F32, .placement = PADDED, .tf32 = tf32});
        check_every_configuration((recipe){.dtype = KS_F32, .layout = KS_LAYOUT_TT, .tf32 = tf32});
    }
}

TEST(every_configuration_of_a_thin_product)
{
    check_every_configuration((recipe){.m = 3, .layout = KS_LAYOUT_NT, .placement = PADDED});
}

TEST(every_configuration_of_gated_fp8_in_blocks)
{
    if (!serves_fp8(context))
        skip();
    check_every_configuration((recipe){FP8_BLOCKS, GATED, .placement = PADDED});
}

/* The same row of A stands last in each batch, and is launched with configurations at random. */
static void check_batch_invariance(recipe r)
{
    enum { N = 256, K = 2048, CONFIGURATIONS = 4 };
    static const int64_t batches[] = {1, 8, 300};
    uint64_t seed = 4;
    r.n = N;
    r.k = K;
    r.layout = KS_LAYOUT_NT;
    r.batch_invariant = true;
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        r.m = batches[i];
        subject *s = gemm_subject(r, &seed);
        array_randomize(s->arrays[B], &(uint64_t){5}, 0, 1);
        for (int64_t col = 0; col < K; col++)
            array_set(s->arrays[A], r.m - 1, col, sin((double)col));
        plans_add_chosen(&list, gemm_expecting(s));
        assert_true(is_fp8(r.dtype) || plans_add_matching(&list, s, "kernel=portable", &seed));
        for (int j = 0; j < CONFIGURATIONS; j++)
            plans_add_random(&list, s, &seed);
    }
    plans_check_alike(&list);
}

TEST(a_row_has_the_same_bits_in_any_batch)
{
    check_batch_invariance((recipe){.dtype = KS_F16});
    check_batch_invariance((recipe){.dtype = KS_BF16, .out_dtype = KS_F32});
    check_batch_invariance((recipe){.dtype = KS_F32});
    if (serves_fp8(context))
        check_batch_invariance((recipe){.dtype = KS_E4M3, .out_dtype = KS_F32, .no_scales = true});
    check_batch_invariance((recipe){TF32});
}

TEST(an_empty_problem_does_nothing)
{
    uint64_t seed = 6;
    subject *s = gemm_subject((recipe){.m = 8, .n = 8, .k = 8}, &seed);
    ks_gemm_args no_rows = s->gemm, no_cols = s->gemm;
    no_rows.m = no_cols.n = 0;
    array_upload(s->arrays[D]);
    assert_ok(ks_gemm(context, &no_rows, NULL));
    assert_ok(ks_gemm(context, &no_cols, NULL));
    array_check(s->arrays[D], "an empty problem");
    subject_free(s);
}

/* Only the last rows are filled and checked: a 32-bit offset would not reach them. */
static void check_far_rows(int64_t n)
{
    enum { K = 64, CHECKED = 4 };
    uint64_t seed = 7;
    int64_t m = (INT64_C(1) << 32) / n + CHECKED;
    size_t a_bytes = (size_t)m * K * 2, d_bytes = (size_t)(m * n) * 2;
    if (device_free_bytes() < a_bytes + d_bytes + (1 << 28))
        skip();
    char *a = device_allocate(a_bytes), *d = device_allocate(d_bytes);
    device_fill(a, 0, a_bytes);

    subject *s =
        gemm_subject((recipe){.m = CHECKED, .n = n, .k = K, .layout = KS_LAYOUT_NT}, &seed);
    array_place(s->arrays[A], a + (m - CHECKED) * K * 2);
    array_place(s->arrays[D], d + (m - CHECKED) * n * 2);
    gemm_expecting(s);
    s->gemm.a = a;
    s->gemm.d = d;
    s->gemm.m = m;

    ks_problem_release(s->problem);
    assert_ok(ks_gemm_problem(&s->gemm, &s->problem));
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    plans_add_chosen(&list, s);
    plans_add_if_legal(&list, s, "kernel=portable,tile_m=64,tile_n=64,stages=3");
    plans_check(&list);
    device_free(a);
    device_free(d);
}

TEST(more_than_two_to_the_32_outputs)
{
    check_far_rows(32768);
    check_far_rows(50257);
}

/* For compute-sanitizer, in allocations of just the right size. */
static void check_small_cases(const recipe *recipes, size_t count)
{
    int64_t guard_bytes = array_guard_bytes;
    array_guard_bytes = 0;
    gemm_check_schedules(context, (recipe){.m = 77, .n = 136, .k = 528}, recipes, count);
    array_guard_bytes = guard_bytes;
}

TEST(small_cases_of_every_kind)
{
    static const recipe recipes[] = {
        {BF16_NT, .m = 5, .bias = true},
        {.layout = KS_LAYOUT_TT,
         .m = 67,
         .n = 69,
         .k = 571,
         .batch = 2,
         .placement = ANYWHERE,
         .c = true},
        {TF32, .k = 268, .c = true, .bias = true, .bias_per_row = true},
        {FP8_BLOCKS, .k = 272},
        {FP8_ROWS, GATED, .bias = true},
        {.m = 9, .n = 9, .no_alpha = true, .c = true, .c_in_place = true},
    };
    check_small_cases(recipes, KSI_COUNT(recipes));
}

/* sanitize.sh says why this one stands apart. */
TEST(small_block_scales_in_reused_stages)
{
    check_small_cases(&(recipe){FP8_BLOCKS, .k = 2576}, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_in_each_layout),
        cmocka_unit_test(schedules_with_each_epilogue),
        cmocka_unit_test(schedules_with_gating),
        cmocka_unit_test(schedules_of_fp8),
        cmocka_unit_test(schedules_of_f32),
        cmocka_unit_test(schedules_of_thin_products),
        cmocka_unit_test(schedules_with_long_positive_sums),
        cmocka_unit_test(schedules_with_saturating_values),
        cmocka_unit_test(schedules_with_many_waves),
        cmocka_unit_test(random_shapes_and_options),
        cmocka_unit_test(random_shapes_without_a_workspace),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_batch),
        cmocka_unit_test(an_empty_problem_does_nothing),
        cmocka_unit_test(more_than_two_to_the_32_outputs),
        cmocka_unit_test(small_cases_of_every_kind),
        cmocka_unit_test(small_block_scales_in_reused_stages),
        cmocka_unit_test(every_configuration_of_nn),
        cmocka_unit_test(every_configuration_of_nt),
        cmocka_unit_test(every_configuration_of_tn_fused),
        cmocka_unit_test(every_configuration_of_tt_unaligned),
        cmocka_unit_test(every_configuration_of_f32),
        cmocka_unit_test(every_configuration_of_a_thin_product),
        cmocka_unit_test(every_configuration_of_gated_fp8_in_blocks),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ks_context_release(context);
    return failures;
}
