#include "gemm_subject.h"

#include <math.h>
#include <stdlib.h>

typedef struct product {
    subject subject;
    recipe recipe;
} product;

const recipe *gemm_recipe_of(const subject *s)
{
    return &((const product *)s)->recipe;
}

static recipe with_defaults(recipe r)
{
    r.dtype = r.dtype ? r.dtype : KS_F16;
    r.b_dtype = r.b_dtype ? r.b_dtype : r.dtype;
    if (!r.out_dtype)
        r.out_dtype = is_fp8(r.dtype) ? KS_BF16 : r.dtype;
    r.batch = ksi_max(r.batch, 1);
    r.outer_batch = ksi_max(r.outer_batch, 1);
    if (is_fp8(r.dtype))
        r.layout = KS_LAYOUT_NT;
    return r;
}

/* With two levels of batch, the inner one lies side by side in each row, as attention's heads do.
 */
static array_shape place(const recipe *r, placement where, int64_t rows, int64_t cols,
                         int64_t batch, uint64_t *seed)
{
    if (where == EACH_ITS_OWN)
        where = (placement)random_between(seed, PACKED, ANYWHERE);
    array_shape shape = {.rows = rows, .cols = cols, .stride = cols};
    if (where == PADDED)
        shape.stride = (cols / 16 + random_between(seed, 1, 2)) * 16;
    if (where == ANYWHERE) {
        shape.stride += random_between(seed, 0, 9);
        shape.offset = random_between(seed, 1, 7);
    }
    int64_t gap = where == PADDED ? 16 : shape.offset;
    shape.batch = batch * r->outer_batch;
    shape.batch_stride = rows * shape.stride + gap;
    if (r->outer_batch > 1) {
        shape.inner_batch = batch;
        shape.batch_stride = shape.stride;
        shape.stride *= batch;
        shape.outer_stride = rows * shape.stride + gap;
    }
    return shape;
}

static array_shape place_factor(const recipe *r, int64_t size, bool k_last, int64_t batch,
                                uint64_t *seed)
{
    bool must_be_padded = is_fp8(r->dtype) && (r->placement != PACKED || r->k % 16 != 0);
    return place(r, must_be_padded ? PADDED : r->placement, k_last ? size : r->k,
                 k_last ? r->k : size, batch, seed);
}

static array *random_array(const char *name, ks_dtype dtype, array_shape shape, uint64_t *seed)
{
    array *a = array_create(name, dtype, shape);
    array_randomize(a, seed, 0, 1);
    return a;
}

static double typical_element(const recipe *r, ks_dtype dtype)
{
    if (r->values != SATURATING)
        return 1;
    return dtype == KS_E4M3 ? 448 : dtype == KS_E5M2 ? 57344 : 16384;
}

static array *factor(const char *name, const recipe *r, ks_dtype dtype, array_shape shape,
                     uint64_t *seed)
{
    array *a = array_create(name, dtype, shape);
    if (r->values != SATURATING) {
        bool positive = r->values == ALL_POSITIVE;
        array_randomize(a, seed, positive ? 1 : 0, positive ? 0.5 : 1);
        return a;
    }
    for (int64_t row = 0; row < shape.batch * shape.rows; row++)
        for (int64_t col = 0; col < shape.cols; col++)
            array_set(a, row, col, typical_element(r, dtype) * (random_one_in(seed, 2) ? 1 : -1));
    return a;
}

/* The factor that brings the sums to where activations bend, or else to the limit of f16. */
static double normalizer(const recipe *r)
{
    double k = (double)r->k + 1, wanted = r->values == SATURATING ? 30000 : 1.5;
    return wanted / (r->values == ALL_POSITIVE ? k : sqrt(k)) / typical_element(r, r->dtype) /
           typical_element(r, r->b_dtype);
}

static void add_factors(subject *s, const recipe *r, uint64_t *seed)
{
    ks_gemm_args *args = &s->gemm;
    array_shape a = place_factor(r, r->m, !transposes_a(r->layout), r->batch, seed);
    array_shape b =
        place_factor(r, r->n, transposes_b(r->layout), r->groups ? r->groups : r->batch, seed);
    if (r->shared_b)
        b.batch_stride = 0;
    s->arrays[A] = factor("a", r, r->dtype, a, seed);
    s->arrays[B] = factor("b", r, r->b_dtype, b, seed);
    if (r->gated)
        s->arrays[UP] = factor("up", r, r->b_dtype, b, seed);

    args->a = r->no_alpha ? NULL : array_address(s->arrays[A]);
    args->b = r->no_alpha ? NULL : array_address(s->arrays[B]);
    args->up = array_address(s->arrays[UP]);
    args->lda = a.stride;
    args->ldb = b.stride;
    args->stride_a = a.batch_stride;
    args->stride_b = b.batch_stride;
    args->outer_stride_a = a.outer_stride;
    args->outer_stride_b = b.outer_stride;
}

static void add_output_and_c(subject *s, const recipe *r, uint64_t *seed)
{
    ks_gemm_args *args = &s->gemm;
    bool in_place = r->c && r->c_in_place && !r->c_is_one_row;
    array_shape d = place(r, r->placement, r->m, r->n, r->batch, seed);
    array_shape c =
        in_place ? d : place(r, r->placement, r->c_is_one_row ? 1 : r->m, r->n, r->batch, seed);
    s->result = s->arrays[D] = array_create("d", r->out_dtype, d);
    if (r->c && !in_place)
        s->arrays[C] = array_create("c", r->out_dtype, c);
    array *added = in_place ? s->result : s->arrays[C];
    if (added && !r->zero_beta)
        array_randomize(added, seed, 0, 1);

    args->c = array_address(added);
    args->d = array_address(s->result);
    args->ldc = r->c_is_one_row ? 0 : c.stride;
    args->ldd = d.stride;
    args->stride_c = c.batch_stride;
    args->stride_d = d.batch_stride;
    args->outer_stride_c = c.outer_stride;
    args->outer_stride_d = d.outer_stride;
}

static void add_biases(subject *s, const recipe *r, uint64_t *seed)
{
    array_shape shape = {.rows = 1, .cols = r->bias_per_row ? r->m : r->n};
    shape.offset = r->placement >= ANYWHERE ? random_between(seed, 0, 7) : 0;
    s->arrays[BIAS] = random_array("bias", r->out_dtype, shape, seed);
    if (r->gated)
        s->arrays[UP_BIAS] = random_array("up_bias", r->out_dtype, shape, seed);
    s->gemm.bias = array_address(s->arrays[BIAS]);
    s->gemm.up_bias = array_address(s->arrays[UP_BIAS]);
}

/* `along` scales along m or n, if it is not one per tensor. */
static ks_scales add_scales(subject *s, int which, ks_scaling scaling, int64_t along, int64_t batch,
                            double mean, uint64_t *seed)
{
    const recipe *r = gemm_recipe_of(s);
    int64_t deep = scaling == KS_SCALING_BLOCK ? ksi_ceil_div(r->k, SCALE_BLOCK) : 1;
    along = scaling == KS_SCALING_TENSOR ? 1 : along;
    array_shape shape = {.rows = r->transposed_scales ? deep : along,
                         .cols = r->transposed_scales ? along : deep,
                         .batch = batch * r->outer_batch,
                         .offset = r->placement >= ANYWHERE};
    shape.stride = shape.cols + (r->placement == PACKED ? 0 : 3);
    shape.batch_stride = shape.rows * shape.stride;
    s->arrays[which] = array_create("scales", KS_F32, shape);
    array_randomize(s->arrays[which], seed, mean, 0.4 * mean);
    return (ks_scales){array_address(s->arrays[which]),
                       scaling,
                       r->transposed_scales ? 1 : shape.stride,
                       r->transposed_scales ? shape.stride : 1,
                       shape.batch_stride,
                       batch * shape.batch_stride};
}

static void add_all_scales(subject *s, const recipe *r, uint64_t *seed)
{
    int64_t matrices = r->groups ? r->groups : r->batch;
    int64_t along_n = r->b_scaling == KS_SCALING_BLOCK ? ksi_ceil_div(r->n, SCALE_BLOCK) : r->n;
    double mean = r->groups ? normalizer(r) : 1; /* a grouped product has no alpha */
    s->gemm.a_scales = add_scales(s, A_SCALES, r->a_scaling, r->m, r->batch, 1, seed);
    s->gemm.b_scales = add_scales(s, B_SCALES, r->b_scaling, along_n, matrices, mean, seed);
    if (r->gated)
        s->gemm.up_scales =
            add_scales(s, UP_SCALES, r->b_scaling, along_n, matrices, mean, seed).data;
}

static void add_scalars(subject *s, const recipe *r)
{
    array *scalars = array_create("scalars", KS_F32, (array_shape){.rows = 1, .cols = 2});
    s->arrays[SCALARS] = scalars;
    array_set(scalars, 0, 0, r->groups ? 1 : r->no_alpha ? 0 : normalizer(r));
    array_set(scalars, 0, 1, r->c && !r->zero_beta ? -0.75 : 0);
    if (r->scalars_on_gpu) {
        s->gemm.alpha_on_gpu = array_address(scalars);
        s->gemm.beta_on_gpu = r->c ? s->gemm.alpha_on_gpu + 1 : NULL;
    } else {
        s->gemm.alpha = (float)array_get(scalars, 0, 0);
        s->gemm.beta = (float)array_get(scalars, 0, 1);
    }
}

static int by_value(const void *a, const void *b)
{
    const int64_t *x = a, *y = b;
    return (*x > *y) - (*x < *y);
}

void gemm_route(subject *s, routing how, uint64_t *seed)
{
    const recipe *r = gemm_recipe_of(s);
    int64_t last = how == SHORT ? r->m * 2 / 3 : how == NO_ROWS ? 0 : r->m;
    int64_t *ends = test_calloc((size_t)r->groups, sizeof *ends);
    for (int64_t g = 0; g < r->groups; g++) {
        if (how == IN_ONE_GROUP)
            ends[g] = random_one_in(seed, 2) ? last : 0;
        else if (g > 0 && random_one_in(seed, 3))
            ends[g] = ksi_min(ends[g - 1] + random_between(seed, 0, 1), last);
        else
            ends[g] = random_between(seed, 0, last);
    }
    qsort(ends, (size_t)r->groups, sizeof *ends, by_value);
    ends[r->groups - 1] = last;

    for (int64_t g = 0; g < r->groups; g++) {
        const int64_t low[] = {INT32_MIN, -1, ends[g] / 2}, high[] = {r->m + 1, INT32_MAX};
        if (how == BAD_ENDS && g == r->groups * 3 / 4)
            ends[g] = high[random_between(seed, 0, 1)];
        else if (how == BAD_ENDS && random_one_in(seed, 3))
            ends[g] = low[random_between(seed, 0, 2)];
        array_set(s->arrays[ENDS], 0, g, (double)ends[g]);
    }
    test_free(ends);
}

static ks_grouped_gemm_args grouped_arguments(const subject *s)
{
    const ks_gemm_args *args = &s->gemm;
    return (ks_grouped_gemm_args){
        KS_GROUPED_GEMM_ARGS_INIT,
        .groups = gemm_recipe_of(s)->groups,
        .rows = args->m,
        .n = args->n,
        .k = args->k,
        .dtype = args->dtype,
        .b_dtype = args->b_dtype,
        .out_dtype = args->out_dtype,
        .layout = args->layout,
        .ends = array_address(s->arrays[ENDS]),
        .a = args->a,
        .b = args->b,
        .up = args->up,
        .d = args->d,
        .lda = args->lda,
        .ldb = args->ldb,
        .ldd = args->ldd,
        .stride_b = args->stride_b,
        .a_scales = args->a_scales,
        .b_scales = args->b_scales,
        .up_scales = args->up_scales,
        .activation = args->activation,
        .fast_accumulate = args->fast_accumulate,
    };
}

ks_status gemm_enqueue(const subject *s, ks_context *context, const ks_plan *plan, ks_stream stream)
{
    if (!gemm_recipe_of(s)->groups)
        return plan ? ks_plan_gemm(plan, &s->gemm, stream) : ks_gemm(context, &s->gemm, stream);
    const ks_grouped_gemm_args args = grouped_arguments(s);
    return plan ? ks_plan_grouped_gemm(plan, &args, stream)
                : ks_grouped_gemm(context, &args, stream);
}

static ks_status launch_with_workspace(const subject *s, ks_context *context, const ks_plan *plan)
{
    const recipe *r = gemm_recipe_of(s);
    size_t bytes = plan ? ks_plan_get_choice(plan)->workspace_bytes : 0;
    if (!plan && !r->groups && !r->no_workspace)
        assert_ok(ks_gemm_workspace(context, &s->gemm, &bytes));
    if (bytes == 0)
        return gemm_enqueue(s, context, plan, NULL);

    enum { NAN_BYTE = 0xff };
    size_t guard_bytes = (size_t)array_guard_bytes;
    char *workspace = device_allocate(bytes + guard_bytes);
    device_fill(workspace, NAN_BYTE, bytes + guard_bytes);
    product copy = *(const product *)s;
    copy.subject.gemm.workspace = workspace;
    copy.subject.gemm.workspace_bytes = bytes;
    ks_status status = gemm_enqueue(&copy.subject, context, plan, NULL);
    if (!device_wait())
        return ksi_fail(KS_ERROR_CUDA, "a kernel faulted");

    unsigned char *guard = test_malloc(guard_bytes + 1);
    device_download(guard, workspace + bytes, guard_bytes);
    for (size_t i = 0; i < guard_bytes; i++)
        if (guard[i] != NAN_BYTE)
            status = ksi_fail(KS_ERROR_CUDA, "byte %zu after the workspace was overwritten", i);
    test_free(guard);
    device_free(workspace);
    return status;
}

subject *gemm_subject(recipe r, uint64_t *seed)
{
    product *made = calloc(1, sizeof *made);
    if (!made)
        fail_test("out of memory");
    made->recipe = r = with_defaults(r);
    subject *s = &made->subject;
    s->launch = launch_with_workspace;
    s->gemm = (ks_gemm_args){
        KS_GEMM_ARGS_INIT,
        .m = r.m,
        .n = r.n,
        .k = r.k,
        .batch = r.batch,
        .outer_batch = r.outer_batch,
        .dtype = r.dtype,
        .b_dtype = r.b_dtype,
        .out_dtype = r.out_dtype,
        .layout = r.layout,
        .activation = r.activation,
        .bias_per_row = r.bias_per_row,
        .c_is_one_row = r.c_is_one_row,
        .tf32 = r.tf32,
        .fast_accumulate = r.fast_accumulate,
        .batch_invariant = r.batch_invariant,
    };
    add_factors(s, &r, seed);
    add_output_and_c(s, &r, seed);
    add_scalars(s, &r);
    if (r.bias)
        add_biases(s, &r, seed);
    if (is_fp8(r.dtype) && !r.no_scales)
        add_all_scales(s, &r, seed);
    if (r.groups) {
        s->arrays[ENDS] = array_create("ends", KS_I32, (array_shape){.rows = 1, .cols = r.groups});
        gemm_route(s, r.routing, seed);
        const ks_grouped_gemm_args args = grouped_arguments(s);
        assert_ok(ks_grouped_gemm_problem(&args, &s->problem));
    } else {
        assert_ok(ks_gemm_problem(&s->gemm, &s->problem));
    }
    return s;
}
