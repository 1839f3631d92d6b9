/* Experiments: comparisons of strategies on equal budgets, the run folders that they write, and the
 * summaries of those folders. Threads may share an experiment, and the shards of one experiment a
 * run folder. */
#ifndef KERNELSELECT_STUDY_H
#define KERNELSELECT_STUDY_H

#include "tune.h"
#include "workload.h"

KS_BEGIN_DECLS

typedef struct ks_experiment ks_experiment;

/* Gives the experiment in a JSON file, which the caller releases. Paths in it are relative to the
 * file. */
KS_API ks_status ks_experiment_load(const char *path, ks_experiment **experiment);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_experiment_release(ks_experiment *experiment);

/* Called on the running thread as work goes on; `task` says what is being done. Return false to
 * cancel, which gives KS_ERROR_CANCELLED and leaves a folder that can be resumed. */
typedef bool ks_study_progress_fn(void *user, size_t done, size_t total, const char *task);

typedef struct ks_experiment_options {
    size_t struct_size;
    const ks_device *device; /* for live problems; default: the current one */
    const char *worker;      /* as in ks_collector_options */
    int64_t shard;           /* from 0 */
    int64_t shard_count;     /* default 1 */
    ks_study_progress_fn *progress;
    void *user;
} ks_experiment_options;
#define KS_EXPERIMENT_OPTIONS_INIT KS_SIZED(ks_experiment_options)

/* Carries out the experiment, or one shard of it, in `folder`, skipping what is done there. */
KS_API ks_status ks_experiment_run(const ks_experiment *experiment, const char *folder,
                                   const ks_experiment_options *options);

/* Gathers the winners of all shards into the folder's results file. Names any missing shard. */
KS_API ks_status ks_study_merge(const char *folder);

/* Gives a finished run's scores per strategy, budget and class of problem. `format` is a table,
 * Markdown, CSV or JSON. Free the text with ks_text_release(). */
KS_API ks_status ks_study_summarize(const char *folder, ks_format format, char **text);

/* Gives a text that compares each later run with the first, worst regression first. Runs whose
 * budgets, GPUs or timing methods differ are refused. Free the text with ks_text_release(). */
KS_API ks_status ks_study_compare(const char *const *folders, size_t folder_count, ks_format format,
                                  char **text);

typedef struct ks_revision_options {
    size_t struct_size;
    const char *workload;      /* a CSV file; default: the family's own problem */
    const ks_results *results; /* to choose each problem's configuration from; default: none */
    const ks_device *device;   /* default: the current one */
    const ks_collector_options *collector;
    ks_study_progress_fn *progress;
    void *user;
    ks_format format;
} ks_revision_options;
#define KS_REVISION_OPTIONS_INIT KS_SIZED(ks_revision_options)

/* Races two revisions of a kernel over a workload: checked, in alternating order, and with
 * unchanged machine code measured once. Gives a text that lists the slowest ratio first, and counts
 * the problems on which a revision was wrong or could not run. `failures` may be NULL. Free the
 * text with ks_text_release(). */
KS_API ks_status ks_study_race_revisions(const ks_family *before, const ks_family *after,
                                         const ks_revision_options *options, char **text,
                                         size_t *failures);

KS_END_DECLS

#endif
