// What tuning does around a candidate: it makes test data, checks outputs and empties the cache.
// The type of the elements is a run-time argument, so that one small binary serves every family.
#include "common.cuh"
#include "harness.h"

// The numbers of ks_dtype.
enum Dtype { F16 = 1, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, E4M3, E5M2 };

#define FOR_EACH(i, count)                                                                         \
    for (i64 i = i64(blockIdx.x) * HARNESS_THREADS + threadIdx.x; i < (count);                     \
         i += i64(gridDim.x) * HARNESS_THREADS)

template <class T> DEVICE T &at(const char *data, i64 i)
{
    return ((T *)data)[i];
}

// FP8 is converted by hand, since GPUs before sm_89 lack the instructions. e5m2 is the upper byte
// of an f16. The bits of an e4m3, placed in an f16, give 1/256 of its value.
DEVICE float from_e4m3(u8 bits)
{
    bool is_nan = (bits & 0x7f) == 0x7f;
    return 256 *
           Format<DTYPE_F16>::widen(is_nan ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

// To nearest, and at most `largest`.
DEVICE u8 to_fp8(float value, int fraction_bits, int bias, float largest)
{
    float size = fminf(fabsf(value), largest);
    int exponent = max(ilogbf(size), 1 - bias);
    int significand = __float2int_rn(ldexpf(size, fraction_bits - exponent));
    return u8((((exponent + bias - 1) << fraction_bits) + significand) | (value < 0 ? 0x80 : 0));
}

DEVICE double value_of(u64 bits, int dtype)
{
    switch (dtype) {
    case F16:
        return Format<DTYPE_F16>::widen(u16(bits));
    case BF16:
        return Format<DTYPE_BF16>::widen(u16(bits));
    case E4M3:
        return from_e4m3(u8(bits));
    case E5M2:
        return Format<DTYPE_F16>::widen(u16(bits << 8));
    case F32:
        return __uint_as_float(u32(bits));
    case F64:
        return __longlong_as_double(i64(bits));
    case I8:
        return (signed char)bits;
    case I16:
        return short(bits);
    case I32:
        return int(bits);
    case I64:
        return i64(bits);
    default:
        return bits;
    }
}

// To nearest, without the conversion instruction that GPUs before sm_80 lack.
DEVICE u16 to_bf16(float value)
{
    u32 bits = __float_as_uint(value);
    return u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Integers are rounded, and saturate.
DEVICE void store(char *data, int dtype, i64 i, double value)
{
    int rounded = __double2int_rn(value);
    switch (dtype) {
    case F16:
        at<u16>(data, i) = Format<DTYPE_F16>::narrow(float(value));
        break;
    case BF16:
        at<u16>(data, i) = to_bf16(float(value));
        break;
    case E4M3:
        at<u8>(data, i) = to_fp8(float(value), 3, 7, Format<DTYPE_E4M3>::LARGEST);
        break;
    case E5M2:
        at<u8>(data, i) = to_fp8(float(value), 2, 15, Format<DTYPE_E5M2>::LARGEST);
        break;
    case F32:
        at<float>(data, i) = float(value);
        break;
    case F64:
        at<double>(data, i) = value;
        break;
    case I8:
        at<signed char>(data, i) = min(max(rounded, -128), 127);
        break;
    case I16:
        at<short>(data, i) = min(max(rounded, -32768), 32767);
        break;
    case I32:
        at<int>(data, i) = rounded;
        break;
    case I64:
        at<i64>(data, i) = __double2ll_rn(value);
        break;
    case U8:
        at<u8>(data, i) = min(max(rounded, 0), 255);
        break;
    case U16:
        at<u16>(data, i) = min(max(rounded, 0), 65535);
        break;
    case U32:
        at<u32>(data, i) = __double2uint_rn(value);
        break;
    default:
        at<u64>(data, i) = __double2ull_rn(value);
    }
}

// One step of SplitMix64.
DEVICE u64 random_bits(u64 seed, i64 i)
{
    u64 x = seed + u64(i + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// The sum of four uniform numbers, scaled to a deviation of 1. It stays within 3.5, so a family can
// bound its outputs.
DEVICE double bell(u64 seed, i64 i)
{
    u64 x = random_bits(seed, i);
    int sum = u16(x) + u16(x >> 16) + u16(x >> 32) + u16(x >> 48);
    return (sum - 2 * 65535) * (1.7320508075688772 / 65536);
}

// The i-th byte of the two guard bands, counted from the start of the first.
DEVICE i64 guard_position(const harness_task &task, i64 i)
{
    return i < task.guard_before ? i : i + task.bytes;
}

DEVICE u8 &guard_byte(const harness_task &task, i64 position)
{
    return at<u8>(task.data - task.guard_before, position);
}

DEVICE u8 guard_paint(const harness_task &task, i64 position)
{
    return u8(task.guard_pattern >> position % 2 * 8);
}

DEVICE u64 bits_at(const char *element, int size)
{
    if (size == 8 && u64(element) % 8 == 0)
        return at<u64>(element, 0);
    if (size == 4 && u64(element) % 4 == 0)
        return at<u32>(element, 0);
    if (size == 2 && u64(element) % 2 == 0)
        return at<u16>(element, 0);
    u64 bits = 0;
    for (int byte = 0; byte < size; byte++)
        bits |= u64(at<u8>(element, byte)) << 8 * byte;
    return bits;
}

// An element of `data`, and the right one.
struct Pair {
    u64 bits, right_bits;
    double value, right;

    DEVICE Pair(const harness_task &task, i64 i)
        : bits(bits_at(task.data + i * task.stride, task.size)),
          right_bits(bits_at(task.other + i * task.other_stride, task.other_size)),
          value(value_of(bits, task.dtype)), right(value_of(right_bits, task.other_dtype))
    {
    }
};

// Poison is a NaN too, but not the one that arithmetic gives, so it matches nothing.
DEVICE bool matches(const harness_task &task, i64 i)
{
    Pair pair(task, i);
    if (isnan(pair.right))
        return task.may_be_nan && isnan(pair.value) &&
               !(task.is_poisoned && (pair.bits == task.poison || pair.right_bits == task.poison));
    if (isinf(pair.right))
        return pair.value == pair.right;
    double error = fabs(pair.value - pair.right);
    if (error == 0 && task.dtype == task.other_dtype && (task.dtype == I64 || task.dtype == U64))
        error = llabs(i64(pair.bits - pair.right_bits)); // past a double's 53 bits
    return error <= task.absolute + task.relative * fabs(pair.right);
}

DEVICE void inspect(const harness_task &task)
{
    FOR_EACH(i, task.guard_before + task.guard_after)
    {
        i64 position = guard_position(task, i);
        if (guard_byte(task, position) != guard_paint(task, position))
            atomicMax(&task.verdict->first_stray, ~u64(position));
    }
}

DEVICE void compare(const harness_task &task)
{
    u64 wrong_count = 0, first_wrong = 0;
    FOR_EACH(i, task.count)
    if (!matches(task, i) && wrong_count++ == 0)
        first_wrong = i;
    if (wrong_count > 0) {
        atomicAdd(&task.verdict->wrong_count, wrong_count);
        atomicMax(&task.verdict->first_wrong, ~first_wrong);
    }
}

DEVICE void quote(const harness_task &task)
{
    harness_verdict &verdict = *task.verdict;
    Pair pair(task, ~verdict.first_wrong);
    verdict.value = pair.value;
    verdict.right = pair.right;
    verdict.unwritten = task.is_poisoned && pair.bits == task.poison;
    verdict.right_unwritten = task.is_poisoned && pair.right_bits == task.poison;
}

// The search starts at a random place, so that it does not always meet the edge of a matrix.
DEVICE double sample_magnitude(const harness_task &task, i64 stretch)
{
    i64 first = task.count * stretch / HARNESS_SAMPLES;
    i64 length = task.count * (stretch + 1) / HARNESS_SAMPLES - first;
    i64 start = random_bits(0, stretch) >> 16;
    for (i64 step = 0; step < length; step++) {
        double magnitude = fabs(Pair(task, first + (start + step) % length).right);
        if (magnitude > 0 && isfinite(magnitude))
            return magnitude;
    }
    return 0;
}

DEVICE void survey(const harness_task &task)
{
    u64 nan_count = 0, unchanged_count = 0;
    FOR_EACH(i, task.count)
    {
        Pair pair(task, i);
        nan_count += isnan(pair.right);
        unchanged_count += pair.bits == pair.right_bits;
    }
    if (nan_count > 0)
        atomicAdd(&task.survey->nan_count, nan_count);
    if (unchanged_count > 0)
        atomicAdd(&task.survey->unchanged_count, unchanged_count);
    FOR_EACH(stretch, HARNESS_SAMPLES)
    task.survey->magnitudes[stretch] = sample_magnitude(task, stretch);
}

DEVICE void spread(const harness_task &task)
{
    i64 words = task.count / sizeof(uint4);
    FOR_EACH(i, words * task.copies)
    at<uint4>(task.data, i) = at<uint4>(task.other, i % words);
}

DEVICE void evict(const harness_task &task)
{
    u32 seen = 0;
#pragma unroll 4
    FOR_EACH(i, task.count / i64(sizeof(uint4)))
    {
        uint4 word = at<uint4>(task.data, i);
        seen |= word.x | word.y | word.z | word.w;
    }
    if (seen) // never, but the compiler must not know
        at<u32>(task.data, 0) = 0;
}

extern "C" __global__ void __launch_bounds__(HARNESS_THREADS) harness(const harness_task task)
{
    switch (task.job) {
    case HARNESS_COUNT:
        FOR_EACH(i, task.count)
        at<u32>(task.data, i)++;
        break;
    case HARNESS_FILL:
        FOR_EACH(i, task.count)
        store(task.data, task.dtype, i, task.mean + task.deviation * bell(task.seed, i));
        break;
    case HARNESS_GUARD:
        FOR_EACH(i, task.guard_before + task.guard_after)
        guard_byte(task, guard_position(task, i)) = guard_paint(task, guard_position(task, i));
        break;
    case HARNESS_SPREAD:
        spread(task);
        break;
    case HARNESS_EVICT:
        evict(task);
        break;
    case HARNESS_INSPECT:
        inspect(task);
        break;
    case HARNESS_COMPARE:
        compare(task);
        break;
    case HARNESS_SURVEY:
        survey(task);
        break;
    case HARNESS_QUOTE:
        if (blockIdx.x == 0 && threadIdx.x == 0)
            quote(task);
    }
}
