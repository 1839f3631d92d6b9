/* What the benchmarks of the runtime share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <kernelselect/kernelselect.h>

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != KS_OK) {                                                                     \
            fprintf(stderr, "%s: %s\n", #call, ks_last_error());                                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

/* Saves that many GEMM records of random sizes. Only their number and form matter here, so their
 * times are the cost model's. */
void write_made_up_results(const char *path, const ks_device *device, int count);

/* m is log-uniform up to 8,192; n and k are multiples of 64 from 512 to 16,384. */
ks_gemm_args random_product(uint64_t *seed);

/* A field of /proc/self/status, such as "VmRSS:". */
double megabytes(const char *field);

/* Calls `work` in a process of its own, as a host that has just started would. */
void in_new_process(void (*work)(const char *path), const char *path);
