// A warp's share of the product in true fp32, by fused multiply-adds.
#pragma once

#include "gemm/portable/loader.cuh"

constexpr int SLICE = 1; // the k of one instruction

// An operand's step in shared memory: a line for each k, whatever its layout in global memory.
template <int Side, bool KStrided> struct Panel {
    static constexpr int SIDE = Side;
    static constexpr bool K_STRIDED = KStrided, TRANSPOSES = !KStrided;
    static constexpr int PITCH = Side + PORTABLE_FFMA_PADDING;
    static constexpr int BYTES = PITCH * STEP * sizeof(float);

    static constexpr __device__ u32 offset(u32 line, u32 along)
    {
        return (KStrided ? line * PITCH + along : along * PITCH + line) * sizeof(float);
    }

    static DEVICE u32 moved(u32 from, u32 lines, u32 along) { return from + offset(lines, along); }
};

using PanelA = Panel<TILE_M, A_TRANSPOSED>;
using PanelB = Panel<TILE_N, !B_TRANSPOSED>;

// Lanes stand in a grid of 4 by 8, each on a square of 4 by 4 sums. The pattern repeats.
constexpr int SQUARE = 4, LANES_M = 4, LANES_N = 8;
constexpr int LANE_M = WARP_M / LANES_M, LANE_N = WARP_N / LANES_N;

struct Fragments {
    float a[LANE_M], b[LANE_N];
};

class Product
{
    u32 a, b; // offsets in a stage
    float sums[LANE_M][LANE_N] = {};

    // Shared memory serves 16-byte loads twice as fast if lanes 1 or 2 apart ask for the same
    // address. So bit 0 of the lane moves along n only, and bit 1 along m only.
    static DEVICE int lane_row() { return (threadIdx.x >> 1 & 1 | threadIdx.x >> 3 & 2) * SQUARE; }
    static DEVICE int lane_col() { return (threadIdx.x & 1 | threadIdx.x >> 1 & 6) * SQUARE; }

    template <int Count> static DEVICE void read_line(float (&to)[Count], u32 from, int lanes)
    {
#pragma unroll
        for (int i = 0; i < Count; i += SQUARE)
            asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                         : "=f"(to[i]), "=f"(to[i + 1]), "=f"(to[i + 2]), "=f"(to[i + 3])
                         : "r"(from + i * lanes * u32(sizeof(float))));
    }

  public:
    DEVICE explicit Product(const WarpPlace &at)
        : a((at.first_k() * PanelA::PITCH + at.row + lane_row()) * sizeof(float)),
          b(PanelA::BYTES + (at.first_k() * PanelB::PITCH + at.col + lane_col()) * sizeof(float))
    {
    }

    DEVICE void read(Fragments &to, u32 stage, int k) const
    {
        read_line(to.a, stage + a + k * PanelA::PITCH * sizeof(float), LANES_M);
        read_line(to.b, stage + b + k * PanelB::PITCH * sizeof(float), LANES_N);
    }

    // To and fro, so that each instruction shares an operand with the one before.
    DEVICE void accumulate(const Fragments &f)
    {
#pragma unroll
        for (int i = 0; i < LANE_M; i++) {
#pragma unroll
            for (int step = 0; step < LANE_N; step++) {
                const int j = i % 2 ? LANE_N - 1 - step : step;
                sums[i][j] = fmaf(f.a[i], f.b[j], sums[i][j]);
            }
        }
    }

    template <int Pitch> DEVICE void write_strip(float (*to)[Pitch], int strip) const
    {
        static_assert(LANES_M * SQUARE == PORTABLE_STRIP_ROWS);
#pragma unroll
        for (int i = 0; i < SQUARE; i++) {
#pragma unroll
            for (int j = 0; j < LANE_N; j++) {
                const int col = j / SQUARE * LANES_N * SQUARE + lane_col() + j % SQUARE;
                // One by one: wider stores would tie the sums to registers whose banks conflict.
                static_cast<volatile float &>(to[lane_row() + i][col]) =
                    sums[strip * SQUARE + i][j];
            }
        }
    }
};
