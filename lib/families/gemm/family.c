/* The two GEMM families, plain and grouped: their problems, their test and their kernels. */
#include <pthread.h>

#include "families/builtin.h"
#include "families/gemm/arguments.h"
#include "families/gemm/problem.h"
#include "families/gemm/test.h"
#include "model/kernel_family.h"

extern const ksi_kernel_spec ksi_gemm_hopper, ksi_gemm_portable, ksi_gemm_vector, ksi_gemm_cublaslt;

static void shape_of(const ks_problem *problem, void *shape)
{
    *(gemm_shape *)shape = ksi_gemm_shape(problem);
}

/* The call poses the problem, so its shape need not be worked out again. */
static ks_status describe_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, const void *operands, ksi_launch *launch)
{
    (void)problem;
    const gemm_call *call = operands;
    ksi_kernel_describe_launch(device, &call->shape, config, &call->operands, call->workspace,
                               launch);
    return KS_OK;
}

#define GEMM_OPS                                                                                   \
    .settle_problem = ksi_gemm_settle_problem, .launch = describe_launch, .test = ksi_gemm_test,   \
    .test_launch = ksi_gemm_test_launch, .reference = ksi_gemm_reference

static const ksi_family_spec gemm_spec = {
    .name = "gemm",
    .sizes = ksi_gemm_sizes,
    .size_count = GEMM_SIZE_COUNT,
    .traits = ksi_gemm_traits,
    .trait_count = GEMM_TRAIT_COUNT,
    .kernels = {&ksi_gemm_hopper, &ksi_gemm_portable, &ksi_gemm_vector, &ksi_gemm_cublaslt},
    .shape_of = shape_of,
    .ops = {GEMM_OPS},
    .always_in_id = (const char *const[]){"kernel", "tile_m", "tile_n", "swap", "stages",
                                          "cluster_m", "cluster_n", "split_k", "band", NULL},
};

static const ksi_family_spec grouped_spec = {
    .name = "grouped_gemm",
    .sizes = ksi_grouped_gemm_sizes,
    .size_count = GEMM_SIZE_COUNT,
    .traits = ksi_grouped_gemm_traits,
    .trait_count = GROUPED_TRAIT_COUNT,
    .kernels = {&ksi_gemm_hopper, &ksi_gemm_portable},
    .shape_of = shape_of,
    .ops = {GEMM_OPS},
};

static ksi_kernel_family gemm, grouped;
static pthread_once_t assembled = PTHREAD_ONCE_INIT;

static void assemble(void)
{
    ksi_kernel_family_assemble(&gemm_spec, &gemm);
    ksi_kernel_family_assemble(&grouped_spec, &grouped);
}

const ks_family *ksi_gemm_family(void)
{
    pthread_once(&assembled, assemble);
    return &gemm.family;
}

const ks_family *ksi_grouped_gemm_family(void)
{
    pthread_once(&assembled, assemble);
    return &grouped.family;
}

ks_status ksi_gemm_settle(const ks_gemm_args *given, bool launching, gemm_call *call,
                          ks_problem *problem)
{
    KSI_TRY(ksi_gemm_read_arguments(given, launching, call));
    *problem = (ks_problem){.family = ksi_gemm_family()};
    ksi_gemm_pose(&call->shape, problem);
    return KS_OK;
}

ks_status ksi_grouped_gemm_settle(const ks_grouped_gemm_args *given, bool launching,
                                  gemm_call *call, ks_problem *problem)
{
    KSI_TRY(ksi_grouped_gemm_read_arguments(given, launching, call));
    *problem = (ks_problem){.family = ksi_grouped_gemm_family()};
    ksi_gemm_pose(&call->shape, problem);
    return KS_OK;
}
