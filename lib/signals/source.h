/* The one interface for measurements: the live GPU, a worker process, a host function or a
 * recording. Search cannot tell which it has. No source invents a time.
 *
 * Sources fill in trials of legal configurations that the collector made. A candidate's failure
 * goes into its trial; a status other than KS_OK means that the source itself cannot go on. */
#pragma once

#include <kernelselect/collector.h>

#include "model/trial.h"
#include "results/results.h"

typedef struct ksi_source ksi_source;

/* The collector's observers, to be called right before and after a trial's timing. */
typedef struct ksi_watch {
    ks_status (*before)(void *user, ks_trial *trial);
    ks_status (*after)(void *user, ks_trial *trial);
    void *user;
} ksi_watch;

typedef struct ksi_compile_limits {
    double deadline;              /* as ksi_now() */
    int64_t most;                 /* distinct binaries not yet seen by this source */
    bool on_idle_threads;         /* start all but the first only while a thread is idle */
    const atomic_bool *cancelled; /* may be NULL */
} ksi_compile_limits;

/* Of a configuration's main kernel. Both are 0 if they are not known. */
typedef struct ksi_launch_size {
    double threads, blocks; /* in a block, and in the grid */
} ksi_launch_size;

typedef struct ksi_source_ops {
    /* Optional. Compiles in parallel, and adds compile facts and launch_hash; a candidate that
     * cannot launch gets KS_OUTCOME_LAUNCH_FAILED. Adds the binaries new to this source to
     * *compiles. Returns at the limits, and compiles that have been started go on: *done is the
     * number of leading trials that were dealt with. */
    ks_status (*compile)(ksi_source *, ks_trial *const *trials, size_t count,
                         const ksi_compile_limits *limits, size_t *done, int64_t *compiles);

    /* Optional. Does what measuring these trials of one problem would begin with, compiling and
     * working out the reference, but launches none of them. A worker's time limit starts after. */
    ks_status (*prepare)(ksi_source *, ks_trial *const *trials, size_t count);

    /* Compiles if need be, checks, then times. Once a candidate is clearly slower than
     * `give_up_us` (INFINITY: never), fewer samples will do. */
    ks_status (*benchmark)(ksi_source *, ks_trial *trial, double give_up_us, const ksi_watch *);

    /* As benchmark, for trials of one problem, interleaved in rotating order. */
    ks_status (*race)(ksi_source *, ks_trial *const *trials, size_t count, const ksi_watch *);

    /* Optional. Adds counters to benchmarked trials of one problem, in one profiling cycle, and
     * leaves their times alone. KS_ERROR_UNAVAILABLE if counters are denied. */
    ks_status (*profile)(ksi_source *, ks_trial *const *trials, size_t count);

    /* Optional. Lets other profilers have the GPU's counters, which a profile keeps reserved. */
    void (*release_counters)(ksi_source *);

    /* Optional. The candidates that it can measure, if not simply the legal ones. */
    ks_status (*space)(ksi_source *, const ks_problem *problem, ks_space **space);

    /* Optional. What it knows for free, if the family does not describe its launches. */
    ksi_launch_size (*launch_size)(ksi_source *, const ks_problem *, const ks_config *);

    /* Optional. A run begins, which counts every binary as new. */
    void (*restart)(ksi_source *);

    void (*destroy)(ksi_source *);
} ksi_source_ops;

/* Each source embeds this as its first member. */
struct ksi_source {
    const ksi_source_ops *ops;
    ksi_method method; /* all but the objective, which is the collector's */
    size_t batch;      /* how many candidates it compiles in the time of one */
};

/* `options` has been read and checked, and has its defaults. The collector
 * keeps family and device alive. */
typedef ks_status ksi_source_create_fn(const ks_family *family, const ks_device *device,
                                       const ks_collector_options *options, ksi_source **source);

ksi_source_create_fn ksi_gpu_source_create;
ksi_source_create_fn ksi_worker_source_create;
ksi_source_create_fn ksi_host_source_create;
