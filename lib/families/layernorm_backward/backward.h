/* What the files of the backward pass's family share. */
#pragma once

#include <kernelselect/layernorm_backward.h>

#include "families/layernorm/rows.h"
#include "layernorm_backward/params.h"
#include "model/shortlist.h"

/* The other traits of a problem, and the values of `gradients`. */
enum {
    TRAIT_AFFINE = TRAIT_NORM + 1,
    TRAIT_WEIGHTS,
    TRAIT_GRADIENTS,
    TRAIT_RESIDUAL,
    TRAIT_UNALIGNED,
    TRAIT_COUNT
};
enum { WITHOUT_DBIAS = 1, WITHOUT_DWEIGHT = 2, WITHOUT_DX = 4 };

/* A problem, unpacked. */
typedef struct backward_shape {
    int64_t rows, cols;
    ks_dtype dtype, weight_dtype;
    int width;       /* elements in a vector */
    int64_t vectors; /* in a row, the last of which may be partial; at least 1 */
    int inputs;      /* how many of dy, x and dresidual are read */
    int sums;        /* how many of dweight and dbias are wanted */
    bool rms, has_weight, has_dresidual, wants_dx, wants_dweight, wants_dbias;
    bool aligned; /* every row of every array starts and ends on 16 bytes */
} backward_shape;

extern const ksi_trait ksi_backward_traits[TRAIT_COUNT];

/* As ksi_layernorm_backward_settle(), for a problem that arrives with its family set. */
ks_status ksi_backward_read_arguments(const ks_layernorm_backward_args *given, bool launching,
                                      ks_layernorm_backward_args *args, ks_problem *problem);
ks_status ksi_backward_settle_problem(ks_problem *problem);
backward_shape ksi_backward_shape(const ks_problem *problem);

/* The options that follow from the problem, for both kernels. */
void ksi_backward_define_problem(ksi_build *build, const backward_shape *shape);

/* Of one array. */
static inline double ksi_backward_array_bytes(const backward_shape *shape)
{
    return (double)shape->rows * (double)shape->vectors * NORM_VECTOR_BYTES;
}

/* Writes the features that both kernels' networks begin with: those of the problem. */
enum { BACKWARD_FEATURES = 13 };
void ksi_backward_describe(const ks_device_info *device, const backward_shape *shape,
                           double estimate_us, float features[BACKWARD_FEATURES]);

/* Their operands are a layernorm_backward_params. */
extern const ksi_kernel_spec ksi_backward_striped, ksi_backward_persistent;
