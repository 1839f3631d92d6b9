// GEMM for Hopper: a persistent, warp-specialized kernel on TMA and wgmma.
//
// One producer thread fills a ring of stages. CONSUMERS warpgroups share the rows of a tile of
// TILE_ROWS by TILE_COLS and multiply from the ring. The depth of the ring, the cluster's shape and
// the order of the tiles are arguments, so that one binary serves many configurations.
#include "gemm/hopper/producer.cuh"
#include "gemm/hopper/split.cuh"
#include "gemm/hopper/writer.cuh"

#if !A_ALIGNED || !B_ALIGNED
#include "gemm/hopper/realign.cuh"
#endif

constexpr u32 THREADS = CONSUMER_THREADS + WARPGROUP, CONSUMER_WARPS = CONSUMER_THREADS / WARP;
constexpr u32 CONSUMER_ROWS = ROW_BLOCKS * WGMMA_ROWS;

DEVICE void multiply_stage(Sums (&sums)[ROW_BLOCKS], u32 stage, u32 consumer, bool accumulate)
{
    const u32 left = stage + consumer * CONSUMER_ROWS * HOPPER_LINE_BYTES;
    begin_products();
#pragma unroll
    for (int slice = 0; slice < HOPPER_STEP / WGMMA_K; slice++)
#pragma unroll
        for (int block = 0; block < ROW_BLOCKS; block++)
            multiply_add(sums[block],
                         describe_operand<LEFT_K_STRIDED>(left + block * HOPPER_PIECE_BYTES, slice),
                         describe_operand<RIGHT_K_STRIDED>(stage + LEFT_BYTES, slice),
                         accumulate || slice > 0);
    commit_products();
}

// Tells each producer of the team that this warp is done with a stage.
DEVICE void release(const hopper_params &p, const Place &place, Barrier empty)
{
    if (threadIdx.x % WARP < team_size(p))
        empty.arrive_in_block(place.team_start + threadIdx.x % WARP);
}

// Starts C on its way from memory while the tile is being multiplied.
DEVICE void prefetch_c(const gemm_operands &op, Tile tile)
{
    constexpr u32 HEIGHT = SWAP ? TILE_COLS : CONSUMER_ROWS,
                  LINES = SWAP ? ROW_BLOCKS : PIECES_ACROSS;
    const Element *c = static_cast<const Element *>(op.c) + tile.batch * op.stride_c;
    for (u32 i = threadIdx.x % WARPGROUP; HAS_C && i < HEIGHT * LINES; i += WARPGROUP) {
        u32 m = (SWAP ? tile.col : tile.row) + i / LINES;
        u32 n = (SWAP ? tile.row : tile.col) + i % LINES * HOPPER_PIECE;
        if (m < op.m && n < op.n)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(c + m * op.ldc + n));
    }
}

DEVICE void consume(const hopper_params &p, const Place &place, Ring ring, Tile next, u32 warp)
{
    const u32 consumer = warp / (WARPGROUP / WARP);
    Writer writer(p, consumer);

    // Near the end of a tile, a consumer leaves the tensor cores to the one whose turn is before,
    // so that one multiplies while the other stores. With split-K, one that only sends goes first.
    constexpr u32 NEVER = ~0u;
    const bool keeps_top = SPLIT_K && place.slice * p.kept_strips.value < CONSUMER_WARPS / 2;
    const u32 turn = keeps_top ? CONSUMERS - 1 - consumer : consumer;
    const u32 pause_step = p.stagger_steps && turn > 0 ? place.steps - p.stagger_steps : NEVER;
    const u32 resume_step = p.stagger_steps && turn + 1 < CONSUMERS ? place.steps - 1 : NEVER;
    wait_for_previous_kernel();

    for (u32 job = place.cluster; job < p.jobs; job += place.cluster_count) {
        const Tile tile = {next.row + consumer * CONSUMER_ROWS, next.col, next.batch};
        Bias bias;
        bias.load(p.op, tile);
        prefetch_c(p.op, tile);
#if SPLIT_K
        const Strip strip(p, place, ring, tile, warp);
#endif

        // One step's products are always queued behind the previous step's, whose stage is then
        // released. All other work happens in their shadow.
        Sums sums[ROW_BLOCKS];
        Barrier previous;
#pragma unroll 1
        for (u32 step = 0; step < place.steps; step++, ring.advance()) {
            if (step == pause_step)
                sync_on<2>(TURN_BARRIER + turn - 1);
            ring.full().wait(ring.lap);
            multiply_stage(sums, ring.data(), consumer, step > 0);
            if (step == resume_step)
                arrive_at<2>(TURN_BARRIER + turn);
            wait_for_products<1>();
            if (step > 0)
                release(p, place, previous);
            previous = ring.empty();
            if (writer.holds_pieces())
                writer.store_held_piece();
        }
        if (!SPLIT_K)
            next = tile_of(p, place, job + place.cluster_count);
        wait_for_products<0>();
        release(p, place, previous);
#pragma unroll
        for (Sums &block : sums)
            settle(block);

#if SPLIT_K
        return strip.take(sums, bias); // a cluster has one job
#else
        writer.take(sums, bias, tile);
#endif
    }
    writer.flush();
}

// One warp's barriers are set up one after another, so all consumer warps take a share.
DEVICE void set_up(const hopper_params &p, Ring ring, u32 warp)
{
    if (!elect_one())
        return;
    if (warp == CONSUMER_WARPS + 1) {
        prefetch_map(&p.left);
        prefetch_map(&p.right);
        if (D_ALIGNED && !SPLIT_K)
            prefetch_map(TILE_COLS < HOPPER_PIECE ? &p.d_tail : &p.d);
    } else if (warp < CONSUMER_WARPS) {
#pragma unroll 1
        for (ring.stage = warp; ring.stage < p.stages; ring.stage += CONSUMER_WARPS) {
            ring.full().init(1);
            ring.empty().init(team_size(p) * CONSUMER_WARPS);
        }
        if (SPLIT_K)
            ring.delivered(warp).init(1);
        Barrier::publish_inits();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    gemm(const __grid_constant__ hopper_params p)
{
    // The shuffle tells the compiler that a warp's threads agree on this.
    const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    const Ring ring(p);
    set_up(p, ring, warp);
    const bool in_cluster = SPLIT_K || team_size(p) > 1;
    if (in_cluster)
        arrive_in_cluster();
    const Place place(p);
    const Tile first = tile_of(p, place, place.cluster);
    in_cluster ? wait_for_cluster() : __syncthreads();

    if (warp >= CONSUMER_WARPS) {
#if PRODUCER_REGISTERS
        give_up_registers<PRODUCER_REGISTERS>();
#endif
        if (warp == CONSUMER_WARPS && elect_one())
            produce(p, place, ring, first);
    } else {
#if PRODUCER_REGISTERS
        claim_registers<CONSUMER_REGISTERS>();
#endif
        consume(p, place, ring, first, warp);
    }
}
