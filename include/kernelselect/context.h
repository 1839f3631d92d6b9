/* A context is one GPU with its results and loaded kernels; a plan is one chosen, loaded kernel.
 * Any number of threads may share either. In a forked child, where CUDA does not work, their calls
 * give KS_ERROR_UNAVAILABLE.
 *
 * A warm launch takes no lock, allocates nothing, touches no file and never synchronizes. Kernels
 * stay loaded as long as their context, which must outlast its launches and captured graphs. */
#ifndef KERNELSELECT_CONTEXT_H
#define KERNELSELECT_CONTEXT_H

#include "tune.h"

KS_BEGIN_DECLS

typedef struct ks_context ks_context;
typedef struct ks_plan ks_plan;

/* What a launch does when the kernel chosen for it is not loaded. */
typedef enum ks_miss {
    KS_MISS_COMPILE = 0, /* wait for it */

    /* Run a legal kernel that is loaded, or give KS_ERROR_NOT_READY if none is, while the chosen
     * one is compiled in the background. */
    KS_MISS_BACKGROUND = 1,

    KS_MISS_TUNE = 2, /* with no exact record, tune within `miss_budget` and save; then wait */
    KS_MISS_FAIL = 3  /* give KS_ERROR_NOT_READY */
} ks_miss;

typedef struct ks_context_options {
    size_t struct_size;
    const char *results; /* the writable results file; default: $KS_RESULTS, or none */
    ks_results *store;   /* instead of `results`: layers opened by the caller, perhaps shared */

    /* Default: the current one. No CUDA context of the host's is kept: see ks_stream. */
    const ks_device *device;

    /* Compiled kernels. Default: $KS_CACHE_DIR, or kernelselect under the XDG cache directory.
     * With "", or a directory that cannot be written, they are kept in memory only. */
    const char *cache_dir;
    const char *read_only_cache_dir; /* a filled cache; default: $KS_READ_ONLY_CACHE_DIR */
    int64_t cache_limit_bytes;       /* default: 1 GiB */

    const ks_budget *miss_budget;
    ks_miss miss;

    /* Let cuBLASLt run a GEMM where it was measured to be faster, while our kernel is compiled, and
     * on a GPU for which there is only the portable kernel and no record. Its launches take locks
     * and allocate. KS_CUBLASLT=1 in the environment sets this too. It is a boolean, and has 64
     * bits so that it does not fall into the tail padding of release 1.0's struct. Since 1.1. */
    int64_t cublaslt;
} ks_context_options;
#define KS_CONTEXT_OPTIONS_INIT KS_SIZED(ks_context_options)

/* Opens the results and the GPU, and gives a context that the caller releases. It compiles
 * nothing. */
KS_API ks_status ks_context_create(const ks_context_options *options, ks_context **context);

/* The context's GPU, which the context owns. */
KS_API const ks_device *ks_context_device(const ks_context *context);

/* As ks_tune(), on the context's GPU and into its results, so options->results must be NULL, and
 * `problems` is required even with `refresh`. Then it saves the results if there is a file, and
 * lets later launches use the winners. Gives a run that the caller releases, unless `run` is
 * NULL. */
KS_API ks_status ks_context_tune(ks_context *context, const ks_tune_options *options, ks_run **run);

typedef struct ks_prepare_options {
    size_t struct_size;
    const char *size; /* the size to vary, such as "m"; default: just the problem itself */
    int64_t first;
    int64_t last;
    int64_t step;           /* default 1 */
    size_t workspace_bytes; /* what the launches will offer */
} ks_prepare_options;
#define KS_PREPARE_OPTIONS_INIT KS_SIZED(ks_prepare_options)

/* Compiles in parallel and loads the kernels for `problem`, or for a range of one of its sizes, and
 * returns once their launches are warm. */
KS_API ks_status ks_context_prepare(ks_context *context, const ks_problem *problem,
                                    const ks_prepare_options *options);

/* Returns once nothing is being compiled in the background, with the latest failure of that work
 * unless an earlier wait has reported it. */
KS_API ks_status ks_context_wait(ks_context *context);

/* Reads the results again and chooses anew. Live plans and captured graphs stay valid. It waits for
 * the kernels of the new choices. */
KS_API ks_status ks_context_reload(ks_context *context);

/* Gives the family's problems that were launched with no exact record, and how often, as a CSV
 * workload for ks_workload_load() and `kselect tune --workload`. Free the text with
 * ks_text_release(). */
KS_API ks_status ks_context_export_misses(const ks_context *context, const ks_family *family,
                                          char **text);

typedef struct ks_context_stats {
    size_t struct_size;
    int64_t compiles;
    int64_t disk_cache_hits;
    int64_t kernels_loaded;
    int64_t inexact_problems;    /* distinct problems that had no exact record */
    int64_t substitute_launches; /* made with another kernel than the chosen one */
} ks_context_stats;
#define KS_CONTEXT_STATS_INIT KS_SIZED(ks_context_stats)

/* Fills the caller's `stats` with the counts since the context was made. */
KS_API ks_status ks_context_get_stats(const ks_context *context, ks_context_stats *stats);

/* Gives up the caller's reference. The kernels are unloaded with the last one, which may be a
 * plan's, so their launches must have finished by then. */
KS_API void ks_context_release(ks_context *context);

typedef struct ks_plan_options {
    size_t struct_size;
    const ks_config *config; /* default: chosen from the context's results */
    size_t workspace_bytes;  /* what the launches will offer */
} ks_plan_options;
#define KS_PLAN_OPTIONS_INIT KS_SIZED(ks_plan_options)

/* Gives a plan for `problem`, which the caller releases. It waits for the kernel, whatever the
 * context's `miss` says. */
KS_API ks_status ks_plan_create(ks_context *context, const ks_problem *problem,
                                const ks_plan_options *options, ks_plan **plan);

/* The plan's configuration and why it was chosen. The plan owns it. */
KS_API const ks_choice_info *ks_plan_get_choice(const ks_plan *plan);

/* Enqueues a kernel of your own on `stream`. As for cuLaunchKernel(), `arguments` points to each
 * argument. Built-in families have calls of their own, such as ks_plan_gemm(). */
KS_API ks_status ks_plan_launch(const ks_plan *plan, void **arguments, size_t argument_count,
                                ks_stream stream);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_plan_release(ks_plan *plan);

KS_END_DECLS

#endif
