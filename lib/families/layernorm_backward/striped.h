/* What the striped kernel's description and its cost model share. */
#pragma once

#include "families/layernorm_backward/backward.h"

typedef struct striped_settings {
    int vectors, rows_per_block, stripe;
    bool overlap;
} striped_settings;

/* What follows from the settings for one problem. */
typedef struct striped_plan {
    norm_team team;
    int block_threads, registers;
    int64_t row_blocks, stripes;
} striped_plan;

striped_plan ksi_striped_plan(const ks_device_info *, const backward_shape *,
                              const striped_settings *);

extern const ksi_cost_model ksi_striped_model;
