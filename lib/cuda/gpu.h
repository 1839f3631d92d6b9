/* One GPU of this machine. Threads may share it. Every call leaves the thread's current CUDA
 * context as it was. */
#pragma once

#include "model/device.h"

typedef struct ksi_gpu ksi_gpu;

/* KS_ERROR_UNAVAILABLE for a stand-in device, or one that allows a cuBLASLt that is missing. */
ks_status ksi_gpu_open(const ks_device *device, ksi_gpu **gpu);
void ksi_gpu_close(ksi_gpu *gpu);

/* True in a child that was forked after it was opened, and that can do nothing but close it. */
bool ksi_gpu_is_inherited(const ksi_gpu *gpu);

/* KS_ERROR_UNAVAILABLE, with advice, if it is inherited. */
ks_status ksi_gpu_check_process(const ksi_gpu *gpu);

ks_status ksi_gpu_is_capturing(ksi_gpu *gpu, ks_stream stream, bool *capturing);

typedef struct ksi_gpu_scope {
    bool pushed;
    int capture_mode;
} ksi_gpu_scope;

/* Until it leaves, this thread works in the GPU's primary context, and may load and allocate
 * without breaking a stream capture, its own or another thread's. Scopes nest. */
ks_status ksi_gpu_enter(ksi_gpu *gpu, ksi_gpu_scope *scope);
void ksi_gpu_leave(const ksi_gpu_scope *scope);
