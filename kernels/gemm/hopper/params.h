/* The argument of the Hopper GEMM kernel, and the layout of its shared memory. Both the host and
 * the kernel include this.
 *
 * wgmma multiplies a "left" operand, whose rows come in blocks of 64, by a "right" one, whose
 * columns come in steps of 8. Left is A and right is B, unless they are swapped; the kernel then
 * computes the transpose of D. */
#pragma once

#include "gemm/params.h"

enum {
    HOPPER_STEP = 64,        /* elements of k per stage: one line of the 128-byte swizzle */
    HOPPER_LINE_BYTES = 128, /* so a stage has one line per row and one per column of the tile */
    HOPPER_PIECE = 64,       /* tiles are stored in square pieces of this side */
    HOPPER_PIECE_BYTES = HOPPER_PIECE * HOPPER_LINE_BYTES,
    HOPPER_STRIP = 16,          /* a warp's rows of a tile */
    HOPPER_BARRIER_BYTES = 512, /* two barriers for each stage, and one for each consumer warp */
    HOPPER_REALIGN_THREADS = 256,
};

typedef struct __attribute__((aligned(128))) hopper_tensor_map {
    unsigned char opaque[128];
} hopper_tensor_map;

/* n / value is n * multiplier >> shift, for any n below 2^31. A real division takes a GPU a
 * hundred cycles, and these are on the way to a kernel's first load. */
typedef struct hopper_divisor {
    unsigned value, multiplier, shift;
} hopper_divisor;

/* One side of the grid of tiles, and the operand that runs along it. */
typedef struct hopper_side {
    unsigned long long cache_policy;
    unsigned clusters;   /* that cover the side */
    unsigned log_blocks; /* a team has 1 or 2 blocks along the side */
    int batched;         /* 0 if all batches share the operand */
} hopper_side;

/* A copy of an operand into the workspace, with its lines padded to 16 bytes. */
typedef struct hopper_copy {
    const void *from;
    void *to;
    long long line_stride, batch_stride; /* of `from`, in elements */
    unsigned width, lines, batches;      /* no batches: nothing to copy */
} hopper_copy;

typedef struct hopper_params {
    hopper_tensor_map left, right, d;
    hopper_tensor_map d_tail; /* for the last piece of a tile, if that is narrower */
    gemm_operands op;
    hopper_side rows, cols;
    hopper_divisor batch_jobs, band_jobs, band_rows, last_band_rows; /* in clusters */
    hopper_divisor kept_strips; /* by each block, with split-K */
    unsigned jobs;
    unsigned split, slice_steps, longer_slices; /* the first slices of k have one step more */
    unsigned stages, loaded_bytes;              /* per stage */
    unsigned piece_buffers;                     /* per consumer: 1 or 2 */
    unsigned barrier_offset;
    unsigned prefetch_steps;
    unsigned stagger_steps; /* by which each consumer finishes a tile before the next one */
    int early_handover;
    hopper_copy copies[2];
} hopper_params;
