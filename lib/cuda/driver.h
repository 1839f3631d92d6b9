/* The CUDA driver, opened on first need. Private to lib/cuda. */
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "base/status.h"

/* Each function is resolved at the version of its own type: under the same name, a later version
 * may have another signature. */
#define KSI_DRIVER_FUNCTIONS(X)                                                                    \
    X(CtxGetCurrent, 4000)                                                                         \
    X(CtxGetDevice, 2000)                                                                          \
    X(CtxGetId, 12000)                                                                             \
    X(CtxPopCurrent, 4000)                                                                         \
    X(CtxPushCurrent, 4000)                                                                        \
    X(DeviceGet, 2000)                                                                             \
    X(DeviceGetAttribute, 2000)                                                                    \
    X(DeviceGetCount, 2000)                                                                        \
    X(DeviceGetName, 2000)                                                                         \
    X(DevicePrimaryCtxGetState, 7000)                                                              \
    X(DevicePrimaryCtxRelease, 11000)                                                              \
    X(DevicePrimaryCtxRetain, 7000)                                                                \
    X(DriverGetVersion, 2020)                                                                      \
    X(GetErrorString, 6000)                                                                        \
    X(Init, 2000)                                                                                  \
    X(KernelGetAttribute, 12000)                                                                   \
    X(KernelGetFunction, 12000)                                                                    \
    X(KernelSetAttribute, 12000)                                                                   \
    X(LaunchKernelEx, 11060)                                                                       \
    X(LibraryGetGlobal, 12000)                                                                     \
    X(LibraryGetKernel, 12000)                                                                     \
    X(LibraryLoadData, 12000)                                                                      \
    X(LibraryUnload, 12000)                                                                        \
    X(ModuleLoadData, 2000)                                                                        \
    X(ModuleUnload, 2000)                                                                          \
    X(MemcpyHtoDAsync, 3020)                                                                       \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050)                                             \
    X(OccupancyMaxActiveClusters, 11070)                                                           \
    X(StreamCreate, 2000)                                                                          \
    X(StreamDestroy, 4000)                                                                         \
    X(StreamGetCtx, 9020)                                                                          \
    X(StreamIsCapturing, 10000)                                                                    \
    X(StreamSynchronize, 2000)                                                                     \
    X(TensorMapEncodeTiled, 12000)                                                                 \
    X(ThreadExchangeStreamCaptureMode, 10010)

/* These are NULL with a driver whose graphs have no programmatic edges. */
enum { KSI_EDGE_VERSION = 12030 };
#define KSI_EDGE_FUNCTIONS(X) X(GraphNodeGetDependencies, 12030) X(StreamGetCaptureInfo, 12030)

/* Only measuring needs these, or tests that play a host. */
#define KSI_MEASURING_FUNCTIONS(X)                                                                 \
    X(CtxCreate, 3020)                                                                             \
    X(CtxDestroy, 4000)                                                                            \
    X(DeviceGetUuid, 11040)                                                                        \
    X(EventCreate, 2000)                                                                           \
    X(EventDestroy, 4000)                                                                          \
    X(EventElapsedTime, 2000)                                                                      \
    X(EventRecord, 2000)                                                                           \
    X(GraphAddDependencies, 12030)                                                                 \
    X(GraphAddEventRecordNode, 11010)                                                              \
    X(GraphAddKernelNode, 12000)                                                                   \
    X(GraphCreate, 10000)                                                                          \
    X(GraphDestroy, 10000)                                                                         \
    X(GraphExecDestroy, 10000)                                                                     \
    X(GraphInstantiateWithFlags, 11040)                                                            \
    X(GraphKernelNodeSetAttribute, 11000)                                                          \
    X(GraphLaunch, 10000)                                                                          \
    X(GraphUpload, 11010)                                                                          \
    X(MemAlloc, 3020)                                                                              \
    X(MemFree, 3020)                                                                               \
    X(MemcpyDtoDAsync, 3020)                                                                       \
    X(MemcpyDtoHAsync, 3020)                                                                       \
    X(MemsetD8Async, 3020)                                                                         \
    X(StreamBeginCapture, 10010)                                                                   \
    X(StreamBeginCaptureToGraph, 12030)                                                            \
    X(StreamEndCapture, 10000)

typedef struct ksi_driver {
#define KSI_DECLARE(name, version) PFN_cu##name##_v##version name;
    KSI_DRIVER_FUNCTIONS(KSI_DECLARE)
    KSI_EDGE_FUNCTIONS(KSI_DECLARE)
    KSI_MEASURING_FUNCTIONS(KSI_DECLARE)
#undef KSI_DECLARE
} ksi_driver;

/* Filled by ksi_driver_open(), and constant from then on. */
extern __attribute__((visibility("hidden"))) ksi_driver ksi_cu;

/* KS_ERROR_UNAVAILABLE in a process that was forked after the driver had been opened. */
ks_status ksi_driver_open(void);
ks_status ksi_driver_open_for_measuring(void);

ks_status ksi_driver_fail_forked(void);

/* 13000 for 13.0, or 0 while the driver has not been opened. */
int32_t ksi_driver_version(void);

/* The status for a result other than CUDA_SUCCESS, with a message that names `call`. */
ks_status ksi_driver_fail(CUresult result, const char *call);

static inline ks_status ksi_driver_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return KS_OK;
    ks_status status = ksi_driver_fail(result, call);
    if (status == KS_OK)
        __builtin_unreachable();
    return status;
}

/* Calls cu<name>, and gives a ks_status. */
#define KSI_CU(name, ...) ksi_driver_check(ksi_cu.name(__VA_ARGS__), "cu" #name)
