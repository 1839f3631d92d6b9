/* Turns the words of the command line into the library's handles, or ends the process. */
#pragma once

#include "command.h"

#define GPU_OPTION(target)                                                                         \
    {                                                                                              \
        "gpu", "NAME", "stand in for a GPU that is not present, such as H100", .text = (target)    \
    }
#define DEVICE_OPTION(target)                                                                      \
    {                                                                                              \
        "device", "N", "CUDA's number for the GPU; default: 0", .integer = (target)                \
    }
#define CUBLASLT_OPTION(target)                                                                    \
    {                                                                                              \
        "cublaslt", NULL, "count cuBLASLt's algorithms among a GEMM's kernels", .flag = (target)   \
    }
#define JSON_OPTION(target)                                                                        \
    {                                                                                              \
        "json", NULL, "print JSON", .flag = (target)                                               \
    }

/* The files, or else $KS_RESULTS, over the shipped results. */
ks_results *read_results(list files, bool without_shipped);

/* A built-in family, a description's, or one known from `results`, which may be NULL. */
ks_family *open_family(const char *name, const ks_results *results);
bool is_builtin(const char *name);

/* The stand-in `name`; without one, this machine's GPU; without that, an H100, which it says if
 * `it_matters`. */
ks_device *open_device(const char *name, bool it_matters);

/* Takes `device`, and gives it with cuBLASLt allowed if that is `wanted`. */
ks_device *allow_cublaslt(ks_device *device, bool wanted);

/* A GPU of this machine, by the number that --device gave. */
ks_device *open_gpu(int64_t ordinal, const char *needed_by);

/* Without `text`, the family's default problem, or a typical one for a built-in family. */
ks_problem *open_problem(const ks_family *family, const char *text);

/* Parameters that `text` leaves out have their default. With NULL, all do. */
ks_config *open_config(const ks_device *device, const ks_problem *problem, const char *text);

/* What --format and --json say. */
typedef struct layout {
    const char *format;
    bool json;
} layout;

/* clang-format off */
#define LAYOUT_OPTIONS(of)                                                                         \
    {"format", "NAME", "table (the default), markdown, csv or json", .text = &(of).format},        \
    JSON_OPTION(&(of).json)
/* clang-format on */

ks_format chosen_format(layout given);

/* The same, where only the formats of LAYOUT_OPTIONS will do. */
ks_format chosen_table_format(layout given);

/* How to search, as `tune` and `replay` are told it. */
typedef struct search {
    const char *strategy;
    list priors;
    int64_t seed;
    ks_budget budget;
    ks_selector_options selector_options;
    ks_selector *selector;
    ks_baseline *baseline;
} search;

#define SEARCH_INIT                                                                                \
    .strategy = "selector", .budget = {KS_BUDGET_INIT},                                            \
    .selector_options = {KS_SELECTOR_OPTIONS_INIT}

/* clang-format off */
#define SEARCH_OPTIONS(of)                                                                         \
    {"strategy", "NAME", "selector (the default), default, random, grid, exhaustive,\n"            \
     "genetic, annealing, swarm or local", .text = &(of).strategy},                                \
    {"benchmarks", "N", "try at most N configurations; default: 40 per problem",                   \
     .integer = &(of).budget.benchmarks, .positive = true},                                        \
    {"profiles", "N", "read counters of at most N; default: 0", .integer = &(of).budget.profiles}, \
    {"seed", "N", "fixes the search; default: 0", .integer = &(of).seed},                          \
    {"prior", "FILE", "a recording for the selector to learn from", .texts = &(of).priors},        \
    {"without-model", NULL, "have the selector ignore the cost model",                             \
     .flag = &(of).selector_options.without_model},                                                \
    {"without-prior", NULL, "have it learn nothing from other problems and GPUs",                  \
     .flag = &(of).selector_options.without_prior}
/* clang-format on */

/* Makes the selector or baseline, and gives options that lack only what is to be tuned. */
ks_tune_options begin_search(search *settings);
void end_search(search *settings);
