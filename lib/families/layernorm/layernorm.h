/* What the files of the LayerNorm family share. */
#pragma once

#include <kernelselect/layernorm.h>

#include "layernorm/params.h"
#include "model/kernel_family.h"
#include "model/shortlist.h"

enum {
    WARP = 32,
    NEAR_PREFETCH_MIB = 3, /* what memory delivers in the microsecond between two kernels */
    FAR_PREFETCH_MIB = 12,
    SPILLING_CAPABILITY = 100, /* from here on, the compiler needs twice the registers */
};

/* The fields of a problem, and the values of its traits. */
enum { SIZE_ROWS, SIZE_COLS, SIZE_COUNT };
enum {
    TRAIT_DTYPE,
    TRAIT_NORM,
    TRAIT_AFFINE,
    TRAIT_RESIDUAL,
    TRAIT_UNALIGNED,
    TRAIT_INVARIANT,
    TRAIT_COUNT
};
enum { WITHOUT_BIAS = 1, WITHOUT_SCALE = 2 };
enum { RESIDUAL_NONE, RESIDUAL_ADD, RESIDUAL_SUM };

/* A problem, unpacked. */
typedef struct layernorm_shape {
    int64_t rows, cols;
    ks_dtype dtype;
    int width;           /* elements in a vector */
    int64_t vectors;     /* whole ones in a row, or 1 if there is none */
    int64_t input_bytes; /* of a row: its vectors of x and of the residual */
    bool rms, has_scale, has_bias, has_residual, has_sum, batch_invariant;
    bool aligned; /* every row of every array starts and ends on 16 bytes */
} layernorm_shape;

/* The kernel's settings, and what follows from them for one width of row. */
typedef struct layernorm_mapping {
    int vectors, cluster, rows_per_block, prefetch_mib;
    bool preload, overlap, look_ahead;

    int threads;    /* that share a row, in each block */
    int64_t rounds; /* more than 1 if their registers do not hold it */
} layernorm_mapping;

extern const ksi_size ksi_layernorm_sizes[SIZE_COUNT];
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

/* Sets `threads` and `rounds`. */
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

extern const ksi_cost_model ksi_layernorm_model;

/* Its operands are a layernorm_params. */
extern const ksi_kernel_spec ksi_layernorm_rows;
