/* The argument, TMA descriptors and grids of a launch of the Hopper kernel. */
#include <string.h>

#include "base/numbers.h"
#include "families/gemm/hopper/hopper.h"

_Static_assert(sizeof(hopper_params) <= KSI_PARAMS_BYTES, "the argument fits in a launch");

enum {
    STAGGER_STEPS = 2,       /* about as long as a consumer takes to round and stage its sums */
    SPLIT_STAGGER_STEPS = 4, /* and to send them to another block */
    REALIGNED_BYTES = 2,     /* of an element: only 16-bit operands are realigned */
};

/* Encodings of PTX's createpolicy, for all of the lines that an access touches. */
#define EVICT_NORMAL 0x1000000000000000ULL
#define EVICT_FIRST 0x12F0000000000000ULL

/* An operand as it lies in memory. A level of the batch that shares it counts as 1. */
typedef struct tensor {
    gemm_matrix at;
    ks_dtype dtype;
    int64_t width, lines, inner, outer;
    bool read_once; /* by one cluster alone */
} tensor;

static inline tensor tensor_of(const gemm_operands *op, const gemm_matrix *at, ks_dtype dtype,
                               int64_t rows, int64_t cols, bool transposed)
{
    return (tensor){*at,
                    dtype,
                    transposed ? rows : cols,
                    transposed ? cols : rows,
                    at->batch.inner ? op->inner_batch.value : 1,
                    at->batch.outer ? (uint32_t)op->batch / op->inner_batch.value : 1,
                    false};
}

/* Lines are padded to whole cache lines, which TMA reads fastest. */
static int64_t realigned_pitch(int64_t width)
{
    return ksi_round_up(width, HOPPER_LINE_BYTES / REALIGNED_BYTES);
}

size_t ksi_hopper_realigned_bytes(const gemm_shape *shape)
{
    int64_t m = shape->m, n = shape->n, k = shape->k, elements = 0;
    if (!shape->a_aligned)
        elements += shape->a_transposed ? realigned_pitch(m) * k : realigned_pitch(k) * m;
    if (!shape->b_aligned)
        elements += shape->b_transposed ? realigned_pitch(k) * n : realigned_pitch(n) * k;
    return (size_t)elements * (size_t)shape->batch * REALIGNED_BYTES;
}

/* Points `x` at its place in the workspace, and gives the copy that puts it there. */
static hopper_copy realign(tensor *x, uintptr_t *workspace)
{
    hopper_copy copy = {x->at,
                        (void *)*workspace,
                        (unsigned)x->width,
                        (unsigned)x->lines,
                        (unsigned)x->inner,
                        (unsigned)x->outer};
    int64_t pitch = realigned_pitch(x->width), elements = pitch * x->lines;
    x->at = (gemm_matrix){copy.to, pitch, {elements, elements * x->inner}};
    *workspace += (uintptr_t)(elements * x->inner * x->outer * REALIGNED_BYTES);
    return copy;
}

static ksi_step realign_step(const ks_device_info *device, uint32_t copies)
{
    /* Half of each SM's threads, so that the product's blocks can set up beside them. */
    int blocks = device->sm_count * device->threads_per_sm / 2 / HOPPER_REALIGN_THREADS;
    return (ksi_step){.entry = 1,
                      .grid = {(uint32_t)blocks, copies, 1},
                      .block = {HOPPER_REALIGN_THREADS, 1, 1},
                      .dependent = true};
}

/* The box has `box_lines` lines of `line_bytes`. If many blocks wait for the same lines, L2 had
 * better fetch the next ones along with them. What is read once streams faster without that. */
static inline void add_map(size_t offset, const tensor *x, int line_bytes, int64_t box_lines,
                           bool swizzled, ksi_launch *launch)
{
    uint64_t bytes = ksi_dtype_size(x->dtype);
    launch->maps[launch->map_count++] = (ksi_tensor_map){
        .base = x->at.data,
        .stride_bytes = {(uint64_t)x->at.ld * bytes,
                         (uint64_t)(x->inner > 1 ? x->at.batch.inner : x->at.ld) * bytes,
                         (uint64_t)(x->outer > 1 ? x->at.batch.outer : x->at.ld) * bytes},
        .extent = {(uint32_t)x->width, (uint32_t)x->lines, (uint32_t)x->inner, (uint32_t)x->outer},
        .box = {(uint16_t)(line_bytes >> __builtin_ctzll(bytes)), (uint16_t)box_lines, 1, 1},
        .params_offset = (uint16_t)offset,
        .l2_fetch_bytes = x->read_once ? HOPPER_LINE_BYTES : 2 * HOPPER_LINE_BYTES,
        .swizzle_bytes = (uint16_t)(swizzled ? line_bytes : 0),
        .dtype = (uint8_t)x->dtype,
        .as_tf32 = x->dtype == KS_F32, /* TMA then rounds, where wgmma would truncate */
    };
}

/* For `side` of a tile, in the kernel's StageLayout. Gives the bytes that a stage gets of it. */
static inline unsigned add_operand_map(size_t offset, const tensor *x, int side, bool k_strided,
                                       ksi_launch *launch)
{
    int bytes = (int)ksi_dtype_size(x->dtype);
    if (k_strided) {
        int line_bytes =
            side * bytes % HOPPER_LINE_BYTES ? HOPPER_LINE_BYTES / 2 : HOPPER_LINE_BYTES;
        add_map(offset, x, line_bytes, HOPPER_LINE_BYTES / bytes, true, launch);
        return (unsigned)side * HOPPER_LINE_BYTES;
    }
    /* A box that extends far past the edge loads slowly, so a small operand gets one of its own
     * size. The lines that are then never loaded reach only accumulators that are never stored. */
    int64_t lines = ksi_min(side, x->lines);
    add_map(offset, x, HOPPER_LINE_BYTES, lines, true, launch);
    return (unsigned)lines * HOPPER_LINE_BYTES;
}

static void add_output_maps(const gemm_shape *shape, const hopper_tiling *tiling,
                            const gemm_operands *op, int cols, ksi_launch *launch)
{
    const tensor d = tensor_of(op, &op->d, shape->out_dtype, shape->m, shape->n, false);
    int tail = cols % HOPPER_PIECE, tail_bytes = tail * (int)gemm_output_bytes(shape);
    if (cols >= HOPPER_PIECE)
        add_map(offsetof(hopper_params, d), &d, HOPPER_LINE_BYTES, HOPPER_PIECE, true, launch);
    if (tail > 0 && tiling->swap)
        add_map(offsetof(hopper_params, d_tail), &d, HOPPER_LINE_BYTES, tail, true, launch);
    else if (tail > 0)
        add_map(offsetof(hopper_params, d_tail), &d, tail_bytes, HOPPER_PIECE, false, launch);
}

/* What only one cluster reads need not push anything else out of L2. */
static void describe_side(hopper_side *side, const tensor *x, int blocks)
{
    side->cache_policy = x->read_once ? EVICT_FIRST : EVICT_NORMAL;
    side->log_blocks = (unsigned)__builtin_ctz((unsigned)blocks);
    side->inner_batched = x->inner > 1;
    side->outer_batched = x->outer > 1;
}

/* A team's ranks run along its rows: a row shares the left operand, and a column the right. */
static void set_sharing_ranks(const hopper_plan *plan, hopper_params *p)
{
    p->rows.sharing_ranks = (1U << plan->cols.blocks) - 1;
    for (int row = 0; row < plan->rows.blocks; row++)
        p->cols.sharing_ranks |= 1U << row * plan->cols.blocks;
}

static void add_operands(const gemm_shape *shape, const hopper_tiling *tiling,
                         const hopper_plan *plan, tensor *a, tensor *b, hopper_params *p,
                         ksi_launch *launch)
{
    const size_t left = offsetof(hopper_params, left), right = offsetof(hopper_params, right);
    a->read_once = plan->jobs.along_n == 1;
    b->read_once =
        shape->grouped ? 2 * shape->m <= shape->batch * plan->jobs.job_m : plan->jobs.along_m == 1;
    hopper_side *a_side = tiling->swap ? &p->cols : &p->rows;
    hopper_side *b_side = tiling->swap ? &p->rows : &p->cols;
    describe_side(a_side, a, tiling->cluster_m);
    describe_side(b_side, b, tiling->cluster_n);
    set_sharing_ranks(plan, p);

    int b_width = tiling->tile_n >> shape->gated;
    a_side->loaded_bytes =
        add_operand_map(tiling->swap ? right : left, a, ksi_hopper_row_unit(shape, tiling),
                        shape->a_transposed, launch);
    b_side->loaded_bytes =
        add_operand_map(tiling->swap ? left : right, b, b_width, !shape->b_transposed, launch);
    if (shape->gated) {
        b->at.data = p->op.up;
        b_side->loaded_bytes +=
            add_operand_map(offsetof(hopper_params, up), b, b_width, !shape->b_transposed, launch);
    }
}

/* More would hold up the first real loads in TMA's queue. */
static unsigned prefetch_steps(const hopper_params *p)
{
    enum { SMALL_STAGE_BYTES = 20 << 10 };
    int most = p->rows.loaded_bytes + p->cols.loaded_bytes <= SMALL_STAGE_BYTES ? 4 : 2;
    return (unsigned)ksi_min(most, (p->slice_steps + 1) / 2);
}

static ksi_step main_step(const ks_device_info *device, const hopper_plan *plan)
{
    /* Only the plain and grouped schedules work with any number of clusters. */
    const gemm_jobs *jobs = &plan->jobs;
    int64_t clusters = jobs->count;
    if (jobs->shared > 0)
        clusters = jobs->count > jobs->shared
                       ? ksi_hopper_usable_sms(device, plan->cluster_size) / plan->cluster_size
                       : jobs->sharers;
    else if (plan->persistent)
        clusters = ksi_min(clusters, device->sm_count * plan->blocks_per_sm / plan->cluster_size);
    return (ksi_step){
        .grid = {(uint32_t)(clusters * plan->cluster_size), 1, 1},
        .block = {(uint32_t)(plan->consumers + 1) * HOPPER_WARPGROUP, 1, 1},
        .cluster = (uint32_t)plan->cluster_size,
        .shared_bytes = (uint32_t)plan->shared_bytes,
        .persistent = plan->persistent && jobs->shared == 0,
        .dependent = true,
    };
}

void ksi_hopper_launch(const ks_device_info *device, const void *problem, const void *settings,
                       const void *operands, void *workspace, ksi_launch *launch)
{
    const gemm_shape *shape = problem;
    const hopper_tiling *tiling = settings;
    const gemm_operands *op = operands;
    hopper_plan plan;
    ksi_hopper_plan(device, shape, tiling, &plan);
    int stagger = tiling->split_k > 1 ? SPLIT_STAGGER_STEPS : STAGGER_STEPS;
    hopper_params *p = (hopper_params *)launch->params;
    memset(p, 0, sizeof *p);
    p->cluster_size = gemm_divisor_of(plan.cluster_size);
    p->stages = (unsigned)plan.stages;
    p->piece_buffers = (unsigned)plan.piece_buffers;
    p->barrier_offset = (unsigned)plan.barrier_offset;
    p->stagger_steps = (unsigned)ksi_min(stagger, plan.stages - 1);
    p->triggers_early = plan.blocks_per_sm == 1;
    p->split = (unsigned)tiling->split_k;
    p->slice_steps = (unsigned)plan.jobs.steps / (unsigned)tiling->split_k;
    p->longer_slices = (unsigned)plan.jobs.steps % (unsigned)tiling->split_k;
    p->kept_strips = gemm_divisor_of(plan.kept_strips);
    p->schedule = ksi_gemm_schedule(shape, &plan.jobs, tiling->swap, plan.band, workspace);
    p->op = *op;

    /* The workspace has the partial sums first, and then the realigned operands. */
    uintptr_t unused = (uintptr_t)workspace + ksi_gemm_partial_sums_bytes(shape, &plan.jobs);
    tensor a = tensor_of(op, &op->a, shape->dtype, shape->m, shape->k, shape->a_transposed);
    tensor b = tensor_of(op, &op->b, shape->b_dtype, shape->k, shape->n, shape->b_transposed);
    uint32_t copies = 0;
    if (!shape->a_aligned)
        p->copies[copies++] = realign(&a, &unused);
    if (!shape->b_aligned)
        p->copies[copies++] = realign(&b, &unused);

    add_operands(shape, tiling, &plan, &a, &b, p, launch);
    p->prefetch_steps = prefetch_steps(p);
    if (shape->d_aligned && shape->out_dtype != KS_F32 && tiling->split_k == 1)
        add_output_maps(shape, tiling, op, plan.cols.tile >> shape->gated, launch);

    if (copies > 0)
        launch->steps[launch->step_count++] = realign_step(device, copies);
    launch->steps[launch->step_count++] = main_step(device, &plan);
    if (plan.jobs.shared > 0)
        launch->steps[launch->step_count++] =
            ksi_gemm_adding_step(&p->schedule, &plan.jobs, copies > 0 ? 2 : 1);
}
