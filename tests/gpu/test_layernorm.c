/* LayerNorm on the GPU, through the public API, against fp64 on the host. An argument picks tests
 * by a pattern, such as "small_*". */
#include <math.h>

#include "layernorm_subject.h"

static ks_context *context;

TEST(random_shapes_and_options)
{
    uint64_t seed = 1;
    plans list = {.context = context};
    for (int i = 0; i < 300; i++) {
        subject *s = expecting(create_subject(random_recipe(&seed), &seed));
        if (i % 3 == 0)
            plans_add_chosen(&list, s);
        else
            plans_add_random(&list, s, &seed);
    }
    plans_check(&list);
}

/* Between them, these widths reach every size of team with every number of vectors. */
TEST(every_configuration)
{
    static const int64_t widths[] = {8,   16,  32,   64,   96,   128,   192,   256,   384,
                                     512, 768, 1024, 1528, 2040, 12280, 32760, 70000, 300000};
    uint64_t seed = 2;
    plans list = {.context = context};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (int odd = 0; odd <= 3; odd += 3) {
            recipe r = {.rows = 20000 / widths[i] + 3, .cols = widths[i] + odd, .statistics = true};
            subject *s = expecting(with_mixed_means(create_subject(r, &seed)));
            plans_add_all(&list, s);
        }
    }
    plans_check(&list);
}

TEST(a_mean_of_a_thousand_deviations)
{
    static const int64_t widths[] = {100, 4096, 262144, 3000001};
    uint64_t seed = 3;
    plans list = {.context = context};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (ks_dtype dtype = KS_F16; dtype <= KS_F32; dtype++) {
            recipe r = {.rows = i < 3 ? 3 : 1,
                        .cols = widths[i],
                        .dtype = dtype,
                        .mean = 1000,
                        .statistics = true};
            subject *s = expecting(create_subject(r, &seed));
            plans_add_chosen(&list, s);
        }
    }
    plans_check(&list);
}

TEST(rows_that_are_constant_or_have_an_outlier)
{
    uint64_t seed = 4;
    plans list = {.context = context};
    for (int64_t cols = 67; cols < 300000; cols *= 63) {
        recipe r = {.rows = 3, .cols = cols, .dtype = KS_F32, .no_bias = true};
        subject *s = create_subject(r, &seed);
        array_set(s->arrays[X], 0, 0, 12345.678);
        for (int64_t col = 0; col < cols; col++) {
            array_set(s->arrays[X], 1, col, 0);
            array_set(s->arrays[X], 2, col, 1000.1);
        }
        expecting(s);
        for (int64_t col = 0; col < cols; col++)
            array_expect(s->result, 2, col, 0, 0);
        plans_add_chosen(&list, s);
    }
    plans_check(&list);
}

/* The same row stands last in each batch, so its address and its place in a block differ too. */
static void check_batch_invariance(int64_t cols)
{
    static const int64_t batches[] = {1, 8, 4096};
    uint64_t seed = 5;
    plans list = {.context = context};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        recipe r = {.rows = cols > 1000 && batches[i] > 8 ? 30 : batches[i],
                    .cols = cols,
                    .dtype = KS_F32,
                    .no_scale = true,
                    .no_bias = true,
                    .batch_invariant = true,
                    .placement = batches[i] == 8 ? ANYWHERE : PACKED};
        subject *s = with_mixed_means(create_subject(r, &seed));
        for (int64_t col = 0; col < cols; col++)
            array_set(s->arrays[X], r.rows - 1, col, 0.3 + sin((double)col));
        plans_add_all(&list, expecting(s));
    }
    plans_check_alike(&list);
}

TEST(a_row_has_the_same_bits_in_any_batch)
{
    check_batch_invariance(24);
    check_batch_invariance(203);
    check_batch_invariance(4096);
    check_batch_invariance(50001);
}

/* With overlap a launch starts before the one whose output it reads has ended. */
TEST(a_chain_of_launches_keeps_its_order)
{
    enum { LAUNCHES = 200 };
    uint64_t seed = 6;
    recipe r = {.rows = 500,
                .cols = 1024,
                .dtype = KS_F32,
                .residual = true,
                .sum = true,
                .sum_in_place = true};
    subject *s = create_subject(r, &seed);
    plans list = {.context = context};
    plans_add_if_legal(&list, s, "overlap=false,prefetch_mib=0");
    plans_add_if_legal(&list, s, "overlap=true");
    plans_compile(&list);

    for (int64_t row = 0; row < r.rows; row++) {
        for (int64_t col = 0; col < r.cols; col++) {
            array_set(s->arrays[X], row, col, 0);
            array_set(s->arrays[RESIDUAL], row, col, (double)(row + col));
            array_expect(s->second_result, row, col, (double)(LAUNCHES * (row + col)), 0);
        }
    }
    for (size_t i = 0; i < list.count; i++) {
        subject_upload(s);
        for (int j = 0; j < LAUNCHES; j++)
            assert_ok(ks_plan_layernorm(list.items[i].plan, &s->layernorm, NULL));
        array_check(s->second_result, list.items[i].name);
    }
    plans_free(&list);
}

TEST(an_empty_problem_does_nothing)
{
    uint64_t seed = 7;
    subject *s = create_subject((recipe){.rows = 4, .cols = 64}, &seed);
    ks_layernorm_args no_rows = s->layernorm, no_cols = s->layernorm;
    no_rows.rows = no_cols.cols = 0;
    array_upload(s->result);
    assert_ok(ks_layernorm(context, &no_rows, NULL));
    assert_ok(ks_layernorm(context, &no_cols, NULL));
    array_check(s->result, "an empty problem");
    subject_free(s);
}

/* In place. Only the last rows are filled and checked: a 32-bit offset would not reach them. */
static void check_far_rows(int64_t cols)
{
    enum { CHECKED = 4 };
    uint64_t seed = 8;
    int64_t rows = (INT64_C(1) << 32) / cols + CHECKED;
    size_t bytes = (size_t)(rows * cols) * 2;
    if (device_free_bytes() < bytes + (1 << 28))
        skip();
    char *memory = device_allocate(bytes);
    device_fill(memory, 0, bytes);

    subject *s = create_subject((recipe){.rows = CHECKED, .cols = cols, .y_in_place = true}, &seed);
    array_place(s->result, memory + (rows - CHECKED) * cols * 2);
    expecting(s);
    s->layernorm.x = s->layernorm.y = memory;
    s->layernorm.rows = rows;
    plans list = {.context = context};
    plans_add_chosen(&list, s);
    plans_check(&list);
    device_free(memory);
}

TEST(more_than_two_to_the_32_elements)
{
    check_far_rows(128);
    check_far_rows(4099);
}

/* For compute-sanitizer: each kind of team and of access, in allocations of just the right size. */
TEST(small_cases_of_every_kind)
{
    static const int64_t widths[] = {5, 64, 251, 2048, 4099, 40000, 270001};
    uint64_t seed = 9;
    int64_t guard_bytes = array_guard_bytes;
    array_guard_bytes = 0;
    plans list = {.context = context};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        recipe plain = {.rows = 3, .cols = widths[i], .statistics = true};
        recipe fused = {.rows = 3,
                        .cols = widths[i],
                        .dtype = i % 2 ? KS_BF16 : KS_F32,
                        .group_rows = i % 2 ? 3 : 1,
                        .f32_weights = i % 4 == 1,
                        .placement = ANYWHERE,
                        .rms = true,
                        .residual = true,
                        .sum = true};
        subject *s = expecting(with_mixed_means(create_subject(plain, &seed)));
        plans_add_chosen(&list, s);
        plans_add_if_legal(&list, s, "vectors=4,cluster=1,preload=false,rows_per_block=1");
        plans_add_if_legal(&list, s, "vectors=4,cluster=1,rows_per_block=2");
        plans_add_if_legal(&list, s, "vectors=4,cluster=8,preload=false,rows_per_block=1");
        s = expecting(create_subject(fused, &seed));
        plans_add_random(&list, s, &seed);
    }
    array_guard_bytes = guard_bytes;
    plans_check(&list);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_cases_of_every_kind),
        cmocka_unit_test(an_empty_problem_does_nothing),
        cmocka_unit_test(a_mean_of_a_thousand_deviations),
        cmocka_unit_test(rows_that_are_constant_or_have_an_outlier),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_batch),
        cmocka_unit_test(a_chain_of_launches_keeps_its_order),
        cmocka_unit_test(more_than_two_to_the_32_elements),
        cmocka_unit_test(random_shapes_and_options),
        cmocka_unit_test(every_configuration),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ks_context_release(context);
    return failures;
}
