/* The options of `tune` and `replay` that say how to search. */
#pragma once

#include "command.h"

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
