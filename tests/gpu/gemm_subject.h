/* Products to check on the GPU, plain or grouped: their operands, and their results in fp64. */
#pragma once

#include "base/numbers.h"
#include "base/status.h"
#include "plans.h"

/* Where a matrix lies: with no gaps, with longer rows that start on 16 bytes, or at odd places. */
typedef enum placement { PACKED, PADDED, ANYWHERE, EACH_ITS_OWN } placement;

typedef enum input_values {
    AROUND_ZERO,
    ALL_POSITIVE, /* so that errors of truncation add up instead of cancelling */
    SATURATING    /* FP8 operands are at their limits, and some results overflow f16 */
} input_values;

typedef enum routing {
    UNEVEN,       /* some groups are empty or have one row */
    IN_ONE_GROUP, /* all others are empty */
    SHORT,        /* the last rows are in no group */
    NO_ROWS,
    BAD_ENDS /* negative, falling, and past the rows */
} routing;

/* What to test. Left out, it is a plain f16 product. */
typedef struct recipe {
    int64_t m, n, k, batch, outer_batch;
    int64_t groups; /* makes it a grouped product of m rows */
    ks_dtype dtype, b_dtype, out_dtype;
    ks_layout layout;
    ks_activation activation;
    ks_scaling a_scaling, b_scaling;
    placement placement;
    input_values values;
    routing routing;
    bool c, c_in_place, c_is_one_row, bias, bias_per_row, gated, shared_b;
    bool no_alpha, scalars_on_gpu, zero_beta; /* with a zero beta, C is NaN */
    bool no_scales, transposed_scales;        /* transposed: contiguous along m or n */
    bool tf32, fast_accumulate, batch_invariant, no_workspace;
} recipe;

#define FP8_ROWS .dtype = KS_E4M3, .a_scaling = KS_SCALING_ROW, .b_scaling = KS_SCALING_ROW
#define FP8_BLOCKS .dtype = KS_E4M3, .a_scaling = KS_SCALING_BLOCK, .b_scaling = KS_SCALING_BLOCK
#define BF16_NT .dtype = KS_BF16, .layout = KS_LAYOUT_NT
#define TF32 .dtype = KS_F32, .tf32 = true
#define GATED .gated = true, .activation = KS_ACTIVATION_SILU

/* The subject's arrays. SCALARS has alpha and beta. */
enum { A, B, UP, C, BIAS, UP_BIAS, A_SCALES, B_SCALES, UP_SCALES, SCALARS, ENDS, D };
enum { SCALE_BLOCK = 128 };

/* Launches with a workspace of just the size that is asked for, full of NaN, with a guard band. */
subject *gemm_subject(recipe r, uint64_t *seed);

/* With its defaults filled in. */
const recipe *gemm_recipe_of(const subject *s);

/* Works out what D should hold, from the host's copies of the inputs. Gives `s`. */
subject *gemm_expecting(subject *s);

/* Draws other ends for a grouped product. */
void gemm_route(subject *s, routing how, uint64_t *seed);

/* Launches `plan`, or the context's own choice if that is NULL, with the workspace in s->gemm. */
ks_status gemm_enqueue(const subject *s, ks_context *context, const ks_plan *plan,
                       ks_stream stream);

/* Adds the context's choice, and a configuration at random for each schedule of each kernel that
 * serves the problem. */
void gemm_add_schedules(plans *list, subject *s, uint64_t *seed);

/* Checks all of those twice for each recipe, but leaves out FP8 where the GPU has none. A size that
 * a recipe leaves out is that of `usual`. */
void gemm_check_schedules(ks_context *context, recipe usual, const recipe *recipes, size_t count);

/* Draws the types, scales, gating, activation and placement. */
recipe gemm_random_recipe(const ks_context *context, bool grouped, uint64_t *seed);

enum { GEMM_ANY_WORKSPACE = 1 << 30 };

static inline bool is_fp8(ks_dtype dtype)
{
    return dtype == KS_E4M3 || dtype == KS_E5M2;
}

static inline bool transposes_a(ks_layout layout)
{
    return layout == KS_LAYOUT_TN || layout == KS_LAYOUT_TT;
}

static inline bool transposes_b(ks_layout layout)
{
    return layout == KS_LAYOUT_NT || layout == KS_LAYOUT_TT;
}

static inline bool serves_fp8(const ks_context *context)
{
    return ks_device_get_info(ks_context_device(context))->capability == 90;
}
