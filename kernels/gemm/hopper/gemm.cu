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

DEVICE void consume(const hopper_params &p, Ring ring, u32 warp)
{
    if (elect_one())
        initialize_barriers(p, ring, warp);
    const StartingGate<true> gate(p);
    const Place place(p);
    Jobs jobs(p, place);
    gate.wait();
#if PRODUCER_REGISTERS
    claim_registers<CONSUMER_REGISTERS>();
#endif

    const u32 consumer = warp / WARPGROUP_WARPS;
    const auto tile_of = [&](const Job &job) {
        return place.tile_of(job).moved(consumer * CONSUMER_ROWS, 0);
    };
    MainLoop loop(RingReader(p, place, ring, consumer));
    jobs.start_after_previous_kernel();

#if SPLIT_K
    const Finisher finisher(p.op, tile_of(jobs.current));
    const Strip strip(p, place, ring, finisher, warp);
    ConsumerSums sums;
    loop.multiply(sums, jobs.current, [] {});
    loop.finish(sums);
    strip.take(sums);
#else
    Writer writer(p, warp);
    while (jobs.any_left()) {
        const Job job = jobs.current;
        const Finisher finisher(p.op, tile_of(job));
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

DEVICE void supply(const hopper_params &p, Ring ring, u32 warp)
{
    if (warp == SCALES_WARP && elect_one())
        prefetch_maps(p);
    const StartingGate<false> gate(p);
#if PRODUCER_REGISTERS
    give_up_registers<PRODUCER_REGISTERS>();
#endif
    const Place place(p);
    const Jobs jobs(p, place);
    if (warp == B_WARP)
        return produce<false>(p, place, ring, jobs, gate);
    if (warp == A_WARP)
        return produce<true>(p, place, ring, jobs, gate);
    gate.wait();
#if SCALING == BLOCK_SCALES
    if (warp == SCALES_WARP)
        copy_block_scales(p, place, ring, jobs);
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    gemm(const __grid_constant__ hopper_params p)
{
    // The shuffle tells the compiler that a warp's threads agree on this.
    const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    const Ring ring(p);
    if (warp >= CONSUMER_WARPS)
        supply(p, ring, warp);
    else
        consume(p, ring, warp);
}
