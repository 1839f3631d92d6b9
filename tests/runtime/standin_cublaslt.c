#include "standin_cublaslt.h"

#include <stdlib.h>

#include "cuda/cublaslt_abi.h"

#define DECLARE(name, ...) int cublasLt##name(__VA_ARGS__);
LT_FUNCTIONS(DECLARE)

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

struct lt_layout {
    int64_t ld;
};

static standin_lt state = {.algorithm_count = 8};

standin_lt *standin_cublaslt(void)
{
    return &state;
}

static void *create(void)
{
    state.descriptors++;
    return malloc(sizeof(lt_layout));
}

static int destroy(void *descriptor)
{
    state.descriptors--;
    free(descriptor);
    return LT_SUCCESS;
}

int cublasLtCreate(lt_handle **handle)
{
    state.handles++;
    return LT_SUCCESS;
}

int cublasLtDestroy(lt_handle *handle)
{
    state.handles--;
    return LT_SUCCESS;
}

int cublasLtMatmulDescCreate(lt_product **product, int compute_type, int scale_type)
{
    *product = create();
    return LT_SUCCESS;
}

int cublasLtMatmulDescSetAttribute(lt_product *product, int attribute, const void *value,
                                   size_t size)
{
    return LT_SUCCESS;
}

int cublasLtMatmulDescDestroy(lt_product *product)
{
    return destroy(product);
}

int cublasLtMatrixLayoutCreate(lt_layout **layout, int type, uint64_t rows, uint64_t cols,
                               int64_t ld)
{
    if (ld < (int64_t)rows || !(*layout = create()))
        return LT_INVALID_VALUE;
    (*layout)->ld = ld;
    return LT_SUCCESS;
}

int cublasLtMatrixLayoutSetAttribute(lt_layout *layout, int attribute, const void *value,
                                     size_t size)
{
    return LT_SUCCESS;
}

int cublasLtMatrixLayoutDestroy(lt_layout *layout)
{
    return destroy(layout);
}

int cublasLtMatmulPreferenceCreate(lt_preference **preference)
{
    *preference = create();
    return LT_SUCCESS;
}

int cublasLtMatmulPreferenceSetAttribute(lt_preference *preference, int attribute,
                                         const void *value, size_t size)
{
    if (attribute == LT_PREF_ALIGNMENT_A)
        state.alignment_of_first = *(const unsigned *)value;
    if (attribute == LT_PREF_REDUCTIONS)
        state.reductions = *(const unsigned *)value;
    return LT_SUCCESS;
}

int cublasLtMatmulPreferenceDestroy(lt_preference *preference)
{
    return destroy(preference);
}

int cublasLtMatmulAlgoGetHeuristic(lt_handle *handle, lt_product *product, lt_layout *a,
                                   lt_layout *b, lt_layout *c, lt_layout *d,
                                   lt_preference *preference, int most,
                                   lt_heuristic_result *results, int *count)
{
    state.questions++;
    if (a->ld == 1000 || b->ld == 1000)
        return LT_NOT_SUPPORTED;
    for (*count = 0; *count < most && *count < state.algorithm_count; ++*count)
        results[*count] = (lt_heuristic_result){.algorithm = {{(uint64_t)*count}}};
    return LT_SUCCESS;
}

int cublasLtMatmul(lt_handle *handle, lt_product *product, const void *alpha, const void *a,
                   lt_layout *a_layout, const void *b, lt_layout *b_layout, const void *beta,
                   const void *c, lt_layout *c_layout, void *d, lt_layout *d_layout,
                   const lt_algorithm *algorithm, void *workspace, size_t workspace_bytes,
                   ks_stream stream)
{
    state.launches++;
    state.rank = (int)algorithm->opaque[0];
    state.workspace = workspace;
    state.workspace_bytes = workspace_bytes;
    return LT_SUCCESS;
}

// NOLINTEND(misc-unused-parameters)
