/* A context's loaded kernels, which stay until it ends. Threads may share a loader. */
#pragma once

#include <kernelselect/context.h>

#include "cuda/kernel.h"
#include "model/family.h"

/* A configuration with its kernel, ready to launch. Several may share one binary. */
typedef struct ksi_variant {
    ks_config config;
    ksi_kernel kernel;
    int32_t nvrtc_version;
    int32_t argument_count; /* -1 if the driver cannot tell */
} ksi_variant;

typedef struct ksi_loader ksi_loader;

/* Borrows `device` and `gpu`. */
ks_status ksi_loader_create(const ks_device *device, ksi_gpu *gpu,
                            const ksi_compiler_options *options, ksi_loader **loader);
void ksi_loader_destroy(ksi_loader *loader);

typedef enum ksi_effort {
    KSI_IF_LOADED, /* KS_ERROR_NOT_READY if it is not */
    KSI_START,     /* likewise, but it starts compiling */
    KSI_WAIT,
} ksi_effort;

ks_status ksi_loader_get(ksi_loader *loader, const ks_problem *problem, const ks_config *config,
                         ksi_effort effort, const ksi_variant **variant);

/* cuBLASLt's first choice, which needs no loading, or NULL if it is not allowed or cannot serve. */
const ksi_variant *ksi_loader_vendors(ksi_loader *loader, const ks_problem *problem,
                                      size_t workspace_bytes);

/* cuBLASLt's first choice, or else the most promising loaded variant that can run the problem.
 * NULL if there is neither. */
const ksi_variant *ksi_loader_substitute(ksi_loader *loader, const ks_problem *problem,
                                         size_t workspace_bytes);

/* True for a while after loads have run out of memory. A load is slow and holds up the GPU even
 * when it fails, so launches ask for none meanwhile. */
bool ksi_loader_is_pausing(const ksi_loader *loader);

/* Ends every wait for the compiler with KS_ERROR_CANCELLED, now and from now on. */
void ksi_loader_cancel(ksi_loader *loader);

void ksi_loader_add_counts(const ksi_loader *loader, ks_context_stats *stats);
