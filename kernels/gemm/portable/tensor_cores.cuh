// A warp's share of the product in f16, bf16 or tf32, by mma.sync.
#pragma once

#include "gemm/portable/loader.cuh"

constexpr int SLICE = 2 * CHUNK; // the k of one instruction
constexpr int BLOCK = 16;        // the side that four registers of a fragment cover
constexpr int BANK_BYTES = 128;  // all 32 banks

// An operand's step in shared memory: its lines as in global memory, with the chunks of each
// permuted so that the same chunk of neighbouring lines falls in different banks.
template <int Side, bool KStrided> struct Panel {
    static constexpr int SIDE = Side;
    static constexpr bool K_STRIDED = KStrided, TRANSPOSES = false;
    static constexpr int BYTES = Side * STEP * sizeof(Element);
    static constexpr int LINE_BYTES = (KStrided ? Side : STEP) * sizeof(Element);

    // ldmatrix cannot transpose floats. Plain loads take two chunks of four lines, not one of
    // eight.
    static constexpr bool PLAIN_LOADS = KStrided && sizeof(Element) == 4;

    static constexpr __device__ u32 offset(u32 line, u32 along)
    {
        constexpr u32 SPAN = smaller(LINE_BYTES, BANK_BYTES);
        const u32 twist = line / (BANK_BYTES / SPAN) * (PLAIN_LOADS ? 2 : 1) * CHUNK_BYTES % SPAN;
        return line * LINE_BYTES + (along * u32(sizeof(Element)) ^ twist);
    }

    // The offset so much further on, given that neither addition carries. With constant arguments
    // this is one of a few registers plus an immediate.
    static DEVICE u32 moved(u32 from, u32 lines, u32 along)
    {
        const u32 by = offset(lines, along);
        return (from ^ by % BANK_BYTES) + by / BANK_BYTES * BANK_BYTES;
    }
};

// The tensor cores would truncate. Ties to even take one instruction, where the GPU has it.
DEVICE u32 round_to_tf32(u32 bits)
{
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
    return bits;
}

// Reads BLOCK by SLICE elements as four quarters, in the order in which mma.sync takes its A
// operand, or two of its B operands.
template <class Panel, bool IsA> class FragmentReader
{
    u32 origin;

    static DEVICE int side_of(int quarter) { return (IsA ? quarter % 2 : quarter / 2) * BLOCK / 2; }
    static DEVICE int k_of(int quarter) { return (IsA ? quarter / 2 : quarter % 2) * CHUNK; }

  public:
    DEVICE FragmentReader(int first, int first_k)
    {
        const int lane = threadIdx.x % WARP, quarter = lane / 8;
        if (Panel::PLAIN_LOADS)
            origin = Panel::offset(first_k + lane % 4, first + lane / 4);
        else if (Panel::K_STRIDED)
            origin = Panel::offset(first_k + k_of(quarter) + lane % 8, first + side_of(quarter));
        else
            origin = Panel::offset(first + side_of(quarter) + lane % 8, first_k + k_of(quarter));
    }

    DEVICE void read(u32 (&to)[4], u32 panel, int side, int k) const
    {
        if (Panel::PLAIN_LOADS) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                asm volatile("ld.shared.b32 %0, [%1];"
                             : "=r"(to[i])
                             : "r"(panel + Panel::moved(origin, k + k_of(i), side + side_of(i))));
        } else if (Panel::K_STRIDED) {
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                         : "r"(panel + Panel::moved(origin, k, side)));
        } else {
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                         : "r"(panel + Panel::moved(origin, side, k)));
        }
#pragma unroll
        for (int i = 0; i < 4 && DTYPE == DTYPE_F32; i++)
            to[i] = round_to_tf32(to[i]);
    }

    // Only the first two quarters, which make one B operand. Its k must be contiguous.
    DEVICE void read_half(u32 (&to)[4], u32 panel, int side, int k) const
    {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(to[0]), "=r"(to[1])
                     : "r"(panel + Panel::moved(origin, side, k)));
#pragma unroll
        for (int i = 0; i < 2 && DTYPE == DTYPE_F32; i++)
            to[i] = round_to_tf32(to[i]);
    }
};

#if DTYPE == DTYPE_F16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#elif DTYPE == DTYPE_BF16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

using PanelA = Panel<TILE_M, A_TRANSPOSED>;
using PanelB = Panel<OUTPUT_N, !B_TRANSPOSED>; // with gating, a second one follows for U

struct Fragments {
    u32 a[WARP_M / BLOCK][4], b[(WARP_N + BLOCK - 1) / BLOCK][4];
};

class Product
{
    static constexpr int MMA_N = 8;

    FragmentReader<PanelA, true> a;
    FragmentReader<PanelB, false> b;
    float sums[WARP_M / BLOCK][WARP_N / MMA_N][4] = {};

  public:
    DEVICE explicit Product(const WarpPlace &at) : a(at.row, at.first_k()), b(at.col, at.first_k())
    {
    }

    DEVICE void read(Fragments &to, u32 stage, int k) const
    {
#pragma unroll
        for (int i = 0; i < WARP_M / BLOCK; i++)
            a.read(to.a[i], stage, i * BLOCK, k);
#pragma unroll
        for (int col = 0; col + BLOCK <= WARP_N; col += BLOCK)
            b.read(to.b[col / BLOCK], stage + PanelA::BYTES + col / WARP_OUTPUT_N * PanelB::BYTES,
                   col % WARP_OUTPUT_N, k);
        if constexpr (WARP_N % BLOCK != 0)
            b.read_half(to.b[WARP_N / BLOCK], stage + PanelA::BYTES, WARP_N - MMA_N, k);
    }

    // Down and up the columns, so that each instruction shares an operand with the one before. On
    // Hopper that is 4% faster than going along the rows.
    DEVICE void accumulate(const Fragments &f)
    {
        constexpr int DOWN = WARP_M / BLOCK;
#pragma unroll
        for (int j = 0; j < WARP_N / MMA_N; j++) {
#pragma unroll
            for (int step = 0; step < DOWN; step++) {
                const int i = j % 2 ? DOWN - 1 - step : step;
                float(&sum)[4] = sums[i][j];
                const u32 *b = &f.b[j / 2][j % 2 * 2];
                asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                             : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                             : "r"(f.a[i][0]), "r"(f.a[i][1]), "r"(f.a[i][2]), "r"(f.a[i][3]),
                               "r"(b[0]), "r"(b[1]));
            }
        }
    }

    // A lane has two neighbouring columns of every eight, in rows lane / 4 and eight below it.
    template <int Pitch> DEVICE void write_strip(float (*to)[Pitch], int strip) const
    {
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int j = 0; j < WARP_N / MMA_N; j++) {
            const float(&sum)[4] = sums[strip][j];
            const int col = j * MMA_N + lane % 4 * 2;
            reinterpret_cast<float2 &>(to[lane / 4][col]) = {sum[0], sum[1]};
            reinterpret_cast<float2 &>(to[lane / 4 + 8][col]) = {sum[2], sum[3]};
        }
    }
};
