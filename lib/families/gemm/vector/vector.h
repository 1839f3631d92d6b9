/* The host's side of the vector kernel. kernels/gemm/vector/layout.cuh explains its words. */
#pragma once

#include "families/gemm/any_gpu.h"
#include "gemm/vector/params.h"

enum { MOST_VECTORS = 8 };

/* The kernel's settings. */
typedef struct vector_settings {
    int width; /* the lines of the matrix that a block takes */
    int warps;
    gemm_stream_k stream_k;
} vector_settings;

/* What follows from the problem alone. */
typedef struct vector_form {
    bool thin_m;       /* the vectors are the rows of A, rather than the columns of B */
    bool k_contiguous; /* in the matrix */
    int vectors;       /* rounded up, so that problems share binaries */
    int grain;
    int lines, depth; /* of a thread's patch */
    int64_t all_lines;
} vector_form;

/* And from the settings. */
typedef struct vector_plan {
    vector_form form;
    int across, along; /* the grid of a block's threads */
    int step;
    int copies; /* the elements of the vectors that a thread copies in a step */
    int parts;  /* the sums of one output that meet in shared memory */
    int registers, shared_bytes;
    int resident;    /* blocks on an SM */
    int64_t workers; /* the blocks among which stream-K divides the work */
    gemm_jobs jobs;
} vector_plan;

vector_form ksi_vector_form(const gemm_shape *shape);

/* A block must have a whole patch across, and a thread for each. */
vector_plan ksi_vector_plan(const ks_device_info *device, const gemm_shape *shape,
                            const vector_settings *settings);

extern const ksi_cost_model ksi_vector_model;
extern const ksi_correction ksi_vector_correction;
