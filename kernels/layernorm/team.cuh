// The threads that share a row, and reductions over them. Every member gets the same bits, and the
// order of the additions depends on nothing but the size of the team.
//
// TEAM says whether lanes, warps or blocks share a row, and LANES how many lanes of a warp do. A
// team within one block has up to MOST_TEAM_WARPS warps: 4, 8 or 16.
// threadIdx.x counts a team's threads within one block, and threadIdx.y the teams of a block.
#pragma once

#include "common.cuh"
#include "layernorm/rows.h"

constexpr int MAX_WARPS = NORM_MAX_THREADS / WARP;

// A team's reductions are numbered. Each has shared memory of its own, and so needs one barrier.
constexpr int MAX_EXCHANGES = 3;

// The two kinds of reduction work on a float2, and have {0, 0} as their identity.
struct TwoSums {
    static DEVICE float2 combine(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

    template <int Lanes> static DEVICE float2 over_lanes(float2 sums)
    {
#pragma unroll
        for (int apart = Lanes / 2; apart > 0; apart /= 2)
            sums = combine(sums, {__shfl_xor_sync(ALL_LANES, sums.x, apart),
                                  __shfl_xor_sync(ALL_LANES, sums.y, apart)});
        return sums;
    }
};

// The larger magnitude, or NaN if either is one.
DEVICE float larger_magnitude(float magnitude, float value)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(magnitude) : "f"(fabsf(value)));
    return magnitude;
}

// Of the first float alone.
struct LargestMagnitude {
    static DEVICE float2 combine(float2 a, float2 b) { return {larger_magnitude(a.x, b.x)}; }

    // Magnitudes compare as their bits do, with NaN above all.
    template <int Lanes> static DEVICE float2 over_lanes(float2 largest)
    {
        const u32 bits = __float_as_uint(largest.x);
        if constexpr (Lanes == WARP) {
            largest.x = __uint_as_float(__reduce_max_sync(ALL_LANES, bits));
        } else if constexpr (Lanes == WARP / 2 && LANES == WARP) {
            const bool upper = threadIdx.x & Lanes;
            const u32 of_lower = __reduce_max_sync(ALL_LANES, upper ? 0 : bits),
                      of_upper = __reduce_max_sync(ALL_LANES, upper ? bits : 0);
            largest.x = __uint_as_float(upper ? of_upper : of_lower);
        } else {
#pragma unroll
            for (int apart = Lanes / 2; apart > 0; apart /= 2)
                largest = combine(largest, {__shfl_xor_sync(ALL_LANES, largest.x, apart)});
        }
        return largest;
    }
};

// Combines what a team's warps have left in shared memory. Each lane loads a few, because loads
// overlap and shuffles do not.
template <class Reduction, int Most>
DEVICE float2 reduce_partials(const float2 *partials, u32 count = Most)
{
    constexpr int EACH = 4, READERS = Most / EACH;
    float2 mine[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const u32 index = threadIdx.x % READERS * EACH + i;
        mine[i] = index < count ? partials[index] : float2{};
    }
    return Reduction::template over_lanes<READERS>(Reduction::combine(
        Reduction::combine(mine[0], mine[1]), Reduction::combine(mine[2], mine[3])));
}

#if TEAM != TEAM_CLUSTER

struct Team {
    static DEVICE u32 size() { return TEAM == TEAM_LANES ? LANES : blockDim.x; }
    static DEVICE u32 member() { return threadIdx.x; }
    static DEVICE u32 row(u32 rows_per_block) { return blockIdx.x * rows_per_block + threadIdx.y; }
    static DEVICE void assemble(int exchanges) {}

    // The teams of a block share its barrier, so all must make the same exchanges until they exit.
    template <class Reduction> static DEVICE float2 reduce(float2 mine, int exchange)
    {
        mine = Reduction::template over_lanes<LANES>(mine);
        if (TEAM == TEAM_LANES)
            return mine;

        // A team has MOST_TEAM_WARPS places. Its warps fill half or more, and the rest get zeros.
        __shared__ __align__(16) float2 places[MAX_EXCHANGES][2 * MAX_WARPS];
        float2 *partials = places[exchange] + threadIdx.y * MOST_TEAM_WARPS;
        if (threadIdx.x >= blockDim.x / WARP && threadIdx.x < MOST_TEAM_WARPS)
            partials[threadIdx.x] = {};
        if (threadIdx.x % WARP == 0)
            partials[threadIdx.x / WARP] = mine;
        __syncthreads();
        return reduce_partials<Reduction, MOST_TEAM_WARPS>(partials);
    }
};

#else

// Each warp sends its partial result to every block, and each block waits until it has them all.
class Team
{
    static constexpr int MOST_PARTIALS = NORM_MAX_CLUSTER * MAX_WARPS;

    struct Mailbox {
        u64 barrier;
        float2 partials[MOST_PARTIALS];
    };

    static DEVICE Mailbox &mailbox(int exchange)
    {
        __shared__ Mailbox mailboxes[MAX_EXCHANGES];
        return mailboxes[exchange];
    }

    static DEVICE u32 address_in_block(const void *ours, u32 rank)
    {
        u32 theirs;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(theirs)
            : "r"(shared_address(ours)), "r"(rank));
        return theirs;
    }

    static DEVICE void open(Mailbox &box)
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&box.barrier)),
                     "r"(size() / WARP * u32(sizeof(float2)))
                     : "memory");
    }

    static DEVICE void send(Mailbox &box, u32 rank, float2 partial)
    {
        const u32 place = address_in_block(&box.partials[member() / WARP], rank);
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::
                "r"(place),
            "f"(partial.x), "f"(partial.y), "r"(address_in_block(&box.barrier, rank))
            : "memory");
    }

    static DEVICE void await(Mailbox &box)
    {
        for (u32 full = 0; !full;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(full)
                         : "r"(shared_address(&box.barrier))
                         : "memory");
    }

  public:
    static DEVICE u32 size() { return __clusterSizeInBlocks() * blockDim.x; }
    static DEVICE u32 member() { return __clusterRelativeBlockRank() * blockDim.x + threadIdx.x; }
    static DEVICE u32 row(u32) { return __clusterIdx().x; }

    // Prepares for so many exchanges. Exchange 0 must be the first that follows.
    static DEVICE void assemble(int exchanges)
    {
        if (exchanges == 0)
            return;
        if (threadIdx.x == 0) // a lane for each would look like a race to compute-sanitizer
            for (int exchange = 0; exchange < exchanges; exchange++)
                open(mailbox(exchange));
        __syncwarp();
        asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
    }

    template <class Reduction> static DEVICE float2 reduce(float2 mine, int exchange)
    {
        mine = Reduction::template over_lanes<WARP>(mine);
        if (exchange == 0) // waits, as late as can be, for the other blocks to open their mailboxes
            asm volatile("barrier.cluster.wait.aligned;" ::: "memory");

        Mailbox &box = mailbox(exchange);
        if (threadIdx.x % WARP < __clusterSizeInBlocks())
            send(box, threadIdx.x % WARP, mine);
        await(box);
        return reduce_partials<Reduction, MOST_PARTIALS>(box.partials, size() / WARP);
    }
};

#endif
