/* Tuning: one loop spends a budget on the proposals of the selector or of a baseline.
 *
 * Selectors and baselines hold settings only, so runs on any thread may share them once they are
 * set up. One thread at a time may use a run, except that any may cancel it. */
#ifndef KERNELSELECT_TUNE_H
#define KERNELSELECT_TUNE_H

#include "collector.h"
#include "results.h"

KS_BEGIN_DECLS

typedef struct ks_selector ks_selector;
typedef struct ks_baseline ks_baseline;
typedef struct ks_run ks_run;

/* What the selector learns from besides times, where a family has no cost model. Since 1.1. */
enum {
    KS_SIGNALS_GEOMETRY = 1,      /* the threads and blocks of a launch, which are free */
    KS_SIGNALS_COMPILE_FACTS = 2, /* spills, and the occupancy that the binary allows */
    KS_SIGNALS_COUNTERS = 4,      /* each unit's busy time, in profiles and in priors */
    KS_SIGNALS_ALL = 7
};

typedef struct ks_selector_options {
    size_t struct_size;
    bool without_model; /* ignore the family's cost model */
    bool without_prior; /* learn nothing from stored results or from the run's other problems */
    uint64_t without_signals; /* KS_SIGNALS_ flags of those to ignore. Since 1.1. */
} ks_selector_options;
#define KS_SELECTOR_OPTIONS_INIT KS_SIZED(ks_selector_options)

/* Gives the budgeted search, which learns from times and signals. The caller releases it. */
KS_API ks_status ks_selector_create(const ks_selector_options *options, ks_selector **selector);

/* Adds a recording of other sizes or GPUs to learn from: any file ks_collector_replay() reads. */
KS_API ks_status ks_selector_add_prior(ks_selector *selector, const char *path);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_selector_release(ks_selector *selector);

/* Gives the strategy "default", "random", "grid", "exhaustive", "genetic", "annealing", "swarm" or
 * "local". The caller releases it. */
KS_API ks_status ks_baseline_create(const char *name, ks_baseline **baseline);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_baseline_release(ks_baseline *baseline);

#define KS_UNLIMITED (-1)

/* Limits on a whole run, however many problems it has. Each distinct configuration that is tried
 * costs a benchmark: the stored best and the default, which go first, failed ones and resumed ones
 * too. One that the selector sets aside for its compile facts costs only the compile, and the final
 * race only seconds. Each problem's share is proportional to the square root of its weight. */
typedef struct ks_budget {
    size_t struct_size;

    /* Default: 40 per problem, or KS_UNLIMITED if `seconds` is set or the search is exhaustive. */
    int64_t benchmarks;

    /* Default: none, but if only `seconds` is set, as many as the selector finds worthwhile. */
    int64_t profiles;

    int64_t compiles; /* default: KS_UNLIMITED */
    double seconds;   /* compiling included; default: no limit */
} ks_budget;
#define KS_BUDGET_INIT KS_SIZED(ks_budget)

typedef enum ks_stop {
    KS_STOP_RUNNING = 0,
    KS_STOP_EXHAUSTED = 1, /* the strategy had nothing left to propose */
    KS_STOP_BENCHMARKS = 2,
    KS_STOP_COMPILES = 3,
    KS_STOP_SECONDS = 4,
    KS_STOP_CANCELLED = 5
} ks_stop;

/* Gives a static string, such as "seconds". */
KS_API const char *ks_stop_name(ks_stop stop);

/* Owned by the library, which may append fields. */
typedef struct ks_run_info {
    int64_t benchmarks; /* this and the next three: what has been spent */
    int64_t profiles;
    int64_t compiles;
    double seconds;
    int64_t failures;
    int64_t resumed;           /* trials taken from the log instead of being measured again */
    double progress;           /* from 0 to 1, by the limit that is nearest to being reached */
    const char *counters_note; /* NULL, or why tuning went on without counters */
    ks_stop stop;
    const char *objective; /* the signal tuned for, or NULL for time. Since 1.1. */
    bool maximize;         /* higher values of `objective` are better. Since 1.1. */
} ks_run_info;

/* Called on the tuning thread after each trial. Return false to cancel. */
typedef bool ks_progress_fn(void *user, const ks_run *run, const ks_trial *trial);

typedef struct ks_tune_options {
    size_t struct_size;
    const ks_problem *const *problems;
    size_t problem_count;
    const double *weights; /* how often each problem is run; default: all alike */

    const ks_selector *selector; /* at most one of these two; default: a plain selector */
    const ks_baseline *baseline;
    const ks_budget *budget;
    uint64_t seed;

    /* The stored best enters the final race, other records are the selector's prior, and the
     * winners are added as each problem finishes, so they are there even if the run then fails.
     * Saving them is left to ks_results_save() and ks_results_autosave(). */
    ks_results *results;

    const char *log; /* a trial log to append to, and to resume from */
    ks_progress_fn *progress;
    void *user;

    /* Search nothing: race the stored leaders again where their record is stale. With no
     * problems given, that is every stale record of the collector's family and GPU. */
    bool refresh;
} ks_tune_options;
#define KS_TUNE_OPTIONS_INIT KS_SIZED(ks_tune_options)

/* Searches, then races the finalists, the default and the stored best, and gives a run that the
 * caller releases. A run that is cut short gives KS_OK and the best so far, if there is one. With a
 * recording, no problems means all. */
KS_API ks_status ks_tune(ks_collector *collector, const ks_tune_options *options, ks_run **run);

/* The same loop, driven by the host: begin, ask and tell until the ask gives NULL, finish. The
 * caller releases the run. */
KS_API ks_status ks_run_begin(ks_collector *collector, const ks_tune_options *options,
                              ks_run **run);

/* Gives the next candidate to measure, borrowed until the tell, or NULL when the search is over. */
KS_API ks_status ks_run_ask(ks_run *run, const ks_problem **problem, const ks_config **config);

/* Reports what came of the last ask. `time_us` counts only with KS_OUTCOME_OK. */
KS_API ks_status ks_run_tell(ks_run *run, ks_outcome outcome, double time_us);

/* Ends the run. The host did the measuring, so it ranks what it was told, without a race. */
KS_API ks_status ks_run_finish(ks_run *run);

/* Makes the run stop after its current trial, and keep the best so far. Safe from any thread and
 * from a signal handler. */
KS_API void ks_run_cancel(const ks_run *run);

/* What the run has spent, and why it stopped. The run owns it. */
KS_API const ks_run_info *ks_run_get_info(const ks_run *run);

/* The number of problems, which keep the order that they were given in. */
KS_API size_t ks_run_problem_count(const ks_run *run);

/* The winner so far of the problem at that index, or NULL. The run owns it. */
KS_API const ks_trial *ks_run_best(const ks_run *run, size_t problem);

/* The default of that problem, as it was timed beside the winner, or NULL. The run owns it. */
KS_API const ks_trial *ks_run_default(const ks_run *run, size_t problem);

/* The number of benchmarked configurations. */
KS_API size_t ks_run_trial_count(const ks_run *run);

/* The trial at `index`, in the order of benchmarking. The run owns it. */
KS_API const ks_trial *ks_run_trial(const ks_run *run, size_t index);

/* Gives lines for people to read: what outputs were checked against, and the failures by cause,
 * each with one example. It is "" if there is nothing to say. Free it with ks_text_release().
 * Since 1.1. */
KS_API ks_status ks_run_summary(const ks_run *run, char **text);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_run_release(ks_run *run);

KS_END_DECLS

#endif
