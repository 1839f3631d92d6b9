/* No algorithm is ever stored, only its rank. cuBLASLt is asked for its list again for the strides
 * and alignments of each call, so the one that runs is always one that this version vouches for.
 *
 * cuBLASLt is column-major, so it computes the transpose of D, with B first and A second. */
#include "cuda/cublaslt.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/seqlock.h"
#include "cuda/cublaslt_abi.h"
#include "cuda/libraries.h"
#include "model/dtype.h"
#include "model/matmul.h"

enum { A = KSI_MATMUL_A, B = KSI_MATMUL_B, C = KSI_MATMUL_C, D = KSI_MATMUL_D };
enum { BEST_ALIGNMENT = 256, SLOTS = 1024 };

typedef struct answer {
    lt_algorithm algorithm;
    uint64_t exists;
} answer;

typedef struct known_form {
    ksi_matmul_form form;
    answer answer;
} known_form;

struct ksi_cublaslt {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    LT_FUNCTIONS(DECLARE)
    lt_handle *handle;

    /* Asking the heuristic costs more than launching, so its answers are kept in a direct-mapped
     * cache. */
    KSI_SEQLOCKED(known_form) slots[SLOTS];
};

static ks_status check(int status, const char *function)
{
    if (status == LT_SUCCESS)
        return KS_OK;
    ksi_set_message("cublasLt%s failed with status %d", function, status);
    if (status == LT_NOT_SUPPORTED || status == LT_INVALID_VALUE || status == LT_ARCH_MISMATCH)
        return KS_ERROR_UNSUPPORTED;
    return status == LT_ALLOC_FAILED ? KS_ERROR_MEMORY : KS_ERROR_CUDA;
}

#define LT(name, ...) check(lt->name(__VA_ARGS__), #name)
#define SET(kind, object, attribute, type, value)                                                  \
    LT(kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

static ks_status open_library(ksi_cublaslt *lt)
{
    void *library;
    KSI_TRY(ksi_library_open("cublasLt", &library));
#define RESOLVE(name, ...) KSI_TRY(ksi_library_symbol(library, "cublasLt" #name, &lt->name));
    LT_FUNCTIONS(RESOLVE)
    return LT(Create, &lt->handle);
}

ks_status ksi_cublaslt_create(ksi_cublaslt **cublaslt)
{
    ksi_cublaslt *lt = calloc(1, sizeof *lt);
    ks_status status = lt ? open_library(lt) : ksi_out_of_memory();
    if (status != KS_OK) {
        free(lt);
        return ksi_fail_in(status, "cuBLASLt is allowed, but cannot be used");
    }
    *cublaslt = lt;
    return KS_OK;
}

void ksi_cublaslt_destroy(ksi_cublaslt *cublaslt)
{
    if (cublaslt)
        cublaslt->Destroy(cublaslt->handle);
    free(cublaslt);
}

/* cuBLASLt's descriptors of one call. Starts as {0}. */
typedef struct descriptors {
    lt_product *product;
    lt_layout *layouts[KSI_MATMUL_MATRICES];
    lt_preference *preference;
} descriptors;

static void destroy_descriptors(const ksi_cublaslt *lt, const descriptors *made)
{
    if (made->product)
        lt->MatmulDescDestroy(made->product);
    for (size_t i = 0; i < KSI_MATMUL_MATRICES && made->layouts[i]; i++)
        lt->MatrixLayoutDestroy(made->layouts[i]);
    if (made->preference)
        lt->MatmulPreferenceDestroy(made->preference);
}

static ks_dtype dtype_of(const ksi_matmul_form *form, size_t matrix)
{
    return (ks_dtype)(matrix <= B ? form->dtype : form->out_dtype);
}

static ks_status describe_matrix(const ksi_cublaslt *lt, const ksi_matmul_form *form, size_t matrix,
                                 lt_layout **layout)
{
    static const int types[] = {[KS_F16] = LT_F16, [KS_BF16] = LT_BF16, [KS_F32] = LT_F32};
    int64_t rows = matrix == B ? form->k : form->m, cols = matrix == A ? form->k : form->n;
    bool transposed = matrix == A ? form->a_transposed : matrix == B && form->b_transposed;
    KSI_TRY(LT(MatrixLayoutCreate, layout, types[dtype_of(form, matrix)],
               (uint64_t)(transposed ? rows : cols), (uint64_t)(transposed ? cols : rows),
               form->ld[matrix]));
    if (form->batch == 1)
        return KS_OK;
    KSI_TRY(SET(MatrixLayout, *layout, LT_LAYOUT_BATCH_COUNT, int32_t, (int32_t)form->batch));
    return SET(MatrixLayout, *layout, LT_LAYOUT_BATCH_STRIDE, int64_t, form->batch_stride[matrix]);
}

static uint32_t epilogue_of(const ksi_matmul_form *form)
{
    uint32_t epilogue = (form->activation == KS_ACTIVATION_RELU ? LT_EPILOGUE_RELU : 0) |
                        (form->activation == KS_ACTIVATION_GELU ? LT_EPILOGUE_GELU : 0) |
                        (form->has_bias ? LT_EPILOGUE_BIAS : 0);
    return epilogue ? epilogue : LT_EPILOGUE_DEFAULT;
}

static ks_status describe(const ksi_cublaslt *lt, const ksi_matmul *call, descriptors *made)
{
    const ksi_matmul_form *form = &call->form;
    KSI_TRY(LT(MatmulDescCreate, &made->product, form->tf32 ? LT_COMPUTE_TF32 : LT_COMPUTE_F32,
               LT_F32));
    if (form->b_transposed)
        KSI_TRY(SET(MatmulDesc, made->product, LT_DESC_TRANSA, int32_t, LT_TRANSPOSED));
    if (form->a_transposed)
        KSI_TRY(SET(MatmulDesc, made->product, LT_DESC_TRANSB, int32_t, LT_TRANSPOSED));
    KSI_TRY(SET(MatmulDesc, made->product, LT_DESC_EPILOGUE, uint32_t, epilogue_of(form)));
    if (form->has_bias)
        KSI_TRY(SET(MatmulDesc, made->product, LT_DESC_BIAS_POINTER, const void *, call->bias));
    for (size_t i = 0; i < KSI_MATMUL_MATRICES; i++)
        KSI_TRY(describe_matrix(lt, form, i, &made->layouts[i]));
    return KS_OK;
}

/* Left to itself, cuBLASLt takes every matrix to be aligned, and may add the parts of a split sum
 * in the output's type, which loses bits that our kernels keep. */
static ks_status state_preference(const ksi_cublaslt *lt, const ksi_matmul_form *form,
                                  lt_preference **made)
{
    static const int alignments[] = {[A] = LT_PREF_ALIGNMENT_B,
                                     [B] = LT_PREF_ALIGNMENT_A,
                                     [C] = LT_PREF_ALIGNMENT_C,
                                     [D] = LT_PREF_ALIGNMENT_D};
    KSI_TRY(LT(MatmulPreferenceCreate, made));
    for (size_t i = 0; i < KSI_MATMUL_MATRICES; i++)
        KSI_TRY(SET(MatmulPreference, *made, alignments[i], uint32_t, form->alignment[i]));
    KSI_TRY(SET(MatmulPreference, *made, LT_PREF_REDUCTIONS, uint32_t, LT_REDUCE_IN_COMPUTE_TYPE));
    return SET(MatmulPreference, *made, LT_PREF_WORKSPACE_BYTES, uint64_t, form->workspace_bytes);
}

/* A list that has become too short for the rank gives its first algorithm. */
static ks_status ask(const ksi_cublaslt *lt, const ksi_matmul_form *form, descriptors *made,
                     answer *given)
{
    KSI_TRY(state_preference(lt, form, &made->preference));
    lt_heuristic_result list[KSI_MATMUL_RANKS];
    lt_layout *const *layouts = made->layouts;
    int count = 0;
    ks_status status = LT(MatmulAlgoGetHeuristic, lt->handle, made->product, layouts[B], layouts[A],
                          layouts[C], layouts[D], made->preference, KSI_MATMUL_RANKS, list, &count);
    *given = (answer){.exists = status == KS_OK && count > 0};
    if (given->exists)
        given->algorithm = list[form->rank < count ? form->rank : 0].algorithm;
    return status == KS_ERROR_UNSUPPORTED ? KS_OK : status;
}

static ks_status enqueue(ksi_cublaslt *lt, const ksi_matmul *call, descriptors *made,
                         ks_stream stream)
{
    KSI_TRY(describe(lt, call, made));
    known_form known = {.form = call->form};
    size_t slot = ksi_quick_hash(&known.form, sizeof known.form) % SLOTS;
    if (!KSI_SEQLOCK_RECALL(&lt->slots[slot], &known.form, &known.answer)) {
        KSI_TRY(ask(lt, &known.form, made, &known.answer));
        KSI_SEQLOCK_WRITE(&lt->slots[slot], &known);
    }
    if (!known.answer.exists)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "cuBLASLt has no algorithm for these operands");
    const void *const *data = call->data;
    lt_layout *const *layouts = made->layouts;
    return LT(Matmul, lt->handle, made->product, &call->alpha, data[B], layouts[B], data[A],
              layouts[A], &call->beta, data[C], layouts[C], (void *)data[D], layouts[D],
              &known.answer.algorithm, call->workspace, call->form.workspace_bytes, stream);
}

/* cuBLASLt is not told how the bias is aligned, and reads it as it writes D. Its workspace must be
 * better aligned than our callers' is. */
static void settle_alignment(ksi_matmul *call)
{
    ksi_matmul_form *form = &call->form;
    for (size_t i = 0; i < KSI_MATMUL_MATRICES; i++) {
        uintptr_t bits = (uintptr_t)call->data[i] | (i == D ? (uintptr_t)call->bias : 0) |
                         (uintptr_t)form->batch_stride[i] * ksi_dtype_size(dtype_of(form, i));
        form->alignment[i] = (uint16_t)(1 << __builtin_ctzl(bits | BEST_ALIGNMENT));
    }
    size_t skipped = form->workspace_bytes > 0 ? -(uintptr_t)call->workspace % BEST_ALIGNMENT : 0;
    call->workspace = form->workspace_bytes > 0 ? (char *)call->workspace + skipped : NULL;
    form->workspace_bytes -= skipped;
}

ks_status ksi_cublaslt_launch(ksi_cublaslt *cublaslt, const ksi_launch *launch, ks_stream stream)
{
    ksi_matmul call;
    memcpy(&call, launch->params, sizeof call);
    if (call.refusal)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "%s", call.refusal);
    settle_alignment(&call);
    descriptors made = {0};
    ks_status status = enqueue(cublaslt, &call, &made, stream);
    destroy_descriptors(cublaslt, &made);
    return status;
}
