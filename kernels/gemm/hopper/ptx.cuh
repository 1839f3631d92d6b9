// Hopper's barriers, clusters and tensor copies. Shared memory is named by 32-bit addresses.
#pragma once

#include "common.cuh"

constexpr int WARPGROUP_WARPS = 4, WARPGROUP = WARPGROUP_WARPS * WARP;

template <int Count> DEVICE void give_up_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count> DEVICE void claim_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// True in one lane. Unlike a test of the lane's number, it lets the compiler use uniform registers.
DEVICE bool elect_one()
{
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

// A named barrier lets threads pass once `Warpgroups` have synced on it or arrived at it.
template <int Warpgroups> DEVICE void sync_on(u32 barrier)
{
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Warpgroups * WARPGROUP) : "memory");
}

template <int Warpgroups> DEVICE void arrive_at(u32 barrier)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(Warpgroups * WARPGROUP) : "memory");
}

// These order no memory accesses, which would cost a fence across the whole GPU.
DEVICE void arrive_in_cluster()
{
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

DEVICE void wait_for_cluster()
{
    asm volatile("barrier.cluster.wait;" ::: "memory");
}

DEVICE u32 address_in_block(u32 address, u32 rank)
{
    u32 remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
    return remote;
}

// An mbarrier.
struct Barrier {
    u32 address;

    DEVICE void init(u32 arrivals) const
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
    }

    static DEVICE void publish_inits()
    {
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    DEVICE void arrive_expecting(u32 bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    // For a barrier whose address comes from address_in_block().
    DEVICE void arrive_remotely() const
    {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
    }

    // Arrives once this thread's earlier copy_float() calls have landed.
    DEVICE void arrive_after_copies() const
    {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address)
                     : "memory");
    }

    // Returns once the phase of that parity is over.
    DEVICE void wait(u32 parity) const
    {
        asm volatile("{ .reg .pred over;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                     "@!over bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

DEVICE void copy_float(u32 to, const float *from)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

DEVICE void wait_for_copies()
{
    asm volatile("cp.async.wait_all;" ::: "memory");
}

DEVICE float load_shared(u32 address)
{
    float value;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
    return value;
}

DEVICE float2 load_shared_pair(u32 address)
{
    float2 pair;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(address));
    return pair;
}

// Stores four floats in a block of the cluster, and counts their bytes at that block's barrier.
DEVICE void send_to_block(u32 rank, u32 to, const float *values, Barrier done)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(address_in_block(to, rank)),
                 "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
                 "r"(address_in_block(done.address, rank))
                 : "memory");
}

// Stores to global memory. Around a plain store the compiler would branch, and so wait for each
// value before it asks for the next.
DEVICE void store_if(bool wanted, void *to, uint4 value)
{
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0;\n"
                 "@p st.global.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(u32(wanted)),
                 "l"(to), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w));
}

DEVICE void store_if(bool wanted, void *to, float2 value)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.f32 [%1], {%2, %3}; }" ::"r"(
            u32(wanted)),
        "l"(to), "f"(value.x), "f"(value.y));
}

DEVICE void store_if(bool wanted, void *to, float value)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(u32(wanted)),
        "l"(to), "f"(value));
}

DEVICE void store_if(bool wanted, void *to, u16 value)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u16 [%1], %2; }" ::"r"(u32(wanted)),
        "l"(to), "h"(value));
}

// Loads from global memory without a branch. What is not wanted reads as 0.
template <class Bits> DEVICE u32 load_if(bool wanted, const void *from)
{
    u32 value = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global.u%3 %0, [%2]; }"
                 : "+r"(value)
                 : "r"(u32(wanted)), "l"(from), "n"(8 * sizeof(Bits)));
    return value;
}

// Where a box starts in a tensor, innermost dimension first.
struct Corner {
    int x, y, inner, outer; // the last two are the levels of the batch
};

DEVICE void prefetch_map(const void *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map));
}

DEVICE void prefetch_box(const void *map, Corner at)
{
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(map),
                 "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer));
}

DEVICE void load_box(u32 to, const void *map, Corner at, Barrier done, u64 policy)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
                 "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(done.address),
                 "l"(policy)
                 : "memory");
}

// To the same address and barrier in each block that has its bit in `ranks`.
DEVICE void multicast_box(u32 to, const void *map, Corner at, Barrier done, u64 policy, u16 ranks)
{
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(to),
        "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(done.address), "h"(ranks),
        "l"(policy)
        : "memory");
}

// Each thread that wrote shared memory does this before TMA reads it.
DEVICE void publish_to_tma()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void store_box(const void *map, Corner at, u32 from)
{
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(
            map),
        "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(from)
        : "memory");
}

DEVICE void commit_stores()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Returns once all but this thread's latest `Pending` groups are done with their shared memory.
template <int Pending> DEVICE void wait_for_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Stores 8x8 matrices of 16-bit elements, one per register. Lane i gives the address of line i.
template <bool Transpose> DEVICE void store_matrices(u32 line, uint2 a, uint2 b)
{
    if (Transpose)
        asm volatile(
            "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(line),
            "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y)
            : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(line),
                     "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y)
                     : "memory");
}

template <bool Transpose> DEVICE void store_matrices(u32 line, uint2 a)
{
    if (Transpose)
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(line),
                     "r"(a.x), "r"(a.y)
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(line),
                     "r"(a.x), "r"(a.y)
                     : "memory");
}

// Transposes an 8x8 matrix of 16-bit elements, of which each lane has a pair.
DEVICE u32 transposed(u32 pair)
{
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}
