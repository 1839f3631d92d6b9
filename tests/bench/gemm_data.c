#include "gemm_data.h"

#include <math.h>
#include <string.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "cuda/compiler.h"
#include "families/gemm/problem.h"
#include "gemm_data_source.h"

enum { MOST_SETS = 256, ALIGNMENT = 256, THREADS = 128, BLOCKS_PER_SM = 16 };

static void load_kernels(arena *created)
{
    ksi_build build = {.name = "gemm_data.cu", .entries = {"fill"}, .source = GEMM_DATA_SOURCE};
    build.source_hash =
        ksi_hash(ksi_embedded("common.cuh")->hash, build.source, strlen(build.source));

    ksi_compiler *compiler;
    const ksi_binary *binary;
    cudaLibrary_t library;
    KS(ksi_compiler_create(&(ksi_compiler_options){0}, &compiler));
    KS(ksi_compiler_get(compiler, &build, created->gpu->capability, INFINITY, NULL, &binary));
    CUDA(cudaLibraryLoadData(&library, binary->image, NULL, NULL, 0, NULL, NULL, 0));
    CUDA(cudaLibraryGetKernel(&created->fill, library, "fill"));
    CUDA(cudaLibraryGetKernel(&created->compare, library, "compare"));
    CUDA(cudaLibraryGetKernel(&created->separate, library, "separate"));
    ksi_compiler_destroy(compiler);
}

arena arena_create(const ks_device_info *gpu)
{
    arena created = {.gpu = gpu};
    CUDA(cudaStreamCreateWithFlags(&created.stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&created.workspace, WORKSPACE_BYTES));
    CUDA(cudaMalloc(&created.words, (size_t)gpu->sm_count * THREADS * sizeof(int)));
    CUDA(cudaMalloc(&created.sums, 2 * sizeof(double)));
    load_kernels(&created);
    return created;
}

static void launch(const arena *a, cudaKernel_t kernel, int blocks_per_sm, void **arguments)
{
    dim3 grid = {(unsigned)(a->gpu->sm_count * blocks_per_sm), 1, 1}, block = {THREADS, 1, 1};
    CUDA(cudaLaunchKernel(kernel, grid, block, arguments, 0, a->stream));
}

void arena_separate(const arena *a)
{
    void *words = a->words;
    launch(a, a->separate, 1, (void *[]){&words});
}

static void fill(const arena *a, const void *elements, ks_dtype dtype, size_t bytes)
{
    uint64_t count = bytes / ksi_dtype_size(dtype);
    launch(a, a->fill, BLOCKS_PER_SM, (void *[]){&elements, &dtype, &count});
}

static ks_gemm_args args_of(const gemm_shape *shape)
{
    MUST(gemm_is_fp8(shape) || shape->gated, "FP8 and gating have benchmarks of their own");
    MUST(shape->bias == GEMM_BIAS_PER_ROW, "cuBLASLt has no bias per row");
    MUST(shape->out_dtype != shape->dtype && (shape->has_c || shape->bias),
         "the benchmark's inputs are of one type");
    return (ks_gemm_args){
        KS_GEMM_ARGS_INIT,
        .beta = shape->has_c ? 1.0F : 0.0F,
        .m = shape->m,
        .n = shape->n,
        .k = shape->k,
        .dtype = shape->dtype,
        .out_dtype = shape->out_dtype,
        .layout = (ks_layout)(KS_LAYOUT_TN * shape->a_transposed + shape->b_transposed),
        .batch = shape->batch,
        .stride_a = shape->m * shape->k,
        .stride_b = shape->k * shape->n,
        .stride_c = shape->m * shape->n,
        .stride_d = shape->m * shape->n,
        .activation = shape->activation,
        .tf32 = shape->tf32,
        .batch_invariant = shape->batch_invariant,
    };
}

static void reserve(arena *a, size_t bytes)
{
    if (bytes <= a->bytes)
        return;
    CUDA(cudaFree(a->memory));
    CUDA(cudaMalloc((void **)&a->memory, bytes));
    a->bytes = bytes;
}

operand_sets sets_create(arena *a, const ks_problem *problem)
{
    MUST(strcmp(ks_problem_trait(problem, "unaligned"), "packed") != 0,
         "the benchmark packs its rows");
    gemm_shape shape = ksi_gemm_shape(problem);
    operand_sets sets = {.first = args_of(&shape)};
    ks_gemm_args *args = &sets.first;

    enum { A, B, C, D, BIAS, END };
    int64_t in = gemm_element_bytes(&shape) * shape.batch, out = gemm_output_bytes(&shape);
    int64_t d_bytes = args->stride_d * out * shape.batch;
    const int64_t bytes[] = {args->stride_a * in, args->stride_b * in, shape.has_c * d_bytes,
                             d_bytes, shape.n * out};
    int64_t offsets[END + 1] = {0};
    for (int i = A; i < END; i++)
        offsets[i + 1] = offsets[i] + ksi_round_up(bytes[i], ALIGNMENT);

    int64_t past_l2 = ksi_ceil_div(4 * a->gpu->l2_bytes, offsets[END]);
    sets.set_bytes = (size_t)offsets[END];
    sets.count = (size_t)ksi_max(2, ksi_min(MOST_SETS, past_l2));
    reserve(a, sets.set_bytes * sets.count);
    fill(a, a->memory, shape.dtype, sets.set_bytes * sets.count);

    args->a = a->memory + offsets[A];
    args->b = a->memory + offsets[B];
    args->c = shape.has_c ? a->memory + offsets[C] : NULL;
    args->d = a->memory + offsets[D];
    args->bias = shape.bias ? a->memory + offsets[BIAS] : NULL;
    args->workspace = a->workspace;
    args->workspace_bytes = WORKSPACE_BYTES;
    return sets;
}

ks_gemm_args sets_at(const operand_sets *sets, size_t launch)
{
    size_t shift = launch % sets->count * sets->set_bytes;
    ks_gemm_args args = sets->first;
    args.a = (const char *)args.a + shift;
    args.b = (const char *)args.b + shift;
    args.c = args.c ? (const char *)args.c + shift : NULL;
    args.d = (char *)args.d + shift;
    return args;
}

static uint64_t output_count(const operand_sets *sets)
{
    return (uint64_t)(sets->first.stride_d * sets->first.batch);
}

void sets_poison_output(const arena *a, const operand_sets *sets)
{
    size_t bytes = output_count(sets) * ksi_dtype_size(sets->first.out_dtype);
    CUDA(cudaMemsetAsync(sets->first.d, 0xff, bytes, a->stream));
}

double sets_output_error(const arena *a, const operand_sets *sets)
{
    void *found = sets_at(sets, 0).d, *right = sets_at(sets, 1).d, *sums_on_gpu = a->sums;
    ks_dtype dtype = sets->first.out_dtype;
    uint64_t count = output_count(sets);
    double sums[2];
    CUDA(cudaMemsetAsync(a->sums, 0, sizeof sums, a->stream));
    launch(a, a->compare, BLOCKS_PER_SM / 2,
           (void *[]){&found, &right, &dtype, &count, &sums_on_gpu});
    CUDA(cudaMemcpyAsync(sums, a->sums, sizeof sums, cudaMemcpyDeviceToHost, a->stream));
    CUDA(cudaStreamSynchronize(a->stream));
    return sqrt(sums[0] / sums[1]);
}
