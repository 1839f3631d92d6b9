/* A kernel that is a vendor's library, as cuBLASLt is in the GEMM family. It is legal only where
 * the device allows it, needs no compile, and has no cost model worth the name. So it is never the
 * default or a suggestion, and those who want it ask here. */
#pragma once

#include "model/kernel_family.h"

enum { KSI_MAX_VENDOR_CONFIGS = 16 };

typedef struct ksi_vendor_configs {
    size_t count;
    ks_config items[KSI_MAX_VENDOR_CONFIGS];
} ksi_vendor_configs;

/* Those worth trying, in the library's order of preference. None if it cannot serve. */
void ksi_vendor_configs_list(const ks_device *, const ks_problem *, ksi_vendor_configs *list);

static inline bool ksi_family_has_vendors(const ks_family *family)
{
    for (size_t i = 0; i < family->kernel_count; i++)
        if (ksi_kernel_family_of(family)->members[i].spec->is_vendor_library)
            return true;
    return false;
}

static inline bool ksi_config_is_vendors(const ks_config *config)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    return member && member->spec->is_vendor_library;
}

static inline bool ksi_config_is_fallback(const ks_config *config)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    return member && member->spec->is_fallback;
}
