/* Matrices on the GPU, each with a copy on the host and with what it should hold after a launch.
 * All memory around and between their rows is NaN: it spoils what reads it, and must not change. */
#pragma once

#include "device.h"

/* In elements. */
typedef struct array_shape {
    int64_t rows, cols, stride;
    int64_t batch, batch_stride; /* a batch of 0 means 1 */
    int64_t offset;              /* from an aligned address */

    /* If the batch has two levels: how many of it lie within each outer stride. */
    int64_t inner_batch, outer_stride;
} array_shape;

typedef struct array array;

/* Before and after each array that is created from now on. compute-sanitizer sees more without. */
extern int64_t array_guard_bytes;

array *array_create(const char *name, ks_dtype dtype, array_shape shape);
void array_free(array *a);

const array_shape *array_shape_of(const array *a);

/* Of its first element; NULL for no array. */
void *array_address(const array *a);

/* Makes the array a window, without guards, onto device memory that is not its own. */
void array_place(array *a, void *address);

/* The host's copy. Rows are counted through the whole batch. */
double array_get(const array *a, int64_t row, int64_t col);
void array_set(array *a, int64_t row, int64_t col, double value);
void array_randomize(array *a, uint64_t *seed, double mean, double deviation);

/* The element should be `value` rounded to the type, once it has moved by up to `error`. A NaN
 * matches a NaN. */
void array_expect(array *a, int64_t row, int64_t col, double value, double error);

/* Forgets all of that. */
void array_expect_nothing(array *a);

/* These accept NULL. An array is right if each element is as expected and all else is as uploaded.
 * If not, the first fault is printed with `what`, and array_check() fails the test. */
void array_upload(const array *a);
bool array_is_right(array *a, const char *what);
void array_check(array *a, const char *what);

/* Of its bits, as the latest check found them. */
uint64_t array_hash(const array *a);
uint64_t array_hash_last_row(const array *a);

double dtype_round(ks_dtype dtype, double value);

/* From `low` to `high`, both included: evenly, or evenly in the logarithm. */
int64_t random_between(uint64_t *seed, int64_t low, int64_t high);
int64_t random_size(uint64_t *seed, int64_t high);
bool random_one_in(uint64_t *seed, int64_t count);
