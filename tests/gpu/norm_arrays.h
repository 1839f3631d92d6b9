/* The arrays of the norms' tests, in every layout that the calls take. */
#pragma once

#include "array.h"

typedef enum placement { PACKED, PADDED, ANYWHERE } placement;

typedef struct norm_layout {
    int64_t rows, cols;
    int64_t group_rows; /* 0 for no groups */
    placement placement;
} norm_layout;

/* Of up to about so many elements, with all widths and placements likely. */
norm_layout norm_random_layout(uint64_t *seed, int64_t most_elements);

/* Chooses strides at random, within what the placement allows, and gives them to the caller. Groups
 * follow one another, or are interleaved as in a transposed view. */
array *norm_rows(const char *name, ks_dtype dtype, norm_layout layout, int64_t *stride,
                 int64_t *group_stride, uint64_t *seed);

/* With an element for each column, or a float for each row. */
array *norm_per_column(const char *name, ks_dtype dtype, norm_layout layout, uint64_t *seed);
array *norm_per_row(const char *name, norm_layout layout);

array *randomized(array *a, uint64_t *seed, double mean, double deviation);
