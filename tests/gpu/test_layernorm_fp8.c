/* The norms' FP8 output and quantization alone, against fp64 on the host. An argument picks tests
 * by a pattern, such as "small_*". */
#include <math.h>

#include "layernorm_subject.h"

static ks_context *context;

static recipe random_fp8_recipe(uint64_t *seed)
{
    recipe r = random_recipe(seed);
    r.out_dtype = random_one_in(seed, 3) ? KS_E5M2 : KS_E4M3;
    r.block_scales = random_one_in(seed, 2);
    r.transposed_scales = random_one_in(seed, 2);
    r.quantize_only = random_one_in(seed, 4);
    r.rms &= !r.quantize_only;
    r.statistics &= !r.quantize_only;
    r.y_in_place = false;
    return r;
}

TEST(random_shapes_and_options)
{
    uint64_t seed = 1;
    plans list = {.context = context};
    for (int i = 0; i < 200; i++) {
        subject *s = expecting(create_subject(random_fp8_recipe(&seed), &seed));
        if (i % 3 == 0)
            plans_add_chosen(&list, s);
        else
            plans_add_random(&list, s, &seed);
    }
    plans_check_repeatable(&list);
}

/* Rows with far means take a second exchange before the one for their scale, and others do not. */
TEST(every_configuration)
{
    static const int64_t widths[] = {24, 136, 387, 1528, 12280, 70003, 300000};
    uint64_t seed = 2;
    plans list = {.context = context};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (int block_scales = 0; block_scales <= 1; block_scales++) {
            recipe r = {.rows = 20000 / widths[i] + 3,
                        .cols = widths[i],
                        .out_dtype = KS_E4M3,
                        .block_scales = block_scales};
            plans_add_all(&list, expecting(with_mixed_means(create_subject(r, &seed))));
        }
    }
    plans_check(&list);
}

enum { SPECIAL_ROWS = 8 };

/* Each in a row of its own, and in the row's last, ragged block. The last row is left ordinary. */
static subject *with_special_values(subject *s)
{
    static const double lone_values[] = {NAN, INFINITY, -INFINITY};
    array *x = s->arrays[X];
    int64_t cols = s->layernorm.cols;
    for (int64_t row = 0; row < 3; row++)
        array_set(x, row, cols - 1, lone_values[row]);
    for (int64_t col = 0; col < cols; col++) {
        array_set(x, 3, col, 0);
        array_set(x, 4, col, 1e-38 * array_get(x, 4, col));
        array_set(x, 5, col, col % 2 ? -3.38e38 : 1e38 * array_get(x, 5, col));
        array_set(x, 6, col, col == cols - 1 ? -1e6 : array_get(x, 6, col));
    }
    return s;
}

TEST(zeros_extremes_infinities_and_nans)
{
    static const int64_t widths[] = {48, 1000, 4099, 140000};
    uint64_t seed = 3;
    plans list = {.context = context};
    for (size_t i = 0; i < 4 * sizeof widths / sizeof *widths; i++) {
        recipe r = {.rows = SPECIAL_ROWS,
                    .cols = widths[i / 4],
                    .dtype = KS_BF16,
                    .out_dtype = i & 1 ? KS_E5M2 : KS_E4M3,
                    .block_scales = i & 2,
                    .quantize_only = true,
                    .no_scale = true,
                    .no_bias = true};
        plans_add_chosen(&list, expecting(with_special_values(create_subject(r, &seed))));
    }
    plans_check(&list);
}

/* Columns past the end of a row normalize to -mean * rstd, which is far more than any real one. */
TEST(a_ragged_end_does_not_reach_the_scale)
{
    uint64_t seed = 4;
    plans list = {.context = context};
    for (int64_t cols = 131; cols < 2000; cols += 309) {
        recipe r = {.rows = 5,
                    .cols = cols,
                    .mean = 50,
                    .no_scale = true,
                    .no_bias = true,
                    .out_dtype = KS_E4M3};
        plans_add_chosen(&list, expecting(create_subject(r, &seed)));
        r.block_scales = true;
        plans_add_chosen(&list, expecting(create_subject(r, &seed)));
    }
    plans_check(&list);
}

TEST(a_row_has_the_same_bits_in_any_batch)
{
    static const int64_t batches[] = {1, 8, 300};
    for (int block_scales = 0; block_scales <= 1; block_scales++) {
        uint64_t seed = 5;
        plans list = {.context = context};
        for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
            recipe r = {.rows = batches[i],
                        .cols = 2560,
                        .placement = batches[i] == 8 ? ANYWHERE : PACKED,
                        .out_dtype = KS_E4M3,
                        .block_scales = block_scales,
                        .no_scale = true,
                        .no_bias = true,
                        .batch_invariant = true};
            subject *s = with_mixed_means(create_subject(r, &seed));
            for (int64_t col = 0; col < r.cols; col++)
                array_set(s->arrays[X], r.rows - 1, col, 0.3 + sin((double)col));
            plans_add_all(&list, expecting(s));
        }
        plans_check_alike(&list);
    }
}

/* For compute-sanitizer: each kind of team and of scale, in allocations of just the right size. */
TEST(small_cases_of_every_kind)
{
    static const int64_t widths[] = {5, 251, 2048, 40000, 140001};
    uint64_t seed = 6;
    int64_t guard_bytes = array_guard_bytes;
    array_guard_bytes = 0;
    plans list = {.context = context};
    for (size_t i = 0; i < 3 * sizeof widths / sizeof *widths; i++) {
        recipe r = {.rows = 3,
                    .cols = widths[i / 3],
                    .out_dtype = KS_E4M3,
                    .block_scales = i % 3 == 1 || i % 6 == 2,
                    .quantize_only = i % 3 == 2};
        subject *s = expecting(with_mixed_means(create_subject(r, &seed)));
        plans_add_chosen(&list, s);
        plans_add_if_legal(&list, s, "vectors=4,cluster=1,rows_per_block=2");
    }
    array_guard_bytes = guard_bytes;
    plans_check(&list);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_cases_of_every_kind),
        cmocka_unit_test(zeros_extremes_infinities_and_nans),
        cmocka_unit_test(a_ragged_end_does_not_reach_the_scale),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_batch),
        cmocka_unit_test(random_shapes_and_options),
        cmocka_unit_test(every_configuration),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    bool has_fp8 = ks_device_get_info(ks_context_device(context))->capability >= 89;
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = has_fp8 ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
    ks_context_release(context);
    return failures;
}
