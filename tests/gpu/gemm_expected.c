/* What a product should give, in fp64, and how far a right kernel may be from it. */
#include <math.h>

#include "gemm_subject.h"

typedef struct estimate {
    double value, error;
} estimate;

static double scale_of(const subject *s, int which, int64_t product, int64_t index, int64_t depth)
{
    const recipe *r = gemm_recipe_of(s);
    if (!s->arrays[which])
        return 1;
    ks_scaling scaling = which == A_SCALES ? r->a_scaling : r->b_scaling;
    int64_t span = which != A_SCALES && scaling == KS_SCALING_BLOCK ? SCALE_BLOCK : 1;
    int64_t along = scaling == KS_SCALING_TENSOR ? 0 : index / span;
    int64_t deep = scaling == KS_SCALING_BLOCK ? depth / SCALE_BLOCK : 0;
    int64_t first_row = product * array_shape_of(s->arrays[which])->rows;
    return r->transposed_scales ? array_get(s->arrays[which], first_row + deep, along)
                                : array_get(s->arrays[which], first_row + along, deep);
}

/* One factor of one product, with its scales applied, as m or n rows of k. NULL for no factor. */
static double *unpack(const subject *s, int which, int scales, int64_t product)
{
    const recipe *r = gemm_recipe_of(s);
    const array *factor = s->arrays[which];
    if (!factor)
        return NULL;
    int64_t size = which == A ? r->m : r->n, k = r->k;
    bool k_last = which == A ? !transposes_a(r->layout) : transposes_b(r->layout);
    double *values = test_malloc((size_t)(size * k + 1) * sizeof *values), scale = 1;
    for (int64_t i = 0; i < size * k; i++) {
        int64_t index = i / k, depth = i % k;
        if (depth % SCALE_BLOCK == 0)
            scale = scale_of(s, scales, product, index, depth);
        values[i] = scale * (k_last ? array_get(factor, product * size + index, depth)
                                    : array_get(factor, product * k + depth, index));
    }
    return values;
}

/* Tensor cores truncate as they add, so their error grows with k rather than with its root. They
 * keep about 14 bits of FP8's sums, and tf32 keeps 11 bits of each input. */
static double relative_error_of_sums(const recipe *r)
{
    double k = (double)r->k, truncation = 2e-7 * (sqrt(k) + k / 8);
    if (r->dtype == KS_F32)
        return r->tf32 ? 2e-3 + truncation : 2e-7 * sqrt(k);
    if (!is_fp8(r->dtype))
        return truncation;
    bool promotes = !r->fast_accumulate || r->a_scaling == KS_SCALING_BLOCK;
    return 1.5e-3 + (promotes ? 0 : 5e-6 * k);
}

/* alpha * (a . b) + c + bias */
static estimate linear_part(const subject *s, const double *a, const double *b, double c,
                            double bias)
{
    const recipe *r = gemm_recipe_of(s);
    double sum = 0, squares = 0, alpha = array_get(s->arrays[SCALARS], 0, 0);
    for (int64_t i = 0; i < r->k; i++) {
        double term = a[i] * b[i];
        sum += term;
        squares += term * term;
    }
    double x = alpha * sum + c + bias;
    return (estimate){x, alpha * (fabs(sum) + sqrt(squares)) * relative_error_of_sums(r) +
                             3e-7 * (fabs(x) + fabs(c) + fabs(bias))};
}

static estimate activate(const recipe *r, estimate before)
{
    /* The hardware's tanh, which only 16-bit outputs use, has 11 bits. */
    double x = before.value;
    double error = 1.2 * before.error + fabs(x) * (r->out_dtype == KS_F32 ? 1e-6 : 0x1p-11);
    switch (r->activation) {
    case KS_ACTIVATION_RELU:
        return (estimate){fmax(x, 0), before.error};
    case KS_ACTIVATION_GELU:
        return (estimate){x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))), error};
    case KS_ACTIVATION_GELU_EXACT:
        return (estimate){x / 2 * erfc(-x / M_SQRT2), 1.2 * before.error + 1e-6 * fabs(x)};
    case KS_ACTIVATION_SILU:
        return (estimate){x / (1 + exp(-x)), error};
    default:
        return before;
    }
}

static double c_term(const subject *s, int64_t product, int64_t row, int64_t col)
{
    const recipe *r = gemm_recipe_of(s);
    if (!r->c || r->zero_beta)
        return 0;
    const array *c = s->arrays[C] ? s->arrays[C] : s->arrays[D];
    return array_get(s->arrays[SCALARS], 0, 1) *
           array_get(c, r->c_is_one_row ? product : product * r->m + row, col);
}

static double bias_term(const subject *s, int which, int64_t row, int64_t col)
{
    const array *bias = s->arrays[which];
    return bias ? array_get(bias, 0, gemm_recipe_of(s)->bias_per_row ? row : col) : 0;
}

/* Close to the largest f16, either that or infinity is right. */
static estimate with_overflow(const recipe *r, estimate x)
{
    const double rounds_to_infinity = 65520;
    if (r->out_dtype != KS_F16 || fabs(x.value) + x.error < rounds_to_infinity)
        return x;
    bool certain = fabs(x.value) - x.error >= rounds_to_infinity;
    return certain ? (estimate){copysign(INFINITY, x.value), 0} : (estimate){x.value, INFINITY};
}

/* The rows from `first` up to `end` of product number `product`, with B's matrix `matrix`. */
static void expect_rows(subject *s, const double *a, int64_t product, int64_t matrix, int64_t first,
                        int64_t end)
{
    const recipe *r = gemm_recipe_of(s);
    double *b = unpack(s, B, B_SCALES, matrix), *up = unpack(s, UP, UP_SCALES, matrix);
    for (int64_t i = first * r->n; i < end * r->n; i++) {
        int64_t row = i / r->n, col = i % r->n;
        estimate x =
            activate(r, linear_part(s, &a[row * r->k], &b[col * r->k], c_term(s, product, row, col),
                                    bias_term(s, BIAS, row, col)));
        if (up) {
            estimate y =
                linear_part(s, &a[row * r->k], &up[col * r->k], 0, bias_term(s, UP_BIAS, row, col));
            x = (estimate){x.value * y.value,
                           x.error * fabs(y.value) + (fabs(x.value) + x.error) * y.error};
        }
        x = with_overflow(r, x);
        array_expect(s->arrays[D], product * r->m + row, col, x.value, x.error);
    }
    test_free(b);
    test_free(up);
}

static void expect_groups(subject *s, const double *a)
{
    const recipe *r = gemm_recipe_of(s);
    for (int64_t group = 0, start = 0; group < r->groups; group++) {
        int64_t end = ksi_min((int64_t)array_get(s->arrays[ENDS], 0, group), r->m);
        if (end > start)
            expect_rows(s, a, 0, group, start, end);
        start = ksi_max(start, end);
    }
}

subject *gemm_expecting(subject *s)
{
    const recipe *r = gemm_recipe_of(s);
    array_expect_nothing(s->arrays[D]);
    for (int64_t product = 0; product < r->batch * r->outer_batch; product++) {
        double *a = unpack(s, A, A_SCALES, product);
        if (r->groups)
            expect_groups(s, a);
        else
            expect_rows(s, a, product, product, 0, r->m);
        test_free(a);
    }
    return s;
}
