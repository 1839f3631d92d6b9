#include "norm_arrays.h"

norm_layout norm_random_layout(uint64_t *seed, int64_t most_elements)
{
    norm_layout layout = {.cols = random_size(seed, most_elements)};
    if (random_one_in(seed, 2))
        layout.cols = (layout.cols + 7) / 8 * 8;
    layout.rows = random_size(seed, most_elements / layout.cols + 2);
    layout.placement = (placement)random_between(seed, PACKED, ANYWHERE);
    if (random_one_in(seed, 3)) {
        layout.group_rows = random_size(seed, layout.rows);
        layout.rows -= layout.rows % layout.group_rows;
    }
    return layout;
}

static int64_t padded(int64_t length, placement how, uint64_t *seed)
{
    if (how == PADDED)
        return (length / 8 + random_between(seed, 1, 3)) * 8;
    return length + (how == ANYWHERE ? random_between(seed, 0, 9) : 0);
}

array *norm_rows(const char *name, ks_dtype dtype, norm_layout layout, int64_t *stride,
                 int64_t *group_stride, uint64_t *seed)
{
    array_shape shape = {.rows = layout.rows,
                         .cols = layout.cols,
                         .stride = padded(layout.cols, layout.placement, seed),
                         .offset = layout.placement == ANYWHERE ? random_between(seed, 1, 8) : 0};
    if (layout.group_rows > 0) {
        shape.rows = layout.group_rows;
        shape.batch = layout.rows / layout.group_rows;
        shape.batch_stride = padded(shape.rows * shape.stride, layout.placement, seed);
        if (random_one_in(seed, 2)) {
            shape.batch_stride = shape.stride;
            shape.stride = padded(shape.batch * shape.stride, layout.placement, seed);
        }
    }
    *stride = shape.stride;
    *group_stride = shape.batch_stride;
    return array_create(name, dtype, shape);
}

array *norm_per_column(const char *name, ks_dtype dtype, norm_layout layout, uint64_t *seed)
{
    int64_t stride, group_stride;
    const norm_layout row = {.rows = 1, .cols = layout.cols, .placement = layout.placement};
    return norm_rows(name, dtype, row, &stride, &group_stride, seed);
}

array *norm_per_row(const char *name, norm_layout layout)
{
    return array_create(name, KS_F32,
                        (array_shape){.rows = layout.rows, .cols = 1, .stride = 1, .offset = 1});
}

array *randomized(array *a, uint64_t *seed, double mean, double deviation)
{
    array_randomize(a, seed, mean, deviation);
    return a;
}
