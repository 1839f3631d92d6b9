/* What a launch costs the host, beside a bare driver launch of the same kernel and cuBLASLt's. */
#include <cublasLt.h>
#include <pthread.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cuda/driver.h"
#include "families/builtin.h"
#include "runtime.h"
#include "runtime/cold_launch.h"

enum { M = 16, N = 1024, K = 1024, WORKSPACE_BYTES = 64 << 20 };

static CUstream stream;
static CUdeviceptr memory;
static ks_gemm_args args;
static ks_context *context;

static void start_cuda(void)
{
    CUcontext primary;
    MUST(ksi_driver_open_for_measuring());
    MUST(KSI_CU(DevicePrimaryCtxRetain, &primary, 0));
    MUST(KSI_CU(CtxPushCurrent, primary));
    MUST(KSI_CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    MUST(KSI_CU(MemAlloc, &memory, 2 * (size_t)WORKSPACE_BYTES));
    args = (ks_gemm_args){KS_GEMM_ARGS_INIT,
                          .m = M,
                          .n = N,
                          .k = K,
                          .dtype = KS_BF16,
                          .layout = KS_LAYOUT_NT,
                          .a = (void *)memory,
                          .b = (void *)memory,
                          .d = (char *)memory + WORKSPACE_BYTES / 2};
}

static void open_and_launch(const char *path)
{
    MUST(ks_context_create(&(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .results = path},
                           &context));
    MUST(ks_gemm(context, &args, stream));
}

static void time_first_launch(const char *path)
{
    start_cuda();
    double start = ksi_now();
    open_and_launch(path);
    double seconds = ksi_now() - start;
    ks_context_stats stats = {KS_CONTEXT_STATS_INIT};
    MUST(ks_context_get_stats(context, &stats));
    printf("context to first launch, %s, %s: %.1f ms\n",
           path ? "2,000 records and the shipped ones" : "shipped records",
           stats.compiles > 0 ? "compiling" : "from the disk cache", 1e3 * seconds);
}

enum { CHOICES = 1000 * 1000, MOST_THREADS = 16 };

static void *time_choices(void *nanoseconds)
{
    size_t bytes;
    double start = ksi_now();
    for (int i = 0; i < CHOICES; i++)
        MUST(ks_gemm_workspace(context, &args, &bytes));
    *(double *)nanoseconds = 1e9 * (ksi_now() - start) / CHOICES;
    return NULL;
}

/* The first half of a choice, which checks the arguments, on a copy of them and with no context.
 * What this loses to other threads, it loses to shared cores and lower clocks. */
static void *time_control(void *nanoseconds)
{
    ks_gemm_args own = args;
    gemm_call settled;
    ks_problem problem;
    double start = ksi_now();
    for (int i = 0; i < CHOICES; i++)
        MUST(ksi_gemm_settle(&own, false, &settled, &problem));
    *(double *)nanoseconds = 1e9 * (ksi_now() - start) / CHOICES;
    return NULL;
}

static double median_of_threads(void *(*time_loop)(void *nanoseconds), size_t count)
{
    pthread_t threads[MOST_THREADS];
    double nanoseconds[MOST_THREADS];
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, time_loop, &nanoseconds[i]);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return ksi_quantile(nanoseconds, count, 0.5);
}

static void time_warm_choice(void)
{
    for (size_t count = 1; count <= MOST_THREADS; count *= 2) {
        printf("warm choice, median of %zu threads: %.1f ns\n", count,
               median_of_threads(time_choices, count));
        printf("  a control that uses no context: %.1f ns\n",
               median_of_threads(time_control, count));
    }
}

/* Everything about the bare launch is worked out beforehand, its tensor maps included. */
static struct {
    ksi_launch launch;
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config;
    CUfunction function;
} bare;

static void set_up_bare(void)
{
    gemm_call settled;
    ks_problem problem;
    ksi_route route;
    MUST(ksi_gemm_settle(&args, true, &settled, &problem));
    MUST(ksi_route_miss(context, &(ksi_request){problem, 0}, stream, &route));
    const ksi_kernel *kernel = &route.variant->kernel;
    MUST(problem.family->ops->launch(context->device, &problem, &route.variant->config, &settled,
                                     &bare.launch));
    MUST(ksi_kernel_launch(kernel, &bare.launch, stream));

    const ksi_step *step = &bare.launch.steps[0];
    unsigned count = 0;
    if (step->cluster > 1)
        bare.attributes[count++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                       .value.clusterDim = {step->cluster, 1, 1}};
    if (step->dependent)
        bare.attributes[count++] =
            (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    MUST(KSI_CU(KernelGetFunction, &bare.function, kernel->functions[0]));
    bare.config = (CUlaunchConfig){ksi_kernel_grid_x(kernel, &bare.launch, 0),
                                   step->grid[1],
                                   step->grid[2],
                                   step->block[0],
                                   step->block[1],
                                   step->block[2],
                                   step->shared_bytes,
                                   stream,
                                   bare.attributes,
                                   count};
}

static bool launch_bare(void)
{
    void *params = bare.launch.params;
    return ksi_cu.LaunchKernelEx(&bare.config, bare.function, &params, NULL) == CUDA_SUCCESS;
}

/* cuBLASLt too gets its descriptors and its algorithm beforehand. It is column-major. */
static struct {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulHeuristicResult_t choice;
} peer;

static void set_up_peer(void)
{
    cublasLtMatmulPreference_t preference;
    int found = 0;
    cublasLtCreate(&peer.handle);
    cublasLtMatmulDescCreate(&peer.operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(peer.operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                   &(int32_t){CUBLAS_OP_T}, sizeof(int32_t));
    cublasLtMatrixLayoutCreate(&peer.b, CUDA_R_16BF, K, N, K);
    cublasLtMatrixLayoutCreate(&peer.a, CUDA_R_16BF, K, M, K);
    cublasLtMatrixLayoutCreate(&peer.d, CUDA_R_16BF, N, M, N);
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                         &(size_t){WORKSPACE_BYTES}, sizeof(size_t));
    cublasLtMatmulAlgoGetHeuristic(peer.handle, peer.operation, peer.b, peer.a, peer.d, peer.d,
                                   preference, 1, &peer.choice, &found);
    cublasLtMatmulPreferenceDestroy(preference);
}

static bool launch_peer(void)
{
    const float one = 1, zero = 0;
    return cublasLtMatmul(peer.handle, peer.operation, &one, args.b, peer.b, args.a, peer.a, &zero,
                          args.d, peer.d, args.d, peer.d, &peer.choice.algo,
                          (char *)memory + WORKSPACE_BYTES, WORKSPACE_BYTES,
                          stream) == CUBLAS_STATUS_SUCCESS;
}

static bool launch_ours(void)
{
    return ks_gemm(context, &args, stream) == KS_OK;
}

/* No address comes twice, so no tensor map can be recalled. */
static bool launch_ours_on_fresh_buffers(void)
{
    static size_t offset;
    offset += 256;
    ks_gemm_args fresh = args;
    fresh.a = (const char *)args.a + offset;
    fresh.b = (const char *)args.b + offset;
    fresh.d = (char *)args.d + offset;
    return ks_gemm(context, &fresh, stream) == KS_OK;
}

/* Bursts are short enough never to fill the stream's queue, and the contenders take turns. */
static void time_launches(void)
{
    enum { ROUNDS = 301, BURST = 100, CONTENDERS = 4 };
    const char *const names[CONTENDERS] = {"cuLaunchKernelEx", "ks_gemm on repeated buffers",
                                           "ks_gemm on fresh buffers", "cublasLtMatmul"};
    bool (*const launchers[CONTENDERS])(void) = {launch_bare, launch_ours,
                                                 launch_ours_on_fresh_buffers, launch_peer};
    double microseconds[CONTENDERS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < CONTENDERS; turn++) {
            int who = (round + turn) % CONTENDERS;
            double start = ksi_now();
            for (int i = 0; i < BURST; i++)
                MUST(launchers[who]() ? KS_OK : ksi_fail(KS_ERROR_CUDA, "%s failed", names[who]));
            microseconds[who][round] = 1e6 * (ksi_now() - start) / BURST;
            MUST(KSI_CU(StreamSynchronize, stream));
        }
    }
    for (int who = 0; who < CONTENDERS; who++)
        printf("host time of %s: %.2f us\n", names[who],
               ksi_quantile(microseconds[who], ROUNDS, 0.5));
}

static void *choose_for_new_sizes(void *first)
{
    ks_gemm_args other = args;
    size_t bytes;
    for (int64_t i = *(int64_t *)first; i < *(int64_t *)first + 62500; i++) {
        other.m = 1 + i % 1000;
        other.n = 1024 + i / 1000 * 8;
        MUST(ks_gemm_workspace(context, &other, &bytes));
    }
    return NULL;
}

static void watch_memory(void)
{
    enum { THREADS = 8 };
    double before = megabytes("VmRSS:");
    for (int64_t done = 0; done < 1000000;) {
        pthread_t threads[THREADS];
        int64_t firsts[THREADS];
        for (size_t i = 0; i < THREADS; i++, done += 62500) {
            firsts[i] = done;
            pthread_create(&threads[i], NULL, choose_for_new_sizes, &firsts[i]);
        }
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        printf("memory after %ld distinct sizes: %.1f MB more\n", done,
               megabytes("VmRSS:") - before);
    }
}

static void write_records(const char *path)
{
    ks_device *device;
    MUST(ks_device_open(0, &device));
    printf("%s\n", device->name);
    write_made_up_results(path, device, 2000);
}

int main(void)
{
    setlinebuf(stdout);
    char path[] = "/tmp/kernelselect-bench-XXXXXX";
    close(mkstemp(path));
    in_new_process(write_records, path);
    for (int i = 0; i < 4; i++) /* the first of each pair fills the cache, if it is empty */
        in_new_process(time_first_launch, i < 2 ? NULL : path);

    start_cuda();
    open_and_launch(path);
    unlink(path);
    time_warm_choice();
    set_up_bare();
    set_up_peer();
    time_launches();
    watch_memory();
    ks_context_release(context);
    return 0;
}
