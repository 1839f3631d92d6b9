/* What a host of the library does, on the real driver or the stand-in: it keeps tensors, launches,
 * captures graphs and, where kernels really run, checks the answers. All is in bf16. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "cuda/driver.h"
#include "results/results.h"
#include "standin.h"

#define assert_cu(name, ...) assert_ok(KSI_CU(name, __VA_ARGS__))

extern bool kernels_run;
extern ks_device *test_gpu;
extern CUstream stream;
extern const ks_family *gemm, *layernorm;

/* False, with a message for ks_last_error(), if there is no GPU. */
bool host_open(bool on_gpu);
void host_close(void);

enum { EXIT_SKIPPED = 77 };

static inline void open_host_or_skip(void)
{
#ifdef ON_STAND_IN
    assert_true(host_open(false) && standin_calls("cuInit") == 1);
#else
    if (!host_open(true)) {
        printf("skipped: %s\n", ks_last_error());
        exit(EXIT_SKIPPED);
    }
#endif
}

CUcontext push_new_cuda_context(int ordinal);
void destroy_cuda_context(CUcontext context);

enum { MOST_ELEMENTS = 4096 * 1024 + 8 };

/* Arguments over the host's tensors. The output is that of a lane, one for each thread. */
enum { LANES = 16 };
ks_gemm_args product(int64_t m, int64_t n, int64_t k);
ks_layernorm_args norm(int64_t rows, int64_t cols);
void *lane_output(int lane);
void *workspace(void); /* of MOST_ELEMENTS elements */

/* Each waits for the stream, compares with fp64, and poisons the output for the next launch. */
void assert_right_product(const ks_gemm_args *args);
void assert_right_norm(const ks_layernorm_args *args);

void download(void *to, const void *from, size_t bytes);

void begin_capture(void);
CUgraphExec end_capture(void);

/* The problems that arguments pose. */
ks_problem product_problem(ks_gemm_args args);
ks_problem norm_problem(ks_layernorm_args args);

/* Without the shipped records, so that stories do not depend on them. */
ks_results *open_results(const char *path);
void add_leaders(ks_results *results, const ks_problem *problem, const ksi_leader *leaders,
                 size_t count);
void add_record(ks_results *results, const ks_problem *problem, const ks_config *config);

/* With `cache_dir` NULL, kernels that an earlier test compiled are found on disk. */
ks_context *open_context(ks_results *results, ks_miss miss, const char *cache_dir);
ks_context_stats stats_of(const ks_context *context);

ks_config default_config(const ks_problem *problem);

uint64_t binary_of(const ks_problem *problem, const ks_config *config);

/* A legal configuration that needs another binary than the default and no workspace, and that no
 * model favours. */
ks_config rival_config(const ks_problem *problem);

/* Calls `work` on LANES threads at once, and fails the test unless each gives KS_OK. */
void on_every_lane(ks_status (*work)(void *user, int lane), void *user);
