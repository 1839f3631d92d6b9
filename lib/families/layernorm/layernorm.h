/* What the files of the LayerNorm family share. */
#pragma once

#include <kernelselect/layernorm.h>

#include "families/layernorm/rows.h"
#include "layernorm/params.h"
#include "model/shortlist.h"

enum {
    NEAR_PREFETCH_MIB = 3, /* what memory delivers in the microsecond between two kernels */
    FAR_PREFETCH_MIB = 12,
};

/* The other traits of a problem, and their values. */
enum {
    TRAIT_AFFINE = TRAIT_NORM + 1,
    TRAIT_RESIDUAL,
    TRAIT_UNALIGNED,
    TRAIT_INVARIANT,
    TRAIT_WEIGHTS,
    TRAIT_OUT,
    TRAIT_SCALING,
    TRAIT_COUNT
};
enum { WITHOUT_BIAS = 1, WITHOUT_SCALE = 2 };
enum { RESIDUAL_NONE, RESIDUAL_ADD, RESIDUAL_SUM };

/* A problem, unpacked. */
typedef struct layernorm_shape {
    int64_t rows, cols;
    ks_dtype dtype, weight_dtype, out_dtype;
    int norm, scaling;   /* as in layernorm/params.h */
    int width;           /* elements in a vector */
    int64_t vectors;     /* in a row: whole ones, and the partial one of a ragged row; at least 1 */
    int64_t input_bytes; /* of a row: its vectors of x and of the residual */
    bool has_scale, has_bias, has_residual, has_sum, batch_invariant;
    bool aligned; /* every row of every array starts and ends on a whole vector */
    bool ragged;  /* an FP8 row ends in a partial vector, where another would have a fringe */
} layernorm_shape;

/* The kernel's settings, and what follows from them for one width of row. */
typedef struct layernorm_mapping {
    int vectors, cluster, rows_per_block, prefetch_mib;
    bool preload, overlap, look_ahead;

    norm_team team;
} layernorm_mapping;

extern const ksi_trait ksi_layernorm_traits[TRAIT_COUNT];

/* As ksi_layernorm_settle(), for a problem that arrives with its family set. */
ks_status ksi_layernorm_read_arguments(const ks_layernorm_args *given, bool launching,
                                       ks_layernorm_args *args, ks_problem *problem);
layernorm_shape ksi_layernorm_shape(const ks_problem *problem);
ks_status ksi_layernorm_settle_problem(ks_problem *problem);

static inline double ksi_layernorm_input_mib(const layernorm_shape *shape)
{
    return (double)shape->rows * (double)shape->input_bytes / (1 << 20);
}

static inline double ksi_layernorm_moved_bytes(const layernorm_shape *shape)
{
    int arrays = 1 + shape->has_residual + shape->has_sum;
    return (double)shape->rows * (double)shape->cols *
           (arrays * ksi_dtypes[shape->dtype].size + ksi_dtypes[shape->out_dtype].size);
}

/* Of a row; 0 unless it is FP8. */
int64_t ksi_layernorm_scale_count(const layernorm_shape *shape);

/* Sets `team`. */
void ksi_layernorm_fit(const layernorm_shape *shape, layernorm_mapping *mapping);

static inline layernorm_mapping ksi_layernorm_mapping(const layernorm_shape *shape,
                                                      const void *settings)
{
    layernorm_mapping mapping = *(const layernorm_mapping *)settings;
    ksi_layernorm_fit(shape, &mapping);
    return mapping;
}

int64_t ksi_layernorm_blocks(const layernorm_shape *shape, const layernorm_mapping *mapping);

/* The fewest per thread with which it does not spill. Left to itself, the compiler takes more, or
 * spills to reach a round number. */
int ksi_layernorm_registers(const ks_device_info *, const layernorm_shape *,
                            const layernorm_mapping *);

/* Of all the GPU's multiprocessors together. */
int64_t ksi_layernorm_resident_blocks(const ks_device_info *, const layernorm_shape *,
                                      const layernorm_mapping *);

/* NULL if legal. */
const char *ksi_layernorm_why_illegal(const ks_device_info *, const layernorm_shape *,
                                      const layernorm_mapping *);

layernorm_mapping ksi_layernorm_default(const ks_device_info *, const layernorm_shape *);

/* The options that the kernel and its reference share. */
void ksi_layernorm_define_problem(ksi_build *build, const layernorm_shape *shape);

extern const ksi_cost_model ksi_layernorm_model;
extern const ksi_correction ksi_layernorm_correction;

/* Its operands are a layernorm_params. */
extern const ksi_kernel_spec ksi_layernorm_rows;
