/* The norms' backward pass on the GPU, through the public API, against fp64 on the host. An
 * argument picks tests by a pattern, such as "small_*". */
#include <math.h>

#include "norm_arrays.h"
#include "plans.h"

enum { WORKSPACE_BYTES = 64 << 20, GUARD_BYTES = 4096, POISON = 0xff };

static ks_context *context;
static char *workspace;

/* What to test. Left out, it is all three gradients of f16 LayerNorm with a weight. */
typedef struct recipe {
    norm_layout layout;
    ks_dtype dtype;
    double mean; /* of x, in deviations */
    bool rms, no_weight, f32_weights, dresidual, in_place, no_dx, no_dweight, no_dbias;
} recipe;

enum { DY, X, WEIGHT, MEAN, RSTD, DRESIDUAL, DX, DWEIGHT, DBIAS };

/* Offers just what the choice asks for, full of NaN, and checks the bytes on either side of it. */
static ks_status launch(const subject *s, ks_context *launcher, const ks_plan *plan)
{
    ks_layernorm_backward_args args = s->backward;
    if (plan)
        args.workspace_bytes = ks_plan_get_choice(plan)->workspace_bytes;
    else
        assert_ok(ks_layernorm_backward_workspace(launcher, &args, &args.workspace_bytes));
    assert_true(args.workspace_bytes <= WORKSPACE_BYTES);
    args.workspace = workspace + GUARD_BYTES;
    device_fill(workspace, POISON, GUARD_BYTES + args.workspace_bytes + GUARD_BYTES);
    ks_status status = plan ? ks_plan_layernorm_backward(plan, &args, NULL)
                            : ks_layernorm_backward(launcher, &args, NULL);

    unsigned char guards[2 * GUARD_BYTES];
    device_download(guards, workspace, GUARD_BYTES);
    device_download(guards + GUARD_BYTES, workspace + GUARD_BYTES + args.workspace_bytes,
                    GUARD_BYTES);
    for (size_t i = 0; i < sizeof guards; i++)
        if (guards[i] != POISON)
            fail_test("a launch wrote outside its workspace of %zu bytes", args.workspace_bytes);
    return status;
}

/* As the forward pass would have saved them. */
static void set_statistics(subject *s)
{
    array **a = s->arrays;
    double cols = (double)s->backward.cols;
    for (int64_t row = 0; row < s->backward.rows; row++) {
        double mean = 0, variance = 0;
        for (int64_t col = 0; col < s->backward.cols && a[MEAN]; col++)
            mean += array_get(a[X], row, col) / cols;
        for (int64_t col = 0; col < s->backward.cols; col++)
            variance += pow(array_get(a[X], row, col) - mean, 2) / cols;
        if (a[MEAN])
            array_set(a[MEAN], row, 0, mean);
        array_set(a[RSTD], row, 0, 1 / sqrt(variance + 1e-5));
    }
}

static void create_arrays(subject *s, const recipe *r, uint64_t *seed)
{
    array **a = s->arrays;
    ks_layernorm_backward_args *args = &s->backward;
    const norm_layout layout = r->layout;
    a[DY] = randomized(
        norm_rows("dy", r->dtype, layout, &args->dy_stride, &args->dy_group_stride, seed), seed,
        0.1, 1);
    a[X] =
        randomized(norm_rows("x", r->dtype, layout, &args->x_stride, &args->x_group_stride, seed),
                   seed, r->mean, 1);
    a[MEAN] = r->rms ? NULL : norm_per_row("mean", layout);
    a[RSTD] = norm_per_row("rstd", layout);
    if (!r->no_weight)
        a[WEIGHT] =
            randomized(norm_per_column("weight", args->weight_dtype, layout, seed), seed, 1, 0.5);
    if (r->dresidual)
        a[DRESIDUAL] = randomized(norm_rows("dresidual", r->dtype, layout, &args->dresidual_stride,
                                            &args->dresidual_group_stride, seed),
                                  seed, 0, 1);
    if (!r->no_dweight)
        a[DWEIGHT] = norm_per_column("dweight", args->weight_dtype, layout, seed);
    if (!r->no_dbias)
        a[DBIAS] = norm_per_column("dbias", args->weight_dtype, layout, seed);

    if (!r->no_dx && r->dresidual && r->in_place) {
        s->result = a[DRESIDUAL];
        args->dx_stride = args->dresidual_stride;
        args->dx_group_stride = args->dresidual_group_stride;
    } else if (!r->no_dx) {
        s->result = a[DX] =
            norm_rows("dx", r->dtype, layout, &args->dx_stride, &args->dx_group_stride, seed);
    }
}

static double normalized(const subject *s, int64_t row, int64_t col)
{
    double mean = s->arrays[MEAN] ? array_get(s->arrays[MEAN], row, 0) : 0;
    return (array_get(s->arrays[X], row, col) - mean) * array_get(s->arrays[RSTD], row, 0);
}

static double weighted(const subject *s, int64_t row, int64_t col)
{
    double weight = s->arrays[WEIGHT] ? array_get(s->arrays[WEIGHT], 0, col) : 1;
    return array_get(s->arrays[DY], row, col) * weight;
}

/* A sum, and that of its terms' magnitudes, to which its error in fp32 is proportional. */
typedef struct total {
    double value, size;
} total;

static const double ERROR = 5e-7;

static void add(total *sum, double term)
{
    *sum = (total){sum->value + term, sum->size + fabs(term)};
}

static void expect_row(subject *s, int64_t row)
{
    double cols = (double)s->backward.cols, rstd = array_get(s->arrays[RSTD], row, 0);
    total average_g = {0}, average_gn = {0};
    for (int64_t col = 0; col < s->backward.cols; col++) {
        add(&average_g, s->backward.rms ? 0 : weighted(s, row, col) / cols);
        add(&average_gn, weighted(s, row, col) * normalized(s, row, col) / cols);
    }
    for (int64_t col = 0; col < s->backward.cols; col++) {
        double g = weighted(s, row, col), n = normalized(s, row, col);
        double added = s->arrays[DRESIDUAL] ? array_get(s->arrays[DRESIDUAL], row, col) : 0;
        double size = rstd * (fabs(g) + average_g.size + fabs(n) * average_gn.size) + fabs(added);
        array_expect(s->result, row, col,
                     rstd * (g - average_g.value - n * average_gn.value) + added, ERROR * size);
    }
}

static void expect_column(subject *s, int64_t col)
{
    total dweight = {0}, dbias = {0};
    for (int64_t row = 0; row < s->backward.rows; row++) {
        add(&dweight, array_get(s->arrays[DY], row, col) * normalized(s, row, col));
        add(&dbias, array_get(s->arrays[DY], row, col));
    }
    if (s->arrays[DWEIGHT])
        array_expect(s->arrays[DWEIGHT], 0, col, dweight.value, ERROR * dweight.size);
    if (s->arrays[DBIAS])
        array_expect(s->arrays[DBIAS], 0, col, dbias.value, ERROR * dbias.size);
}

static subject *create_subject(recipe r, uint64_t *seed)
{
    subject *s = subject_create();
    ks_layernorm_backward_args *args = &s->backward;
    r.dtype = r.dtype ? r.dtype : KS_F16;
    s->launch = launch;
    *args = (ks_layernorm_backward_args){KS_LAYERNORM_BACKWARD_ARGS_INIT,
                                         .dtype = r.dtype,
                                         .weight_dtype = r.f32_weights ? KS_F32 : r.dtype,
                                         .rows = r.layout.rows,
                                         .cols = r.layout.cols,
                                         .group_rows = r.layout.group_rows,
                                         .rms = r.rms};
    create_arrays(s, &r, seed);
    set_statistics(s);
    args->dy = array_address(s->arrays[DY]);
    args->x = array_address(s->arrays[X]);
    args->weight = array_address(s->arrays[WEIGHT]);
    args->mean = array_address(s->arrays[MEAN]);
    args->rstd = array_address(s->arrays[RSTD]);
    args->dresidual = array_address(s->arrays[DRESIDUAL]);
    args->dx = array_address(s->result);
    args->dweight = array_address(s->arrays[DWEIGHT]);
    args->dbias = array_address(s->arrays[DBIAS]);
    assert_ok(ks_layernorm_backward_problem(args, &s->problem));

    for (int64_t row = 0; s->result && row < args->rows; row++)
        expect_row(s, row);
    for (int64_t col = 0; col < args->cols; col++)
        expect_column(s, col);
    return s;
}

static plans empty_list(void)
{
    return (plans){.context = context, .workspace_bytes = WORKSPACE_BYTES};
}

static recipe random_recipe(uint64_t *seed)
{
    recipe r = {.layout = norm_random_layout(seed, 200000)};
    r.dtype = (ks_dtype)random_between(seed, KS_F16, KS_F32);
    r.mean = random_one_in(seed, 4) ? 30 : 0.5;
    r.rms = random_one_in(seed, 3);
    r.no_weight = random_one_in(seed, 4);
    r.f32_weights = random_one_in(seed, 3);
    r.dresidual = random_one_in(seed, 3);
    r.in_place = random_one_in(seed, 2);
    r.no_dweight = random_one_in(seed, 4);
    r.no_dbias = random_one_in(seed, 3);
    r.no_dx = random_one_in(seed, 5) && !(r.no_dweight && r.no_dbias);
    return r;
}

TEST(random_shapes_and_options)
{
    uint64_t seed = 1;
    plans list = empty_list();
    for (int i = 0; i < 240; i++) {
        subject *s = create_subject(random_recipe(&seed), &seed);
        if (i % 4 == 0)
            plans_add_chosen(&list, s);
        else
            plans_add_random(&list, s, &seed);
    }
    plans_check_repeatable(&list);
}

/* Between them, these widths reach every size of team with every number of vectors. */
TEST(every_configuration)
{
    static const int64_t widths[] = {8, 32, 96, 131, 256, 768, 1531, 4096, 16384, 20000};
    uint64_t seed = 2;
    plans list = empty_list();
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        recipe r = {{.rows = 30000 / widths[i] + 3, .cols = widths[i]}, .f32_weights = true};
        plans_add_all(&list, create_subject(r, &seed));
    }
    plans_check(&list);
}

/* So many that each team of the persistent kernel goes round its ring more than once. */
TEST(many_rows)
{
    static const int64_t widths[] = {40, 515, 1024};
    static const char *const settings[] = {
        "kernel=persistent,vectors=1,rows_per_block=8,stages=2",
        "kernel=persistent,vectors=1,rows_per_block=2,stages=4,blocks_per_sm=2",
        "kernel=persistent,vectors=2,rows_per_block=2,stages=3",
        "kernel=persistent,vectors=4,rows_per_block=2,stages=4", "kernel=striped"};
    uint64_t seed = 3;
    plans list = empty_list();
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        recipe r = {{.rows = widths[i] < 100 ? 30001 : 3003, .cols = widths[i]},
                    .f32_weights = true,
                    .dresidual = true,
                    .in_place = true};
        subject *s = create_subject(r, &seed);
        plans_add_chosen(&list, s);
        for (size_t j = 0; j < sizeof settings / sizeof *settings; j++)
            plans_add_if_legal(&list, s, settings[j]);
    }
    plans_check_repeatable(&list);
}

TEST(it_is_right_without_a_workspace)
{
    uint64_t seed = 4;
    subject *s = create_subject((recipe){{.rows = 20000, .cols = 64}, .dtype = KS_BF16}, &seed);
    size_t wanted;
    assert_ok(ks_layernorm_backward_workspace(context, &s->backward, &wanted));
    assert_true(wanted > 0);
    subject_upload(s);
    assert_ok(ks_layernorm_backward(context, &s->backward, NULL));
    for (size_t i = 0; i < SUBJECT_ARRAYS; i++)
        array_check(s->arrays[i], "with no workspace");
    subject_free(s);
}

TEST(the_sums_over_no_rows_are_zero)
{
    uint64_t seed = 5;
    plans list = empty_list();
    plans_add_all(&list, create_subject((recipe){{.rows = 0, .cols = 100}, .no_dx = true}, &seed));
    plans_add_chosen(&list,
                     create_subject((recipe){{.rows = 0, .cols = 4096}, .rms = true}, &seed));
    plans_check(&list);
}

/* With overlap a launch starts before the one whose dx it reads has ended, and while that one's
 * second step still reads the workspace. With dy = 1 and n = 0, RMSNorm's dx is rstd + dresidual.
 */
TEST(a_chain_of_launches_keeps_its_order)
{
    enum { LAUNCHES = 100, ROWS = 600, COLS = 1024 };
    uint64_t seed = 6;
    recipe r = {{.rows = ROWS, .cols = COLS},
                KS_F32,
                .rms = true,
                .no_weight = true,
                .dresidual = true,
                .in_place = true};
    subject *s = create_subject(r, &seed);
    for (int64_t i = 0; i < (int64_t)ROWS * COLS; i++) {
        int64_t row = i / COLS, col = i % COLS;
        array_set(s->arrays[DY], row, col, 1);
        array_set(s->arrays[X], row, col, 0);
        array_set(s->arrays[RSTD], row, 0, (double)row);
        array_set(s->result, row, col, 0);
        array_expect(s->result, row, col, (double)(LAUNCHES * row), 0);
        array_expect(s->arrays[DBIAS], 0, col, ROWS, 0);
    }
    plans list = empty_list();
    plans_add_if_legal(&list, s, "kernel=persistent");
    plans_add_if_legal(&list, s, "kernel=striped");
    plans_compile(&list);
    assert_int_equal(list.count, 2);
    s->backward.workspace = workspace;
    s->backward.workspace_bytes = WORKSPACE_BYTES;
    for (size_t i = 0; i < list.count; i++) {
        subject_upload(s);
        for (int j = 0; j < LAUNCHES; j++)
            assert_ok(ks_plan_layernorm_backward(list.items[i].plan, &s->backward, NULL));
        array_check(s->result, list.items[i].name);
        array_check(s->arrays[DBIAS], list.items[i].name);
    }
    plans_free(&list);
}

/* For compute-sanitizer: each kind of team and of access, in allocations of just the right size. */
TEST(small_cases_of_every_kind)
{
    static const int64_t widths[] = {5, 64, 251, 2048, 4099, 20000};
    uint64_t seed = 7;
    int64_t guard_bytes = array_guard_bytes;
    array_guard_bytes = 0;
    plans list = empty_list();
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        recipe plain = {.layout = {.rows = widths[i] == 2048 ? 700 : 6, .cols = widths[i]}};
        recipe fused = {{.rows = 6, .cols = widths[i], .group_rows = 2, .placement = ANYWHERE},
                        .dtype = i % 2 ? KS_BF16 : KS_F32,
                        .rms = true,
                        .f32_weights = true,
                        .dresidual = true,
                        .no_dbias = true};
        for (int j = 0; j < 2; j++) {
            subject *s = create_subject(j ? fused : plain, &seed);
            plans_add_chosen(&list, s);
            plans_add_if_legal(&list, s, "kernel=persistent");
            plans_add_if_legal(&list, s, "kernel=persistent,vectors=4,rows_per_block=1");
        }
    }
    array_guard_bytes = guard_bytes;
    plans_check(&list);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_cases_of_every_kind),
        cmocka_unit_test(the_sums_over_no_rows_are_zero),
        cmocka_unit_test(it_is_right_without_a_workspace),
        cmocka_unit_test(a_chain_of_launches_keeps_its_order),
        cmocka_unit_test(many_rows),
        cmocka_unit_test(random_shapes_and_options),
        cmocka_unit_test(every_configuration),
    };
    device_open_or_skip();
    assert_ok(ks_context_create(NULL, &context));
    workspace = device_allocate(WORKSPACE_BYTES + 2 * GUARD_BYTES);
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    device_free(workspace);
    ks_context_release(context);
    return failures;
}
