/* A GPU: one in this machine, or a stand-in that is only described. Immutable; share it freely. */
#ifndef KERNELSELECT_DEVICE_H
#define KERNELSELECT_DEVICE_H

#include "base.h"

KS_BEGIN_DECLS

typedef struct ks_device ks_device;

/* Owned by the library, which may append fields. What is not known is 0. */
typedef struct ks_device_info {
    const char *name;
    int32_t ordinal;    /* CUDA's number for it, or -1 for a stand-in */
    int32_t capability; /* 90 for sm_90 */
    int32_t sm_count;
    int32_t threads_per_sm;
    int32_t clock_mhz;
    int32_t driver_version; /* the CUDA version that the driver serves: 13000 for 13.0 */
    int64_t shared_bytes_per_block;
    int64_t shared_bytes_per_sm;
    int64_t l2_bytes;
    double memory_bytes_per_second;
    bool allows_cublaslt; /* see ks_device_allow_cublaslt(). Since 1.1. */
} ks_device_info;

/* The GPU of this thread's CUDA context, or the first GPU if the thread has no context. */
#define KS_CURRENT_DEVICE (-1)

/* Gives the GPU with CUDA's number `ordinal`, which the caller releases. KS_ERROR_UNAVAILABLE where
 * there is no driver or no GPU. */
KS_API ks_status ks_device_open(int32_t ordinal, ks_device **device);

/* Gives a stand-in, to select and compile for a GPU that is not present. The caller releases it.
 * Case, underscores and the vendor's name do not matter, and "H100" is short for "NVIDIA H100 80GB
 * HBM3". A name that the library does not know gives a device with nothing but that name: enough to
 * find its records. */
KS_API ks_status ks_device_from_name(const char *name, ks_device **device);

/* Gives this machine's processor, for families that are host functions. The caller releases it. */
KS_API ks_status ks_device_host(ks_device **device);

/* Gives a copy of `device`, which the caller releases, on which cuBLASLt's algorithms are legal
 * configurations of a GEMM: in spaces, choices, collectors and contexts. Since 1.1. */
KS_API ks_status ks_device_allow_cublaslt(const ks_device *device, ks_device **allowing);

/* The device's facts, which it owns. */
KS_API const ks_device_info *ks_device_get_info(const ks_device *device);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_device_release(ks_device *device);

KS_END_DECLS

#endif
