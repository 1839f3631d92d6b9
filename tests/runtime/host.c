#include "host.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cuda/compiler.h"
#include "families/builtin.h"
#include "model/config.h"
#include "model/space.h"

enum { TENSOR_BYTES = MOST_ELEMENTS * 2, LANE_BYTES = 256 << 10 };

bool kernels_run;
ks_device *test_gpu;
CUstream stream;
const ks_family *gemm, *layernorm;

static CUcontext primary;
static uint16_t inputs[MOST_ELEMENTS]; /* a copy of `input` */
static CUdeviceptr input, output, scratch;

static double widen(uint16_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
    return value;
}

static void fill_inputs(void)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < MOST_ELEMENTS; i++) {
        uint32_t bits;
        memcpy(&bits, &(float){(float)(2 * ksi_random_real(&seed) - 1)}, sizeof bits);
        inputs[i] = (uint16_t)(bits >> 16);
    }
    assert_cu(MemcpyHtoDAsync, input, inputs, TENSOR_BYTES, stream);
    assert_cu(StreamSynchronize, stream);
}

bool host_open(bool on_gpu)
{
    if (ks_device_open(0, &test_gpu) != KS_OK || ksi_driver_open_for_measuring() != KS_OK)
        return false;
    kernels_run = on_gpu;
    gemm = ksi_gemm_family();
    layernorm = ksi_layernorm_family();
    assert_cu(DevicePrimaryCtxRetain, &primary, 0);
    assert_cu(CtxPushCurrent, primary);
    assert_cu(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    assert_cu(MemAlloc, &input, TENSOR_BYTES);
    assert_cu(MemAlloc, &output, TENSOR_BYTES);
    assert_cu(MemAlloc, &scratch, TENSOR_BYTES);
    if (kernels_run)
        fill_inputs();
    return true;
}

void host_close(void)
{
    ksi_cu.MemFree(input);
    ksi_cu.MemFree(output);
    ksi_cu.MemFree(scratch);
    ksi_cu.StreamDestroy(stream);
    ksi_cu.CtxPopCurrent(&primary);
    ksi_cu.DevicePrimaryCtxRelease(0);
    ks_device_release(test_gpu);
}

/* Stores the address of one that the library has no use for. */
static void host_driver_function(const char *name, int version, void *function)
{
    PFN_cuGetProcAddress_v12000 find =
        (PFN_cuGetProcAddress_v12000)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    assert_int_equal(find(name, function, version, 0, NULL), CUDA_SUCCESS);
}

CUcontext push_new_cuda_context(int ordinal)
{
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    host_driver_function("cuCtxCreate", 3020, &create);
    CUdevice gpu;
    CUcontext made;
    assert_cu(DeviceGet, &gpu, ordinal);
    assert_int_equal(create(&made, 0, gpu), CUDA_SUCCESS);
    return made;
}

void destroy_cuda_context(CUcontext context)
{
    CUresult (*destroy)(CUcontext);
    host_driver_function("cuCtxDestroy", 4000, &destroy);
    assert_int_equal(destroy(context), CUDA_SUCCESS);
}

static const uint16_t *input_at(size_t element)
{
    return (const uint16_t *)input + element;
}

void *lane_output(int lane)
{
    return (char *)output + (size_t)lane * LANE_BYTES;
}

void *workspace(void)
{
    return (void *)scratch;
}

ks_gemm_args product(int64_t m, int64_t n, int64_t k)
{
    return (ks_gemm_args){KS_GEMM_ARGS_INIT,
                          .m = m,
                          .n = n,
                          .k = k,
                          .dtype = KS_BF16,
                          .layout = KS_LAYOUT_NT,
                          .a = input_at(0),
                          .b = input_at(4096),
                          .d = lane_output(0)};
}

ks_layernorm_args norm(int64_t rows, int64_t cols)
{
    return (ks_layernorm_args){KS_LAYERNORM_ARGS_INIT, .dtype = KS_BF16, .rows = rows,
                               .cols = cols,           .x = input_at(0), .y = lane_output(0)};
}

void download(void *to, const void *from, size_t bytes)
{
    assert_cu(MemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, stream);
    assert_cu(StreamSynchronize, stream);
}

static const uint16_t *take_output(const void *from, int64_t count)
{
    static uint16_t outputs[MOST_ELEMENTS];
    download(outputs, from, (size_t)count * 2);
    assert_cu(MemsetD8Async, (CUdeviceptr)from, 0xFF, (size_t)count * 2, stream);
    assert_cu(StreamSynchronize, stream);
    return outputs;
}

static const uint16_t *on_host(const void *address)
{
    return inputs + ((const uint16_t *)address - input_at(0));
}

static void assert_near(uint16_t got, double right, int64_t row, int64_t col)
{
    if (!(fabs(widen(got) - right) <= 0.01 + 0.01 * fabs(right)))
        fail_test("row %ld, column %ld is %g, not %g", row, col, widen(got), right);
}

void assert_right_product(const ks_gemm_args *args)
{
    if (!kernels_run)
        return;
    const uint16_t *a = on_host(args->a), *b = on_host(args->b);
    const uint16_t *d = take_output(args->d, args->m * args->n);
    for (int64_t row = 0; row < args->m; row++) {
        for (int64_t col = 0; col < args->n; col++) {
            double sum = 0;
            for (int64_t i = 0; i < args->k; i++)
                sum += widen(a[row * args->k + i]) * widen(b[col * args->k + i]);
            assert_near(d[row * args->n + col], sum, row, col);
        }
    }
}

void assert_right_norm(const ks_layernorm_args *args)
{
    if (!kernels_run)
        return;
    const uint16_t *y = take_output(args->y, args->rows * args->cols);
    for (int64_t row = 0; row < args->rows; row++) {
        const uint16_t *x = on_host(args->x) + row * args->cols;
        double mean = 0, square = 0;
        for (int64_t col = 0; col < args->cols; col++) {
            mean += widen(x[col]) / (double)args->cols;
            square += widen(x[col]) * widen(x[col]) / (double)args->cols;
        }
        double deviation = sqrt(square - mean * mean + args->epsilon);
        for (int64_t col = 0; col < args->cols; col++)
            assert_near(y[row * args->cols + col], (widen(x[col]) - mean) / deviation, row, col);
    }
}

void begin_capture(void)
{
    assert_cu(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUgraphExec end_capture(void)
{
    CUgraph graph;
    CUgraphExec executable;
    assert_cu(StreamEndCapture, stream, &graph);
    assert_cu(GraphInstantiateWithFlags, &executable, graph, 0);
    assert_cu(GraphDestroy, graph);
    return executable;
}

ks_problem product_problem(ks_gemm_args args)
{
    gemm_call settled;
    ks_problem problem;
    assert_ok(ksi_gemm_settle(&args, false, &settled, &problem));
    return problem;
}

ks_problem norm_problem(ks_layernorm_args args)
{
    ks_layernorm_args settled;
    ks_problem problem;
    assert_ok(ksi_layernorm_settle(&args, false, &settled, &problem));
    return problem;
}

ks_results *open_results(const char *path)
{
    ks_results *results;
    assert_ok(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = path, .without_shipped = true},
        &results));
    return results;
}

void add_leaders(ks_results *results, const ks_problem *problem, const ksi_leader *leaders,
                 size_t count)
{
    assert_ok(ksi_results_add(results, &(ksi_record){
                                           .problem = *problem,
                                           .source_hash = problem->family->source_hash,
                                           .gpu = test_gpu->name,
                                           .capability = test_gpu->info.capability,
                                           .sm_count = test_gpu->info.sm_count,
                                           .method = {.name = "made-up"},
                                           .leaders = leaders,
                                           .leader_count = count,
                                       }));
}

void add_record(ks_results *results, const ks_problem *problem, const ks_config *config)
{
    add_leaders(results, problem, &(ksi_leader){*config, .time_us = 1}, 1);
}

ks_context *open_context(ks_results *results, ks_miss miss, const char *cache_dir)
{
    ks_context *context;
    assert_ok(ks_context_create(
        &(ks_context_options){KS_CONTEXT_OPTIONS_INIT, .store = results, .miss = miss,
                              .cache_dir = cache_dir,
                              .miss_budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = 3}},
        &context));
    return context;
}

ks_context_stats stats_of(const ks_context *context)
{
    ks_context_stats stats = {KS_CONTEXT_STATS_INIT};
    assert_ok(ks_context_get_stats(context, &stats));
    return stats;
}

ks_config default_config(const ks_problem *problem)
{
    ks_config config;
    assert_ok(ksi_config_default(test_gpu, problem, &config));
    return config;
}

uint64_t binary_of(const ks_problem *problem, const ks_config *config)
{
    ksi_build build = {0};
    assert_ok(problem->family->ops->build(test_gpu, problem, config, &build));
    uint64_t key = ksi_build_key(&build, test_gpu->info.capability);
    free(build.options.data);
    return key;
}

ks_config rival_config(const ks_problem *problem)
{
    ks_space *space;
    assert_ok(ks_space_create(test_gpu, problem, &space));
    ks_config usual = default_config(problem), rival = usual;
    for (size_t left = space->count; binary_of(problem, &rival) == binary_of(problem, &usual) ||
                                     ksi_config_workspace_bytes(test_gpu, problem, &rival) > 0;) {
        assert_true(left > 0);
        rival = ksi_space_at(space, --left);
    }
    ks_space_release(space);
    return rival;
}

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    ks_status (*work)(void *user, int lane);
    void *user;
    int lane;
    char failure[256];
} worker;

static void *run_worker(void *argument)
{
    worker *self = argument;
    pthread_barrier_wait(self->start);
    if (self->work(self->user, self->lane) != KS_OK)
        snprintf(self->failure, sizeof self->failure, "failed: %s", ks_last_error());
    return NULL;
}

void on_every_lane(ks_status (*work)(void *user, int lane), void *user)
{
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, LANES);
    worker workers[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        workers[lane] = (worker){.start = &start, .work = work, .user = user, .lane = lane};
        assert_int_equal(pthread_create(&workers[lane].thread, NULL, run_worker, &workers[lane]),
                         0);
    }
    for (int lane = 0; lane < LANES; lane++)
        pthread_join(workers[lane].thread, NULL);
    pthread_barrier_destroy(&start);
    for (int lane = 0; lane < LANES; lane++)
        assert_string_equal(workers[lane].failure, "");
}
