#pragma once

#include <kernelselect/device.h>

#include "base/refs.h"
#include "base/status.h"

enum { KSI_DEVICE_NAME_BYTES = 256 };

struct ks_device {
    ksi_refs refs;
    ks_device_info info;
    char name[KSI_DEVICE_NAME_BYTES];
};

ks_status ksi_device_create(const ks_device_info *info, ks_device **device);

/* The same GPU, with cuBLASLt allowed or not. */
ks_status ksi_device_copy(const ks_device *device, bool allows_cublaslt, ks_device **copy);

/* A stand-in with that name, capability and SM count, and otherwise like the nearest known GPU of
 * its generation. False if there is none. */
bool ksi_device_guess(const ks_device *named, int32_t capability, int32_t sm_count,
                      ks_device *guess);

/* Orders names like strcmp(), heeding only letters and digits, and neither case nor vendor. */
int ksi_gpu_name_compare(const char *a, const char *b);

/* The short names that ks_device_from_name() knows, and NULL past the last. */
const char *ksi_gpu_short_name(size_t index);
