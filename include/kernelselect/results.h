/* Stored winners and runners-up, keyed by family, GPU and problem, and the choice made from them.
 * Nothing here needs a GPU. Threads may share a ks_results, and processes a file. */
#ifndef KERNELSELECT_RESULTS_H
#define KERNELSELECT_RESULTS_H

#include "family.h"

KS_BEGIN_DECLS

typedef struct ks_results ks_results;
typedef struct ks_choice ks_choice;

/* The layers, from the top: a record hides one with the same key in a layer below. */
typedef struct ks_results_options {
    size_t struct_size;
    const char *path; /* the one writable file, which need not exist yet; NULL: memory only */
    const char *const *read_only; /* files, the first on top */
    size_t read_only_count;
    const void *buffer; /* the contents of a results file */
    size_t buffer_size;
    bool without_shipped; /* leave out the results built into the library */
} ks_results_options;
#define KS_RESULTS_OPTIONS_INIT KS_SIZED(ks_results_options)

/* Reads the layers, and gives results that the caller releases. */
KS_API ks_status ks_results_open(const ks_results_options *options, ks_results **results);

/* Merges what was added into the writable file, under a lock, and replaces the file atomically.
 * A file that cannot be read is left as it is. If the host handles SIGINT, that signal ends a wait
 * for the lock with KS_ERROR_CANCELLED. After any failure the records stay, for another try. */
KS_API ks_status ks_results_save(ks_results *results);

/* Makes every later run that tunes into `results` save each problem as it finishes, so that even a
 * crash keeps them. Fails if the file cannot be written, so call it before the search. A save that
 * fails during a run only warns: still call ks_results_save() afterwards, whatever the run
 * returned. Since 1.1. */
KS_API ks_status ks_results_autosave(ks_results *results);

/* Reads the files again, keeping what is not saved yet. On failure nothing changes. */
KS_API ks_status ks_results_reload(ks_results *results);

/* Adds the records of another results file. The newest measurement of a key wins, so the order of
 * merges never matters. */
KS_API ks_status ks_results_merge(ks_results *results, const char *path);

/* Each field stands in for what the file does not say, or overrides what it does. */
typedef struct ks_import_options {
    size_t struct_size;
    const char *family;
    const char *gpu;
    const char *problem;
    const char *objective; /* the metric to rank by, or "time". Since 1.1. */
    bool maximize;         /* with `objective`: larger is better. Since 1.1. */
} ks_import_options;
#define KS_IMPORT_OPTIONS_INIT KS_SIZED(ks_import_options)

/* Adds the best configurations of a trial log, a Kernel Tuner cache or store_results file, a T4 or
 * KTT file, or Kernel Launcher wisdom. */
KS_API ks_status ks_results_import(ks_results *results, const char *path,
                                   const ks_import_options *options);

typedef enum ks_format {
    KS_FORMAT_TABLE = 0,
    KS_FORMAT_JSON = 1,
    KS_FORMAT_CSV = 2,
    KS_FORMAT_MARKDOWN = 3,
    KS_FORMAT_C_HEADER = 4,
    KS_FORMAT_T4_RESULTS = 5,
    KS_FORMAT_T4_METADATA = 6,
    KS_FORMAT_KERNEL_TUNER_CACHE = 7
} ks_format;

/* `family`, `gpu` and `problem` keep only the records that match. */
typedef struct ks_export_options {
    size_t struct_size;
    const char *family;
    const char *gpu;
    const char *problem;
    ks_format format;
} ks_export_options;
#define KS_EXPORT_OPTIONS_INIT KS_SIZED(ks_export_options)

/* Gives the records as text in a format. Free it with ks_text_release(). */
KS_API ks_status ks_results_export(const ks_results *results, const ks_export_options *options,
                                   char **text);

/* As ks_results_export(), for every trial of a trial log: CSV, T4 or a Kernel Tuner cache. */
KS_API ks_status ks_trial_log_export(const char *path, const ks_export_options *options,
                                     char **text);

/* Writes `size` bytes, such as an export, to `path`: whole or not at all, as results are saved. A
 * file that exists keeps its owner, permissions and compression, and a new one named *.gz is
 * compressed. A pipe or a device is simply written to. `data` stays the caller's. Since 1.1. */
KS_API ks_status ks_write_file(const char *path, const void *data, size_t size);

typedef struct ks_diff_options {
    size_t struct_size;
    double noise; /* relative changes of time up to this are not listed; 0 lists them all */
    ks_format format;
} ks_diff_options;
#define KS_DIFF_OPTIONS_INIT KS_SIZED(ks_diff_options)

/* Gives a text that lists what changed, worst first, and counts the records that got slower or were
 * lost. Free the text with ks_text_release(). */
KS_API ks_status ks_results_diff(const ks_results *before, const ks_results *after,
                                 const ks_diff_options *options, char **text, size_t *regressions);

/* Gives a family made from the records of that name alone, which the caller releases. It can be
 * selected for, but not launched. */
KS_API ks_status ks_results_family(const ks_results *results, const char *name, ks_family **family);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_results_release(ks_results *results);

typedef enum ks_origin {
    KS_ORIGIN_EXACT = 0,     /* a record of this GPU and problem */
    KS_ORIGIN_NEIGHBOR = 1,  /* records of this GPU for nearby problems */
    KS_ORIGIN_OTHER_GPU = 2, /* records of a similar GPU */
    KS_ORIGIN_MODEL = 3,     /* the family's cost model */
    KS_ORIGIN_DEFAULT = 4,
    KS_ORIGIN_CALLER = 5 /* a plan made for a configuration that the caller named */
} ks_origin;

/* Gives a static string, such as "neighbor". */
KS_API const char *ks_origin_name(ks_origin origin);

/* Owned by the library, which may append fields. Without a record, the record_ fields are NULL
 * or NaN. */
typedef struct ks_choice_info {
    const ks_config *config;
    size_t workspace_bytes;
    const ks_problem *record_problem;
    const char *record_gpu;
    const char *record_source; /* a path, "buffer", "memory" or "shipped" */
    const char *record_method;
    double record_time_us;
    const char *stale; /* NULL, or what has changed since the record was measured */
    ks_origin origin;
} ks_choice_info;

/* Gives a choice, which the caller releases, of a configuration that is legal there and needs at
 * most `workspace_bytes` (SIZE_MAX: any). It times nothing, and the same results give the same
 * choice in every process. */
KS_API ks_status ks_results_choose(const ks_results *results, const ks_device *device,
                                   const ks_problem *problem, size_t workspace_bytes,
                                   ks_choice **choice);

/* The configuration and where it came from. The choice owns it. */
KS_API const ks_choice_info *ks_choice_get_info(const ks_choice *choice);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_choice_release(ks_choice *choice);

KS_END_DECLS

#endif
