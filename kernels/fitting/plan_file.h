/* A plan, as the programs that carry it out read it. */
#pragma once

#include "cuda/compiler.h"
#include "signals/collector.h"
#include "tool.h"

typedef struct planned_problem {
    ks_problem problem;
    ks_config *configs;
    size_t count, capacity;
} planned_problem;

typedef struct plan {
    ks_collector *collector;
    ksi_compiler *compiler;
    planned_problem *items;
    size_t count, capacity, config_count;
} plan;

/* Reads standard input, opens this machine's GPU, and starts to compile every binary. */
void open_plan(const char *family_name, int64_t samples, plan *p);
void close_plan(plan *p);

/* Prints the problem, the configuration and what went wrong. */
void report_failure(const ks_trial *trial);
