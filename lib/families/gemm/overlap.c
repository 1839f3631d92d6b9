/* Lists the memory that a call touches, for the check that its outputs overlap nothing. */
#include "model/overlap.h"
#include "base/numbers.h"
#include "families/gemm/arguments.h"

enum { MOST_OPERANDS = 14 };

typedef struct listing {
    const gemm_operands *op;
    int64_t inner, outer; /* the two levels of the batch */
    size_t count;
    ksi_operand operands[MOST_OPERANDS];
} listing;

static inline void add_matrix(listing *list, const char *name, const void *data,
                              const gemm_matrix *x, int64_t element_bytes, int64_t rows,
                              int64_t cols)
{
    list->operands[list->count++] = (ksi_operand){
        name, data, element_bytes, cols,
        .levels = {{rows, x->ld}, {list->inner, x->batch.inner}, {list->outer, x->batch.outer}}};
}

static inline void add_vector(listing *list, const char *name, const void *data,
                              int64_t element_bytes, int64_t count)
{
    if (data)
        list->operands[list->count++] = (ksi_operand){name, data, element_bytes, .cols = count};
}

/* As one stretch from the first scale to the last. */
static void add_scales(listing *list, const char *name, const float *data, const gemm_scales *x,
                       int64_t count)
{
    int64_t last_block = (list->op->k - 1) / GEMM_SCALE_BLOCK;
    double last = (double)(count - 1) * (double)x->stride +
                  (double)last_block * (double)x->k_stride +
                  (double)(list->inner - 1) * (double)x->batch.inner +
                  (double)(list->outer - 1) * (double)x->batch.outer;
    add_vector(list, name, data, sizeof(float),
               last < 0x1p50 ? (int64_t)last + 1 : INT64_C(1) << 50);
}

static void add_factors(listing *list, const gemm_shape *shape)
{
    const gemm_operands *op = list->op;
    int64_t m = shape->m, n = shape->n, k = shape->k, bytes = gemm_element_bytes(shape);
    int64_t b_rows = shape->b_transposed ? n : k, b_cols = shape->b_transposed ? k : n;
    add_matrix(list, "a", op->a.data, &op->a, bytes, shape->a_transposed ? k : m,
               shape->a_transposed ? m : k);
    add_matrix(list, "b", op->b.data, &op->b, bytes, b_rows, b_cols);
    if (shape->gated)
        add_matrix(list, "up", op->up, &op->b, bytes, b_rows, b_cols);
    if (shape->scaling != GEMM_UNSCALED) {
        int64_t along_n =
            shape->scaling == GEMM_BLOCK_SCALES ? ksi_ceil_div(n, GEMM_SCALE_BLOCK) : n;
        add_scales(list, "a_scales", op->a_scales.data, &op->a_scales, m);
        add_scales(list, "b_scales", op->b_scales.data, &op->b_scales, along_n);
        add_scales(list, "up_scales", op->up_scales, &op->b_scales, along_n);
    }
}

ks_status ksi_gemm_check_overlap(const gemm_call *call)
{
    const gemm_shape *shape = &call->shape;
    const gemm_operands *op = &call->operands;
    int64_t m = shape->m, n = shape->n, bytes = gemm_output_bytes(shape);
    listing list; /* not cleared, for speed */
    list.op = op;
    list.inner = op->inner_batch.value;
    list.outer = (uint32_t)op->batch / op->inner_batch.value;
    list.count = 0;

    add_matrix(&list, "d", op->d.data, &op->d, bytes, m, n);
    ksi_operand *d = &list.operands[0];
    if (shape->grouped)
        d->levels[1].count = 1;
    add_vector(&list, "the workspace", call->workspace, 1, (int64_t)call->workspace_bytes);
    size_t outputs = list.count;

    if (shape->has_c) {
        d->in_place_of = 1U << list.count;
        add_matrix(&list, "c", op->c.data, &op->c, bytes, m, n);
    }
    if (shape->k > 0)
        add_factors(&list, shape);
    add_vector(&list, "bias", op->bias, bytes, shape->bias == GEMM_BIAS_PER_ROW ? m : n);
    add_vector(&list, "up_bias", op->up_bias, bytes, n);
    add_vector(&list, "alpha_on_gpu", op->alpha_on_gpu, sizeof(float), 1);
    add_vector(&list, "beta_on_gpu", op->beta_on_gpu, sizeof(float), 1);
    add_vector(&list, "ends", op->group_ends, sizeof(int32_t), shape->batch);
    return ksi_check_overlap(list.operands, list.count, outputs);
}
