/* Hardware counters, read with CUPTI's range profiler. One thread at a time may use a handle. */
#pragma once

#include "cuda/stream.h"

typedef struct ksi_counters ksi_counters;

/* `list` is as in ks_collector_options. CUPTI is loaded now only if there are metric names to
 * check, which needs no GPU. */
ks_status ksi_counters_create(const ks_device *device, const char *list, ksi_counters **counters);
void ksi_counters_destroy(ksi_counters *counters);

size_t ksi_counters_count(const ksi_counters *counters);
const char *ksi_counters_name(const ksi_counters *counters, size_t index);

/* The GPU has room for only so many counters at once, so work is run in several passes. */
typedef struct ksi_profiled_work {
    /* Before each pass, and not profiled. */
    ks_status (*prepare)(void *user, ksi_stream *stream);

    /* Launches `kernel_count` kernels on the stream, and waits for them. */
    ks_status (*run)(void *user, ksi_stream *stream);

    void *user;
    size_t kernel_count;
} ksi_profiled_work;

/* Call it in the GPU's scope. KS_ERROR_UNAVAILABLE if counters are denied, or CUPTI is missing.
 * It drops the members of named sets that this GPU lacks. The hardware stays reserved for the next
 * call, until it is released or another handle of this process collects. */
ks_status ksi_counters_collect(ksi_counters *counters, ksi_gpu *gpu, const ksi_profiled_work *work);

/* Gives back the hardware, and the GPU memory that profiling takes. */
void ksi_counters_release(ksi_counters *counters);

/* Every counter's value for one kernel of the last collection, good until the next call. */
ks_status ksi_counters_read(ksi_counters *counters, size_t kernel, const double **values);
