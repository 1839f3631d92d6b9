/* The stream, the memory and the helper kernel with which candidates are checked and timed. */
#pragma once

#include "cuda/stream.h"
#include "harness.h"
#include "signals/gpu_loader.h"

/* Starts with its first three fields set, and the rest zero. */
typedef struct ksi_harness {
    const ks_device *device;
    ksi_gpu_loader *loader;
    bool warm_cache;

    ksi_stream *stream;
    ksi_stopwatch stopwatch;
    ksi_kernel kernel;
    harness_verdict *verdicts; /* on the GPU, one for each buffer */
    harness_survey *survey;    /* on the GPU, after the verdicts */
    char *zeros;               /* read to empty L2 */
    char *counts;              /* what the separator adds to */
    bool ready;

    /* Where candidates run. Every problem uses it in turn, and fills it anew for each check. */
    char *arena;
    size_t arena_bytes;

    double stopwatch_overhead_us, separator_us; /* 0 until the first timing has measured them */
} ksi_harness;

/* Starts to compile the helper kernel in the background. */
ks_status ksi_harness_begin(ksi_harness *harness);

/* Before any of the calls below. Cheap once it has succeeded. */
ks_status ksi_harness_open(ksi_harness *harness);
void ksi_harness_close(ksi_harness *harness);

/* The arena may move, and loses what it held. */
ks_status ksi_harness_reserve(ksi_harness *harness, size_t arena_bytes);

/* These only enqueue. */
ks_status ksi_harness_run(const ksi_harness *harness, const harness_task *task);
ks_status ksi_harness_empty_cache(const ksi_harness *harness);

/* Stands for a model's other work between two of our kernels: a plain kernel with a block on each
 * SM. */
ks_status ksi_harness_separate(const ksi_harness *harness);
