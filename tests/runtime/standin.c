#include "standin.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 2, SHARED_BYTES = 227 << 10, SM_COUNT = 132, MOST_CONTEXTS = 8, EVERY_CALL = -1 };

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(CtxCreate) X(CtxDestroy) X(CtxGetCurrent) X(CtxGetDevice) X(CtxGetId) X(CtxPopCurrent)       \
    X(CtxPushCurrent) X(DeviceGet) X(DeviceGetAttribute) X(DeviceGetCount) X(DeviceGetName)        \
    X(DevicePrimaryCtxGetState) X(DevicePrimaryCtxRelease) X(DevicePrimaryCtxRetain)               \
    X(DriverGetVersion) X(EventCreate) X(EventDestroy) X(EventElapsedTime) X(EventRecord)          \
    X(GetErrorString) X(GraphDestroy) X(GraphExecDestroy) X(KernelGetAttribute)                    \
    X(KernelGetFunction) X(KernelSetAttribute) X(LibraryGetGlobal) X(LibraryGetKernel)             \
    X(GraphInstantiateWithFlags) X(GraphLaunch) X(Init) X(LaunchKernelEx) X(MemAlloc) X(MemFree)   \
    X(MemcpyDtoHAsync) X(MemcpyHtoDAsync) X(MemsetD8Async) X(LibraryLoadData) X(LibraryUnload)     \
    X(OccupancyMaxActiveBlocksPerMultiprocessor) X(OccupancyMaxActiveClusters) X(StreamGetCtx)     \
    X(StreamBeginCapture) X(StreamCreate) X(StreamDestroy) X(StreamEndCapture)                     \
    X(StreamIsCapturing) X(StreamSynchronize) X(TensorMapEncodeTiled)                              \
    X(ThreadExchangeStreamCaptureMode) X(MemcpyDtoDAsync) X(GraphCreate) X(GraphAddKernelNode)     \
    X(GraphAddEventRecordNode) X(GraphAddDependencies) X(GraphKernelNodeSetAttribute) X(GraphUpload)\
    X(StreamBeginCaptureToGraph) X(StreamGetCaptureInfo) X(ModuleLoadData) X(ModuleUnload)         \
    X(GraphNodeGetDependencies)
// clang-format on

#define ID(name) ID_##name,
#define NAME(name) "cu" #name,
enum { FUNCTIONS(ID) FUNCTION_COUNT };
static const char *const names[] = {FUNCTIONS(NAME)};

struct CUctx_st {
    CUdevice device;
    unsigned long long id;
    atomic_long references; /* of a primary one */
    char globals[1024];     /* every module's __constant__ variables */
};

/* A library is its own one kernel and function. It is never freed, so that a later use of it shows.
 */
struct CUfunc_st {
    struct CUfunc_st *next;
    atomic_bool is_unloaded;
};

/* A node is its number, from 1 on. */
struct CUgraph_st {
    CUfunction last;
    uintptr_t nodes, edges, kernels_in_a_row;
};

struct CUstream_st {
    CUcontext context;
    CUgraph capture;
};

struct CUevent_st {
    bool is_recorded;
};

static struct CUctx_st primaries[GPUS] = {{.device = 0, .id = 0}, {.device = 1, .id = 1}};
static atomic_ullong next_context_id = GPUS;
static struct CUfunc_st *_Atomic modules;
static atomic_long calls[FUNCTION_COUNT], resources, captures;
static atomic_long failing_call[FUNCTION_COUNT]; /* its number, or EVERY_CALL */
static _Atomic CUresult failure;
static atomic_bool capture_is_broken, last_captured_overlaps;

static _Thread_local CUcontext stack[MOST_CONTEXTS]; /* stack[0] stays NULL */
static _Thread_local int depth;
static _Thread_local CUcontext launch_context;
static _Thread_local CUfunction launch_function;
static _Thread_local CUstreamCaptureMode capture_mode;

/* Relaxed, so that ThreadSanitizer takes no call for a synchronization. */
#define ENTER(name)                                                                                \
    do {                                                                                           \
        long call = atomic_fetch_add_explicit(&calls[ID_##name], 1, memory_order_relaxed) + 1;     \
        long failing = atomic_load_explicit(&failing_call[ID_##name], memory_order_relaxed);       \
        if (failing == call || failing == EVERY_CALL)                                              \
            return failure;                                                                        \
    } while (0)

#define REQUIRE(condition, result)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return CUDA_ERROR_##result;                                                            \
    } while (0)

/* While any thread captures, the driver forbids some calls to all that have not opted out. */
static bool spares_captures(void)
{
    bool is_forbidden = captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    if (is_forbidden)
        capture_is_broken = true;
    return !is_forbidden;
}

static CUresult Init(void)
{
    ENTER(Init);
    return CUDA_SUCCESS;
}

static CUresult DriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult GetErrorString(CUresult result, const char **text)
{
    *text = result == failure ? "an injected fault" : "the stand-in refuses";
    return CUDA_SUCCESS;
}

static CUresult DeviceGetCount(int *count)
{
    ENTER(DeviceGetCount);
    *count = GPUS;
    return CUDA_SUCCESS;
}

static CUresult DeviceGet(CUdevice *device, int ordinal)
{
    ENTER(DeviceGet);
    REQUIRE(ordinal >= 0 && ordinal < GPUS, INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

static CUresult DeviceGetName(char *name, int size)
{
    ENTER(DeviceGetName);
    snprintf(name, (size_t)size, "NVIDIA H100 80GB HBM3");
    return CUDA_SUCCESS;
}

static CUresult DeviceGetAttribute(int *value, CUdevice_attribute attribute)
{
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = SM_COUNT,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = SHARED_BYTES,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = SHARED_BYTES + 1024,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 50 << 20,
    };
    *value = values[attribute];
    return CUDA_SUCCESS;
}

static CUresult DevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER(DevicePrimaryCtxRetain);
    *context = &primaries[device];
    primaries[device].references++;
    resources++;
    return CUDA_SUCCESS;
}

static CUresult DevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    *flags = 0;
    *is_active = primaries[device].references > 0;
    return CUDA_SUCCESS;
}

static CUresult DevicePrimaryCtxRelease(CUdevice device)
{
    primaries[device].references--;
    resources--;
    return CUDA_SUCCESS;
}

static CUresult CtxGetCurrent(CUcontext *context)
{
    ENTER(CtxGetCurrent);
    *context = stack[depth];
    return CUDA_SUCCESS;
}

static CUresult CtxGetDevice(CUdevice *device)
{
    REQUIRE(stack[depth], INVALID_CONTEXT);
    *device = stack[depth]->device;
    return CUDA_SUCCESS;
}

static CUresult CtxGetId(CUcontext context, unsigned long long *id)
{
    *id = context->id;
    return CUDA_SUCCESS;
}

static CUresult CtxPushCurrent(CUcontext context)
{
    ENTER(CtxPushCurrent);
    REQUIRE(depth + 1 < MOST_CONTEXTS, INVALID_VALUE);
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

static CUresult CtxPopCurrent(CUcontext *context)
{
    REQUIRE(depth > 0, INVALID_CONTEXT);
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

static CUresult CtxCreate(CUcontext *context, unsigned flags, CUdevice device)
{
    REQUIRE(flags == 0 && (*context = malloc(sizeof **context)), INVALID_VALUE);
    **context = (struct CUctx_st){.device = device, .id = next_context_id++};
    return CtxPushCurrent(*context);
}

static CUresult CtxDestroy(CUcontext context)
{
    depth -= stack[depth] == context;
    free(context);
    return CUDA_SUCCESS;
}

static CUresult ThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER(ThreadExchangeStreamCaptureMode);
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

static CUresult ModuleLoadData(CUfunction *module, const void *image)
{
    REQUIRE(spares_captures(), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(memcmp(image, "\177ELF", 4) == 0, INVALID_IMAGE);
    REQUIRE(*module = calloc(1, sizeof **module), OUT_OF_MEMORY);
    (*module)->next = atomic_exchange(&modules, *module);
    resources++;
    return CUDA_SUCCESS;
}

static CUresult LibraryLoadData(CUfunction *library, const void *image)
{
    ENTER(LibraryLoadData);
    return ModuleLoadData(library, image);
}

static bool is_usable(CUfunction function)
{
    return !function->is_unloaded;
}

static CUresult LibraryUnload(CUfunction module)
{
    REQUIRE(is_usable(module), INVALID_HANDLE);
    module->is_unloaded = true;
    resources--;
    return CUDA_SUCCESS;
}

static CUresult ModuleUnload(CUfunction module)
{
    REQUIRE(stack[depth], INVALID_CONTEXT);
    REQUIRE(spares_captures(), STREAM_CAPTURE_UNSUPPORTED);
    return LibraryUnload(module);
}

static CUresult LibraryGetKernel(CUfunction *function, CUfunction module)
{
    ENTER(LibraryGetKernel);
    *function = module;
    return CUDA_SUCCESS;
}

static CUresult KernelGetFunction(CUfunction *function, CUfunction kernel)
{
    ENTER(KernelGetFunction);
    REQUIRE(stack[depth], INVALID_CONTEXT);
    *function = kernel;
    return CUDA_SUCCESS;
}

static CUresult LibraryGetGlobal(void **address, size_t *size)
{
    ENTER(LibraryGetGlobal);
    REQUIRE(stack[depth], INVALID_CONTEXT);
    *address = stack[depth]->globals;
    *size = sizeof stack[depth]->globals;
    return CUDA_SUCCESS;
}

static CUresult KernelGetAttribute(int *value, CUfunction_attribute attribute)
{
    ENTER(KernelGetAttribute);
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

static CUresult KernelSetAttribute(CUfunction_attribute attribute, int value, CUfunction function)
{
    (void)attribute, (void)value;
    ENTER(KernelSetAttribute);
    return is_usable(function) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult OccupancyMaxActiveBlocksPerMultiprocessor(int *blocks)
{
    ENTER(OccupancyMaxActiveBlocksPerMultiprocessor);
    *blocks = 1;
    return CUDA_SUCCESS;
}

static CUresult OccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                           const CUlaunchConfig *config)
{
    ENTER(OccupancyMaxActiveClusters);
    REQUIRE(is_usable(function), INVALID_HANDLE);
    *clusters = SM_COUNT / (int)config->attrs[0].value.clusterDim.x;
    return CUDA_SUCCESS;
}

static CUresult TensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                     void *base, const cuuint64_t *extent,
                                     const cuuint64_t *strides, const cuuint32_t *box)
{
    (void)type;
    ENTER(TensorMapEncodeTiled);
    REQUIRE((size_t)map % 64 == 0 && (size_t)base % 16 == 0, INVALID_VALUE);
    for (cuuint32_t i = 0; i < rank; i++)
        REQUIRE(extent[i] > 0 && box[i] - 1 < 256 && (i == 0 || strides[i - 1] % 16 == 0),
                INVALID_VALUE);
    *map = (CUtensorMap){{(uintptr_t)base, extent[0], extent[1], [15] = (uintptr_t)base}};
    return CUDA_SUCCESS;
}

static CUresult StreamGetCtx(CUstream stream, CUcontext *context)
{
    bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    *context = is_default ? stack[depth] : stream->context;
    return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static void capture_launch(CUgraph graph, const CUlaunchConfig *config, CUfunction function)
{
    last_captured_overlaps = false;
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            last_captured_overlaps = graph->nodes > 0;
    graph->last = function;
    graph->edges += graph->nodes++ > 0;
}

static CUresult LaunchKernelEx(const CUlaunchConfig *config, CUfunction function)
{
    ENTER(LaunchKernelEx);
    REQUIRE(StreamGetCtx(config->hStream, &launch_context) == CUDA_SUCCESS, INVALID_CONTEXT);
    REQUIRE(is_usable(function), INVALID_HANDLE);
    REQUIRE(config->gridDimX > 0 && config->sharedMemBytes <= SHARED_BYTES, INVALID_VALUE);
    launch_function = function;
    if (config->hStream && config->hStream->capture)
        capture_launch(config->hStream->capture, config, function);
    return CUDA_SUCCESS;
}

static CUresult StreamCreate(CUstream *stream)
{
    REQUIRE(*stream = calloc(1, sizeof **stream), OUT_OF_MEMORY);
    (*stream)->context = stack[depth];
    return CUDA_SUCCESS;
}

static CUresult StreamDestroy(CUstream stream)
{
    free(stream);
    return CUDA_SUCCESS;
}

static CUresult StreamSynchronize(void)
{
    ENTER(StreamSynchronize);
    return spares_captures() ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static CUresult StreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER(StreamIsCapturing);
    *status =
        stream && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

static CUresult GraphCreate(CUgraph *graph)
{
    return (*graph = calloc(1, sizeof **graph)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult StreamBeginCapture(CUstream stream)
{
    capture_is_broken = false;
    captures++;
    return GraphCreate(&stream->capture);
}

/* The stand-in for cuBLASLt adds no node, so the capture ends where it began. */
static CUresult StreamBeginCaptureToGraph(CUstream stream, CUgraph graph)
{
    capture_is_broken = false;
    captures++;
    stream->capture = graph;
    return CUDA_SUCCESS;
}

static CUresult StreamGetCaptureInfo(CUstream stream, void *status, void *id, void *graph,
                                     const uintptr_t **ends, void *edges, size_t *count)
{
    (void)status, (void)id, (void)graph, (void)edges;
    *ends = &stream->capture->nodes;
    *count = stream->capture->nodes > 0;
    return CUDA_SUCCESS;
}

/* Knows only the node that was captured last. */
static CUresult GraphNodeGetDependencies(uintptr_t node, uintptr_t *from, CUgraphEdgeData *edge,
                                         size_t *count)
{
    *from = node - 1;
    *count = node > 1;
    *edge = (CUgraphEdgeData){.type = last_captured_overlaps ? CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
                                                             : CU_GRAPH_DEPENDENCY_TYPE_DEFAULT};
    return CUDA_SUCCESS;
}

static CUresult StreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = stream->capture;
    stream->capture = NULL;
    captures--;
    return capture_is_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static CUresult GraphAddKernelNode(uintptr_t *node, CUgraph graph, const void *dependencies,
                                   size_t count, const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(GraphAddKernelNode);
    REQUIRE(is_usable(params->func), INVALID_HANDLE);
    REQUIRE(params->gridDimX > 0, INVALID_VALUE);
    (void)dependencies;
    graph->last = params->func;
    graph->kernels_in_a_row++;
    graph->edges += count;
    *node = ++graph->nodes;
    return CUDA_SUCCESS;
}

static CUresult GraphKernelNodeSetAttribute(uintptr_t node, CUlaunchAttributeID attribute)
{
    REQUIRE(node && attribute == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* Takes only chains, in which only a kernel may overlap a kernel. */
static CUresult GraphAddDependencies(CUgraph graph, const uintptr_t *from, const uintptr_t *to,
                                     const CUgraphEdgeData *edge)
{
    REQUIRE(*to == graph->nodes && *from == *to - 1, INVALID_VALUE);
    REQUIRE(edge->type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || graph->kernels_in_a_row > 1,
            INVALID_VALUE);
    graph->edges++;
    return CUDA_SUCCESS;
}

static CUresult GraphInstantiateWithFlags(CUgraph *executable, CUgraph graph)
{
    REQUIRE(graph->edges + 1 >= graph->nodes, INVALID_VALUE);
    REQUIRE(*executable = malloc(sizeof **executable), OUT_OF_MEMORY);
    **executable = *graph;
    resources++;
    return CUDA_SUCCESS;
}

static CUresult GraphUpload(void)
{
    ENTER(GraphUpload);
    return CUDA_SUCCESS;
}

static CUresult GraphLaunch(CUgraph graph)
{
    return !graph->last || is_usable(graph->last) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult GraphDestroy(CUgraph graph)
{
    free(graph);
    return CUDA_SUCCESS;
}

static CUresult GraphExecDestroy(CUgraph executable)
{
    resources--;
    return GraphDestroy(executable);
}

static CUresult EventCreate(CUevent *event)
{
    ENTER(EventCreate);
    REQUIRE(*event = calloc(1, sizeof **event), OUT_OF_MEMORY);
    resources++;
    return CUDA_SUCCESS;
}

static CUresult EventDestroy(CUevent event)
{
    free(event);
    resources--;
    return CUDA_SUCCESS;
}

static CUresult EventRecord(CUevent event)
{
    event->is_recorded = true;
    return CUDA_SUCCESS;
}

static CUresult GraphAddEventRecordNode(uintptr_t *node, CUgraph graph, const void *dependencies,
                                        size_t count, CUevent event)
{
    (void)dependencies;
    graph->kernels_in_a_row = 0;
    graph->edges += count;
    *node = ++graph->nodes;
    return EventRecord(event);
}

static CUresult EventElapsedTime(float *milliseconds, CUevent start, CUevent stop)
{
    ENTER(EventElapsedTime);
    REQUIRE(start->is_recorded && stop->is_recorded, INVALID_HANDLE);
    *milliseconds = 0.25F;
    return CUDA_SUCCESS;
}

static CUresult MemAlloc(void **memory, size_t size)
{
    ENTER(MemAlloc);
    REQUIRE(spares_captures(), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(posix_memalign(memory, 256, size) == 0, OUT_OF_MEMORY);
    resources++;
    return CUDA_SUCCESS;
}

static CUresult MemFree(void *memory)
{
    free(memory);
    resources--;
    return CUDA_SUCCESS;
}

static CUresult MemsetD8Async(void *to, unsigned char byte, size_t size)
{
    memset(to, byte, size);
    return CUDA_SUCCESS;
}

static CUresult MemcpyHtoDAsync(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

static CUresult MemcpyDtoHAsync(void *to, const void *from, size_t size)
{
    return MemcpyHtoDAsync(to, from, size);
}

static CUresult MemcpyDtoDAsync(void *to, const void *from, size_t size)
{
    return MemcpyHtoDAsync(to, from, size);
}

static CUresult unsupported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

static size_t id_of(const char *name)
{
    size_t id = 0;
    while (id < FUNCTION_COUNT && strcmp(names[id], name) != 0)
        id++;
    return id;
}

/* Each function above leaves out the trailing parameters that it does not read. */
CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    (void)version, (void)flags, (void)status;
#define ADDRESS(name) (void *)(name),
    static void *const addresses[] = {FUNCTIONS(ADDRESS)(void *) unsupported};
    *address = addresses[id_of(name)];
    return CUDA_SUCCESS;
}

void standin_fail(const char *function, int skipped, CUresult result)
{
    failure = result;
    for (size_t id = 0; id < FUNCTION_COUNT; id++)
        failing_call[id] = function && id == id_of(function) ? calls[id] + skipped + 1 : 0;
}

void standin_keep_failing(const char *function, CUresult result)
{
    failure = result;
    failing_call[id_of(function)] = EVERY_CALL;
}

long standin_calls(const char *function)
{
    long count = 0;
    for (size_t id = 0; id < FUNCTION_COUNT; id++)
        count += !function || id == id_of(function) ? calls[id] : 0;
    return count;
}

CUcontext standin_launch_context(void)
{
    return launch_context;
}

CUfunction standin_launch_function(void)
{
    return launch_function;
}

long standin_resources(void)
{
    return resources;
}
