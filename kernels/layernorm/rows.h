/* What the arguments of the norms' kernels share. Both the host and the kernels include this. */
#pragma once

/* Who shares a row. The numbers reach a kernel as -DTEAM=. */
#define TEAM_LANES 0   /* some or all of the lanes of one warp */
#define TEAM_WARPS 1   /* several warps of one block */
#define TEAM_CLUSTER 2 /* the blocks of a cluster */

enum {
    NORM_VECTOR_BYTES = 16, /* the widest access of a thread */
    NORM_MAX_THREADS = 512, /* of a block, which leaves each thread 128 registers */
    NORM_MAX_CLUSTER = 8    /* the largest that every GPU with clusters supports */
};

/* Row i, of group g, starts i * stride + g * gap elements after `data`. */
typedef struct norm_array {
    const void *data;
    long long stride, gap;
} norm_array;

/* Finds a row's group without dividing: it is (row * multiplier) >> (32 + shift). */
typedef struct norm_groups {
    unsigned multiplier, shift;
} norm_groups;
