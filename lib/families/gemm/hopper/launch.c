/* The argument, tensor maps and grids of a launch of the Hopper kernel. */
#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

_Static_assert(sizeof(hopper_params) <= KSI_PARAMS_BYTES, "the argument fits in a launch");

enum {
    ELEMENT_BYTES = 2,
    WARPGROUP = 128,
    PREFETCH_STEPS = 2, /* more would hold up the first real loads in the copy engine's queue */
    STAGGER_STEPS = 2,  /* about as long as a consumer takes to round and stage its sums */
    SPLIT_STAGGER_STEPS = 4, /* and to send them to another block */
};

/* Encodings of PTX's createpolicy, for all of the lines that an access touches. */
#define EVICT_NORMAL 0x1000000000000000ULL
#define EVICT_FIRST 0x12F0000000000000ULL

/* A matrix as it lies in memory. Strides are in elements. */
typedef struct matrix {
    const void *data;
    int64_t width, lines, batches;
    int64_t line_stride, batch_stride;
} matrix;

static matrix operand(const void *data, int64_t size, bool k_strided, const gemm_shape *shape,
                      int64_t line_stride, int64_t batch_stride)
{
    return (matrix){.data = data,
                    .width = k_strided ? size : shape->k,
                    .lines = k_strided ? shape->k : size,
                    .batches = batch_stride ? shape->batch : 1,
                    .line_stride = line_stride,
                    .batch_stride = batch_stride};
}

/* Lines are padded to whole cache lines, which the copy engine reads fastest. */
static int64_t realigned_pitch(const matrix *x)
{
    return ksi_round_up(x->width, HOPPER_STEP);
}

static int64_t realigned_bytes(const matrix *x)
{
    return realigned_pitch(x) * x->lines * x->batches * ELEMENT_BYTES;
}

size_t ksi_hopper_realigned_bytes(const gemm_shape *shape)
{
    matrix a = operand(NULL, shape->m, shape->a_transposed, shape, 0, 1);
    matrix b = operand(NULL, shape->n, !shape->b_transposed, shape, 0, 1);
    return (size_t)((shape->a_aligned ? 0 : realigned_bytes(&a)) +
                    (shape->b_aligned ? 0 : realigned_bytes(&b)));
}

/* Points `x` at its place in the workspace, and gives the copy that puts it there. */
static hopper_copy realign(matrix *x, uintptr_t *workspace)
{
    hopper_copy copy = {x->data,
                        (void *)*workspace,
                        x->line_stride,
                        x->batch_stride,
                        (unsigned)x->width,
                        (unsigned)x->lines,
                        (unsigned)x->batches};
    *workspace += (uintptr_t)realigned_bytes(x);
    x->data = copy.to;
    x->line_stride = realigned_pitch(x);
    x->batch_stride = x->line_stride * x->lines;
    return copy;
}

static void add_realign_step(const ks_device_info *device, uint32_t copies, ksi_launch *launch)
{
    /* Half of each SM's threads, so that the product's blocks can set up beside them. */
    uint32_t blocks =
        (uint32_t)(device->sm_count * device->threads_per_sm / 2 / HOPPER_REALIGN_THREADS);
    launch->steps[launch->step_count++] = (ksi_step){
        .entry = 1,
        .grid = {blocks, copies, 1},
        .block = {HOPPER_REALIGN_THREADS, 1, 1},
        .dependent = true,
    };
}

static inline void add_map(size_t offset, const matrix *x, ks_dtype dtype, int box_width,
                           int64_t box_lines, ksi_launch *launch)
{
    int64_t batch_stride = x->batches > 1 ? x->batch_stride : x->line_stride;
    launch->maps[launch->map_count++] = (ksi_tensor_map){
        .params_offset = (uint16_t)offset,
        .base = x->data,
        .dtype = (uint8_t)dtype,
        .swizzle_bytes = box_width == HOPPER_PIECE ? HOPPER_LINE_BYTES : 0,
        .l2_fetch_bytes = 256,
        .box = {(uint16_t)box_width, (uint16_t)box_lines, 1},
        .extent = {(uint32_t)x->width, (uint32_t)x->lines, (uint32_t)x->batches},
        .stride_bytes = {(uint64_t)x->line_stride * ELEMENT_BYTES,
                         (uint64_t)batch_stride * ELEMENT_BYTES},
    };
}

/* A box that hangs far over the edge loads slowly, so a small operand gets a box of its own size.
 * The lines that are then never loaded reach only sums that are never stored. */
static int64_t loaded_lines(const hopper_axis *axis)
{
    return axis->k_strided ? axis->tile : ksi_min(axis->tile, axis->size);
}

static hopper_side add_operand(size_t offset, const matrix *x, const hopper_axis *axis,
                               ks_dtype dtype, ksi_launch *launch)
{
    add_map(offset, x, dtype, HOPPER_STEP, axis->k_strided ? HOPPER_STEP : loaded_lines(axis),
            launch);
    return (hopper_side){EVICT_NORMAL, (unsigned)axis->clusters,
                         (unsigned)__builtin_ctz((unsigned)axis->blocks), x->batches > 1};
}

static void add_output(const gemm_shape *shape, const hopper_tiling *tiling,
                       const gemm_operands *op, int cols, ksi_launch *launch)
{
    const matrix d = {op->d, shape->n, shape->m, shape->batch, op->ldd, op->stride_d};
    int tail = cols % HOPPER_PIECE;
    if (cols >= HOPPER_PIECE)
        add_map(offsetof(hopper_params, d), &d, shape->dtype, HOPPER_PIECE, HOPPER_PIECE, launch);
    if (tail > 0)
        add_map(offsetof(hopper_params, d_tail), &d, shape->dtype,
                tiling->swap ? HOPPER_PIECE : tail, tiling->swap ? tail : HOPPER_PIECE, launch);
}

static hopper_divisor divisor(int64_t value)
{
    if (value <= 1)
        return (hopper_divisor){1, 1, 0};
    int shift = 31 + 64 - __builtin_clzll((uint64_t)value - 1);
    return (hopper_divisor){(unsigned)value, (unsigned)ksi_ceil_div(INT64_C(1) << shift, value),
                            (unsigned)shift};
}

/* With fewer steps than stages, a consumer could pass its named barrier twice before the next one
 * came to it once. */
static unsigned stagger_steps(const hopper_tiling *tiling, const hopper_plan *plan)
{
    if (plan->steps < (int64_t)plan->stages * tiling->split_k)
        return 0;
    return (unsigned)ksi_min(tiling->split_k > 1 ? SPLIT_STAGGER_STEPS : STAGGER_STEPS,
                             plan->stages - 1);
}

void ksi_hopper_launch(const ks_device_info *device, const void *problem, const void *settings,
                       const void *operands, void *workspace, ksi_launch *launch)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    const gemm_operands *op = operands;
    const hopper_plan plan = ksi_hopper_plan(shape, tiling);
    int64_t band = ksi_min(tiling->band >> (plan.rows.blocks - 1), plan.rows.clusters);
    hopper_params *p = (hopper_params *)launch->params;
    *p = (hopper_params){
        .op = *op,
        .batch_jobs = divisor(plan.rows.clusters * plan.cols.clusters),
        .band_jobs = divisor(band * plan.cols.clusters),
        .band_rows = divisor(band),
        .last_band_rows = divisor((plan.rows.clusters - 1) % band + 1),
        .kept_strips = divisor(plan.kept_strips),
        .jobs = (unsigned)plan.jobs,
        .split = (unsigned)tiling->split_k,
        .slice_steps = (unsigned)(plan.steps / tiling->split_k),
        .longer_slices = (unsigned)(plan.steps % tiling->split_k),
        .stages = (unsigned)plan.stages,
        .loaded_bytes =
            (unsigned)(loaded_lines(&plan.rows) + loaded_lines(&plan.cols)) * HOPPER_LINE_BYTES,
        .piece_buffers = (unsigned)plan.piece_buffers,
        .barrier_offset = (unsigned)plan.barrier_offset,
        .prefetch_steps = PREFETCH_STEPS,
        .stagger_steps = stagger_steps(tiling, &plan),
        .early_handover = plan.blocks_per_sm == 1,
    };

    matrix a = operand(op->a, shape->m, shape->a_transposed, shape, op->lda, op->stride_a);
    matrix b = operand(op->b, shape->n, !shape->b_transposed, shape, op->ldb, op->stride_b);
    uintptr_t unused_workspace = (uintptr_t)workspace;
    uint32_t copies = 0;
    if (!shape->a_aligned)
        p->copies[copies++] = realign(&a, &unused_workspace);
    if (!shape->b_aligned)
        p->copies[copies++] = realign(&b, &unused_workspace);
    if (copies > 0)
        add_realign_step(device, copies, launch);

    p->rows = add_operand(offsetof(hopper_params, left), tiling->swap ? &b : &a, &plan.rows,
                          shape->dtype, launch);
    p->cols = add_operand(offsetof(hopper_params, right), tiling->swap ? &a : &b, &plan.cols,
                          shape->dtype, launch);
    /* What only one cluster reads need not push anything out of L2. */
    if (plan.cols.clusters == 1)
        p->rows.cache_policy = EVICT_FIRST;
    if (plan.rows.clusters == 1)
        p->cols.cache_policy = EVICT_FIRST;
    if (shape->d_aligned && tiling->split_k == 1)
        add_output(shape, tiling, op, plan.cols.tile, launch);

    int64_t clusters =
        tiling->split_k > 1
            ? plan.jobs
            : ksi_min(plan.jobs, device->sm_count * plan.blocks_per_sm / plan.cluster_size);
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)(clusters * plan.cluster_size), 1, 1},
        .block = {(uint32_t)(plan.consumers + 1) * WARPGROUP, 1, 1},
        .cluster = (uint32_t)plan.cluster_size,
        .shared_bytes = (uint32_t)plan.shared_bytes,
        .persistent = tiling->split_k == 1,
        .dependent = true,
    };
}
