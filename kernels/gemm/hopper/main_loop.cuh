// A consumer's loop over k. There are three, of which each kernel has one as MainLoop.
//
// multiply() goes through the steps of a job, and calls `meanwhile` after each, for other work that
// the tensor cores can hide. The accumulators are valid once finish() has returned.
#pragma once

#include "gemm/hopper/ring.cuh"
#include "gemm/hopper/schedule.cuh"
#include "gemm/hopper/wgmma.cuh"

// A consumer warp's end of the ring. With a small tile, the instructions between two steps' wgmmas
// take as long as those do. So the addresses move along with the stage, rather than being worked
// out from it.
class RingReader : public Ring
{
  public:
    const hopper_params &p;
    const Place &place;
    const u32 consumer;

    DEVICE RingReader(const hopper_params &p, const Place &place, Ring ring, u32 consumer)
        : Ring(ring), p(p), place(place), consumer(consumer),
          left_start(descriptor_address(left(0))),
          right_start(descriptor_address(data() + LEFT_BYTES)),
          releases(threadIdx.x % WARP < team_size(p)),
          producers_barriers(address_in_block(empty().address,
                                              releases ? place.team_start + threadIdx.x % WARP : 0))
    {
    }

    DEVICE u32 first_row(int block) const { return consumer * CONSUMER_ROWS + block * WGMMA_ROWS; }
    DEVICE u32 left(int block) const { return data() + first_row(block) * HOPPER_LINE_BYTES; }
    DEVICE u64 right(int slice) const { return describe_operand<RightLayout>(right_start, slice); }

    template <int Cols>
    DEVICE void multiply(Sums &sums, int block, int slice, bool accumulate) const
    {
        const u32 start = left_start + block * (WGMMA_ROWS * HOPPER_LINE_BYTES / DESCRIPTOR_UNIT);
        multiply_add<Cols>(sums, describe_operand<LeftLayout>(start, slice), right(slice),
                           accumulate);
    }

    // Tells each producer of the team that this warp is done with a stage. Each has a lane for it.
    DEVICE void release(u32 done_stage) const
    {
        if (releases)
            Barrier{producers_barriers + STAGE_BARRIER_BYTES * done_stage}.arrive_remotely();
    }

    DEVICE void advance()
    {
        const int before = stage;
        Ring::advance();
        const int moved = (int(stage) - before) * int(STAGE_BYTES / DESCRIPTOR_UNIT);
        left_start += moved;
        right_start += moved;
    }

  private:
    u32 left_start, right_start;
    const bool releases;
    const u32 producers_barriers;
};

// A group's jobs differ in height, which with SWAP is the width of a wgmma. The loops then take the
// narrowest that covers the job.
template <int Cols> constexpr bool HAS_NARROWER = GROUPED &&SWAP &&Cols > ROW_UNIT;

#if PROMOTES

#if SCALING == BLOCK_SCALES
#include "gemm/hopper/block_scales.cuh"
#else
struct StageScales {
    DEVICE StageScales(const Ring &, u32) {}
    DEVICE float4 of_chunk(int) const { return {1.0f, 1.0f, 1.0f, 1.0f}; }
};
#endif

// The tensor cores keep only about 14 bits of a sum of FP8 products. So each step has accumulators
// of its own, which are then added in fp32. While one consumer adds, the others multiply.
class MainLoop
{
  public:
    DEVICE explicit MainLoop(const RingReader &ring) : ring(ring) {}

    template <class Work> DEVICE void multiply(ConsumerSums &sums, const Job &job, Work meanwhile)
    {
#pragma unroll
        for (Sums &block : sums)
            clear(block);
#pragma unroll 1
        for (u32 step = 0; step < job.steps; step++, ring.advance()) {
            ring.wait_until_full();
            add_stage<TILE_COLS>(sums, job.end_m - job.m);
            __syncwarp(); // all lanes have read their scales
            ring.release(ring.stage);
            meanwhile();
        }
    }

    DEVICE void finish(ConsumerSums &)
    {
    }

  private:
    RingReader ring;

    template <int Cols> DEVICE void add_stage(ConsumerSums &sums, u32 height) const
    {
        if constexpr (HAS_NARROWER<Cols>)
            if (height <= Cols - ROW_UNIT)
                return add_stage<Cols - ROW_UNIT>(sums, height);
        Sums partial;
        prepare_to_overwrite(partial);
#pragma unroll
        for (int block = 0; block < ROW_BLOCKS; block++)
            add_block<Cols>(sums[block], partial, block);
    }

    template <int Cols> DEVICE void add_block(Sums &sums, Sums &partial, int block) const
    {
        begin_products();
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            ring.multiply<Cols>(partial, block, slice, slice > 0);
        commit_products();
        const StageScales scales(ring, ring.first_row(block));
        wait_for_products<0>();
        settle(partial);
#pragma unroll
        for (int i = 0; i < Cols / 2; i += 4) {
            const float4 scale = scales.of_chunk(i / 4);
            sums[i] = fmaf(partial[i], scale.x, sums[i]);
            sums[i + 1] = fmaf(partial[i + 1], scale.y, sums[i + 1]);
            sums[i + 2] = fmaf(partial[i + 2], scale.z, sums[i + 2]);
            sums[i + 3] = fmaf(partial[i + 3], scale.w, sums[i + 3]);
        }
        settle(sums);
    }
};

#elif DTYPE == DTYPE_F32 && LEFT_K_STRIDED

// wgmma cannot transpose tf32, but it takes its left operand from registers too, and those can be
// loaded in any order. While one consumer loads them, the others multiply.
class MainLoop
{
  public:
    DEVICE explicit MainLoop(const RingReader &ring) : ring(ring) {}

    template <class Work> DEVICE void multiply(ConsumerSums &sums, const Job &job, Work meanwhile)
    {
#pragma unroll
        for (Sums &block : sums)
            clear(block);
#pragma unroll 1
        for (u32 step = 0; step < job.steps; step++, ring.advance()) {
            ring.wait_until_full();
#pragma unroll
            for (int block = 0; block < ROW_BLOCKS; block++)
                add_block(sums[block], block);
            ring.release(ring.stage);
            meanwhile();
        }
    }

    DEVICE void finish(ConsumerSums &)
    {
    }

  private:
    RingReader ring;

    // The thread's elements in the `quad`th four of k: of its first row, and of the row 8 below.
    DEVICE u64 load_pair(int block, int quad) const
    {
        const u32 k = quad % 2 * 4 + threadIdx.x % 4; // the swizzle repeats after 8 lines
        const u32 lines = ring.left(block) + quad / 2 * 8 * HOPPER_LINE_BYTES;
        u32 bits[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const u32 row = fragment_row() + 8 * half, in_box = row % LeftLayout::BOX_SIDE;
            const u32 offset = row / LeftLayout::BOX_SIDE * LeftLayout::BOX_BYTES +
                               swizzled(k, in_box / 4) + in_box % 4 * sizeof(float);
            bits[half] = __float_as_uint(load_shared(lines + offset));
        }
        return u64(bits[1]) << 32 | bits[0];
    }

    DEVICE void add_block(Sums &sums, int block) const
    {
        u64 left[SLICES][2];
#pragma unroll
        for (int i = 0; i < 2 * SLICES; i++)
            left[i / 2][i % 2] = load_pair(block, i);
        begin_products();
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            multiply_add_registers(sums, left[slice][0], left[slice][1], ring.right(slice));
        commit_products();
        wait_for_products<0>();
        settle(sums);
    }
};

#else

// One step's products are always queued behind the previous step's, whose stage is then released.
//
// Near the end of a job, a consumer leaves the tensor cores to the one whose turn comes before its
// own. So they finish one after another, and one multiplies while another stores.
class MainLoop
{
  public:
    DEVICE explicit MainLoop(const RingReader &ring) : ring(ring), turn(turn_of(ring)) {}

    template <class Work> DEVICE void multiply(ConsumerSums &sums, const Job &job, Work meanwhile)
    {
        // With fewer steps than stages, a consumer could pass its named barrier twice before the
        // next one came to it once.
        const bool takes_turns = job.steps >= ring.stages;
        int until_pause = takes_turns && turn > 0 ? job.steps - ring.p.stagger_steps : -1;
        bool is_first = true;
#pragma unroll
        for (Sums &block : sums)
            prepare_to_overwrite(block);
#pragma unroll 1
        for (u32 to_go = job.steps; to_go > 0; to_go--, is_first = false) {
            asm volatile("" : "+r"(until_pause)); // or it is worked out again in each step
            if (CONSUMERS > 1 && until_pause-- == 0)
                sync_on<2>(TURN_BARRIER + turn - 1);
            ring.wait_until_full();
            multiply_stage<TILE_COLS>(sums, !is_first, job.end_m - job.m);
            const u32 done = previous;
            previous = ring.stage;
            ring.advance();
            wait_for_products<1>();
            if (!is_first)
                ring.release(done);
            meanwhile();
        }
        if (takes_turns && turn + 1 < CONSUMERS)
            arrive_at<2>(TURN_BARRIER + turn);
    }

    DEVICE void finish(ConsumerSums &sums)
    {
        wait_for_products<0>();
        ring.release(previous);
#pragma unroll
        for (Sums &block : sums)
            settle(block);
    }

  private:
    RingReader ring;
    const u32 turn;
    u32 previous = 0; // the stage of the step before

    // With split-K, a consumer that only sends its sums to another block goes first.
    static DEVICE u32 turn_of(const RingReader &ring)
    {
        const bool keeps_top =
            SPLIT_K && ring.place.slice * ring.p.kept_strips.value < CONSUMER_WARPS / 2;
        return keeps_top ? CONSUMERS - 1 - ring.consumer : ring.consumer;
    }

    template <int Cols>
    DEVICE void multiply_stage(ConsumerSums &sums, bool accumulate, u32 height) const
    {
        if constexpr (HAS_NARROWER<Cols>)
            if (height <= Cols - ROW_UNIT)
                return multiply_stage<Cols - ROW_UNIT>(sums, accumulate, height);
        begin_products();
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
#pragma unroll
            for (int block = 0; block < ROW_BLOCKS; block++)
                ring.multiply<Cols>(sums[block], block, slice, accumulate || slice > 0);
        commit_products();
    }
};

#endif
