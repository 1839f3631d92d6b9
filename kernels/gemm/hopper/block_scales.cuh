// FP8's block scales, which change with each step of k. A warp of its own copies them beside each
// stage. It uses cp.async, float by float, because TMA would restrict their strides.
#pragma once

#include "gemm/hopper/ring.cuh"
#include "gemm/hopper/schedule.cuh"

static_assert(STEP == GEMM_SCALE_BLOCK, "a step has one scale along k");

// A stage has a scale of A for each of its m, and then one of B for each span of n. A span is the
// widest that never crosses from one of B's blocks into the next.
constexpr int A_SCALES = SWAP ? TILE_COLS : TILE_ROWS, TILE_N = SWAP ? TILE_ROWS : OUTPUT_COLS;
constexpr int SPAN = TILE_N % GEMM_SCALE_BLOCK ? TILE_N & -TILE_N : GEMM_SCALE_BLOCK;
constexpr int SPANS = TILE_N / SPAN;
static_assert(RIGHT_PARTS * SPANS <= HOPPER_B_SCALES, "each lane copies at most one scale of B");

DEVICE u32 address_of_scale(const Ring &ring, u32 index)
{
    return ring.barriers + HOPPER_BARRIER_BYTES +
           (ring.stage * (A_SCALES + HOPPER_B_SCALES) + index) * sizeof(float);
}

// Scales outside the matrices are not copied. What lies in their place only reaches accumulators
// that are never stored.
DEVICE void copy_block_scales(const hopper_params &p, const Place &place, Ring ring, Jobs jobs)
{
    const u32 lane = threadIdx.x % WARP;
    const gemm_scales &a = p.op.a_scales, &b = p.op.b_scales;
    for (jobs.start_after_previous_kernel(); jobs.any_left(); jobs.advance()) {
        const Job &job = jobs.current;
        const Tile tile = place.tile_of(job);
        const int height = min(A_SCALES, int(tile.end_m - tile.m()));
        const u32 n = tile.n() + lane % SPANS * SPAN;
        const bool copies_b = lane < RIGHT_PARTS * SPANS && n < p.op.n;
        const float *from_a = a.data + job.batch.offset(a.batch) + (tile.m() + lane) * a.stride +
                              job.first_step * a.k_stride;
        const float *from_b = (GATED && lane >= SPANS ? p.op.up_scales : b.data) +
                              job.batch.offset(b.batch) + n / GEMM_SCALE_BLOCK * b.stride +
                              job.first_step * b.k_stride;
#pragma unroll 1
        for (u32 step = 0; step < job.steps; step++, ring.advance()) {
            ring.wait_until_empty();
            const float *from = from_a;
#pragma unroll 1
            for (int i = lane; i < height; i += WARP, from += WARP * a.stride)
                copy_float(address_of_scale(ring, i), from);
            if (copies_b)
                copy_float(address_of_scale(ring, A_SCALES + lane), from_b);
            ring.full().arrive_after_copies();
            from_a += a.k_stride;
            from_b += b.k_stride;
        }
    }
    wait_for_copies();
}

// A consumer thread's scales for one block of rows in one stage.
class StageScales
{
  public:
    DEVICE StageScales(const Ring &ring, u32 first_row) : ring(ring)
    {
#pragma unroll
        for (int half = 0; half < 2; half++)
            of_rows[half] = load_shared(address_of_scale(
                ring, SWAP ? A_SCALES + first_row / SPAN : first_row + fragment_row() + 8 * half));
#pragma unroll
        for (int span = 0; !SWAP && span < RIGHT_PARTS * SPANS; span++)
            of_spans[span] = load_shared(address_of_scale(ring, A_SCALES + span));
    }

    // For the thread's four accumulators in a chunk.
    DEVICE float4 of_chunk(int chunk) const
    {
        if (!SWAP) {
            const float b = of_spans[chunk * CHUNK / SPAN];
            return {of_rows[0] * b, of_rows[0] * b, of_rows[1] * b, of_rows[1] * b};
        }
        const float2 a = load_shared_pair(address_of_scale(ring, chunk * CHUNK + fragment_col()));
        return {a.x * of_rows[0], a.y * of_rows[0], a.x * of_rows[0], a.y * of_rows[0]};
    }

  private:
    const Ring &ring;
    float of_rows[2], of_spans[RIGHT_PARTS * SPANS];
};
