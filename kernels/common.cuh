// Types and conversions for every built-in kernel. They use inline PTX and no CUDA header, so that
// they compile on a machine with nothing but NVRTC.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__

// The numbers of ks_dtype, which reach a kernel as -DDTYPE=.
#define DTYPE_F16 1
#define DTYPE_BF16 2
#define DTYPE_F32 3
#define DTYPE_E4M3 13
#define DTYPE_E5M2 14

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// How a type is stored, and its conversions. 16-bit types also convert a pair in one register.
template <int Dtype> struct Format;

template <> struct Format<DTYPE_F16> {
    using Bits = u16;
    static DEVICE float widen(u16 bits)
    {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
    static DEVICE u16 narrow(float value)
    {
        u16 bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
    static DEVICE float2 widen_pair(u32 pair) { return {widen(u16(pair)), widen(u16(pair >> 16))}; }
    static DEVICE u32 narrow_pair(float low, float high)
    {
        u32 pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }
};

template <> struct Format<DTYPE_BF16> {
    using Bits = u16;
    static DEVICE float widen(u16 bits) { return __uint_as_float(u32(bits) << 16); }
    static DEVICE u16 narrow(float value)
    {
        u16 bits;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
    static DEVICE float2 widen_pair(u32 pair)
    {
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    }
    static DEVICE u32 narrow_pair(float low, float high)
    {
        u32 pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }
};

template <> struct Format<DTYPE_F32> {
    using Bits = float;
    static DEVICE float widen(float bits) { return bits; }
    static DEVICE float narrow(float value) { return value; }
};

// FP8, from sm_89 on. A pair is 16 bits. What is too large becomes the largest finite number.
template <int Dtype> struct Fp8Format {
    using Bits = u8;
    enum { LARGEST = Dtype == DTYPE_E4M3 ? 448 : 57344 };
    static DEVICE float2 widen_pair(u16 pair)
    {
        u32 halves;
        if (Dtype == DTYPE_E4M3)
            asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
        else
            asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
        return Format<DTYPE_F16>::widen_pair(halves);
    }
    static DEVICE u16 narrow_pair(float low, float high)
    {
        u16 pair;
        if (Dtype == DTYPE_E4M3)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
        else
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
        return pair;
    }
    static DEVICE float widen(u8 bits) { return widen_pair(bits).x; }
    static DEVICE u8 narrow(float value) { return u8(narrow_pair(value, 0)); }
};

template <> struct Format<DTYPE_E4M3> : Fp8Format<DTYPE_E4M3> {
};
template <> struct Format<DTYPE_E5M2> : Fp8Format<DTYPE_E5M2> {
};

DEVICE u32 shared_address(const void *pointer)
{
    return u32(__cvta_generic_to_shared(pointer));
}

// Programmatic dependent launch. No global memory may be read or written before the wait, which
// returns at once in a kernel that was launched the ordinary way.
DEVICE void wait_for_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
