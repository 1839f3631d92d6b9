// The loop over k. Each element of the matrix is needed once, so it goes straight to registers. The
// vectors are needed by all lines, so they go through shared memory, one element at a time. That
// makes their alignment and strides irrelevant.
#pragma once

#include "gemm/guarded_load.cuh"
#include "gemm/schedule.cuh"
#include "gemm/vector/layout.cuh"

// One step of the vectors as floats, in the order in which the threads read them, four at a time.
constexpr int QUAD = 4;
using Stage = float[VECTORS][STEP];

// One of the elements in a word.
DEVICE float widen(u32 word, int index)
{
#if DTYPE == DTYPE_F32
    return __uint_as_float(word);
#else
    const float2 pair = Number::widen_pair(word);
    return index ? pair.y : pair.x;
#endif
}

// A thread's patch of the matrix, with zeros beyond the matrix's edges. It is loaded in two halves
// along k, so that one is on its way while the other is multiplied.
class Patch
{
    static constexpr int LOADS_ACROSS = LINES / LINE_GRAIN, LOADS_ALONG = DEPTH / K_GRAIN;
    static constexpr int WORDS = GRAIN == 1 ? 1 : 4, IN_WORD = GRAIN / WORDS;

    const Element *from;
    const i64 line_stride, k_stride;
    const int lines_left;
    u32 words[LOADS_ACROSS][LOADS_ALONG][WORDS];

    static DEVICE void load(u32 (&to)[WORDS], const Element *from, bool inside)
    {
        if constexpr (GRAIN > 1)
            load_chunk_or_zeros(to, from, inside);
        else
            to[0] = element_or_zero(from, inside);
    }

  public:
    DEVICE Patch(const Element *matrix, i64 ld, u32 first_line, int lines, u32 first_k)
        : line_stride(MATRIX_K_CONTIGUOUS ? ld : 1), k_stride(MATRIX_K_CONTIGUOUS ? 1 : ld),
          lines_left(lines - first_line - line_of(place_across(), 0))
    {
        from = matrix + (first_line + line_of(place_across(), 0)) * line_stride +
               (first_k + k_of(place_along(), 0)) * k_stride;
    }

    // The halves must be asked for in turn. `k_left` counts from the start of their step.
    DEVICE void load_half(int half, int k_left)
    {
#pragma unroll
        for (int j = half * LOADS_ALONG / 2; j < (half + 1) * LOADS_ALONG / 2; j++) {
            const bool inside = int(k_of(place_along(), 0)) < k_left - int(k_of(0, j * K_GRAIN));
#pragma unroll
            for (int i = 0; i < LOADS_ACROSS; i++) {
                const int line = line_of(0, i * LINE_GRAIN);
                load(words[i][j], from + line * line_stride, inside && line < lines_left);
            }
            from += k_of(0, K_GRAIN) * k_stride;
        }
    }

    DEVICE float at(int line, int k) const
    {
        const int index = line % LINE_GRAIN + k % K_GRAIN;
        return widen(words[line / LINE_GRAIN][k / K_GRAIN][index / IN_WORD], index % IN_WORD);
    }
};

// A thread's share of copying the vectors to a stage, with zeros past the end of k.
class VectorCopier
{
    static constexpr int COPIERS = STEP < THREADS ? STEP : THREADS, ROUNDS = STEP / COPIERS;

    const Element *from;
    const i64 vector_stride, k_stride;
    const int count;
    u32 held[ROUNDS][VECTORS];

    // Undoes k_of(), and gives the place in a stage at which accumulate() looks for that k.
    static DEVICE u32 slot_of(u32 k)
    {
        const u32 along = k / K_GRAIN % ALONG, i = k / K_GRAIN / ALONG * K_GRAIN + k % K_GRAIN;
        return (i / QUAD * ALONG + along) * QUAD + i % QUAD;
    }

  public:
    DEVICE VectorCopier(const Element *vectors, i64 ld, int count, u32 first_k)
        : vector_stride(VECTORS_K_CONTIGUOUS ? ld : 1), k_stride(VECTORS_K_CONTIGUOUS ? 1 : ld),
          count(count)
    {
        from = vectors + (first_k + threadIdx.x) * k_stride;
    }

    DEVICE void load_next(int k_left)
    {
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const bool inside =
                threadIdx.x < COPIERS && int(threadIdx.x) < k_left - round * COPIERS;
#pragma unroll
            for (int v = 0; v < VECTORS; v++) {
                const bool exists = v < VECTORS - 1 || VECTORS <= 2 || v < count;
                held[round][v] = element_or_zero(from + v * vector_stride, inside && exists);
            }
            from += COPIERS * k_stride;
        }
    }

    DEVICE void store(Stage &stage) const
    {
        if (threadIdx.x >= COPIERS)
            return;
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const u32 slot = slot_of(round * COPIERS) + slot_of(threadIdx.x);
#pragma unroll
            for (int v = 0; v < VECTORS; v++)
                stage[v][slot] = widen(held[round][v], 0);
        }
    }
};

DEVICE void accumulate(Sums &sums, const Patch &patch, int half, const Stage &stage)
{
#pragma unroll
    for (int k = half * DEPTH / 2; k < (half + 1) * DEPTH / 2; k += QUAD) {
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            const float4 quad =
                reinterpret_cast<const float4 *>(stage[v])[k / QUAD * ALONG + place_along()];
            const float factors[QUAD] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
            for (int i = 0; i < QUAD * LINES; i++) {
                float &sum = sums[v * LINES + i % LINES];
                sum = fmaf(patch.at(i % LINES, k + i / LINES), factors[i / LINES], sum);
            }
        }
    }
}

// Each turn multiplies one step and loads the next. With two stages, that needs one barrier.
DEVICE void multiply(const gemm_operands &op, const Job &job, Sums &sums, Stage *stages)
{
    const gemm_matrix &matrix = THIN_M ? op.b : op.a, &vectors = THIN_M ? op.a : op.b;
    const u32 first_k = job.first_step * STEP;
    Patch patch(job.batch.start_of<const Element>(matrix), matrix.ld, THIN_M ? job.n : job.m,
                THIN_M ? op.n : op.m, first_k);
    VectorCopier copier(job.batch.start_of<const Element>(vectors), vectors.ld,
                        THIN_M ? op.m : op.n, first_k);
    int k_left = STREAM_K ? min(job.steps * STEP, op.k - first_k) : op.k;

    wait_for_previous_kernel();
    copier.load_next(k_left);
    patch.load_half(0, k_left);
    patch.load_half(1, k_left);
#pragma unroll 1
    for (u32 stage = 0; k_left > 0; stage ^= 1) {
        copier.store(stages[stage]);
        __syncthreads();
        k_left -= STEP;
        copier.load_next(k_left);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            accumulate(sums, patch, half, stages[stage]);
            patch.load_half(half, k_left);
        }
    }
}
