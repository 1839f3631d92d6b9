/* Gets signals about a family's candidates: from the GPU, a worker process, a host function or a
 * recording. One thread at a time may use a collector.
 *
 * A candidate that fails is no failure of the call: it gives KS_OK, and a trial that says why. */
#ifndef KERNELSELECT_COLLECTOR_H
#define KERNELSELECT_COLLECTOR_H

#include "space.h"
#include "trial.h"

KS_BEGIN_DECLS

typedef struct ks_collector ks_collector;

typedef struct ks_collector_options {
    size_t struct_size;
    int64_t samples;         /* timed samples per benchmark; default 7 */
    int64_t compile_threads; /* default: one per core */

    /* As in ks_context_options. */
    const char *cache_dir;
    const char *read_only_cache_dir;
    int64_t cache_limit_bytes;

    /* What a profile reads: sets ("units", the default, "bottleneck", "compute", "memory",
     * "shared", "instructions") and CUPTI metric names, separated by commas. Names are checked at
     * once. "units" is there since 1.1. */
    const char *counters;

    /* The signal to tune for. Default: the family's own objective, or else "time_us". */
    const char *objective;

    const char *worker;        /* the kselect for `isolate`; default: $KS_WORKER, or ours */
    double time_limit_seconds; /* for one isolated benchmark; default 10 */

    bool maximize;   /* higher values of `objective` are better */
    bool warm_cache; /* time over one set of buffers, not over enough sets to overflow L2 */

    /* Add "energy_j", "power_w", "temperature_c", "sm_clock_mhz" and "memory_clock_mhz", read from
     * NVML. It costs about a second per benchmark. */
    bool energy;

    /* Measure in a worker process, so that a candidate that faults or hangs does not end the run.
     * Callbacks still run in this one. KS_ERROR_UNSUPPORTED if the family is a host function. */
    bool isolate;

    /* What lies between the timed launches of a CUDA kernel. Since 1.1.
     *   "chained"  nothing, as in 1.0 and Kernel Tuner; the default for kernels of your own
     *   "apart"    a plain kernel, whose own time is subtracted; the default for a GEMM with
     *              cuBLASLt allowed
     *   "mixed"    each of those half of the time; the default for built-in families, which start
     *              while the kernel before them ends if that kernel lets them */
    const char *timing;

    bool cublaslt; /* cuBLASLt's algorithms are among a GEMM's candidates. Since 1.1. */
} ks_collector_options;
#define KS_COLLECTOR_OPTIONS_INIT KS_SIZED(ks_collector_options)

/* Gives a collector that measures `family` on `device`; the caller releases it. With a stand-in
 * device, the collector of a CUDA kernel can compile and nothing more. */
KS_API ks_status ks_collector_create(const ks_family *family, const ks_device *device,
                                     const ks_collector_options *options, ks_collector **collector);

/* Gives a collector that answers from a trial log, a Kernel Tuner cache, or a T4 or KTT file,
 * gzipped or not. It needs no GPU. The caller releases it. */
KS_API ks_status ks_collector_replay(const char *path, ks_collector **collector);

/* The family that it measures, which the collector owns. */
KS_API const ks_family *ks_collector_family(const ks_collector *collector);

/* The device that it measures on, or that of its recording. The collector owns it. */
KS_API const ks_device *ks_collector_device(const ks_collector *collector);

/* The number of problems in a recording; a live collector has none. */
KS_API size_t ks_collector_problem_count(const ks_collector *collector);

/* The recording's problem at `index`, which the collector owns. */
KS_API const ks_problem *ks_collector_problem(const ks_collector *collector, size_t index);

/* The best time in a recording, to score a finished search against. NaN for a live collector. */
KS_API double ks_collector_optimum_us(const ks_collector *collector, const ks_problem *problem);

/* Gives what it can measure: the legal configurations, or those that the recording holds. The
 * caller releases the space. */
KS_API ks_status ks_collector_space(ks_collector *collector, const ks_problem *problem,
                                    ks_space **space);

/* Called around each timing, on the tuning thread. A status other than KS_OK ends the tuning. */
typedef struct ks_observer {
    size_t struct_size;
    ks_status (*before)(void *user, const ks_trial *trial);
    ks_status (*after)(void *user, ks_trial *trial); /* may call ks_trial_set_signal() */
    void *user;
} ks_observer;
#define KS_OBSERVER_INIT KS_SIZED(ks_observer)

/* Adds a copy of `observer` to every later timing. Its `user` must outlive the collector. */
KS_API ks_status ks_collector_observe(ks_collector *collector, const ks_observer *observer);

/* Compiles the configuration, and gives a trial with compile facts alone. The caller releases
 * it. */
KS_API ks_status ks_collector_compile(ks_collector *collector, const ks_problem *problem,
                                      const ks_config *config, ks_trial **trial);

/* Compiles, checks the output against the reference and, only if it is right, times it. Gives a
 * trial that the caller releases. */
KS_API ks_status ks_collector_benchmark(ks_collector *collector, const ks_problem *problem,
                                        const ks_config *config, ks_trial **trial);

/* As ks_collector_benchmark(), but the trial also has counters and a bottleneck class.
 * KS_ERROR_UNAVAILABLE if counters are denied. */
KS_API ks_status ks_collector_profile(ks_collector *collector, const ks_problem *problem,
                                      const ks_config *config, ks_trial **trial);

/* Benchmarks `count` configurations interleaved, so that all see the same clocks, and fills as many
 * `trials`, each of which the caller releases. At most 4,096 can race. */
KS_API ks_status ks_collector_race(ks_collector *collector, const ks_problem *problem,
                                   const ks_config *const *configs, size_t count,
                                   ks_trial **trials);

/* Measures for the host at the other end of the socket `descriptor`, and returns when the host is
 * done. `kselect worker` is this call. */
KS_API ks_status ks_worker_serve(int descriptor);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_collector_release(ks_collector *collector);

KS_END_DECLS

#endif
