/* cuBLASLt's algorithms as a kernel of the GEMM family. lib/cuda/cublaslt.c makes the calls. */
#include <math.h>

#include "families/gemm/problem.h"
#include "model/matmul.h"

enum { WORKSPACE_MIB = 32 }; /* what NVIDIA recommends from Hopper on */

typedef struct lt_settings {
    int lt_rank; /* in the list that cuBLASLt's heuristic gives, best first */
    int lt_workspace_mib;
} lt_settings;

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(lt_settings, lt_rank), KSI_INTEGERS(0, 1, 2, 3, 4, 5, 6, 7), .default_value = 0},
    {KSI_FIELD(lt_settings, lt_workspace_mib), KSI_INTEGERS(0, WORKSPACE_MIB), .default_value = 0},
    {0},
};

/* What is left of a shape when only what launch() passes on is kept. A trait that the family gains
 * is missing here, and is so refused until it has been added to both. */
static gemm_shape understood_part(const gemm_shape *shape)
{
    bool has_activation =
        shape->activation == KS_ACTIVATION_RELU || shape->activation == KS_ACTIVATION_GELU;
    ks_dtype dtype = shape->dtype == KS_F16 || shape->dtype == KS_BF16 ? shape->dtype : KS_F32;
    return (gemm_shape){
        .m = shape->m,
        .n = shape->n,
        .k = shape->k,
        .batch = shape->batch,
        .dtype = dtype,
        .b_dtype = dtype,
        .out_dtype = shape->out_dtype == KS_F32 ? KS_F32 : dtype,
        .activation = has_activation ? shape->activation : KS_ACTIVATION_NONE,
        .bias = shape->bias == GEMM_BIAS_PER_COLUMN ? shape->bias : GEMM_NO_BIAS,
        .a_transposed = shape->a_transposed,
        .b_transposed = shape->b_transposed,
        .a_aligned = shape->a_aligned,
        .b_aligned = shape->b_aligned,
        .d_aligned = shape->d_aligned,
        .has_c = shape->has_c,
        .tf32 = shape->tf32,
    };
}

static const char *why_not_problem(const ks_device_info *device, const void *posed)
{
    if (!device->allows_cublaslt)
        return "cuBLASLt is not allowed; the option cublaslt allows it";
    const gemm_shape *shape = posed, understood = understood_part(shape);
    ks_problem whole = {0}, part = {0};
    ksi_gemm_pose(shape, &whole);
    ksi_gemm_pose(&understood, &part);
    if (shape->k == 0 || memcmp(&whole, &part, sizeof whole) != 0)
        return "cuBLASLt is given only f16, bf16 and f32 products with at most a C, a bias per "
               "column, and relu or gelu, and none that must be batch-invariant";
    return NULL;
}

static const char *why_illegal(const ks_device_info *device, const void *shape,
                               const void *settings)
{
    (void)device, (void)shape, (void)settings;
    return NULL;
}

static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)device, (void)shape;
    ksi_shortlist_add(list, &(lt_settings){0, WORKSPACE_MIB});
    ksi_shortlist_add(list, &(lt_settings){0, 0});
    for (int rank = 1; rank < KSI_MATMUL_RANKS; rank++)
        ksi_shortlist_add(list, &(lt_settings){rank, WORKSPACE_MIB});
}

/* Nothing is known of its kernels, and no choice rests on this. It is half the speed that the GPU's
 * peaks allow, so that a search looks at more of them only once one has measured well. */
static double estimate_us(const ks_device_info *device, const void *posed, const void *settings)
{
    const gemm_shape *shape = posed;
    const lt_settings *lt = settings;
    double m = (double)shape->m, n = (double)shape->n, k = (double)shape->k;
    double flops_per_clock = shape->dtype == KS_F32 && !shape->tf32 ? 256
                             : device->capability >= 90 && device->capability < 120
                                 ? 8192.0 / (double)gemm_element_bytes(shape)
                                 : 4096.0 / (double)gemm_element_bytes(shape);
    double bytes =
        (m + n) * k * (double)gemm_element_bytes(shape) + m * n * (double)gemm_output_bytes(shape);
    double peak_us = fmax(2 * m * n * k / (flops_per_clock * device->sm_count * device->clock_mhz),
                          1e6 * bytes / device->memory_bytes_per_second);
    const double launch_us = 4;
    return 2 * (launch_us + (double)shape->batch * peak_us) * (1 + 0.02 * lt->lt_rank) *
           (lt->lt_workspace_mib ? 1 : 1.01);
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *settings)
{
    (void)device, (void)shape;
    return (size_t)((const lt_settings *)settings)->lt_workspace_mib << 20;
}

static void build(const ks_device_info *device, const void *shape, const void *settings,
                  ksi_build *described)
{
    (void)device, (void)shape, (void)settings;
    described->is_cublaslt = true;
}

_Static_assert(sizeof(gemm_operands) == 304,
               "gemm_operands has changed: if a new field can change the result but not the "
               "problem, refuse it in why_not_operands(); then put the new size here");

/* These are not part of the problem, so only a launch can refuse them. */
static const char *why_not_operands(const gemm_shape *shape, const gemm_operands *op)
{
    if (op->alpha_on_gpu || op->beta_on_gpu)
        return "cuBLASLt is not given an alpha or beta that is on the GPU";
    if ((int)op->inner_batch.value != op->batch && op->batch > 1)
        return "cuBLASLt has only one level of batch";
    if (shape->has_c && op->c.ld < op->n)
        return "cuBLASLt takes no C whose rows are shared";
    if ((op->a.ld | op->b.ld | op->d.ld | (shape->has_c ? op->c.ld : 0)) > INT32_MAX)
        return "cuBLASLt is not given rows that are 2^31 or more elements apart";
    return NULL;
}

static void launch(const ks_device_info *device, const void *posed, const void *settings,
                   const void *operands, void *workspace, ksi_launch *described)
{
    const gemm_shape *shape = posed;
    const gemm_operands *op = operands;
    ksi_matmul call = {
        .form = {op->m, op->n, op->k, op->batch,
                 .workspace_bytes = workspace_bytes(device, shape, settings),
                 .rank = (uint8_t)((const lt_settings *)settings)->lt_rank,
                 .dtype = (uint8_t)shape->dtype, .out_dtype = (uint8_t)shape->out_dtype,
                 .activation = (uint8_t)shape->activation, .a_transposed = shape->a_transposed,
                 .b_transposed = shape->b_transposed, .has_bias = shape->bias != GEMM_NO_BIAS,
                 .tf32 = shape->tf32},
        .bias = op->bias,
        .workspace = workspace,
        .alpha = op->alpha,
        .beta = shape->has_c ? op->beta : 0,
        .refusal = why_not_operands(shape, op),
    };
    const gemm_matrix *matrices[] = {[KSI_MATMUL_A] = &op->a,
                                     [KSI_MATMUL_B] = &op->b,
                                     [KSI_MATMUL_C] = shape->has_c ? &op->c : &op->d,
                                     [KSI_MATMUL_D] = &op->d};
    for (size_t i = 0; i < KSI_MATMUL_MATRICES; i++) {
        call.data[i] = matrices[i]->data;
        call.form.ld[i] = matrices[i]->ld;
        call.form.batch_stride[i] = op->batch > 1 ? matrices[i]->batch.inner : 0;
    }
    memcpy(described->params, &call, sizeof call);
}

const ksi_kernel_spec ksi_gemm_cublaslt = {
    .name = "cublaslt",
    .is_vendor_library = true,
    .parameters = parameters,
    .settings_size = sizeof(lt_settings),
    .why_not_problem = why_not_problem,
    .why_illegal = why_illegal,
    .suggest = suggest,
    .model = &(const ksi_cost_model){.estimate_us = estimate_us},
    .workspace_bytes = workspace_bytes,
    .build = build,
    .launch = launch,
};
