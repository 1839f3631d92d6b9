#include "array.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/dtype.h"

enum { POISON = 0xff }; /* NaN in every type */

typedef struct expectation {
    bool set;
    double value, tolerance;
} expectation;

struct array {
    const char *name;
    ks_dtype dtype;
    array_shape shape;
    int64_t first, span, count; /* in elements: where the matrix starts, its length, and all's */
    char *device;
    bool placed, was_wrong;
    char *host, *found;
    expectation *expected;
};

int64_t array_guard_bytes = 4096;

static int least_exponent(ks_dtype dtype)
{
    return 2 - (1 << (ksi_dtypes[dtype].exponent_bits - 1));
}

static double unit_in_last_place(ks_dtype dtype, double value)
{
    return ldexp(1, (int)ksi_max(ilogb(value), least_exponent(dtype)) -
                        ksi_dtypes[dtype].fraction_bits);
}

double dtype_round(ks_dtype dtype, double value)
{
    double unit = unit_in_last_place(dtype, value);
    return nearbyint(value / unit) * unit;
}

/* Every type is an f32 with fewer bits, once its exponent's bias is made up for by this factor. */
static float rebias(ks_dtype dtype)
{
    return ldexpf(1, least_exponent(dtype) - least_exponent(KS_F32));
}

/* The magnitude's bits from which on there are no more finite numbers. */
static uint32_t first_special(ks_dtype dtype)
{
    const ksi_dtype_info *info = &ksi_dtypes[dtype];
    return dtype == KS_E4M3 ? 0x7f : ((1U << info->exponent_bits) - 1) << info->fraction_bits;
}

static uint32_t sign_bit(ks_dtype dtype)
{
    return 1U << (ksi_dtypes[dtype].exponent_bits + ksi_dtypes[dtype].fraction_bits);
}

static double decode(ks_dtype dtype, const char *elements, int64_t index)
{
    if (dtype == KS_I32)
        return ((const int32_t *)elements)[index];
    size_t size = ksi_dtype_size(dtype);
    uint32_t bits = 0, sign = sign_bit(dtype);
    memcpy(&bits, elements + index * size, size);
    uint32_t magnitude = bits & ~sign,
             widened = magnitude << (23 - ksi_dtypes[dtype].fraction_bits);
    float value;
    memcpy(&value, &widened, sizeof value);
    value *= rebias(dtype);
    if (magnitude >= first_special(dtype))
        value = magnitude == first_special(dtype) && dtype != KS_E4M3 ? INFINITY : NAN;
    return bits & sign ? -value : value;
}

static void encode(ks_dtype dtype, char *elements, int64_t index, double exact)
{
    if (dtype == KS_I32) {
        ((int32_t *)elements)[index] = (int32_t)exact;
        return;
    }
    size_t size = ksi_dtype_size(dtype);
    uint32_t sign = sign_bit(dtype), bits = isnan(exact) ? sign - 1 : first_special(dtype);
    if (isfinite(exact)) {
        float magnitude = fabsf((float)dtype_round(dtype, exact)) / rebias(dtype);
        memcpy(&bits, &magnitude, sizeof bits);
        bits >>= 23 - ksi_dtypes[dtype].fraction_bits;
    }
    bits |= signbit(exact) ? sign : 0;
    memcpy(elements + index * size, &bits, size);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        fail_test("out of memory");
    return memory;
}

static size_t bytes_of(const array *a, int64_t count)
{
    return (size_t)count * ksi_dtype_size(a->dtype);
}

static int64_t index_of(const array *a, int64_t row, int64_t col)
{
    const array_shape *s = &a->shape;
    int64_t matrix = row / s->rows;
    return a->first + matrix / s->inner_batch * s->outer_stride +
           matrix % s->inner_batch * s->batch_stride + row % s->rows * s->stride + col;
}

array *array_create(const char *name, ks_dtype dtype, array_shape shape)
{
    int64_t guard = array_guard_bytes / (int64_t)ksi_dtype_size(dtype);
    shape.batch = ksi_max(shape.batch, 1);
    shape.inner_batch = shape.inner_batch ? shape.inner_batch : shape.batch;
    array *a = allocate(1, sizeof *a);
    *a = (array){.name = name, .dtype = dtype, .shape = shape, .first = guard + shape.offset};
    if (shape.rows > 0 && shape.cols > 0)
        a->span = index_of(a, shape.batch * shape.rows - 1, shape.cols) - a->first;
    a->count = a->first + a->span + guard;
    a->device = device_allocate(bytes_of(a, a->count));
    a->host =
        memset(allocate((size_t)a->count, ksi_dtype_size(dtype)), POISON, bytes_of(a, a->count));
    return a;
}

void array_free(array *a)
{
    if (!a)
        return;
    if (!a->placed)
        device_free(a->device);
    free(a->host);
    free(a->found);
    free(a->expected);
    free(a);
}

const array_shape *array_shape_of(const array *a)
{
    return &a->shape;
}

void *array_address(const array *a)
{
    return a ? a->device + bytes_of(a, a->first) : NULL;
}

void array_place(array *a, void *address)
{
    device_free(a->device);
    memmove(a->host, a->host + bytes_of(a, a->first), bytes_of(a, a->span));
    a->device = address;
    a->first = 0;
    a->count = a->span;
    a->placed = true;
}

double array_get(const array *a, int64_t row, int64_t col)
{
    return decode(a->dtype, a->host, index_of(a, row, col));
}

void array_set(array *a, int64_t row, int64_t col, double value)
{
    encode(a->dtype, a->host, index_of(a, row, col), value);
}

void array_randomize(array *a, uint64_t *seed, double mean, double deviation)
{
    for (int64_t row = 0; row < a->shape.batch * a->shape.rows; row++)
        for (int64_t col = 0; col < a->shape.cols; col++)
            array_set(a, row, col, mean + deviation * sqrt(12) * (ksi_random_real(seed) - 0.5));
}

void array_expect(array *a, int64_t row, int64_t col, double value, double error)
{
    if (!a->expected)
        a->expected = allocate((size_t)a->count, sizeof *a->expected);
    double rounding = !isfinite(value) ? 0 : unit_in_last_place(a->dtype, fabs(value) + error) / 2;
    a->expected[index_of(a, row, col)] = (expectation){true, value, error + rounding};
}

void array_expect_nothing(array *a)
{
    free(a->expected);
    free(a->found);
    a->expected = NULL;
    a->found = NULL;
}

void array_upload(const array *a)
{
    if (a && a->count > 0)
        device_upload(a->device, a->host, bytes_of(a, a->count));
}

static bool element_is_right(const array *a, int64_t i)
{
    if (!a->expected || !a->expected[i].set)
        return memcmp(&a->found[bytes_of(a, i)], &a->host[bytes_of(a, i)], bytes_of(a, 1)) == 0;
    const expectation *expected = &a->expected[i];
    double found = decode(a->dtype, a->found, i);
    return found == expected->value || (isnan(found) && isnan(expected->value)) ||
           fabs(found - expected->value) <= expected->tolerance;
}

static void print_fault(const array *a, int64_t i, int64_t wrong, const char *what)
{
    long long place = i - a->first, stride = ksi_max(a->shape.stride, 1);
    print_error("%s: %s is wrong in %lld places. At %lld * %lld + %lld it has %.9g, ", what,
                a->name, (long long)wrong, place / stride, stride, place % stride,
                decode(a->dtype, a->found, i));
    if (a->expected && a->expected[i].set)
        print_error("not within %.3g of %.9g\n", a->expected[i].tolerance, a->expected[i].value);
    else
        print_error("where nothing may be written\n");
}

bool array_is_right(array *a, const char *what)
{
    if (!a || a->count == 0)
        return true;
    char *earlier = a->found;
    a->found = allocate((size_t)a->count, ksi_dtype_size(a->dtype));
    device_download(a->found, a->device, bytes_of(a, a->count));

    /* Thousands of configurations give the same bits, which need only one look. */
    size_t bytes = bytes_of(a, a->count);
    bool same = a->expected ? earlier && !a->was_wrong && memcmp(a->found, earlier, bytes) == 0
                            : memcmp(a->found, a->host, bytes) == 0;
    free(earlier);
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; !same && i < a->count; i++)
        if (!element_is_right(a, i) && wrong++ == 0)
            first = i;
    a->was_wrong = wrong > 0;
    if (a->was_wrong)
        print_fault(a, first, wrong, what);
    return !a->was_wrong;
}

void array_check(array *a, const char *what)
{
    if (!array_is_right(a, what))
        fail_test("%s is wrong", a->name);
}

uint64_t array_hash(const array *a)
{
    return a && a->found ? ksi_hash(KSI_HASH_START, a->found, bytes_of(a, a->count)) : 0;
}

uint64_t array_hash_last_row(const array *a)
{
    const char *row = a->found + bytes_of(a, a->first + a->span - a->shape.cols);
    return ksi_hash(KSI_HASH_START, row, bytes_of(a, a->shape.cols));
}

int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(ksi_random(seed) % (uint64_t)(high - low + 1));
}

int64_t random_size(uint64_t *seed, int64_t high)
{
    return (int64_t)pow((double)high + 1, ksi_random_real(seed));
}

bool random_one_in(uint64_t *seed, int64_t count)
{
    return random_between(seed, 1, count) == 1;
}
