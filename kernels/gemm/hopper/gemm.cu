// GEMM for Hopper: a persistent, warp-specialized kernel on TMA and wgmma.
//
// Two producer warps fill a ring of stages, and CONSUMERS warpgroups multiply from it. The kernel
// is put together from three parts, each of which has a few forms:
//
//   the schedule    which tile and which range of k come next    schedule.cuh
//   the main loop   from the stages to the accumulators          main_loop.cuh
//   the epilogue    from the accumulators to D                   finisher.cuh and a writer
//
// The depth of the ring, the cluster's shape and the order of the tiles are arguments, so that one
// binary serves many configurations. tile.cuh lists what is fixed at compile time.
#include "gemm/hopper/float_writer.cuh"
#include "gemm/hopper/main_loop.cuh"
#include "gemm/hopper/producer.cuh"

#if SPLIT_K
#include "gemm/hopper/split.cuh"
#elif OUT_DTYPE != DTYPE_F32
#include "gemm/hopper/writer.cuh"
#endif

#if !A_ALIGNED || !B_ALIGNED
#include "gemm/hopper/realign.cuh"
#endif

// The warps that follow the consumers'.
enum : u32 { A_WARP = CONSUMER_WARPS, B_WARP, SCALES_WARP };
constexpr u32 THREADS = CONSUMER_THREADS + WARPGROUP;

#if STREAM_K
DEVICE void store_partial_sums(const gemm_schedule &s, const Job &job, Tile tile,
                               const ConsumerSums &sums)
{
    store_floats<true>(sums, address_in_slot(s, job.slot, tile.m() - job.m, tile.n() - job.n),
                       s.job_n.value, tile.end_m - tile.m(), SWAP ? CONSUMER_ROWS : TILE_COLS);
}

extern "C" __global__ void __launch_bounds__(GEMM_ADDING_THREADS)
    add_partials(const __grid_constant__ hopper_params p)
{
    add_partial_sums(p.op, p.schedule);
}
#endif

DEVICE void consume(const hopper_params &p, const Place &place, Ring ring, Jobs jobs, u32 warp)
{
    const u32 consumer = warp / WARPGROUP_WARPS;
    const auto tile_of = [&](const Job &job) {
        return place.tile_of(job).moved(consumer * CONSUMER_ROWS, 0);
    };
    MainLoop loop(RingReader(p, place, ring, consumer));
    jobs.start_after_previous_kernel();

#if SPLIT_K
    Finisher finisher(p.op, tile_of(jobs.current));
    const Strip strip(p, place, ring, finisher, warp);
    ConsumerSums sums;
    loop.multiply(sums, jobs.current, [] {});
    loop.finish(sums);
    strip.take(sums);
#else
    Writer writer(p, warp);
    while (jobs.any_left()) {
        const Job job = jobs.current;
        Finisher finisher(p.op, tile_of(job));
        ConsumerSums sums;
        loop.multiply(sums, job, [&] { writer.store_held_piece(); });
        jobs.advance(); // while the last products are still in flight
        loop.finish(sums);
#if STREAM_K
        if (job.slot != NO_SLOT) {
            store_partial_sums(p.schedule, job, finisher.tile, sums);
            continue;
        }
#endif
        writer.take(sums, finisher);
    }
    writer.flush();
#endif
}

DEVICE void prefetch_maps(const hopper_params &p)
{
    prefetch_map(&p.left);
    prefetch_map(&p.right);
    if (GATED)
        prefetch_map(&p.up);
    if (D_ALIGNED && !SPLIT_K && OUT_DTYPE != DTYPE_F32)
        prefetch_map(OUTPUT_COLS < HOPPER_PIECE ? &p.d_tail : &p.d);
}

// One warp initializes barriers one after another, so each consumer warp takes a share.
DEVICE void initialize_barriers(const hopper_params &p, Ring ring, u32 warp)
{
#pragma unroll 1
    for (ring.stage = warp; ring.stage < p.stages; ring.stage += CONSUMER_WARPS) {
        ring.full().init(SCALING == BLOCK_SCALES ? PRODUCERS + WARP : PRODUCERS);
        ring.empty().init(team_size(p) * CONSUMER_WARPS);
    }
    if (SPLIT_K)
        ring.delivered(warp).init(1);
    Barrier::publish_inits();
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    gemm(const __grid_constant__ hopper_params p)
{
    // The shuffle tells the compiler that a warp's threads agree on this.
    const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    const Ring ring(p);
    if (elect_one()) {
        if (warp == SCALES_WARP)
            prefetch_maps(p);
        else if (warp < CONSUMER_WARPS)
            initialize_barriers(p, ring, warp);
    }
    const bool in_cluster = SPLIT_K || team_size(p) > 1;
    if (in_cluster)
        arrive_in_cluster();
    const Place place(p);
    const Jobs jobs(p, place);

    // The producers get here first, and prefetching needs no barrier.
    if (!Schedule::READS_MEMORY && elect_one()) {
        if (warp == B_WARP)
            Producer<false>(p, place, ring).prefetch(jobs.current);
        else if (warp == A_WARP)
            Producer<true>(p, place, ring).prefetch(jobs.current);
    }
    in_cluster ? wait_for_cluster() : __syncthreads();

    if (warp >= CONSUMER_WARPS) {
#if PRODUCER_REGISTERS
        give_up_registers<PRODUCER_REGISTERS>();
#endif
        if (warp == A_WARP)
            produce<true>(p, place, ring, jobs);
        else if (warp == B_WARP)
            produce<false>(p, place, ring, jobs);
#if SCALING == BLOCK_SCALES
        else if (warp == SCALES_WARP)
            copy_block_scales(p, place, ring, jobs);
#endif
    } else {
#if PRODUCER_REGISTERS
        claim_registers<CONSUMER_REGISTERS>();
#endif
        consume(p, place, ring, jobs, warp);
    }
}
