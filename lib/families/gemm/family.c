/* The GEMM family: its problem, its test and the list of its kernels. */
#include "families/gemm/family.h"

#include <pthread.h>

#include "families/builtin.h"

extern const ksi_kernel_spec ksi_gemm_hopper, ksi_gemm_portable;

static void shape_of(const ks_problem *problem, void *shape)
{
    *(gemm_shape *)shape = ksi_gemm_shape(problem);
}

static ks_status describe_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, const void *settled_args,
                                 ksi_launch *launch)
{
    const ks_gemm_args *args = settled_args;
    const gemm_operands operands = {
        .a = args->a,
        .b = args->b,
        .c = args->c,
        .bias = args->bias,
        .d = args->d,
        .lda = args->lda,
        .ldb = args->ldb,
        .ldc = args->ldc,
        .ldd = args->ldd,
        .stride_a = args->stride_a,
        .stride_b = args->stride_b,
        .stride_c = args->stride_c,
        .stride_d = args->stride_d,
        .m = (int)args->m,
        .n = (int)args->n,
        .k = (int)args->k,
        .batch = (int)args->batch,
        .alpha = args->alpha,
        .beta = args->beta,
    };
    gemm_shape shape = ksi_gemm_shape(problem);
    ksi_kernel_describe_launch(device, &shape, config, &operands, args->workspace, launch);
    return KS_OK;
}

static const ksi_family_spec spec = {
    .name = "gemm",
    .sizes = ksi_gemm_sizes,
    .size_count = GEMM_SIZE_COUNT,
    .traits = ksi_gemm_traits,
    .trait_count = GEMM_TRAIT_COUNT,
    .kernels = {&ksi_gemm_hopper, &ksi_gemm_portable},
    .shape_of = shape_of,
    .ops = {.settle_problem = ksi_gemm_settle_problem,
            .launch = describe_launch,
            .test = ksi_gemm_test,
            .test_launch = ksi_gemm_test_launch,
            .reference = ksi_gemm_reference},
    .always_in_id = (const char *const[]){"kernel", "tile_m", "tile_n", "swap", "stages",
                                          "cluster_m", "cluster_n", "split_k", "band", NULL},
};

static ksi_kernel_family gemm;

static void assemble(void)
{
    ksi_kernel_family_assemble(&spec, &gemm);
}

const ks_family *ksi_gemm_family(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, assemble);
    return &gemm.family;
}

ks_status ksi_gemm_settle(const ks_gemm_args *given, bool launching, ks_gemm_args *args,
                          ks_problem *problem)
{
    *problem = (ks_problem){.family = ksi_gemm_family()};
    return ksi_gemm_read_arguments(given, launching, args, problem);
}

ks_status ks_gemm_problem(const ks_gemm_args *args, ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    KSI_REQUIRE(args);
    ks_gemm_args settled;
    ks_problem posed;
    KSI_TRY(ksi_gemm_settle(args, false, &settled, &posed));
    KSI_TRY(ksi_gemm_settle_problem(&posed));
    return ks_problem_copy(&posed, problem);
}
