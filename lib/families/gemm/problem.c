/* From a caller's arguments to a problem, and from a problem to a shape. */
#include "base/sized.h"
#include "families/gemm/family.h"

enum { M, N, K, BATCH };
enum { DTYPE, LAYOUT, UNALIGNED, ADDS, ACTIVATION, MATH, INVARIANT };
enum { OPERAND_A = 1, OPERAND_B = 2, OPERAND_D = 4 };
enum { ADDS_BIAS = 1, ADDS_C = 2 };

#define LARGEST_STRIDE (INT64_C(1) << 37) /* in elements; a tensor map's stay below 2^40 bytes */

const ksi_size ksi_gemm_sizes[GEMM_SIZE_COUNT] = {
    [M] = {"m", KSI_REQUIRED, false},
    [N] = {"n", KSI_REQUIRED, false},
    [K] = {"k", KSI_REQUIRED, false},
    [BATCH] = {"batch", 1, .quiet = true},
};

static const ks_dtype dtypes[] = {KS_F16, KS_BF16, KS_F32};
static const char *const layouts[] = {"nn", "nt", "tn", "tt"};
static const char *const addends[] = {"none", "bias", "c", "c+bias"};
static const char *const activations[] = {"none", "relu", "gelu", "silu"};
static const char *const maths[] = {"exact", "tf32"};
static const char *const answers[] = {"no", "yes"};

/* The operands whose rows do not start on 16 bytes: 1 + a set of OPERAND_ bits, or 0 where it is
 * the set that packed rows give. */
static const char *const misalignments[] = {"packed", "none", "a",  "b",  "ab",
                                            "d",      "ad",   "bd", "abd"};

const ksi_trait ksi_gemm_traits[GEMM_TRAIT_COUNT] = {
    [DTYPE] = {"dtype", KSI_DTYPES(dtypes), .distance = 0.1},
    [LAYOUT] = {"layout", KSI_VALUES(layouts), .distance = 1},
    [UNALIGNED] = {"unaligned", KSI_VALUES(misalignments), .quiet = true, .distance = 0.5},
    [ADDS] = {"adds", KSI_VALUES(addends), .quiet = true, .distance = 0.1},
    [ACTIVATION] = {"activation", KSI_VALUES(activations), .quiet = true, .distance = 0.2},
    [MATH] = {"math", KSI_VALUES(maths), .quiet = true, .distance = 4},
    [INVARIANT] = {"batch_invariant", KSI_VALUES(answers), .quiet = true, .distance = 0.1},
};

static ks_dtype dtype_of(const ks_problem *problem)
{
    return dtypes[problem->trait[DTYPE]];
}

static bool transposes_a(int layout)
{
    return layout == KS_LAYOUT_TN || layout == KS_LAYOUT_TT;
}

static bool transposes_b(int layout)
{
    return layout == KS_LAYOUT_NT || layout == KS_LAYOUT_TT;
}

static inline int unaligned_if_packed(const ks_problem *problem)
{
    const int64_t *size = problem->size;
    int64_t element = ksi_dtypes[dtype_of(problem)].size;
    return (size[transposes_a(problem->trait[LAYOUT]) ? M : K] * element & 15 ? OPERAND_A : 0) |
           (size[transposes_b(problem->trait[LAYOUT]) ? K : N] * element & 15 ? OPERAND_B : 0) |
           (size[N] * element & 15 ? OPERAND_D : 0);
}

gemm_shape ksi_gemm_shape(const ks_problem *problem)
{
    const uint8_t *trait = problem->trait;
    int unaligned = trait[UNALIGNED] ? trait[UNALIGNED] - 1 : unaligned_if_packed(problem);
    return (gemm_shape){
        .m = problem->size[M],
        .n = problem->size[N],
        .k = problem->size[K],
        .batch = problem->size[BATCH],
        .dtype = dtype_of(problem),
        .activation = (ks_activation)trait[ACTIVATION],
        .a_transposed = transposes_a(trait[LAYOUT]),
        .b_transposed = transposes_b(trait[LAYOUT]),
        .a_aligned = !(unaligned & OPERAND_A),
        .b_aligned = !(unaligned & OPERAND_B),
        .d_aligned = !(unaligned & OPERAND_D),
        .has_c = trait[ADDS] & ADDS_C,
        .has_bias = trait[ADDS] & ADDS_BIAS,
        .tf32 = trait[MATH],
        .batch_invariant = trait[INVARIANT],
    };
}

static ks_status check_sizes(const ks_problem *problem)
{
    for (size_t i = 0; i < GEMM_SIZE_COUNT; i++)
        if (problem->size[i] < 0 || problem->size[i] > INT32_MAX)
            return ksi_fail(problem->size[i] < 0 ? KS_ERROR_ARGUMENT : KS_ERROR_LIMIT,
                            "%s is %lld, but may be neither negative nor past 2^31 - 1",
                            ksi_gemm_sizes[i].name, (long long)problem->size[i]);
    /* In doubles, as the products may not fit. No memory holds a matrix past this. */
    double m = (double)problem->size[M], n = (double)problem->size[N], k = (double)problem->size[K];
    double batch = (double)problem->size[BATCH]; /* which may share its inputs */
    if (batch * m * n > 0x1p40 || (m + n) * k > 0x1p40 || batch * (m + n) * k > 0x1p54)
        return ksi_fail(KS_ERROR_LIMIT, "the matrices have more than 2^40 elements");
    return KS_OK;
}

/* Gives equal problems one spelling. */
static void drop_what_is_implied(ks_problem *problem)
{
    if (problem->trait[UNALIGNED]) {
        /* The copy engine stores whole 16 bytes, so the rows of D must also end on them. */
        int packed = unaligned_if_packed(problem);
        int unaligned = (problem->trait[UNALIGNED] - 1) | (packed & OPERAND_D);
        problem->trait[UNALIGNED] = unaligned == packed ? 0 : (uint8_t)(1 + unaligned);
    }
    if (dtype_of(problem) != KS_F32)
        problem->trait[MATH] = 0;
}

ks_status ksi_gemm_settle_problem(ks_problem *problem)
{
    KSI_TRY(check_sizes(problem));
    if (problem->size[M] == 0 || problem->size[N] == 0 || problem->size[BATCH] == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "m, n and batch must be at least 1");
    drop_what_is_implied(problem);
    return KS_OK;
}

/* One matrix among the arguments. */
typedef struct matrix {
    char letter;
    bool needed;
    const void *data;
    int64_t width, *ld, *stride;
} matrix;

static bool is_on_element(const void *address, ks_dtype dtype)
{
    return ((uintptr_t)address & (ksi_dtypes[dtype].size - 1U)) == 0;
}

static inline ks_status settle_matrix(const matrix *x, const ks_gemm_args *args, bool *aligned)
{
    int64_t element = ksi_dtypes[args->dtype].size;
    if (*x->ld == 0)
        *x->ld = x->width;
    if (args->batch == 1)
        *x->stride = 0;
    if (x->needed && !x->data)
        return ksi_fail(KS_ERROR_ARGUMENT, "the matrix %c is NULL", x->letter);
    if (!is_on_element(x->data, args->dtype))
        return ksi_fail(KS_ERROR_ARGUMENT, "the matrix %c is not aligned to its elements",
                        x->letter);
    if (*x->ld < x->width || *x->ld > LARGEST_STRIDE)
        return ksi_fail(KS_ERROR_ARGUMENT, "ld%c is %lld, but must be from %lld, a row, to 2^37",
                        x->letter, (long long)*x->ld, (long long)x->width);
    if (*x->stride < 0 || *x->stride > LARGEST_STRIDE)
        return ksi_fail(KS_ERROR_ARGUMENT, "stride_%c is %lld, but must be from 0 to 2^37",
                        x->letter, (long long)*x->stride);
    *aligned = (((uintptr_t)x->data | (uintptr_t)((*x->ld | *x->stride) * element)) & 15) == 0;
    return KS_OK;
}

/* They follow one another, or their rows take turns, as the heads of attention do. */
static bool outputs_are_apart(const ks_gemm_args *args)
{
    int64_t room = args->stride_d - args->n;
    return room >= 0 && (room / args->ldd >= args->m - 1 ||
                         (args->ldd - args->n) / args->stride_d >= args->batch - 1);
}

/* Only the overlaps that are easily made by mistake, such as by leaving a stride at its default. */
static ks_status check_output(const ks_gemm_args *args)
{
    if (args->batch > 1 && !outputs_are_apart(args))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "stride_d is %lld and ldd %lld, so the outputs of the batch overlap",
                        (long long)args->stride_d, (long long)args->ldd);
    if (args->c == args->d && args->beta != 0 &&
        ((args->ldc != args->ldd && args->m > 1) || args->stride_c != args->stride_d))
        return ksi_fail(KS_ERROR_ARGUMENT, "c is d, so ldc and stride_c must be ldd and stride_d");
    return KS_OK;
}

static ks_status settle_matrices(ks_gemm_args *args, bool needed, int *unaligned)
{
    bool multiplies = args->k > 0 && args->alpha != 0;
    const matrix matrices[] = {
        /* in the order of the OPERAND_ bits */
        {'a', needed && multiplies, args->a, transposes_a(args->layout) ? args->m : args->k,
         &args->lda, &args->stride_a},
        {'b', needed && multiplies, args->b, transposes_b(args->layout) ? args->k : args->n,
         &args->ldb, &args->stride_b},
        {'d', needed, args->d, args->n, &args->ldd, &args->stride_d},
        {'c', needed && args->beta != 0, args->c, args->n, &args->ldc, &args->stride_c},
    };
    *unaligned = 0;
#pragma GCC unroll 4 /* so that the table is never built: this is on the path of every launch */
    for (size_t i = 0; i < KSI_COUNT(matrices); i++) {
        bool aligned;
        KSI_TRY(settle_matrix(&matrices[i], args, &aligned));
        *unaligned |= !aligned << i & (OPERAND_A | OPERAND_B | OPERAND_D);
    }
    if (needed)
        KSI_TRY(check_output(args));
    if (!is_on_element(args->bias, args->dtype))
        return ksi_fail(KS_ERROR_ARGUMENT, "the bias is not aligned to its elements");
    if ((uintptr_t)args->workspace % 16 != 0 ||
        (args->workspace_bytes > 0 && !args->workspace && needed))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "the workspace must be device memory aligned to 16 bytes");
    return KS_OK;
}

static ks_status check_choices(const ks_gemm_args *args)
{
    if (ksi_dtype_find(dtypes, KSI_COUNT(dtypes), args->dtype) < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "dtype is %s (%d); use KS_F16, KS_BF16 or KS_F32",
                        ks_dtype_name(args->dtype), (int)args->dtype);
    if ((size_t)args->layout >= KSI_COUNT(layouts))
        return ksi_fail(KS_ERROR_ARGUMENT, "layout is %d, which is no ks_layout",
                        (int)args->layout);
    if ((size_t)args->activation >= KSI_COUNT(activations))
        return ksi_fail(KS_ERROR_ARGUMENT, "activation is %d, which is no ks_activation",
                        (int)args->activation);
    return KS_OK;
}

ks_status ksi_gemm_read_arguments(const ks_gemm_args *given, bool launching, ks_gemm_args *args,
                                  ks_problem *problem)
{
    KSI_TRY(KSI_READ_SIZED(args, given));
    KSI_TRY(check_choices(args));
    if (args->batch == 0)
        args->batch = 1;
    problem->size[M] = args->m;
    problem->size[N] = args->n;
    problem->size[K] = args->k;
    problem->size[BATCH] = args->batch;
    KSI_TRY(check_sizes(problem));

    int unaligned;
    KSI_TRY(settle_matrices(args, launching && args->m > 0 && args->n > 0, &unaligned));
    if (args->alpha == 0)
        problem->size[K] = args->k = 0;
    problem->trait[DTYPE] = (uint8_t)ksi_dtype_find(dtypes, KSI_COUNT(dtypes), args->dtype);
    problem->trait[LAYOUT] = (uint8_t)args->layout;
    problem->trait[UNALIGNED] = (uint8_t)(1 + unaligned);
    problem->trait[ADDS] = (args->bias ? ADDS_BIAS : 0) | (args->beta != 0 ? ADDS_C : 0);
    problem->trait[ACTIVATION] = (uint8_t)args->activation;
    problem->trait[MATH] = args->tf32;
    problem->trait[INVARIANT] = args->batch_invariant;
    drop_what_is_implied(problem);
    return KS_OK;
}

void ks_gemm_args_init(ks_gemm_args *args, size_t size)
{
    if (!args || size < sizeof size)
        return;
    args->struct_size = size;
    ksi_write_sized(args, &(ks_gemm_args){KS_GEMM_ARGS_INIT}, sizeof *args);
}
