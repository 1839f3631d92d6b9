/* Which CUDA context a call works in. Private to lib/cuda.
 *
 * The host may destroy a context of its own at any time, so none is ever kept. Kernels are loaded
 * apart from any context, and each launch runs in the one that the host is using. */
#pragma once

#include "base/threads.h"
#include "cuda/driver.h"
#include "cuda/gpu.h"

struct ksi_gpu {
    ks_device *device;
    CUdevice handle;
    _Atomic CUcontext context;     /* the primary one, retained on first need; NULL until then */
    _Atomic CUmodule spare_module; /* see drain.h; unloading any module unloads it */
    struct ksi_map_cache *maps;
    struct ksi_cublaslt *cublaslt; /* NULL unless the device allows it */
    unsigned fork_depth;
};

/* As ksi_gpu_enter(), but spares a host that works only in contexts of its own a primary one. */
ks_status ksi_gpu_enter_to_load(ksi_gpu *gpu, ksi_gpu_scope *scope);

/* A scope, to be left with ksi_gpu_leave(), that breaks no capture and changes no context. */
ksi_gpu_scope ksi_gpu_relax_capture(void);

ks_status ksi_context_push_for_stream(ksi_gpu *gpu, CUstream stream);

static inline bool ksi_is_default_stream(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static inline bool ksi_has_current_context(const ksi_gpu *gpu)
{
    CUdevice current;
    return ksi_cu.CtxGetDevice(&current) == CUDA_SUCCESS && current == gpu->handle;
}

/* For work on the host's `stream`. A current context that is on the GPU stays, so that a default
 * stream means to us what it means to the host. */
static inline ks_status ksi_context_push(ksi_gpu *gpu, CUstream stream, bool *pushed)
{
    *pushed = !ksi_has_current_context(gpu);
    return *pushed ? ksi_context_push_for_stream(gpu, stream) : KS_OK;
}

static inline void ksi_context_pop(bool pushed)
{
    CUcontext ours;
    if (pushed)
        ksi_cu.CtxPopCurrent(&ours);
}
