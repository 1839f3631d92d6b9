/* A stand-in for libcublasLt. It computes nothing, and notes what it is asked. */
#pragma once

#include <stddef.h>

typedef struct standin_lt {
    int algorithm_count; /* in each list that it gives */
    long handles, descriptors, questions, launches;

    /* Of the latest question, and of the latest launch. */
    unsigned alignment_of_first, reductions;
    int rank;
    const void *workspace;
    size_t workspace_bytes;
} standin_lt;

/* For one thread at a time. It has no algorithm for a leading dimension of 1000. */
standin_lt *standin_cublaslt(void);
