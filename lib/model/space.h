#pragma once

#include <kernelselect/space.h>

#include "model/config.h"

enum { KSI_MAX_SPACE = 10 * 1000 * 1000 };
#define KSI_ABSENT SIZE_MAX

struct ks_space {
    ksi_refs refs;
    ks_family *family;
    uint64_t *codes; /* ascending; each is a configuration's indexes as one mixed-radix number */
    size_t count, capacity;
};

/* A space of just these, as a recording has. Their order and any repeats do not matter. */
ks_status ksi_space_from_configs(const ks_family *family, const ks_config *configs, size_t count,
                                 ks_space **space);

/* For qsort(). */
int ksi_compare_codes(const void *a, const void *b);

ks_config ksi_space_at(const ks_space *space, size_t index);

/* KSI_ABSENT if it is not in the space. */
size_t ksi_space_find(const ks_space *space, const ks_config *config);
