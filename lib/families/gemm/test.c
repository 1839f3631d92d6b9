#include "families/gemm/test.h"

#include <math.h>

#include "base/numbers.h"
#include "families/gemm/problem.h"
#include "families/gemm/schedule.h"
#include "model/kernel_family.h"

enum {
    A,
    B,
    C,
    BIAS,
    D,
    WORKSPACE,
    UP,
    UP_BIAS,
    A_SCALES,
    B_SCALES,
    UP_SCALES,
    ENDS,
    BUFFER_COUNT
};

/* Test matrices are packed, but where the problem's rows are aligned only by padding. */
static gemm_matrix laid_out(const void *data, int64_t rows, int64_t cols, bool transposed,
                            int64_t unit, bool batched)
{
    int64_t ld = ksi_round_up(transposed ? rows : cols, unit);
    return (gemm_matrix){data, ld, {batched ? ld * (transposed ? cols : rows) : 0, 0}};
}

static gemm_matrix test_a(const gemm_shape *shape, const void *data, bool batched)
{
    int64_t unit = shape->a_aligned ? 16 / gemm_element_bytes(shape) : 1;
    return laid_out(data, shape->m, shape->k, shape->a_transposed, unit, batched);
}

static gemm_matrix test_b(const gemm_shape *shape, const void *data)
{
    int64_t unit = shape->b_aligned ? 16 / gemm_element_bytes(shape) : 1;
    return laid_out(data, shape->k, shape->n, shape->b_transposed, unit, true);
}

/* Along m or n, `side` elements have a block scale between them. A's lie along m, as in PyTorch. */
static int64_t scale_count(const gemm_shape *shape, int64_t size, int64_t side)
{
    if (shape->scaling == GEMM_BLOCK_SCALES)
        return ksi_ceil_div(size, side) * ksi_ceil_div(shape->k, GEMM_SCALE_BLOCK);
    return shape->scaling == GEMM_ROW_SCALES ? size : shape->scaling == GEMM_TENSOR_SCALES;
}

static gemm_scales packed_scales(const gemm_shape *shape, const float *data, int64_t size,
                                 int64_t side, bool batched)
{
    return (gemm_scales){data,
                         shape->scaling != GEMM_TENSOR_SCALES,
                         shape->scaling == GEMM_BLOCK_SCALES ? ksi_ceil_div(size, side) : 0,
                         {batched ? scale_count(shape, size, side) : 0, 0}};
}

static gemm_operands test_operands(const gemm_shape *shape, void *const *buffers)
{
    int64_t m = shape->m, n = shape->n, k = shape->k;
    bool own_rows = !shape->grouped;
    return (gemm_operands){
        (int)m,
        (int)n,
        (int)k,
        (int)shape->batch,
        .inner_batch = gemm_divisor_of(shape->batch),
        /* Keeps the products' deviation at 1, in the range of f16 and where activations bend. */
        .alpha = (float)(1 / sqrt(fmax((double)k, 1))),
        .beta = shape->has_c ? 0.5F : 0,
        .a = test_a(shape, buffers[A], own_rows),
        .b = test_b(shape, buffers[B]),
        .c = laid_out(buffers[C], m, n, false, 1, own_rows),
        .d = laid_out(buffers[D], m, n, false, 1, own_rows),
        .bias = buffers[BIAS],
        .up = buffers[UP],
        .up_bias = buffers[UP_BIAS],
        .group_ends = buffers[ENDS],
        .a_scales = packed_scales(shape, buffers[A_SCALES], m, 1, own_rows),
        .b_scales = packed_scales(shape, buffers[B_SCALES], n, GEMM_SCALE_BLOCK, true),
        .up_scales = buffers[UP_SCALES],
    };
}

/* The rows' groups are drawn by weight, one row at a time unless there are very many. */
static void route_rows(const ks_problem *problem, void *elements)
{
    enum { MOST_DRAWS = 1 << 18 };
    gemm_shape shape = ksi_gemm_shape(problem);
    int64_t draws = ksi_min(shape.m, MOST_DRAWS);
    int32_t *ends = elements;
    memset(ends, 0, (size_t)shape.batch * sizeof *ends);
    uint64_t seed = 1;
    for (int64_t drawn = 0; drawn < draws;) {
        uint64_t group = ksi_random(&seed) % (uint64_t)shape.batch, of_group = group;
        double weight = GEMM_LIGHTEST_GROUP +
                        (GEMM_HEAVIEST_GROUP - GEMM_LIGHTEST_GROUP) * ksi_random_real(&of_group);
        if (ksi_random_real(&seed) * GEMM_HEAVIEST_GROUP < weight) {
            ends[group]++;
            drawn++;
        }
    }
    int64_t so_far = 0;
    for (int64_t group = 0; group < shape.batch; group++) {
        so_far += ends[group];
        ends[group] = (int32_t)(so_far * shape.m / draws);
    }
}

/* For sums of deviation 1 that cancel. Tensor cores truncate as they add, so their error grows with
 * k, and faster for FP8 that is not promoted. tf32 keeps 11 bits of each input. */
static double error_of_sums(const gemm_shape *shape)
{
    double k = (double)shape->k;
    if (shape->dtype == KS_F32 && !shape->tf32)
        return 1e-6 * (4 + sqrt(k));
    if (gemm_is_fp8(shape))
        return 4e-3 + (shape->fast_accumulate ? 6e-6 : 2e-7) * k;
    return (shape->tf32 ? 8e-3 : 5e-5) + 2e-7 * k;
}

static void set_tolerance(const gemm_shape *shape, ksi_buffer *d)
{
    const double tanh_error = 2e-3;  /* of the hardware's, which only 16-bit outputs use */
    const double largest_factor = 8; /* by which gating magnifies the error of the other half */
    bool is_f32 = shape->out_dtype == KS_F32;
    d->relative = ksi_dtype_epsilon(shape->out_dtype) * (is_f32 ? 8 : 1);
    d->absolute =
        (error_of_sums(shape) + (is_f32 ? 0 : tanh_error)) * (shape->gated ? largest_factor : 1);
}

static ksi_buffer random_elements(const char *name, ks_dtype dtype, int64_t count)
{
    return (ksi_buffer){.name = name, .dtype = dtype, .count = count, .deviation = 1};
}

static ksi_buffer matrix(const char *name, ks_dtype dtype, int64_t count, int64_t width,
                         bool aligned)
{
    ksi_buffer buffer = random_elements(name, dtype, count);
    bool aligned_by_width = width * (int64_t)ksi_dtype_size(dtype) % 16 == 0;
    buffer.offset = aligned_by_width && !aligned;
    return buffer;
}

static ksi_buffer scales(const char *name, int64_t count)
{
    return (ksi_buffer){
        .name = name, .dtype = KS_F32, .count = count, .mean = 1, .deviation = 0.15};
}

ks_status ksi_gemm_test(const ks_problem *problem, ksi_test *test)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    int64_t m = shape.m, n = shape.n, outputs = gemm_output_count(&shape);
    const gemm_matrix a = test_a(&shape, NULL, true), b = test_b(&shape, NULL);
    int64_t b_count = shape.batch * b.batch.inner;
    int64_t biases = shape.bias == GEMM_NO_BIAS ? 0 : shape.bias == GEMM_BIAS_PER_ROW ? m : n;
    int64_t b_scales = shape.batch * scale_count(&shape, n, GEMM_SCALE_BLOCK);

    ksi_buffer *buffers = test->buffers;
    buffers[A] = matrix("a", shape.dtype, outputs * a.batch.inner, a.ld, shape.a_aligned);
    buffers[B] = matrix("b", shape.b_dtype, b_count, b.ld, shape.b_aligned);
    buffers[UP] = matrix("up", shape.b_dtype, shape.gated * b_count, b.ld, shape.b_aligned);
    buffers[C] = matrix("c", shape.out_dtype, shape.has_c * outputs * m * n, n, shape.d_aligned);
    buffers[BIAS] = random_elements("bias", shape.out_dtype, biases);
    buffers[UP_BIAS] = random_elements("up_bias", shape.out_dtype, shape.gated * biases);
    buffers[A_SCALES] = scales("a_scales", outputs * scale_count(&shape, m, 1));
    buffers[B_SCALES] = scales("b_scales", b_scales);
    buffers[UP_SCALES] = scales("up_scales", shape.gated * b_scales);
    buffers[ENDS] = (ksi_buffer){.name = "ends", .dtype = KS_I32};
    if (shape.grouped) {
        buffers[ENDS].count = shape.batch;
        buffers[ENDS].generate = route_rows;
    }
    buffers[D] = matrix("d", shape.out_dtype, outputs * m * n, n, shape.d_aligned);
    buffers[D].role = KSI_BUFFER_OUTPUT;
    set_tolerance(&shape, &buffers[D]);
    buffers[WORKSPACE] = KSI_WORKSPACE_BUFFER;
    test->buffer_count = BUFFER_COUNT;
    test->reference = KSI_REFERENCE_KERNEL;
    return KS_OK;
}

ks_status ksi_gemm_test_launch(const ks_device *device, const ks_problem *problem,
                               const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    gemm_operands operands = test_operands(&shape, buffers);
    ksi_kernel_describe_launch(device, &shape, config, &operands, buffers[WORKSPACE], launch);
    return KS_OK;
}

ks_status ksi_gemm_reference(const ks_problem *problem, void *const *buffers, ksi_build *build,
                             ksi_launch *launch)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    gemm_operands operands = test_operands(&shape, buffers);
    int64_t tiles = ksi_ceil_div(shape.m, GEMM_REFERENCE_TILE) *
                    ksi_ceil_div(shape.n, GEMM_REFERENCE_TILE) * gemm_output_count(&shape);
    *launch = (ksi_launch){
        .step_count = 1,
        .steps = {{.grid = {(uint32_t)tiles, 1, 1},
                   .block = {GEMM_REFERENCE_SIDE, GEMM_REFERENCE_SIDE, 1}}},
    };
    memcpy(launch->params, &operands, sizeof operands);
    ksi_build_begin(build, "gemm/reference.cu", "reference");
    ksi_gemm_define_shape(build, &shape);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}
