// The columns that 16 bytes of a row hold, and how they get to and from memory at any alignment.
//
// DTYPE is the type of the rows and WEIGHT_DTYPE that of the weights. ALIGNED says that every row
// starts and ends on 16 bytes.
#pragma once

#include "common.cuh"
#include "layernorm/rows.h"

template <int Dtype> using Bits = typename Format<Dtype>::Bits;

constexpr int WIDTH = NORM_VECTOR_BYTES / sizeof(Bits<DTYPE>);

using Floats = float[WIDTH];

// The widest accesses that an address allows.
enum Grain { WHOLE, BY_WORDS, OFF_WORDS };

constexpr __device__ int access_bytes(int element_bytes)
{
    return WIDTH * element_bytes < NORM_VECTOR_BYTES ? WIDTH * element_bytes : NORM_VECTOR_BYTES;
}

// WIDTH elements of any type. They stay packed in registers, so that more bytes can be in flight.
template <int Dtype> struct alignas(access_bytes(sizeof(Bits<Dtype>))) Packed {
    using Number = Format<Dtype>;
    using Element = Bits<Dtype>;
    static constexpr int PER_WORD = sizeof(u32) / sizeof(Element), WORDS = WIDTH / PER_WORD;
    static constexpr u32 TWO_ONES = Dtype == DTYPE_F16 ? 0x3c003c00 : 0x3f803f80; // if 16-bit

    u32 word[WORDS];

    DEVICE float operator[](int i) const
    {
        if constexpr (PER_WORD == 1) {
            return __uint_as_float(word[i]);
        } else {
            const float2 pair = Number::widen_pair(word[i / 2]);
            return i % 2 ? pair.y : pair.x;
        }
    }

    static DEVICE Packed of(const Floats &values)
    {
        Packed packed;
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            const float *value = values + w * PER_WORD;
            if constexpr (PER_WORD == 1)
                packed.word[w] = __float_as_uint(value[0]);
            else if constexpr (PER_WORD == 2)
                packed.word[w] = Number::narrow_pair(value[0], value[1]);
            else
                packed.word[w] = u32(Number::narrow_pair(value[0], value[1])) |
                                 u32(Number::narrow_pair(value[2], value[3])) << 16;
        }
        return packed;
    }

    // Adds whole words, without widening them. sm_80 has no addition of bf16, but has an FMA.
    DEVICE void operator+=(const Packed &other)
    {
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            if constexpr (Dtype == DTYPE_F16)
                asm("add.rn.f16x2 %0, %0, %1;" : "+r"(word[w]) : "r"(other.word[w]));
            else if constexpr (Dtype == DTYPE_BF16)
                asm("fma.rn.bf16x2 %0, %0, %1, %2;"
                    : "+r"(word[w])
                    : "r"(TWO_ONES), "r"(other.word[w]));
            else
                word[w] = __float_as_uint((*this)[w] + other[w]);
        }
    }

    // The same bits, though the compiler cannot tell, because threadIdx.z is always 0. Without this
    // it keeps the floats of one pass over a row for the next, in twice the registers.
    DEVICE Packed opaque() const
    {
        Packed same;
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            same.word[w] = word[w] ^ (PER_WORD == 1 ? 0 : threadIdx.z);
        return same;
    }

    static DEVICE Grain grain_of(const Element *address)
    {
        if (ALIGNED || u64(address) % alignof(Packed) == 0)
            return WHOLE;
        return PER_WORD == 1 || u64(address) % sizeof(u32) == 0 ? BY_WORDS : OFF_WORDS;
    }

    template <Grain GRAIN> static DEVICE Packed load(const Element *from)
    {
        Packed packed;
        if constexpr (GRAIN == WHOLE) {
            packed = *reinterpret_cast<const Packed *>(from);
        } else if constexpr (GRAIN == BY_WORDS || PER_WORD == 1) {
#pragma unroll
            for (int w = 0; w < WORDS; w++)
                packed.word[w] = reinterpret_cast<const u32 *>(from)[w];
        } else { // one element, three whole words, one element
            const u32 *words = reinterpret_cast<const u32 *>(from + 1);
            const u32 pieces[] = {u32(from[0]) << 16, words[0], words[1], words[2], from[7]};
#pragma unroll
            for (int w = 0; w < WORDS; w++)
                packed.word[w] = __funnelshift_r(pieces[w], pieces[w + 1], 16);
        }
        return packed;
    }

    DEVICE void store(Element *to, Grain grain) const
    {
        if (grain == WHOLE) {
            *reinterpret_cast<Packed *>(to) = *this;
        } else if (grain == BY_WORDS) {
#pragma unroll
            for (int w = 0; w < WORDS; w++)
                reinterpret_cast<u32 *>(to)[w] = word[w];
        } else if constexpr (PER_WORD == 2) {
            to[0] = u16(word[0]);
#pragma unroll
            for (int w = 0; w < WORDS - 1; w++)
                reinterpret_cast<u32 *>(to + 1)[w] = __funnelshift_r(word[w], word[w + 1], 16);
            to[7] = u16(word[3] >> 16);
        } else {
            store_first(to, WIDTH);
        }
    }

    // For the vector in which a row ends. The other elements are 0.
    static DEVICE Packed load_first(const Element *from, u32 count)
    {
        Packed packed = {};
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const Element element = i < count ? from[i] : 0;
            if constexpr (PER_WORD == 1)
                packed.word[i] = __float_as_uint(element);
            else
                packed.word[i / PER_WORD] |= u32(element) << shift_of(i);
        }
        return packed;
    }

    DEVICE void store_first(Element *to, u32 count) const
    {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if (i >= count)
                break;
            if constexpr (PER_WORD == 1)
                to[i] = __uint_as_float(word[i]);
            else
                to[i] = Element(word[i / PER_WORD] >> shift_of(i));
        }
    }

  private:
    static constexpr DEVICE int shift_of(int i)
    {
        return i % PER_WORD * 8 * sizeof(Element);
    }
};

using Vector = Packed<DTYPE>;
using Element = Vector::Element;
using WeightVector = Packed<WEIGHT_DTYPE>;
using Weight = WeightVector::Element;
