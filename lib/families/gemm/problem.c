#include "families/gemm/problem.h"

#include "families/gemm/rules.h"

enum { M, N, K, BATCH };
enum { GROUPS, ROWS, GROUPED_N, GROUPED_K };

const ksi_size ksi_gemm_sizes[GEMM_SIZE_COUNT] = {
    [M] = {"m", KSI_REQUIRED, false},
    [N] = {"n", KSI_REQUIRED, false},
    [K] = {"k", KSI_REQUIRED, false},
    [BATCH] = {"batch", 1, .quiet = true},
};

const ksi_size ksi_grouped_gemm_sizes[GEMM_SIZE_COUNT] = {
    [GROUPS] = {"groups", KSI_REQUIRED, false},
    [ROWS] = {"rows", KSI_REQUIRED, false},
    [GROUPED_N] = {"n", KSI_REQUIRED, false},
    [GROUPED_K] = {"k", KSI_REQUIRED, false},
};

/* A problem's text has its traits in this order, which release 1.0 began. */
enum { DTYPE, LAYOUT, UNALIGNED, ADDS, ACTIVATION, MATH, INVARIANT, FIRST_LATER };
enum { GROUPED_ACTIVATION = UNALIGNED + 1, GROUPED_FIRST_LATER };
enum { GATED, B_DTYPE, OUT, SCALING, FAST }; /* counted from the first later one */

static const ks_dtype dtypes[] = {KS_F16, KS_BF16, KS_E4M3, KS_E5M2, KS_F32}; /* groups: no f32 */
static const ks_dtype b_dtypes[] = {KS_DTYPE_NONE, KS_E4M3, KS_E5M2};
static const ks_dtype out_dtypes[] = {KS_DTYPE_NONE, KS_F16, KS_BF16, KS_F32};
static const char *const layouts[] = {"nn", "nt", "tn", "tt"}; /* as ks_layout */
static const char *const grouped_layouts[] = {"nt", "nn"};
static const char *const activations[] = {"none", "relu", "gelu", "silu", "gelu_exact"};
static const char *const scalings[] = {"none", "tensor", "row", "block"};
static const char *const maths[] = {"exact", "tf32"};
static const char *const answers[] = {"no", "yes"};

/* By whether there is a C, and then by gemm_bias. */
enum { BIAS_KINDS = GEMM_BIAS_PER_ROW + 1 };
static const char *const addends[] = {"none", "bias", "row_bias", "c", "c+bias", "c+row_bias"};

/* The operands whose rows do not start on 16 bytes: 1 + a set of OPERAND_ bits, or 0 where it is
 * the set that packed rows give. */
enum { OPERAND_A = 1, OPERAND_B = 2, OPERAND_D = 4 };
static const char *const misalignments[] = {"packed", "none", "a",  "b",  "ab",
                                            "d",      "ad",   "bd", "abd"};

/* clang-format off */
#define UNALIGNED_TRAIT {"unaligned", KSI_VALUES(misalignments), .quiet = true, .distance = 0.5}
#define ACTIVATION_TRAIT {"activation", KSI_VALUES(activations), .quiet = true, .distance = 0.2}
#define LATER_TRAITS                                                                               \
    {"gated", KSI_VALUES(answers), .quiet = true, .distance = 2},                                  \
    {"b_dtype", KSI_DTYPES(b_dtypes), .quiet = true, .distance = 0.05},                            \
    {"out", KSI_DTYPES(out_dtypes), .quiet = true, .distance = 0.5},                               \
    {"scaling", KSI_VALUES(scalings), .quiet = true, .distance = 3},                               \
    {"fast_accumulate", KSI_VALUES(answers), .quiet = true, .distance = 2}
/* clang-format on */

const ksi_trait ksi_gemm_traits[GEMM_TRAIT_COUNT] = {
    [DTYPE] = {"dtype", KSI_DTYPES(dtypes), .distance = 0.1},
    [LAYOUT] = {"layout", KSI_VALUES(layouts), .distance = 1},
    [UNALIGNED] = UNALIGNED_TRAIT,
    [ADDS] = {"adds", KSI_VALUES(addends), .quiet = true, .distance = 0.1},
    [ACTIVATION] = ACTIVATION_TRAIT,
    [MATH] = {"math", KSI_VALUES(maths), .quiet = true, .distance = 4},
    [INVARIANT] = {"batch_invariant", KSI_VALUES(answers), .quiet = true, .distance = 0.1},
    [FIRST_LATER] = LATER_TRAITS,
};

const ksi_trait ksi_grouped_gemm_traits[GROUPED_TRAIT_COUNT] = {
    [DTYPE] = {"dtype", .dtypes = dtypes, .value_count = KSI_COUNT(dtypes) - 1, .distance = 0.1},
    [LAYOUT] = {"layout", KSI_VALUES(grouped_layouts), .quiet = true, .distance = 1},
    [UNALIGNED] = UNALIGNED_TRAIT,
    [GROUPED_ACTIVATION] = ACTIVATION_TRAIT,
    [GROUPED_FIRST_LATER] = LATER_TRAITS,
};

#define INDEX_IN(list, dtype) (uint8_t) ksi_dtype_find(list, KSI_COUNT(list), dtype)

static inline int unaligned_if_packed(const gemm_shape *shape)
{
    int64_t element = gemm_element_bytes(shape);
    return ((shape->a_transposed ? shape->m : shape->k) * element % 16 ? OPERAND_A : 0) |
           ((shape->b_transposed ? shape->k : shape->n) * element % 16 ? OPERAND_B : 0) |
           (shape->n * gemm_output_bytes(shape) % 16 ? OPERAND_D : 0);
}

static bool is_grouped(const ks_problem *problem)
{
    return problem->family->sizes == ksi_grouped_gemm_sizes;
}

gemm_shape ksi_gemm_shape(const ks_problem *problem)
{
    const int64_t *size = problem->size;
    const uint8_t *trait = problem->trait;
    gemm_shape shape;
    if (is_grouped(problem))
        shape = (gemm_shape){size[ROWS],
                             size[GROUPED_N],
                             size[GROUPED_K],
                             size[GROUPS],
                             .activation = (ks_activation)trait[GROUPED_ACTIVATION],
                             .b_transposed = trait[LAYOUT] == 0,
                             .grouped = true};
    else
        shape = (gemm_shape){size[M],
                             size[N],
                             size[K],
                             size[BATCH],
                             .activation = (ks_activation)trait[ACTIVATION],
                             .bias = (gemm_bias)(trait[ADDS] % BIAS_KINDS),
                             .a_transposed = gemm_transposes_a((ks_layout)trait[LAYOUT]),
                             .b_transposed = gemm_transposes_b((ks_layout)trait[LAYOUT]),
                             .has_c = trait[ADDS] / BIAS_KINDS,
                             .tf32 = trait[MATH],
                             .batch_invariant = trait[INVARIANT]};

    const uint8_t *later = trait + (shape.grouped ? GROUPED_FIRST_LATER : FIRST_LATER);
    gemm_set_types(&shape, dtypes[trait[DTYPE]], b_dtypes[later[B_DTYPE]], out_dtypes[later[OUT]]);
    shape.gated = later[GATED];
    shape.scaling = (gemm_scaling)later[SCALING];
    shape.fast_accumulate = later[FAST];

    int unaligned = trait[UNALIGNED] ? trait[UNALIGNED] - 1 : unaligned_if_packed(&shape);
    shape.a_aligned = !(unaligned & OPERAND_A);
    shape.b_aligned = !(unaligned & OPERAND_B);
    shape.d_aligned = !(unaligned & OPERAND_D);
    return shape;
}

void ksi_gemm_pose(const gemm_shape *shape, ks_problem *problem)
{
    int64_t *size = problem->size;
    uint8_t *trait = problem->trait;
    if (shape->grouped) {
        size[GROUPS] = shape->batch;
        size[ROWS] = shape->m;
        size[GROUPED_N] = shape->n;
        size[GROUPED_K] = shape->k;
        trait[LAYOUT] = !shape->b_transposed;
        trait[GROUPED_ACTIVATION] = (uint8_t)shape->activation;
    } else {
        size[M] = shape->m;
        size[N] = shape->n;
        size[K] = shape->k;
        size[BATCH] = shape->batch;
        trait[LAYOUT] = (uint8_t)(KS_LAYOUT_TN * shape->a_transposed + shape->b_transposed);
        trait[ADDS] = (uint8_t)(BIAS_KINDS * shape->has_c + shape->bias);
        trait[ACTIVATION] = (uint8_t)shape->activation;
        trait[MATH] = shape->tf32;
        trait[INVARIANT] = shape->batch_invariant;
    }

    uint8_t *later = trait + (shape->grouped ? GROUPED_FIRST_LATER : FIRST_LATER);
    bool usual_output = shape->out_dtype == gemm_usual_output(shape->dtype);
    trait[DTYPE] = INDEX_IN(dtypes, shape->dtype);
    later[B_DTYPE] = shape->b_dtype == shape->dtype ? 0 : INDEX_IN(b_dtypes, shape->b_dtype);
    later[OUT] = usual_output ? 0 : INDEX_IN(out_dtypes, shape->out_dtype);
    later[GATED] = shape->gated;
    later[SCALING] = (uint8_t)shape->scaling;
    later[FAST] = shape->fast_accumulate;

    int unaligned = (shape->a_aligned ? 0 : OPERAND_A) | (shape->b_aligned ? 0 : OPERAND_B) |
                    (shape->d_aligned ? 0 : OPERAND_D);
    trait[UNALIGNED] = unaligned == unaligned_if_packed(shape) ? 0 : (uint8_t)(1 + unaligned);
}

ks_status ksi_gemm_settle_problem(ks_problem *problem)
{
    /* First the sizes alone, since the shape is worked out from them. */
    const int64_t *size = problem->size;
    KSI_TRY(
        is_grouped(problem)
            ? ksi_gemm_check_sizes(size[ROWS], size[GROUPED_N], size[GROUPED_K], size[GROUPS], true)
            : ksi_gemm_check_sizes(size[M], size[N], size[K], size[BATCH], false));
    gemm_shape shape = ksi_gemm_shape(problem);
    if (shape.m == 0 || shape.n == 0 || shape.batch == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s must be at least 1",
                        shape.grouped ? "groups, rows and n" : "m, n and batch");
    KSI_TRY(ksi_gemm_check_types(&shape));
    KSI_TRY(ksi_gemm_settle_shape(&shape));
    ksi_gemm_pose(&shape, problem);
    return KS_OK;
}
