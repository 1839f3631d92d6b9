#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/threads.h"

ksi_driver ksi_cu;

static ksi_mutex opening;
static PFN_cuGetProcAddress_v12000 get_address;
static _Atomic int32_t driver_version;
static bool can_measure;
static atomic_bool is_in_use;  /* open, or being opened */
static unsigned used_at_depth; /* the ksi_fork_depth of the process that did so */

/* After one of these, every call in the process fails. */
static bool is_sticky(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

ks_status ksi_driver_fail(CUresult result, const char *call)
{
    const char *cause = NULL;
    if (ksi_cu.GetErrorString(result, &cause) != CUDA_SUCCESS || !cause)
        cause = "unknown error";
    ksi_set_message("%s: %s (CUDA error %d)", call, cause, (int)result);

    if (is_sticky(result))
        return ksi_fail_in(KS_ERROR_DEVICE_LOST, "after a fault, this process has lost the GPU");
    return result == CUDA_ERROR_OUT_OF_MEMORY ? KS_ERROR_MEMORY : KS_ERROR_CUDA;
}

static ks_status resolve(const char *name, int version, void *function)
{
    void **address = function;
    if (get_address(name, address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) ==
            CUDA_SUCCESS &&
        *address)
        return KS_OK;
    *address = NULL;
    return ksi_fail(KS_ERROR_UNAVAILABLE, "the NVIDIA driver lacks %s; update it", name);
}

#define RESOLVE(name, version) KSI_TRY(resolve("cu" #name, version, &ksi_cu.name));

static ks_status open_driver(void)
{
    /* Never closed: the driver has threads and exit handlers of its own. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "no GPU: the NVIDIA driver is not installed (%s)",
                        dlerror());
    get_address = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
    if (!get_address)
        return ksi_fail(KS_ERROR_UNAVAILABLE,
                        "the NVIDIA driver is older than CUDA 12.0; update it");
    KSI_DRIVER_FUNCTIONS(RESOLVE)

    int version;
    if (KSI_CU(Init, 0) != KS_OK || KSI_CU(DriverGetVersion, &version) != KS_OK)
        return ksi_fail_in(KS_ERROR_UNAVAILABLE, "no GPU");
    if (version >= KSI_EDGE_VERSION) {
        KSI_EDGE_FUNCTIONS(RESOLVE)
    }
    driver_version = version;
    return KS_OK;
}

ks_status ksi_driver_fail_forked(void)
{
    return ksi_fail(KS_ERROR_UNAVAILABLE,
                    "CUDA does not work in a process that was forked after using it; fork first, "
                    "or start the process with spawn or exec");
}

static ks_status open_unless_forked(void)
{
    if (is_in_use && used_at_depth != ksi_fork_depth)
        return ksi_driver_fail_forked();
    if (driver_version)
        return KS_OK;
    used_at_depth = ksi_fork_depth;
    is_in_use = true;
    ks_status status = open_driver();
    is_in_use = status == KS_OK;
    return status;
}

ks_status ksi_driver_open(void)
{
    ksi_lock(&opening);
    ks_status status = open_unless_forked();
    ksi_unlock(&opening);
    return status;
}

static ks_status resolve_measuring(void)
{
    KSI_MEASURING_FUNCTIONS(RESOLVE)
    can_measure = true;
    return KS_OK;
}

ks_status ksi_driver_open_for_measuring(void)
{
    KSI_TRY(ksi_driver_open());
    ksi_lock(&opening);
    ks_status status = can_measure ? KS_OK : resolve_measuring();
    ksi_unlock(&opening);
    return status;
}

int32_t ksi_driver_version(void)
{
    return driver_version;
}
