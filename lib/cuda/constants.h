/* The data of a module's __constant__ variables. Each CUDA context has its own copy of those, so
 * each is filled before its first launch. Private to lib/cuda. */
#pragma once

#include "cuda/driver.h"
#include "model/launch.h"

typedef struct ksi_constants ksi_constants;

/* Copies the build's. Free them with free(). */
ks_status ksi_constants_create(CUlibrary library, const ksi_build *build,
                               ksi_constants **constants);

/* Fills them in the context of `stream`, unless that has been done. Safe from any thread. */
ks_status ksi_constants_fill(ksi_constants *constants, CUstream stream);
