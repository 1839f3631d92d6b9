// The producers, which keep the ring filled through TMA. One thread issues a load only every
// hundred cycles or so, which would hold small tiles back, so A and B have a warp each.
#pragma once

#include "gemm/hopper/ring.cuh"
#include "gemm/hopper/schedule.cuh"

constexpr u32 PRODUCERS = 2;

// Loads A, or else B and U. Blocks that need the same part of the operand take turns, a step each,
// at multicasting it to all of them.
template <bool IsA> class Producer
{
    static constexpr bool IS_LEFT = IsA != bool(SWAP);
    static constexpr int SIDE = IS_LEFT ? TILE_ROWS : OUTPUT_COLS;
    using Layout = StageLayout<SIDE, IS_LEFT ? LEFT_K_STRIDED : RIGHT_K_STRIDED>;

    // A group's job may have fewer rows than the tile, so those come in boxes of ROW_UNIT.
    static constexpr bool VARIES = IsA && GROUPED && ROW_UNIT < SIDE;
    static constexpr int BOX_SIDE = VARIES ? ROW_UNIT : Layout::BOX_SIDE;
    static constexpr int BOX_BYTES = BOX_SIDE * HOPPER_LINE_BYTES, BOXES_IN_PART = SIDE / BOX_SIDE;
    static constexpr int BOXES = (IS_LEFT ? 1 : RIGHT_PARTS) * BOXES_IN_PART;

  public:
    DEVICE Producer(const hopper_params &p, const Place &place, Ring ring)
        : p(p), place(place), ring(ring), side(IS_LEFT ? p.rows : p.cols),
          other_side(IS_LEFT ? p.cols : p.rows)
    {
    }

    // L2 stays coherent with whatever the previous kernel still writes, so this need not wait for
    // it. All tiles that need the same part of the operand share the work.
    DEVICE void prefetch(const Job &job) const
    {
        const Tile tile = place.tile_of(job);
        const u32 mine = IS_LEFT ? tile.col / OUTPUT_COLS : tile.row / TILE_ROWS;
        const u32 tiles = (IS_LEFT ? p.schedule.cols : p.schedule.rows) << other_side.log_blocks;
#pragma unroll 1
        for (u32 step = mine; step < min(job.steps, p.prefetch_steps); step += tiles)
#pragma unroll
            for (int box = 0; box < BOXES; box++)
                prefetch_box(map_of(box), corner_of(tile, job.first_step + step, box));
    }

    DEVICE void load(const Job &job)
    {
        other_side.log_blocks ? load_steps<true>(job) : load_steps<false>(job);
    }

    // A block must not exit while its team may still arrive at its barriers.
    DEVICE void outlive_team()
    {
        for (u32 i = 0; team_size(p) > 1 && i < p.stages; i++, ring.advance())
            ring.wait_until_empty();
    }

  private:
    const hopper_params &p;
    const Place &place;
    Ring ring;
    const hopper_side &side, &other_side;

    DEVICE const hopper_tensor_map *map_of(int box) const
    {
        return IS_LEFT ? &p.left : box < BOXES_IN_PART ? &p.right : &p.up;
    }

    DEVICE Corner corner_of(const Tile &tile, u32 step, int box) const
    {
        const int along = (IS_LEFT ? tile.row : tile.col) + box % BOXES_IN_PART * BOX_SIDE;
        const int k = step * STEP;
        return {Layout::K_STRIDED ? along : k, Layout::K_STRIDED ? k : along,
                int(tile.batch.inner * side.inner_batched),
                int(tile.batch.outer * side.outer_batched)};
    }

    // This block and those that share the operand with it, with a bit for each rank.
    DEVICE u16 sharing_ranks() const
    {
        const u32 first = IS_LEFT ? place.member - place.col : place.col;
        return side.sharing_ranks << (place.team_start + first);
    }

    template <bool Multicast> DEVICE void load_steps(const Job &job)
    {
        const Tile tile = place.tile_of(job);
        const u32 boxes = VARIES ? (job.end_m - job.m + BOX_SIDE - 1) / BOX_SIDE : BOXES;
        const u32 bytes = VARIES ? boxes * side.loaded_bytes : side.loaded_bytes;
        const u32 turn = IS_LEFT ? place.col : place.row, turns = 1 << other_side.log_blocks;
#pragma unroll 1
        for (u32 step = job.first_step; step < job.first_step + job.steps; step++, ring.advance()) {
            ring.wait_until_empty();
            ring.full().arrive_expecting(bytes);
            if (Multicast && (step & (turns - 1)) != turn)
                continue;
#pragma unroll
            for (int box = 0; box < BOXES && box < boxes; box++) {
                const u32 to = ring.data() + (IS_LEFT ? 0 : LEFT_BYTES) + box * BOX_BYTES;
                const Corner at = corner_of(tile, step, box);
                if (Multicast)
                    multicast_box(to, map_of(box), at, ring.full(), side.cache_policy,
                                  sharing_ranks());
                else
                    load_box(to, map_of(box), at, ring.full(), side.cache_policy);
            }
        }
    }
};

// One lane issues the loads; elect_one() always picks the same. The others stay only if the
// schedule needs a whole warp.
template <bool IsA>
DEVICE void produce(const hopper_params &p, const Place &place, Ring ring, Jobs jobs)
{
    constexpr bool WHOLE_WARP = GROUPED;
    if (!WHOLE_WARP && !elect_one())
        return;
    Producer<IsA> producer(p, place, ring);
    jobs.start_after_previous_kernel();
    if (IsA && p.triggers_early)
        let_next_kernel_start();
    for (; jobs.any_left(); jobs.advance())
        if (!WHOLE_WARP || elect_one())
            producer.load(jobs.current);
    if (!IsA)
        return;
    let_next_kernel_start();
    if (!WHOLE_WARP || elect_one())
        producer.outlive_team();
}
