/* The data on which GEMM candidates are checked and timed, and their reference. */
#include <math.h>

#include "base/numbers.h"
#include "families/gemm/family.h"

enum { A, B, C, BIAS, D, WORKSPACE, BUFFER_COUNT };

/* Test matrices are packed. Where the problem's rows are aligned only because they are padded,
 * the padding becomes part of the matrix. */
static gemm_shape test_shape(const ks_problem *problem)
{
    gemm_shape shape = ksi_gemm_shape(problem);
    int64_t unit = 16 / (int64_t)ksi_dtype_size(shape.dtype);
    int64_t *a_width = shape.a_transposed ? &shape.m : &shape.k;
    int64_t *b_width = shape.b_transposed ? &shape.k : &shape.n;
    *a_width = ksi_round_up(*a_width, shape.a_aligned ? unit : 1);
    *b_width = ksi_round_up(*b_width, shape.b_aligned ? unit : 1);
    return shape;
}

static gemm_operands test_operands(const gemm_shape *shape, void *const *buffers)
{
    int64_t m = shape->m, n = shape->n, k = shape->k;
    return (gemm_operands){
        .a = buffers[A],
        .b = buffers[B],
        .c = buffers[C],
        .bias = buffers[BIAS],
        .d = buffers[D],
        .lda = shape->a_transposed ? m : k,
        .ldb = shape->b_transposed ? k : n,
        .ldc = n,
        .ldd = n,
        .stride_a = m * k,
        .stride_b = n * k,
        .stride_c = m * n,
        .stride_d = m * n,
        .m = (int)m,
        .n = (int)n,
        .k = (int)k,
        .batch = (int)shape->batch,
        /* Keeps the products' deviation at 1, in the range of f16 and where activations bend. */
        .alpha = (float)(1 / sqrt(fmax((double)k, 1))),
        .beta = shape->has_c ? 0.5F : 0,
    };
}

/* For outputs of deviation 1. The relative part is one unit in the last place of the type. The
 * absolute part covers sums that cancel: tensor cores truncate as they add, so their error grows
 * with k; tf32 keeps 11 bits of each input; the hardware's tanh has 11 too. */
static void set_tolerance(const gemm_shape *shape, ksi_buffer *d)
{
    bool exact = shape->dtype == KS_F32 && !shape->tf32;
    double k = (double)shape->k;
    d->relative = shape->dtype == KS_BF16 ? 0x1p-7 : exact ? 0x1p-20 : 0x1p-10;
    d->absolute = exact ? 1e-6 * (4 + sqrt(k)) : (shape->tf32 ? 8e-3 : 2e-3) + 2e-7 * k;
}

static ksi_buffer matrix(const char *name, const gemm_shape *shape, int64_t count, int64_t width,
                         bool aligned)
{
    bool aligned_by_width = width * (int64_t)ksi_dtype_size(shape->dtype) % 16 == 0;
    return (ksi_buffer){.name = name,
                        .dtype = shape->dtype,
                        .count = count,
                        .offset = aligned_by_width && !aligned,
                        .deviation = 1};
}

ks_status ksi_gemm_test(const ks_problem *problem, ksi_test *test)
{
    gemm_shape shape = test_shape(problem);
    gemm_operands op = test_operands(&shape, (void *[BUFFER_COUNT]){NULL});
    ksi_buffer *buffers = test->buffers;
    buffers[A] = matrix("a", &shape, shape.batch * op.stride_a, op.lda, shape.a_aligned);
    buffers[B] = matrix("b", &shape, shape.batch * op.stride_b, op.ldb, shape.b_aligned);
    buffers[C] =
        matrix("c", &shape, shape.has_c ? shape.batch * op.stride_c : 0, op.ldc, shape.d_aligned);
    buffers[BIAS] = matrix("bias", &shape, shape.has_bias ? shape.n : 0, shape.n, true);
    buffers[D] = matrix("d", &shape, shape.batch * op.stride_d, op.ldd, shape.d_aligned);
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
    gemm_shape shape = test_shape(problem);
    gemm_operands operands = test_operands(&shape, buffers);
    ksi_kernel_describe_launch(device, &shape, config, &operands, buffers[WORKSPACE], launch);
    return KS_OK;
}

ks_status ksi_gemm_reference(const ks_problem *problem, void *const *buffers, ksi_build *build,
                             ksi_launch *launch)
{
    gemm_shape shape = test_shape(problem);
    gemm_operands operands = test_operands(&shape, buffers);
    int64_t tiles = ksi_ceil_div(shape.m, GEMM_REFERENCE_TILE) *
                    ksi_ceil_div(shape.n, GEMM_REFERENCE_TILE) * shape.batch;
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
