/* The argument of the Hopper GEMM kernel, and the layout of its shared memory. Both the host and
 * the kernel include this.
 *
 * wgmma multiplies a "left" operand, whose rows come in blocks of 64, by a "right" one, whose
 * columns come in steps of 8. Left is A and right is B, unless they are swapped; the kernel then
 * computes the transpose of D. */
#pragma once

#include "gemm/params.h"

enum {
    /* A stage has one line of the 128-byte swizzle for each row and each column of the tile. */
    HOPPER_LINE_BYTES = 128,
    HOPPER_PIECE = 64, /* 16-bit tiles are stored in square pieces of this side */
    HOPPER_PIECE_BYTES = HOPPER_PIECE * HOPPER_LINE_BYTES,
    HOPPER_STRIP = 16,          /* a warp's rows of a tile */
    HOPPER_BARRIER_BYTES = 512, /* two barriers for each stage, and one for each consumer warp */
    HOPPER_B_SCALES = 32,       /* the most block scales of B that a stage needs */
    HOPPER_REALIGN_THREADS = 256,
};

typedef struct __attribute__((aligned(128))) hopper_tensor_map {
    unsigned char opaque[128];
} hopper_tensor_map;

/* One side of the grid of tiles, and the operand that runs along it. */
typedef struct hopper_side {
    unsigned long long cache_policy;
    unsigned log_blocks;    /* a team has 1, 2 or 4 blocks along the side */
    unsigned sharing_ranks; /* a bit for each block that needs the same part as the team's first */
    unsigned inner_batched, outer_batched; /* 0 if that level of the batch shares the operand */
    unsigned loaded_bytes;                 /* in each stage; for the rows of a group, in each box */
} hopper_side;

/* A copy of an operand into the workspace, with its lines padded to HOPPER_LINE_BYTES. */
typedef struct hopper_copy {
    gemm_matrix from;
    void *to;
    unsigned width, lines, inner_batch, outer_batch;
} hopper_copy;

typedef struct hopper_params {
    hopper_tensor_map left, right, d;
    hopper_tensor_map d_tail; /* for the last piece of a tile, if that is narrower */
    hopper_tensor_map up;     /* with gating, the second half of the right operand */
    hopper_side rows, cols;
    gemm_divisor cluster_size;
    unsigned stages;
    unsigned piece_buffers;  /* per consumer: 1 or 2 */
    unsigned barrier_offset; /* block scales follow the barriers */
    unsigned prefetch_steps;
    unsigned stagger_steps; /* by which each consumer finishes a tile before the next one */
    int triggers_early;     /* the next kernel may start as soon as this one has */

    /* Split-K within a cluster. */
    unsigned split, slice_steps, longer_slices; /* the first slices of k have one step more */
    gemm_divisor kept_strips;                   /* by each block */

    gemm_schedule schedule;
    gemm_operands op;
    hopper_copy copies[2];
} hopper_params;
