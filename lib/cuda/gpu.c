#include "cuda/gpu.h"

#include <stdlib.h>

#include "cuda/contexts.h"
#include "cuda/cublaslt.h"
#include "cuda/tensor_maps.h"

static int32_t current_ordinal(int count)
{
    CUdevice current, handle;
    if (ksi_cu.CtxGetDevice(&current) == CUDA_SUCCESS)
        for (int ordinal = 0; ordinal < count; ordinal++)
            if (ksi_cu.DeviceGet(&handle, ordinal) == CUDA_SUCCESS && handle == current)
                return ordinal;
    return 0;
}

/* 0 if the driver does not know it. */
static int32_t attribute(CUdevice handle, CUdevice_attribute which)
{
    int value;
    return ksi_cu.DeviceGetAttribute(&value, which, handle) == CUDA_SUCCESS ? value : 0;
}

static ks_device_info describe(CUdevice handle)
{
#define ATTRIBUTE(name) attribute(handle, CU_DEVICE_ATTRIBUTE_##name)
    double transfers_per_second = 2 * 1e3 * ATTRIBUTE(MEMORY_CLOCK_RATE); /* both clock edges */
    return (ks_device_info){
        .capability =
            10 * ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) + ATTRIBUTE(COMPUTE_CAPABILITY_MINOR),
        .sm_count = ATTRIBUTE(MULTIPROCESSOR_COUNT),
        .threads_per_sm = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR),
        .clock_mhz = ATTRIBUTE(CLOCK_RATE) / 1000,
        .driver_version = ksi_driver_version(),
        .shared_bytes_per_block = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .shared_bytes_per_sm = ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        .l2_bytes = ATTRIBUTE(L2_CACHE_SIZE),
        .memory_bytes_per_second = transfers_per_second * ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH) / 8,
    };
#undef ATTRIBUTE
}

ks_status ks_device_open(int32_t ordinal, ks_device **device)
{
    KSI_REQUIRE_OUT(device);
    if (ordinal < KS_CURRENT_DEVICE)
        return ksi_fail(KS_ERROR_ARGUMENT, "a GPU's number cannot be %d", ordinal);
    KSI_TRY(ksi_driver_open());

    int count;
    KSI_TRY(KSI_CU(DeviceGetCount, &count));
    if (ordinal == KS_CURRENT_DEVICE)
        ordinal = current_ordinal(count);
    if (ordinal >= count)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "there is no GPU %d: CUDA sees %d", ordinal, count);

    CUdevice handle;
    char name[KSI_DEVICE_NAME_BYTES] = "";
    KSI_TRY(KSI_CU(DeviceGet, &handle, ordinal));
    KSI_TRY(KSI_CU(DeviceGetName, name, sizeof name - 1, handle));
    ks_device_info info = describe(handle);
    info.name = name;
    info.ordinal = ordinal;
    return ksi_device_create(&info, device);
}

static ks_status retain_primary_context(ksi_gpu *gpu)
{
    if (gpu->context)
        return KS_OK;
    CUcontext primary, none = NULL;
    KSI_TRY(KSI_CU(DevicePrimaryCtxRetain, &primary, gpu->handle));
    if (!atomic_compare_exchange_strong(&gpu->context, &none, primary))
        ksi_cu.DevicePrimaryCtxRelease(gpu->handle); /* another thread came first */
    return KS_OK;
}

static bool has_primary_context(const ksi_gpu *gpu)
{
    unsigned flags;
    int is_active;
    return gpu->context ||
           (ksi_cu.DevicePrimaryCtxGetState(gpu->handle, &flags, &is_active) == CUDA_SUCCESS &&
            is_active);
}

static ks_status find_device(ksi_gpu *gpu)
{
    KSI_TRY(KSI_CU(DeviceGet, &gpu->handle, gpu->device->info.ordinal));
    return ksi_has_current_context(gpu) ? KS_OK : retain_primary_context(gpu);
}

static ks_status open_cublaslt(ksi_gpu *gpu)
{
    ksi_gpu_scope scope;
    KSI_TRY(ksi_gpu_enter(gpu, &scope));
    ks_status status = ksi_cublaslt_create(&gpu->cublaslt);
    ksi_gpu_leave(&scope);
    return status;
}

ks_status ksi_gpu_open(const ks_device *device, ksi_gpu **gpu)
{
    *gpu = NULL;
    if (device->info.ordinal < 0)
        return ksi_fail(KS_ERROR_UNAVAILABLE,
                        "%s is only a stand-in: running a kernel needs a GPU in this machine",
                        device->name);
    KSI_TRY(ksi_driver_open());
    ksi_gpu *opened = calloc(1, sizeof *opened);
    if (!opened)
        return ksi_out_of_memory();
    opened->device = ksi_retain(device);
    opened->fork_depth = ksi_fork_depth;
    opened->maps = ksi_map_cache_create();

    ks_status status = opened->maps ? find_device(opened) : ksi_out_of_memory();
    if (status == KS_OK && device->info.allows_cublaslt)
        status = open_cublaslt(opened);
    if (status == KS_OK)
        *gpu = opened;
    else
        ksi_gpu_close(opened);
    return status;
}

void ksi_gpu_close(ksi_gpu *gpu)
{
    if (!gpu)
        return;
    if (gpu->context && !ksi_gpu_is_inherited(gpu)) {
        ksi_cublaslt_destroy(gpu->cublaslt);
        ksi_cu.DevicePrimaryCtxRelease(gpu->handle);
    }
    ks_device_release(gpu->device);
    free(gpu->maps);
    free(gpu);
}

bool ksi_gpu_is_inherited(const ksi_gpu *gpu)
{
    return gpu->fork_depth != ksi_fork_depth;
}

ks_status ksi_gpu_check_process(const ksi_gpu *gpu)
{
    return ksi_gpu_is_inherited(gpu) ? ksi_driver_fail_forked() : KS_OK;
}

ksi_gpu_scope ksi_gpu_relax_capture(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    ksi_cu.ThreadExchangeStreamCaptureMode(&mode);
    return (ksi_gpu_scope){.capture_mode = (int)mode};
}

ks_status ksi_gpu_enter(ksi_gpu *gpu, ksi_gpu_scope *scope)
{
    KSI_TRY(ksi_gpu_check_process(gpu));
    KSI_TRY(retain_primary_context(gpu));
    KSI_TRY(KSI_CU(CtxPushCurrent, gpu->context));
    *scope = ksi_gpu_relax_capture();
    scope->pushed = true;
    return KS_OK;
}

/* A green context has only some of the SMs, so what fits on the GPU must not be counted there. It
 * always comes with a primary context, which has them all. */
ks_status ksi_gpu_enter_to_load(ksi_gpu *gpu, ksi_gpu_scope *scope)
{
    if (ksi_gpu_is_inherited(gpu) || has_primary_context(gpu) || !ksi_has_current_context(gpu))
        return ksi_gpu_enter(gpu, scope);
    *scope = ksi_gpu_relax_capture();
    return KS_OK;
}

void ksi_gpu_leave(const ksi_gpu_scope *scope)
{
    CUstreamCaptureMode mode = (CUstreamCaptureMode)scope->capture_mode;
    ksi_cu.ThreadExchangeStreamCaptureMode(&mode);
    ksi_context_pop(scope->pushed);
}

ks_status ksi_context_push_for_stream(ksi_gpu *gpu, CUstream stream)
{
    if (!ksi_is_default_stream(stream)) {
        CUcontext owner;
        KSI_TRY(KSI_CU(StreamGetCtx, stream, &owner));
        KSI_TRY(KSI_CU(CtxPushCurrent, owner));
        if (ksi_has_current_context(gpu))
            return KS_OK;
        ksi_context_pop(true);
        return ksi_fail(KS_ERROR_ARGUMENT, "the stream is not on GPU %d",
                        gpu->device->info.ordinal);
    }
    if (!has_primary_context(gpu)) /* so the buffers are in some other */
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "this thread has no CUDA context on GPU %d, and so no default stream; make "
                        "yours current, or pass a stream",
                        gpu->device->info.ordinal);
    KSI_TRY(retain_primary_context(gpu));
    return KSI_CU(CtxPushCurrent, gpu->context);
}

ks_status ksi_gpu_is_capturing(ksi_gpu *gpu, ks_stream stream, bool *capturing)
{
    bool pushed;
    KSI_TRY(ksi_context_push(gpu, stream, &pushed));
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    ks_status status = KSI_CU(StreamIsCapturing, stream, &capture);
    ksi_context_pop(pushed);
    *capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return status;
}
