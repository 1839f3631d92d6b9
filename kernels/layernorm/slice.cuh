// Where a row lies, and which of its vectors belong to a thread.
//
// VECTORS is how many a thread holds. RAGGED says that the last vector of a row is a partial one.
#pragma once

#include "layernorm/team.cuh"
#include "layernorm/vector.cuh"

struct RowIndex {
    u32 row, group;

    DEVICE RowIndex(u32 row, const norm_groups &groups)
        : row(row), group(__umulhi(row, groups.multiplier) >> groups.shift)
    {
    }

    template <class T> DEVICE T *start_in(const norm_array &array) const
    {
        return static_cast<T *>(const_cast<void *>(array.data)) +
               (row * array.stride + group * array.gap);
    }
};

// Keeps the compiler from working an address out again, from its parts, for each access near it.
template <class T> DEVICE T *worked_out(T *address)
{
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
}

// One thread's vectors, of any array that is laid out as the row is. They lie LANES apart, so that
// accesses coalesce and all offsets are constants.
struct Slice {
    static constexpr int STEP = LANES * WIDTH;

    u32 column; // of the first
    int left;   // whole vectors from there to the end of the row
    u32 tail;   // elements after them

    // The row's vectors cover `cols` columns from `head` on, and the slice starts at number
    // `first`.
    DEVICE Slice(u32 head, u32 cols, int first)
        : column(head + u32(first) * WIDTH), left(int(cols / WIDTH) - first),
          tail(RAGGED ? cols % WIDTH : 0)
    {
    }

    // This thread's part of what its team holds in one round.
    static DEVICE Slice in_round(u32 head, u32 cols, int round)
    {
        const u32 member = Team::member(), lane = member % LANES;
        return Slice(head, cols, (round * Team::size() + member - lane) * VECTORS + lane);
    }

    DEVICE bool has(int v) const { return v * LANES < left; }
    DEVICE bool has_part_of(int v) const { return RAGGED && v * LANES == left; }
    DEVICE bool has_element(int v, int i) const { return has(v) || (has_part_of(v) && i < tail); }

    // The first vector's address.
    template <class T> DEVICE T *in(T *array) const { return worked_out(array + column); }

    // Vectors past the end of the row are 0. The branch is outside the loop, so that all the loads
    // are in flight together.
    template <int Dtype, int Count>
    DEVICE void load(Packed<Dtype> (&to)[Count], const Bits<Dtype> *array, int first = 0) const
    {
        const Bits<Dtype> *from = in(array);
        switch (Packed<Dtype>::grain_of(from)) {
        case WHOLE:
            load_as<WHOLE>(to, from, first);
            break;
        case BY_WORDS:
            load_as<BY_WORDS>(to, from, first);
            break;
        case OFF_WORDS:
            load_as<OFF_WORDS>(to, from, first);
        }
#pragma unroll
        for (int v = 0; v < Count; v++)
            if (has_part_of(first + v))
                to[v] = Packed<Dtype>::load_first(from + (first + v) * STEP, tail);
    }

    template <int Dtype> DEVICE Packed<Dtype> load_one(const Bits<Dtype> *array, int v) const
    {
        Packed<Dtype> vector[1];
        load(vector, array, v);
        return vector[0];
    }

    template <int Dtype>
    DEVICE void store(Bits<Dtype> *array, int v, const Packed<Dtype> &vector) const
    {
        Bits<Dtype> *to = in(array);
        if (has(v))
            vector.store(to + v * STEP, vector.grain_of(to));
        else if (has_part_of(v))
            vector.store_first(to + v * STEP, tail);
    }

    // A hint that reads nothing, and so may come before the previous kernel has finished writing.
    template <class T> DEVICE void prefetch(const T *array) const
    {
        const T *from = in(array);
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            if (has(v))
                asm volatile("prefetch.global.L2 [%0];" ::"l"(from + v * STEP));
    }

  private:
    template <Grain GRAIN, int Dtype, int Count>
    DEVICE void load_as(Packed<Dtype> (&to)[Count], const Bits<Dtype> *from, int first) const
    {
#pragma unroll
        for (int v = 0; v < Count; v++)
            to[v] = has(first + v) ? Packed<Dtype>::template load<GRAIN>(from + (first + v) * STEP)
                                   : Packed<Dtype>{};
    }
};
