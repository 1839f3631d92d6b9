/* Which configuration bench_gemm runs for each problem, and compiling them all at once. */
#pragma once

#include "cuda/compiler.h"
#include "gemm.h"

typedef struct chooser {
    const ks_device *device;
    ks_results *results;
    const char *settings; /* NULL, or changes to the choice */
    bool portable;        /* choose as for a GPU of this size that cannot run the Hopper kernel */
} chooser;

/* The caller releases it. *origin says where it comes from. */
ks_config *choose(const chooser *, const ks_problem *problem, const char **origin);

/* Starts to compile, in the background, each problem's choice and the `candidates` configurations
 * that the cost model likes best, which a search is likely to try. The caller destroys it. */
ksi_compiler *compile_ahead(const chooser *, const ks_workload *workload, size_t candidates);
void await_compiles(const ksi_compiler *);
