/* What the persistent kernel's description and its cost model share. */
#pragma once

#include "families/layernorm_backward/backward.h"

typedef struct persistent_settings {
    int vectors, rows_per_block, stages, blocks_per_sm;
    bool overlap;
} persistent_settings;

/* What follows from the settings for one problem. */
typedef struct persistent_plan {
    norm_team team;
    int block_threads, registers;
    int64_t blocks, turns; /* in each turn, every team takes a row */
    int64_t partial_bytes; /* of one block's sums */
    int64_t shared_bytes;
} persistent_plan;

persistent_plan ksi_persistent_plan(const ks_device_info *, const backward_shape *,
                                    const persistent_settings *);

extern const ksi_cost_model ksi_persistent_model;
